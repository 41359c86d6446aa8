"""A GraphDef in memory: from a graph, and into one that may have nodes already."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.formats.graphdef import shared_names, versions
from graphrt.formats.graphdef.graphs import decode_graph
from graphrt.formats.graphdef.messages import TEXT
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.formats.protobuf.schema import Message, parse
from graphrt.ir.graph import (
    VALID_NAME,
    Graph,
    Tensor,
    copy_ops,
    rename_callees,
    unique_function_name,
)
from graphrt.ir.subgraph import dtype_as_used, find
from graphrt.ir.traits import ENTER


def GraphToGraphDef(graph: Graph) -> bytes:
    """The binary GraphDef that `save_graph` would write."""
    _check_graph(graph)
    return b"".join(serialize_graph(graph))


def GraphImportGraphDef(
    graph: Graph,
    graph_def: bytes | Graph,
    *,
    prefix: str = "",
    input_map: Mapping[str, Tensor] | None = None,
    return_elements: Iterable[str] = (),
) -> list[Any]:
    """Add the nodes of a binary GraphDef, or of another graph, as "prefix/name".

    Those that read a tensor named in `input_map` read its value instead. Gives the tensors ("y:0")
    and nodes ("y") that `return_elements` names. Variables and tables stay apart from those of
    `graph`, unless they were given a `shared_name`. On error `graph` is unchanged.
    """
    _check_graph(graph)
    source = _private_graph(graph_def)
    prefix = _checked_prefix(prefix, source, graph)
    names = [return_elements] if isinstance(return_elements, str) else return_elements
    wanted = [find(source, name) for name in names]
    was_empty = graph.node_count == 0
    with graph.all_or_nothing():
        mapped = dict(_mapping(source, graph, *pair) for pair in (input_map or {}).items())
        shared_names.move_under(prefix, source, graph)
        library = _joined_libraries(graph.outermost, source, _move_functions(source, graph))
        if prefix:
            _prefix_names_in_attributes(source, prefix)
        copies = copy_ops(source, graph, mapped, prefix)
    if was_empty and graph.outer is None:
        graph.extra = source.extra | graph.extra
    versions.take_over(graph.outermost, source)
    graph.outermost.extra["library"] = library
    return [
        mapped.get(item, copies[item.op].output(item.index))
        if isinstance(item, Tensor)
        else copies[item]
        for item in wanted
    ]


def _check_graph(graph: Any) -> None:
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(
            f"the first argument is a {type(graph).__name__}.", "give a graphrt.Graph."
        )


def _private_graph(graph_def: Any) -> Graph:
    if isinstance(graph_def, Graph):
        graph_def = GraphToGraphDef(graph_def)
    if not isinstance(graph_def, bytes | bytearray | memoryview):
        raise InvalidArgumentError(
            f"graph_def is a {type(graph_def).__name__}.",
            "give bytes, such as a message's SerializeToString(), or graphrt.load_graph(path).",
        )
    return decode_graph(bytes(graph_def))


def _checked_prefix(prefix: Any, source: Graph, graph: Graph) -> str:
    if not isinstance(prefix, str) or (prefix and not re.fullmatch(VALID_NAME, prefix)):
        raise InvalidArgumentError(f"the prefix is {prefix!r}.", "use a valid node name.")
    prefix = prefix and prefix.removesuffix("/") + "/"
    for op in source:
        if prefix + op.name in graph:
            raise InvalidArgumentError(
                f"the graph already has a node {prefix + op.name!r}.", "give a new prefix."
            )
    return prefix


def _mapping(source: Graph, graph: Graph, name: str, new: Any) -> tuple[Tensor, Tensor]:
    old = source.tensor(name)
    if not isinstance(new, Tensor):
        raise InvalidArgumentError(
            f"input_map gives {name!r} a {type(new).__name__}.",
            "give a tensor of the graph, such as one from graphrt.constant.",
        )
    dtype = dtype_as_used(old)
    if new.dtype is not dtype or not new.shape.is_compatible_with(old.shape):
        raise InvalidArgumentError(
            f"{name!r} is {dtype}{old.shape}, but input_map gives it {new.known}.",
            "cast or reshape the tensor.",
        )
    return old, graph.capture(new)


def _move_functions(source: Graph, graph: Graph) -> dict[str, str]:
    """A function whose name is taken gets a free one. Gives each one's name, by its old one."""
    functions = dict(source.functions)
    for name, function in functions.items():
        if name in graph.functions:
            function.name = unique_function_name(graph.functions | functions, name)
            function.changed()
        graph.functions[function.name] = function
    names = {name: function.name for name, function in functions.items()}
    for body in (source, *(function.graph for function in functions.values())):
        body.functions = graph.functions
        rename_callees(body, names)
        for op in body:
            if op.type in functions:
                op.call_instead(functions[op.type])
    return names


def _joined_libraries(graph: Graph, source: Graph, names: dict[str, str]) -> bytes:
    """What we only carry of their libraries: gradients, and functions that are generic."""
    carried = [each.extra.get("library", b"") for each in (graph, source)]
    if not any(carried):
        return b""
    ours, theirs = (parse(TEXT.Library, serialized) for serialized in carried)
    for entry in (*theirs.gradient, *theirs.registered_gradients):
        for field, name in entry.ListFields():
            if field.name != "registered_op_type":
                setattr(entry, field.name, names.get(name, name))
    for field, entries in theirs.ListFields():
        present = {entry.SerializeToString() for entry in getattr(ours, field.name)}
        for position in reversed(range(len(entries))):
            if entries[position].SerializeToString() in present:
                del entries[position]
    ours.MergeFrom(theirs)
    _check_one_body_each(ours, graph)
    return ours.SerializeToString()


def _check_one_body_each(carried: Message, graph: Graph) -> None:
    taken = set(graph.functions)
    for name in (function.signature.name for function in carried.function):
        if name in taken:
            raise InvalidArgumentError(
                f"two functions are named {name!r}, and a generic one cannot be renamed here.",
                "rename one of them before it is exported.",
            )
        taken.add(name)


def _prefix_names_in_attributes(source: Graph, prefix: str) -> None:
    """Keeps two imports of one graph from sharing a TF1 loop's frame, or a colocation."""
    for op in source:
        if op.traits.dataflow == ENTER:
            op.set_attr("frame_name", prefix + op.attrs["frame_name"])
    shared_names.rename_colocations(source, {op.name: prefix + op.name for op in source})
