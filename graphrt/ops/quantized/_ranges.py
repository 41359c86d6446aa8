"""The floats that quantized codes stand for.

TensorFlow converts whole tensors in float32 and single numbers in float64. The results differ, so
both are here, each with its roundings in the same places.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.declare import one_of
from graphrt.ir.decomposing import Decomposed, rank_of
from graphrt.ir.dtypes import DType, float32, float64, int32, int64
from graphrt.ir.graph import Tensor
from graphrt.ops.requirements import require, shaped
from graphrt.ops.xla._shapes import cast, constant, sizes_of, with_units

QUANTIZED = one_of(dtypes.QUANTIZED)
_LARGEST_BELOW_2_31 = 2147483520.0  # in float32


class OnCodes(Decomposed):
    differentiable = False


def check_dtype(dtype: DType, *served: DType) -> None:
    if dtype not in served:
        raise UnimplementedError(
            f"it is not defined for {dtype}.", f"use {' or '.join(map(str, served))}."
        )


def codes_of(x: Tensor, dtype: DType | None = None) -> Tensor:
    codes = ops.Bitcast(x, type=dtypes.STORED_AS[x.dtype])
    return cast(codes, dtype or codes.dtype)


def as_quantized(codes: Tensor, dtype: DType) -> Tensor:
    return ops.Bitcast(cast(codes, dtypes.STORED_AS[dtype]), type=dtype)


def extremes(dtype: DType) -> tuple[int, int]:
    bounds = np.iinfo(dtype.numpy)
    return bounds.min, bounds.max


def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    return ops.Maximum(ops.Minimum(x, high), low)


def round_away(x: Tensor) -> Tensor:
    """Halves go away from zero. Adding a whole half would round up the float just below one."""
    half = np.nextafter(x.dtype.numpy.type(0.5), x.dtype.numpy.type(0))
    return ops.Floor(abs(x) + half) * ops.Sign(x)


def scalar(x: Tensor) -> Tensor:
    """Old graphs wrap a bound in a vector."""
    if x.shape.size not in (1, None):
        raise InvalidArgumentError(f"a bound has the shape {x.shape}.", "give a scalar.")
    return x if x.shape.rank == 0 else ops.Reshape(x, np.zeros(0, np.int32))


def along(values: Tensor, x: Tensor, axis: int, what: str) -> Tensor:
    """One value for each index along `axis` of `x`, to be broadcast. With -1, one for all."""
    if axis == -1:
        return scalar(values)
    check_axis(x, axis)
    return with_units(shaped(values, what, sizes_of(x)[axis]), range(1, rank_of(x) - axis))


def check_axis(x: Tensor, axis: int) -> None:
    if not 0 <= axis < rank_of(x):
        raise InvalidArgumentError(
            f"the axis is {axis}, but the shape is {x.shape}.", "use one of its axes, or -1."
        )


def least_and_most(x: Tensor, kept_axis: int = -1) -> tuple[Tensor, Tensor]:
    if kept_axis == -1:
        x = ops.Reshape(x, [-1]) if x.shape.rank is None else x
    else:
        check_axis(x, kept_axis)
    axes = np.array([axis for axis in range(rank_of(x)) if axis != kept_axis], np.int32)
    return ops.Min(x, axes, keep_dims=kept_axis != -1), ops.Max(x, axes, keep_dims=kept_axis != -1)


class Range(NamedTuple):
    """The codes of `dtype`, spread evenly from `low` to `high` and moved so that one is zero."""

    low: Tensor
    high: Tensor
    dtype: DType

    @staticmethod
    def of(x: Tensor, low: Tensor, high: Tensor) -> Range:
        return Range(scalar(low), scalar(high), x.dtype)

    @staticmethod
    def around_zero(reach: Tensor) -> Range:
        return Range(-reach, reach, dtypes.qint32)

    def checked(self) -> Range:
        cause, fix = "a quantized range is empty.", "make its maximum larger than its minimum."
        require(lambda low, high: low < high, self.low, self.high, cause=cause, fix=fix)
        return self

    def results(self, codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return as_quantized(codes, self.dtype), self.low, self.high

    @property
    def _lowest(self) -> float:
        return float(extremes(self.dtype)[0])

    @property
    def _count(self) -> float:
        return 256.0**self.dtype.itemsize

    def _width(self) -> Tensor:
        return cast(self.high - self.low, float64)

    def _unless_empty(self, value: Tensor, otherwise: Any) -> Tensor:
        return ops.SelectV2(ops.Equal(self.low, self.high), otherwise, value)

    def reach(self) -> Tensor:
        return ops.Maximum(self.high, -self.low)

    def step(self) -> Tensor:
        return (self.high - self.low) / (self._count - 1)

    def dequantize(self, x: Tensor) -> Tensor:
        step = cast(self._width() / (self._count - 1), float32)
        start = self._unless_empty(round_away(self.low / step) * step, self.low)
        return codes_of(x, float32) * step + (start - self._lowest * step)

    def quantize(self, x: Tensor) -> Tensor:
        scale = self._unless_empty(cast((self._count - 1) / self._width(), float32), 0.0)
        codes = round_away(x * scale) - (round_away(self.low * scale) - self._lowest)
        highest = min(float(extremes(self.dtype)[1]), _LARGEST_BELOW_2_31)
        return cast(clip(codes, self._lowest, highest), int32)

    def value_of(self, code: Tensor) -> Tensor:
        step = self._width() * (self._count / (self._count - 1)) / self._count
        start = round_away(self.low / cast(step, float32)) * cast(step, float32)
        value = cast(start, float64) + (cast(cast(code, float32), float64) - self._lowest) * step
        return self._unless_empty(cast(value, float32), self.low)

    def unclipped_code_of(self, value: Tensor | None) -> Tensor:
        """None stands for zero."""
        scale = self._count / (self._width() * (self._count / (self._count - 1)))
        code = self._lowest - round_away(cast(self.low, float64) * scale)
        if value is not None:
            code += round_away(cast(value, float64) * scale)
        return cast(self._unless_empty(code, self._lowest), int64)

    def code_of(self, value: Tensor | None) -> Tensor:
        return cast(clip(self.unclipped_code_of(value), *extremes(self.dtype)), int32)

    def zero_point(self) -> Tensor:
        return cast(self.unclipped_code_of(None), int32)

    def times(self, other: Range) -> Range:
        """That of the products of two tensors' codes, less their zero points."""
        return Range.around_zero(self.step() * other.step() * constant(2**31, float32))
