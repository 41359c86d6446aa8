"""Kernels for reductions, softmax and layer norm."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native_primitive
from graphrt.ir import dtypes
from graphrt.ir.scalars import computed_dtype
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.reducing.normalization import LayerNorm, Softmax
from graphrt.kernels.reducing.reductions import Position, Reduction
from graphrt.lowering.primitives import Normalize, Reduce


@native_primitive(Reduce)
def _reduce(reduction: Reduce) -> Kernel | None:
    operation, dtype, axes_dtype, result_dtype, keeps_dims = reduction
    if operation in ("sum", "mean"):
        total = dtypes.float64 if dtype.is_floating else dtypes.int64
        return Reduction("sum", dtype, total, keeps_dims, operation == "mean")
    if operation not in ("argmax", "argmin"):
        return Reduction(operation, dtype, computed_dtype(dtype), keeps_dims, False)
    are_indices = axes_dtype in dtypes.INDEX and result_dtype in dtypes.INDEX
    return Position(operation, dtype) if are_indices else None


@native_primitive(Normalize)
def _normalize(rows: Normalize) -> Kernel | None:
    if rows.scale is None or rows.offset is None:
        return Softmax(rows.dtype, rows.operation == "log_softmax")
    if not rows.scale.size:
        return None
    scale, offset = (x.astype(computed_dtype(rows.dtype).numpy) for x in (rows.scale, rows.offset))
    return LayerNorm(rows.dtype, scale, offset, rows.epsilon, rows.operation == "layer_norm")
