"""Finds a graph's variables, and the nodes with which TensorFlow saves and restores them."""

from __future__ import annotations

from typing import NamedTuple

from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation
from graphrt.protos.schema import Message

_TF2_PREFIX_NODE = "saver_filename"


class Saver(NamedTuple):
    """Names of nodes. `variables` has the variables and tables of the file that named the saver.

    If the saver does not cover one of those, its author has left that out.
    """

    prefix: str
    save: tuple[str, ...]
    restore: tuple[str, ...]
    variables: frozenset[str] = frozenset()


def variable_nodes(graph: Graph) -> list[Operation]:
    """The first node that names each variable."""
    from graphrt.ops.variables import VARIABLE_OPS

    nodes: dict[object, Operation] = {}
    for op in _all_nodes(graph):
        if op.type in VARIABLE_OPS:
            nodes.setdefault(op._declared.key, op)  # type: ignore[attr-defined]
    return list(nodes.values())


def _all_nodes(graph: Graph) -> list[Operation]:
    bodies = (graph, *(function.graph for function in graph.functions.values()))
    return [op for body in bodies for op in body.operations]


def record_saver(graph: Graph, saver_def: Message) -> None:
    names = (saver_def.filename_tensor_name, saver_def.save_tensor_name, saver_def.restore_op_name)
    prefix, save, restore = (name.partition(":")[0] for name in names)
    state = frozenset(op.name for op in _all_nodes(graph) if "shared_name" in op.attrs)
    graph._extra["saver"] = Saver(prefix, (save,), (restore,), state)


def find_saver(graph: Graph) -> Saver | None:
    """The saver that the graph's file named, or else one that TensorFlow's node names reveal."""
    for find in (lambda graph: graph._extra.get("saver"), _tf2_saver, _tf1_saver):
        if (saver := find(graph)) and saver.save and saver.restore:
            is_whole = all(name in graph for name in (*saver.save, *saver.restore))
            if is_whole:  # it is not, once the graph has been pruned
                return saver
    return None


def _tf1_saver(graph: Graph) -> Saver | None:
    restore = next((op.name for op in graph if op.name.endswith("/restore_all")), None)
    if restore is None:
        return None
    scope = restore.removesuffix("restore_all")
    save = [op.name for op in graph if op.type == "SaveV2" and op.name.startswith(scope)]
    return Saver(f"{scope}Const", tuple(save), (restore,))


def _tf2_saver(graph: Graph) -> Saver | None:
    prefix = next((op for op in graph if op.name.rpartition("/")[2] == _TF2_PREFIX_NODE), None)
    if prefix is None:
        return None
    users = prefix.output(0).consumers()

    def calls(op_type: str) -> tuple[str, ...]:
        return tuple(
            u.name for u in users if any(op.type == op_type for f in u.functions for op in f.graph)
        )

    return Saver(prefix.name, calls("SaveV2"), calls("RestoreV2"))
