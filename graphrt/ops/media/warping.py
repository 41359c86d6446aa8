"""Projective transforms of images: the rotations, zooms and shears that augment them."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import check_at_least
from graphrt.ops.linalg.pieces import check_interruptions

INTERPOLATIONS = "NEAREST", "BILINEAR"
FILL_MODES = "CONSTANT", "NEAREST", "REFLECT", "WRAP"
_INPUTS = "images: dtype, transforms: float32, output_shape: int32"
_ELEMENTS_AT_ONCE = 1 << 16


def _folded(x: Array, length: int, mode: str) -> Array:
    """Where positions beside an axis read it. TensorFlow counts WRAP's turns by `length - 1`."""
    if mode == "CONSTANT":
        return x
    before = after = x
    if mode == "REFLECT":
        rest = x - 2 * length * np.trunc(x / (2 * length))
        before = np.where(rest < -length, rest + 2 * length, -rest - 1)
        after = np.where(rest >= length, 2 * length - rest - 1, rest)
    elif mode == "WRAP" and length > 1:
        turns = np.trunc(x / (length - 1))
        before, after = x + length * (1 - turns), x - length * turns
    return np.where(x < 0, before, np.where(x > length - 1, after, x)).clip(0, max(length - 1, 0))


def _rounded(x: Array) -> Array:
    """Halves go away from zero."""
    return np.trunc(x) + np.trunc(2 * (x - np.trunc(x)))


@op("ImageProjectiveTransformV2", _INPUTS, "transformed_images: dtype")
class ImageProjectiveTransformV2:
    """Pixel (x, y) is read at (ax + by + c, dx + ey + f) / (gx + hy + 1), given [a ... h]."""

    sized_by: ClassVar[tuple[str, ...]] = ("output_shape",)

    dtype: DType = one_of(dtypes.uint8, dtypes.INDEX, dtypes.FLOAT)
    interpolation: str
    fill_mode: str = "CONSTANT"

    def shape(self, images: Known, transforms: Known, size: Known, *fill: Known) -> Shape:
        for name, allowed in ("interpolation", INTERPOLATIONS), ("fill_mode", FILL_MODES):
            if (given := getattr(self, name)) not in allowed:
                raise InvalidArgumentError(f"{name} is {given!r}.", f"use one of {allowed}.")
        batch, _, _, channels = images.shape.with_rank(4, "the images")
        count, _ = transforms.shape.merge(Shape([None, 8]), "shapes of transforms and of [n, 8]")
        if count != 1:
            merge_dims(batch, count, "numbers of images and of transforms (unless 1)")
        size.shape.merge(Shape([2]), "shapes of output_shape and of [height, width]")
        sizes = size.ints() or [None, None]
        for length in sizes:
            check_at_least(1, length, "a size in output_shape")
        for value in fill:
            value.shape.with_rank(0, "fill_value")
        return Shape([batch, *sizes, channels])

    def evaluate(
        self, xp: ArrayModule, images: Array, transforms: Array, size: Array, fill: Any = 0
    ) -> Array:
        (batch, _, _, channels), (height, width) = images.shape, size.tolist()
        result = np.empty((batch, height * width, channels), images.dtype)
        fill, step = np.asarray(fill).astype(images.dtype), 1 + _ELEMENTS_AT_ONCE // (channels + 1)
        for number, image in enumerate(images if result.size else ()):
            transform = transforms[number % len(transforms)]
            for start in range(0, height * width, step):
                check_interruptions()
                places = np.divmod(np.arange(start, min(start + step, height * width)), width)
                y, x = (place.astype(np.float32) for place in places)
                result[number, start : start + step] = self._sample(image, transform, y, x, fill)
        return result.reshape(batch, height, width, channels)

    def _sample(self, image: Array, t: Array, y: Array, x: Array, fill: Array) -> Array:
        height, width, channels = image.shape
        depth = t[6] * x + t[7] * y + 1
        x, y = (
            _folded((t[at] * x + t[at + 1] * y + t[at + 2]) / depth, length, self.fill_mode)
            for at, length in ((0, width), (3, height))
        )

        def read(y: Array, x: Array) -> Array:
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            pixels = np.full((len(x), channels), fill)
            pixels[inside] = image[y[inside].astype(np.intp), x[inside].astype(np.intp)]
            return pixels

        def blend(at: Array, first: Array, second: Array) -> Array:
            near, far = (np.floor(at) + 1 - at)[:, None], (at - np.floor(at))[:, None]
            return near * first.astype(np.float32) + far * second.astype(np.float32)

        if self.interpolation == "NEAREST":
            pixels = read(_rounded(y), _rounded(x))
        else:
            top, left = np.floor(y), np.floor(x)
            rows = (blend(x, read(row, left), read(row, left + 1)) for row in (top, top + 1))
            pixels = blend(y, *rows).astype(image.dtype)
        pixels[depth == 0] = fill
        return pixels

    def gradient(self, forward: Call, grad: Value) -> Value:
        """As in TensorFlow, the inverse transform stands in for the transpose."""
        images, transforms, *rest = forward.inputs
        matrices = ops.Reshape(ops.PadV2(transforms, [[0, 0], [0, 1]], 1.0), [-1, 3, 3])
        inverses = ops.Reshape(ops.MatrixInverse(matrices), [-1, 9])
        found = ops.ImageProjectiveTransformV2(
            grad,
            inverses[:, :8] / inverses[:, 8:],
            forward.shape_of(images)[1:3],
            self.interpolation,
            self.fill_mode,
        )
        return found, None, *[None] * len(rest)


@op("ImageProjectiveTransformV3", f"{_INPUTS}, fill_value: float32", "transformed_images: dtype")
class ImageProjectiveTransformV3(ImageProjectiveTransformV2):
    """ImageProjectiveTransformV2 with a value for what lies beside the image."""
