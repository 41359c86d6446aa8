"""Elementwise arithmetic on two tensors, which are broadcast against each other."""

from __future__ import annotations

from typing import Any

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import FLOAT, INDEX, INEXACT, NUMERIC, REAL, SIGNED, DType
from graphrt.ir.formulas import apply
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import Elementwise, binary, elementwise, log1p


def _is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def _check_divisor(x: Array, y: Array) -> None:
    if _is_integer(y) and x.size and not y.all():
        raise InvalidArgumentError(
            "an integer is divided by zero.", "keep zeros out of y, or cast both to a float type."
        )


def _add(xp: ArrayModule, x: Array, y: Array) -> Array:
    if x.dtype == object:  # imported only now, since most models have no strings
        from graphrt.kernels.text.strings import text_size
        from graphrt.ops.text.string_arrays import check_text

        check_text(sum(map(text_size, xp.broadcast_arrays(x, y))))
    return x + y


def _remainder(xp: ArrayModule, x: Array, y: Array) -> Array:
    _check_divisor(x, y)
    return xp.fmod(x, y)


def _floor_remainder(xp: ArrayModule, x: Array, y: Array) -> Array:
    remainder = _remainder(xp, x, y)  # unlike `xp.mod`, this leaves a zero the sign of x
    return xp.where((remainder != 0) & ((remainder < 0) != (y < 0)), remainder + y, remainder)


def _divide(xp: ArrayModule, x: Array, y: Array) -> Array:
    return (x - _remainder(xp, x, y)) // y if _is_integer(x) else x / y


def _quotient(xp: ArrayModule, x: Any, y: Any) -> Any:
    return apply("div", x, y) if _is_integer(x) else x / y


def _floor_divide(xp: ArrayModule, x: Array, y: Array) -> Array:
    _check_divisor(x, y)
    return x // y if _is_integer(x) else xp.floor(x / y)


def _truncate_divide(xp: ArrayModule, x: Array, y: Array) -> Array:
    quotient = _divide(xp, x, y)
    return xp.trunc(quotient) if x.dtype.kind == "f" else quotient


def _power(xp: ArrayModule, x: Array, y: Array) -> Array:
    if _is_integer(y) and x.size and (y < 0).any():
        raise InvalidArgumentError(
            "an integer is raised to a negative power.", "cast both inputs to a float type."
        )
    power = xp.power(x, y)
    if x.dtype.kind != "f" or not (y == 0.5).any():
        return power
    # NumPy may take a square root here, which differs from pow at -0 and -inf.
    return xp.where((y == 0.5) & ((x == 0) | xp.isinf(x)), xp.abs(x), power)


def _squared_difference(xp: ArrayModule, x: Array, y: Array) -> Array:
    difference = x - y
    return difference * xp.conj(difference)


def _by_exponent(grad: Value, x: Value, y: Value, z: Value) -> Value:
    has_logarithm = ops.NotEqual(x, 0) if x.dtype.is_complex else x > 0
    return grad * z * ops.Log(ops.SelectV2(has_logarithm, x, 1))


def _by_minuend(grad: Value, x: Value, y: Value, z: Value) -> Value:
    return grad * 2 * Call.conj(x - y)


def _is_nonzero(x: Value) -> Value:
    return ops.Cast(ops.NotEqual(x, 0), DstT=x.dtype)


_ARITHMETIC: dict[str, Any] = {"is_arithmetic": True, "may_keep_subnormals": False}
_OF_SUM = (lambda g, x, y, z: g, lambda g, x, y, z: g)
_OF_QUOTIENT = (lambda g, x, y, z: g / y, lambda g, x, y, z: g * (-z / y))
_OF_REMAINDER = (lambda g, x, y, z: g, lambda g, x, y, z: -g * ops.TruncateDiv(x, y))


binary(
    "Add",
    (*NUMERIC, dtypes.string),
    "x + y; strings are joined.",
    _add,
    *_OF_SUM,
    **_ARITHMETIC,
    right_identity=(-0.0, 0),
)
binary(
    "AddV2",
    NUMERIC,
    "x + y.",
    lambda xp, x, y: x + y,
    *_OF_SUM,
    commutative=True,
    **_ARITHMETIC,
    right_identity=(-0.0, 0),
    family="Add",
)
binary(
    "Sub",
    NUMERIC,
    "x - y.",
    lambda xp, x, y: x - y,
    lambda g, x, y, z: g,
    lambda g, x, y, z: -g,
    **_ARITHMETIC,
    right_identity=(0.0, 0),
)
binary(
    "Mul",
    NUMERIC,
    "x * y.",
    lambda xp, x, y: x * y,
    lambda g, x, y, z: g * y,
    lambda g, x, y, z: g * x,
    commutative=True,
    **_ARITHMETIC,
    right_identity=(1.0, 1),
)
binary(
    "Pow",
    (*INEXACT, *SIGNED),
    "x to the power y.",
    _power,
    lambda g, x, y, z: g * y * x ** (y - 1),
    _by_exponent,
    formula=lambda xp, x, y: x**y,
    right_identity=(1.0, 1),
    fails_on_integers=True,
    is_approximate=True,
)
binary(
    "Maximum",
    REAL,
    "The larger of x and y; NaN if either is.",
    lambda xp, x, y: xp.maximum(x, y),
    lambda g, x, y, z: ops.SelectV2(x >= y, g, 0),
    lambda g, x, y, z: ops.SelectV2(x >= y, 0, g),
)
binary(
    "Minimum",
    REAL,
    "The smaller of x and y; NaN if either is.",
    lambda xp, x, y: xp.minimum(x, y),
    lambda g, x, y, z: ops.SelectV2(x <= y, g, 0),
    lambda g, x, y, z: ops.SelectV2(x <= y, 0, g),
)
binary(
    "SquaredDifference",
    (*INEXACT, *INDEX),
    "|x - y| squared.",
    _squared_difference,
    _by_minuend,
    lambda g, x, y, z: _by_minuend(g, y, x, z),
    commutative=True,
)

