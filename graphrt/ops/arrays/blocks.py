"""Ops that move blocks of space into the batch or the channels, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape, product
from graphrt.ir.values import Array
from graphrt.ops.common import (
    INDEX_TYPE_32,
    blank,
    divide_evenly,
    int_pairs,
    int_vector,
    pad_with,
    sum_dims,
)


def _block_sizes(block_shape: Known) -> list[Dim] | None:
    block = int_vector(block_shape, "block_shape")
    if block is not None and any(size is not None and size < 1 for size in block):
        raise InvalidArgumentError(f"block_shape is {block}.", "make each size 1 or more.")
    return block


def _batched_shape(shape: Shape, block: Sequence[Dim] | None, paddings: Known) -> Shape:
    if block is None:
        return Shape.of_rank(shape.rank)
    shape.with_rank_at_least(1 + len(block))
    space = [
        divide_evenly(sum_dims(shape[axis], *pair), block[axis - 1], f"padded axis {axis}'s size")
        for axis, pair in enumerate(int_pairs(paddings, len(block), "paddings") or (), 1)
    ]
    return (product((shape[0], *block)), *space) + shape[1 + len(block) :]


def _unbatched_shape(shape: Shape, block: Sequence[Dim] | None, crops: Known) -> Shape:
    if block is None:
        return Shape.of_rank(shape.rank)
    shape.with_rank_at_least(1 + len(block))
    dims = [divide_evenly(shape[0], product(block), "the batch size")]
    for axis, pair in enumerate(int_pairs(crops, len(block), "crops") or (), 1):
        size, cropped = product((shape[axis], block[axis - 1])), sum_dims(*pair)
        if size is not None and cropped is not None and cropped > size:
            raise InvalidArgumentError(
                f"crops takes {cropped} from axis {axis}, of size {size}.", "crop less."
            )
        dims.append(None if size is None or cropped is None else size - cropped)
    return dims + shape[1 + len(block) :]


def _space_to_batch(xp: ArrayModule, value: Array, block: list[int], paddings: Array) -> Array:
    count = len(block)
    batch, rest = value.shape[0], value.shape[1 + count :]
    borders = np.array([(0, 0), *paddings.tolist(), *[(0, 0)] * len(rest)])
    padded = pad_with(xp, value, borders, blank(xp, (), value.dtype))
    space = [size // step for size, step in zip(padded.shape[1:], block, strict=False)]
    cut = padded.reshape(
        batch, *(n for pair in zip(space, block, strict=True) for n in pair), *rest
    )
    offsets_first = xp.moveaxis(cut, range(2, 2 * count + 1, 2), range(count))
    return offsets_first.reshape(batch * math.prod(block), *space, *rest)


def _batch_to_space(xp: ArrayModule, value: Array, block: list[int], crops: Array) -> Array:
    count = len(block)
    batch, rest = value.shape[0] // math.prod(block), value.shape[1 + count :]
    offsets_first = value.reshape(*block, batch, *value.shape[1:])
    cut = xp.moveaxis(offsets_first, range(count), range(2, 2 * count + 1, 2))
    space = [size * step for size, step in zip(value.shape[1:], block, strict=False)]
    kept = [slice(a, size - b) for size, (a, b) in zip(space, crops.tolist(), strict=True)]
    return cut.reshape(batch, *space, *rest)[:, *kept]


@op(
    "SpaceToBatchND",
    inputs="input: T, block_shape: Tblock_shape, paddings: Tpaddings",
    outputs="output: T",
)
class SpaceToBatchND:
    """Pads the spatial axes, then makes a batch entry of each position within a block."""

    moves_data = True
    host_inputs = ("block_shape", "paddings")

    T: DType
    Tblock_shape: DType = INDEX_TYPE_32
    Tpaddings: DType = INDEX_TYPE_32

    def shape(self, value: Known, block_shape: Known, paddings: Known) -> Shape:
        return _batched_shape(value.shape, _block_sizes(block_shape), paddings)

    def evaluate(self, xp: ArrayModule, value: Array, block: Array, paddings: Array) -> Array:
        return _space_to_batch(xp, value, block.tolist(), paddings)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.BatchToSpaceND(grad, *forward.inputs[1:]), None, None


@op(
    "BatchToSpaceND",
    inputs="input: T, block_shape: Tblock_shape, crops: Tcrops",
    outputs="output: T",
)
class BatchToSpaceND:
    """Interleaves batch entries into spatial blocks, then crops; undoes SpaceToBatchND."""

    moves_data = True
    host_inputs = ("block_shape", "crops")

    T: DType
    Tblock_shape: DType = INDEX_TYPE_32
    Tcrops: DType = INDEX_TYPE_32

    def shape(self, value: Known, block_shape: Known, crops: Known) -> Shape:
        return _unbatched_shape(value.shape, _block_sizes(block_shape), crops)

    def evaluate(self, xp: ArrayModule, value: Array, block: Array, crops: Array) -> Array:
        return _batch_to_space(xp, value, block.tolist(), crops)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.SpaceToBatchND(grad, *forward.inputs[1:]), None, None


class _SquareBlocks:
    T: DType
    block_size: int = at_least(2)


@op("SpaceToBatch", inputs="input: T, paddings: Tpaddings", outputs="output: T")
class SpaceToBatch(_SquareBlocks):
    """SpaceToBatchND for images and square blocks."""

    Tpaddings: DType = INDEX_TYPE_32

    def shape(self, value: Known, paddings: Known) -> Shape:
        return _batched_shape(value.shape.with_rank(4), [self.block_size] * 2, paddings)

    def evaluate(self, xp: ArrayModule, value: Array, paddings: Array) -> Array:
        return _space_to_batch(xp, value, [self.block_size] * 2, paddings)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.BatchToSpace(grad, forward.inputs[1], self.block_size), None


@op("BatchToSpace", inputs="input: T, crops: Tidx", outputs="output: T")
class BatchToSpace(_SquareBlocks):
    """BatchToSpaceND for images and square blocks."""

    Tidx: DType = INDEX_TYPE_32

    def shape(self, value: Known, crops: Known) -> Shape:
        return _unbatched_shape(value.shape.with_rank(4), [self.block_size] * 2, crops)

    def evaluate(self, xp: ArrayModule, value: Array, crops: Array) -> Array:
        return _batch_to_space(xp, value, [self.block_size] * 2, crops)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.SpaceToBatch(grad, forward.inputs[1], self.block_size), None


class _DepthBlocks(_SquareBlocks):
    is_layout_sensitive = True
    moves_data = True

    data_format: str = one_of("NHWC", "NCHW", "NCHW_VECT_C", default="NHWC")

    def moved_dims(self, height: Dim, width: Dim, depth: Dim) -> tuple[Dim, Dim, Dim]:
        raise NotImplementedError

    def move(self, images: Array) -> Array:
        """NHWC `images`, with axes cut and swapped so that the elements are in their new order."""
        raise NotImplementedError

    def shape(self, value: Known) -> Shape:
        if self.data_format == "NCHW_VECT_C":
            raise UnimplementedError("NCHW_VECT_C is for quantized data.", "use NHWC or NCHW.")
        batch, *image = value.shape.with_rank(4)
        if self.data_format == "NHWC":
            return Shape((batch, *self.moved_dims(*image)))
        height, width, depth = self.moved_dims(image[1], image[2], image[0])
        return Shape((batch, depth, height, width))

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        channels = self.data_format.index("C")
        images = xp.moveaxis(value, channels, -1)
        moved = xp.reshape(self.move(images), (len(images), *self.moved_dims(*images.shape[1:])))
        return xp.moveaxis(moved, -1, channels)


@op("SpaceToDepth", inputs="input: T", outputs="output: T")
class SpaceToDepth(_DepthBlocks):
    """Moves each square block of pixels into the channels of one pixel."""

    def moved_dims(self, height: Dim, width: Dim, depth: Dim) -> tuple[Dim, Dim, Dim]:
        return (
            divide_evenly(height, self.block_size, "the height"),
            divide_evenly(width, self.block_size, "the width"),
            product((depth, self.block_size**2)),
        )

    def move(self, images: Array) -> Array:
        (batch, height, width, depth), side = images.shape, self.block_size
        return images.reshape(batch, height // side, side, width // side, side, depth).swapaxes(
            2, 3
        )

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.DepthToSpace(grad, self.block_size, self.data_format)


@op("DepthToSpace", inputs="input: T", outputs="output: T")
class DepthToSpace(_DepthBlocks):
    """Spreads the channels of each pixel over a square block of pixels."""

    def moved_dims(self, height: Dim, width: Dim, depth: Dim) -> tuple[Dim, Dim, Dim]:
        return (
            product((height, self.block_size)),
            product((width, self.block_size)),
            divide_evenly(depth, self.block_size**2, "the number of channels"),
        )

    def move(self, images: Array) -> Array:
        (batch, height, width, depth), side = images.shape, self.block_size
        return images.reshape(batch, height, width, side, side, depth // side**2).swapaxes(2, 3)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.SpaceToDepth(grad, self.block_size, self.data_format)
