"""Kernels for reductions, running totals, softmax and layer norm."""

from __future__ import annotations

from graphrt.backends.cpu.selection import Native, native
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.reducing.normalization import LayerNorm, Softmax
from graphrt.kernels.reducing.reductions import Position, Reduction, Scan

_NUMBERS = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64)
_OPERATIONS = {"Mean": "sum", "All": "min", "Any": "max"}


@native("Sum", "Mean", "Prod", "Max", "Min", "All", "Any")
def _reduction(op: Operation) -> Kernel | None:
    dtype = op.inputs[0].dtype
    if dtype not in (*_NUMBERS, dtypes.bool_):
        return None
    operation = _OPERATIONS.get(op.type, op.type.lower())
    return Reduction(operation, dtype, op.attrs["keep_dims"], op.type == "Mean")


@native("ArgMax", "ArgMin")
def _position(op: Operation) -> Kernel | None:
    x, axis = op.inputs
    are_indices = axis.dtype in dtypes.INDEX and op.outputs[0].dtype in dtypes.INDEX
    is_served = are_indices and x.dtype in (*_NUMBERS, dtypes.bool_)
    return Position(op.type.lower(), x.dtype) if is_served else None


@native("Cumsum", "Cumprod")
def _scan(op: Operation) -> Kernel | None:
    dtype, operation = op.inputs[0].dtype, "exclusive_" * op.attrs["exclusive"] + op.type.lower()
    return Scan(operation, dtype, op.attrs["reverse"]) if dtype in _NUMBERS else None


@native("Softmax", "LogSoftmax")
def _softmax(op: Operation) -> Native | None:
    if op.inputs[0].dtype is not dtypes.float32:
        return None
    return Native(Softmax(op.type == "LogSoftmax"), op.inputs[:1])


@native("_Fused:layer_norm")
def _layer_norm(op: Operation) -> Kernel | None:
    if op.attrs["_scale"].size == 0:
        return None
    return LayerNorm(*(op.attrs[f"_{n}"] for n in ("scale", "offset", "epsilon", "is_centered")))