binary(
    "Div",
    NUMERIC,
    "x / y; integers round toward zero.",
    _divide,
    *_OF_QUOTIENT,
    formula=_quotient,
    **_ARITHMETIC,
    right_identity=(1.0, 1),
    fails_on_integers=True,
)
binary(
    "RealDiv",
    NUMERIC,
    "x / y.",
    _divide,
    *_OF_QUOTIENT,
    formula=_quotient,
    **_ARITHMETIC,
    family="Div",
    right_identity=(1.0, 1),
    fails_on_integers=True,
)
binary(
    "FloorDiv",
    REAL,
    "x / y, rounded down.",
    _floor_divide,
    differentiable=False,
    formula=lambda xp, x, y: apply("floor_div", x, y) if _is_integer(x) else xp.floor(x / y),
    right_identity=(None, 1),
    fails_on_integers=True,
)
binary(
    "TruncateDiv",
    NUMERIC,
    "x / y, rounded toward zero.",
    _truncate_divide,
    differentiable=False,
    formula=lambda xp, x, y: apply("div", x, y) if _is_integer(x) else xp.trunc(x / y),
    fails_on_integers=True,
)
binary(
    "FloorMod",
    REAL,
    "The remainder of FloorDiv, with the sign of y.",
    _floor_remainder,
    lambda g, x, y, z: g,
    lambda g, x, y, z: -g * (x // y),
    formula="floor_mod",
    fails_on_integers=True,
)
binary(
    "TruncateMod",
    (*FLOAT, *INDEX),
    "The remainder with the sign of x.",
    _remainder,
    *_OF_REMAINDER,
    formula="mod",
    fails_on_integers=True,
)
binary(
    "Mod",
    (*FLOAT, *INDEX),
    "The remainder with the sign of x.",
    _remainder,
    *_OF_REMAINDER,
    formula="mod",
    fails_on_integers=True,
)

binary(
    "DivNoNan",
    INEXACT,
    "x / y, and 0 where y is 0.",
    lambda xp, x, y: xp.where(y == 0, 0, x / y),
    lambda g, x, y, z: ops.DivNoNan(g, y),
    lambda g, x, y, z: g * ops.DivNoNan(-z, y),
)
binary(
    "MulNoNan",
    INEXACT,
    "x * y, and 0 where y is 0.",
    lambda xp, x, y: xp.where(y == 0, 0, x * y),
    lambda g, x, y, z: ops.MulNoNan(g, y),
    lambda g, x, y, z: ops.MulNoNan(x, g),
)
binary(
    "Xdivy",
    INEXACT,
    "x / y, and 0 where x is 0.",
    lambda xp, x, y: xp.where(x == 0, x, x / y),
    lambda g, x, y, z: g * ops.Xdivy(_is_nonzero(x), y),
    lambda g, x, y, z: g * ops.Xdivy(-x, ops.Square(y)),
)
binary(
    "Xlogy",
    INEXACT,
    "x * log(y), and 0 where x is 0.",
    lambda xp, x, y: xp.where(x == 0, x, x * xp.log(y)),
    lambda g, x, y, z: g * ops.Xlogy(_is_nonzero(x), y),
    lambda g, x, y, z: g * ops.Xdivy(x, y),
    is_approximate=True,
)
binary(
    "Xlog1py",
    INEXACT,
    "x * log(1 + y), and 0 where x is 0.",
    lambda xp, x, y: xp.where(x == 0, x, x * log1p(xp, y)),
    lambda g, x, y, z: g * ops.Xlog1py(_is_nonzero(x), y),
    lambda g, x, y, z: g * ops.Xdivy(x, y + 1),
    is_approximate=True,
)

elementwise(
    "Atan2",
    FLOAT,
    "The angle of the point (x, y), from -pi to pi.",
    lambda xp, y, x: xp.arctan2(y, x),
    "y: T, x: T",
    "z: T",
    lambda g, y, x, z: g * x / (ops.Square(x) + ops.Square(y)),
    lambda g, y, x, z: -g * y / (ops.Square(x) + ops.Square(y)),
    is_approximate=True,
)


@op("NextAfter", inputs="x1: T, x2: T", outputs="output: T")
class NextAfter(Elementwise):
    """The number next to x1 in the direction of x2."""

    T: DType = one_of(dtypes.float32, dtypes.float64, default=dtypes.float32)

    def evaluate(self, xp: ArrayModule, x1: Array, x2: Array) -> Array:
        return xp.nextafter(x1, x2)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return forward.unbroadcast(grad, forward.inputs[0]), None
