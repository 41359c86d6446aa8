"""Resizing batches of images, and its gradients. Images are [batch, height, width, channels]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.media.resampling import FILTERS, Sampling, Taps

_PIXEL_TYPES = (*dtypes.SIGNED, dtypes.uint8, dtypes.uint16, *dtypes.FLOAT)
_RESIZE = "images: T, size: int32", "resized_images: float32"
_GRAD = "grads: float32, original_image: T", "output: T"


def _image_dims(images: Known) -> list[Dim]:
    dims = images.shape.with_rank(4, "the images").as_list()
    if 0 in dims[1:]:
        raise InvalidArgumentError(
            f"the images, of shape {images.shape}, are empty.", "give each a pixel and a channel."
        )
    return dims


def _new_size(size: Known) -> list[Dim]:
    size.shape.merge(Shape([2]), "shape of the size and that of [height, width]")
    dims = size.ints() or [None, None]
    if any(dim is not None and dim < 1 for dim in dims):
        raise InvalidArgumentError(f"the new size is {dims}.", "make height and width positive.")
    return dims


class _Resize:
    accumulates = True
    resampling = "resize"

    interpolation: ClassVar[str]  # a method of Sampling
    T: DType = one_of(_PIXEL_TYPES)
    align_corners: bool = False

    def is_centered(self) -> bool:
        return False

    def taps(self, lengths: Sequence[int], sizes: Sequence[int]) -> list[Taps]:
        """For the rows and for the columns."""
        method = getattr(Sampling, self.interpolation)
        return [
            method(Sampling(length, size, self.align_corners, self.is_centered()))
            for length, size in zip(lengths, sizes, strict=True)
        ]

    def shape(self, images: Known, size: Known, /) -> Shape:
        self.is_centered()
        batch, _, _, channels = _image_dims(images)
        return Shape([batch, *_new_size(size), channels])

    def evaluate(self, xp: ArrayModule, images: Array, size: Array, /) -> Array:
        rows, columns = self.taps(images.shape[1:3], size.tolist())
        return columns.gather(xp, rows.gather(xp, images, 1), 2)

    def scatter(self, xp: ArrayModule, grad: Array, lengths: Sequence[int]) -> Array:
        rows, columns = self.taps(lengths, grad.shape[1:3])
        return rows.scatter(xp, columns.scatter(xp, grad, 2, lengths[1]), 1, lengths[0])


class _Interpolation(_Resize):
    half_pixel_centers: bool = False

    def is_centered(self) -> bool:
        if self.half_pixel_centers and self.align_corners:
            raise InvalidArgumentError(
                "align_corners and half_pixel_centers are both set.", "set one of them at most."
            )
        return self.half_pixel_centers

    def sibling(self, op_type: str, *inputs: Value) -> Value:
        return getattr(ops, op_type)(*inputs, self.align_corners, self.half_pixel_centers)

    def gradient(self, forward: Call, grad: Value) -> Value:
        name, images = type(self).__name__, forward.inputs[0]
        if name.endswith("Grad"):
            resized = self.sibling(name.removesuffix("Grad"), grad, forward.shape_of(images)[1:3])
            return resized, None
        like = forward.shape_of(images)[1:3] if name == "ResizeNearestNeighbor" else images
        return self.sibling(f"{name}Grad", grad, like), None


def _blend(xp: ArrayModule, value: Array, taps: Taps, axis: int) -> Array:
    """`taps.gather` for two taps, in a form that gives equal neighbours back exactly."""
    low, high = taps.read(xp, value, axis, 0), taps.read(xp, value, axis, 1)
    return low + (high - low) * xp.asarray(taps.weights[1]).reshape(-1, *[1] * (3 - axis))


@op("ResizeBilinear", *_RESIZE)
class ResizeBilinear(_Interpolation):
    """Resizes by blending the four nearest pixels."""

    host_inputs = sized_by = ("size",)
    interpolation = "bilinear"

    def evaluate(self, xp: ArrayModule, images: Array, size: Array) -> Array:
        images = images.astype(xp.float32, copy=False)
        if list(images.shape[1:3]) == size.tolist():
            return images
        rows, columns = self.taps(images.shape[1:3], size.tolist())
        return _blend(xp, _blend(xp, images, columns, 2), rows, 1)


@op("ResizeNearestNeighbor", "images: T, size: int32", "resized_images: T")
class ResizeNearestNeighbor(_Interpolation):
    """Resizes by copying the nearest pixel."""

    host_inputs = sized_by = ("size",)
    interpolation = "nearest"

    def evaluate(self, xp: ArrayModule, images: Array, size: Array) -> Array:
        rows, columns = self.taps(images.shape[1:3], size.tolist())
        return rows.read(xp, columns.read(xp, images, 2), 1)


@op("ResizeBicubic", *_RESIZE)
class ResizeBicubic(_Interpolation):
    """Resizes by cubic convolution of the sixteen nearest pixels."""

    host_inputs = sized_by = ("size",)
    interpolation = "bicubic"


@op("ResizeArea", *_RESIZE)
class ResizeArea(_Resize):
    """Resizes by averaging the area that each new pixel covers."""

    host_inputs = sized_by = ("size",)
    interpolation = "area"


@op("ResizeBilinearGrad", *_GRAD)
class ResizeBilinearGrad(_Interpolation):
    """The gradient of ResizeBilinear."""

    resampling = "gradient"
    interpolation = "bilinear"
    T: DType = one_of(dtypes.FLOAT)

    def shape(self, grad: Known, images: Known) -> Shape:
        self.is_centered()
        batch, _, _, channels = _image_dims(grad)
        _, height, width, _ = _image_dims(images)
        batch = merge_dims(batch, images.shape[0], "batch sizes")
        return Shape([batch, height, width, merge_dims(channels, images.shape[3], "channels")])

    def evaluate(self, xp: ArrayModule, grad: Array, images: Array) -> Array:
        wide = grad.astype(xp.float64) if self.T is dtypes.float64 else grad
        return self.scatter(xp, wide, images.shape[1:3])


@op("ResizeBicubicGrad", *_GRAD)
class ResizeBicubicGrad(ResizeBilinearGrad):
    """The gradient of ResizeBicubic."""

    interpolation = "bicubic"
    T: DType = one_of(dtypes.float32, dtypes.float64)


@op("ResizeNearestNeighborGrad", "grads: T, size: int32", "output: T")
class ResizeNearestNeighborGrad(_Interpolation):
    """The gradient of ResizeNearestNeighbor, for images that had `size`."""

    widen_half: ClassVar[bool] = True
    resampling = "gradient"
    interpolation = "nearest"
    T: DType = one_of(dtypes.uint8, dtypes.int8, dtypes.int32, dtypes.FLOAT)

    def evaluate(self, xp: ArrayModule, grad: Array, size: Array) -> Array:
        return self.scatter(xp, grad, size.tolist())


@op("CropAndResize", "image: T, boxes: float32, box_ind: int32, crop_size: int32", "crops: float32")
class CropAndResize:
    """Cuts boxes [y1, x1, y2, x2], in fractions of an image, and resizes each to `crop_size`."""

    resampling = "crop"

    T: DType = one_of(_PIXEL_TYPES)
    method: str = one_of("bilinear", "nearest", default="bilinear")
    extrapolation_value: float = 0.0

    @property
    def interpolation(self) -> str:
        return self.method

    def shape(self, images: Known, boxes: Known, owners: Known, size: Known) -> Shape:
        count: Dim = 0
        if boxes.shape.size != 0 or owners.shape.size != 0:  # no boxes may come in any shape
            corners = boxes.shape.with_rank(2, "boxes").merge_dim(1, 4, "coordinates of a box")
            (indices,) = owners.shape.with_rank(1, "box_ind")
            count = merge_dims(corners[0], indices, "lengths of boxes and box_ind")
        return Shape([count, *_new_size(size), _image_dims(images)[3]])

    def evaluate(
        self, xp: ArrayModule, images: Array, boxes: Array, owners: Array, size: Array
    ) -> Array:
        (batch, height, width, channels), (rows, columns) = images.shape, size.tolist()
        if boxes.size == 0:
            return xp.zeros((0, rows, columns, channels), xp.float32)
        _check_boxes(xp, boxes, owners, batch)
        y, y_outside = _crop_positions(xp, boxes[:, 0:1], boxes[:, 2:3], height, rows)
        x, x_outside = _crop_positions(xp, boxes[:, 1:2], boxes[:, 3:4], width, columns)
        pixels = images.reshape(batch * height * width, channels)
        first_rows = owners.astype(xp.intp)[:, None] * height

        def read(y: Array, x: Array) -> Array:
            """The pixels at whole positions, as [boxes, rows, columns * channels]."""
            starts = (first_rows + y.astype(xp.intp)) * width
            found = pixels.take(starts[:, :, None] + x.astype(xp.intp)[:, None], 0)
            return found.astype(xp.float32, copy=False).reshape(*y.shape, columns * channels)

        if self.method == "nearest":
            crops = read(*(xp.floor(at.astype(xp.float64) + 0.5) for at in (y, x)))
        else:
            top, left, right = xp.floor(y), xp.floor(x), xp.ceil(x)
            across = (x - left).repeat(channels, 1)[:, None]
            upper, lower = (
                _lerp(read(at, left), read(at, right), across) for at in (top, xp.ceil(y))
            )
            crops = _lerp(upper, lower, (y - top)[:, :, None])
        crops = crops.reshape(len(boxes), rows, columns, channels)
        crops[y_outside] = crops.swapaxes(1, 2)[x_outside] = self.extrapolation_value
        return crops

    def gradient(self, forward: Call, grad: Value) -> Value:
        images, boxes, owners, _ = forward.inputs
        by_images = by_boxes = None
        if forward.needs[0] and self.T in (dtypes.float16, dtypes.float32, dtypes.float64):
            shape = forward.shape_of(images)
            by_images = ops.CropAndResizeGradImage(grad, boxes, owners, shape, self.T, self.method)
        if forward.needs[1]:
            by_boxes = ops.CropAndResizeGradBoxes(grad, images, boxes, owners)
        return by_images, by_boxes, None, None


def _check_boxes(xp: ArrayModule, boxes: Array, owners: Array, batch: int) -> None:
    if owners.min() < 0 or owners.max() >= batch:
        raise InvalidArgumentError(
            f"box_ind runs from {owners.min()} to {owners.max()}, but there are {batch} images.",
            "give each box the index of its image in the batch.",
        )
    if not xp.isfinite(boxes).all():
        raise InvalidArgumentError("a box has a corner that is not finite.", "drop that box.")


def _crop_positions(
    xp: ArrayModule, start: Array, end: Array, length: int, size: int
) -> tuple[Array, Array]:
    """Where each box samples one axis, and whether that is off the image (and so moved to 0)."""
    if size > 1:
        step = (end - start) * (length - 1) / (size - 1)
        positions = start * (length - 1) + xp.arange(size, dtype=xp.float32) * step
    else:
        positions = 0.5 * (start + end) * (length - 1)
    outside = ~((positions >= 0) & (positions <= length - 1))
    positions[outside] = 0
    return positions, outside


def _lerp(low: Array, high: Array, fraction: Array) -> Array:
    """Blends two arrays in the memory of `high`."""
    high -= low
    high *= fraction
    high += low
    return high


@op("ScaleAndTranslate", f"{_RESIZE[0]}, scale: float32, translation: float32", _RESIZE[1])
class ScaleAndTranslate:
    """Scales and shifts images through a filter, which `antialias` widens when they shrink."""

    accumulates = True
    resampling = "scale"

    T: DType = one_of(_PIXEL_TYPES)
    kernel_type: str = "lanczos3"
    antialias: bool = True

    @property
    def interpolation(self) -> str | None:
        return name if (name := self.kernel_type.lower()) in FILTERS else None

    def shape(self, images: Known, size: Known, scale: Known, translation: Known) -> Shape:
        if self.interpolation is None:
            raise InvalidArgumentError(
                f"kernel_type is {self.kernel_type!r}.", f"use one of {', '.join(FILTERS)}."
            )
        scale.shape.merge(Shape([2]), "shapes of the scale and of a pair")
        translation.shape.merge(Shape([2]), "shapes of the translation and of a pair")
        if scale.value is not None and not (scale.value > 0).all():
            raise InvalidArgumentError(f"the scale is {scale.value}.", "make both positive.")
        batch, _, _, channels = _image_dims(images)
        return Shape([batch, *_new_size(size), channels])

    def evaluate(
        self, xp: ArrayModule, images: Array, size: Array, scale: Array, translation: Array
    ) -> Array:
        kernel = FILTERS[self.kernel_type.lower()]
        rows, columns = (
            kernel.taps(length, int(size[i]), scale[i], translation[i], self.antialias)
            for i, length in enumerate(images.shape[1:3])
        )
        return columns.gather(xp, rows.gather(xp, images, 1), 2)

    def gradient(self, forward: Call, grad: Value) -> Value:
        images, _, scale, shift = forward.inputs
        like = forward.cast(images, dtypes.float32)
        found = ops.ScaleAndTranslateGrad(
            grad, like, scale, shift, self.kernel_type, self.antialias
        )
        return forward.cast(found, self.T), None, None, None
