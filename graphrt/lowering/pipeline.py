"""The passes of a plan, in order, each with the ops that it starts from."""

from __future__ import annotations

from graphrt.ir.graph import Operation
from graphrt.ir.traits import MATRIX, Traits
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
# How the names begin of the ops that decompositions.py spells out.
_DECOMPOSED = (
    "LRN", "AdjustContrast", "FakeQuant", "EuclideanNorm", "MirrorPadGrad", "SpaceToBatch",
    "BatchToSpace",
)  # fmt: skip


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
        Deferred(
            {"lowering.decompositions.decompositions": _may_lack_kernel}, lambda make: make(target)
        ),
        Deferred(
            {"lowering.signals.complex_rules": _may_be_linear},
            lambda rules: Rules("complex_numbers", rules(target)),
            {"lowering.signals.complex_rules": _needs_parts},
        ),
        Deferred({"lowering.strides.MoveStrides": of_type("Conv2D")}),
        Deferred(
            {"lowering.score_shapes.FreeScores": of_type("Softmax")},
            closer={"lowering.score_shapes.FreeScores": _gives_weights},
        ),
        Deferred(_REORDERING, lambda *rules: Rules("reordering", rules)),
        Deferred(
            FUSIONS,
            lambda *fusions: Rules("fusions", [make(target) for make in fusions]),
            {"lowering.attention.attention": _gives_weights},
        ),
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


def _needs_parts(op: Operation) -> bool:
    is_linear = _may_be_linear(op.traits) and bool(op.inputs)
    return is_linear and (op.inputs[0].dtype.is_complex or op.type == "ConjugateTranspose")


def _gives_weights(op: Operation) -> bool:
    """Whether it is a Softmax that does more than end a classifier."""
    users = op.outputs[0].consumers() if op.type == "Softmax" else ()
    return any(not user.traits.passes_on or any(t.uses for t in user.outputs) for user in users)


def _may_lack_kernel(op: type[Traits]) -> bool:
    return bool(op.reduction_operation) or op.__name__.startswith(_DECOMPOSED)
