"""Elementwise functions of one number."""

from __future__ import annotations

from graphrt.ir.declare import ArrayModule
from graphrt.ir.dtypes import FLOAT, INEXACT, NUMERIC, SIGNED
from graphrt.ir.values import Array
from graphrt.ops._elementwise import unary
from graphrt.ops._erf import erf, erfc

_HAS_SIGN = (*INEXACT, *SIGNED)


def _round(xp: ArrayModule, x: Array) -> Array:
    return x if x.dtype.kind == "i" else xp.rint(x)


unary("Abs", (*FLOAT, *SIGNED), "The absolute value.", lambda xp, x: xp.abs(x))
unary("Neg", _HAS_SIGN, "-x.", lambda xp, x: -x)
unary("Sign", _HAS_SIGN, "x / |x|, and 0 at 0.", lambda xp, x: xp.sign(x))
unary("Square", NUMERIC, "x * x.", lambda xp, x: x * x)
unary("Sqrt", INEXACT, "The square root.", lambda xp, x: xp.sqrt(x))
unary("Rsqrt", INEXACT, "1 / sqrt(x).", lambda xp, x: 1 / xp.sqrt(x))
unary("Reciprocal", _HAS_SIGN, "1 / x.", lambda xp, x: xp.reciprocal(x))
unary("Inv", _HAS_SIGN, "1 / x; the older name of Reciprocal.", lambda xp, x: xp.reciprocal(x))

unary("Floor", FLOAT, "Rounds down.", lambda xp, x: xp.floor(x))
unary("Ceil", FLOAT, "Rounds up.", lambda xp, x: xp.ceil(x))
unary("Round", _HAS_SIGN, "The nearest whole number; halves go to the even one.", _round)
unary("Rint", FLOAT, "The nearest whole number; halves go to the even one.", _round)

unary("Exp", INEXACT, "e to the power x.", lambda xp, x: xp.exp(x))
unary("Expm1", INEXACT, "exp(x) - 1, accurate near 0.", lambda xp, x: xp.expm1(x))
unary("Log", INEXACT, "The natural logarithm.", lambda xp, x: xp.log(x))
unary("Log1p", INEXACT, "log(1 + x), accurate near 0.", lambda xp, x: xp.log1p(x))
unary("Erf", FLOAT, "The error function.", lambda xp, x: erf(xp, x))
unary("Erfc", FLOAT, "1 - erf(x), accurate for large x.", lambda xp, x: erfc(xp, x))

unary("Sin", INEXACT, "The sine.", lambda xp, x: xp.sin(x))
unary("Cos", INEXACT, "The cosine.", lambda xp, x: xp.cos(x))
unary("Tan", INEXACT, "The tangent.", lambda xp, x: xp.tan(x))
unary("Asin", INEXACT, "The inverse sine.", lambda xp, x: xp.arcsin(x))
unary("Acos", INEXACT, "The inverse cosine.", lambda xp, x: xp.arccos(x))
unary("Atan", INEXACT, "The inverse tangent.", lambda xp, x: xp.arctan(x))

unary("Sinh", INEXACT, "The hyperbolic sine.", lambda xp, x: xp.sinh(x))
unary("Cosh", INEXACT, "The hyperbolic cosine.", lambda xp, x: xp.cosh(x))
unary("Tanh", INEXACT, "The hyperbolic tangent.", lambda xp, x: xp.tanh(x))
unary("Asinh", INEXACT, "The inverse hyperbolic sine.", lambda xp, x: xp.arcsinh(x))
unary("Acosh", INEXACT, "The inverse hyperbolic cosine.", lambda xp, x: xp.arccosh(x))
unary("Atanh", INEXACT, "The inverse hyperbolic tangent.", lambda xp, x: xp.arctanh(x))
