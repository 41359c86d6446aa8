"""Kernels for reductions, softmax and layer norm."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native_primitive
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.scalars import Term, cast, computed_dtype
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import Map, Normalize, Operand, Reduce


@native_primitive(Reduce)
def _reduce(reduction: Reduce) -> Kernel | None:
    from graphrt.kernels.reducing.reductions import Position, Reduction

    operation, stored, axes_dtype, result_dtype, keeps_dims, source, axes_input = reduction
    dtype = computed_dtype(stored)
    if dtype is not stored:
        source = source or _reading(stored)
        source = source._replace(results=(cast(source.results[0], dtype),))
    kernel = None
    if source:
        from graphrt.backends.cpu.native.elementwise import map_kernel

        if (kernel := map_kernel(source)) is None:
            return None
    if operation in ("sum", "mean"):
        total = dtypes.float64 if dtype.is_floating else dtypes.int64
        return Reduction("sum", dtype, total, keeps_dims, operation == "mean", kernel, axes_input)
    if operation not in ("argmax", "argmin"):
        return Reduction(operation, dtype, dtype, keeps_dims, False, kernel, axes_input)
    are_indices = axes_dtype in dtypes.INDEX and result_dtype in dtypes.INDEX
    return Position(operation, dtype, kernel, axes_input) if are_indices else None


def _reading(dtype: DType) -> Map:
    """Gives input 0 as it is."""
    term, shape = Term("operand", dtype, payload=0), frozenset([0])
    return Map((Operand(0, dtype),), (term,), (shape,), (), True, frozenset([dtype]), frozenset())


@native_primitive(Normalize)
def _normalize(rows: Normalize) -> Kernel | None:
    from graphrt.kernels.reducing.normalization import LayerNorm, Softmax

    if rows.scale is None or rows.offset is None:
        return Softmax(rows.dtype, rows.operation == "log_softmax")
    if not rows.scale.size:
        return None
    scale, offset = (x.astype(computed_dtype(rows.dtype).numpy) for x in (rows.scale, rows.offset))
    return LayerNorm(rows.dtype, scale, offset, rows.epsilon, rows.operation == "layer_norm")
