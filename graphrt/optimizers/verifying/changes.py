"""Tells from the nodes that a pass removed and added how closely the answer must be kept."""

from __future__ import annotations

import enum
from collections.abc import Hashable

from graphrt.ir import dtypes
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.walk import topological
from graphrt.optimizers.keys import attrs_key, value_key
from graphrt.optimizers.verifying.snapshots import Place, Snapshot


class Promise(enum.Enum):
    """What a change must keep, in words for its error."""

    BITS = "elementwise algebra must keep every value, NaN, infinities and the sign of zero too"
    LAST_BITS = "a function such as exp may differ in its last bits, and in nothing else"
    ROUNDING = "products, convolutions and reductions may round differently, but not by this much"
    ORDINARY = "even an inexact pass must agree within tolerance on ordinary inputs"


class Change:
    """The difference between two snapshots. `rounders` are old nodes that may now round anew."""

    def __init__(self, before: Snapshot, after: Snapshot, *, is_exact: bool) -> None:
        self.gone = _missing(before, after)
        new = list(_missing(after, before).values())
        hosts = {host.name for op in new if op.traits.is_arithmetic and (host := _host(op))}
        if not is_exact:
            self.promise = Promise.ORDINARY
        elif hosts or any(map(accumulates, new)) or self._replaces_accumulation():
            self.promise = Promise.ROUNDING
        elif any(map(_is_approximated, [*self.gone.values(), *new])):
            self.promise = Promise.LAST_BITS
        else:
            self.promise = Promise.BITS
        rounds = _is_approximated if self.promise is Promise.LAST_BITS else may_round
        self.rounders = [
            place
            for place, op in before.nodes.items()
            if (place in self.gone or op.name in hosts) and rounds(op)
        ]

    def _replaces_accumulation(self) -> bool:
        """Whether one is replaced or folded, as opposed to being left unread, as by `y * 0`."""
        gone = set(self.gone.values())
        for op in filter(accumulates, gone):
            users = [user for tensor in op.outputs for user in tensor.consumers()]
            if not users or not gone.issuperset(users) or _is_constant(op.outputs[0]):
                return True
        return False


def accumulates(op: Operation) -> bool:
    return op.traits.accumulates and _gives_floats(op)


def _is_approximated(op: Operation) -> bool:
    return op.traits.is_approximate and _gives_floats(op)


def may_round(op: Operation) -> bool:
    traits = op.traits
    return (traits.accumulates or traits.is_approximate or traits.is_arithmetic) and _gives_floats(
        op
    )


def _gives_floats(op: Operation) -> bool:
    return bool(op.outputs) and op.outputs[0].dtype in dtypes.INEXACT


def _missing(first: Snapshot, second: Snapshot) -> dict[Place, Operation]:
    """The nodes of `first` that `second` does not have."""
    return {
        place: op
        for place, op in first.nodes.items()
        if place not in second.nodes or _identity(op) != _identity(second.nodes[place])
    }


def _identity(op: Operation) -> Hashable:
    """Being given other inputs does not make it another node, but other weights or biases do."""
    operands = op.inputs if may_round(op) else []
    weights = [value_key(t.op.attrs["value"]) for t in operands if t.op.type == "Const"]
    return op.type, attrs_key(op), *weights


def _host(op: Operation) -> Operation | None:
    """The product or reduction that `op` scales or shifts by constants, if there is one."""
    while op.traits.is_arithmetic or _only_rearranges(op):
        operands = op.inputs if op.traits.is_arithmetic else op.inputs[:1]
        varying = [tensor for tensor in operands if tensor.known.constant is None]
        if len(varying) != 1 and not _is_negative_part(op):
            return None
        op = varying[0].op
    return op if accumulates(op) else None


def _only_rearranges(op: Operation) -> bool:
    return op.traits.passes_on or op.traits.view_operation == "reshape" or op.type == "Transpose"


def _is_negative_part(op: Operation) -> bool:
    """`y - |y|`, whose scale is a PReLU's slope, which runs as a part of the product before it."""
    if op.type != "Sub":
        return False
    y, size = op.inputs
    return size.op.type == "Abs" and size.op.inputs == [y]


def _is_constant(tensor: Tensor) -> bool:
    constants: set[Operation] = set()
    for op in topological([tensor.op]):
        is_known = any(output.known.constant is not None for output in op.outputs)
        if is_known or (op.inputs and all(source.op in constants for source in op.inputs)):
            constants.add(op)
    return tensor.op in constants
