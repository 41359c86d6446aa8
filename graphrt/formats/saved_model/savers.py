"""Finds a graph's variables, and the nodes with which TensorFlow saves and restores them."""

from __future__ import annotations

from graphrt.formats.protobuf.schema import Message
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.traits import VARIABLE
from graphrt.records import NamedTuple

# Attributes of state that no saver covers: its key, empty if it is not stored; and its slice.
STORED_AS, STORED_PART = "_checkpoint_key", "_checkpoint_slice"
ASSET = "_asset"  # of a node that gives the path of a file in assets/: its name there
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
    nodes: dict[object, Operation] = {}
    for op in _all_nodes(graph):
        if op.traits.creates == VARIABLE and op.attrs.get(STORED_AS) != "":
            nodes.setdefault(op.declared.key, op)  # type: ignore[attr-defined]
    return list(nodes.values())


def _all_nodes(graph: Graph) -> list[Operation]:
    bodies = (graph, *(function.graph for function in graph.functions.values()))
    return [op for body in bodies for op in body.operations]


def record_saver(graph: Graph, saver_def: Message) -> None:
    names = (saver_def.filename_tensor_name, saver_def.save_tensor_name, saver_def.restore_op_name)
    prefix, save, restore = (name.partition(":")[0] for name in names)
    state = frozenset(op.name for op in _all_nodes(graph) if "shared_name" in op.attrs)
    graph.extra["saver"] = Saver(prefix, (save,), (restore,), state)


def find_savers(graph: Graph) -> list[Saver]:
    """The saver that the graph's file named, or else those that TensorFlow's node names reveal.

    A graph that several models were imported into has one for each.
    """

    def is_whole(saver: Saver) -> bool:  # it is not, once the graph has been pruned
        names = (*saver.save, *saver.restore)
        return bool(saver.save and saver.restore) and all(name in graph for name in names)

    if (named := graph.extra.get("saver")) and is_whole(named):
        return [named]
    tf2 = [_tf2_saver(op) for op in graph if op.name.rpartition("/")[2] == _TF2_PREFIX_NODE]
    tf1 = [_tf1_saver(op) for op in graph if op.name.endswith("/restore_all")]
    return list(filter(is_whole, tf2 + tf1))


def find_saver(graph: Graph) -> Saver | None:
    return next(iter(find_savers(graph)), None)


def _tf1_saver(restore: Operation) -> Saver:
    scope = restore.name.removesuffix("restore_all")
    save = [op.name for op in restore.graph if op.type == "SaveV2" and op.name.startswith(scope)]
    return Saver(f"{scope}Const", tuple(save), (restore.name,))


def _tf2_saver(prefix: Operation) -> Saver:
    users = prefix.output(0).consumers()

    def calls(op_type: str) -> tuple[str, ...]:
        return tuple(
            u.name for u in users if any(op.type == op_type for f in u.functions for op in f.graph)
        )

    return Saver(prefix.name, calls("SaveV2"), calls("RestoreV2"))
