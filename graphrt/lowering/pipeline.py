"""The passes of a plan, in order, each with the ops that it starts from."""

from __future__ import annotations

from graphrt.ir.traits import MATRIX, Traits
from graphrt.lowering.decompositions import decompositions
from graphrt.lowering.elementwise import FuseElementwise
from graphrt.lowering.target import Target
from graphrt.optimizers.deferred import Deferred, Need, of_type
from graphrt.optimizers.passes.defaults import deferred_passes
from graphrt.optimizers.passes.prune import Prune
from graphrt.optimizers.pipeline import Pass, Pipeline
from graphrt.optimizers.rules import Rules

_is_backprop = of_type(
    "Conv2DBackpropFilter", "Conv2DBackpropInput", "DepthwiseConv2dNativeBackpropInput"
)
FUSIONS: dict[str, Need] = {
    "lowering.normalization.layer_norm": of_type("Rsqrt", "Sqrt"),
    "lowering.normalization.batch_of_one": lambda op: op.normalization == "batch",
    "lowering.attention.attention": of_type("Softmax"),
    "lowering.signals.spectrum": lambda op: op.fourier_transform,
    "lowering.gathers.gathered_segments": lambda op: op.segment_operation,
    "lowering.gathers.gathered_bags": lambda op: op.gathers,
    "lowering.sorts.sorted_values": of_type("TopKV2"),
}
_REORDERING: dict[str, Need] = {
    "lowering.backprops.backprop_as_convolution": _is_backprop,
    "lowering.backprops.backprop_of_single_channels": _is_backprop,
    "lowering.extremes.extreme_first": lambda op: op.reduction_operation in ("max", "min"),
    "lowering.gathers.transpose_dense_matrix": lambda op: op.grouping == MATRIX,
}


def _multiplies(op: type[Traits]) -> bool:
    return bool(op.is_contraction or op.window_operation)


def simplifying_pipeline() -> Pipeline:
    """The default portable passes, and the folding of weights."""
    takes_weights: Need = lambda op: _multiplies(op) or op.control_flow  # noqa: E731
    return Pipeline([*deferred_passes(), Deferred({"lowering.weights.FoldWeights": takes_weights})])


def lowering_pipeline(target: Target) -> Pipeline:
    """Each pass runs once, and takes nodes away from those after it."""
    passes: list[Pass] = [
        Deferred({"lowering.dilations.DilateDepthwise": of_type("BatchToSpaceND")}),
        decompositions(target),
        Deferred(
            {"lowering.signals.complex_rules": _may_be_linear},
            lambda rules: Rules("complex_numbers", rules(target)),
        ),
        Deferred({"lowering.strides.MoveStrides": of_type("Conv2D")}),
        Deferred({"lowering.score_shapes.FreeScores": of_type("Softmax")}),
        Deferred(_REORDERING, lambda *rules: Rules("reordering", rules)),
        Deferred(FUSIONS, lambda *fusions: Rules("fusions", [make(target) for make in fusions])),
        Deferred({"lowering.products.FuseProducts": _multiplies}, lambda make: make(target)),
        Deferred(
            {"lowering.images.FuseImages": lambda op: op.resampling}, lambda make: make(target)
        ),
        Deferred({"lowering.transposes.reshape_for_transpose": of_type("Transpose")}),
        Deferred({"lowering.broadcasts.broadcast_in_place": of_type("BroadcastTo")}),
        FuseElementwise(target),
        Prune(),
    ]
    return Pipeline(passes, repeat=False)


def _may_be_linear(op: type[Traits]) -> bool:
    return bool(op.is_contraction or op.reduction_operation or op.__name__ == "ConjugateTranspose")
