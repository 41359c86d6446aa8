"""Elementwise functions of one number."""

from __future__ import annotations

import functools
import math

from graphrt import ops
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule
from graphrt.ir.dtypes import FLOAT, INEXACT, NUMERIC, SIGNED
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import log1p, unary
from graphrt.ops.elementwise.erf import erf, erfc

_HAS_SIGN = (*INEXACT, *SIGNED)
_ERF_SLOPE = 2 / math.sqrt(math.pi)  # at 0

_approximate = functools.partial(unary, is_approximate=True)


def _round(xp: ArrayModule, x: Array) -> Array:
    return x if x.dtype.kind == "i" else xp.rint(x)


def _reciprocal_gradient(grad: Value, x: Value, y: Value) -> Value:
    return ops.ReciprocalGrad(Call.conj(y), grad)  # like SqrtGrad, it conjugates y by itself


unary(
    "Abs",
    (*FLOAT, *SIGNED),
    "The absolute value.",
    lambda xp, x: xp.abs(x),
    lambda g, x, y: g * ops.Sign(x),
    is_idempotent=True,
)
unary("Neg", _HAS_SIGN, "-x.", lambda xp, x: -x, lambda g, x, y: -g, is_involution=True)
unary(
    "Sign",
    _HAS_SIGN,
    "x / |x|, and 0 at 0.",
    lambda xp, x: xp.sign(x),
    lambda g, x, y: Call.filled_like(x, 0),
)
unary(
    "Square",
    NUMERIC,
    "x * x.",
    lambda xp, x: x * x,
    lambda g, x, y: g * (x * 2),
    may_keep_subnormals=False,
)
unary(
    "Sqrt",
    INEXACT,
    "The square root.",
    lambda xp, x: xp.sqrt(x),
    lambda g, x, y: ops.SqrtGrad(Call.conj(y), g),
)
_approximate(
    "Rsqrt",
    INEXACT,
    "1 / sqrt(x).",
    lambda xp, x: 1 / xp.sqrt(x),
    lambda g, x, y: ops.RsqrtGrad(Call.conj(y), g),
)
unary(
    "Reciprocal",
    _HAS_SIGN,
    "1 / x.",
    lambda xp, x: xp.reciprocal(x),
    _reciprocal_gradient,
    fails_on_integers=True,
)
unary(
    "Inv",
    _HAS_SIGN,
    "1 / x; the older name of Reciprocal.",
    lambda xp, x: xp.reciprocal(x),
    _reciprocal_gradient,
    fails_on_integers=True,
)

unary(
    "Floor",
    FLOAT,
    "Rounds down.",
    lambda xp, x: xp.floor(x),
    differentiable=False,
    is_idempotent=True,
)
unary(
    "Ceil", FLOAT, "Rounds up.", lambda xp, x: xp.ceil(x), differentiable=False, is_idempotent=True
)
unary(
    "Round",
    _HAS_SIGN,
    "The nearest whole number; halves go to the even one.",
    _round,
    differentiable=False,
    is_idempotent=True,
)
unary(
    "Rint",
    FLOAT,
    "The nearest whole number; halves go to the even one.",
    _round,
    differentiable=False,
    is_idempotent=True,
)

_approximate(
    "Exp",
    INEXACT,
    "e to the power x.",
    lambda xp, x: xp.exp(x),
    lambda g, x, y: g * y,
    is_increasing=True,
)
_approximate(
    "Expm1",
    INEXACT,
    "exp(x) - 1, accurate near 0.",
    lambda xp, x: xp.expm1(x),
    lambda g, x, y: g * ops.Exp(x),
)
_approximate(
    "Log", INEXACT, "The natural logarithm.", lambda xp, x: xp.log(x), lambda g, x, y: g / x
)
_approximate(
    "Log1p",
    INEXACT,
    "log(1 + x), accurate near 0.",
    lambda xp, x: log1p(xp, x),
    lambda g, x, y: g / (x + 1),
)
_approximate(
    "Erf",
    FLOAT,
    "The error function.",
    lambda xp, x: erf(xp, x),
    lambda g, x, y: g * _ERF_SLOPE * ops.Exp(-ops.Square(x)),
    formula="erf",
)
_approximate(
    "Erfc",
    FLOAT,
    "1 - erf(x), accurate for large x.",
    lambda xp, x: erfc(xp, x),
    lambda g, x, y: g * -_ERF_SLOPE * ops.Exp(-ops.Square(x)),
    formula="erfc",
)

_approximate("Sin", INEXACT, "The sine.", lambda xp, x: xp.sin(x), lambda g, x, y: g * ops.Cos(x))
_approximate(
    "Cos", INEXACT, "The cosine.", lambda xp, x: xp.cos(x), lambda g, x, y: -g * ops.Sin(x)
)
_approximate(
    "Tan", INEXACT, "The tangent.", lambda xp, x: xp.tan(x), lambda g, x, y: g * (ops.Square(y) + 1)
)
_approximate(
    "Asin",
    INEXACT,
    "The inverse sine.",
    lambda xp, x: xp.arcsin(x),
    lambda g, x, y: g * ops.Rsqrt(1 - ops.Square(x)),
)
_approximate(
    "Acos",
    INEXACT,
    "The inverse cosine.",
    lambda xp, x: xp.arccos(x),
    lambda g, x, y: -g * ops.Rsqrt(1 - ops.Square(x)),
)
_approximate(
    "Atan",
    INEXACT,
    "The inverse tangent.",
    lambda xp, x: xp.arctan(x),
    lambda g, x, y: g / (ops.Square(x) + 1),
)

_approximate(
    "Sinh",
    INEXACT,
    "The hyperbolic sine.",
    lambda xp, x: xp.sinh(x),
    lambda g, x, y: g * ops.Cosh(x),
)
_approximate(
    "Cosh",
    INEXACT,
    "The hyperbolic cosine.",
    lambda xp, x: xp.cosh(x),
    lambda g, x, y: g * ops.Sinh(x),
)
_approximate(
    "Tanh",
    INEXACT,
    "The hyperbolic tangent.",
    lambda xp, x: xp.tanh(x),
    lambda g, x, y: ops.TanhGrad(y, g),
    is_increasing=True,
)
_approximate(
    "Asinh",
    INEXACT,
    "The inverse hyperbolic sine.",
    lambda xp, x: xp.arcsinh(x),
    lambda g, x, y: g / ops.Cosh(y),
)
_approximate(
    "Acosh",
    INEXACT,
    "The inverse hyperbolic cosine.",
    lambda xp, x: xp.arccosh(x),
    lambda g, x, y: g / ops.Sinh(y),
)
_approximate(
    "Atanh",
    INEXACT,
    "The inverse hyperbolic tangent.",
    lambda xp, x: xp.arctanh(x),
    lambda g, x, y: g / (1 - ops.Square(x)),
)
