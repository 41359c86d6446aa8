"""Maximum and average pooling in two and three dimensions, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops._windows import Layout, Window, lowest

_MAX_POOL_TYPES = (*dtypes.FLOAT, *dtypes.SIGNED, dtypes.uint8, dtypes.uint16)
_UP_TO_FLOAT32 = (*dtypes.HALF, dtypes.float32)
_TIE_IN_3D = 1e-5  # TensorFlow's MaxPool3DGrad counts anything this near the maximum as a tie


def _pool_window(
    data_format: str,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
) -> Window:
    layout = Layout.of(data_format)
    sizes = layout.spatial_values(ksize, "ksize")
    window = Window.of(layout, sizes, strides, padding, explicit_paddings)
    if any(axis.explicit and max(axis.explicit) >= axis.extent for axis in window.axes):
        raise InvalidArgumentError(
            f"explicit_paddings {list(explicit_paddings)} would hold a whole window of {sizes}.",
            "pad by less than the window's size.",
        )
    return window


def _pooled_shape(window: Window, shape: Shape) -> Shape:
    return window.output_shape(shape, window.layout.split(shape)[2])


def _reduce(
    xp: ArrayModule, window: Window, value: Array, combine: Callable[..., Any], start: Any
) -> Array:
    """Combine what each window of a channels-last array holds, one axis after the other."""
    for at, axis in enumerate(window.axes, 1):
        length, outer = value.shape[at], (slice(None),) * at
        shape = (*value.shape[:at], axis.count(length), *value.shape[at + 1 :])
        total = xp.full(shape, start, value.dtype)
        for _, outputs, inputs in axis.overlaps(length):
            part = total[*outer, outputs]
            combine(part, value[*outer, inputs], out=part)
        value = total
    return value


def _window_areas(xp: ArrayModule, window: Window, value: Array) -> Array:
    """How many elements of `value` each window holds, padding left out."""
    return _reduce(xp, window, xp.ones((1, *value.shape[1:-1], 1), value.dtype), xp.add, 0)


def _argmax(xp: ArrayModule, window: Window, value: Array) -> Array:
    """The flat position in channels-last `value` of the first greatest element of each window."""
    positions = xp.arange(value.size).reshape(value.shape)
    found = xp.full((*window.counts(value), value.shape[-1]), -1)
    best = xp.full(found.shape, lowest(value.dtype), value.dtype)
    for _, outputs, inputs in window.overlaps(value.shape[1:-1]):
        better = (value[inputs] > best[outputs]) | (found[outputs] < 0)
        xp.copyto(best[outputs], value[inputs], where=better)
        xp.copyto(found[outputs], positions[inputs], where=better)
    return found


def _scatter_sum(xp: ArrayModule, shape: tuple[int, ...], positions: Array, grad: Array) -> Array:
    total = xp.zeros(shape, grad.dtype)
    xp.add.at(total.reshape(-1), positions.reshape(-1), grad.reshape(-1))
    return total


def _max_pool_grad(xp: ArrayModule, window: Window, value: Array, grad: Array) -> Array:
    value, grad = (window.layout.to_channels_last(xp, array) for array in (value, grad))
    total = _scatter_sum(xp, value.shape, _argmax(xp, window, value), grad)
    return window.layout.from_channels_last(xp, total)


def _grad_shape(window: Window, shape: Shape, *pooled: Known) -> Shape:
    """The shape of a pool's input, once those in `pooled` are seen to be like its output."""
    for known in pooled:
        _pooled_shape(window, shape).merge(known.shape, "pool's shape and its gradient's")
    return shape.with_rank(window.layout.rank)


def _pools_channels(layout: Layout, ksize: Sequence[int], strides: Sequence[int]) -> int:
    """How many neighbouring channels a MaxPool joins into one: 1 where it pools over space."""
    if len(ksize) != layout.rank or (run := ksize[layout.channel_axis]) <= 1:
        return 1
    if list(ksize).count(1) != layout.rank - 1 or strides[layout.channel_axis] != run:
        raise InvalidArgumentError(
            f"ksize {list(ksize)} with strides {list(strides)} cannot pool channels.",
            "pool either space, or channels alone with a stride equal to the window.",
        )
    return run


