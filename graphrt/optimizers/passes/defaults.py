"""The built-in passes that run by default, in order, and the optional ones."""

from __future__ import annotations

from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.passes.arithmetic import ARITHMETIC
from graphrt.optimizers.passes.common_subexpressions import CommonSubexpressions
from graphrt.optimizers.passes.constant_branches import ConstantBranches
from graphrt.optimizers.passes.dependencies import Dependencies
from graphrt.optimizers.passes.dilations import DILATIONS
from graphrt.optimizers.passes.fold_constants import FoldConstants
from graphrt.optimizers.passes.fold_scales import FOLD_SCALES
from graphrt.optimizers.passes.inline_functions import InlineFunctions
from graphrt.optimizers.passes.layout import LAYOUT
from graphrt.optimizers.passes.loop_invariants import LoopInvariants
from graphrt.optimizers.passes.loop_variables import LoopVariables
from graphrt.optimizers.passes.prune import Prune
from graphrt.optimizers.passes.remap import REMAP
from graphrt.optimizers.passes.reshapes import RESHAPES


def default_passes() -> list[Pass]:
    return [
        Prune(),
        InlineFunctions(),
        Dependencies(),
        FoldConstants(),
        ConstantBranches(),
        CommonSubexpressions(),
        ARITHMETIC,
        RESHAPES,
        DILATIONS,
        LAYOUT,
        REMAP,
        FOLD_SCALES,
        LoopVariables(),
        LoopInvariants(),
    ]


def optional_passes() -> list[Pass]:
    from graphrt.optimizers.passes.inexact_algebra import INEXACT_ALGEBRA
    from graphrt.optimizers.passes.strip_debug import StripDebug

    return [StripDebug(), INEXACT_ALGEBRA]
