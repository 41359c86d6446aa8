"""Finds the dilated convolutions that TensorFlow spells with SpaceToBatchND."""

from __future__ import annotations

from typing import Any

from graphrt import ops
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.passes._sums import difference
from graphrt.optimizers.passes.facts import like
from graphrt.optimizers.patterns import Node, Pattern
from graphrt.optimizers.rules import Rules, decline, rule


def spelled_out_dilation(conv_type: str) -> Pattern:
    """The convolution between SpaceToBatchND and BatchToSpaceND, on images or on sequences."""

    def conv(source: Pattern) -> Pattern:
        plain = {"strides": [1] * 4, "dilations": [1] * 4, "data_format": "NHWC"}
        return pat.op(conv_type, source, pat.any("weights"), bind="conv", padding="VALID", **plain)

    blocks = pat.op("SpaceToBatchND", pat.any("x"), pat.const("block"), pat.any("paddings"))
    rows = conv(pat.op("ExpandDims", blocks, pat.const("axis")))
    result = pat.either(conv(blocks), pat.op("Squeeze", rows, bind="squeeze"))
    return pat.op("BatchToSpaceND", result, pat.const("block"), pat.any("crops"))


def dilate(
    x: Tensor,
    weights: Tensor,
    block: Array,
    paddings: Tensor,
    crops: Tensor,
    conv: Node,
    axis: Array | None,
    squeeze: Node | None,
) -> Tensor:
    """One dilated convolution, padded by what is added before it and not cropped after."""
    spatial_axes = 2 if axis is None else 1
    if block.size != spatial_axes or not paddings.shape == crops.shape == (spatial_axes, 2):
        raise decline("the blocks are not on the convolution's own axes")
    amounts = [difference((paddings, i), (crops, i)) for i in range(2 * block.size)]
    if any(amount is None or amount < 0 for amount in amounts):
        raise decline("the padding that is left after cropping is not a constant")
    if axis is None or squeeze is None:
        return like(conv.op, x, weights, **_geometry(block.tolist(), amounts))
    unit = axis.item() % 4
    if unit not in (1, 2) or [dim % 4 for dim in squeeze.squeeze_dims] != [unit]:
        raise decline("the axis that is put in is not the one taken out")
    (rate,) = block.tolist()
    geometry = ([1, rate], [0, 0, *amounts]) if unit == 1 else ([rate, 1], [*amounts, 0, 0])
    rows = like(conv.op, ops.ExpandDims(x, unit), weights, **_geometry(*geometry))
    return like(squeeze.op, rows)


def _geometry(rates: list[int], amounts: list[Any]) -> dict[str, Any]:
    explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *amounts, 0, 0]}
    return {"dilations": [1, *rates, 1], **(explicit if any(amounts) else {})}


DILATIONS = Rules("dilations", [rule(spelled_out_dilation("Conv2D"), name="dilate_conv")(dilate)])
