"""The gamma function and its relatives, on float64 arrays."""

from __future__ import annotations

import math

from graphrt.ir.declare import ArrayModule
from graphrt.ir.values import Array

# The asymptotic series reach double precision once a recurrence has moved x up by _SHIFT.
_SHIFT = 12
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def _is_pole(xp: ArrayModule, x: Array) -> Array:
    return (x <= 0) & (x == xp.floor(x))


def lgamma(xp: ArrayModule, x: Array) -> Array:
    """log |gamma(x)|, by Stirling's series."""
    positive = xp.where(x < 0, 1 - x, x)
    small = positive < _SHIFT
    z = xp.where(small, positive + _SHIFT, positive)
    rising = xp.where(small, math.prod(positive + k for k in range(_SHIFT)), 1)
    result = (z - 0.5) * (xp.log(z) - 1) + 0.5 * math.log(math.tau / math.e) + _stirling_series(z)
    result = xp.where((x == 1) | (x == 2), 0, result - xp.log(rising))
    reflected = math.log(math.pi) - xp.log(xp.abs(xp.sin(math.pi * (x - xp.rint(x))))) - result
    return xp.where(_is_pole(xp, x), xp.inf, xp.where(x < 0, reflected, result))


def _stirling_series(z: Array) -> Array:
    return _in_even_powers([b / (n * (n - 1)) for n, b in _BERNOULLI.items()], z) / z


def _in_even_powers(coefficients: list[float], z: Array) -> Array:
    """Of 1 / z, from the power 0 on."""
    step = 1 / (z * z)
    total = coefficients[-1] * step
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * step
    return total + coefficients[0]


def log_peak(xp: ArrayModule, a: Array) -> Array:
    """log(a^a exp(-a) / gamma(a)), without the large terms that cancel."""
    large = 0.5 * xp.log(a / math.tau) - _stirling_series(a)
    return xp.where(a < _SHIFT, a * xp.log(a) - a - lgamma(xp, a), large)


def digamma(xp: ArrayModule, x: Array) -> Array:
    positive = xp.where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = _in_even_powers([b / n for n, b in _BERNOULLI.items()], z) / (z * z)
    result = xp.log(z) - 0.5 / z - series - sum(1 / (positive + k) for k in range(_SHIFT))
    reflected = result - math.pi / xp.tan(math.pi * (x - xp.rint(x)))
    return xp.where(x < 0, xp.where(_is_pole(xp, x), xp.nan, reflected), result)


def polygamma(xp: ArrayModule, order: Array, x: Array) -> Array:
    s = order + 1
    log_factorial = lgamma(xp, s)
    # Above 0 the factorial goes into each term, since it may overflow while they underflow.
    above_zero = _zeta_sum(xp, s, x, xp.exp(log_factorial / s))
    higher = (-1.0) ** s * xp.where(x > 0, above_zero, xp.exp(log_factorial) * zeta(xp, s, x))
    return xp.where(order == 0, digamma(xp, x), xp.where(order < 0, xp.nan, higher))


def zeta(xp: ArrayModule, s: Array, q: Array) -> Array:
    """The sum of (q + k)^-s over k >= 0."""
    sign, first_positive, last_negative = (-1.0) ** s, q - xp.floor(q), q - xp.ceil(q)
    both_ways = _zeta_sum(xp, s, first_positive) + sign * _zeta_sum(xp, s, -last_negative)
    result = xp.where(q > 0, _zeta_sum(xp, s, q), both_ways - sign * _zeta_sum(xp, s, 1 - q))
    is_even = (s % 2 == 0) | xp.isinf(s)
    result = xp.where(_is_pole(xp, q), xp.where(is_even, xp.inf, xp.nan), result)
    return xp.where(s == 1, xp.inf, xp.where(s < 1, xp.nan, result))


def _zeta_sum(xp: ArrayModule, s: Array, q: Array, unit: Array | float = 1.0) -> Array:
    """Of ((q + k) / unit)^-s, for q > 0: some terms, and the rest by Euler and Maclaurin."""
    z = q + _SHIFT
    slope, factor = s / z, 0.5
    for n, b in _BERNOULLI.items():
        factor = factor + b / math.factorial(n) * slope
        slope = slope * (s + n - 1) / z * (s + n) / z
    integral = (z / unit) ** (1 - s) * unit / (s - 1)
    rest = xp.where((integral == 0) | xp.isinf(integral), 0, (z / unit) ** -s * factor) + integral
    return sum(((q + k) / unit) ** -s for k in range(_SHIFT)) + xp.where(xp.isinf(s), 0, rest)
