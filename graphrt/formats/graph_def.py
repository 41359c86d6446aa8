"""A whole graph to and from a serialized GraphDef."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from graphrt.errors import UnimplementedError
from graphrt.files import OpenFile
from graphrt.formats import census, functions, nodes
from graphrt.formats.attributes import AttrDecoder
from graphrt.formats.schema import BINARY
from graphrt.ir.blame import name_node
from graphrt.ir.expansion import check_expansion
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.shape import SCALAR, UNKNOWN
from graphrt.protos import wire
from graphrt.protos.schema import parse, undeclared_fields

_PRODUCER = 2474  # the GraphDef version whose op signatures ours follow
_FIRST_WITH_FUNCTIONS = 12
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22  # before it, an empty shape meant any shape
_NODE_FIELD = 1


def decode_graph(data: bytes, file: OpenFile | None = None) -> Graph:
    """The graph that `data` encodes. `file` holds the large tensors that were left out of it."""
    census.check_serialized(data)
    message = parse(BINARY.Graph, data)
    if message.versions.min_consumer > _PRODUCER or _PRODUCER in message.versions.bad_consumers:
        raise later_version(
            "GraphDef", max(message.versions.min_consumer, _PRODUCER + 1), _PRODUCER
        )
    graph, decoder = Graph(), AttrDecoder(file)
    census.check_parsed(message, decoder)

    def resolve(text: str) -> tuple[Tensor]:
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
    if message.versions.producer < _FIRST_WITH_SCALAR_PLACEHOLDERS:
        for op in graph.operations:
            if op.type == "Placeholder" and op.attrs["shape"] == SCALAR:
                op.set_attr("shape", UNKNOWN)
    # The producer is kept, since TensorFlow runs its retired ops only in graphs of their time.
    graph._extra["versions"] = message.versions.SerializeToString()
    graph._extra["graph"] = undeclared_fields(message)
    return graph


def later_version(format_name: str, needed: int, known: int) -> UnimplementedError:
    return UnimplementedError(
        f"it needs version {needed} of the {format_name} format, and graphrt reads up to {known}.",
        "upgrade graphrt, or export the model with an earlier TensorFlow.",
    )


def encode_graph(graph: Graph) -> Iterator[bytes]:
    """The serialized GraphDef in pieces, so that only one weight is in memory at a time."""
    for op in graph:
        inputs = [*map(_reference, op.inputs), *(f"^{other.name}" for other in op.control_inputs)]
        node = nodes.encode_node(op, inputs, _without_lost_colocations(op))
        yield wire.delimited(_NODE_FIELD, node.SerializeToString())
    rest = BINARY.Graph.FromString(graph._extra.get("graph", b""))
    rest.library.function.extend(map(functions.encode_function, graph.functions.values()))
    rest.library.MergeFromString(graph._extra.get("library", b""))
    if "versions" in graph._extra:
        rest.versions.MergeFromString(graph._extra["versions"])
    else:
        rest.versions.producer = _PRODUCER
        rest.versions.min_consumer = _FIRST_WITH_FUNCTIONS if graph.functions else 0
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
