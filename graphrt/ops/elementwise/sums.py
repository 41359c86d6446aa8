"""Sums of several tensors, and of a tensor and a bias."""

from __future__ import annotations

import functools
import operator
from typing import Any, ClassVar

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, named, one_of, op
from graphrt.ir.dtypes import NUMERIC, DType, variant
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import common_shape


@op("AddN", inputs="inputs: N * T", outputs="sum: T", commutative=True)
class AddN:
    """The sum of tensors of one shape."""

    fails_on = traits.UNEQUAL_SIZES
    elementwise = traits.SAME
    takes_handles = True
    passes_gradients: ClassVar[bool] = True

    widen_half: ClassVar[bool] = True

    N: int = at_least(1)
    T: DType = one_of(NUMERIC, variant)

    def shape(self, inputs: list[Known]) -> Shape:
        return common_shape(inputs)

    def evaluate(self, xp: ArrayModule, inputs: list[Array]) -> Array:
        from graphrt.ops.control.list_elements import add_itemwise

        return functools.reduce(add_itemwise if self.T is variant else xp.add, inputs)

    def formula(self, xp: ArrayModule, inputs: list[Any]) -> Any:
        return functools.reduce(operator.add, inputs)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return [grad] * self.N


@op("AccumulateNV2", inputs="inputs: N * T", outputs="sum: T", commutative=True)
class AccumulateNV2(AddN):
    """The sum of tensors of a given shape."""

    formula = None  # type: ignore[assignment]  # a kernel would not check the declared shape

    declared_shape: Shape = named("shape")

    def shape(self, inputs: list[Known]) -> Shape:
        return common_shape(inputs).merge(self.declared_shape, "inputs' and the declared shapes")


class _Bias:
    widen_half: ClassVar[bool] = True

    T: DType = one_of(NUMERIC)

    @property
    def axis(self) -> int:
        return -1


class _BiasWithFormat(_Bias):
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")

    @property
    def axis(self) -> int:
        return 1 if self.data_format == "NCHW" else -1


@op("BiasAddV1", inputs="value: T, bias: T", outputs="output: T")
class BiasAddV1(_Bias):
    """Adds a vector along the last axis."""

    is_arithmetic = True
    fails_on = traits.UNEQUAL_SIZES
    elementwise = traits.CHANNELS

    def shape(self, value: Known, bias: Known) -> Shape:
        (count,) = bias.shape.with_rank(1, "the bias")
        shape = value.shape.with_rank_at_least(2, "the value")
        channels = shape[self.axis]
        if None not in (count, channels) and count != channels:
            raise InvalidArgumentError(
                f"the bias has {count} values but the input has {channels} channels.",
                self._mend(shape, count),
                [f"Channels are read from {'the last axis' if self.axis < 0 else 'axis 1'}."],
            )
        return shape.merge_dim(self.axis, count)

    def _mend(self, shape: Shape, count: int | None) -> str:
        for axis, layout, data_format in ((1, "first", "NCHW"), (len(shape) - 1, "last", "NHWC")):
            if shape[axis] == count:
                return (
                    f"axis {axis} has size {count}. If this input is channels-{layout}, "
                    f'set data_format="{data_format}".'
                )
        return "give the bias one value for each channel."

    def evaluate(self, xp: ArrayModule, value: Array, bias: Array) -> Array:
        trailing_axes = value.ndim - 1 - self.axis % value.ndim
        return value + bias.reshape(bias.shape + (1,) * trailing_axes)

    def formula(self, xp: ArrayModule, value: Any, bias: Any) -> Any:
        return value + bias

    def gradient(self, forward: Call, grad: Value) -> Value:
        layout = "NHWC" if self.axis < 0 else "NCHW"
        return grad, ops.BiasAddGrad(grad, data_format=layout) if forward.needs[1] else None


@op("BiasAdd", inputs="value: T, bias: T", outputs="output: T")
class BiasAdd(_BiasWithFormat, BiasAddV1):
    """Adds a vector along the channel axis."""


@op("BiasAddGrad", inputs="out_backprop: T", outputs="output: T")
class BiasAddGrad(_BiasWithFormat):
    """The sum over every axis but that of the channels."""

    def shape(self, grad: Known) -> Shape:
        return Shape([grad.shape.with_rank_at_least(2)[self.axis]])

    def evaluate(self, xp: ArrayModule, grad: Array) -> Array:
        from graphrt.ops.reducing.reductions import accurate_sum

        others = tuple(axis for axis in range(grad.ndim) if axis != self.axis % grad.ndim)
        return accurate_sum(xp, grad, others)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.BiasAdd(forward.filled_like(forward.inputs[0], 0), grad, self.data_format)
