"""The primitives and dtypes that the native kernels take."""

from __future__ import annotations

from graphrt.ir.dtypes import (
    FLOAT,
    FLOAT8,
    HALF,
    NUMERIC,
    REAL,
    bool_,
    float32,
    float64,
    int8,
    int32,
    int64,
    uint8,
)
from graphrt.lowering.primitives import (
    Attention,
    Chain,
    Contract,
    Fourier,
    Map,
    Normalize,
    Primitive,
    Reduce,
    Resample,
    Segments,
    Sort,
    Window,
)
from graphrt.lowering.target import Target


class _Cpu(Target):
    def takes(self, primitive: Primitive) -> bool:
        if isinstance(primitive, Window) and primitive.channels_first:
            return False
        if isinstance(primitive, Segments) and primitive.dtype not in FLOAT:
            is_exact = primitive.operation != "mean" and primitive.weights is None
            is_counted = is_exact and primitive.dtype in (int32, int64)
            return (is_counted or primitive.operation == "assign") and super().takes(primitive)
        return super().takes(primitive)


CPU = _Cpu(
    {
        Map: (*NUMERIC, bool_),
        Reduce: (*FLOAT, int32, int64, bool_),
        Segments: (*NUMERIC, bool_),
        Sort: REAL,
        Normalize: FLOAT,
        Contract: (*FLOAT, int32, int64),
        Window: FLOAT,
        Chain: (float32,),
        Resample: (*REAL, bool_),
        Attention: FLOAT,
        Fourier: (float32, float64),
    },
    only_cast=FLOAT8,
    reduces_maps=True,
    widening_products=[
        *((a, b, int32) for a in (int8, uint8) for b in (int8, uint8)),
        *((half, half, float32) for half in HALF),
    ],
)
