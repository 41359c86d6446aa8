"""Random crops that keep enough of an object in view. Seeded, they are those of TensorFlow."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import check_at_least
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.stateful.philox import Stream
from graphrt.ops.stateful.sampling import _check_seed, _Stateful

_INPUTS = "image_size: T, bounding_boxes: float32"
_OUTPUTS = "begin: T, size: T, bboxes: float32"
_BLOCKS_AT_ONCE = 32
_Box = tuple[int, int, int, int]  # top, left, bottom, right
_single = np.float32  # its rounding decides which crops are tried


def _words(stream: Stream) -> Iterator[int]:
    for start in itertools.count(0, _BLOCKS_AT_ONCE):
        check_interruptions()
        offsets = np.arange(start, start + _BLOCKS_AT_ONCE, dtype=np.uint64)
        yield from stream.blocks(offsets).reshape(-1).tolist()


def _nearest(number: Any) -> int:
    return round(min(float(number), 2.0**62))


def _crop(words: Iterator[int], height: int, width: int, areas: Array, ratio: Any) -> _Box | None:
    """Of this aspect ratio, with an area between two shares of the image's, if there is one."""

    def columns_of(rows: int) -> int:
        return _nearest(_single(rows) * ratio)

    least, most = areas * _single(width) * _single(height)
    rows, most_rows = (_nearest(np.sqrt(area / ratio)) for area in (least, most))
    if columns_of(most_rows) > width:
        most_rows = int((width + 0.5 - 1e-7) / float(ratio))
        most_rows -= columns_of(most_rows) > width
    most_rows = min(most_rows, height)
    rows = rows + next(words) % (most_rows - rows + 1) if rows < most_rows else most_rows
    rows += bool(_single(rows * columns_of(rows)) < least)
    rows -= bool(_single(rows * columns_of(rows)) > most)
    columns = columns_of(rows)
    if not (
        least <= _single(rows * columns) <= most and 0 < rows <= height and 0 < columns <= width
    ):
        return None
    top = next(words) % (height - rows) if rows < height else 0
    left = next(words) % (width - columns) if columns < width else 0
    return top, left, top + rows, left + columns


def _areas(starts: Array, ends: Array) -> Array:
    return (ends - starts).prod(1).astype(np.float32)


def _covers(crop: _Box, objects: Array, share: Any) -> bool:
    starts = np.maximum(objects[:, :2], crop[:2])
    shared = _areas(starts, np.maximum(np.minimum(objects[:, 2:], crop[2:]), starts))
    areas = _areas(objects[:, :2], objects[:, 2:])
    return bool(((areas >= 1) & (shared / areas >= share)).any())


class _Sized:
    T: DType = one_of(dtypes.uint8, dtypes.SIGNED)


class _Crop:
    aspect_ratio_range: list[float] = [0.75, 1.33]
    area_range: list[float] = [0.05, 1.0]
    max_attempts: int = 100
    use_image_if_no_bounding_boxes: bool = False

    def result_shape(self, size: Known, boxes: Known, *share: Known) -> Any:
        for name, most in ("aspect_ratio_range", 3e38), ("area_range", 1):
            if len(ends := getattr(self, name)) != 2 or not all(
                1e-37 < end <= most for end in ends
            ):
                raise InvalidArgumentError(f"{name} is {ends}.", f"give two values in (0, {most}].")
        check_at_least(1, self.max_attempts, "max_attempts")
        size.shape.merge(Shape([3]), "shapes of image_size and of [height, width, channels]")
        boxes.shape.merge(Shape([None, None, 4]), "shapes of the boxes and of [batch, n, 4]")
        for scalar in share:
            scalar.shape.with_rank(0, "min_object_covered")
        return Shape([3]), Shape([3]), Shape([1, 1, 4])

    def blocks_kept(self, *arguments: Any) -> int:
        return self.max_attempts

    def draw(self, stream: Stream, *arguments: Any) -> Any:
        size, boxes, *given = arguments
        share = given[0] if given else vars(self)["min_object_covered"]
        check_at_least(0, float(share), "min_object_covered")
        height, width, _ = size.tolist()
        if not 0 <= min(height, width) <= max(height, width) < 2**31 - 1:
            raise InvalidArgumentError(f"image_size is {size.tolist()}.", "give an image's shape.")
        if not ((boxes >= 0) & (boxes <= 1)).all():
            raise InvalidArgumentError("a box leaves the image.", "keep its corners from 0 to 1.")
        if not boxes.size and not self.use_image_if_no_bounding_boxes:
            raise InvalidArgumentError("there are no boxes.", "set use_image_if_no_bounding_boxes.")
        whole, sides = (0, 0, height, width), np.array([height, width] * 2, np.float32)
        objects = (
            (boxes.reshape(-1, 4) * sides).astype(np.int64) if boxes.size else np.array([whole])
        )
        crop = self._search(_words(stream), height, width, objects, _single(share)) or whole
        top, left, bottom, right = crop
        begin, extent = np.array([[top, left, 0], [bottom - top, right - left, -1]]).astype(
            size.dtype
        )
        return begin, extent, np.array([[crop]], np.float32) / sides

    def _search(
        self, words: Iterator[int], height: int, width: int, objects: Array, share: Any
    ) -> _Box | None:
        (low, high), areas = np.array([self.aspect_ratio_range, self.area_range], np.float32)
        for _ in range(self.max_attempts if height and width and areas[0] <= areas[1] else 0):
            ratio = _single(next(words) % 2**23 / 2**23) * (high - low) + low
            crop = _crop(words, height, width, areas, ratio) if ratio > 0 else None
            if crop and _covers(crop, objects, share):
                return crop
        return None


class _Covering:
    min_object_covered: float = 0.1


@op("SampleDistortedBoundingBox", _INPUTS, _OUTPUTS, stateful=True)
class SampleDistortedBoundingBox(_Crop, _Covering, _Stateful, _Sized):
    """A random crop that covers enough of one of the boxes: for Slice, and as a box."""


@op(
    "SampleDistortedBoundingBoxV2",
    f"{_INPUTS}, min_object_covered: float32",
    _OUTPUTS,
    stateful=True,
)
class SampleDistortedBoundingBoxV2(_Crop, _Stateful, _Sized):
    """SampleDistortedBoundingBox whose share to cover is an input."""


@op(
    "StatelessSampleDistortedBoundingBox",
    f"{_INPUTS}, min_object_covered: float32, seed: Tseed",
    _OUTPUTS,
)
class StatelessSampleDistortedBoundingBox(_Crop, _Sized):
    """SampleDistortedBoundingBoxV2, from a seed."""

    Tseed: DType = one_of(dtypes.INDEX)

    def shape(self, size: Known, boxes: Known, share: Known, seed: Known) -> Any:
        _check_seed(seed)
        return self.result_shape(size, boxes, share)

    def evaluate(self, xp: ArrayModule, *inputs: Array) -> Any:
        return self.draw(Stream.from_seed(*inputs[3].tolist()), *inputs[:3])
