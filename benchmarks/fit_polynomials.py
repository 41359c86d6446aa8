"""Fits the coefficients in graphrt/kernels/simd/polynomials.h. Needs SciPy and mpmath."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np
from scipy import special

Curve = Callable[[np.ndarray], np.ndarray]


def fit(
    name: str,
    target: Curve,
    bounds: tuple[float, float],
    degrees: tuple[int, int],
    weight: Curve | None = None,
    first: float | None = None,
) -> None:
    """Print the P/Q, with Q(0) = 1, of least greatest weighted error (by default, relative).

    This is Lawson's reweighted least squares. Coefficients are rounded to float32 one at a time,
    lowest power first, so that the later ones make up for it. `first` fixes P(0).
    """
    low, high = bounds
    x = low + (high - low) * (1 - np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)) / 2
    y = target(x)
    scale = 1 / np.abs(y) if weight is None else weight(x)
    powers = np.array([*range(degrees[0] + 1), *range(1, degrees[1] + 1)])
    is_top = np.arange(len(powers)) <= degrees[0]
    terms = x[:, None] ** powers
    columns = np.where(is_top, terms, -y[:, None] * terms)
    found, is_free = np.zeros(len(powers)), np.ones(len(powers), bool)
    if first is not None:
        found[0], is_free[0] = first, False
    emphasis, bottom = np.ones_like(x), np.ones_like(x)
    for position in np.argsort(powers, kind="stable"):
        for _ in range(60):
            rows = scale * np.sqrt(emphasis) / bottom
            matrix = columns[:, is_free] * rows[:, None]
            sizes = np.linalg.norm(matrix, axis=0)
            rest = (y - columns[:, ~is_free] @ found[~is_free]) * rows
            found[is_free] = np.linalg.lstsq(matrix / sizes, rest)[0] / sizes
            bottom = 1 + terms[:, ~is_top] @ found[~is_top]
            error = scale * np.abs(terms[:, is_top] @ found[is_top] / bottom - y)
            emphasis = emphasis * error / (emphasis * error).mean() + 1e-9
        found[position], is_free[position] = np.float32(found[position]), False
    print(f"{name}: error {error.max():.1e}")
    for coefficients in (found[is_top], [1.0, *found[~is_top]])[: 1 + bool(degrees[1])]:
        print("   ", ", ".join(f"{np.float32(c)!s}f" for c in coefficients))


def interpolate(
    name: str,
    target: Callable[[Any], Any],
    bounds: tuple[float, float],
    degrees: tuple[int, int],
    warp: Callable[[Any], Any] = mp.mpf,
) -> None:
    """Print, for float64, the P/Q with Q(0) = 1 that is exact at the `warp` of Chebyshev nodes."""
    low, high = bounds

    def nodes(count: int) -> list[Any]:
        angles = (mp.pi * (k + 0.5) / count for k in range(count))
        return [warp(low + (high - low) * (1 - mp.cos(angle)) / 2) for angle in angles]

    def row(x: Any, y: Any) -> list[Any]:
        return [x**k for k in range(degrees[0] + 1)] + [
            -y * x ** (k + 1) for k in range(degrees[1])
        ]

    points = [(x, target(x)) for x in nodes(sum(degrees) + 1)]
    found = mp.lu_solve([row(x, y) for x, y in points], [y for _, y in points])
    top, bottom = list(found)[: degrees[0] + 1], [1, *list(found)[degrees[0] + 1 :]]
    ratios = (
        mp.polyval(top[::-1], x) / mp.polyval(bottom[::-1], x) / target(x) for x in nodes(200)
    )
    print(f"{name} of float64: error {float(max(abs(ratio - 1) for ratio in ratios)):.1e}")
    for coefficients in (top, bottom)[: 1 + bool(degrees[1])]:
        print("   ", ", ".join(repr(float(c)) for c in coefficients))


def of_square(function: Curve) -> Curve:
    return lambda z: function(z**0.5)


def main() -> None:
    fit("exp", np.exp, (-1e-4, 0.6933), (6, 0), first=1.0)
    fit("expm1", lambda r: (np.expm1(r) - r) / r**2, (-0.3467, 0.3467), (4, 0), np.abs)
    fit("log", lambda f: (np.log1p(f) - f) / f**2, (-0.2929, 0.4143), (8, 0), np.abs)
    fit("softplus", lambda t: np.log1p(t) / t, (0, 1), (9, 0), first=1.0)
    fit("sin", of_square(lambda r: (np.sin(r) - r) / r**3), (1e-4, 1.59**2), (3, 0), np.abs)
    fit("atan", of_square(lambda r: (np.arctan(r) - r) / r**3), (1e-4, 1), (7, 0), np.abs)
    fit("erf", of_square(lambda x: special.erf(x) / x), (0, 15.0), (5, 5))
    fit("erfc", special.erfcx, (0, 9.3), (4, 5), first=1.0)

    mp.mp.dps = 80
    interpolate("exp", lambda r: (mp.expm1(r) - r) / r**2, (-1e-4, 0.6933), (10, 0))
    interpolate("expm1", lambda r: (mp.expm1(r) - r) / r**2, (-0.3467, 0.3468), (10, 0))
    interpolate("log", lambda f: (mp.log1p(f) - f) / f**2, (-0.2929, 0.4143), (20, 0))
    series = of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5)
    interpolate("atanh", series, (0, 0.02944), (7, 0))
    interpolate("sin", of_square(lambda r: (mp.sin(r) - r) / r**3), (0, 1.58**2), (7, 0))
    interpolate("atan", of_square(lambda r: (mp.atan(r) - r) / r**3), (0, 1), (20, 0))
    interpolate("erf", of_square(lambda x: mp.erf(x) / x - 1), (0, 1), (12, 0))
    erfcx = lambda x: mp.erfc(x) * mp.exp(x * x)  # noqa: E731
    interpolate("erfc", erfcx, (0, 0.905), (10, 11), warp=lambda t: 3 * t / (1 - t))


if __name__ == "__main__":
    main()
