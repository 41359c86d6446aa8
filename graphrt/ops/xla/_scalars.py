"""Elementwise operations, with XLA's answers where TensorFlow has others or none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ops.elementwise.casts import fraction_bits
from graphrt.ops.xla._shapes import cast, constant, only_value

_SIGNED = {dtype.itemsize: dtype for dtype in dtypes.SIGNED}
_UNSIGNED = {dtype.itemsize: dtype for dtype in dtypes.UNSIGNED}
_COMPARISONS = {
    "EQ": "Equal", "NE": "NotEqual", "GE": "GreaterEqual", "GT": "Greater", "LE": "LessEqual",
    "LT": "Less",
}  # fmt: skip


def convert(x: Tensor, dtype: DType) -> Tensor:
    """Floats become integers by saturating, with 0 for NaN."""
    if x.dtype.is_complex and not dtype.is_complex and dtype is not dtypes.bool_:
        x = real(x)
    if not (x.dtype.is_floating and dtype.is_integer):
        return cast(x, dtype)
    x = x if x.dtype.itemsize >= 4 else cast(x, dtypes.float32)
    bounds = np.iinfo(dtype.numpy)
    beyond = float(bounds.max + 1)
    inside = ops.SelectV2(x < beyond, ops.Maximum(x, float(bounds.min)), 0.0)
    return ops.SelectV2(x >= beyond, constant(bounds.max, dtype), cast(inside, dtype))


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    is_alike = x.dtype.is_integer and dtype.is_integer and x.dtype.itemsize == dtype.itemsize
    return cast(x, dtype) if is_alike or x.dtype is dtype else ops.Bitcast(x, type=dtype)


def ordered(x: Tensor) -> Tensor:
    """Signed integers in the total order of `x`: -NaN, -inf ... -0, 0 ... inf, NaN."""
    if x.dtype is dtypes.bool_:
        return cast(x, dtypes.int32)
    bits = bitcast(x, _SIGNED[x.dtype.itemsize])
    if x.dtype.is_floating:
        return _flip_negatives(bits)
    return bits ^ constant(np.iinfo(bits.dtype.numpy).min, bits.dtype) if x.dtype.kind == "u" else x


def from_ordered(key: Tensor, dtype: DType) -> Tensor:
    """Undoes `ordered`, for a float."""
    return bitcast(_flip_negatives(key), dtype)


def _flip_negatives(bits: Tensor) -> Tensor:
    most = constant(np.iinfo(bits.dtype.numpy).max, bits.dtype)
    return bits ^ (ops.RightShift(bits, 8 * bits.dtype.itemsize - 1) & most)


def compare(x: Tensor, y: Tensor, direction: str, is_total: bool = False) -> Tensor:
    is_order = direction not in ("EQ", "NE")
    if (is_total and x.dtype.is_floating) or (is_order and x.dtype is dtypes.bool_):
        x, y = ordered(x), ordered(y)
    return call(_COMPARISONS[direction], x, y)


def real(x: Tensor) -> Tensor:
    return ops.Real(x, Tout=dtypes.PART_OF[x.dtype]) if x.dtype.is_complex else x


def _imag(x: Tensor) -> Tensor:
    return ops.Imag(x, Tout=dtypes.PART_OF[x.dtype]) if x.dtype.is_complex else ops.ZerosLike(x)


def _complex(x: Tensor, y: Tensor) -> Tensor:
    return ops.Complex(x, y, Tout=dtypes.complex128 if x.dtype.itemsize == 8 else dtypes.complex64)


def _unless_zero(y: Tensor, compute: Callable[[Tensor], Tensor], otherwise: Any) -> Tensor:
    if only_value(y):
        return compute(y)
    is_zero = ops.Equal(y, 0)
    return ops.SelectV2(is_zero, otherwise, compute(ops.SelectV2(is_zero, constant(1, y.dtype), y)))


def _divide(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_integer:
        return _unless_zero(y, lambda safe: ops.TruncateDiv(x, safe), constant(-1, x.dtype))
    op, count = x.op, only_value(y)
    if count is not None and op.type == "Sum" and op.inputs[1].known.value is not None:
        sizes = [op.inputs[0].shape[axis] for axis in op.inputs[1].known.value.flat]
        if None not in sizes and count == np.prod(sizes) != 0:  # type: ignore[arg-type]
            return ops.Mean(op.inputs[0], op.inputs[1], keep_dims=op.attrs["keep_dims"])
    is_pool = op.type == "Mul" and op.inputs[0].op.traits.window_operation == "average"
    if count is not None and is_pool and only_value(op.inputs[1]) == count:
        return op.inputs[0]
    return ops.RealDiv(x, y)


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_integer:
        return _unless_zero(y, lambda safe: x - ops.TruncateDiv(x, safe) * safe, x)
    return ops.TruncateMod(x, y)


def _power(x: Tensor, y: Tensor) -> Tensor:
    if not x.dtype.is_integer:
        return ops.Pow(x, y)
    base, exponent = cast(x, dtypes.int64), cast(y, dtypes.int64)
    inverse = ops.SelectV2(ops.Equal(abs(base), 1), ops.Pow(base, exponent & 1), 0)
    return cast(
        ops.SelectV2(exponent < 0, inverse, ops.Pow(base, ops.Maximum(exponent, 0))), x.dtype
    )


def _shift(op_type: str, kinds: dict[int, DType] | None) -> Callable[[Tensor, Tensor], Tensor]:
    """Its amount counts as unsigned, and may move all bits out."""

    def shift(x: Tensor, y: Tensor) -> Tensor:
        dtype, width = kinds[x.dtype.itemsize] if kinds else x.dtype, 8 * x.dtype.itemsize
        if (amount := only_value(y)) is not None and 0 <= amount < width:
            return cast(call(op_type, cast(x, dtype), constant(amount, dtype)), x.dtype)
        is_within = (y >= 0) & (y < width)
        places = cast(ops.SelectV2(is_within, y, width - 1), dtype)
        moved = cast(call(op_type, cast(x, dtype), places), x.dtype)
        return moved if kinds is _SIGNED else ops.SelectV2(is_within, moved, 0)

    return shift


def _count_ones(x: Tensor) -> Tensor:
    return cast(ops.PopulationCount(x), x.dtype)


def _leading_zeros(x: Tensor) -> Tensor:
    for step in range((8 * x.dtype.itemsize).bit_length() - 1):
        x = x | ops.RightShift(x, 1 << step)
    return _count_ones(~x)


def _sign(x: Tensor) -> Tensor:
    if x.dtype.kind == "u":
        return ops.Minimum(x, 1)
    return ops.SelectV2(ops.Equal(x, 0), x, ops.Sign(x)) if x.dtype.is_floating else ops.Sign(x)


def _round_away(x: Tensor) -> Tensor:
    whole = ops.Floor(abs(x))
    return _sign(x) * ops.SelectV2(abs(x) - whole >= 0.5, whole + 1.0, whole)


def _cube_root(x: Tensor) -> Tensor:
    wide = cast(x, dtypes.float64)
    return cast(_sign(wide) * ops.Pow(abs(wide), 1 / 3), x.dtype)


def _maximum(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype is dtypes.bool_:
        return x | y
    x, y = (y, x) if only_value(x) is not None else (x, y)
    if x.dtype.is_floating and only_value(y) in (0, -np.inf):
        return ops.Relu(x) if only_value(y) == 0 else x
    return ops.Maximum(x, y)


def _negate(x: Tensor) -> Tensor:
    return 0 - x if x.dtype.kind == "u" else -x


def reduce_precision(x: Tensor, exponent_bits: int, mantissa_bits: int) -> Tensor:
    """Rounds to nearest even; what the exponent cannot hold becomes infinity or zero."""
    width, fraction = 8 * x.dtype.itemsize, fraction_bits(x.dtype)
    bits, own_exponent = bitcast(x, _SIGNED[x.dtype.itemsize]), width - 1 - fraction
    if (dropped := fraction - mantissa_bits) > 0:
        bits = (bits + (ops.RightShift(bits, dropped) & 1) + ((1 << dropped - 1) - 1)) & -(
            1 << dropped
        )
    if exponent_bits < own_exponent:
        field, zero = ((1 << own_exponent) - 1) << fraction, bits & -(1 << width - 1)
        bias, reach = (1 << own_exponent - 1) - 1, (1 << exponent_bits - 1) - 1
        exponent = bits & field
        bits = ops.SelectV2(exponent > (bias + reach) << fraction, zero | field, bits)
        bits = ops.SelectV2(exponent <= (bias - reach) << fraction, zero, bits)
    return ops.SelectV2(ops.IsNan(x), x, bitcast(bits, x.dtype))


def _plain(op_type: str, for_bool: str | None = None) -> Callable[..., Tensor]:
    return lambda *xs: call(for_bool if for_bool and xs[0].dtype is dtypes.bool_ else op_type, *xs)


_PLAIN = {
    "atan2": "Atan2", "ceil": "Ceil", "cosine": "Cos", "exponential": "Exp",
    "exponential_minus_one": "Expm1", "floor": "Floor", "is_finite": "IsFinite", "log": "Log",
    "log_plus_one": "Log1p", "logistic": "Sigmoid", "round_nearest_even": "Rint", "rsqrt": "Rsqrt",
    "sine": "Sin", "sqrt": "Sqrt", "subtract": "Sub", "tan": "Tan",
    "tanh": "Tanh",
}  # fmt: skip
# By StableHLO's names: those that have no attribute, and whose result's dtype follows.
ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    **{name: _plain(op_type) for name, op_type in _PLAIN.items()},
    "abs": lambda x: x if x.dtype.kind == "u" else abs(x),
    "add": _plain("AddV2", "LogicalOr"),
    "and": _plain("BitwiseAnd", "LogicalAnd"),
    "cbrt": _cube_root,
    "clamp": lambda low, x, high: ops.Minimum(ops.Maximum(x, low), high),
    "complex": _complex,
    "count_leading_zeros": _leading_zeros,
    "divide": _divide,
    "imag": _imag,
    "maximum": _maximum,
    "minimum": _plain("Minimum", "LogicalAnd"),
    "multiply": _plain("Mul", "LogicalAnd"),
    "negate": _negate,
    "not": _plain("Invert", "LogicalNot"),
    "or": _plain("BitwiseOr", "LogicalOr"),
    "popcnt": _count_ones,
    "power": _power,
    "real": real,
    "remainder": _remainder,
    "round_nearest_afz": _round_away,
    "shift_left": _shift("LeftShift", None),
    "shift_right_arithmetic": _shift("RightShift", _SIGNED),
    "shift_right_logical": _shift("RightShift", _UNSIGNED),
    "sign": _sign,
    "xor": _plain("BitwiseXor", "NotEqual"),
}
