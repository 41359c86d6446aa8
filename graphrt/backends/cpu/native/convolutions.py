"""Chooses and sets up the kernel of a convolution."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from graphrt.backends.cpu.native._weights import prepared, spec_of
from graphrt.backends.cpu.selection import native_primitive
from graphrt.ir.dtypes import float32, float64
from graphrt.ir.shape import Dim
from graphrt.ir.values import Array
from graphrt.ir.window_axes import Axis
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products.epilogues import Constants, EpilogueSpec
from graphrt.kernels.products.gemm import Weights, pack_weights
from graphrt.kernels.windows.convolution import Convolution
from graphrt.kernels.windows.depthwise import LANES, Depthwise, copy_filter
from graphrt.kernels.windows.separable import Pointwise, Separable, Stage, Stem
from graphrt.kernels.windows.winograd import MOST_KEPT_WEIGHTS, Filter, Winograd
from graphrt.lowering.primitives import MOST_THIN_CHANNELS, POOLS, Chain, Constant, Window

Axes = list[tuple[int, int, tuple[int, int] | None]]  # see FilterKernel

# Costs in multiply-adds, for the choice among a 3x3 filter's algorithms.
_WEIGHT_COST = 12  # reading one weight from memory
_STREAMING_COST = LANES // 2  # transforming one as it is used
_CHANGING_WEIGHT_COST = 40  # packing and transforming one on each call
_TRANSFORM_COST = 16  # transforming one channel of a tile, for each position
_FEWEST_CHANNELS = 8  # with fewer, too many outputs would fail the checks and be added directly
_LARGE_IMAGE = 32  # the size assumed of an unknown side, where the filter is small
_SMALL_FILTER = 128 * 128


@native_primitive(Window)
def _convolution(window: Window) -> Kernel | None:
    weights, axes, spec = window.weights, steps_of(window.axes), spec_of(window)
    shape = None if weights is None else weights.shape
    if window.operation in POOLS:
        return None
    if shape is not None and (len(shape) != len(axes) + 2 or 0 in shape):
        return None
    groups = _groups(window)
    if shape is not None and shape[-1] % groups:
        return None
    if window.operation != "depthwise" and (kernel := _winograd(window, axes, spec)):
        return kernel
    if window.operation == "transposed":
        from graphrt.kernels.windows.transposed import TransposedConvolution

        rows = None if weights is None else _packed_transposed(weights, groups)
        return TransposedConvolution(axes, spec, shape, rows)
    if source := _depthwise_source(window, groups):
        prepare = _copy_swapped if source == "swapped" else copy_filter
        copy = None if weights is None else prepared(weights, prepare, prepare)
        return Depthwise(axes, spec, source, shape, copy)
    if weights is None:
        return Convolution(axes, spec)
    return Convolution(axes, spec, shape, _packed_filter(weights, groups, axes[-1][1]))


@native_primitive(Chain)
def _separable(chain: Chain) -> Kernel:
    """A depthwise convolution with another before it, after it, or both."""
    at = [stage.operation for stage in chain.stages].index("depthwise")
    middle = chain.stages[at]
    expand, project = (
        _stage(side[0]) if side else None for side in (chain.stages[:at], chain.stages[at + 1 :])
    )
    assert middle.weights is not None
    shape, copy = middle.weights.shape, prepared(middle.weights, copy_filter, copy_filter)
    return Separable(steps_of(middle.axes), spec_of(middle), shape, copy, expand, project)


def _stage(window: Window) -> Stage:
    weights, axes, spec = window.weights, steps_of(window.axes), spec_of(window)
    assert weights is not None
    if weights.shape[:2] == (1, 1):
        return Pointwise(axes, spec, weights.shape, _packed_filter(weights, 1, 1))
    return Stem(axes, spec, weights.shape, prepared(weights, copy_filter, copy_filter))


def steps_of(axes: Sequence[Axis]) -> Axes:
    return [(axis.stride, axis.dilation, axis.explicit) for axis in axes]


def _packed_filter(weights: Constant, groups: int, dilation: int) -> Weights:
    def pack(array: Array) -> Weights:
        *_, across, depth, filters = array.shape
        run_length = depth * across if groups == dilation == 1 else depth
        return pack_weights(array.reshape(-1, groups, filters // groups).swapaxes(0, 1), run_length)

    return prepared(weights, ("filter", groups), pack)


def _packed_transposed(weights: Constant, groups: int) -> Weights:
    def pack(array: Array) -> Weights:
        *_, across, depth, filters = array.shape
        rows = array.reshape(-1, across * depth, groups, filters // groups).transpose(0, 2, 3, 1)
        return pack_weights(rows.reshape(-1, *rows.shape[2:]), filters // groups)

    return prepared(weights, ("transposed", groups), pack)


def _depths(window: Window) -> tuple[Dim, Dim]:
    """The channels of the image that the filter slides over, and how many each filter reads."""
    image = window.result if window.operation == "transposed" else window.shapes[0]
    weights = window.shapes[1]
    is_known = image.rank == weights.rank == len(window.axes) + 2
    return (image[-1], weights[-2]) if is_known else (None, None)


def _groups(window: Window) -> int:
    """1 if it is not known."""
    channels, depth = _depths(window)
    return max(channels // depth, 1) if channels and depth else 1


def _depthwise_source(window: Window, groups: int) -> str | None:
    """How the depthwise kernel reads channels, if each filter has too few for a product."""
    if window.operation == "depthwise":
        return "depthwise"
    (channels, depth), across = _depths(window), window.axes[-1]
    if window.shapes[1].rank != len(window.axes) + 2:
        return None
    *_, taps, given_depth, filters = window.shapes[1].as_list()
    if given_depth == 1 and (groups > 1 or (filters == 1 and across.stride == 1)):
        return "own"
    if window.dtype is float64 or not (channels and depth and taps and filters):
        return None
    if channels == depth:
        is_usual = taps == 3 and across.stride <= 2 and across.dilation == 1
        return "every" if is_usual and depth <= MOST_THIN_CHANNELS else None
    is_square = window.weights is not None and filters == channels == groups * depth
    return "swapped" if is_square and LANES % depth == 0 and depth < LANES <= channels else None


def _copy_swapped(array: Array) -> Constants:
    depth, filters = array.shape[-2:]
    columns = np.arange(filters)
    return copy_filter(array[..., np.arange(depth)[:, None] ^ columns % depth, columns])


def _winograd(window: Window, axes: Axes, spec: EpilogueSpec) -> Kernel | None:
    """The filter's values need not be known, as in training, but its shape must be."""
    weights, shape = window.weights, window.shapes[1].concrete or ()
    is_backward, (channels, depth) = window.operation == "transposed", _depths(window)
    if len(shape) != len(axes) + 2 or shape[-4:-2] != (3, 3) or 0 in shape:
        return None
    if window.dtype is float64 or any(axis[:2] != (1, 1) for axis in axes):
        return None
    if _groups(window) > 1 or (weights is None and channels != depth):
        return None
    if is_backward:  # it is a convolution too, with the rest of each window as padding
        axes = [
            (1, 1, given and (taps - 1 - given[0], taps - 1 - given[1]))
            for taps, (_, _, given) in zip(shape, axes, strict=False)
        ]
        is_lopsided = axes[0][2] is None and shape[0] % 2 == 0
        if is_lopsided or any(given and min(given) < 0 for _, _, given in axes):
            return None
        if window.shapes[2].dims != (len(shape),) or channels != depth:
            return None
    if not (side := _winograd_side(window, shape)):
        return None
    make_filter = functools.partial(Filter, shape, side, is_backward, window.dtype)
    if weights is None:
        return Winograd(axes, spec, make_filter())
    packed = prepared(weights, ("winograd", side, is_backward), make_filter)
    return Winograd(axes, spec, packed) if packed.is_even else None


