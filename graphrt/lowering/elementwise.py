"""Groups elementwise nodes, with the slices and pads that they read, into fused nodes."""

from __future__ import annotations

from collections.abc import Iterator

from graphrt.ir import deadline
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.walk import is_back_edge, topological
from graphrt.lowering.formulas import formula_of
from graphrt.lowering.fuse import exports_of, fuse, in_order
from graphrt.lowering.lower import reduce_of
from graphrt.lowering.maps import MOST_NODES, can_join, map_of, reduced_axis
from graphrt.lowering.primitives import View
from graphrt.lowering.reductions import Group, make_private, producers, should_unroll
from graphrt.lowering.target import Target
from graphrt.lowering.views import view_of, viewed, whole
from graphrt.optimizers.anchors import is_movable
from graphrt.optimizers.item import Item
from graphrt.optimizers.pipeline import Pass


class FuseElementwise(Pass):
    """Makes one kernel of each run of elementwise ops on tensors of one shape.

    A run that is only reduced joins its reduction.
    """

    name = "fuse_elementwise"
    portable = False

    def __init__(self, target: Target) -> None:
        self._target = target

    def run(self, item: Item) -> bool:
        order, target = topological(item.graph.operations), self._target
        members = {op: None for op in deadline.checking(order) if _is_member(item, op, target)}
        if not members:
            return False
        unrolled, reduced = _claim_for_reductions(item, order, members, target)
        order = topological(item.graph.operations) if unrolled or reduced else order
        members = {op: None for op in order if op in members}
        views, changed = _find_views(order), bool(unrolled or reduced)
        for group in deadline.checking(_find_groups(order, members)):
            if _fuse(item, group, views, unrolled, target):
                changed = True
            elif len(group) > 1:  # its results may not be dead or alive together
                for tree in _single_exit_parts(item, group):
                    changed |= _fuse(item, tree, views, unrolled, target)
        for op, group in deadline.checking(reduced.items()):
            ops = _with_sources(item, group, views, unrolled)
            source, inputs = map_of(ops, op.inputs[:1])
            primitive = reduce_of(op)._replace(source=source, axes_input=len(inputs))
            fuse(item, [*ops, op], primitive, target, [*inputs, op.inputs[1]], op.outputs)
        return changed


def _claim_for_reductions(
    item: Item, order: list[Operation], members: Group, target: Target
) -> tuple[dict[Operation, Group], dict[Operation, Group]]:
    """The producers of those to unroll, which become members, and of the others.

    Producers are members no longer.
    """
    unrolled: dict[Operation, Group] = {}
    reduced: dict[Operation, Group] = {}
    op: Operation
    for op in deadline.checking(order):
        operation = op.traits.reduction_operation
        if not (operation and is_movable(op) and target.fuses_into(op)):
            continue
        if operation.startswith("arg") and reduced_axis(op) != -1:
            continue  # its kernel would have to hold a whole plane
        if group := producers(item, op, members):
            group = make_private(item, op, group)
            for producer in group:
                members.pop(producer, None)
            if should_unroll(op, group):
                unrolled[op], members[op] = group, None
            else:
                reduced[op] = group
    return unrolled, reduced


def _is_member(item: Item, op: Operation, target: Target) -> bool:
    """Scalars are left out, since the plan has faster instructions for them."""
    formula = formula_of(op)
    if formula is None or op.outputs[0].shape.rank == 0 or not is_movable(op):
        return False
    is_taken = target.at(op).maps(formula.held, formula.computed)
    return is_taken and not any(item.is_used(tensor) for tensor in op.outputs[1:])


def _find_groups(order: list[Operation], members: Group) -> Iterator[Group]:
    """A node's depth is the most edges that cannot be fused on a path from it to the graph's end.

    Nodes of one depth that are connected form a group. Every edge between groups then leads to
    a smaller depth, so there is no cycle; nor is there between runs cut from a group in order.
    """
    depths: dict[Operation, int] = {}
    leaders = {op: op for op in members}
    op: Operation
    user: Operation
    for op in deadline.checking(reversed(order)):
        depth, joinable = 0, []
        for user in op.control_outputs:
            depth = max(depth, depths.get(user, -1) + 1)
        for user, position in [use for tensor in op.outputs for use in tensor.uses]:
            are_members = op in members and user in members and not user.traits.reduction_operation
            if are_members and can_join(op, user, position):
                joinable.append(user)
                depth = max(depth, depths[user])
            elif not is_back_edge(op, user):
                depth = max(depth, depths[user] + 1)
        depths[op] = depth
        for user in joinable:
            if depths[user] == depth:
                leaders[_leader(leaders, op)] = _leader(leaders, user)

    connected: dict[Operation, list[Operation]] = {}
    for op in members:
        connected.setdefault(_leader(leaders, op), []).append(op)
    for ops in connected.values():
        for start in range(0, len(ops), MOST_NODES):
            yield dict.fromkeys(ops[start : start + MOST_NODES])


def _leader(leaders: dict[Operation, Operation], op: Operation) -> Operation:
    while leaders[op] is not op:
        leaders[op] = leaders[leaders[op]]
        op = leaders[op]
    return op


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


def _with_sources(
    item: Item, group: Group, views: set[Operation], unrolled: dict[Operation, Group]
) -> Group:
    """In order, with the views that only it reads, and with what it unrolls."""
    ops, device = dict(group), next(iter(group)).device
    waiting = [tensor for op in group for tensor in op.inputs]
    while waiting:
        op = waiting.pop().op
        is_view = op in views and op not in ops and op.device == device
        if is_view and not item.is_used_outside(op, ops):
            ops[op] = None
            waiting.append(viewed(op))
    return in_order([*ops, *(inner for op in group for inner in unrolled.get(op, ()))])


def _fuse(
    item: Item,
    group: Group,
    views: set[Operation],
    unrolled: dict[Operation, Group],
    target: Target,
) -> bool:
    ops = _with_sources(item, group, views, unrolled)
    if len(ops) == 1 and len(next(iter(ops)).outputs) == 1:
        return False
    if not (outputs := exports_of(item, ops)):
        return False
    primitive, inputs = map_of(ops, outputs)
    return fuse(item, ops, primitive, target, inputs, outputs) is not None
