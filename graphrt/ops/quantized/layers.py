"""The layers of eight-bit graphs. Each takes and gives codes, with the bounds of their range."""

from __future__ import annotations

import functools
import math
from typing import Any, ClassVar

from graphrt import ops
from graphrt.builder.branches import cond
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import at_least, one_of, op
from graphrt.ir.decomposing import NeedsMore
from graphrt.ir.dtypes import DType, float32, float64, int32, int64, qint8, qint32, quint8
from graphrt.ir.graph import Tensor
from graphrt.ops.common import INDEX_TYPE_32
from graphrt.ops.quantized._products import convolution, product
from graphrt.ops.quantized._ranges import (
    QUANTIZED,
    OnCodes,
    Range,
    check_dtype,
    clip,
    codes_of,
    extremes,
    least_and_most,
    scalar,
)
from graphrt.ops.requirements import require, shaped
from graphrt.ops.xla._shapes import cast, constant, sizes_of, with_units

Results = tuple[Tensor, ...]
_WIDE = one_of(dtypes.QUANTIZED, default=qint32)
_NARROW = one_of(dtypes.QUANTIZED, default=quint8)
_ANY_IMAGES = (None,) * 4
_MOST_AVERAGED_IN_FLOAT32 = 1024


def _bounds(*names: str) -> str:
    return ", ".join(f"min_{name}: float32, max_{name}: float32" for name in names)


def _ranges(x: Tensor, y: Tensor, bounds: Results, result: DType) -> tuple[Range, Range]:
    """Of two tensors of bytes that give 32 bits."""
    check_dtype(x.dtype, quint8)
    check_dtype(y.dtype, quint8)
    check_dtype(result, qint32)
    return Range.of(x, *bounds[:2]), Range.of(y, *bounds[2:])


@op("QuantizedMatMul", f"a: T1, b: T2, {_bounds('a', 'b')}", f"out: Toutput, {_bounds('out')}")
class QuantizedMatMul(OnCodes):
    """The product of two matrices of bytes, in 32 bits."""

    T1: DType = QUANTIZED
    T2: DType = QUANTIZED
    Toutput: DType = _WIDE
    transpose_a: bool = False
    transpose_b: bool = False
    Tactivation: DType = _NARROW

    def decompose(self, a: Tensor, b: Tensor, *bounds: Tensor) -> Results:
        left, right = map(Range.checked, _ranges(a, b, bounds, self.Toutput))
        a, b = (codes_of(shaped(x, "a matrix", None, None)) for x in (a, b))
        a = ops.Transpose(a, [1, 0]) if self.transpose_a else a
        b = ops.Transpose(b, [1, 0]) if self.transpose_b else b
        return left.times(right).results(product(a, left.zero_point(), b, right.zero_point()))


@op(
    "QuantizedConv2D",
    f"input: Tinput, filter: Tfilter, {_bounds('input', 'filter')}",
    f"output: out_type, {_bounds('output')}",
)
class QuantizedConv2D(OnCodes):
    """Conv2D of bytes, in 32 bits."""

    Tinput: DType = QUANTIZED
    Tfilter: DType = QUANTIZED
    out_type: DType = _WIDE
    strides: list[int]
    padding: str = one_of("SAME", "VALID")
    dilations: list[int] = at_least(0, default=[1, 1, 1, 1])

    def decompose(self, x: Tensor, taps: Tensor, *bounds: Tensor) -> Results:
        left, right = _ranges(x, taps, bounds, self.out_type)
        if list(self.dilations) != [1] * 4:
            raise InvalidArgumentError(f"the dilations are {self.dilations}.", "use ones.")
        x, taps = (codes_of(shaped(each, "an operand", *_ANY_IMAGES)) for each in (x, taps))
        floats = cast(x, float32), cast(taps, float32)
        shape = ops.Conv2D(*floats, strides=self.strides, padding=self.padding).shape  # it checks
        how = self.strides[1:3], self.padding == "SAME"
        sums = convolution(x, left.zero_point(), taps, right.zero_point(), *how)
        return left.times(right).results(shaped(sums, "the result", *shape))


