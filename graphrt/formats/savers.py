"""Finds a graph's variables, and the nodes with which TensorFlow saves and restores them."""

from __future__ import annotations

from typing import NamedTuple

from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation
from graphrt.protos.schema import Message

_TF2_PREFIX_NODE = "saver_filename"


class Saver(NamedTuple):
    """Names of nodes. Variables that are not among `variables` were added after the saver."""

    prefix: str
    save: tuple[str, ...]
    restore: tuple[str, ...]
    variables: frozenset[str]


def variable_nodes(graph: Graph) -> list[Operation]:
    """The first node that names each variable."""
    from graphrt.ops.variables import VARIABLE_OPS

    nodes: dict[object, Operation] = {}
    for body in (graph, *(function.graph for function in graph.functions.values())):
        for op in body:
            if op.type in VARIABLE_OPS:
                nodes.setdefault(op._declared.key, op)  # type: ignore[attr-defined]
    return list(nodes.values())


def record_saver(graph: Graph, saver_def: Message) -> None:
    names = (saver_def.filename_tensor_name, saver_def.save_tensor_name, saver_def.restore_op_name)
    prefix, save, restore = (name.partition(":")[0] for name in names)
    graph._extra["saver"] = _saver(graph, prefix, [save], [restore])


def find_saver(graph: Graph) -> Saver | None:
    """The saver that the graph's file named, or else one that TensorFlow's node names reveal."""
    for saver in (graph._extra.get("saver"), _tf2_saver(graph), _tf1_saver(graph)):
        if saver and saver.save and saver.restore:
            is_whole = all(name in graph for name in (*saver.save, *saver.restore))
            if is_whole:  # it is not, once the graph has been pruned
                return saver
    return None


def _saver(graph: Graph, prefix: str, save: list[str], restore: list[str]) -> Saver:
    variables = frozenset(op.name for op in variable_nodes(graph))
    return Saver(prefix, tuple(save), tuple(restore), variables)


def _tf1_saver(graph: Graph) -> Saver | None:
    restore = next((op.name for op in graph if op.name.endswith("/restore_all")), None)
    if restore is None:
        return None
    scope = restore.removesuffix("restore_all")
    save = [op.name for op in graph if op.type == "SaveV2" and op.name.startswith(scope)]
    return _saver(graph, f"{scope}Const", save, [restore])


def _tf2_saver(graph: Graph) -> Saver | None:
    if _TF2_PREFIX_NODE not in graph:
        return None
    users = graph.tensor(_TF2_PREFIX_NODE).consumers()

    def calls(op_type: str) -> list[str]:
        return [
            u.name for u in users if any(op.type == op_type for f in u.functions for op in f.graph)
        ]

    return _saver(graph, _TF2_PREFIX_NODE, calls("SaveV2"), calls("RestoreV2"))
