"""How deep and how large calls become once they are expanded, found without expanding them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from graphrt import limits
from graphrt.errors import Error, UnimplementedError
from graphrt.ir import deadline
from graphrt.ir.blame import name_node
from graphrt.ir.walk import dependency_order
from graphrt.records import NamedTuple

if TYPE_CHECKING:
    from graphrt.ir.protocols import Callee, Caller

_INPUTS_OF_A_NODE = 4  # are as much work to plan as the node


class Extent(NamedTuple):
    """Of one call. Where it leads to a function that calls itself, only `recursing` is told."""

    depth: int = 0
    nodes: int = 0
    weight: int = 0
    recursing: str | None = None


def extent_of(root: Callee) -> Extent:
    if root._extent is not None:
        return root._extent
    stack = [(root, _callees(root))]
    entered = {root}
    while stack:
        function, callees = stack[-1]
        callee = next((f for f in callees if f._extent is None and f not in entered), None)
        if callee is None:
            function._extent = extent = _measure(stack.pop()[0])
        else:
            entered.add(callee)
            stack.append((callee, _callees(callee)))
    return extent


def check_limits(function: Callee) -> None:
    """Refuse a function that nests too deeply or expands too far. Recursion passes."""
    extent, allowed = extent_of(function), limits.current()
    if extent.depth > allowed.nesting:
        what = f"function {function.name!r} nests loops, branches and calls {extent.depth:,} deep"
        raise limits.exceeded("nesting", what)
    if extent.nodes > allowed.nodes:
        what = f"with its calls expanded, function {function.name!r} has {extent.nodes:,} nodes"
        raise limits.exceeded("nodes", what)


def check_call(function: Callee) -> None:
    """Refuse a function that cannot be expanded."""
    if (name := extent_of(function).recursing) is not None:
        raise UnimplementedError(
            f"function {name!r} calls itself, so it can only be run as it is.",
            "run it in a Session on one machine, or write it as a While loop.",
        )
    check_limits(function)


def check_expansion(ops: Iterable[Caller], *, may_recurse: bool = False) -> None:
    """Refuse nodes that are past a limit together, with every call expanded."""
    total = 0
    for op in deadline.checking(ops):
        total += len(op.outputs) or 1
        for function in _called_by(op):
            try:
                (check_limits if may_recurse else check_call)(function)
            except Error as error:
                raise name_node(error, op.name, op.type) from None
            total += extent_of(function).nodes
    if total > limits.current().nodes:
        raise limits.exceeded("nodes", f"with its calls expanded, the graph has {total:,} nodes")


def check_growth(ops: Sequence[Caller]) -> None:
    """Refuse to plan nodes whose calls would make them far more work than their size suggests."""
    if error := _excess_growth(ops):
        raise error


def nodes_to_infer(function: Callee) -> int:
    """Those of a call once it is expanded; but only its own, if it is too large to be planned."""
    extent, allowed = extent_of(function), limits.planning()
    is_small = extent.weight <= min(allowed.growth * function.graph.node_count, allowed.added_nodes)
    if is_small or extent.recursing or not _excess_growth(function.graph.operations):
        return extent.nodes
    return function.graph.node_count


def _excess_growth(ops: Sequence[Caller]) -> Error | None:
    calls = [(op, callee) for op in ops for callee in _called_by(op)]
    if not calls:
        return None
    reached = dependency_order((callee for _, callee in calls), _callees)
    own, allowed = _weight(ops), limits.planning()
    written = own + sum(_weight(function.graph.operations) for function in reached)
    expanded = own + sum(extent_of(callee).weight for _, callee in calls)
    what = f"expanding the calls would grow the graph from {written:,} nodes to {expanded:,}"
    if expanded > allowed.growth * written:
        error = limits.exceeded("growth", f"{what}, or {expanded // written:,} times")
    elif expanded > 2 * written + allowed.added_nodes:
        error = limits.exceeded("added_nodes", what)
    else:
        return None
    largest, _ = max(calls, key=lambda call: extent_of(call[1]).weight)
    return name_node(error, largest.name, largest.type)


def _weight(ops: Iterable[Caller]) -> int:
    """A node counts once for each output, and more for many inputs."""
    total = 0
    for op in ops:
        total += len(op.outputs) or 1
        total += (len(op.inputs) + len(op.control_inputs)) // _INPUTS_OF_A_NODE
    return total


def _called_by(op: Caller) -> Sequence[Callee]:
    return [] if op.type == "_Fused" else op.functions  # lowering must not pass a limit


def _callees(function: Callee) -> Iterator[Callee]:
    return iter([callee for op in function.graph.operations for callee in _called_by(op)])


def _measure(function: Callee) -> Extent:
    """A callee that has no extent yet is waiting for this one, so it calls itself."""
    depth, nodes = 0, sum([len(op.outputs) or 1 for op in function.graph.operations])
    weight = _weight(function.graph.operations)
    for callee in _callees(function):
        inner = callee._extent or Extent(recursing=callee.name)
        if inner.recursing is not None:
            return inner
        depth, nodes = max(depth, inner.depth), min(nodes + inner.nodes, _COUNTLESS)
        weight = min(weight + inner.weight, _COUNTLESS)
    return Extent(depth + 1, nodes, weight)


_COUNTLESS = 10**18