@op(
    "QuantizedBiasAdd",
    f"input: T1, bias: T2, {_bounds('input', 'bias')}",
    f"output: out_type, {_bounds('out')}",
)
class QuantizedBiasAdd(OnCodes):
    """BiasAdd of bytes, in 32 bits."""

    T1: DType = QUANTIZED
    T2: DType = QUANTIZED
    out_type: DType = QUANTIZED

    def decompose(self, x: Tensor, bias: Tensor, *bounds: Tensor) -> Results:
        check_dtype(self.T1, quint8, qint8)
        check_dtype(self.T2, self.T1)
        check_dtype(self.out_type, qint32)
        left, right = Range.of(x, *bounds[:2]), Range.of(bias, *bounds[2:])
        total = Range.around_zero(ops.Maximum(left.reach(), right.reach()) * 2.0**17)
        offsets = total.quantize(right.dequantize(bias)) + total.code_of(None)
        return total.results(ops.BiasAdd(total.quantize(left.dequantize(x)), offsets))


class _Binary(OnCodes):
    T1: DType = QUANTIZED
    T2: DType = QUANTIZED
    Toutput: DType = _WIDE


_BINARY = f"x: T1, y: T2, {_bounds('x', 'y')}", f"z: Toutput, {_bounds('z')}"


@op("QuantizedMul", *_BINARY)
class QuantizedMul(_Binary):
    """x * y of bytes, in 32 bits."""

    def decompose(self, x: Tensor, y: Tensor, *bounds: Tensor) -> Results:
        left, right = map(Range.checked, _ranges(x, y, bounds, self.Toutput))
        x, y = codes_of(x, int32) - left.zero_point(), codes_of(y, int32) - right.zero_point()
        return left.times(right).results(x * y)


@op("QuantizedAdd", *_BINARY)
class QuantizedAdd(_Binary):
    """x + y of bytes, in 32 bits."""

    def decompose(self, x: Tensor, y: Tensor, *bounds: Tensor) -> Results:
        left, right = map(Range.checked, _ranges(x, y, bounds, self.Toutput))
        total = Range.around_zero(ops.Maximum(left.reach(), right.reach()) * 2.0**14)

        def widened(codes: Tensor, own: Range, is_alone: bool) -> Tensor:
            """A lone number is converted exactly, and others along a line through two codes."""
            if is_alone:
                return total.code_of(own.value_of(codes))
            first, second = (total.code_of(own.value_of(constant(n, int32))) for n in (0, 1))
            return first + codes * (second - first)

        is_alone = _is_one_number(x)
        first = widened(codes_of(x, int32), left, is_alone)
        second = widened(codes_of(y, int32), right, not is_alone and _is_one_number(y))
        return total.results(first + second)


def _is_one_number(x: Tensor) -> bool:
    if x.shape.size is None and set(x.shape.dims or ()) <= {1, None}:
        raise NeedsMore
    return x.shape.size == 1


class _Rectifier(OnCodes):
    ceiling: ClassVar[float | None] = None
    Tinput: DType = QUANTIZED
    out_type: DType = _NARROW

    def decompose(self, x: Tensor, *others: Tensor) -> Results:
        check_dtype(self.out_type, self.Tinput)
        own = Range.of(x, *others[-2:])
        codes = ops.Maximum(codes_of(x, int32), own.code_of(None))
        if len(others) == 3 or self.ceiling:
            most = constant(self.ceiling, float32) if self.ceiling else scalar(others[0])
            codes = ops.Minimum(codes, own.code_of(most))
        return own.results(codes)


_ACTIVATIONS = f"activations: out_type, {_bounds('activations')}"


@op("QuantizedRelu", f"features: Tinput, {_bounds('features')}", _ACTIVATIONS)
class QuantizedRelu(_Rectifier):
    """Relu, in the same range."""


@op("QuantizedRelu6", f"features: Tinput, {_bounds('features')}", _ACTIVATIONS)
class QuantizedRelu6(_Rectifier):
    """Relu6, in the same range."""

    ceiling: ClassVar[float | None] = 6.0


@op("QuantizedReluX", f"features: Tinput, max_value: float32, {_bounds('features')}", _ACTIVATIONS)
class QuantizedReluX(_Rectifier):
    """Clips to between zero and `max_value`, in the same range."""


