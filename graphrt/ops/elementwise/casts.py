"""Conversion between dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.errors import UnimplementedError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import with_known_elements

_CASTABLE = (*dtypes.NUMERIC, *dtypes.FLOAT8, *dtypes.QUANTIZED, dtypes.bool_)


@op("Cast", inputs="x: SrcT", outputs="y: DstT")
class Cast:
    """x as another dtype. Floats lose their fraction, and complex numbers their imaginary part."""

    fails_on = traits.NOTHING
    elementwise = traits.BROADCAST

    SrcT: DType
    DstT: DType
    Truncate: bool = False

    @property
    def _truncates(self) -> bool:
        return self.Truncate and self.SrcT.kind in "fc" and self.DstT.kind in "fc"

    def shape(self, x: Known) -> Shape | Known:
        if self.SrcT is not self.DstT and not (self.SrcT in _CASTABLE and self.DstT in _CASTABLE):
            raise UnimplementedError(
                f"there is no cast from {self.SrcT} to {self.DstT}.",
                "for strings, use StringToNumber or AsString.",
            )
        return with_known_elements(self, [x], self.DstT, x.shape)

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        source, target = self.SrcT, self.DstT
        if source is target:
            return x
        if source.is_complex and not target.is_complex:
            x = x.real
        if source in (*dtypes.HALF, *dtypes.FLOAT8):
            x = x.astype(np.float32)
        if self._truncates:
            x = _truncate(xp, x, fraction_bits(target))
        if target in dtypes.HALF:
            x = x.astype(np.float32, copy=False)  # TensorFlow rounds twice as well
        if target is dtypes.uint32 and source in dtypes.INEXACT:
            x = x.astype(np.int64)  # out of range, NumPy's own answer depends on the position
        return x.astype(target.numpy, copy=False)

    def formula(self, xp: ArrayModule, x: Any) -> Any:
        # A formula would go by way of float32, and so round twice where TensorFlow does not.
        is_direct = self.DstT in dtypes.FLOAT8 and self.SrcT in (dtypes.float64, dtypes.complex128)
        is_quantized = "q" in (self.SrcT.kind, self.DstT.kind)
        return None if self._truncates or is_direct or is_quantized else x.astype(self.DstT)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return forward.cast(grad, self.SrcT)


def fraction_bits(dtype: DType) -> int:
    return int(dtypes.number_range(dtype.numpy).nmant)


def _truncate(xp: ArrayModule, x: Array, kept_bits: int) -> Array:
    """`x` with the rest of its fraction cleared, so that narrowing it does not round."""
    layout = np.finfo(x.dtype)
    dropped = max(layout.nmant - kept_bits, 0)
    parts = xp.ascontiguousarray(x).view(layout.dtype)
    cleared = (parts.view(f"u{parts.itemsize}") >> dropped << dropped).view(layout.dtype)
    return xp.where(xp.isnan(parts), parts, cleared).view(x.dtype).reshape(x.shape)
