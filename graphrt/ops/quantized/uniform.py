"""Ops on codes that stand for (code - zero point) * scale, for a whole tensor or along an axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.formats.protobuf.schema import Schema, parse
from graphrt.ir.declare import at_least, one_of, op
from graphrt.ir.decomposing import rank_of
from graphrt.ir.dtypes import DType, float32, float64, int8, int32, int64, qint8, qint32, quint8
from graphrt.ir.graph import Tensor
from graphrt.ops.quantized._products import product
from graphrt.ops.quantized._ranges import (
    OnCodes,
    along,
    as_quantized,
    clip,
    codes_of,
    extremes,
    least_and_most,
    round_away,
)
from graphrt.ops.requirements import require, shaped
from graphrt.ops.xla._products import Convolution, convolve
from graphrt.ops.xla._shapes import Size, cast, larger, sizes_of, with_units

C = TypeVar("C", bound=type)
_AXES = Schema("""
Axes {
    1 input_batch: int64; 2 input_features: int64; 3 input_spatial: int64*
    4 filter_inputs: int64; 5 filter_outputs: int64; 6 filter_spatial: int64*
    7 output_batch: int64; 8 output_features: int64; 9 output_spatial: int64*
}
""")


class _Grid(NamedTuple):
    """The scale and zero point broadcast against the tensor."""

    scale: Tensor
    zero: Tensor
    low: int
    high: int

    def clipped(self, steps: Tensor, dtype: DType) -> Tensor:
        return as_quantized(clip(steps + self.zero, self.low, self.high), dtype)

    def steps(self, others: Tensor, *scales: Tensor) -> Tensor:
        """Its own, from steps of the product of `scales`, by a multiplier with 31 bits."""
        size = cast(scales[0], float64)
        size = size * cast(scales[1], float64) if scales[1:] else size
        bits = ops.Bitcast(size / cast(self.scale, float64), type=int64)
        multiplier = ops.RightShift((bits & (2**52 - 1)) + (2**52 + 2**21), 22)
        shift = 1053 - ops.RightShift(bits, 52)
        multiplier = ops.SelectV2(shift < 1, 2**31 - 1, multiplier * cast(shift <= 62, int64))
        shift = clip(shift, 1, 62)
        fixed = cast(others, int64) * multiplier + ops.LeftShift(1, shift - 1)
        return cast(clip(ops.RightShift(fixed, shift), *extremes(int32)), int32)


def _grids(*prefixes: str) -> Callable[[C], C]:
    """Give a class the three attributes that describe each of these tensors."""

    def add(cls: C) -> C:
        for prefix in prefixes:
            setattr(cls, f"{prefix}quantization_axis", -1)
            for name in ("axis", "min_val", "max_val"):
                cls.__annotations__[f"{prefix}quantization_{name}"] = "int"
        return cls

    return add


def _arguments(*prefixes: str) -> str:
    return ", ".join(f"{each}scales: float32, {each}zero_points: int32" for each in prefixes)


class _Uniform(OnCodes):
    def grid(self, prefix: str, x: Tensor, scale: Tensor, zero: Tensor, axis: int = -2) -> _Grid:
        """A product's operand may vary only along one `axis`, or with -1 not at all."""
        own, low, high = (
            getattr(self, f"{prefix}quantization_{name}") for name in ("axis", "min_val", "max_val")
        )
        if axis != -2 and own not in (-1, axis):
            raise InvalidArgumentError(f"{prefix}quantization_axis is {own}.", f"use {axis}.")
        require(lambda x: x > 0, scale, cause="a scale is not above zero.", fix="make it positive.")
        scale, zero = along(scale, x, own, "the scales"), along(zero, x, own, "the zero points")
        return _Grid(scale, zero, low, high)


def _rounded(x: Tensor, factor: Tensor) -> Tensor:
    return cast(ops.Floor(x * factor + 0.5), int32)


def _own_grid(x: Tensor, axis: int) -> tuple[Tensor, _Grid]:
    """Signed bytes for floats, on a grid for each index along `axis` that just covers them."""
    least, most = least_and_most(x, axis)
    low, high = cast(ops.Minimum(least, 0.0), float64), cast(ops.Maximum(most, 0.0), float64)
    scale, factor = cast((high - low) / 255, float32), cast(255 / (high - low), float32)
    below, above = low / cast(scale, float64), high / cast(scale, float64)
    zero = ops.SelectV2(128 - below < 127 + above, -128 - below, 127 - above)
    is_used = (scale > 0) & ops.IsFinite(factor)
    zero = cast(ops.SelectV2(is_used, round_away(clip(zero, -128.0, 127.0)), 0.0), int32)
    codes = clip(_rounded(x, ops.SelectV2(is_used, factor, 0.0)) + zero, -128, 127)
    return cast(codes, int8), _Grid(ops.SelectV2(is_used, scale, 1.0), zero, -128, 127)


