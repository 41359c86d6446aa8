"""Orders nodes so that variables can be updated in place."""

from __future__ import annotations

import math

from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.traits import VARIABLE
from graphrt.ir.walk import ancestors, predecessors
from graphrt.runtime.plan.writer import is_alias


def reads_used_before_updates(order: list[Operation]) -> list[Operation]:
    """`order`, with the users of variables' reads moved ahead of the updates they do not wait for.

    An update copies its variable while a read of it is held. Only pure nodes move.
    """
    if not any(map(_is_update, order)):
        return order
    order = _early_where_smaller(order)
    movable = ancestors(_users_of_reads(order))
    stages: dict[Operation, int] = {}  # the number of updates up to each node
    updates = 0
    for op in order:
        updates += _is_update(op)
        stages[op] = updates
        if op in movable and op.is_pure:
            stages[op] = max((stages.get(source, 0) for source in predecessors(op)), default=0)
    return sorted(order, key=stages.__getitem__)


def _early_where_smaller(order: list[Operation]) -> list[Operation]:
    """Each pure node that gives less than it takes, right after its inputs.

    The gradient of a layer's weights then frees the layer's tensors, and finds them in the cache.
    """
    places: dict[Operation, int] = {}
    for position, op in enumerate(order):
        places[op] = position
        if op.inputs and op.is_pure:
            given, taken = _most_bytes(op.outputs), _most_bytes(op.inputs)
            if given < taken < math.inf or is_alias(op) or op.traits.view_operation == "reshape":
                places[op] = max(places.get(source, -1) for source in predecessors(op))
        elif op.type == "Const" and not op.control_inputs:
            places[op] = -1
    return sorted(order, key=places.__getitem__)


def _most_bytes(tensors: list[Tensor]) -> float:
    sizes = [math.inf if t.shape.size is None else t.shape.size * t.dtype.itemsize for t in tensors]
    return max(sizes, default=0)


def _is_update(op: Operation) -> bool:
    return op.traits.writes == VARIABLE and not op.traits.overwrites


def _users_of_reads(order: list[Operation]) -> list[Operation]:
    reads, users = set(), []
    for op in order:
        uses_read = any(tensor.op in reads for tensor in op.inputs)
        if uses_read:
            users.append(op)
        if op.type == "ReadVariableOp" or (uses_read and is_alias(op)):
            reads.add(op)
    return users
