"""Keeps an imported graph's variables and tables apart from those of other graphs.

State is found by its `shared_name`. One that nobody chose for sharing belongs to its own graph.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from graphrt.ir.graph import Function, Graph, Operation
from graphrt.ir.resources import ANONYMOUS
from graphrt.ir.traits import VARIABLE

Key = tuple[str, str]  # a container and a name

# A note on a moved variable, whose own model's checkpoints have it under that name.
FIRST_NAME = "_shared_name_before_import"
_COLOCATED = "loc:@"
# The names that TensorFlow and Keras make up, after the prefixes of earlier imports.
_GENERATED = r"""(?sx) (.*/)? (
    \d+ | table_\d+                                     # tables made eagerly
    | hash_table_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}  # in a graph
    | Variable(_\d+)*
    | [^/]*_load_\d+(_\d+)*                             # by loading a SavedModel
    ) | (.*/)? hash_table_.*(_-?\d+){2}(_[a-z][a-z0-9]*){0,2}  # for a file: its name and columns
    | (.*/)? import_\d+/.*                              # by `_free_prefix`
"""


def move_under(prefix: str, source: Graph, target: Graph) -> None:
    """Give the state of `source` the names that it is to have in `target`, under `prefix`."""
    own = _own_keys(source)
    inner = _free_prefix(prefix, own, target) if own else ""
    if not inner:
        return
    moving = [op for op in _stateful_nodes(source) if _key(op) in own]
    for op in moving:
        name, first = _given_name(op), _key(op)[1]
        # A node of the graph itself that goes by its own name is renamed by the import.
        if name or (inner != prefix and op.graph is source and _shares_by_node_name(op)):
            op.set_attr("shared_name", inner + first)
        if "dtype" in op.attrs and FIRST_NAME not in op.attrs:
            op.set_attr(FIRST_NAME, first)
        if op.attrs.get("debug_name") == f"{name}/":
            op.set_attr("debug_name", f"{inner}{name}/")
    bodies = {op.graph for op in moving}
    for function in source.functions.values():
        if function.graph in bodies:
            _rename_nodes(function, inner)


def rename_colocations(graph: Graph, names: dict[str, str]) -> None:
    moved = {_COLOCATED + old: _COLOCATED + new for old, new in names.items()}
    for op in graph:
        if isinstance(groups := op.attrs.get("_class"), list):
            op.set_attr("_class", [moved.get(str(group), group) for group in groups])


def _stateful_nodes(graph: Graph) -> Iterator[Operation]:
    functions = graph.functions.values() if graph.outer is None else ()
    for body in (graph, *(function.graph for function in functions)):
        yield from (op for op in body if isinstance(op.attrs.get("shared_name"), str))


def _given_name(op: Operation) -> str:
    return "" if op.attrs["shared_name"] == ANONYMOUS else op.attrs["shared_name"]


def _key(op: Operation) -> Key:
    return str(op.attrs.get("container", "")), _given_name(op) or op.name


def _shares_by_node_name(op: Operation) -> bool:
    shares = op.traits.creates == VARIABLE or op.attrs.get("use_node_name_sharing") is True
    return shares and not op.attrs["shared_name"]


def _own_keys(graph: Graph) -> set[Key]:
    """All the nodes that have one of these move together, so that they go on sharing."""
    return {_key(op) for op in _stateful_nodes(graph) if _is_default(op)}


def _is_default(op: Operation) -> bool:
    """TensorFlow's own import renames a variable's node, but its `debug_name` still tells."""
    name = _key(op)[1]
    return (
        name == op.name
        or op.attrs.get("debug_name") == f"{name}/"
        or re.fullmatch(_GENERATED, name[-1000:]) is not None  # bounds the backtracking
    )


def _free_prefix(prefix: str, own: set[Key], target: Graph) -> str:
    """`prefix`, unless names would meet under it, as those of two models' tables may."""
    taken, inner, count = _own_keys(target), prefix, 0
    while any((container, inner + name) in taken for container, name in own):
        count += 1
        inner = f"{prefix}import_{count}/"
    return inner


def _rename_nodes(function: Function, prefix: str) -> None:
    body, arguments = function.graph, {tensor.op for tensor in function.inputs}
    names = {op.name: prefix + op.name for op in body if op not in arguments}
    ops = [body.operation(name) for name in names]
    for op in ops:  # out of the way of each other's new names, since no name has a colon
        body.rename(op, f":{op.name}")
    for op, name in zip(ops, names.values(), strict=True):
        body.rename(op, name)
        op.instance = op.inferred = None
    rename_colocations(body, names)
    function.changed()
