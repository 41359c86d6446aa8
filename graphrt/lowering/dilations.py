"""Finds dilated depthwise convolutions, which TensorFlow cannot run on a CPU."""

from __future__ import annotations

from graphrt.optimizers.item import Item
from graphrt.optimizers.passes.dilations import dilate, spelled_out_dilation
from graphrt.optimizers.passes.fold_scales import FOLD_SCALES
from graphrt.optimizers.pipeline import Pass
from graphrt.optimizers.rules import rule

_DILATE = rule(spelled_out_dilation("DepthwiseConv2dNative"), portable=False)(dilate)


class DilateDepthwise(Pass):
    """Also folds in the batch norms that BatchToSpaceND had kept from the weights."""

    name = "dilate_depthwise"
    portable = False
    counts_own_rewrites = True

    def run(self, item: Item) -> bool:
        changed = _DILATE.run(item)
        if changed:
            FOLD_SCALES.run(item)
        return changed
