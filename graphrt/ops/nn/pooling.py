"""Maximum and average pooling in two and three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType, lowest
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
    reduce_windows,
    window_areas,
)
from graphrt.ops.nn.windows import Layout, Window

_MAX_POOL_TYPES = (*dtypes.FLOAT, *dtypes.SIGNED, dtypes.uint8, dtypes.uint16)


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


class _MaxPool:
    """MaxPool and MaxPoolV2, which differ in where their sizes come from."""

    accumulates = True
    window_operation = "max"

    T: DType = one_of(_MAX_POOL_TYPES, default=dtypes.float32)
    padding: str = one_of("SAME", "VALID")
    if TYPE_CHECKING:  # declared by subclasses, to come in TensorFlow's order
        data_format: str

    def window_for(self, ksize: Sequence[int], strides: Sequence[int]) -> Window:
        return pool_window(self.data_format, ksize, strides, self.padding)

    def shape_for(self, shape: Shape, ksize: Sequence[int], strides: Sequence[int]) -> Shape:
        layout = Layout.of(self.data_format)
        if (run := _pools_channels(layout, ksize, strides)) == 1:
            return pooled_shape(self.window_for(ksize, strides), shape)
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
            pooled = reduce_windows(xp, window, value, xp.fmax, lowest(value.dtype))
        else:
            pooled = value.reshape(*value.shape[:-1], value.shape[-1] // run, run).max(-1)
        return layout.from_channels_last(xp, pooled)


@op("MaxPool", "input: T", "output: T")
class MaxPool(_MaxPool, Sizes):
    """The greatest value in each window. It skips NaN, and is never below the least finite one."""

    is_layout_sensitive = True

    padding: str = one_of("SAME", "VALID", "EXPLICIT")
    explicit_paddings: list[int] = []
    data_format: str = one_of("NHWC", "NCHW", "NCHW_VECT_C", default="NHWC")

    def window(self) -> Window:
        """Raises where the node pools over channels."""
        return self.window_for(self.ksize, self.strides)

    def window_for(self, ksize: Sequence[int], strides: Sequence[int]) -> Window:
        return pool_window(self.data_format, ksize, strides, self.padding, self.explicit_paddings)

    def shape(self, value: Known) -> Shape:
        return self.shape_for(value.shape, self.ksize, self.strides)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return self.pool(xp, value, self.ksize, self.strides)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.MaxPoolGrad(forward.inputs[0], forward.output, grad, **self.settings())


@op("MaxPoolV2", "input: T, ksize: int32, strides: int32", "output: T")
class MaxPoolV2(_MaxPool):
    """MaxPool whose window and strides are inputs."""

    data_format: str = one_of("NHWC", "NCHW", "NCHW_VECT_C", default="NHWC")

    def shape(self, value: Known, ksize: Known, strides: Known) -> Shape:
        if sizes := known_sizes(ksize, strides):
            return self.shape_for(value.shape, *sizes)
        return Shape([value.shape.with_rank(4)[0], None, None, None])

    def evaluate(self, xp: ArrayModule, value: Array, ksize: Array, strides: Array) -> Array:
        return self.pool(xp, value, ksize.tolist(), strides.tolist())

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, ksize, strides = forward.inputs
        found = ops.MaxPoolGradV2(
            value, forward.output, grad, ksize, strides, self.padding, self.data_format
        )
        return found, None, None


@op("MaxPool3D", "input: T", "output: T")
class MaxPool3D(Pool3D):
    """The greatest value in each window of a volume. It skips NaN, unless all are."""

    is_layout_sensitive = True
    window_operation = "max"

    T: DType = one_of(UP_TO_FLOAT32)

    def shape(self, value: Known) -> Shape:
        return pooled_shape(self.window(), value.shape)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        window = self.window()
        value = window.layout.to_channels_last(xp, value)
        pooled = reduce_windows(xp, window, value, xp.fmax, xp.nan)
        return window.layout.from_channels_last(xp, pooled)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.MaxPool3DGrad(forward.inputs[0], forward.output, grad, **self.settings())


@op("AvgPool", "value: T", "output: T")
class AvgPool(Pool):
    """The mean of each window, padding left out."""

    is_layout_sensitive = True
    window_operation = "average"

    T: DType = one_of(dtypes.FLOAT)

    def shape(self, value: Known) -> Shape:
        return pooled_shape(self.window(), value.shape)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        window = self.window()
        value = window.layout.to_channels_last(xp, value)
        means = reduce_windows(xp, window, value, xp.add, 0) / window_areas(xp, window, value)
        return window.layout.from_channels_last(xp, means)

    def gradient(self, forward: Call, grad: Value) -> Value:
        backward = getattr(ops, f"{type(self).__name__}Grad")
        return backward(forward.shape_of(forward.inputs[0]), grad, **self.settings())


@op("AvgPool3D", "input: T", "output: T")
class AvgPool3D(Pool3D, AvgPool):
    """The mean of each window of a volume, padding left out."""


@op("MaxPoolWithArgmax", "input: T", "output: T, argmax: Targmax")
class MaxPoolWithArgmax(WithArgmax):
    """The greatest value in each window, and its flat position in its image or in the batch."""

    Targmax: DType = one_of(dtypes.INDEX, default=dtypes.int64)
    include_batch_in_index: bool = False

    def shape(self, value: Known) -> tuple[Shape, Shape]:
        return (pooled_shape(self.window(), value.shape),) * 2

    def evaluate(self, xp: ArrayModule, value: Array) -> tuple[Array, Array]:
        found = greatest_places(xp, self.window(), value)
        start = 0 if self.include_batch_in_index else image_starts(xp, value)
        return value.reshape(-1)[found], found - start

    def gradient(self, forward: Call, grad: Value, _: None) -> Value:
        return ops.MaxPoolGradWithArgmax(
            forward.inputs[0],
            grad,
            forward.outputs[1],
            include_batch_in_index=self.include_batch_in_index,
            **self.settings(),
        )
