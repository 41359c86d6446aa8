"""Walks over a graph. None recurses, so depth is no limit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from graphrt.errors import InvalidArgumentError
from graphrt.ir import deadline, traits

if TYPE_CHECKING:
    from graphrt.ir.protocols import N, Node

Item = TypeVar("Item", bound=Hashable)

_NODES_BETWEEN_CHECKS = 1024


def is_back_edge(source: Node, target: Node) -> bool:
    return (
        source.traits.dataflow == traits.NEXT_ITERATION and target.traits.dataflow == traits.MERGE
    )


def predecessors(op: N) -> list[N]:
    """The nodes that `op` reads or waits for."""
    return op.sources()


def forward_predecessors(op: N) -> list[N]:
    """`predecessors`, without the back edges of TF1 loops."""
    found = op.sources()
    if op.traits.dataflow == traits.MERGE:
        return [source for source in found if not is_back_edge(source, op)]
    return found


def ancestors(roots: Iterable[N], before: Callable[[N], list[N]] = predecessors) -> set[N]:
    """`roots` and all that they depend on."""
    seen = set(roots)
    found = list(seen)
    for later in deadline.checking(found):
        earlier: list[N] = before(later)
        for op in earlier:
            if op not in seen:
                seen.add(op)
                found.append(op)
    return seen


def topological(ops: Iterable[N]) -> list[N]:
    """`ops` and what they depend on, each after its inputs and otherwise in the order given."""
    placed: dict[N, None] = {}
    for op in deadline.checking(ops):
        if op in placed:
            continue
        is_ready = True  # the usual case, which needs no search
        sources: list[Any] = op.sources()
        for source in sources:
            if source not in placed:
                if op.control_inputs or source.sources() or source.traits.dataflow:
                    is_ready = False
                    break
                placed[source] = None
        if is_ready:
            placed[op] = None
        else:
            _place(op, forward_predecessors, placed)
    return list(placed)


def dependency_order(nodes: Iterable[Item], before: Callable[[Item], Iterable[Item]]) -> list[Item]:
    placed: dict[Item, None] = {}
    for root in deadline.checking(nodes):
        if root not in placed:
            _place(root, before, placed)
    return list(placed)


def _place(root: Item, before: Callable[[Item], Iterable[Item]], placed: dict[Item, None]) -> None:
    """Add `root` to `placed`, after all that it depends on.

    The stack is flat, since an iterator for each level of a deep graph would set off collections.
    """
    path: dict[Item, None] = {}
    stack = [root]
    while stack:
        node = stack[-1]
        if node in placed:
            stack.pop()
        elif node in path:
            del path[node]
            placed[stack.pop()] = None
        else:
            path[node] = None
            waiting = [earlier for earlier in before(node) if earlier not in placed]
            for earlier in waiting:
                if earlier in path:
                    nodes = list(path)
                    raise _cycle(nodes[nodes.index(earlier) :])
            waiting.reverse()
            stack += waiting
            if not len(path) % _NODES_BETWEEN_CHECKS:
                deadline.check()


def _cycle(path: list[Item]) -> InvalidArgumentError:
    names = [repr(getattr(node, "name", node)) for node in path[:8]]
    return InvalidArgumentError(
        f"there is a cycle through {', '.join(names)}{', ...' if len(path) > 8 else ''}.",
        "remove one of those edges; a loop needs While, or NextIteration into Merge.",
    )