class _Pool(OnCodes):
    T: DType = QUANTIZED
    ksize: list[int]
    strides: list[int]
    padding: str = one_of("SAME", "VALID")

    def pooled(self, pool: Any, x: Tensor, dtype: DType) -> Tensor:
        check_dtype(self.T, quint8, qint8)
        return pool(codes_of(x, dtype), self.ksize, self.strides, self.padding)


_POOL = f"input: T, {_bounds('input')}", f"output: T, {_bounds('output')}"


@op("QuantizedMaxPool", *_POOL)
class QuantizedMaxPool(_Pool):
    """MaxPool, in the same range."""

    def decompose(self, x: Tensor, *bounds: Tensor) -> Results:
        return Range.of(x, *bounds).results(self.pooled(ops.MaxPool, x, float32))


@op("QuantizedAvgPool", *_POOL)
class QuantizedAvgPool(_Pool):
    """AvgPool, in the same range and without the fraction."""

    def decompose(self, x: Tensor, *bounds: Tensor) -> Results:
        count = max(math.prod(self.ksize), 1)
        mean = self.pooled(
            ops.AvgPool, x, float64 if count > _MOST_AVERAGED_IN_FLOAT32 else float32
        )
        # Half of the least fraction that a mean can have lifts it clear of rounding errors.
        return Range.of(x, *bounds).results(mean + ops.Sign(mean) * (0.5 / count))


_OUTPUT = "output: T, output_min: float32, output_max: float32"


@op("QuantizedReshape", "tensor: T, shape: Tshape, input_min: float32, input_max: float32", _OUTPUT)
class QuantizedReshape(OnCodes):
    """Reshape, in the same range."""

    host_inputs = ("shape",)
    T: DType
    Tshape: DType = INDEX_TYPE_32

    def decompose(self, x: Tensor, shape: Tensor, *bounds: Tensor) -> Results:
        return ops.Reshape(x, shape), *map(scalar, bounds)


@op(
    "QuantizedConcat",
    "concat_dim: int32, values: N * T, input_mins: N * float32, input_maxes: N * float32",
    _OUTPUT,
)
class QuantizedConcat(OnCodes):
    """Concat, in a range that covers all the inputs'."""

    host_inputs = ("concat_dim",)
    N: int = at_least(2)
    T: DType

    def decompose(self, axis: Tensor, xs: Results, lows: Results, highs: Results) -> Results:
        check_dtype(self.T, *dtypes.QUANTIZED)
        ranges = [Range.of(*each) for each in zip(xs, lows, highs, strict=True)]
        low = functools.reduce(ops.Minimum, [each.low for each in ranges], constant(0, float32))
        high = functools.reduce(ops.Maximum, [each.high for each in ranges])
        if extremes(self.T)[0]:
            high = ops.Maximum(-low, abs(high))
            low = -high
        total, parts = Range(low, high, self.T), []
        for x, own in zip(xs, ranges, strict=True):
            is_same = ops.Equal(own.low, low) & ops.Equal(own.high, high)
            codes = ops.SelectV2(is_same, codes_of(x, int32), total.quantize(own.dequantize(x)))
            parts.append(cast(codes, dtypes.STORED_AS[self.T]))
        return total.results(ops.ConcatV2(parts, axis))