class _Sizes:
    ksize: list[int] = at_least(4)
    strides: list[int] = at_least(4)
    padding: str = one_of("SAME", "VALID")


class _Pool(_Sizes):
    widen_half: ClassVar[bool] = True
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")

    def window(self) -> Window:
        return _pool_window(self.data_format, self.ksize, self.strides, self.padding)


class _Pool3D(_Pool):
    ksize: list[int] = at_least(5)
    strides: list[int] = at_least(5)
    data_format: str = one_of("NDHWC", "NCDHW", default="NDHWC")


class _MaxPool:
    """MaxPool and MaxPoolV2, which differ in where their sizes come from."""

    T: DType = one_of(_MAX_POOL_TYPES, default=dtypes.float32)
    padding: str = one_of("SAME", "VALID")
    if TYPE_CHECKING:  # declared by subclasses, to come in TensorFlow's order
        data_format: str

    def window_for(self, ksize: Sequence[int], strides: Sequence[int]) -> Window:
        return _pool_window(self.data_format, ksize, strides, self.padding)

    def shape_for(self, shape: Shape, ksize: Sequence[int], strides: Sequence[int]) -> Shape:
        layout = Layout.of(self.data_format)
        if (run := _pools_channels(layout, ksize, strides)) == 1:
            return _pooled_shape(self.window_for(ksize, strides), shape)
        batch, sizes, channels = layout.split(shape)
        if channels is not None and channels % run:
            raise InvalidArgumentError(
                f"{channels} channels cannot be pooled {run} at a time.", "use a divisor in ksize."
            )
        return layout.join(batch, sizes, channels and channels // run)

    def pool(
        self, xp: ArrayModule, value: Array, ksize: Sequence[int], strides: Sequence[int]
    ) -> Array:
        layout = Layout.of(self.data_format)
        value = layout.to_channels_last(xp, value)
        if (run := _pools_channels(layout, ksize, strides)) == 1:
            window = self.window_for(ksize, strides)
            pooled = _reduce(xp, window, value, xp.fmax, lowest(value.dtype))
        else:
            pooled = value.reshape(*value.shape[:-1], value.shape[-1] // run, run).max(-1)
        return layout.from_channels_last(xp, pooled)


@op("MaxPool", "input: T", "output: T")
class MaxPool(_MaxPool, _Sizes):
    """The greatest value in each window. It skips NaN, and is never below the least finite one."""

    padding: str = one_of("SAME", "VALID", "EXPLICIT")
    explicit_paddings: list[int] = []
    data_format: str = one_of("NHWC", "NCHW", "NCHW_VECT_C", default="NHWC")

    def window(self) -> Window:
        """Raises where the node pools over channels."""
        return self.window_for(self.ksize, self.strides)

    def window_for(self, ksize: Sequence[int], strides: Sequence[int]) -> Window:
        return _pool_window(self.data_format, ksize, strides, self.padding, self.explicit_paddings)

    def shape(self, value: Known) -> Shape:
        return self.shape_for(value.shape, self.ksize, self.strides)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return self.pool(xp, value, self.ksize, self.strides)


def _known_sizes(ksize: Known, strides: Known) -> tuple[list[int], list[int]] | None:
    ksize.shape.merge(Shape([4]), "shape of ksize and that of one size an axis")
    strides.shape.merge(Shape([4]), "shape of strides and that of one step an axis")
    if ksize.value is None or strides.value is None:
        return None
    return ksize.value.tolist(), strides.value.tolist()


@op("MaxPoolV2", "input: T, ksize: int32, strides: int32", "output: T")
class MaxPoolV2(_MaxPool):
    """MaxPool whose window and strides are inputs."""

    data_format: str = one_of("NHWC", "NCHW", "NCHW_VECT_C", default="NHWC")

    def shape(self, value: Known, ksize: Known, strides: Known) -> Shape:
        if sizes := _known_sizes(ksize, strides):
            return self.shape_for(value.shape, *sizes)
        return Shape([value.shape.with_rank(4)[0], None, None, None])

    def evaluate(self, xp: ArrayModule, value: Array, ksize: Array, strides: Array) -> Array:
        return self.pool(xp, value, ksize.tolist(), strides.tolist())


@op("MaxPool3D", "input: T", "output: T")
class MaxPool3D(_Pool3D):
    """The greatest value in each window of a volume."""

    T: DType = one_of(_UP_TO_FLOAT32)

    def shape(self, value: Known) -> Shape:
        return _pooled_shape(self.window(), value.shape)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        window = self.window()
        value = window.layout.to_channels_last(xp, value)
        pooled = _reduce(xp, window, value, xp.maximum, -xp.inf)
        return window.layout.from_channels_last(xp, pooled)


@op("AvgPool", "value: T", "output: T")
class AvgPool(_Pool):
    """The mean of each window, padding left out."""

    T: DType = one_of(dtypes.FLOAT)

    def shape(self, value: Known) -> Shape:
        return _pooled_shape(self.window(), value.shape)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        window = self.window()
        value = window.layout.to_channels_last(xp, value)
        means = _reduce(xp, window, value, xp.add, 0) / _window_areas(xp, window, value)
        return window.layout.from_channels_last(xp, means)


@op("AvgPool3D", "input: T", "output: T")
class AvgPool3D(_Pool3D, AvgPool):
    """The mean of each window of a volume, padding left out."""


@op("AvgPoolGrad", "orig_input_shape: int32, grad: T", "output: T")
class AvgPoolGrad(_Pool):
    """The gradient of AvgPool."""

    T: DType = one_of(dtypes.FLOAT)

    def shape(self, sizes: Known, grad: Known) -> Shape:
        return _grad_shape(self.window(), sizes.as_shape("orig_input_shape"), grad)

    def evaluate(self, xp: ArrayModule, sizes: Array, grad: Array) -> Array:
        window, result = self.window(), xp.zeros(sizes.tolist(), grad.dtype)
        total = window.layout.to_channels_last(xp, result)
        shares = window.layout.to_channels_last(xp, grad) / _window_areas(xp, window, total)
        for _, outputs, inputs in window.overlaps(total.shape[1:-1]):
            total[inputs] += shares[outputs]
        return result


@op("AvgPool3DGrad", "orig_input_shape: int32, grad: T", "output: T")
class AvgPool3DGrad(_Pool3D, AvgPoolGrad):
    """The gradient of AvgPool3D."""


@op("MaxPoolGrad", "orig_input: T, orig_output: T, grad: T", "output: T")
class MaxPoolGrad(_Sizes):
    """The gradient of MaxPool. Of equal values in a window, the first gets it."""

    padding: str = one_of("SAME", "VALID", "EXPLICIT")
    explicit_paddings: list[int] = []
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    T: DType = one_of(dtypes.REAL, default=dtypes.float32)

    def window(self) -> Window:
        return _pool_window(
            self.data_format, self.ksize, self.strides, self.padding, self.explicit_paddings
        )

    def shape(self, value: Known, pooled: Known, grad: Known) -> Shape:
        return _grad_shape(self.window(), value.shape, pooled, grad)

    def evaluate(self, xp: ArrayModule, value: Array, pooled: Array, grad: Array) -> Array:
        return _max_pool_grad(xp, self.window(), value, grad)


@op(
    "MaxPoolGradV2",
    "orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32",
    "output: T",
)
class MaxPoolGradV2:
    """The gradient of MaxPoolV2."""

    padding: str = one_of("SAME", "VALID")
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    T: DType = one_of(dtypes.REAL, default=dtypes.float32)

    def shape(
        self, value: Known, pooled: Known, grad: Known, ksize: Known, strides: Known
    ) -> Shape:
        if sizes := _known_sizes(ksize, strides):
            window = _pool_window(self.data_format, *sizes, self.padding)
            return _grad_shape(window, value.shape, pooled, grad)
        return value.shape.with_rank(4)

    def evaluate(
        self, xp: ArrayModule, value: Array, _: Array, grad: Array, ksize: Array, strides: Array
    ) -> Array:
        window = _pool_window(self.data_format, ksize.tolist(), strides.tolist(), self.padding)
        return _max_pool_grad(xp, window, value, grad)


@op("MaxPool3DGrad", "orig_input: TInput, orig_output: TInput, grad: T", "output: T")
class MaxPool3DGrad(_Pool3D):
    """The gradient of MaxPool3D. Of equal values in a window, each gets all of it."""

    T: DType = one_of(_UP_TO_FLOAT32, default=dtypes.float32)
    TInput: DType = one_of(_UP_TO_FLOAT32, default=dtypes.float32)

    def shape(self, value: Known, pooled: Known, grad: Known) -> Shape:
        return _grad_shape(self.window(), value.shape, pooled, grad)

    def evaluate(self, xp: ArrayModule, value: Array, pooled: Array, grad: Array) -> Array:
        window = self.window()
        value, pooled, grad = (window.layout.to_channels_last(xp, a) for a in (value, pooled, grad))
        total = xp.zeros(value.shape, grad.dtype)
        for _, outputs, inputs in window.overlaps(value.shape[1:-1]):
            total[inputs] += (abs(value[inputs] - pooled[outputs]) < _TIE_IN_3D) * grad[outputs]
        return window.layout.from_channels_last(xp, total)


class _WithArgmax(_Sizes):
    T: DType = one_of(dtypes.REAL)

    def window(self) -> Window:
        return _pool_window("NHWC", self.ksize, self.strides, self.padding)


def _image_starts(xp: ArrayModule, value: Array) -> Array:
    """The flat position at which each image of a batch begins."""
    return xp.arange(len(value)).reshape(-1, 1, 1, 1) * math.prod(value.shape[1:])


@op("MaxPoolWithArgmax", "input: T", "output: T, argmax: Targmax")
class MaxPoolWithArgmax(_WithArgmax):
    """The greatest value in each window, and its flat position in its image or in the batch."""

    Targmax: DType = one_of(dtypes.INDEX, default=dtypes.int64)
    include_batch_in_index: bool = False

    def shape(self, value: Known) -> tuple[Shape, Shape]:
        return (_pooled_shape(self.window(), value.shape),) * 2

    def evaluate(self, xp: ArrayModule, value: Array) -> tuple[Array, Array]:
        found = _argmax(xp, self.window(), value)
        start = 0 if self.include_batch_in_index else _image_starts(xp, value)
        return value.reshape(-1)[found], found - start


@op("MaxPoolGradWithArgmax", "input: T, grad: T, argmax: Targmax", "output: T")
class MaxPoolGradWithArgmax(_WithArgmax):
    """The gradient of MaxPoolWithArgmax."""

    include_batch_in_index: bool = False
    Targmax: DType = one_of(dtypes.INDEX)

    def shape(self, value: Known, grad: Known, argmax: Known) -> Shape:
        return _grad_shape(self.window(), value.shape, grad, argmax)

    def evaluate(self, xp: ArrayModule, value: Array, grad: Array, argmax: Array) -> Array:
        starts = _image_starts(xp, value)
        found = argmax if self.include_batch_in_index else argmax + starts
        if ((found < starts) | (found >= starts + math.prod(value.shape[1:]))).any():
            raise InvalidArgumentError(
                "argmax points outside its image.", "set include_batch_in_index as in the pool."
            )
        return _scatter_sum(xp, value.shape, found, grad)
