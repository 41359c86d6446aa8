"""The gamma function and its relatives, on float64 arrays."""

from __future__ import annotations

import math
from collections.abc import Callable

from graphrt.ir.declare import ArrayModule
from graphrt.ir.values import Array

# The asymptotic series reach double precision once a recurrence has moved x up by _SHIFT.
_SHIFT = 12
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_PRECISION = 1e-15
_MOST_STEPS = 20_000  # enough for parameters of some millions; past that the answer is NaN
_TINY = 1e-300


def _is_pole(xp: ArrayModule, x: Array) -> Array:
    return (x <= 0) & (x == xp.floor(x))


def lgamma(xp: ArrayModule, x: Array) -> Array:
    """log |gamma(x)|, by Stirling's series."""
    positive = xp.where(x < 0, 1 - x, x)
    small = positive < _SHIFT
    z = xp.where(small, positive + _SHIFT, positive)
    rising = xp.where(small, math.prod(positive + k for k in range(_SHIFT)), 1)
    series = sum(b / (n * (n - 1)) * z ** (1 - n) for n, b in _BERNOULLI.items())
    result = (z - 0.5) * (xp.log(z) - 1) + 0.5 * math.log(math.tau / math.e) + series
    result = xp.where((x == 1) | (x == 2), 0, result - xp.log(rising))
    reflected = math.log(math.pi) - xp.log(xp.abs(xp.sin(math.pi * (x - xp.rint(x))))) - result
    return xp.where(_is_pole(xp, x), xp.inf, xp.where(x < 0, reflected, result))


def digamma(xp: ArrayModule, x: Array) -> Array:
    positive = xp.where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = sum(b / n * z**-n for n, b in _BERNOULLI.items())
    result = xp.log(z) - 0.5 / z - series - sum(1 / (positive + k) for k in range(_SHIFT))
    reflected = result - math.pi / xp.tan(math.pi * (x - xp.rint(x)))
    return xp.where(x < 0, xp.where(_is_pole(xp, x), xp.nan, reflected), result)


def polygamma(xp: ArrayModule, order: Array, x: Array) -> Array:
    higher = (-1.0) ** (order + 1) * xp.exp(lgamma(xp, order + 1)) * zeta(xp, order + 1, x)
    return xp.where(order == 0, digamma(xp, x), xp.where(order < 0, xp.nan, higher))


def zeta(xp: ArrayModule, s: Array, q: Array) -> Array:
    """The sum of (q + k)^-s over k >= 0."""
    first_positive, last_negative = q - xp.floor(q), q - xp.ceil(q)
    below_zero = (-1.0) ** s * (_zeta_sum(xp, s, -last_negative) - _zeta_sum(xp, s, 1 - q))
    result = xp.where(q > 0, _zeta_sum(xp, s, q), below_zero + _zeta_sum(xp, s, first_positive))
    result = xp.where(_is_pole(xp, q), xp.where(s % 2 == 0, xp.inf, xp.nan), result)
    return xp.where(s == 1, xp.inf, xp.where(s < 1, xp.nan, result))


def _zeta_sum(xp: ArrayModule, s: Array, q: Array) -> Array:
    """For positive q: the first terms one by one, and the rest by Euler and Maclaurin."""
    z = q + _SHIFT
    derivative = s * z ** (-s - 1)
    rest = z ** (1 - s) / (s - 1) + 0.5 * z**-s
    for n, b in _BERNOULLI.items():
        rest = rest + b / math.factorial(n) * derivative
        derivative = derivative * (s + n - 1) / z * (s + n) / z
    return sum((q + k) ** -s for k in range(_SHIFT)) + xp.where(xp.isinf(s), 0, rest)


def incomplete_gamma(xp: ArrayModule, a: Array, x: Array) -> tuple[Array, Array]:
    """The shares of gamma(a)'s integral that lie below and above x."""
    a, x = xp.broadcast_arrays(a, x)
    scale = xp.exp(a * xp.log(x) - x - lgamma(xp, a))
    near = x < a + 1
    below = scale * _gamma_series(xp, a, xp.where(near, x, 0))
    valid = (a > 0) & (x >= 0)
    far = xp.where(valid & ~near, x, xp.nan)  # elsewhere, the fraction may never settle
    above = scale / _continued_fraction(
        xp, far + 1 - a, lambda n: (n * (a - n), far + 2 * n + 1 - a)
    )
    below, above = xp.where(xp.isinf(a), 0, below), xp.where(xp.isinf(x), 0, above)
    lower = xp.where(valid, xp.where(near, below, 1 - above), xp.nan)
    upper = xp.where(valid, xp.where(near, 1 - below, above), xp.nan)
    return xp.where(x == 0, 0, lower), upper


def _gamma_series(xp: ArrayModule, a: Array, x: Array) -> Array:
    total = term = 1 / a
    for n in range(1, _MOST_STEPS):
        term = term * x / (a + n)
        total = total + term
        moving = (a > 0) & (x > 0) & (term > _PRECISION * total)
        if not moving.any():
            break
    return xp.where(moving, xp.nan, total)


def incomplete_beta(xp: ArrayModule, a: Array, b: Array, x: Array) -> Array:
    """The share of beta(a, b)'s integral that lies below x."""
    valid = (a >= 0) & (b >= 0) & (a + b > 0) & (x >= 0) & (x <= 1)
    log_beta = lgamma(xp, a) + lgamma(xp, b) - lgamma(xp, a + b)
    scale = xp.exp(a * xp.log(x) + b * xp.log1p(-x) - log_beta)
    mirrored = x > (a + 1) / (a + b + 2)  # the fraction converges quickly only below this point
    p, q = xp.where(mirrored, b, a), xp.where(mirrored, a, b)
    t = xp.where(valid, xp.where(mirrored, 1 - x, x), xp.nan)

    def terms(n: int) -> tuple[Array, float]:
        m = n // 2
        top = -(p + m) * (p + q + m) if n % 2 else m * (q - m)
        return top * t / ((p + n - 1) * (p + n)), 1.0

    share = scale / p / _continued_fraction(xp, xp.ones_like(t), terms)
    result = xp.where((x == 0) | (x == 1), x, xp.where(mirrored, 1 - share, share))
    return xp.where(valid, xp.where(a == 0, 1, xp.where(b == 0, 0, result)), xp.nan)


def _continued_fraction(
    xp: ArrayModule, first: Array, terms: Callable[[int], tuple[Array, Array | float]]
) -> Array:
    """first + a1 / (b1 + a2 / (b2 + ...)), where `terms(n)` is (an, bn), by Lentz's method."""
    value, upper, lower = first, first, xp.inf
    moving = xp.ones(first.shape, bool)
    settled_before = ~moving
    for n in range(1, _MOST_STEPS):
        numerator, denominator = terms(n)
        upper, lower = denominator + numerator / upper, denominator + numerator / lower
        upper, lower = xp.where(upper == 0, _TINY, upper), xp.where(lower == 0, _TINY, lower)
        change = upper / lower
        value = xp.where(moving, value * change, value)
        settled = ~(xp.abs(change - 1) > _PRECISION)  # NaN counts as settled
        moving, settled_before = moving & ~(settled & settled_before), settled
        if not moving.any():
            break
    return xp.where(moving, xp.nan, value)
