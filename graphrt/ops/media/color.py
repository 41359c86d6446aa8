"""Colour spaces and adjustments. The last axis holds the channels; hues run from 0 to 1."""

from __future__ import annotations

from typing import ClassVar

from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array


def _hue_chroma_value(xp: ArrayModule, rgb: Array) -> tuple[Array, Array, Array]:
    red, green, blue = xp.moveaxis(rgb, -1, 0)
    value = xp.maximum(xp.maximum(red, green), blue)
    chroma = value - xp.minimum(xp.minimum(red, green), blue)
    sixths = xp.where(
        red == value,
        (green - blue) / chroma,
        xp.where(green == value, (blue - red) / chroma + 2, (red - green) / chroma + 4),
    )
    hue = xp.where(chroma > 0, sixths / 6, 0)
    return xp.where(hue < 0, hue + 1, hue), chroma, value


def _saturation(xp: ArrayModule, chroma: Array, value: Array) -> Array:
    return xp.where(value > 0, chroma / value, 0)


def _rgb(xp: ArrayModule, hue: Array, chroma: Array, value: Array) -> Array:
    sixths = hue * 6
    shares = abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)
    return xp.stack([value - chroma * (1 - xp.clip(share, 0, 1)) for share in shares], -1)


class _Conversion:
    widen_half: ClassVar[bool] = True
    T: DType = one_of(dtypes.FLOAT, default=dtypes.float32)

    def shape(self, images: Known) -> Shape:
        return images.shape.with_rank_at_least(1, "the images").merge_dim(-1, 3, "channels")


@op("RGBToHSV", "images: T", "output: T")
class RGBToHSV(_Conversion):
    """Red, green and blue as hue, saturation and value."""

    def evaluate(self, xp: ArrayModule, images: Array) -> Array:
        hue, chroma, value = _hue_chroma_value(xp, images)
        return xp.stack([hue, _saturation(xp, chroma, value), value], -1)


@op("HSVToRGB", "images: T", "output: T")
class HSVToRGB(_Conversion):
    """Hue, saturation and value as red, green and blue."""

    def evaluate(self, xp: ArrayModule, images: Array) -> Array:
        hue, saturation, value = xp.moveaxis(images, -1, 0)
        return _rgb(xp, hue, saturation * value, value)


class _Adjustment:
    widen_half: ClassVar[bool] = True
    channels: ClassVar[int | None] = 3
    T: DType = one_of(dtypes.float16, dtypes.float32, default=dtypes.float32)

    def shape(self, images: Known, amount: Known) -> Shape:
        amount.shape.with_rank(0, "the amount")
        shape = images.shape.with_rank_at_least(3, "the images")
        return shape.merge_dim(-1, self.channels, "channels")


@op("AdjustContrastv2", "images: T, contrast_factor: float32", "output: T")
class AdjustContrastv2(_Adjustment):
    """Scales each value's distance from the mean of its channel in its image."""

    channels = None

    def evaluate(self, xp: ArrayModule, images: Array, factor: Array) -> Array:
        if images.size == 0:
            return images
        mean = images.mean((-3, -2), xp.float64, keepdims=True).astype(images.dtype)
        return (images - mean) * factor + mean


@op("AdjustHue", "images: T, delta: float32", "output: T")
class AdjustHue(_Adjustment):
    """Turns the hue of RGB images by `delta` of a full circle."""

    def evaluate(self, xp: ArrayModule, images: Array, delta: Array) -> Array:
        hue, chroma, value = _hue_chroma_value(xp, images)
        return _rgb(xp, (hue + delta) % 1, chroma, value)


@op("AdjustSaturation", "images: T, scale: float32", "output: T")
class AdjustSaturation(_Adjustment):
    """Scales the saturation of RGB images, up to 1."""

    def evaluate(self, xp: ArrayModule, images: Array, scale: Array) -> Array:
        hue, chroma, value = _hue_chroma_value(xp, images)
        return _rgb(xp, hue, xp.clip(_saturation(xp, chroma, value) * scale, 0, 1) * value, value)
