"""Chooses and sets up the kernel of a convolution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from graphrt.backends.cpu.native._weights import prepared, spec_of
from graphrt.backends.cpu.selection import native_primitive
from graphrt.ir.dtypes import float32
from graphrt.ir.values import Array
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.kernels.products.gemm import Weights, pack_weights
from graphrt.kernels.windows.convolution import Convolution, TransposedConvolution
from graphrt.kernels.windows.depthwise import Depthwise, copy_filter
from graphrt.kernels.windows.separable import Pointwise, Separable
from graphrt.kernels.windows.winograd import ChangingWinograd, Filter, Winograd
from graphrt.lowering.primitives import Chain, Constant, Window
from graphrt.lowering.windows import POOLS
from graphrt.ops.nn.windows import Axis

Axes = list[tuple[int, int, tuple[int, int] | None]]  # see FilterKernel

# Costs in multiply-adds, for the choice among a 3x3 filter's algorithms.
_WEIGHT_COST = 12  # reading one weight from memory
_CHANGING_WEIGHT_COST = 60  # transforming one first
_TRANSFORM_COST = 24  # transforming one channel of a tile, for each position
_LARGE_IMAGE = 32  # the size assumed of an unknown side, where the filter is small
_SMALL_FILTER = 128 * 128


@native_primitive(Window)
def _convolution(window: Window) -> Kernel | None:
    weights, axes, spec = window.weights, steps_of(window.axes), spec_of(window)
    shape = None if weights is None else weights.shape
    if window.operation in POOLS or (shape is not None and (len(shape) != 4 or 0 in shape)):
        return None
    if weights is None and (kernel := _changing_winograd(window, axes, spec)):
        return kernel
    if window.operation == "transposed":
        rows = None if weights is None else prepared(weights, "transposed", _pack_transposed)
        return TransposedConvolution(axes, spec, shape, rows)
    is_grouped = window.operation == "convolution" and _is_depthwise(window)
    if is_grouped or window.operation == "depthwise":
        copy = None if weights is None else prepared(weights, "depthwise", copy_filter)
        return Depthwise(axes, spec, shape, copy, is_grouped)
    if weights is None or shape is None:
        return Convolution(axes, spec)
    groups = _groups(window)
    if groups == 1 and (side := _winograd_side(window, shape, _WEIGHT_COST)):
        transformed = prepared(weights, ("winograd", side), lambda array: Filter(array, side))
        if transformed.is_even:
            return Winograd(axes, spec, shape, transformed, side)
    if shape[3] % groups:
        return None
    return Convolution(axes, spec, shape, _packed_filter(weights, groups, axes[1][1]))


@native_primitive(Chain)
def _separable(chain: Chain) -> Kernel:
    """A depthwise convolution with a 1x1 convolution before it, after it, or both."""
    at = [stage.operation for stage in chain.stages].index("depthwise")
    middle = chain.stages[at]
    expand, project = (
        Pointwise(_packed_filter(side[0].weights, 1, 1), spec_of(side[0]))  # type: ignore[arg-type]
        if side
        else None
        for side in (chain.stages[:at], chain.stages[at + 1 :])
    )
    assert middle.weights is not None
    shape, copy = middle.weights.shape, prepared(middle.weights, "depthwise", copy_filter)
    return Separable(steps_of(middle.axes), spec_of(middle), shape, copy, expand, project)


def steps_of(axes: Sequence[Axis]) -> Axes:
    return [(axis.stride, axis.dilation, axis.explicit) for axis in axes]


def _packed_filter(weights: Constant, groups: int, dilation: int) -> Weights:
    def pack(array: Array) -> Weights:
        _, across, depth, filters = array.shape
        run_length = depth * across if groups == dilation == 1 else depth
        return pack_weights(array.reshape(-1, groups, filters // groups).swapaxes(0, 1), run_length)

    return prepared(weights, ("filter", groups), pack)


def _pack_transposed(array: Array) -> Weights:
    down, _, _, filters = array.shape
    return pack_weights(array.reshape(down, -1, filters).swapaxes(1, 2), filters)


def _groups(window: Window) -> int:
    """1 if it is not known."""
    image, weights = window.shapes
    channels, depth = (image[3], weights[2]) if image.rank == weights.rank == 4 else (None, None)
    return max(channels // depth, 1) if channels and depth else 1


def _is_depthwise(window: Window) -> bool:
    """Whether each channel of the result reads just one, and the depthwise kernel suits."""
    weights = window.shapes[1]
    if weights.rank != 4 or weights[2] != 1:
        return False
    return _groups(window) > 1 or (weights[3] == 1 and window.axes[1].stride == 1)


def _changing_winograd(window: Window, axes: Axes, spec: EpilogueSpec) -> Kernel | None:
    """For a filter of which only the shape is known, as in training."""
    weights, is_backward = window.shapes[1], window.operation == "transposed"
    if weights.rank != 4 or not all(weights.dims or ()) or window.operation == "depthwise":
        return None
    shape = weights.concrete or ()
    image = window.result if is_backward else window.shapes[0]
    if image.rank != 4 or image[3] != shape[2]:
        return None
    if is_backward:
        paddings = [given and (2 - given[0], 2 - given[1]) for _, _, given in axes]
        if window.shapes[2].dims != (4,) or any(given and min(given) < 0 for given in paddings):
            return None
        axes = [(*axis[:2], padding) for axis, padding in zip(axes, paddings, strict=True)]
        shape = (*shape[:2], shape[3], shape[2])
    side = _winograd_side(window, shape, _CHANGING_WEIGHT_COST)
    return ChangingWinograd(axes, spec, shape, side, is_backward) if side else None


def _winograd_side(window: Window, shape: tuple[int, ...], weight_cost: int) -> int:
    """The side of the tile that is likely to be quickest, or 0 for the direct way."""
    down, across, channels, filters = shape
    is_dense = all(axis.stride == axis.dilation == 1 for axis in window.axes)
    if (down, across) != (3, 3) or not is_dense or window.dtype is not float32:
        return 0
    guess = _LARGE_IMAGE if channels * filters <= _SMALL_FILTER else _LARGE_IMAGE // 4
    result = window.result
    images, height, width = result[0] or 1, result[1] or guess, result[2] or guess
    size = channels * filters

    def cost(side: int) -> float:
        if not side:
            return 9 * size * (images * height * width + _WEIGHT_COST)
        tiles = images * math.ceil(height / side) * math.ceil(width / side)
        transforms = tiles * (channels + filters) * _TRANSFORM_COST
        return (side + 2) ** 2 * (size * (tiles + weight_cost) + transforms)

    return min((0, 2, 4), key=cost)
