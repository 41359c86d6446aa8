"""Special functions. All are computed in float64; only the rarest need SciPy."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

from graphrt import ops
from graphrt._kernels import call_in_standard_mode
from graphrt.errors import UnimplementedError
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, Op
from graphrt.ir.dtypes import FLOAT, DType, float32, float64
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.elementwise import erf, gamma, incomplete
from graphrt.ops.elementwise.broadcasting import (
    Elementwise,
    Formula,
    Partial,
    common_shape,
    elementwise,
)
from graphrt.ops.linalg.pieces import map_elements

_SINGLE_OR_DOUBLE = (float32, float64)
_BESSEL_SERIES_LIMIT = 20  # from here on, the asymptotic series reaches double precision
_BESSEL_TERMS = 40
_STIRLING_LIMIT = 1e4  # from here on, one term of the series reaches double precision


class _ScalarsOrSameShape(Op):
    def shape(self, *inputs: Known) -> Shape:
        if shaped := [known for known in inputs if known.shape.rank]:
            return common_shape(shaped)
        return SCALAR if all(known.shape.rank == 0 for known in inputs) else UNKNOWN


def _special(
    name: str,
    doc: str,
    formula: Formula,
    *partials: Partial,
    inputs: str = "x: T",
    outputs: str = "",
    allowed: tuple[DType, ...] = FLOAT,
    base: type[Op] = Elementwise,
    compiled: Formula | bool = False,
) -> None:
    """`compiled` says that narrow floats run `formula` natively, or is one to run in its place."""

    def widened(xp: ArrayModule, x: Any) -> Any:
        chosen = compiled if callable(compiled) else formula
        return chosen(xp, x.astype(float64)) if x.dtype.itemsize < 8 else None

    def in_double(xp: ArrayModule, *arrays: Array) -> Array:
        return formula(xp, *(array.astype(xp.float64, copy=False) for array in arrays))

    elementwise(
        name,
        allowed,
        doc,
        lambda xp, *arrays: map_elements(xp, in_double, *arrays),
        inputs,
        outputs or ("z: T" if "," in inputs else "y: T"),
        *partials,
        formula=widened if compiled else None,
        is_approximate=True,
        base=base,
    )


def scipy_module(name: str) -> Any:
    try:
        # The threads that its import starts would inherit the run's floating-point mode.
        return call_in_standard_mode(False, importlib.import_module, f"scipy.{name}")
    except ImportError:
        raise UnimplementedError(
            "this op needs SciPy, which is not installed.",
            "run `pip install scipy`, which is all that the extra graphrt[special] adds.",
        ) from None


def _from_scipy(
    name: str,
    doc: str,
    formula: Callable[[Any, Array], Array],
    below_zero: float | None = None,
    *partials: Partial,
) -> None:
    def evaluate(xp: ArrayModule, x: Array) -> Array:
        result = formula(scipy_module("special"), x)
        return result if below_zero is None else xp.where(x < 0, below_zero, result)

    _special(name, doc, evaluate, *partials)


def _scaled_bessel_i(xp: ArrayModule, order: int, x: Array) -> Array:
    """exp(-|x|) times the modified Bessel function of the first kind, of order 0 or 1."""
    size = xp.abs(x)
    square, inverse = size * size, 1 / size
    near: Any = 1.0
    far: Any = 1.0
    for k in range(_BESSEL_TERMS - 1, 0, -1):
        near = near * square * (1 / (4 * k * (k + order))) + 1
        far = far * inverse * (((2 * k - 1) ** 2 - 4 * order**2) / (8 * k)) + 1
    near, far = near * xp.exp(-size), far * xp.sqrt(inverse * (1 / math.tau))
    if order:
        near, far = near * x / 2, far * xp.sign(x)
    return xp.where(size < _BESSEL_SERIES_LIMIT, near, far)


def _bessel_i(xp: ArrayModule, order: int, x: Array) -> Array:
    return _scaled_bessel_i(xp, order, x) * xp.exp(xp.abs(x))


def _over_x(y: Value, x: Value) -> Value:
    """y / x for a y of the first order, which tends to a half at 0."""
    is_zero = ops.Equal(x, 0)
    return ops.SelectV2(is_zero, 0.5, y / ops.SelectV2(is_zero, 1, x))


def _by_digamma_argument(grad: Value, x: Value, y: Value) -> Value:
    wide = x if x.dtype in _SINGLE_OR_DOUBLE else ops.Cast(x, DstT=float32)
    return grad * Call.cast(ops.Polygamma(1, wide), x.dtype)


def _log_gamma_density(a: Value, x: Value) -> Value:
    """log(x^(a - 1) exp(-x) / gamma(a)). Near the peak of a large a, its terms would cancel."""
    plain = ops.Xlogy(a - 1, x) - x - ops.Lgamma(a)
    is_near = (a > _STIRLING_LIMIT) & (abs(x - a) < a / 2)
    a, x = ops.SelectV2(is_near, a, 1), ops.SelectV2(is_near, x, 1)
    fall = (x - a) - (a - 1) * ops.Log1p((x - a) / a)
    return ops.SelectV2(is_near, -fall - ops.Log(a * math.tau) / 2 - 1 / (a * 12), plain)


def _by_gamma_limit(grad: Value, a: Value, x: Value, z: Value) -> Value:
    density = ops.Exp(_log_gamma_density(Call.cast(a, float64), Call.cast(x, float64)))
    return grad * Call.cast(density, grad.dtype)


def _by_gamma_order(grad: Value, a: Value, x: Value, z: Value) -> Value:
    wide = a.dtype if a.dtype in _SINGLE_OR_DOUBLE else float32
    return grad * Call.cast(ops.IgammaGradA(Call.cast(a, wide), Call.cast(x, wide)), grad.dtype)


def _by_beta_limit(grad: Value, a: Value, b: Value, x: Value, z: Value) -> Value:
    a, b, x = (Call.cast(value, float64) for value in (a, b, x))
    total = a + b
    parts = _log_gamma_density(a, total * x) + _log_gamma_density(b, total * (1 - x))
    density = ops.Exp(parts - _log_gamma_density(total, total)) * total
    return grad * Call.cast(density, grad.dtype)


_special(
    "Erfinv",
    "The inverse of the error function.",
    erf.erfinv,
    lambda g, x, y: g * (math.sqrt(math.pi) / 2) * ops.Exp(ops.Square(y)),
    compiled=erf.quick_erfinv,
)
_special(
    "Ndtri",
    "The quantile function of the standard normal distribution.",
    erf.normal_quantile,
    lambda g, x, y: g * math.sqrt(math.tau) * ops.Exp(ops.Square(y) / 2),
    compiled=erf.quick_normal_quantile,
)
_special(
    "Lgamma",
    "log |gamma(x)|.",
    gamma.lgamma,
    lambda g, x, y: g * ops.Digamma(x),
    compiled=True,
)
_special(
    "Digamma",
    "The derivative of Lgamma.",
    gamma.digamma,
    _by_digamma_argument,
    compiled=True,
)
_special(
    "Polygamma",
    "The derivative of order a of Digamma.",
    gamma.polygamma,
    None,
    lambda g, a, x, z: g * ops.Polygamma(a + 1, x),
    inputs="a: T, x: T",
    allowed=_SINGLE_OR_DOUBLE,
)
_special(
    "Zeta",
    "The Hurwitz zeta function.",
    gamma.zeta,
    None,
    lambda g, x, q, z: -g * x * ops.Zeta(x + 1, q),
    inputs="x: T, q: T",
    allowed=_SINGLE_OR_DOUBLE,
)
_special(
    "Igamma",
    "The regularized lower incomplete gamma function.",
    lambda xp, a, x: incomplete.incomplete_gamma(xp, a, x)[0],
    _by_gamma_order,
    _by_gamma_limit,
    inputs="a: T, x: T",
)
_special(
    "Igammac",
    "The regularized upper incomplete gamma function.",
    lambda xp, a, x: incomplete.incomplete_gamma(xp, a, x)[1],
    lambda g, a, x, z: _by_gamma_order(-g, a, x, z),
    lambda g, a, x, z: _by_gamma_limit(-g, a, x, z),
    inputs="a: T, x: T",
)
_special(
    "IgammaGradA",
    "The derivative of Igamma by a.",
    incomplete.gamma_by_order,
    inputs="a: T, x: T",
    allowed=_SINGLE_OR_DOUBLE,
)
_special(
    "RandomGammaGrad",
    "The derivative by alpha of a sample from a gamma distribution.",
    incomplete.gamma_quantile_by_order,
    inputs="alpha: T, sample: T",
    outputs="output: T",
    allowed=_SINGLE_OR_DOUBLE,
)
_special(
    "Betainc",
    "The regularized incomplete beta function.",
    incomplete.incomplete_beta,
    None,
    None,
    _by_beta_limit,
    inputs="a: T, b: T, x: T",
    allowed=_SINGLE_OR_DOUBLE,
    base=_ScalarsOrSameShape,
)

_special(
    "BesselI0",
    "The modified Bessel function I0.",
    lambda xp, x: _bessel_i(xp, 0, x),
    lambda g, x, y: g * ops.BesselI1(x),
    compiled=True,
)
_special(
    "BesselI1",
    "The modified Bessel function I1.",
    lambda xp, x: _bessel_i(xp, 1, x),
    lambda g, x, y: g * (ops.BesselI0(x) - _over_x(y, x)),
    compiled=True,
)
_special(
    "BesselI0e",
    "exp(-|x|) * BesselI0(x).",
    lambda xp, x: _scaled_bessel_i(xp, 0, x),
    lambda g, x, y: g * (ops.BesselI1e(x) - ops.Sign(x) * y),
    compiled=True,
)
_special(
    "BesselI1e",
    "exp(-|x|) * BesselI1(x).",
    lambda xp, x: _scaled_bessel_i(xp, 1, x),
    lambda g, x, y: g * (ops.BesselI0e(x) - ops.Sign(x) * y - _over_x(y, x)),
    compiled=True,
)

_from_scipy("BesselJ0", "The Bessel function J0.", lambda special, x: special.j0(x))
_from_scipy("BesselJ1", "The Bessel function J1.", lambda special, x: special.j1(x))
_from_scipy("BesselY0", "The Bessel function Y0.", lambda special, x: special.y0(x), -math.inf)
_from_scipy("BesselY1", "The Bessel function Y1.", lambda special, x: special.y1(x), -math.inf)
_from_scipy(
    "BesselK0", "The modified Bessel function K0.", lambda special, x: special.k0(x), math.inf
)
_from_scipy(
    "BesselK1", "The modified Bessel function K1.", lambda special, x: special.k1(x), math.inf
)
_from_scipy("BesselK0e", "exp(x) * BesselK0(x).", lambda special, x: special.k0e(x), math.inf)
_from_scipy("BesselK1e", "exp(x) * BesselK1(x).", lambda special, x: special.k1e(x), math.inf)
_from_scipy(
    "Expint",
    "The exponential integral Ei.",
    lambda special, x: special.expi(x),
    math.nan,
    lambda g, x, y: g * ops.Exp(x) / x,
)
_from_scipy("Dawsn", "Dawson's integral.", lambda special, x: special.dawsn(x))
_from_scipy("FresnelSin", "The Fresnel sine integral.", lambda special, x: special.fresnel(x)[0])
_from_scipy("FresnelCos", "The Fresnel cosine integral.", lambda special, x: special.fresnel(x)[1])
_from_scipy(
    "Spence", "Spence's function, the dilogarithm of 1 - x.", lambda special, x: special.spence(x)
)
