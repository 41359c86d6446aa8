"""Tells from the nodes that a pass removed and added how closely the answer must be kept."""

from __future__ import annotations

import enum
from collections.abc import Hashable

from graphrt.ir import dtypes, op_types
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.walk import topological
from graphrt.optimizers.keys import attrs_key, value_key
from graphrt.optimizers.verifying.snapshots import Place, Snapshot

# Ops whose result depends on the order in which they take their terms.
_ACCUMULATING = (
    "AvgPool", "BatchMatMul", "BatchNorm", "Conv2D", "Conv3D", "Cum", "DepthwiseConv2d", "Einsum",
    "EuclideanNorm", "FusedBatchNorm", "L2Loss", "LRN", "LogSoftmax", "MatMul", "Matrix",
    "MaxPool", "Mean", "Prod", "Resize", "Segment", "Softmax", "SparseSegment", "Sum",
    "UnsortedSegment",
)  # fmt: skip
# Ops that two good implementations may give different last bits of.
_APPROXIMATED = frozenset({
    "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atan2", "Atanh", "Cos", "Cosh", "Digamma", "Elu",
    "Erf", "Erfc", "Exp", "Expm1", "Lgamma", "Log", "Log1p", "Pow", "Rsqrt", "Selu", "Sigmoid",
    "Sin", "Sinh", "Softplus", "Tan", "Tanh", "Xlog1py", "Xlogy",
})  # fmt: skip
_AFFINE = frozenset({*op_types.ADD, *op_types.DIVIDE, "BiasAdd", "Mul", "Sub"})
_RESHAPING = frozenset({*op_types.RESHAPE, "Identity", "Transpose"})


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
        hosts = {host.name for op in new if op.type in _AFFINE and (host := _host(op))}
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
    return _gives_floats(op) and (op.type.startswith(_ACCUMULATING) or op.type in ("Max", "Min"))


def _is_approximated(op: Operation) -> bool:
    return op.type in _APPROXIMATED and _gives_floats(op)


def may_round(op: Operation) -> bool:
    return accumulates(op) or _is_approximated(op) or (op.type in _AFFINE and _gives_floats(op))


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
    while op.type in _AFFINE or op.type in _RESHAPING:
        operands = op.inputs if op.type in _AFFINE else op.inputs[:1]
        varying = [tensor for tensor in operands if tensor.known.constant is None]
        if len(varying) != 1 and not _is_negative_part(op):
            return None
        op = varying[0].op
    return op if accumulates(op) else None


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
