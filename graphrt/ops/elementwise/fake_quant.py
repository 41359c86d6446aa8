"""Rounding floats to the grid of a quantized type, as quantization-aware training does."""

from __future__ import annotations

from typing import NamedTuple

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array


class _Grid(NamedTuple):
    """A range moved so that zero is one of its steps. Fields are scalars, or one a channel."""

    low: Array
    high: Array
    step: Array
    steps_per_unit: Array
    unset: Array  # where min and max are both 0: the result is 0, and gradients pass

    def round(self, xp: ArrayModule, value: Array, *, divide: bool = False) -> Array:
        """Some TensorFlow ops divide by the step and others multiply, which settles ties apart."""

        def in_steps(length: Array) -> Array:
            return length / self.step if divide else length * self.steps_per_unit

        clipped = xp.maximum(xp.minimum(value, self.high), self.low)  # low wins if it is above
        steps = in_steps(clipped - self.low)
        zero = xp.floor(0.5 - in_steps(self.low))
        return xp.where(self.unset, 0, xp.floor(steps - zero + 0.5) * self.step)

    def gradient_inside(self, grad: Array, value: Array) -> Array:
        return grad * ((value >= self.low) & (value <= self.high) | self.unset)


class _Quantizer:
    num_bits: int = 8
    narrow_range: bool = False

    def check_bits(self) -> None:
        if not 2 <= self.num_bits <= 16:
            raise InvalidArgumentError(f"num_bits is {self.num_bits}.", "use from 2 to 16 bits.")

    def grid(self, xp: ArrayModule, low: Array | float, high: Array | float) -> _Grid:
        start, end = xp.asarray(low, xp.float32), xp.asarray(high, xp.float32)
        first, last = int(self.narrow_range), 2**self.num_bits - 1
        step = (end - start) / (last - first)
        zero = xp.clip(first - start / step, first, last)
        zero = xp.asarray(xp.floor(xp.asarray(zero, xp.float64) + 0.5), xp.float32)
        inverse, unset = (last - first) / (end - start), xp.equal(start, 0) & xp.equal(end, 0)
        return _Grid((first - zero) * step, (last - zero) * step, step, inverse, unset)


class _Range:
    min: float = -6.0
    max: float = 6.0


class _FixedRange(_Quantizer, _Range):
    def shape(self, value: Known, *others: Known) -> Shape:
        self.check_bits()
        if not self.min < self.max:
            raise InvalidArgumentError(
                f"the range from {self.min} to {self.max} is empty.", "make min less than max."
            )
        return value.shape.merge(others[0].shape) if others else value.shape

    def unclipped(self, grad: Value, value: Value) -> Value:
        settings = self.min, self.max, self.num_bits, self.narrow_range
        return ops.FakeQuantWithMinMaxArgsGradient(grad, value, *settings)


@op("FakeQuantWithMinMaxArgs", "inputs: float32", "outputs: float32")
class FakeQuantWithMinMaxArgs(_FixedRange):
    """Clips to a range given by attributes, and rounds to one of 2**num_bits steps in it."""

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return self.grid(xp, self.min, self.max).round(xp, value)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return self.unclipped(grad, forward.inputs[0])


@op("FakeQuantWithMinMaxArgsGradient", "gradients: float32, inputs: float32", "backprops: float32")
class FakeQuantWithMinMaxArgsGradient(_FixedRange):
    """The gradient of FakeQuantWithMinMaxArgs: it passes where nothing was clipped."""

    def evaluate(self, xp: ArrayModule, grad: Array, value: Array) -> Array:
        return self.grid(xp, self.min, self.max).gradient_inside(grad, value)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return self.unclipped(grad, forward.inputs[1]), None


class _OneRange(_Quantizer):
    def merge_shapes(self, value: Shape, low: Known, high: Known) -> tuple[Shape, Shape]:
        """The shape of the data, and that of the bounds."""
        self.check_bits()
        low.shape.with_rank(0, "min")
        high.shape.with_rank(0, "max")
        return value, SCALAR


class _RangePerChannel(_OneRange):
    def merge_shapes(self, value: Shape, low: Known, high: Known) -> tuple[Shape, Shape]:
        self.check_bits()
        bounds = low.shape.with_rank(1, "min").merge(high.shape, "shapes of min and max")
        value = value.with_rank_at_least(1).merge_dim(-1, bounds[0], "channels and the bounds")
        return value, bounds.merge_dim(0, value[-1])


_VARS = "inputs: float32, min: float32, max: float32", "outputs: float32"
_VARS_GRADIENT = (
    f"gradients: float32, {_VARS[0]}",
    "backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32",
)


@op("FakeQuantWithMinMaxVars", *_VARS)
class FakeQuantWithMinMaxVars(_OneRange):
    """Clips to a range given by inputs, and rounds to one of 2**num_bits steps in it."""

    def shape(self, value: Known, low: Known, high: Known) -> Shape:
        return self.merge_shapes(value.shape, low, high)[0]

    def evaluate(self, xp: ArrayModule, value: Array, low: Array, high: Array) -> Array:
        return self.grid(xp, low, high).round(xp, value, divide=low.ndim == 0)

    def gradient(self, forward: Call, grad: Value) -> Value:
        backward = getattr(ops, f"{type(self).__name__}Gradient")
        return backward(grad, *forward.inputs, self.num_bits, self.narrow_range)


@op("FakeQuantWithMinMaxVarsPerChannel", *_VARS)
class FakeQuantWithMinMaxVarsPerChannel(_RangePerChannel, FakeQuantWithMinMaxVars):
    """FakeQuantWithMinMaxVars with a range for each index of the last axis."""


@op("FakeQuantWithMinMaxVarsGradient", *_VARS_GRADIENT)
class FakeQuantWithMinMaxVarsGradient(_OneRange):
    """The gradients of FakeQuantWithMinMaxVars: each bound gets those of the values it clipped."""

    def shape(self, grad: Known, value: Known, low: Known, high: Known) -> tuple[Shape, ...]:
        data, bounds = self.merge_shapes(value.shape.merge(grad.shape), low, high)
        return data, bounds, bounds

    def evaluate(
        self, xp: ArrayModule, grad: Array, value: Array, low: Array, high: Array
    ) -> tuple[Array, ...]:
        grid, axes = self.grid(xp, low, high), tuple(range(value.ndim - low.ndim))
        by_low, by_high = (grad * clipped for clipped in (value < grid.low, value > grid.high))
        return grid.gradient_inside(grad, value), by_low.sum(axes), by_high.sum(axes)


@op("FakeQuantWithMinMaxVarsPerChannelGradient", *_VARS_GRADIENT)
class FakeQuantWithMinMaxVarsPerChannelGradient(_RangePerChannel, FakeQuantWithMinMaxVarsGradient):
    """The gradients of FakeQuantWithMinMaxVarsPerChannel."""
