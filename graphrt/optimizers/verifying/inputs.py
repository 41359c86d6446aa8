"""Makes up values for a graph's inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphrt import limits
from graphrt.ir.dtypes import DType, number_range
from graphrt.ir.values import Array

Dims = tuple[int, ...]
Random = np.random.Generator
Draw = Callable[[Random, Dims], Array]

_SPECIAL = (np.nan, np.inf, -np.inf, -0.0, 0.0)
_ROUND = (-2.0, -1.0, -0.5, 0.0, 0.0, 0.5, 1.0, 1.0, 2.0)
_WORDS = np.array([b"1", b"2", b"0", b"a", b"a b", b""], object)


class Style(NamedTuple):
    """A way to draw floats, and the bounds of the integers that go with them.

    Rounding is judged only on those that are `moderate`: finite, and far from overflow.
    """

    name: str
    draw: Draw
    integers: tuple[int, int] = (0, 3)
    moderate: bool = True


def _magnitudes(low: float, high: float) -> Draw:
    return lambda rng, dims: rng.choice([-1, 1], dims) * 10 ** rng.uniform(low, high, dims)


def _among(values: Sequence[float]) -> Draw:
    return lambda rng, dims: rng.choice(values, dims)


def _full_of(value: float) -> Draw:
    return lambda rng, dims: np.full(dims, value)


def _with_special(rng: Random, dims: Dims) -> Array:
    return np.where(rng.random(dims) < 0.5, rng.choice(_SPECIAL, dims), rng.normal(size=dims))


ORDINARY = Style("ordinary values", lambda rng, dims: rng.normal(size=dims), (0, 7))
POSITIVE = Style("ordinary positive values", lambda rng, dims: rng.uniform(0.1, 0.9, dims), (1, 3))
ABOVE_ONE = Style("values above 1", lambda rng, dims: rng.uniform(1.5, 3, dims), (2, 4))
UNIFORM = [
    Style(f"only {value}", _full_of(value), (int(value == 1),) * 2, bool(np.isfinite(value)))
    for value in (0.0, 1.0, -0.0, np.nan, np.inf, -np.inf)
]


def varied_styles(constants: Sequence[float]) -> list[Style]:
    """`constants` are the graph's own, since a comparison with one turns on equality."""
    return [
        ORDINARY,
        POSITIVE,
        Style("ties", _among([*_ROUND, *constants]), (-3, 3)),
        Style("large values", _magnitudes(0.5, 2.5), (-300, 300)),
        Style("small values", _magnitudes(-9, -3), (-1, 1)),
        Style("values of all magnitudes", _magnitudes(-30, 38), (-(2**63), 2**63 - 1), False),
        Style("NaN, infinities and -0", _with_special, moderate=False),
    ]


def make_value(dtype: DType, dims: Dims, style: Style, rng: Random) -> Array:
    limits.check_tensor(dims, dtype.itemsize)
    if dtype.is_integer:
        bounds = np.iinfo(dtype.numpy)
        low, high = max(style.integers[0], bounds.min), min(style.integers[1], bounds.max)
        return np.asarray(rng.integers(low, high, dims, dtype.numpy, endpoint=True))
    if dtype.kind == "b":
        return np.asarray(rng.random(dims) < 0.5)
    if dtype.kind == "S":
        choices = _WORDS[: 3 if style is POSITIVE else None]
        return np.asarray(rng.choice(choices, dims), object)
    value = np.zeros(dims, dtype.numpy)
    for part in (value.real, value.imag) if dtype.is_complex else (value,):
        drawn = np.asarray(style.draw(rng, dims))
        with np.errstate(over="ignore"):
            part[...] = drawn * (np.abs(drawn) >= float(number_range(dtype.numpy).smallest_normal))
    return value
