"""Scalar operations on complex numbers, spelled in those on their parts.

Each takes a formula's `xp` and numbers that have `real` and `imag`. It gives a pair of parts, or
a result that is not complex.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def _divide(xp: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """Smith's algorithm, which squares nothing and so does not overflow early."""
    is_flat, is_zero = abs(y.real) >= abs(y.imag), (y.real == 0) & (y.imag == 0)
    large, small = xp.where(is_flat, y.real, y.imag), xp.where(is_flat, y.imag, y.real)
    a, b = xp.where(is_flat, x.real, x.imag), xp.where(is_flat, x.imag, x.real)
    ratio = xp.where(is_zero, 0, small / large)
    divisor, turned = xp.where(is_zero, 0, large + small * ratio), a * ratio
    return (a + b * ratio) / divisor, xp.where(is_flat, b - turned, turned - b) / divisor


def _exp(xp: Any, x: Any) -> tuple[Any, Any]:
    size, angle = xp.exp(x.real), xp.where(x.real == -xp.inf, 0, x.imag)
    return size * xp.cos(angle), xp.where(angle == 0, angle, size * xp.sin(angle))


def _square(xp: Any, x: Any) -> tuple[Any, Any]:
    product = x.real * x.imag
    return x.real * x.real - x.imag * x.imag, product + product


OPERATIONS: dict[str, Callable[..., Any]] = {
    "neg": lambda xp, x: (-x.real, -x.imag),
    "add": lambda xp, x, y: (x.real + y.real, x.imag + y.imag),
    "sub": lambda xp, x, y: (x.real - y.real, x.imag - y.imag),
    "mul": lambda xp, x, y: (x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real),
    "div": _divide,
    "square": _square,
    "exp": _exp,
    "abs": lambda xp, x: xp.hypot(x.real, x.imag),
    "equal": lambda xp, x, y: (x.real == y.real) & (x.imag == y.imag),
    "not_equal": lambda xp, x, y: (x.real != y.real) | (x.imag != y.imag),
}
