"""The regularized incomplete gamma and beta functions, on float64 arrays.

Each works out the tail that lies away from the peak, as the integrand at x times a sum. Near the
peak, series and continued fractions take about the root of the parameters in steps. So large
parameters take a quadrature, over log(t) or logit(t), where the integrand is close to a Gaussian.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from graphrt.ir.declare import ArrayModule
from graphrt.ir.values import Array
from graphrt.ops.elementwise.gamma import digamma, log_peak

_LARGE = 1000
_NODES = 32
_DECAY = 45  # a tail ends where its integrand has fallen to about exp(-_DECAY)
_PRECISION = 1e-15
_MOST_STEPS = 2000  # some hundreds serve the parameters below _LARGE
_TINY = 1e-300
_STEP = 1e-3  # of a difference, in widths of the peak


def incomplete_gamma(xp: ArrayModule, a: Array, x: Array) -> tuple[Array, Array]:
    """The shares of gamma(a)'s integral that lie below and above x."""
    a, x = xp.broadcast_arrays(a, x)
    valid = (a > 0) & (x >= 0) & (xp.isfinite(a) | xp.isfinite(x))
    scale = xp.exp(log_peak(xp, a) - _deviance(xp, a, 1.0, x, x - a))
    is_below, is_large, counts = x - a < 1, a >= _LARGE, valid & (scale > 0)
    tail = xp.zeros(a.shape)
    for method, chosen in (
        (_gamma_series, ~is_large & is_below),
        (_gamma_fraction, ~is_large & ~is_below),
        (_gamma_quadrature, is_large),
    ):
        if (at := chosen & counts).any():
            tail[at] = xp.minimum(scale[at] * method(xp, a[at], x[at]), 1)
    tail = xp.where(valid, tail, xp.nan)
    lower, upper = xp.where(is_below, tail, 1 - tail), xp.where(is_below, 1 - tail, tail)
    return xp.where(x == 0, 0, lower), upper


def gamma_by_order(xp: ArrayModule, a: Array, x: Array) -> Array:
    """The derivative by a of the share below x."""
    scale = xp.exp(log_peak(xp, a) - _deviance(xp, a, 1.0, x, x - a))
    return xp.where(x == 0, 0, scale * _relative_slope(xp, a, x))


def gamma_quantile_by_order(xp: ArrayModule, a: Array, x: Array) -> Array:
    """How fast x must grow with a, for the share below it to stay as it is."""
    return xp.where(x == 0, 0, -x * _relative_slope(xp, a, x))


def _relative_slope(xp: ArrayModule, a: Array, x: Array) -> Array:
    """`gamma_by_order` over x^a exp(-x) / gamma(a), which may underflow.

    That factor has a plain derivative. The sum that it scales is smooth, and is differenced.
    """
    a, x = xp.broadcast_arrays(a, x)
    valid, is_below, is_large = (a > 0) & (x > 0) & xp.isfinite(a + x), x - a < 1, a >= _LARGE
    slope = xp.full(a.shape, xp.nan)
    for method, sign, chosen in (
        (_gamma_series, 1, ~is_large & is_below),
        (_gamma_fraction, -1, ~is_large & ~is_below),
        (functools.partial(_gamma_quadrature, side=-1), 1, is_large & is_below),
        (functools.partial(_gamma_quadrature, side=1), -1, is_large & ~is_below),
    ):
        if (at := chosen & valid).any():
            order, limit = a[at], x[at]
            step = xp.minimum(order / 4, _STEP * xp.sqrt(xp.maximum(order, 1)))
            # Below x the sum has a pole at a = 0, which is moved to the factor.
            power = int(sign > 0)
            nearby = [order + k * step for k in range(-2, 3)]
            sums = [method(xp, b, limit) * b**power for b in nearby]
            change = (8 * (sums[3] - sums[1]) - (sums[4] - sums[0])) / (12 * step)
            growth = xp.log(limit) - digamma(xp, order + power)
            slope[at] = sign * (sums[2] * growth + change) / order**power
    return slope


def _gamma_series(xp: ArrayModule, a: Array, x: Array) -> Array:
    total = term = 1 / a
    for n in range(1, _MOST_STEPS):
        term = term * x / (a + n)
        total = total + term
        if not (term > _PRECISION * total).any():
            break
    return total


def _gamma_fraction(xp: ArrayModule, a: Array, x: Array) -> Array:
    return 1 / _continued_fraction(xp, x + 1 - a, lambda n: (n * (a - n), x + 2 * n + 1 - a))


def _gamma_quadrature(xp: ArrayModule, a: Array, x: Array, side: int | None = None) -> Array:
    direction = side or xp.where(x - a < 1, -1, 1)
    return _tail_integral(
        xp, direction * (x - a), x, lambda v: x * _log_gap(xp, xp.expm1(direction * v))
    )


