"""Chooses and sets up the kernel of a convolution."""

from __future__ import annotations

import math
from typing import Any

from graphrt.backends.cpu.native._weights import prepared, spec_of
from graphrt.errors import InvalidArgumentError
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.shape import UNKNOWN
from graphrt.ir.values import Array
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products.epilogues import EpilogueSpec
from graphrt.kernels.products.gemm import Weights, pack_weights
from graphrt.kernels.windows.convolution import Convolution, TransposedConvolution
from graphrt.kernels.windows.depthwise import Depthwise, copy_filter
from graphrt.kernels.windows.separable import Pointwise, Separable
from graphrt.kernels.windows.winograd import ChangingWinograd, Filter, Winograd
from graphrt.lowering.epilogues import Epilogue

Axes = list[tuple[int, int, tuple[int, int] | None]]  # see FilterKernel

# Costs in multiply-adds, for the choice among a 3x3 filter's algorithms.
_WEIGHT_COST = 12  # reading one weight from memory
_CHANGING_WEIGHT_COST = 60  # transforming one first
_TRANSFORM_COST = 24  # transforming one channel of a tile, for each position
_LARGE_IMAGE = 32  # the size assumed of an unknown side, where the filter is small
_SMALL_FILTER = 128 * 128


def convolution_kernel(epilogue: Epilogue, spec: EpilogueSpec) -> Kernel | None:
    op, weights = epilogue.product, epilogue.weights()
    axes = axes_of(op)
    shape = None if weights is None else weights.shape.concrete
    if axes is None or (shape is not None and (len(shape) != 4 or 0 in shape)):
        return None
    if weights is None and (kernel := _changing_winograd(op, axes, spec)):
        return kernel
    if op.type == "Conv2DBackpropInput":
        rows = None if weights is None else prepared(weights, "transposed", _pack_transposed)
        return TransposedConvolution(axes, spec, shape, rows)
    is_grouped = op.type == "Conv2D" and _is_depthwise(op, axes)
    if is_grouped or op.type == "DepthwiseConv2dNative":
        copy = None if weights is None else prepared(weights, "depthwise", copy_filter)
        return Depthwise(axes, spec, shape, copy, is_grouped)
    if weights is None or shape is None:
        return Convolution(axes, spec)
    if _groups(op) == 1 and (side := _winograd_side(op, axes, shape, _WEIGHT_COST)):
        transformed = prepared(weights, ("winograd", side), lambda array: Filter(array, side))
        if transformed.is_even:
            return Winograd(axes, spec, shape, transformed, side)
    if shape[3] % _groups(op):
        return None
    return Convolution(axes, spec, shape, _packed_filter(weights, _groups(op), axes[1][1]))


def separable_kernel(stages: list[Epilogue]) -> Kernel | None:
    """For a depthwise convolution with a 1x1 convolution before it, after it, or both."""
    at = [stage.product.type for stage in stages].index("DepthwiseConv2dNative")
    axes, weights = axes_of(stages[at].product), stages[at].product.inputs[1]
    if axes is None:
        return None
    expand, project = (
        Pointwise(_packed_filter(side[0].product.inputs[1], 1, 1), spec_of(side[0]))
        if side
        else None
        for side in (stages[:at], stages[at + 1 :])
    )
    shape, copy = weights.shape.concrete, prepared(weights, "depthwise", copy_filter)
    return Separable(axes, spec_of(stages[at]), shape, copy, expand, project)


def axes_of(op: Operation) -> Axes | None:
    """None if the node's attributes are not valid."""
    declared: Any = op.declared
    try:
        window = declared.window(UNKNOWN)
    except InvalidArgumentError:
        return None
    return [(axis.stride, axis.dilation, axis.explicit) for axis in window.axes]


def _packed_filter(weights: Tensor, groups: int, dilation: int) -> Weights:
    def pack(array: Array) -> Weights:
        _, across, depth, filters = array.shape
        run_length = depth * across if groups == dilation == 1 else depth
        return pack_weights(array.reshape(-1, groups, filters // groups).swapaxes(0, 1), run_length)

    return prepared(weights, ("filter", groups), pack)


def _pack_transposed(array: Array) -> Weights:
    down, _, _, filters = array.shape
    return pack_weights(array.reshape(down, -1, filters).swapaxes(1, 2), filters)


def _groups(op: Operation) -> int:
    """1 if it is not known."""
    image, weights = (tensor.shape for tensor in op.inputs)
    channels, depth = (image[3], weights[2]) if image.rank == weights.rank == 4 else (None, None)
    return max(channels // depth, 1) if channels and depth else 1


def _is_depthwise(op: Operation, axes: Axes) -> bool:
    """Whether each channel of a Conv2D's result reads just one, and the depthwise kernel suits."""
    weights = op.inputs[1].shape
    if weights.rank != 4 or weights[2] != 1:
        return False
    return _groups(op) > 1 or (weights[3] == 1 and axes[1][0] == 1)


def _changing_winograd(op: Operation, axes: Axes, spec: EpilogueSpec) -> Kernel | None:
    """For a filter of which only the shape is known, as in training."""
    weights, is_backward = op.inputs[1].shape, op.type == "Conv2DBackpropInput"
    if weights.rank != 4 or not all(weights.dims or ()) or op.type == "DepthwiseConv2dNative":
        return None
    shape = weights.concrete or ()
    image = (op.outputs if is_backward else op.inputs)[0].shape
    if image.rank != 4 or image[3] != shape[2]:
        return None
    if is_backward:
        paddings = [given and (2 - given[0], 2 - given[1]) for _, _, given in axes]
        if op.inputs[0].shape.dims != (4,) or any(given and min(given) < 0 for given in paddings):
            return None
        axes = [(*axis[:2], padding) for axis, padding in zip(axes, paddings, strict=True)]
        shape = (*shape[:2], shape[3], shape[2])
    side = _winograd_side(op, axes, shape, _CHANGING_WEIGHT_COST)
    return ChangingWinograd(axes, spec, shape, side, is_backward) if side else None


def _winograd_side(op: Operation, axes: Axes, shape: tuple[int, ...], weight_cost: int) -> int:
    """The side of the tile that is likely to be quickest, or 0 for the direct way."""
    down, across, channels, filters = shape
    is_dense = all(stride == dilation == 1 for stride, dilation, _ in axes)
    if (down, across) != (3, 3) or not is_dense:
        return 0
    guess = _LARGE_IMAGE if channels * filters <= _SMALL_FILTER else _LARGE_IMAGE // 4
    result = op.outputs[0].shape
    images, height, width = result[0] or 1, result[1] or guess, result[2] or guess
    size = channels * filters

    def cost(side: int) -> float:
        if not side:
            return 9 * size * (images * height * width + _WEIGHT_COST)
        tiles = images * math.ceil(height / side) * math.ceil(width / side)
        transforms = tiles * (channels + filters) * _TRANSFORM_COST
        return (side + 2) ** 2 * (size * (tiles + weight_cost) + transforms)

    return min((0, 2, 4), key=cost)
