"""Lets a float32 kernel serve a node of narrow floats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphrt.backends.cpu.selection import Native
from graphrt.ir import dtypes
from graphrt.kernels.core.base import Kernel

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation, Tensor

NARROW = (dtypes.float16, dtypes.bfloat16)


def widened(kernel: Kernel, op: Operation, inputs: Sequence[Tensor]) -> Native:
    are_narrow = [tensor.dtype in NARROW for tensor in (*inputs, *op.outputs)]
    if not any(are_narrow):
        return Native(kernel, inputs)
    from graphrt.kernels.windows.widening import Widened

    return Native(Widened(kernel, are_narrow), inputs)
