"""Native kernels for the ops that find elements by value."""

from __future__ import annotations

import numpy as np

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.reducing import searching


@native("Where")
def _where(op: Operation) -> Kernel | None:
    return searching.Where() if op.inputs[0].dtype is dtypes.bool_ else None


@native("TopKV2")
def _top_k(op: Operation) -> Kernel | None:
    if op.inputs[1].dtype not in dtypes.INDEX or op.outputs[1].dtype not in dtypes.INDEX:
        return None
    dtype = op.inputs[0].dtype
    sign_bit = 0 if dtype in dtypes.UNSIGNED else 1 << 8 * dtype.itemsize - 1
    if dtype.is_integer:
        return searching.TopK(sign_bit, 0)
    return searching.TopK(sign_bit, int(np.array(np.inf, dtype.numpy).view(f"u{dtype.itemsize}")))


@native("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def _non_max_suppression(op: Operation) -> Kernel | None:
    is_served = op.inputs[0].dtype is op.inputs[3].dtype is dtypes.float32
    return searching.NonMaxSuppression() if is_served else None
