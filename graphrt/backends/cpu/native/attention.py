"""The kernel of Attention."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native_primitive
from graphrt.ir.scalars import computed_dtype
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import Attention, ScoreStep


@native_primitive(Attention)
def _attention(block: Attention) -> Kernel:
    from graphrt.kernels.products import attention  # searches for later families pass through here

    scale, steps = block.scale, block.steps
    if scale != 1 and block.dtype is not computed_dtype(block.dtype):  # the product rounds first
        scale, steps = 1, (ScoreStep("multiply", block.dtype, scale), *steps)
    masks = [step.mask for step in steps if step.mask is not None]
    return attention.Attention(
        block.dtype.number,
        [block.result, block.queries, block.keys, block.values, *masks],
        scale,
        [(s.operation, s.mask is not None, s.dtype.number, s.value) for s in steps],
        block.repeats,
        block.zeroed_fill,
    )
