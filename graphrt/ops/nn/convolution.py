"""Convolutions in two and three dimensions, plain, grouped and depthwise, and their backprops.

All are computed as grouped convolutions, one filter tap at a time. A filter is seen as
[*taps, groups, inputs of a group, outputs of a group].
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape, merge_dims, product
from graphrt.ir.values import Array
from graphrt.ops.linalg.pieces import matmul
from graphrt.ops.nn.windows import Layout, Window


class _Convolution:
    """What a convolution and its backprops share."""

    accumulates = True

    widen_half: ClassVar[bool] = True
    siblings: ClassVar[tuple[str, str, str]]  # itself, and its backprops by input and filter
    strides: list[int]
    padding: str
    if TYPE_CHECKING:  # declared by subclasses, to come in TensorFlow's order
        data_format: str

    @property
    def layout(self) -> Layout:
        return Layout.of(self.data_format)

    def window(self, filter_shape: Shape) -> Window:
        raise NotImplementedError

    def output_channels(self, channels: Dim, depth: Dim, filters: Dim) -> Dim:
        """For the input's channels and the filter's last two sizes, which are checked."""
        if channels is None or depth is None:
            return filters
        if channels == 0 or channels % depth:
            raise InvalidArgumentError(
                f"the input has {channels} channels, but the filter reads {depth} at a time.",
                "make the channels a multiple of the filter's depth, or check data_format.",
            )
        if filters is not None and filters % (channels // depth):
            raise InvalidArgumentError(
                f"{filters} filters cannot be shared among {channels // depth} groups.",
                "make the filter's last size a multiple of the number of groups.",
            )
        return filters

    def by_group(self, weights: Array, channels: int) -> Array:
        """A view of the filter as [*taps, groups, inputs, outputs]."""
        groups = channels // weights.shape[-2]
        return weights.reshape(*weights.shape[:-1], groups, -1).swapaxes(-3, -2)

    def output_shape(self, image: Shape, weights: Shape) -> Shape:
        weights = weights.with_rank(self.layout.rank, "the filter")
        if weights.size == 0:
            raise InvalidArgumentError(f"the filter, of shape {weights}, is empty.")
        channels = self.output_channels(self.layout.split(image)[2], weights[-2], weights[-1])
        return self.window(weights).output_shape(image, channels)

    def check_backprop(self, image: Shape, weights: Shape, backprop: Shape) -> None:
        self.output_shape(image, weights).merge(backprop, "convolution's shape and out_backprop's")

    def sibling(self, which: int, *inputs: Value) -> Value:
        names = ("strides", "padding", "explicit_paddings", "data_format", "dilations")
        attrs = {name: value for name, value in vars(self).items() if name in names}
        return getattr(ops, self.siblings[which])(*inputs, **attrs)

    def convolved(self, image: Value, weights: Value) -> Value:
        return self.sibling(0, image, weights)

    def by_image(self, like: Value, weights: Value, backprop: Value) -> Value:
        return self.sibling(1, Call.shape_of(like), weights, backprop)

    def by_weights(self, image: Value, like: Value, backprop: Value) -> Value:
        return self.sibling(2, image, Call.shape_of(like), backprop)


class _Planar(_Convolution):
    siblings = "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"
    explicit_paddings: list[int] = []
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    dilations: list[int] = [1, 1, 1, 1]
    padding: str = one_of("SAME", "VALID", "EXPLICIT")
    T: DType = one_of(dtypes.FLOAT)

    def window(self, filter_shape: Shape) -> Window:
        sizes = filter_shape.with_rank(4, "the filter").as_list()[:2]
        return Window.of(
            self.layout, sizes, self.strides, self.padding, self.explicit_paddings, self.dilations
        )


class _Volumetric(_Convolution):
    siblings = "Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"
    strides: list[int] = at_least(5)
    padding: str = one_of("SAME", "VALID")
    data_format: str = one_of("NDHWC", "NCDHW", default="NDHWC")
    dilations: list[int] = [1, 1, 1, 1, 1]
    T: DType = one_of(dtypes.FLOAT)

    def window(self, filter_shape: Shape) -> Window:
        sizes = filter_shape.with_rank(5, "the filter").as_list()[:3]
        return Window.of(self.layout, sizes, self.strides, self.padding, (), self.dilations)


class _Cudnn:
    use_cudnn_on_gpu: bool = True


class _Depthwise(_Planar):
    siblings = (
        "DepthwiseConv2dNative",
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    )

    def output_channels(self, channels: Dim, depth: Dim, filters: Dim) -> Dim:
        return product((merge_dims(channels, depth, "input's and filter's channels"), filters))

    def by_group(self, weights: Array, channels: int) -> Array:
        return weights[..., None, :]


def _multiply_by_group(xp: ArrayModule, value: Array, matrices: Array) -> Array:
    """[..., groups * k] times [groups, k, n], as [..., groups * n]."""
    groups, k, n = matrices.shape
    rows = _rows_by_group(value, groups)
    result = rows * matrices if k == 1 else matmul(xp, rows, matrices)
    return result.swapaxes(0, 1).reshape(*value.shape[:-1], groups * n)


def _rows_by_group(value: Array, groups: int) -> Array:
    """[..., groups * k] as [groups, rows, k]."""
    return value.reshape(-1, groups, value.shape[-1] // groups).swapaxes(0, 1)


class _Forward(_Convolution):
    is_layout_sensitive = True

    def shape(self, image: Known, weights: Known) -> Shape:
        return self.output_shape(image.shape, weights.shape)

    def evaluate(self, xp: ArrayModule, image: Array, weights: Array) -> Array:
        window = self.window(Shape(weights.shape))
        image = self.layout.to_channels_last(xp, image)
        matrices = self.by_group(weights, image.shape[-1])
        channels = matrices.shape[-3] * matrices.shape[-1]
        total = xp.zeros((*window.counts(image), channels), image.dtype)
        for tap, view in window.views(xp, image):
            total += _multiply_by_group(xp, view, matrices[tap])
        return self.layout.from_channels_last(xp, total)

    def gradient(self, forward: Call, grad: Value) -> Value:
        image, weights = forward.inputs
        return (
            self.by_image(image, weights, grad) if forward.needs[0] else None,
            self.by_weights(image, weights, grad) if forward.needs[1] else None,
        )


class _BackpropInput(_Convolution):
    host_inputs = ("input_sizes",)

    def input_shape(self, sizes: Sequence[Dim] | None, weights: Shape, backprop: Shape) -> Shape:
        """The shape that `input_sizes` stands for."""
        return Shape(sizes).with_rank(self.layout.rank, "the shape in input_sizes")

    def shape(self, sizes: Known, weights: Known, backprop: Known) -> Shape:
        image = self.input_shape(sizes.as_shape("input_sizes").dims, weights.shape, backprop.shape)
        self.check_backprop(image, weights.shape, backprop.shape)
        return image.merge_dim(0, backprop.shape[0])

    def evaluate(self, xp: ArrayModule, sizes: Array, weights: Array, backprop: Array) -> Array:
        shape = self.input_shape(sizes.tolist(), Shape(weights.shape), Shape(backprop.shape))
        result = xp.zeros(shape.dims, backprop.dtype)
        total = self.layout.to_channels_last(xp, result)
        backprop = self.layout.to_channels_last(xp, backprop)
        matrices = self.by_group(weights, total.shape[-1]).swapaxes(-2, -1)
        for tap, outputs, inputs in self.window(Shape(weights.shape)).overlaps(total.shape[1:-1]):
            total[inputs] += _multiply_by_group(xp, backprop[outputs], matrices[tap])
        return result

    def gradient(self, forward: Call, grad: Value) -> Value:
        _, weights, backprop = forward.inputs
        return (
            None,
            self.by_weights(grad, weights, backprop) if forward.needs[1] else None,
            self.convolved(grad, weights) if forward.needs[2] else None,
        )


class _BackpropFilter(_Convolution):
    host_inputs = ("filter_sizes",)

    def shape(self, image: Known, sizes: Known, backprop: Known) -> Shape:
        weights = sizes.as_shape("filter_sizes").with_rank(self.layout.rank, "the filter")
        self.check_backprop(image.shape, weights, backprop.shape)
        return weights

    def evaluate(self, xp: ArrayModule, image: Array, sizes: Array, backprop: Array) -> Array:
        result = xp.zeros(sizes.tolist(), image.dtype)
        image = self.layout.to_channels_last(xp, image)
        matrices = self.by_group(result, image.shape[-1])
        groups = matrices.shape[-3]
        backprop = self.layout.to_channels_last(xp, backprop)
        for tap, outputs, inputs in self.window(Shape(result.shape)).overlaps(image.shape[1:-1]):
            read, rows = (_rows_by_group(a, groups) for a in (image[inputs], backprop[outputs]))
            matrices[tap] = matmul(xp, read.swapaxes(1, 2), rows)
        return result

    def gradient(self, forward: Call, grad: Value) -> Value:
        image, _, backprop = forward.inputs
        return (
            self.by_image(image, grad, backprop) if forward.needs[0] else None,
            None,
            self.convolved(image, grad) if forward.needs[2] else None,
        )


_FORWARD = "input: T, filter: T", "output: T"
_BACKPROP_INPUT = "input_sizes: int32, filter: T, out_backprop: T", "output: T"
_BACKPROP_FILTER = "input: T, filter_sizes: int32, out_backprop: T", "output: T"


@op("Conv2D", *_FORWARD)
class Conv2D(_Planar, _Forward, _Cudnn):
    """Correlates images with a [height, width, in, out] filter; in groups, if `in` is fewer."""

    window_operation = "convolution"

    T: DType = one_of(dtypes.FLOAT, dtypes.int32)


@op("Conv2DBackpropInput", *_BACKPROP_INPUT)
class Conv2DBackpropInput(_Planar, _BackpropInput, _Cudnn):
    """The gradient of Conv2D by its input, also known as transposed convolution."""

    window_operation = "transposed"

    T: DType = one_of(dtypes.FLOAT, dtypes.int32)

    def input_shape(self, sizes: Sequence[Dim] | None, weights: Shape, backprop: Shape) -> Shape:
        if sizes is not None and len(sizes) == 2:  # only the height and the width
            batch = self.layout.split(backprop, "out_backprop")[0]
            return self.layout.join(batch, sizes, weights.with_rank(4, "the filter")[2])
        return super().input_shape(sizes, weights, backprop)


@op("Conv2DBackpropFilter", *_BACKPROP_FILTER)
class Conv2DBackpropFilter(_Planar, _BackpropFilter, _Cudnn):
    """The gradient of Conv2D by its filter."""


@op("DepthwiseConv2dNative", *_FORWARD)
class DepthwiseConv2dNative(_Depthwise, _Forward):
    """Correlates each channel with its own filters, of [height, width, channels, multiplier]."""

    window_operation = "depthwise"


@op("DepthwiseConv2dNativeBackpropInput", *_BACKPROP_INPUT)
class DepthwiseConv2dNativeBackpropInput(_Depthwise, _BackpropInput):
    """The gradient of DepthwiseConv2dNative by its input."""


@op("DepthwiseConv2dNativeBackpropFilter", *_BACKPROP_FILTER)
class DepthwiseConv2dNativeBackpropFilter(_Depthwise, _BackpropFilter):
    """The gradient of DepthwiseConv2dNative by its filter."""


@op("Conv3D", *_FORWARD)
class Conv3D(_Volumetric, _Forward):
    """Correlates volumes with a [depth, height, width, in, out] filter."""

    window_operation = "convolution"


@op("Conv3DBackpropInputV2", "input_sizes: Tshape, filter: T, out_backprop: T", "output: T")
class Conv3DBackpropInputV2(_Volumetric, _BackpropInput):
    """The gradient of Conv3D by its input."""

    window_operation = "transposed"

    Tshape: DType = one_of(dtypes.INDEX, default=dtypes.int32)


@op("Conv3DBackpropFilterV2", *_BACKPROP_FILTER)
class Conv3DBackpropFilterV2(_Volumetric, _BackpropFilter):
    """The gradient of Conv3D by its filter."""
