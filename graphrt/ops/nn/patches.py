"""Ops that slide a window without multiplying: patch extraction and grey-scale dilation."""

from __future__ import annotations

import math
from typing import ClassVar

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType, lowest
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims, product
from graphrt.ir.values import Array
from graphrt.ops.nn.windows import Layout, Window

_IMAGES, _VOLUMES = Layout(4), Layout(5)


class _Patches:
    def window(self) -> Window:
        raise NotImplementedError

    def shape(self, value: Known) -> Shape:
        window = self.window()
        channels = window.layout.split(value.shape)[2]
        depth = product([channels, *(axis.size for axis in window.axes)])
        return window.output_shape(value.shape, depth)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        window = self.window()
        counts, sizes = window.counts(value), [axis.size or 0 for axis in window.axes]
        patches = xp.zeros((*counts, *sizes, value.shape[-1]), value.dtype)
        for tap, outputs, inputs in window.overlaps(value.shape[1:-1]):
            patches[*outputs, *tap] = value[inputs]
        return patches.reshape(*counts, math.prod(sizes) * value.shape[-1])


@op("ExtractImagePatches", "images: T", "patches: T")
class ExtractImagePatches(_Patches):
    """The pixels of each window, flattened into the last axis."""

    ksizes: list[int] = at_least(4)
    strides: list[int] = at_least(4)
    rates: list[int] = at_least(4)
    T: DType = one_of(dtypes.NUMERIC, dtypes.bool_)
    padding: str = one_of("SAME", "VALID")

    def window(self) -> Window:
        sizes = _IMAGES.spatial_values(self.ksizes, "ksizes")
        return Window.of(_IMAGES, sizes, self.strides, self.padding, dilations=self.rates)


@op("ExtractVolumePatches", "input: T", "patches: T")
class ExtractVolumePatches(_Patches):
    """The voxels of each window, flattened into the last axis."""

    ksizes: list[int] = at_least(5)
    strides: list[int] = at_least(5)
    T: DType = one_of(dtypes.REAL)
    padding: str = one_of("SAME", "VALID")

    def window(self) -> Window:
        sizes = _VOLUMES.spatial_values(self.ksizes, "ksizes")
        return Window.of(_VOLUMES, sizes, self.strides, self.padding)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        if self.padding == "SAME":  # windows that fall short of the volume are centred in it
            spare = (
                length - (axis.count(length) - 1) * axis.stride - axis.extent
                for axis, length in zip(self.window().axes, value.shape[1:-1], strict=True)
            )
            value = value[:, *(slice(max(amount, 0) // 2, None) for amount in spare)]
        return super().evaluate(xp, value)


class _Dilation:
    T: DType = one_of(dtypes.REAL)
    strides: list[int] = at_least(4)
    rates: list[int] = at_least(4)
    padding: str = one_of("SAME", "VALID")

    def window(self, filter_shape: Shape) -> Window:
        sizes = filter_shape.with_rank(3, "the filter").as_list()[:2]
        return Window.of(_IMAGES, sizes, self.strides, self.padding, dilations=self.rates)

    def output_shape(self, image: Known, weights: Known) -> Shape:
        window, channels = self.window(weights.shape), _IMAGES.split(image.shape)[2]
        channels = merge_dims(channels, weights.shape[2], "input's and filter's channels")
        return window.output_shape(image.shape, channels)


@op("Dilation2D", "input: T, filter: T", "output: T")
class Dilation2D(_Dilation):
    """In each window, the greatest sum of a pixel and its entry of a [height, width, in] filter."""

    def shape(self, image: Known, weights: Known) -> Shape:
        return self.output_shape(image, weights)

    def evaluate(self, xp: ArrayModule, image: Array, weights: Array) -> Array:
        window = self.window(Shape(weights.shape))
        best = xp.full((*window.counts(image), image.shape[3]), lowest(image.dtype), image.dtype)
        for tap, outputs, inputs in window.overlaps(image.shape[1:3]):
            xp.fmax(best[outputs], image[inputs] + weights[tap], out=best[outputs])
        return best

    def gradient(self, forward: Call, grad: Value) -> Value:
        image, weights = forward.inputs
        arguments = image, weights, grad, self.strides, self.rates, self.padding
        return ops.Dilation2DBackpropInput(*arguments), ops.Dilation2DBackpropFilter(*arguments)


class _DilationBackprop(_Dilation):
    accumulates = True

    by: ClassVar[int]  # the input whose gradient it is

    def shape(self, image: Known, weights: Known, grad: Known) -> Shape:
        self.output_shape(image, weights).merge(grad.shape, "dilation's shape and out_backprop's")
        return (image.shape.with_rank(4), weights.shape.with_rank(3))[self.by]

    def evaluate(self, xp: ArrayModule, image: Array, weights: Array, grad: Array) -> Array:
        window, like = self.window(Shape(weights.shape)), (image, weights)[self.by]
        places = xp.arange(like.size).reshape(like.shape)
        found, best = xp.full(grad.shape, -1), xp.full_like(grad, lowest(grad.dtype))
        for tap, outputs, inputs in window.overlaps(image.shape[1:3]):
            sums = image[inputs] + weights[tap]
            better = sums > best[outputs]
            xp.copyto(best[outputs], sums, where=better)
            chosen = better | (found[outputs] < 0)
            xp.copyto(found[outputs], places[tap if self.by else inputs], where=chosen)
        total = xp.zeros(like.size + 1, like.dtype)  # the last is for windows that meet no pixel
        xp.add.at(total, found, grad)
        return total[:-1].reshape(like.shape)


@op("Dilation2DBackpropInput", "input: T, filter: T, out_backprop: T", "in_backprop: T")
class Dilation2DBackpropInput(_DilationBackprop):
    """The gradient of Dilation2D by its input. Of equal sums in a window, the first gets it."""

    by = 0


@op("Dilation2DBackpropFilter", "input: T, filter: T, out_backprop: T", "filter_backprop: T")
class Dilation2DBackpropFilter(_DilationBackprop):
    """The gradient of Dilation2D by its filter."""

    by = 1
