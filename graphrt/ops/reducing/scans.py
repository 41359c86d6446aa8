"""Running totals along an axis."""

from __future__ import annotations

import math
from typing import ClassVar

from graphrt import ops
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import FLOAT, INDEX, NUMERIC, DType, int32
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, normalize_axis
from graphrt.ir.values import Array


class _Scan:
    """`exclusive` leaves each element out of its own total; `reverse` starts from the end."""

    may_keep_subnormals = True
    accumulates = True
    host_inputs = ("axis",)

    widen_half: ClassVar[bool] = True
    identity: ClassVar[float]

    exclusive: bool = False
    reverse: bool = False
    T: DType = one_of(NUMERIC)
    Tidx: DType = one_of(INDEX, default=int32)

    def shape(self, x: Known, axis: Known) -> Shape:
        index = axis.as_int("the axis")
        rank = x.shape.with_rank_at_least(1).rank
        if index is not None and rank is not None:
            normalize_axis(index, rank)
        return x.shape

    def evaluate(self, xp: ArrayModule, x: Array, axis: Array) -> Array:
        order = slice(None, None, -1 if self.reverse else 1)
        rows = xp.moveaxis(x, int(axis), 0)[order]
        if self.exclusive:
            rows = xp.concatenate([xp.full_like(rows[:1], self.identity), rows[:-1]])
        return xp.moveaxis(self.accumulate(xp, rows)[order], 0, int(axis))

    def accumulate(self, xp: ArrayModule, rows: Array) -> Array:
        raise NotImplementedError

    def summed_back(self, values: Value, axis: Value) -> Value:
        """For each element, the sum of `values` over the totals that include it."""
        return ops.Cumsum(values, axis, self.exclusive, not self.reverse)


@op("Cumsum", inputs="x: T, axis: Tidx", outputs="out: T")
class Cumsum(_Scan):
    """The running sum along an axis."""

    identity = 0

    def accumulate(self, xp: ArrayModule, rows: Array) -> Array:
        return xp.cumsum(rows, 0, dtype=rows.dtype)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return self.summed_back(grad, forward.inputs[1]), None


@op("Cumprod", inputs="x: T, axis: Tidx", outputs="out: T")
class Cumprod(_Scan):
    """The running product along an axis."""

    identity = 1

    def accumulate(self, xp: ArrayModule, rows: Array) -> Array:
        return xp.cumprod(rows, 0, dtype=rows.dtype)

    def gradient(self, forward: Call, grad: Value) -> Value:
        x, axis = forward.conj(forward.inputs[0]), forward.inputs[1]
        # Dividing x out of the totals fails at a zero. Only a row's first zero has any effect.
        is_zero = ops.Equal(x, 0)
        zeros_so_far = ops.Cumsum(ops.Cast(is_zero, DstT=int32), axis, reverse=self.reverse)
        is_first = is_zero & ops.Equal(zeros_so_far, 1)
        without = ops.Cumprod(ops.SelectV2(is_first, 1, x), axis, self.exclusive, self.reverse)
        elsewhere = ops.DivNoNan(self.summed_back(grad * forward.conj(forward.output), axis), x)
        return ops.SelectV2(is_first, self.summed_back(grad * without, axis), elsewhere), None


@op("CumulativeLogsumexp", inputs="x: T, axis: Tidx", outputs="out: T")
class CumulativeLogsumexp(_Scan):
    """The logarithm of the running sum of exp(x) along an axis."""

    identity = -math.inf

    T: DType = one_of(FLOAT)

    def accumulate(self, xp: ArrayModule, rows: Array) -> Array:
        return xp.logaddexp.accumulate(rows, 0)

    def gradient(self, forward: Call, grad: Value) -> Value:
        x, axis = forward.inputs

        def share(part: Value) -> Value:
            """The gradient for the positive elements of `part`, summed as logarithms."""
            counts = (part > 0) & ops.IsFinite(forward.output)
            logs = ops.Log(ops.SelectV2(counts, part, 1)) - forward.output
            logs = ops.SelectV2(counts, logs, -math.inf)
            return ops.Exp(
                ops.CumulativeLogsumexp(logs, axis, self.exclusive, not self.reverse) + x
            )

        return share(grad) - share(-grad), None