@op(
    "QuantizedResizeBilinear",
    "images: T, size: int32, min: float32, max: float32",
    "resized_images: T, out_min: float32, out_max: float32",
)
class QuantizedResizeBilinear(OnCodes):
    """ResizeBilinear in fixed point, in the same range."""

    host_inputs = sized_by = ("size",)
    T: DType = one_of(quint8, qint32, float32)
    align_corners: bool = False
    half_pixel_centers: bool = False

    def decompose(self, x: Tensor, size: Tensor, *bounds: Tensor) -> Results:
        x = shaped(x, "the images", *_ANY_IMAGES)
        own = Range.of(x, *bounds)
        floats = x if self.T is float32 else codes_of(x, float32)
        resized = ops.ResizeBilinear(floats, size, self.align_corners, self.half_pixel_centers)
        if self.T is float32:
            return resized, own.low, own.high
        require(lambda size: size > 0, size, cause="a size is below 1.", fix="raise it.")
        dtype, one = (int32, 1 << 7) if self.T is quint8 else (int64, 1 << 30)

        def interpolated() -> Tensor:
            """TensorFlow's codes pass through float32 on their way in."""
            left, right, share = self._neighbours(cast(floats, dtype), 2, size[1], one)
            across = left * one + (right - left) * share
            top, bottom, share = self._neighbours(across, 1, size[0], one)
            fixed = top + ops.TruncateDiv(bottom - top, one) * share + one // 2
            return cast(ops.TruncateDiv(fixed, one), dtypes.STORED_AS[self.T])

        is_same = ops.All(ops.Equal(size, ops.Shape(x)[1:3]), 0)
        codes = cond(is_same, lambda: codes_of(x), interpolated)
        return own.results(shaped(codes, "the result", *resized.shape))

    def _neighbours(self, x: Tensor, axis: int, count: Tensor, one: int) -> Results:
        """The pixels before and after each place, and the share of the second."""
        length = ops.Shape(x)[axis]
        ends = cast(count > 1, int32) * int(self.align_corners)
        scale = cast(length - ends, float32) / cast(count - ends, float32)
        places = cast(ops.Range(0, count, 1), float32)
        places = (places + 0.5) * scale - 0.5 if self.half_pixel_centers else places * scale
        sides = (clip(cast(f(places), int32), 0, length - 1) for f in (ops.Floor, ops.Ceil))
        share = cast((places - ops.Floor(places)) * float(one), x.dtype)
        return *(ops.GatherV2(x, at, axis) for at in sides), with_units(share, range(1, 4 - axis))


@op(
    "QuantizedBatchNormWithGlobalNormalization",
    ", ".join(
        f"{name}: Tinput, {name}_min: float32, {name}_max: float32"
        for name in ("t", "m", "v", "beta", "gamma")
    ),
    "result: out_type, result_min: float32, result_max: float32",
)
class QuantizedBatchNormWithGlobalNormalization(OnCodes):
    """Normalizes each channel by given moments, in fixed point."""

    Tinput: DType = QUANTIZED
    out_type: DType = QUANTIZED
    variance_epsilon: float
    scale_after_normalization: bool

    def decompose(self, x: Tensor, *others: Tensor) -> Results:
        check_dtype(self.Tinput, quint8)
        check_dtype(self.out_type, qint32)
        x = shaped(x, "t", *_ANY_IMAGES)

        def values(each: Tensor, low: Tensor, high: Tensor) -> Tensor:
            return Range.of(each, low, high).value_of(codes_of(each))

        mean, variance, beta, gamma = (
            values(shaped(others[at], "a moment", sizes_of(x)[3]), *others[at + 1 : at + 3])
            for at in range(2, 14, 3)
        )
        scale = 1.0 / ops.Sqrt(variance + self.variance_epsilon)
        scale = scale * gamma if self.scale_after_normalization else scale
        total = Range.around_zero(constant(2**20, float32))
        scaled = total.code_of(values(x, *others[:2])) * total.code_of(scale)
        one = total.code_of(constant(1, float32))
        return total.results(ops.TruncateDiv(scaled, one) + total.code_of(beta - mean * scale))


@op(
    "QuantizedInstanceNorm",
    "x: T, x_min: float32, x_max: float32",
    "y: T, y_min: float32, y_max: float32",
)
class QuantizedInstanceNorm(OnCodes):
    """Normalizes each channel of each image by its own moments."""

    T: DType = QUANTIZED
    output_range_given: bool = False
    given_y_min: float = 0.0
    given_y_max: float = 0.0
    variance_epsilon: float = 1e-5
    min_separation: float = 0.001

    def decompose(self, x: Tensor, *bounds: Tensor) -> Results:
        check_dtype(self.T, quint8)
        codes = codes_of(shaped(x, "x", *_ANY_IMAGES), float32)
        centred = (codes - ops.Mean(codes, [1, 2], True)) * Range.of(x, *bounds).checked().step()
        variance = ops.Mean(ops.Square(centred), [1, 2], True)
        y = centred * ops.Rsqrt(variance + self.variance_epsilon)
        low, high = least_and_most(y)
        if self.output_range_given:
            low, high = (constant(n, float32) for n in (self.given_y_min, self.given_y_max))
            Range(low, high, self.T).checked()
        high = ops.SelectV2(high - low < self.min_separation, low + self.min_separation, high)
        total = Range(low, high, self.T)
        return total.results(total.quantize(y))
