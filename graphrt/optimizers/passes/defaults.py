"""The built-in passes that run by default, in order, and the optional ones."""

from __future__ import annotations

from graphrt.ir.traits import CALL, SWITCH
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.deferred import Deferred, Need, always, of_type

_DEFAULTS: dict[str, Need] = {
    "prune.Prune": always,
    "inline_functions.InlineFunctions": lambda op: op.control_flow == CALL,
    "dependencies.Dependencies": always,
    "fold_constants.FoldConstants": always,
    "constant_branches.ConstantBranches": lambda op: op.control_flow or op.dataflow == SWITCH,
    "common_subexpressions.CommonSubexpressions": always,
    "arithmetic.ARITHMETIC": always,
    "reshapes.RESHAPES": lambda op: (
        op.moves_data
        or op.view_operation
        or op.reduction_operation
        or op.__name__ in ("AddN", "EnsureShape")
    ),
    "dilations.DILATIONS": of_type("BatchToSpaceND"),
    "layout.LAYOUT": lambda op: (
        op.family == "Transpose"
        or op.is_layout_sensitive
        or (hasattr(op, "data_format") and not op.elementwise)
    ),
    "remap.REMAP": of_type("Pad", "PadV2", "Max"),
    "fold_scales.FOLD_SCALES": lambda op: op.is_contraction or op.window_operation,
    "loop_variables.LoopVariables": lambda op: op.control_flow,
    "loop_invariants.LoopInvariants": lambda op: op.control_flow,
}


def deferred_passes() -> list[Deferred]:
    return [Deferred({f"optimizers.passes.{path}": need}) for path, need in _DEFAULTS.items()]


def default_passes() -> list[Pass]:
    return [step.whole() for step in deferred_passes()]


def optional_passes() -> list[Pass]:
    from graphrt.optimizers.passes.inexact_algebra import INEXACT_ALGEBRA
    from graphrt.optimizers.passes.strip_debug import StripDebug

    return [StripDebug(), INEXACT_ALGEBRA]
