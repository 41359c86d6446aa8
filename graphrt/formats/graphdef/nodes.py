"""Nodes to and from `Node` messages, for graphs and function bodies alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphrt.errors import Error, InvalidArgumentError, suggest
from graphrt.formats.graphdef.attributes import AttrDecoder, encode_attrs
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.protobuf.schema import Message, has_undeclared_fields, undeclared_fields
from graphrt.fs.failures import corrupt
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.walk import topological

# Inside a function, outputs go by name. We cannot number those of an unknown op, so we list the
# names in this attribute, in the order in which they were first used. It is never saved.
OUTPUT_NAMES = "_graphrt_output_names"


def add_nodes(
    graph: Graph,
    nodes: Sequence[Message],
    decoder: AttrDecoder,
    resolve: Callable[[str], Iterable[Tensor]],
) -> None:
    """Add `nodes`, which may come in any order. `resolve` gives the tensors that an input names."""
    op: Operation
    added: list[Operation] = []
    for node in nodes:
        name, op_type = node.name, node.op
        if not name or not op_type:
            raise corrupt(f"node {len(added) + 1} has no {'op' if name else 'name'}")
        try:
            check_name(name)
            if op_type == "_Fused":  # kernels take the body of one on trust
                raise InvalidArgumentError(
                    "only a plan may hold such a node.", "save the graph from before lowering."
                )
            originals: list[bytes] = []
            key = op_type, *node.attr
            like: Operation | None = decoder.nodes.get(key)
            attrs = decoder.decode(key[1:], originals) if like is None else {}
        except Error as error:
            raise name_node(error, name, op_type) from None
        if like is None:
            attrs.pop(OUTPUT_NAMES, None)
            op = graph.add(op_type, (), attrs, name=name, device=node.device, check=False)
            if op.definition is not None and not originals and op_type != "Const":
                decoder.nodes[key] = op
        else:
            op = graph.add_like(like, name, node.device)
        added.append(op)
        if has_undeclared_fields(node):
            op.extra = undeclared_fields(node)
        if originals:
            op.extra += BINARY.Node(attr=originals).SerializeToString()
    for op, node in zip(added, nodes, strict=True):
        try:
            for text in node.input:
                if text.startswith("^"):
                    op.add_control_input(source_node(graph, text[1:]))
                else:
                    for tensor in resolve(text):
                        op.add_input(tensor)
        except Error as error:
            raise name_node(error, op.name, op.type) from None
    topological(graph.operations)  # refuses cycles


def check_name(name: str) -> None:
    if ":" in name or name.startswith("^"):
        raise InvalidArgumentError(
            f"the name {name!r} would be taken for an output or a control input.",
            "rename it, without a colon or a leading ^.",
        )


def source_node(graph: Graph, name: str) -> Operation:
    if name not in graph:
        names = (op.name for op in graph)
        fix = suggest(name, names, "the file may be cut short; copy or export it again.")
        raise InvalidArgumentError(f"it needs the node {name!r}, which does not exist.", fix)
    return graph.operation(name)


def output_index(text: str) -> int | None:
    """The number that `text` spells, or None. One too long to be an index comes out too large."""
    if not (text.isascii() and text.isdecimal()):
        return None
    return int(text.lstrip("0")[:18] or "0")


def no_such_output(text: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"it reads {text!r}, but that node has no such output.", "correct the input's name."
    )


def encode_node(op: Operation, inputs: list[str], attrs: Mapping[str, Any]) -> Message:
    node = BINARY.Node.FromString(op.extra)
    saved = {name: attrs[name] for name in attrs.keys() - {OUTPUT_NAMES}}
    if op.type == "VarHandleOp" and not saved["shared_name"]:
        saved["shared_name"] = op.name  # TensorFlow would take all that have none for one variable
    try:
        node.attr[:] = encode_attrs(saved, node.attr[:])
    except Error as error:
        raise name_node(error, op.name, op.type) from None
    node.name, node.op, node.device = op.name, op.type, op.device
    node.input.extend(inputs)
    return node
