"""A whole graph to and from a serialized GraphDef."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from graphrt.errors import UnimplementedError
from graphrt.formats.graphdef import functions, nodes, size_check, versions
from graphrt.formats.graphdef.attributes import AttrDecoder
from graphrt.formats.graphdef.large_tensors import LeftOut
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.protobuf import wire
from graphrt.formats.protobuf.schema import parse, undeclared_fields
from graphrt.ir.blame import name_node
from graphrt.ir.expansion import check_expansion
from graphrt.ir.graph import Graph, Operation, Tensor

_NODE_FIELD = 1


def decode_graph(data: bytes, large: LeftOut | None = None) -> Graph:
    """The graph that `data` encodes. `large` are the tensors that were left out of it."""
    size_check.check_serialized(data)
    message = BINARY.read_plain("Graph", data) or parse(BINARY.Graph, data)
    versions.check_readable(message.versions)
    graph, decoder = Graph(), AttrDecoder(large)
    size_check.check_parsed(message, decoder)

    def resolve(text: str) -> tuple[Tensor]:
        if text in graph and (op := graph.operation(text)).outputs:
            return (op.outputs[0],)
        name, colon, index = text.rpartition(":")
        position = nodes.output_index(index) if colon else None
        if position is None:
            name, position = text, 0
        op = nodes.source_node(graph, name)
        if op.definition and position >= len(op.outputs):
            raise nodes.no_such_output(text)
        return (op.output(position),)

    functions.read_library(graph, message.library, decoder)
    nodes.add_nodes(graph, message.node, decoder, resolve)
    if graph.functions:
        check_expansion(graph.operations, may_recurse=True)
    functions.mark_lowered_bodies(graph)
    functions.call_custom_gradients(graph)
    versions.record(graph, message.versions)
    graph.extra["graph"] = undeclared_fields(message)
    return graph


def encode_graph(graph: Graph) -> Iterator[bytes]:
    """The serialized GraphDef in pieces, so that only one weight is in memory at a time."""
    saved_versions = versions.to_save(graph)
    for op in graph:
        inputs = [*map(_reference, op.inputs), *(f"^{other.name}" for other in op.control_inputs)]
        attrs = _without_lost_colocations(op) | versions.attrs_to_add(op, saved_versions)
        node = nodes.encode_node(op, inputs, attrs)
        yield wire.delimited(_NODE_FIELD, node.SerializeToString())
    rest = BINARY.Graph.FromString(graph.extra.get("graph", b""))
    rest.library.function.extend(map(functions.encode_function, graph.functions.values()))
    rest.library.MergeFromString(graph.extra.get("library", b""))
    rest.versions.CopyFrom(saved_versions)
    yield rest.SerializeToString()


def _without_lost_colocations(op: Operation) -> dict[str, Any]:
    """The attributes. TensorFlow refuses a node that is to be placed with one that is gone."""
    groups = op.attrs.get("_class")
    if not isinstance(groups, list):
        return op.attrs
    kept = [group for group in groups if str(group).removeprefix("loc:@") in op.graph]
    others = {name: value for name, value in op.attrs.items() if name != "_class"}
    return {**others, "_class": kept} if kept else others


def _reference(tensor: Tensor) -> str:
    op = tensor.op
    if op.definition is None and nodes.OUTPUT_NAMES in op.attrs:
        error = UnimplementedError(
            "it cannot be saved outside its function, since the order of its outputs is unknown.",
            "do not inline that function, or declare the op.",
        )
        raise name_node(error, op.name, op.type)
    return tensor.name if tensor.index else op.name
