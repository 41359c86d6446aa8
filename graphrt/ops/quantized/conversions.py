"""From floats to quantized codes and back, and from one range to another."""

from __future__ import annotations

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.declare import one_of, op
from graphrt.ir.dtypes import DType, float32, float64, int32, int64
from graphrt.ir.graph import Tensor
from graphrt.ops.quantized._ranges import (
    QUANTIZED,
    OnCodes,
    Range,
    along,
    as_quantized,
    check_dtype,
    clip,
    codes_of,
    extremes,
    least_and_most,
    round_away,
    scalar,
)
from graphrt.ops.requirements import require
from graphrt.ops.xla._shapes import cast

_FRACTION_BITS = 16


def check_order(low: Tensor, high: Tensor) -> None:
    cause, fix = "the range's minimum is above its maximum.", "swap them."
    require(lambda low, high: ~(low > high), low, high, cause=cause, fix=fix)


def scale_to(code: float, bound: Tensor) -> Tensor:
    """The factor that takes `bound` to `code`, or the largest if none that is positive does."""
    return ops.SelectV2(code * bound > 0, code / bound, np.finfo(bound.dtype.numpy).max)


class _Conversion(OnCodes):
    T: DType = QUANTIZED
    mode: str = one_of("MIN_COMBINED", "MIN_FIRST", "SCALED", default="MIN_COMBINED")

    def bounds(self, x: Tensor, low: Tensor, high: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        if self.mode == "MIN_FIRST" and axis != -1:
            raise UnimplementedError("MIN_FIRST has no ranges along an axis.", "use another mode.")
        return along(low, x, axis, "min_range"), along(high, x, axis, "max_range")


@op(
    "QuantizeV2",
    "input: float32, min_range: float32, max_range: float32",
    "output: T, output_min: float32, output_max: float32",
)
class QuantizeV2(_Conversion):
    """The codes of floats, and the range that was used, which includes zero."""

    round_mode: str = one_of("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN", default="HALF_AWAY_FROM_ZERO")
    narrow_range: bool = False
    axis: int = -1
    ensure_minimum_range: float = 0.01

    def decompose(self, x: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, ...]:
        if self.round_mode == "HALF_TO_EVEN" and self.mode != "SCALED":
            raise InvalidArgumentError(f"{self.mode} cannot round halves to even.", "use SCALED.")
        bounds = self.bounds(x, low, high, self.axis)
        check_order(*bounds)
        reach = ops.Maximum(ops.Maximum(abs(bounds[0]), abs(bounds[1])), 1.0)
        low = ops.Minimum(bounds[0], 0.0)
        high = ops.Maximum(ops.Maximum(bounds[1], low + reach * self.ensure_minimum_range), 0.0)
        first, last = map(float, extremes(self.T))
        if self.mode == "MIN_FIRST":
            codes = Range(low, high, self.T).quantize(x)
        elif self.mode == "MIN_COMBINED":
            scale = cast((last - first) / cast(high - low, float64), float32)
            steps = (clip(x, low, high) - low) * scale
            codes = round_away(steps + first) if first else steps + 0.5
        else:
            first += self.narrow_range
            scale = ops.Minimum(scale_to(first, low), scale_to(last, high))
            low, high = first / scale, last / scale
            rounded = ops.Rint if self.round_mode == "HALF_TO_EVEN" else round_away
            codes = rounded(clip(x, low, high) * scale)
        if self.axis != -1:
            low, high = ops.Reshape(low, [-1]), ops.Reshape(high, [-1])
        return as_quantized(cast(codes, int32), self.T), low, high


@op("Dequantize", "input: T, min_range: float32, max_range: float32", "output: dtype")
class Dequantize(_Conversion):
    """The floats that codes stand for."""

    narrow_range: bool = False
    axis: int = -1
    dtype: DType = one_of(dtypes.bfloat16, float32, default=float32)

    def decompose(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        low, high = self.bounds(x, low, high, self.axis)
        first, last = map(float, extremes(self.T))
        if self.mode == "MIN_FIRST":
            return cast(Range(low, high, self.T).dequantize(x), self.dtype)
        codes = codes_of(x, float32)
        if self.mode == "MIN_COMBINED":
            steps = codes - first if first else codes
            return cast(steps * ((high - low) / (last - first)) + low, self.dtype)
        step = ops.Maximum(low / (first + self.narrow_range), high / last) if first else high / last
        return cast(codes * step, self.dtype)


def _requantized(x: Tensor, old: Range, new: Range) -> tuple[Tensor, ...]:
    check_dtype(old.dtype, dtypes.qint32)
    if new.dtype is not dtypes.quint8:
        return new.results(new.quantize(old.dequantize(x)))
    one, width = float(1 << _FRACTION_BITS), cast(new.high - new.low, float64)

    def per_width(length: Tensor) -> Tensor:
        return ops.DivNoNan(length, width)

    scale = cast(per_width(255 * one * cast(old.high - old.low, float64)), int64)
    middle = (old.low + old.high) / 2 * cast(ops.DivNoNan(255.0, width), float32) * one
    start = round_away(per_width(one * (cast(new.low, float64) * 255)))
    offset = cast(middle, int64) - cast(start, int64) + int(one / 2)
    fixed = ops.RightShift(codes_of(x, int64) * scale, 32) + offset
    return new.results(clip(ops.RightShift(fixed, _FRACTION_BITS), 0, 255))


def _used_range(x: Tensor, whole: Range) -> tuple[Tensor, Tensor]:
    check_dtype(whole.dtype, dtypes.qint32)
    low, high = map(whole.value_of, least_and_most(codes_of(x)))
    return ops.Minimum(low, 0.0), high


_INPUT = "input: Tinput, input_min: float32, input_max: float32"
_BOUNDS = "output_min: float32, output_max: float32"


@op("RequantizationRange", _INPUT, _BOUNDS)
class RequantizationRange(OnCodes):
    """The part of its range that a tensor uses, from zero or below."""

    Tinput: DType = QUANTIZED

    def decompose(self, x: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, ...]:
        return _used_range(x, Range.of(x, low, high))


@op("QuantizeDownAndShrinkRange", _INPUT, f"output: out_type, {_BOUNDS}")
class QuantizeDownAndShrinkRange(OnCodes):
    """Narrower codes, over the part of its range that the tensor uses."""

    Tinput: DType = QUANTIZED
    out_type: DType = QUANTIZED

    def decompose(self, x: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, ...]:
        old = Range.of(x, low, high)
        return _requantized(x, old, Range(*_used_range(x, old), self.out_type))


@op(
    "Requantize",
    f"{_INPUT}, requested_output_min: float32, requested_output_max: float32",
    f"output: out_type, {_BOUNDS}",
)
class Requantize(OnCodes):
    """Narrower codes, over a given range."""

    Tinput: DType = QUANTIZED
    out_type: DType = QUANTIZED

    def decompose(self, x: Tensor, *bounds: Tensor) -> tuple[Tensor, ...]:
        low, high = map(scalar, bounds[2:])
        require(
            lambda low, high: (low <= 0) & (low <= high),
            *(low, high),
            cause="the requested minimum is above zero, or above the maximum.",
            fix="lower it.",
        )
        return _requantized(x, Range.of(x, *bounds[:2]), Range(low, high, self.out_type))
