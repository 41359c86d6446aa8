"""Exact products of bytes less their zero points, on the kernels for products of plain bytes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.builder.branches import cond
from graphrt.ir.decomposing import NeedsMore
from graphrt.ir.dtypes import int32, uint8
from graphrt.ir.graph import Tensor
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.quantized._ranges import clip
from graphrt.ops.requirements import shaped
from graphrt.ops.xla._shapes import Size, cast, is_int, larger, sizes_of, vector


def product(a: Tensor, a_zero: Tensor, b: Tensor, b_zero: Tensor) -> Tensor:
    """Of the rows of `a` with the matrix `b`, which may have a zero point for each column."""
    depth = sizes_of(b)[0]
    ones = ops.Fill(vector([1, depth]), np.ones((), np.uint8))
    columns = ops.BatchMatMulV3(ones, b, Tout=int32)[0] - b_zero * depth
    rows = ops.Sum(cast(a, int32), -1, keep_dims=True)
    return ops.BatchMatMulV3(a, b, Tout=int32) - rows * b_zero - columns * a_zero


def convolution(
    x: Tensor, x_zero: Tensor, taps: Tensor, taps_zero: Tensor, strides: Sequence[int], pads: bool
) -> Tensor:
    height, width, channels, count = sizes_of(taps)
    if not (is_int(height) and is_int(width)):
        raise NeedsMore
    x, window = shaped(x, "the input", None, None, None, channels), (height, width)
    matrix = ops.Reshape(taps, vector([height * width * channels, count]))
    if not pads or window == (1, 1):
        return product(_patches(x, window, strides), x_zero, matrix, taps_zero)
    sizes = sizes_of(x)[1:3]
    borders = [n for axis in zip(sizes, window, strides, strict=True) for n in _borders(*axis)]
    amounts = ops.Reshape(vector([0, 0, *borders, 0, 0]), [4, 2])
    filler = clip(x_zero, 0, 255)
    patches = _patches(ops.PadV2(x, amounts, cast(filler, uint8)), window, strides)

    def from_borders() -> Tensor:
        """What the padding added, in a range that has no code for zero."""
        inside = ops.Fill(vector([1, *sizes, 1]), 0)
        outside = _patches(ops.PadV2(inside, amounts, filler - x_zero), window, strides)
        totals = ops.Sum(cast(taps, int32) - taps_zero, 2)
        return ops.BatchMatMulV2(outside, ops.Reshape(totals, vector([height * width, count])))

    excess = cond(ops.Equal(filler, x_zero), lambda: ops.Fill([1, 1, 1, 1], 0), from_borders)
    found = product(patches, x_zero, matrix, taps_zero)
    return ops.EnsureShape(found - excess, shape=found.shape)


def _borders(size: Size, taps: int, stride: int) -> tuple[Size, Size]:
    total = larger((size - 1) // stride * stride + taps - size, 0)
    return total // 2, total - total // 2


def _patches(x: Tensor, window: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Each window's pixels, joined along the last axis: first its columns, then its rows."""
    for axis in (2, 1):
        taps, stride, parts = window[axis - 1], strides[axis - 1], []
        for tap in range(taps):
            check_interruptions()
            part = slice(tap, tap + 1 - taps or None, stride)
            parts.append(x if taps == stride == 1 else x[(*[slice(None)] * axis, part)])
        x = ops.ConcatV2(parts, 3) if taps > 1 else parts[0]
    return x