@op("UniformQuantize", f"input: Tin, {_arguments('')}", "output: Tout")
@_grids("")
class UniformQuantize(_Uniform):
    """The nearest codes."""

    Tin: DType = one_of(float32)
    Tout: DType = one_of(qint8, quint8, qint32)

    def decompose(self, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        grid = self.grid("", x, scale, zero)
        return grid.clipped(_rounded(x, 1.0 / grid.scale), self.Tout)


@op("UniformDequantize", f"input: Tin, {_arguments('')}", "output: Tout")
@_grids("")
class UniformDequantize(_Uniform):
    """The floats that codes stand for."""

    Tin: DType = one_of(qint8, quint8, qint32)
    Tout: DType = one_of(float32)

    def decompose(self, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        grid = self.grid("", x, scale, zero)
        return cast(codes_of(x, int32) - grid.zero, float32) * grid.scale


@op("UniformRequantize", f"input: Tin, {_arguments('input_', 'output_')}", "output: Tout")
@_grids("input_", "output_")
class UniformRequantize(_Uniform):
    """The nearest codes for other scales and zero points."""

    Tin: DType = one_of(qint8, qint32)
    Tout: DType = one_of(qint8, qint32)

    def decompose(self, x: Tensor, *given: Tensor) -> Tensor:
        old = self.grid("input_", x, given[0], given[1])
        new = self.grid("output_", x, given[2], given[3])
        return new.clipped(new.steps(codes_of(x, int32) - old.zero, old.scale), self.Tout)


@op("UniformQuantizedClipByValue", f"operand: T, min: T, max: T, {_arguments('')}", "output: T")
class UniformQuantizedClipByValue(_Uniform):
    """Clips codes to bounds on the same grid."""

    T: DType = one_of(qint32)
    quantization_axis: int = -1
    quantization_min_val: int
    quantization_max_val: int

    def decompose(self, x: Tensor, low: Tensor, high: Tensor, *given: Tensor) -> Tensor:
        low, high = (along(codes_of(n), x, self.quantization_axis, "a bound") for n in (low, high))
        return as_quantized(ops.Minimum(ops.Maximum(codes_of(x), low), high), self.T)


_THREE = "lhs_", "rhs_", "output_"


@_grids(*_THREE)
class _ThreeGrids(_Uniform):
    pass


@op("UniformQuantizedAdd", f"lhs: T, rhs: T, {_arguments(*_THREE)}", "output: T")
class UniformQuantizedAdd(_ThreeGrids):
    """lhs + rhs, each first brought to the output's scale."""

    T: DType = one_of(qint32)

    def decompose(self, x: Tensor, y: Tensor, *given: Tensor) -> Tensor:
        left = self.grid("lhs_", x, given[0], given[1])
        right = self.grid("rhs_", y, given[2], given[3])
        x, y = codes_of(x) - left.zero, codes_of(y) - right.zero
        total = self.grid("output_", x + y, given[4], given[5])
        return total.clipped(total.steps(x, left.scale) + total.steps(y, right.scale), self.T)


class _Dot(_Uniform):
    def axes(self, x: Tensor) -> tuple[int, int, int, int]:
        """The input's batch, the weights' outputs, and the result's batch and features."""
        x.shape.with_rank(2, "lhs")
        return 0, 1, 0, 1

    def sums(self, x: Tensor, x_zero: Tensor, weights: Tensor, zero: Tensor) -> Tensor:
        x, weights = (shaped(each, "a matrix", None, None) for each in (x, weights))
        return product(x, x_zero, weights, zero)

    def by_example(self, scales: Tensor, sums: Tensor) -> Tensor:
        return scales


class _Convolution(_Uniform):
    window_strides: list[int] = at_least(0, default=[])
    padding: str
    explicit_padding: list[int] = at_least(0, default=[])
    lhs_dilation: list[int] = at_least(0, default=[])
    rhs_dilation: list[int] = at_least(0, default=[])
    batch_group_count: int = 1
    feature_group_count: int = 1
    dimension_numbers: str = ""

    def _orders(self, x: Tensor) -> list[list[int]]:
        rank = rank_of(x)
        if not self.dimension_numbers:
            spatial = range(2, rank)
            return [[0, *spatial, 1], [*spatial, 1, 0], [0, *spatial, 1]]
        found = parse(_AXES.Axes, self.dimension_numbers.encode("utf-8", "surrogateescape"))
        return [
            [found.input_batch, *found.input_spatial, found.input_features],
            [*found.filter_spatial, found.filter_inputs, found.filter_outputs],
            [found.output_batch, *found.output_spatial, found.output_features],
        ]

    def axes(self, x: Tensor) -> tuple[int, int, int, int]:
        inputs, weights, outputs = self._orders(x)
        return inputs[0], weights[-1], outputs[0], outputs[-1]

    def sums(self, x: Tensor, x_zero: Tensor, weights: Tensor, zero: Tensor) -> Tensor:
        orders, ones = self._orders(x), [1] * (rank_of(x) - 2)
        steps = [
            list(n) or ones for n in (self.window_strides, self.lhs_dilation, self.rhs_dilation)
        ]
        groups = self.feature_group_count, self.batch_group_count
        if {len(each) for each in steps} != {len(ones)} or min(
            *groups, *steps[0], *steps[1], *steps[2]
        ) < 1:
            raise InvalidArgumentError(
                "its strides, dilations or groups are wrong.",
                "give a positive number for each spatial axis.",
            )
        sizes = [sizes_of(x)[axis] for axis in orders[0][1:-1]]
        taps = [sizes_of(weights)[axis] for axis in orders[1][:-2]]
        axes = enumerate(zip(sizes, taps, *steps, strict=True))
        padding = [self._borders(at, *each) for at, each in axes]
        how = Convolution(
            orders[0], orders[1], orders[2], steps[0], padding, steps[1], steps[2], *groups
        )
        x, weights = cast(x, int32) - x_zero, cast(weights, int32) - zero
        return cast(cast(ops.Rint(convolve(x, weights, how, float64)), int64), int32)

    def _borders(self, at: int, size: Size, taps: Size, *steps: int) -> tuple[Size, Size]:
        if self.padding == "EXPLICIT":
            return self.explicit_padding[2 * at], self.explicit_padding[2 * at + 1]
        if self.padding == "VALID":
            return 0, 0
        if self.padding != "SAME":
            raise InvalidArgumentError(
                f"padding is {self.padding!r}.", "use SAME, VALID or EXPLICIT."
            )
        stride, last, reach = steps[0], (size - 1) * steps[1], (taps - 1) * steps[2]
        total = larger(last // stride * stride + reach - last, 0)
        return total // 2, total - total // 2

    def by_example(self, scales: Tensor, sums: Tensor) -> Tensor:
        """The scale of the example from which each sum came."""
        *_, batch, features = self.axes(sums)
        groups, sizes, rank = self.batch_group_count, sizes_of(sums), rank_of(sums)
        examples = with_units(ops.Range(0, sizes[batch], 1), range(1, rank - batch))
        if groups > 1:
            group = ops.Range(0, sizes[features], 1) // (sizes[features] // groups)
            examples += with_units(group * sizes[batch], range(1, rank - features))
        return ops.GatherV2(ops.Reshape(scales, [-1]), examples, 0)


def _by_feature(scale: Tensor, sums: Tensor, axis: int) -> Tensor:
    return along(ops.Reshape(scale, [-1]), sums, axis, "the scales") if scale.shape.rank else scale


class _OfCodes(_Uniform):
    Tin: DType = one_of(qint8)
    Tout: DType = one_of(qint32)

    def decompose(self: _Dot, x: Tensor, weights: Tensor, *given: Tensor) -> Tensor:  # type: ignore[misc]
        _, outputs, _, features = self.axes(x)
        left = self.grid("lhs_", x, given[0], given[1], -1)
        right = self.grid("rhs_", weights, given[2], given[3], outputs)
        sums = self.sums(codes_of(x), left.zero, codes_of(weights), right.zero)
        total = self.grid("output_", sums, given[4], given[5], features)
        scale = _by_feature(right.scale, sums, features)
        return total.clipped(total.steps(sums, left.scale, scale), qint32)


class _Hybrid(_Uniform):
    Tlhs: DType = one_of(float32)
    Trhs: DType = one_of(qint8)
    Tout: DType = one_of(float32)

    def decompose(self: _Dot, x: Tensor, weights: Tensor, *given: Tensor) -> Tensor:  # type: ignore[misc]
        batch, outputs, _, features = self.axes(x)
        codes, left = _own_grid(x, batch)
        right = self.grid("rhs_", weights, given[0], given[1], outputs)
        sums = self.sums(codes, left.zero, codes_of(weights), right.zero)
        scale = _by_feature(right.scale, sums, features)
        return cast(sums, float32) * self.by_example(left.scale, sums) * scale


_OF_CODES = f"lhs: Tin, rhs: Tin, {_arguments(*_THREE)}", "output: Tout"
_HYBRID = f"lhs: Tlhs, rhs: Trhs, {_arguments('rhs_')}", "output: Tout"


@op("UniformQuantizedDot", *_OF_CODES)
class UniformQuantizedDot(_ThreeGrids, _Dot, _OfCodes):
    """The product of two matrices of bytes, on the output's grid."""


@op("UniformQuantizedDotHybrid", *_HYBRID)
@_grids("rhs_")
class UniformQuantizedDotHybrid(_Dot, _Hybrid):
    """The product of floats, first rounded to bytes row by row, with a matrix of bytes."""


@op("UniformQuantizedConvolution", *_OF_CODES)
class UniformQuantizedConvolution(_ThreeGrids, _Convolution, _OfCodes):
    """A general convolution of bytes, on the output's grid."""


@op("UniformQuantizedConvolutionHybrid", *_HYBRID)
@_grids("rhs_")
class UniformQuantizedConvolutionHybrid(_Convolution, _Hybrid):
    """A general convolution of floats, first rounded to bytes example by example, with bytes."""
