"""Says whether nodes can become one node that gives several of their values."""

from __future__ import annotations

from collections.abc import Collection

from graphrt.ir.graph import Graph, Operation
from graphrt.ir.guards import Guards
from graphrt.ir.walk import dependency_order, forward_predecessors, is_back_edge, predecessors


class Ordering:
    """Gives each node a level above those of its sources, which bounds the search for cycles."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._levels: dict[Operation, int] = {}
        self._find_guards()

    def _find_guards(self) -> None:
        self._guards, self._guarded = Guards(self._graph), set(self._graph)

    def why_not_merge(self, group: Collection[Operation], exits: list[Operation]) -> str | None:
        """`exits` are the nodes of `group` that are used outside it."""
        if not (self._guards.is_trivial or self._guarded.issuperset(group)):
            self._find_guards()
        for op in group:
            self._include(op)
        guard = frozenset().union(*map(self._guards.of_op, group))
        for op in exits:
            if self._guards.of_op(op) != guard:
                return f"{op.name!r} may be live when the rest of the group is dead"
        lowest = min(self._levels[op] for op in exits)
        seen = {source for op in group for source in predecessors(op) if source not in group}
        stack = [source for source in seen if self._levels.get(source, lowest) >= lowest]
        while stack:
            for source in forward_predecessors(stack.pop()):
                if source in group:
                    return f"a path from {source.name!r} leaves the group and comes back"
                if source not in seen and self._levels.get(source, lowest) >= lowest:
                    seen.add(source)
                    stack.append(source)
        return None

    def insert(self, op: Operation) -> None:
        """Take in a node that has replaced others, and lift those that it has overtaken."""
        self._include(op)
        stack = [op]
        while stack:
            op = stack.pop()
            level = self._levels[op]
            for user in (*(u for t in op.outputs for u, _ in t.uses), *op.control_outputs):
                if not is_back_edge(op, user) and self._levels.get(user, level + 1) <= level:
                    self._levels[user] = level + 1
                    stack.append(user)

    def _include(self, op: Operation) -> None:
        def unplaced(node: Operation) -> list[Operation]:
            return [source for source in forward_predecessors(node) if source not in self._levels]

        for node in dependency_order([op], unplaced) if op not in self._levels else ():
            levels = (self._levels[source] for source in forward_predecessors(node))
            self._levels[node] = 1 + max(levels, default=0)
