"""The ops that compute the gradients of pooling, of first and second order."""

from __future__ import annotations

import math

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import UP_TO_FLOAT32
from graphrt.ops.nn.pools import (
    Pool,
    Pool3D,
    Sizes,
    WithArgmax,
    greatest_places,
    image_starts,
    known_sizes,
    pool_window,
    pooled_shape,
    window_areas,
)
from graphrt.ops.nn.windows import Window

_TIE_IN_3D = 1e-5  # TensorFlow's MaxPool3DGrad counts anything this near the maximum as a tie
_PICKING = "orig_input: T, orig_output: T, grad: T"


def _scatter_sum(xp: ArrayModule, shape: tuple[int, ...], positions: Array, grad: Array) -> Array:
    total = xp.zeros(shape, grad.dtype)
    xp.add.at(total.reshape(-1), positions.reshape(-1), grad.reshape(-1))
    return total


def _max_pool_grad(xp: ArrayModule, window: Window, value: Array, grad: Array) -> Array:
    value, grad = (window.layout.to_channels_last(xp, array) for array in (value, grad))
    total = _scatter_sum(xp, value.shape, greatest_places(xp, window, value), grad)
    return window.layout.from_channels_last(xp, total)


def _grad_shape(window: Window, shape: Shape, *pooled: Known) -> Shape:
    """The shape of a pool's input, once those in `pooled` are seen to be like its output."""
    for known in pooled:
        pooled_shape(window, shape).merge(known.shape, "pool's shape and its gradient's")
    return shape.with_rank(window.layout.rank)


@op("AvgPoolGrad", "orig_input_shape: int32, grad: T", "output: T")
class AvgPoolGrad(Pool):
    """The gradient of AvgPool."""

    T: DType = one_of(dtypes.FLOAT)

    def shape(self, sizes: Known, grad: Known) -> Shape:
        return _grad_shape(self.window(), sizes.as_shape("orig_input_shape"), grad)

    def evaluate(self, xp: ArrayModule, sizes: Array, grad: Array) -> Array:
        window, result = self.window(), xp.zeros(sizes.tolist(), grad.dtype)
        total = window.layout.to_channels_last(xp, result)
        shares = window.layout.to_channels_last(xp, grad) / window_areas(xp, window, total)
        for _, outputs, inputs in window.overlaps(total.shape[1:-1]):
            total[inputs] += shares[outputs]
        return result

    def gradient(self, forward: Call, grad: Value) -> Value:
        return None, getattr(ops, type(self).__name__.removesuffix("Grad"))(grad, **self.settings())


@op("AvgPool3DGrad", "orig_input_shape: int32, grad: T", "output: T")
class AvgPool3DGrad(Pool3D, AvgPoolGrad):
    """The gradient of AvgPool3D."""


@op("MaxPoolGrad", "orig_input: T, orig_output: T, grad: T", "output: T")
class MaxPoolGrad(Sizes):
    """The gradient of MaxPool. Of equal values in a window, the first gets it."""

    accumulates = True

    padding: str = one_of("SAME", "VALID", "EXPLICIT")
    explicit_paddings: list[int] = []
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    T: DType = one_of(dtypes.REAL, default=dtypes.float32)

    def window(self) -> Window:
        return pool_window(
            self.data_format, self.ksize, self.strides, self.padding, self.explicit_paddings
        )

    def shape(self, value: Known, pooled: Known, grad: Known) -> Shape:
        return _grad_shape(self.window(), value.shape, pooled, grad)

    def evaluate(self, xp: ArrayModule, value: Array, pooled: Array, grad: Array) -> Array:
        return _max_pool_grad(xp, self.window(), value, grad)

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, pooled, _ = forward.inputs
        padding = self.padding
        if padding == "EXPLICIT":  # which MaxPoolGradGrad does not take
            border, padding = ops.Reshape(self.explicit_paddings, [4, 2]), "VALID"
            value, grad = ops.PadV2(value, border, -math.inf), ops.Pad(grad, border)
        window = self.ksize, self.strides, padding, self.data_format
        return _only_by_grad(forward, ops.MaxPoolGradGrad(value, pooled, grad, *window))


@op(
    "MaxPoolGradV2",
    "orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32",
    "output: T",
)
class MaxPoolGradV2:
    """The gradient of MaxPoolV2."""

    accumulates = True

    padding: str = one_of("SAME", "VALID")
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    T: DType = one_of(dtypes.REAL, default=dtypes.float32)

    def shape(
        self, value: Known, pooled: Known, grad: Known, ksize: Known, strides: Known
    ) -> Shape:
        if sizes := known_sizes(ksize, strides):
            window = pool_window(self.data_format, *sizes, self.padding)
            return _grad_shape(window, value.shape, pooled, grad)
        return value.shape.with_rank(4)

    def evaluate(
        self, xp: ArrayModule, value: Array, _: Array, grad: Array, ksize: Array, strides: Array
    ) -> Array:
        window = pool_window(self.data_format, ksize.tolist(), strides.tolist(), self.padding)
        return _max_pool_grad(xp, window, value, grad)

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, pooled, _, ksize, strides = forward.inputs
        found = ops.MaxPoolGradGradV2(
            value, pooled, grad, ksize, strides, self.padding, self.data_format
        )
        return _only_by_grad(forward, found)