def _winograd_side(window: Window, shape: tuple[int, ...]) -> int:
    """The side of the tile that is likely to be quickest, or 0 for the direct way."""
    *_, channels, filters = shape
    if (filters if window.operation == "transposed" else channels) < _FEWEST_CHANNELS:
        return 0
    guess = _LARGE_IMAGE if channels * filters <= _SMALL_FILTER else _LARGE_IMAGE // 4
    batch, *sides, _ = window.result.as_list()
    *slices, height, width = (size or guess for size in sides)
    images, size = (batch or 1) * math.prod(slices), math.prod(shape) // 9

    def cost(side: int) -> float:
        if not side:
            return 9 * size * (images * height * width + _WEIGHT_COST)
        positions = (side + 2) ** 2
        weight_cost = _CHANGING_WEIGHT_COST if window.weights is None else _WEIGHT_COST
        if positions * size > MOST_KEPT_WEIGHTS:
            weight_cost = weight_cost * 9 // positions + _STREAMING_COST
        tiles = images * math.ceil(height / side) * math.ceil(width / side)
        transforms = tiles * (channels + filters) * _TRANSFORM_COST
        return positions * (size * (tiles + weight_cost) + transforms)

    # The small tile sums whole numbers exactly. Narrow floats often are, and would round to a tie.
    return min((0, 2, 4) if window.dtype is float32 else (0, 2), key=cost)
