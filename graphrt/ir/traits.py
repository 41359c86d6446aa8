"""What an op is. Passes, planners and back ends ask `op.traits`, and keep no lists of op types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

# How the shapes of an elementwise op's inputs relate.
BROADCAST = "broadcast"
SAME = "same"
BOUNDS = "bounds"  # the others are scalars, or have the shape of the first
CONDITION = "condition"  # the first is a scalar, has the others' shape, or is one for each row
CHANNELS = "channels"  # the others are vectors along the op's `axis` of the first


class Traits:
    """A declaration overrides those that hold of it. The defaults promise nothing."""

    # Each element of the result follows from one element of each input; this relates their shapes.
    elementwise: ClassVar[str | None] = None
    # `formula(xp, *inputs)` gives that element, for every back end: see ir/scalars.py.
    formula: ClassVar[Callable[..., Any] | None] = None

    # Its outputs are its inputs, as they are.
    passes_on: ClassVar[bool] = False
    # "reshape", "slice", "pad" or "roll": its outputs can be read in place from `viewed_input`.
    view_operation: ClassVar[str | None] = None
    viewed_input: ClassVar[int] = 0

    # It sums products of its inputs, as its `subscripts(ranks)` spell.
    is_contraction: ClassVar[bool] = False
    # Over a sliding window: "convolution", "depthwise", "transposed", "max" or "average".
    window_operation: ClassVar[str | None] = None
    # Over the axes in its second input: "sum", "mean", "prod", "max", "min", "argmax" or "argmin".
    reduction_operation: ClassVar[str | None] = None
    # "softmax" or "log_softmax" along the last axis, or "batch" for each channel.
    normalization: ClassVar[str | None] = None


def traits_of(declaration: type[Traits], is_built_in: bool) -> type[Traits]:
    """A user's op may declare a formula. Its other members mean what the user meant by them."""
    if is_built_in:
        return declaration
    if not callable(declaration.formula):
        return Traits
    return type("Traits", (Traits,), {"elementwise": BROADCAST, "formula": declaration.formula})