@op("MaxPool3DGrad", "orig_input: TInput, orig_output: TInput, grad: T", "output: T")
class MaxPool3DGrad(Pool3D):
    """The gradient of MaxPool3D. Of equal values in a window, each gets all of it."""

    T: DType = one_of(UP_TO_FLOAT32, default=dtypes.float32)
    TInput: DType = one_of(UP_TO_FLOAT32, default=dtypes.float32)

    def shape(self, value: Known, pooled: Known, grad: Known) -> Shape:
        return _grad_shape(self.window(), value.shape, pooled, grad)

    def evaluate(self, xp: ArrayModule, value: Array, pooled: Array, grad: Array) -> Array:
        window = self.window()
        value, pooled, grad = (window.layout.to_channels_last(xp, a) for a in (value, pooled, grad))
        total = xp.zeros(value.shape, grad.dtype)
        for _, outputs, inputs in window.overlaps(value.shape[1:-1]):
            total[inputs] += (abs(value[inputs] - pooled[outputs]) < _TIE_IN_3D) * grad[outputs]
        return window.layout.from_channels_last(xp, total)

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, pooled, _ = forward.inputs
        grad = forward.cast(grad, self.TInput)
        found = ops.MaxPool3DGradGrad(value, pooled, grad, **self.settings())
        return _only_by_grad(forward, forward.cast(found, self.T))


@op("MaxPoolGradWithArgmax", "input: T, grad: T, argmax: Targmax", "output: T")
class MaxPoolGradWithArgmax(WithArgmax):
    """The gradient of MaxPoolWithArgmax."""

    include_batch_in_index: bool = False
    Targmax: DType = one_of(dtypes.INDEX)

    def shape(self, value: Known, grad: Known, argmax: Known) -> Shape:
        return _grad_shape(self.window(), value.shape, grad, argmax)

    def evaluate(self, xp: ArrayModule, value: Array, grad: Array, argmax: Array) -> Array:
        starts = image_starts(xp, value)
        found = argmax if self.include_batch_in_index else argmax + starts
        if ((found < starts) | (found >= starts + math.prod(value.shape[1:]))).any():
            raise InvalidArgumentError(
                "argmax points outside its image.", "set include_batch_in_index as in the pool."
            )
        return _scatter_sum(xp, value.shape, found, grad)

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, _, argmax = forward.inputs
        if self.include_batch_in_index:
            found = ops.GatherV2(ops.Reshape(grad, [-1]), argmax, 0)
        else:
            found = ops.GatherV2(ops.Reshape(grad, [forward.size_along(grad, 0), -1]), argmax, 1, 1)
        return forward.filled_like(value, 0), found, None


def _only_by_grad(forward: Call, found: Value) -> list[Value]:
    """The gradients of an op whose first input only chooses where its third goes."""
    zeros = forward.filled_like(forward.inputs[0], 0) if forward.needs[0] else None
    return [zeros, None, found, *[None] * len(forward.inputs[3:])]


def _at_greatest(xp: ArrayModule, window: Window, value: Array, grad: Array) -> Array:
    value, grad = (window.layout.to_channels_last(xp, array) for array in (value, grad))
    return window.layout.from_channels_last(
        xp, grad.reshape(-1)[greatest_places(xp, window, value)]
    )


def _picked_shape(window: Window, value: Known, pooled: Known, grad: Known) -> Shape:
    shape = value.shape.merge(grad.shape, "shapes of orig_input and grad")
    return pooled_shape(window, shape).merge(pooled.shape, "pool's shape and orig_output's")


@op("MaxPoolGradGrad", _PICKING, "output: T")
class MaxPoolGradGrad(Pool):
    """The gradient of MaxPoolGrad: from each window of `grad`, where the input is greatest."""

    T: DType = one_of(dtypes.REAL)

    def shape(self, value: Known, pooled: Known, grad: Known) -> Shape:
        return _picked_shape(self.window(), value, pooled, grad)

    def evaluate(self, xp: ArrayModule, value: Array, pooled: Array, grad: Array) -> Array:
        return _at_greatest(xp, self.window(), value, grad)

    def gradient(self, forward: Call, grad: Value) -> Value:
        backward = getattr(ops, type(self).__name__.removesuffix("Grad"))
        return _only_by_grad(forward, backward(*forward.inputs[:2], grad, **self.settings()))


@op("MaxPool3DGradGrad", _PICKING, "output: T")
class MaxPool3DGradGrad(Pool3D, MaxPoolGradGrad):
    """The gradient of MaxPool3DGrad."""


@op("MaxPoolGradGradV2", f"{_PICKING}, ksize: int32, strides: int32", "output: T")
class MaxPoolGradGradV2:
    """The gradient of MaxPoolGradV2."""

    accumulates = True

    padding: str = one_of("SAME", "VALID")
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    T: DType = one_of(dtypes.REAL)

    def shape(
        self, value: Known, pooled: Known, grad: Known, ksize: Known, strides: Known
    ) -> Shape:
        if sizes := known_sizes(ksize, strides):
            window = pool_window(self.data_format, *sizes, self.padding)
            return _picked_shape(window, value, pooled, grad)
        return pooled.shape.with_rank(4)

    def evaluate(
        self, xp: ArrayModule, value: Array, _: Array, grad: Array, ksize: Array, strides: Array
    ) -> Array:
        window = pool_window(self.data_format, ksize.tolist(), strides.tolist(), self.padding)
        return _at_greatest(xp, window, value, grad)

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, pooled, _, ksize, strides = forward.inputs
        found = ops.MaxPoolGradV2(
            value, pooled, grad, ksize, strides, self.padding, self.data_format
        )
        return _only_by_grad(forward, found)
