"""Rectangles of images: drawing their outlines, and cutting them out."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import check_at_least
from graphrt.ops.linalg.pieces import check_interruptions

# Red, green and blue, in halves.
_COLORS = "220", "002", "200", "020", "101", "110", "100", "001", "022", "202"
_FAR = 2.0**40  # beside any image


def _whole(places: Array) -> Array:
    return np.nan_to_num(places, nan=-_FAR).clip(-_FAR, _FAR).astype(np.int64)


@op("DrawBoundingBoxes", "images: T, boxes: float32", "output: T")
class DrawBoundingBoxes:
    """Outlines each image's boxes [y1, x1, y2, x2], in fractions of it, with cycling colours."""

    T: DType = one_of(dtypes.float32, dtypes.float16, default=dtypes.float32)

    def shape(self, images: Known, boxes: Known, *colors: Known) -> Shape:
        batch, *_, channels = shape = images.shape.with_rank(4, "the images")
        boxes.shape.merge(Shape([batch, None, 4]), "shapes of boxes and of [batch, n, 4]")
        if channels not in (None, 1, 3, 4):
            raise InvalidArgumentError(f"the images have {channels} channels.", "use 1, 3 or 4.")
        for table in colors:
            check_at_least(
                channels or 0, table.shape.with_rank(2, "colors")[1], "a colour's length"
            )
        return shape

    def evaluate(self, xp: ArrayModule, images: Array, boxes: Array, colors: Any = ()) -> Array:
        result, (_, height, width, channels) = images.copy(), images.shape
        if not len(colors):
            halves = [[2] if channels == 1 else [*map(int, color), 2] for color in _COLORS]
            colors = np.array(halves) / 2
        corners = _whole(boxes * np.array([height - 1, width - 1] * 2, np.float32))
        for image, number in np.ndindex(boxes.shape[:2] if result.size else (0, 0)):
            check_interruptions()
            top, left, bottom, right = corners[image, number].tolist()
            if max(top, 0) <= bottom and max(left, 0) <= right:
                color, canvas = colors[number % len(colors), :channels], result[image]
                canvas[[y for y in (top, bottom) if 0 <= y < height], max(left, 0) : right + 1] = (
                    color
                )
                canvas[max(top, 0) : bottom + 1, [x for x in (left, right) if 0 <= x < width]] = (
                    color
                )
        return result


@op("DrawBoundingBoxesV2", "images: T, boxes: float32, colors: float32", "output: T")
class DrawBoundingBoxesV2(DrawBoundingBoxes):
    """DrawBoundingBoxes with a table of colours."""


_GLIMPSE = "input: float32, size: int32, offsets: float32", "glimpse: float32"


@op("ExtractGlimpse", *_GLIMPSE)
class ExtractGlimpse:
    """A window of each image, around its offset. What lies beside the image is noise."""

    sized_by: ClassVar[tuple[str, ...]] = ("size",)

    centered: bool = True
    normalized: bool = True
    uniform_noise: bool = True
    noise: str = "uniform"

    def shape(self, images: Known, size: Known, offsets: Known) -> Shape:
        allowed = ("", "uniform") if self.uniform_noise else ("", "uniform", "gaussian", "zero")
        if self.noise not in allowed:
            raise InvalidArgumentError(
                f"noise is {self.noise!r}, and uniform_noise {self.uniform_noise}.",
                "use 'uniform', or 'gaussian' or 'zero' without uniform_noise.",
            )
        batch, _, _, channels = images.shape.with_rank(4, "the images")
        count, _ = offsets.shape.merge(Shape([None, 2]), "shapes of offsets and of [batch, 2]")
        window = size.as_shape("size").with_rank(2, "the window")
        return Shape([merge_dims(batch, count, "numbers of images and offsets"), *window, channels])

    def corners(self, offsets: Array, lengths: Array, sizes: Array) -> Array:
        places = offsets * lengths if self.normalized else offsets
        return (places / 2 + lengths / 2 if self.centered else places) - sizes / 2

    def evaluate(self, xp: ArrayModule, images: Array, size: Array, offsets: Array) -> Array:
        result = np.zeros((len(images), *size.tolist(), images.shape[3]), np.float32)
        if not result.size or not images.size:
            return result
        lengths, rng = np.array(images.shape[1:3]), np.random.default_rng(0)
        corners = _whole(self.corners(offsets, lengths.astype("f"), size.astype("f")))
        for image, glimpse, corner in zip(images, result, corners, strict=True):
            check_interruptions()
            (top, left), (bottom, right) = corner.clip(0, lengths), (corner + size).clip(0, lengths)
            part, (y, x) = image[top:bottom, left:right], (-corner).clip(0)
            if part.shape != glimpse.shape and self.noise != "zero":
                glimpse[...] = self._noise(rng, image, glimpse.shape)
            glimpse[y : y + part.shape[0], x : x + part.shape[1]] = part
        return result

    def _noise(self, rng: np.random.Generator, image: Array, shape: tuple[int, ...]) -> Array:
        if self.uniform_noise or self.noise == "uniform":
            return image.min() + np.ptp(image) * rng.random(shape, np.float32)
        noise = image.mean((0, 1)) + image.std((0, 1)) * rng.standard_normal(shape, np.float32)
        return noise.clip(image.min((0, 1)), image.max((0, 1)))


@op("ExtractGlimpseV2", *_GLIMPSE)
class ExtractGlimpseV2(ExtractGlimpse):
    """ExtractGlimpse whose offset is the window's corner, unless it is centered and normalized."""

    def corners(self, offsets: Array, lengths: Array, sizes: Array) -> Array:
        if self.normalized:
            return super().corners(offsets, lengths, sizes) if self.centered else offsets * lengths
        return offsets + lengths / 2 if self.centered else offsets
