"""A frozen copy of a graph between two passes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from graphrt.ir.graph import Graph, Operation
from graphrt.ir.subgraph import called_functions, copy_graph
from graphrt.optimizers.ends import split_name
from graphrt.optimizers.item import Item
from graphrt.optimizers.keys import attrs_key

Place = tuple[str, str]  # a function's name, or "" for the main graph, and a node's name in it


class Snapshot:
    """The graph of a main item, with its fetches and feeds."""

    def __init__(self, item: Item) -> None:
        self.graph = copy_graph(item.graph)
        self.fetches, self.feeds = list(item.fetches), list(item.feeds)
        self.nodes = dict(places(self.graph))
        self.preserved, self.stand_ins = item.preserved, item._stand_ins
        self._outline = _outline(self.graph)

    def is_current(self, item: Item) -> bool:
        """Whether `item` is still this graph, whatever a pass says it has done."""
        return _outline(item.graph) == self._outline

    def new_item(self) -> Item:
        kept = self.preserved - {split_name(name)[0] for name in self.feeds}
        return Item(copy_graph(self.graph), self.fetches, self.feeds, kept)


def places(graph: Graph) -> Iterator[tuple[Place, Operation]]:
    """Each node of `graph`, and of the functions that it reaches."""
    bodies = {function.name: function.graph for function in called_functions(graph.operations)}
    for function_name, body in {"": graph, **bodies}.items():
        for op in body:
            yield (function_name, op.name), op


def _outline(graph: Graph) -> dict[Place, Hashable]:
    outline: dict[Place, Hashable] = {
        place: (op.type, attrs_key(op), *(source.name for source in op.inputs + op.control_inputs))
        for place, op in places(graph)
    }
    for function in called_functions(graph.operations):
        ends = function.inputs + function.outputs + function.control_outputs
        outline[function.name, ""] = tuple(end.name for end in ends)
    return outline
