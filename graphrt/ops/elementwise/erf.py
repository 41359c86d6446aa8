"""The error function and its inverse, in double precision: a table, and a series in between."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from graphrt.ir.declare import ArrayModule
from graphrt.ir.values import Array

_ENTRIES_PER_UNIT = 256  # a power of two, so that an entry's square is exact
_LIMIT = 28  # erfc has underflowed by here
_TERMS = 11
_NEWTON_STEPS = 4
_WINITZKI = 0.147
_SLOPE = 2 / math.sqrt(math.pi)  # of erf at 0


def erf(xp: ArrayModule, x: Array) -> Array:
    index, remainder = _from_nearest_entry(xp, x)
    return xp.copysign(xp.asarray(_table(math.erf))[index] + remainder, x)


def erfc(xp: ArrayModule, x: Array) -> Array:
    index, remainder = _from_nearest_entry(xp, x)
    tail = xp.asarray(_table(math.erfc))[index] - remainder
    return xp.where(x < 0, 2 - tail, tail)


@functools.cache
def _table(function: Callable[[float], float]) -> Array:
    count = _LIMIT * _ENTRIES_PER_UNIT + 1
    return np.array([function(index / _ENTRIES_PER_UNIT) for index in range(count)])


def _from_nearest_entry(xp: ArrayModule, x: Array) -> tuple[Array, Array]:
    """The index of the entry `a` nearest to |x|, and erf(|x|) - erf(a)."""
    size = xp.minimum(xp.abs(x.astype(xp.float64, copy=False)), _LIMIT)
    index = xp.rint(xp.fmin(size, _LIMIT) * _ENTRIES_PER_UNIT)  # fmin gives NaN an entry too
    entry = index / _ENTRIES_PER_UNIT
    step = size - entry
    # The Taylor terms of exp(-2 a t - t^2) at t = step follow the Hermite recurrence.
    linear, quadratic = -2 * entry * step, -2 * step * step
    previous, term, mean = 0.0, 1.0, 1.0
    for order in range(1, _TERMS):
        previous, term = term, (linear * term + quadratic * previous) / order
        mean = mean + term / (order + 1)
    return index.astype(xp.intp), _SLOPE * xp.exp(-entry * entry) * (step * mean)


def erfinv(xp: ArrayModule, x: Array) -> Array:
    return xp.copysign(_invert(xp, xp.abs(x), 1 - xp.abs(x)), x)


def normal_quantile(xp: ArrayModule, p: Array) -> Array:
    size = _invert(xp, xp.abs(2 * p - 1), 2 * xp.minimum(p, 1 - p))
    return xp.copysign(math.sqrt(2) * size, p - 0.5)


def quick_erfinv(xp: ArrayModule, x: Array) -> Array:
    size = _invert_once(xp, xp.abs(x), 1 - xp.abs(x))
    return xp.where(x == 0, x, xp.sign(x) * size)


def quick_normal_quantile(xp: ArrayModule, p: Array) -> Array:
    size = _invert_once(xp, xp.abs(2 * p - 1), 2 * xp.minimum(p, 1 - p))
    return math.sqrt(2) * xp.where(p < 0.5, -size, size)


def _invert_once(xp: ArrayModule, value: Array, tail: Array) -> Array:
    """`_invert` as a formula, to single precision: Winitzki's guess, and one step of Halley's."""
    log = xp.log(tail * (1 + value))
    middle = 2 / (math.pi * _WINITZKI) + log / 2
    y = xp.sqrt(xp.sqrt(middle * middle - log * (1 / _WINITZKI)) - middle)
    rest = xp.erfc(y)
    excess, slope = xp.log(rest / tail), _SLOPE * xp.exp(-y * y) / rest  # of log erfc
    y = y + excess / (slope + excess * (slope / 2 - y))
    series = value * (1 / _SLOPE + value * value * (math.pi / 12 / _SLOPE))
    return xp.where(tail == 0, xp.inf, xp.where(value < 1e-3, series, y))


def _invert(xp: ArrayModule, value: Array, tail: Array) -> Array:
    """The y for which erf(y) is `value` and erfc(y) is `tail`, from whichever is more precise."""
    central = value < 0.5
    decay = -xp.log(tail)
    y = xp.where(central, value / _SLOPE, xp.sqrt(decay - 0.5 * xp.log1p(2 * decay)))
    for _ in range(_NEWTON_STEPS):
        slope, rest = _SLOPE * xp.exp(-y * y), erfc(xp, y)
        # Far out, the logarithm of erfc is much nearer to a straight line than erfc is.
        y = y + xp.where(central, value - erf(xp, y), rest * xp.log(rest / tail)) / slope
    return xp.where(tail == 0, xp.inf, y)
