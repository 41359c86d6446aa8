"""Finds the elementwise nodes whose values a reduction can compute as it goes, and never store."""

from __future__ import annotations

from collections.abc import Container

from graphrt.ir import traits
from graphrt.ir.graph import Operation
from graphrt.lowering.formulas import operation_of
from graphrt.lowering.maps import MOST_NODES, can_join, is_broadcast, reduced_axis
from graphrt.optimizers.item import Item

Group = dict[Operation, None]

_LONGEST_UNROLLED = 32
_CHEAP = ("add", "sub", "mul")


def producers(item: Item, reduction: Operation, members: Container[Operation]) -> Group:
    """Those of `members` that serve only `reduction`, or that are better repeated than stored."""
    group, waiting = {reduction: None}, [reduction.inputs[0].op]

    def may_join(op: Operation) -> bool:
        uses = (use for use in op.outputs[0].uses if use[0] in group and use[0] is not reduction)
        return op.device == reduction.device and all(can_join(op, *use) for use in uses)

    while waiting and len(group) < MOST_NODES:
        op = waiting.pop()
        is_new = op in members and op not in group
        if is_new and not item.is_used_outside(op, group) and may_join(op):
            group[op] = None
            waiting += [t.op for t in op.inputs if not op.traits.reduction_operation]
    read = (t.op for op in group for t in op.inputs if t.op in members and t.op not in group)
    repeated = [op for op in read if _is_outer_product(op) and may_join(op)]
    return dict.fromkeys([*group, *repeated][1:])


def make_private(item: Item, reduction: Operation, group: Group) -> Group:
    """`group`, with copies in place of the nodes that others read too."""
    inside, private = {reduction, *group}, dict(group)
    for op in [op for op in group if item.is_used_outside(op, inside)]:
        copy = item.repeat(op)
        for user, position in [use for use in op.outputs[0].uses if use[0] in inside]:
            inferred = user.inferred
            user.set_input(position, copy.outputs[0])
            user.inferred = inferred
        del private[op]
        private[copy] = None
    return private


def should_unroll(reduction: Operation, group: Group) -> bool:
    """Whether to spell the reduction out as a formula, with a term for each place on its axis.

    That lets vectors run along a long axis, as in the distances between all pairs of points.
    Operands are then read with a stride, which is cheap if each is reused many times.
    """
    x, axis = reduction.inputs[0], reduced_axis(reduction)
    is_plain = reduction.traits.reduction_operation in ("sum", "mean", "max", "min")
    if not (
        group and is_plain and x.dtype.is_floating and axis and reduction.outputs[0].shape.rank
    ):
        return False
    size = x.shape[axis]
    if not size or size > _LONGEST_UNROLLED or size * len(group) > MOST_NODES:
        return False
    for op in group:
        if op.traits.elementwise != traits.BROADCAST:
            return False
        for shape in (tensor.shape for tensor in op.inputs if tensor.op not in group):
            if shape.rank is None:
                return False
            own = shape[axis] if len(shape) >= -axis else 1
            if not (own == 1 or (own == size and is_broadcast(shape, x.shape))):
                return False
    return True


def _is_outer_product(op: Operation) -> bool:
    """Whether one step makes its result from inputs that are all much smaller."""
    shape = op.outputs[0].shape
    is_grown = shape.rank is not None and all(is_broadcast(t.shape, shape) for t in op.inputs)
    return is_grown and not op.control_inputs and operation_of(op) in _CHEAP
