"""The ops that compute the gradients of CropAndResize and ScaleAndTranslate."""

from __future__ import annotations

import itertools

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.media.resampling import FILTERS
from graphrt.ops.media.resize import ScaleAndTranslate, _check_boxes, _crop_positions, _image_dims


def _check_crops(grads: Known, images: Shape, boxes: Known, owners: Known) -> Shape:
    """The shape of the boxes."""
    count, *_, channels = _image_dims(grads)
    merge_dims(channels, _image_dims(Known(grads.dtype, images))[3], "channels")
    owners.shape.merge(Shape([count]), "shapes of box_ind and of one index a crop")
    return boxes.shape.merge(Shape([count, 4]), "shapes of boxes and of four numbers a crop")


class _Crops:
    """Where the pixels of crops were read: `y` is [boxes, rows, 1], and `x` [boxes, 1, columns]."""

    def __init__(self, grads: Array, shape: tuple[int, ...], boxes: Array, owners: Array) -> None:
        if len(boxes):
            _check_boxes(np, boxes, owners, shape[0])
        (y, y_outside), (x, x_outside) = (
            _crop_positions(np, boxes[:, [at]], boxes[:, [at + 2]], length, grads.shape[1 + at])
            for at, length in enumerate(shape[1:3])
        )
        self.y, self.x, self.owners = y[:, :, None], x[:, None], owners[:, None, None]
        self.outside = (y_outside[:, :, None] | x_outside[:, None])[..., None]
        self.down, self.across = (self.y % 1)[..., None], (self.x % 1)[..., None]

    def index(self, y: Array, x: Array) -> tuple[Array, ...]:
        return self.owners, y.astype(np.intp), x.astype(np.intp)

    def corners(self) -> list[tuple[Array, ...]]:
        rows, columns = ((np.floor(at), np.ceil(at)) for at in (self.y, self.x))
        return [self.index(y, x) for y, x in itertools.product(rows, columns)]


@op(
    "CropAndResizeGradImage",
    "grads: float32, boxes: float32, box_ind: int32, image_size: int32",
    "output: T",
)
class CropAndResizeGradImage:
    """The gradient of CropAndResize by its images."""

    accumulates = True
    sized_by = ("image_size",)

    T: DType = one_of(dtypes.float32, dtypes.float16, dtypes.float64)
    method: str = one_of("bilinear", "nearest", default="bilinear")

    def shape(self, grads: Known, boxes: Known, owners: Known, size: Known) -> Shape:
        images = size.as_shape("image_size").with_rank(4, "the images")
        _check_crops(grads, images, boxes, owners)
        return images

    def evaluate(
        self, xp: ArrayModule, grads: Array, boxes: Array, owners: Array, size: Array
    ) -> Array:
        total = np.zeros(size.tolist(), np.result_type(self.T.numpy, np.float32))
        crops = _Crops(grads, total.shape, boxes, owners)
        grads = np.where(crops.outside, 0, grads)
        if self.method == "nearest":
            nearest = (np.floor(at.astype(np.float64) + 0.5) for at in (crops.y, crops.x))
            np.add.at(total, crops.index(*nearest), grads)
            return total
        shares = itertools.product((1 - crops.down, crops.down), (1 - crops.across, crops.across))
        for corner, (down, across) in zip(crops.corners(), shares, strict=True):
            np.add.at(total, corner, across * (down * grads))
        return total


@op(
    "CropAndResizeGradBoxes",
    "grads: float32, image: T, boxes: float32, box_ind: int32",
    "output: float32",
)
class CropAndResizeGradBoxes:
    """The gradient of a bilinear CropAndResize by its boxes."""

    accumulates = True

    T: DType = one_of(dtypes.uint8, dtypes.uint16, dtypes.SIGNED, dtypes.FLOAT)
    method: str = one_of("bilinear", default="bilinear")

    def shape(self, grads: Known, images: Known, boxes: Known, owners: Known) -> Shape:
        return _check_crops(grads, images.shape, boxes, owners)

    def evaluate(
        self, xp: ArrayModule, grads: Array, images: Array, boxes: Array, owners: Array
    ) -> Array:
        crops = _Crops(grads, images.shape, boxes, owners)
        a, b, c, d = (images[corner].astype(np.float32) for corner in crops.corners())
        slopes = (
            (1 - crops.across) * (c - a) + crops.across * (d - b),
            (1 - crops.down) * (b - a) + crops.down * (d - c),
        )
        result = np.empty(boxes.shape, np.float32)
        for at, slope in enumerate(slopes):
            by_place = np.where(crops.outside, 0, slope * grads).sum((2 - at, 3))
            count = by_place.shape[1]
            far = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
            result[:, at::2] = by_place @ np.stack([1 - far, far], 1) * (images.shape[1 + at] - 1)
        return result


@op(
    "ScaleAndTranslateGrad",
    "grads: T, original_image: T, scale: float32, translation: float32",
    "output: T",
)
class ScaleAndTranslateGrad:
    """The gradient of ScaleAndTranslate by its images."""

    accumulates = True

    T: DType = one_of(dtypes.float32)
    kernel_type: str = "lanczos3"
    antialias: bool = True

    interpolation = ScaleAndTranslate.interpolation

    def shape(self, grads: Known, images: Known, scale: Known, translation: Known) -> Shape:
        size = Known.of_ints(dtypes.int32, _image_dims(images)[1:3])
        shape = ScaleAndTranslate.shape(self, grads, size, scale, translation)  # type: ignore[arg-type]
        return shape.merge(images.shape, "batch and channels of grads and of original_image")

    def evaluate(
        self, xp: ArrayModule, grads: Array, images: Array, scale: Array, translation: Array
    ) -> Array:
        kernel = FILTERS[self.kernel_type.lower()]
        for axis in 2, 1:
            length, size = images.shape[axis], grads.shape[axis]
            taps = kernel.taps(length, size, scale[axis - 1], translation[axis - 1], self.antialias)
            grads = taps.scatter(xp, grads, axis, length)
        return grads

    def gradient(self, forward: Call, grad: Value) -> Value:
        grads, _, scale, shift = forward.inputs
        size = forward.shape_of(grads)[1:3]
        found = ops.ScaleAndTranslate(grad, size, scale, shift, self.kernel_type, self.antialias)
        return found, None, None, None
