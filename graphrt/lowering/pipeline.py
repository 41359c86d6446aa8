"""The lowering passes, in order."""

from __future__ import annotations

from graphrt.lowering.attention import FuseAttention
from graphrt.lowering.dilations import DilateDepthwise
from graphrt.lowering.elementwise import FuseElementwise
from graphrt.lowering.normalization import FuseNormalizations
from graphrt.lowering.products import FuseProducts
from graphrt.lowering.views import reshape_for_transpose
from graphrt.optimizers.passes.prune import Prune
from graphrt.optimizers.pipeline import Pass, Pipeline


def lowering_pipeline() -> Pipeline:
    """Each pass runs once, and takes nodes away from those after it."""
    passes: list[Pass] = [
        DilateDepthwise(),
        FuseNormalizations(),
        FuseAttention(),
        FuseProducts(),
        reshape_for_transpose,
        FuseElementwise(),
        Prune(),
    ]
    return Pipeline(passes, repeat=False)
