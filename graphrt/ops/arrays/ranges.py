"""Evenly spaced numbers."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import FLOAT, INDEX, REAL, DType, int32
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import count_of


@op("Range", inputs="start: Tidx, limit: Tidx, delta: Tidx", outputs="output: Tidx")
class Range:
    """The numbers from start, in steps of delta, up to but without limit."""

    sized_by = ("start", "limit", "delta")

    differentiable: ClassVar[bool] = False

    Tidx: DType = one_of(REAL, default=int32)

    def shape(self, start: Known, limit: Known, delta: Known) -> Shape:
        for known, what in ((start, "start"), (limit, "limit"), (delta, "delta")):
            if not known.shape.is_compatible_with((1,)):  # as old graphs give a scalar
                known.shape.with_rank(0, what)
        first, last, step = start.value, limit.value, delta.value
        if first is None or last is None or step is None:
            return Shape([None])
        return Shape([self._length(first, last, step)])

    def _length(self, start: Array, limit: Array, delta: Array) -> int:
        start, limit, delta = (_flushed(number.reshape(())) for number in (start, limit, delta))
        if delta == 0:
            raise InvalidArgumentError("delta is 0.", "give a step that is not zero.")
        if start > limit if delta > 0 else start < limit:
            raise InvalidArgumentError(
                f"steps of {delta} lead from {start} away from {limit}.",
                "change the sign of delta, or swap start and limit.",
            )
        if self.Tidx.is_integer:
            length: float = -((int(start) - int(limit)) // int(delta))
        else:
            with np.errstate(all="ignore"):
                length = abs(float((limit - start) / delta))
        if not length < 2**63:
            raise InvalidArgumentError(
                f"the range from {start} to {limit} in steps of {delta} has no usable length.",
                "give finite bounds, or a larger step.",
            )
        return max(math.ceil(length), int(start != limit))  # the quotient may underflow

    def evaluate(self, xp: ArrayModule, start: Array, limit: Array, delta: Array) -> Array:
        return start + xp.arange(self._length(start, limit, delta)).astype(start.dtype) * delta


def _flushed(number: Array) -> Array:
    """As a run sees it, so that a length is the same whenever it is worked out."""
    least = 2.0**-1022 if number.itemsize == 8 else 2.0**-126
    return np.zeros_like(number) if abs(float(number)) < least else number


@op("LinSpace", inputs="start: T, stop: T, num: Tidx", outputs="output: T")
class LinSpace:
    """`num` evenly spaced numbers from start to stop, both included."""

    sized_by = ("num",)

    differentiable: ClassVar[bool] = False

    widen_half: ClassVar[bool] = True

    T: DType = one_of(FLOAT)
    Tidx: DType = one_of(INDEX, default=int32)

    def shape(self, start: Known, stop: Known, num: Known) -> Shape:
        start.shape.with_rank(0, "start")
        stop.shape.with_rank(0, "stop")
        return Shape([count_of(num, "num", 1)])

    def evaluate(self, xp: ArrayModule, start: Array, stop: Array, num: Array) -> Array:
        steps = int(num) - 1
        result = start + xp.arange(steps + 1, dtype=start.dtype) * ((stop - start) / max(steps, 1))
        result[-1] = stop
        result[0] = start
        return result
