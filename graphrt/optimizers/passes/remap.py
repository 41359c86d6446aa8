"""Replaces groups of ops by the one ordinary op that does the same."""

from __future__ import annotations

import numpy as np

from graphrt import ops
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.op_classes import CONVOLUTION, DIVIDE
from graphrt.optimizers.passes.facts import like
from graphrt.optimizers.patterns import Node, Pattern
from graphrt.optimizers.rules import Rules, decline, rule

_X = pat.any("x", where=lambda tensor: tensor.dtype.is_floating)
_ZERO_PADDED = pat.either(
    pat.op("Pad", _X, pat.const("amounts")), pat.op("PadV2", _X, pat.const("amounts"), 0.0)
)


def _convolution_of(source: Pattern) -> Pattern:
    attrs = {"data_format": "NHWC", "padding": lambda padding: padding != "SAME"}
    return pat.op(CONVOLUTION, source, pat.any("weights"), bind="conv", **attrs)


def _check_only_spatial(amounts: Array) -> None:
    if amounts[[0, -1]].any():
        raise decline("the batch or the channels are padded")


@rule(_convolution_of(_ZERO_PADDED), shared=True)
def pad_into_convolution(x: Tensor, amounts: Array, weights: Tensor, conv: Node) -> Tensor:
    """A convolution can pad with zeros as it reads."""
    return _padding_convolution(conv, x, weights, amounts)


@rule(_convolution_of(pat.op("ExpandDims", _ZERO_PADDED, pat.const("axis"))))
def pad_into_sequence_convolution(
    x: Tensor, amounts: Array, axis: Array, weights: Tensor, conv: Node
) -> Tensor:
    """The same for sequences, which are convolved as images with one row or column."""
    amounts = np.insert(amounts, axis.item() % 4, 0, axis=0)
    return _padding_convolution(conv, ops.ExpandDims(x, axis), weights, amounts)


def _padding_convolution(conv: Node, x: Tensor, weights: Tensor, amounts: Array) -> Tensor:
    _check_only_spatial(amounts)
    total = amounts.reshape(-1) + np.array(conv.explicit_paddings or 0)
    return like(conv.op, x, weights, padding="EXPLICIT", explicit_paddings=total.tolist())


@rule(pat.op("MaxPool", _ZERO_PADDED, bind="pool", data_format="NHWC", padding="VALID"))
def pad_into_max_pool(x: Tensor, amounts: Array, pool: Node) -> Tensor:
    """Zeros never beat values that a Relu has made, so the pool may skip them."""
    _check_only_spatial(amounts)
    if x.op.type not in ("Relu", "Relu6"):
        raise decline("the input may be negative")
    sizes = x.shape.with_rank(4).as_list()[1:3]
    if not all(sizes) or (amounts.max(axis=1) >= pool.ksize).any() or pool.ksize[-1] != 1:
        raise decline("a window may hold nothing but padding")
    return like(pool.op, x, padding="EXPLICIT", explicit_paddings=amounts.reshape(-1).tolist())


_SHIFTED = pat.op("Sub", _X, pat.op("Max", _X, pat.const("max_axes"), keep_dims=True))
_EXP = pat.op("Exp", _SHIFTED, bind="exp")


@rule(pat.op(DIVIDE, _EXP, pat.op("Sum", _EXP, pat.const("sum_axes"), keep_dims=True)))
def spelled_out_softmax(x: Tensor, max_axes: Array, sum_axes: Array) -> Tensor:
    """exp(x - max(x)), over its sum, along the last axis."""
    last = [[-1], [x.shape.rank - 1]] if x.shape.rank else [[-1]]
    if any(axes.reshape(-1).tolist() not in last for axes in (max_axes, sum_axes)):
        raise decline("it is not along the last axis")
    return ops.Softmax(x)


REMAP = Rules(
    "remap",
    [pad_into_convolution, pad_into_sequence_convolution, pad_into_max_pool, spelled_out_softmax],
)
