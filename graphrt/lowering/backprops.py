"""Gives the backprops of grouped and depthwise convolutions forms that have quicker kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt import ops
from graphrt.ir.graph import Operation, Tensor
from graphrt.optimizers import pat
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.rules import decline, rule

_GEOMETRY = ("strides", "padding", "explicit_paddings", "data_format", "dilations")
_BY_IMAGE = ("Conv2DBackpropInput", "DepthwiseConv2dNativeBackpropInput")


@rule(pat.op(_BY_IMAGE, pat.any(), pat.any("weights"), pat.any("grad"), bind="node"))
def backprop_as_convolution(node: Node, weights: Tensor, grad: Tensor) -> Tensor:
    """Without strides it is a convolution by the mirrored filter, whose sums stay in registers."""
    op = node.op
    image, dims = op.outputs[0].shape.concrete, weights.shape.concrete
    if not (image and dims and grad.shape.concrete) or 0 in (*image, *grad.shape.concrete):
        raise decline("its shapes may be wrong")
    height, width, depth, filters = dims
    is_depthwise, groups = op.type != _BY_IMAGE[0], image[-1] // depth
    if op.attrs["data_format"] != "NHWC" or set(op.attrs["strides"]) != {1}:
        raise decline("it has strides, or its channels come first")
    if filters > 1 if is_depthwise else groups == 1:
        raise decline("its own kernel serves")
    declared: Any = op.declared
    borders = [
        axis.extent - 1 - amount
        for axis, length in zip(declared.window(weights.shape).axes, image[1:], strict=False)
        for amount in axis.padding(length)
    ]
    if min(borders) < 0:
        raise decline("it is padded by more than a window")
    attrs = _geometry(op)
    attrs.update(padding="EXPLICIT", explicit_paddings=[0, 0, *borders, 0, 0])
    mirrored = ops.ReverseV2(weights, [0, 1])
    if is_depthwise:
        return ops.DepthwiseConv2dNative(grad, mirrored, **attrs)
    by_group = ops.Reshape(mirrored, [height, width, depth, groups, filters // groups])
    swapped = ops.Transpose(by_group, [0, 1, 4, 3, 2])
    return ops.Conv2D(grad, ops.Reshape(swapped, [height, width, -1, image[-1]]), **attrs)


@rule(pat.op(("Conv2DBackpropInput", "Conv2DBackpropFilter"), ..., bind="node"))
def backprop_of_single_channels(node: Node) -> Tensor:
    """A convolution with a group for each channel is a depthwise one."""
    op = node.op
    first, second, grad = op.inputs
    is_by_image = op.type == _BY_IMAGE[0]
    image, weights = (op.outputs[0], second) if is_by_image else (first, op.outputs[0])
    dims, is_plain = weights.shape.concrete, op.attrs["data_format"] == "NHWC"
    channels = image.shape[3] if image.shape.rank == 4 and is_plain else None
    if not (dims and channels and dims[2] == 1 < channels and op.outputs[0].dtype.is_floating):
        raise decline("its groups have several channels")
    sizes = np.array([*dims[:2], channels, dims[3] // channels], np.int32)
    if is_by_image:
        weights = ops.Reshape(weights, sizes)
        return ops.DepthwiseConv2dNativeBackpropInput(first, weights, grad, **_geometry(op))
    found = ops.DepthwiseConv2dNativeBackpropFilter(image, sizes, grad, **_geometry(op))
    return ops.Reshape(found, list(dims))


def _geometry(op: Operation) -> dict[str, Any]:
    return {name: op.attrs[name] for name in _GEOMETRY}
