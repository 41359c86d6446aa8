"""The lowering passes, in order."""

from __future__ import annotations

from graphrt.lowering.attention import attention
from graphrt.lowering.decompositions import decompositions
from graphrt.lowering.dilations import DilateDepthwise
from graphrt.lowering.elementwise import FuseElementwise
from graphrt.lowering.extremes import extreme_first
from graphrt.lowering.gathers import gathered_bags, gathered_segments, transpose_dense_matrix
from graphrt.lowering.images import FuseImages
from graphrt.lowering.normalization import batch_of_one, layer_norm
from graphrt.lowering.products import FuseProducts
from graphrt.lowering.score_shapes import FreeScores
from graphrt.lowering.signals import complex_rules, spectrum
from graphrt.lowering.sorts import sorted_values
from graphrt.lowering.strides import MoveStrides
from graphrt.lowering.target import Target
from graphrt.lowering.transposes import reshape_for_transpose
from graphrt.optimizers.passes.prune import Prune
from graphrt.optimizers.pipeline import Pass, Pipeline
from graphrt.optimizers.rules import Rules

FUSIONS = [
    layer_norm,
    batch_of_one,
    attention,
    spectrum,
    gathered_segments,
    gathered_bags,
    sorted_values,
]


def lowering_pipeline(target: Target) -> Pipeline:
    """Each pass runs once, and takes nodes away from those after it."""
    passes: list[Pass] = [
        DilateDepthwise(),
        decompositions(target),
        Rules("complex_numbers", complex_rules(target)),
        MoveStrides(),
        FreeScores(),
        Rules("reordering", [extreme_first, transpose_dense_matrix]),
        Rules("fusions", [for_target(target) for for_target in FUSIONS]),
        FuseProducts(target),
        FuseImages(target),
        reshape_for_transpose,
        FuseElementwise(target),
        Prune(),
    ]
    return Pipeline(passes, repeat=False)
