"""Tells whoever has worked something out from a graph's nodes that one of them has been edited."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.subgraph import called_functions, needed_for


class Watch:
    """Calls `on_edit` for as long as it lives. Graphs hold it weakly."""

    def __init__(self, on_edit: Callable[[], object]) -> None:
        self.has_seen_edit = False
        self._on_edit = on_edit
        self._nodes: set[Operation] = set()
        self._bodies: set[Graph] = set()
        self._joined: list[dict[int, Any]] = []
        leave = functools.partial(_leave, self._joined, id(self))
        self._reference: weakref.ref[Any] = weakref.ref(self, leave)

    def add(self, items: Iterable[Tensor | Operation]) -> None:
        """Watch these nodes, or those of these tensors."""
        nodes = _nodes_of(items)
        self._nodes.update(nodes)
        for graph in {op.graph for op in nodes}:
            self._join(graph)

    def add_needed(self, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]) -> None:
        """Watch the nodes and functions that take `feeds` to `fetches`."""
        needed = list(needed_for(_nodes_of(fetches), set(feeds), ()))
        self.add([*needed, *feeds])
        for function in called_functions(needed):
            self._bodies.add(function.graph)
            self._join(function.graph)

    def notice(self, edited: Operation | Graph) -> None:
        """A graph stands for any edit of a function's body."""
        body = edited if isinstance(edited, Graph) else edited.graph
        if edited in self._nodes or body in self._bodies:
            self.has_seen_edit = True
            self._on_edit()

    def _join(self, graph: Graph) -> None:
        if graph._watches.get(id(self)) is not self._reference:
            self._joined.append(graph._watches)
            graph._watches[id(self)] = self._reference


def _leave(joined: list[dict[int, Any]], key: int, _: object) -> None:
    for watches in joined:
        watches.pop(key, None)


def _nodes_of(items: Iterable[Tensor | Operation]) -> list[Operation]:
    return [item.op if isinstance(item, Tensor) else item for item in items]
