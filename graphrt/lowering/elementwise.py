"""Groups elementwise nodes, with the slices and pads that they read, into fused nodes."""

from __future__ import annotations

from collections.abc import Iterator

from graphrt.ir import deadline
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.shape import Shape
from graphrt.ir.walk import is_back_edge, topological
from graphrt.lowering.formulas import formula_of
from graphrt.lowering.fuse import exports_of, fuse, in_order
from graphrt.lowering.maps import map_of, turned_inputs
from graphrt.lowering.primitives import View
from graphrt.lowering.target import Target
from graphrt.lowering.views import view_of, viewed, whole
from graphrt.optimizers.anchors import is_movable
from graphrt.optimizers.item import Item
from graphrt.optimizers.pipeline import Pass

_MOST_NODES = 128  # so that a group's temporaries and constants stay in the first-level cache

Group = dict[Operation, None]


class FuseElementwise(Pass):
    """Makes one kernel of each run of elementwise ops on tensors of one shape."""

    name = "fuse_elementwise"
    portable = False

    def __init__(self, target: Target) -> None:
        self._target = target

    def run(self, item: Item) -> bool:
        order, target = topological(item.graph), self._target
        members = {op: None for op in deadline.checking(order) if _is_member(item, op, target)}
        if not members:
            return False
        views = _find_views(order)
        changed = False
        for group in deadline.checking(_find_groups(order, members)):
            if _fuse(item, group, views, target):
                changed = True
            elif len(group) > 1:  # its results may not be dead or alive together
                for tree in _single_exit_parts(item, group):
                    changed |= _fuse(item, tree, views, target)
        return changed


def _is_member(item: Item, op: Operation, target: Target) -> bool:
    """Scalars are left out, since the plan has faster instructions for them."""
    formula = formula_of(op)
    if formula is None or op.outputs[0].shape.rank == 0 or not is_movable(op):
        return False
    is_taken = target.at(op).maps(formula.held, formula.computed)
    return is_taken and not any(map(item.is_used, op.outputs[1:]))


def _can_join(producer: Operation, user: Operation, position: int) -> bool:
    if producer.device != user.device or position in turned_inputs(user):
        return False
    return not _is_broadcast(producer.outputs[0].shape, user.outputs[0].shape)


def _is_broadcast(shape: Shape, result: Shape) -> bool:
    """Whether a group would be likely to compute each element of `shape` many times."""
    if shape.dims is None or result.dims is None:
        return shape.dims is not None
    dims = (1,) * (len(result) - len(shape)) + shape.dims
    return any(size == 1 != other for size, other in zip(dims, result.dims, strict=False))


def _find_groups(order: list[Operation], members: Group) -> Iterator[Group]:
    """A node's depth is the most edges that cannot be fused on a path from it to the graph's end.

    Nodes of one depth that are connected form a group. Every edge between groups then leads to
    a smaller depth, so there is no cycle; nor is there between runs cut from a group in order.
    """
    depths: dict[Operation, int] = {}
    leaders = {op: op for op in members}

    def leader(op: Operation) -> Operation:
        while leaders[op] is not op:
            leaders[op] = leaders[leaders[op]]
            op = leaders[op]
        return op

    for op in deadline.checking(reversed(order)):
        depth = max((depths[user] + 1 for user in op.control_outputs if user in depths), default=0)
        joinable = []
        for user, position in (use for tensor in op.outputs for use in tensor.uses):
            if op in members and user in members and _can_join(op, user, position):
                joinable.append(user)
                depth = max(depth, depths[user])
            elif not is_back_edge(op, user):
                depth = max(depth, depths[user] + 1)
        depths[op] = depth
        for user in joinable:
            if depths[user] == depth:
                leaders[leader(op)] = leader(user)

    connected: dict[Operation, list[Operation]] = {}
    for op in members:
        connected.setdefault(leader(op), []).append(op)
    for ops in connected.values():
        for start in range(0, len(ops), _MOST_NODES):
            yield dict.fromkeys(ops[start : start + _MOST_NODES])


def _single_exit_parts(item: Item, group: Group) -> list[Group]:
    parts: dict[Operation, Group] = {}
    for op in reversed(group):
        part = parts.get(next(iter(op.outputs[0].uses), (op,))[0])
        parts[op] = part if part and not item.is_used_outside(op, part) else {}
        parts[op][op] = None
    return list({id(part): part for part in parts.values()}.values())


def _find_views(order: list[Operation]) -> set[Operation]:
    """The nodes whose outputs can be read in place, however many of them are chained."""
    found_so_far: dict[Tensor, View | None] = {}
    views = set()
    for op in deadline.checking(order):
        if op.traits.view_operation and not op.control_outputs and is_movable(op):
            inner = found_so_far.get(viewed(op)) or whole(viewed(op))
            found = {tensor: view_of(tensor, inner) for tensor in op.outputs}
            wraps = op.traits.view_operation == "roll"
            if None not in found.values() and not (wraps and _is_stretched(op)):
                found_so_far.update(found)
                views.add(op)
    return views


def _is_stretched(op: Operation) -> bool:
    """Whether a consumer may broadcast the node's output, which a view that wraps cannot do."""
    shape = op.outputs[0].shape
    return any(user.outputs and user.outputs[0].shape != shape for user, _ in op.outputs[0].uses)


def _fuse(item: Item, group: Group, views: set[Operation], target: Target) -> bool:
    ops, device = dict(group), next(iter(group)).device
    waiting = [tensor for op in group for tensor in op.inputs]
    while waiting:
        op = waiting.pop().op
        is_view = op in views and op not in ops and op.device == device
        if is_view and not item.is_used_outside(op, ops):
            ops[op] = None
            waiting.append(viewed(op))
    if len(ops) == 1 and len(next(iter(ops)).outputs) == 1:
        return False
    ops = in_order(ops)
    if not (outputs := exports_of(item, ops)):
        return False
    primitive, inputs = map_of(ops, outputs)
    return fuse(item, ops, primitive, target, inputs, outputs) is not None