def incomplete_beta(xp: ArrayModule, a: Array, b: Array, x: Array) -> Array:
    """The share of beta(a, b)'s integral that lies below x."""
    a, b, x = xp.broadcast_arrays(a, b, x)
    valid = (a >= 0) & (b >= 0) & (a + b > 0) & (x >= 0) & (x <= 1)
    valid &= xp.isfinite(a) | xp.isfinite(b)
    is_below = (b + 1) * x <= (a + 1) * (1 - x)
    # The tail above x is the one below 1 - x, with a and b swapped.
    p, q = xp.where(is_below, a, b), xp.where(is_below, b, a)
    t, u = xp.where(is_below, x, 1 - x), xp.where(is_below, 1 - x, x)
    gap = p * u - q * t  # how far t lies below the mean, times p + q
    peak = log_peak(xp, p) + log_peak(xp, q) - log_peak(xp, p + q)
    fall = _deviance(xp, p, p + q, t, -gap) + _deviance(xp, q, p + q, u, gap)
    scale, is_large = xp.exp(peak - fall), xp.minimum(a, b) >= _LARGE
    tail = xp.zeros(a.shape)
    for method, chosen in ((_beta_fraction, ~is_large), (_beta_quadrature, is_large)):
        if (at := chosen & valid & (scale > 0)).any():
            tail[at] = xp.minimum(scale[at] * method(xp, p[at], q[at], t[at], u[at], gap[at]), 1)
    result = xp.where((x == 0) | (x == 1), x, xp.where(is_below, tail, 1 - tail))
    return xp.where(valid, xp.where(a == 0, 1, xp.where(b == 0, 0, result)), xp.nan)


def _beta_fraction(xp: ArrayModule, p: Array, q: Array, t: Array, u: Array, gap: Array) -> Array:
    """DiDonato and Morris's form of the fraction, in which nothing cancels where t is near 1."""

    def terms(n: int) -> tuple[Array, Array]:
        middle = p + (2 * n - 1)
        step = n * ((q - n) * t)
        top = (p + (n - 1)) / middle * ((p + q + (n - 1)) * t / middle) * step
        return top, n + step / middle + (p + n) / (middle + 2) * (gap + 1 + n * (1 + u))

    top, bottom = terms(1)  # the term before these may be 0, which Lentz's method cannot start at
    rest = top / _continued_fraction(xp, bottom, lambda n: terms(n + 1))
    return 1 / (p / (p + 1) * (gap + 1) + rest)


def _beta_quadrature(xp: ArrayModule, p: Array, q: Array, t: Array, u: Array, gap: Array) -> Array:
    direction, least = xp.where(t < u, -1, 1), xp.minimum(t, u)

    def bend(v: Array) -> Array:
        growth = xp.expm1(direction * v)
        return (p + q) * (least * _log_gap(xp, growth) - _log_gap(xp, least * growth))

    return _tail_integral(xp, gap, (p + q) * t * u, bend)


def _tail_integral(
    xp: ArrayModule, slope: Array, curvature: Array, bend: Callable[[Array], Array]
) -> Array:
    """The integral of exp(-slope v - bend(v)) over v > 0; bend(v) is near curvature v^2 / 2."""
    width = 2 * _DECAY / (slope + xp.hypot(slope, (2 * _DECAY) ** 0.5 * xp.sqrt(curvature)))
    total = xp.zeros(width.shape)
    for node, weight in _gauss_legendre():
        total += weight * xp.exp(-slope * (node * width) - bend(node * width))
    return width * total


@functools.cache
def _gauss_legendre() -> list[tuple[float, float]]:
    """Nodes and weights over [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return list(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def _deviance(
    xp: ArrayModule, a: Array, scale: Array | float, t: Array, difference: Array
) -> Array:
    """How far log(x^a exp(-x)) lies below its peak at x = scale t, given a precise x - a."""
    ratio = scale / a * t
    is_in_range = (ratio > _TINY) & xp.isfinite(ratio)
    log_ratio = xp.where(is_in_range, xp.log(ratio), xp.log(scale) - xp.log(a) + xp.log(t))
    near = a * _log_gap(xp, difference / a)
    return xp.where(xp.abs(difference) < a / 2, near, difference - a * log_ratio)


def _log_gap(xp: ArrayModule, z: Array) -> Array:
    """z - log(1 + z). Near 0 it takes the series of log(1 + z) = 2 atanh(z / (2 + z))."""
    r = z / (2 + z)
    square, series = r * r, 0.0
    for odd in range(15, 1, -2):
        series = square * (series + 2 / odd)
    return xp.where(xp.abs(z) < 0.2, r * (z - series), z - xp.log1p(z))


def _continued_fraction(
    xp: ArrayModule, first: Array, terms: Callable[[int], tuple[Array, Array]]
) -> Array:
    """first + a1 / (b1 + a2 / (b2 + ...)), where `terms(n)` is (an, bn), by Lentz's method."""
    value, upper, lower = first, first, xp.inf
    moving = xp.ones(first.shape, bool)
    for n in range(1, _MOST_STEPS):
        numerator, denominator = terms(n)
        upper, lower = denominator + numerator / upper, denominator + numerator / lower
        upper, lower = xp.where(upper == 0, _TINY, upper), xp.where(lower == 0, _TINY, lower)
        change = upper / lower
        value = xp.where(moving, value * change, value)
        moving &= xp.abs(change - 1) > _PRECISION
        if not moving.any():
            break
    return value
