"""Constants computed from large ones, which are made only while they are packed or saved."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.speculation import assume
from graphrt.ir.values import Array, LazyArray, frozen

LARGE_BYTES = 1 << 14
_DEEPEST_DERIVATION = 8  # each load runs the whole chain


class _Outcome:
    """Whether a computation kept every value within the normal numbers, once it has run."""

    stays_in_range: bool | None = None


class _Derived(LazyArray):
    __slots__ = ("depth", "outcome", "scaling")
    depth: int
    outcome: _Outcome
    scaling: tuple[Array | LazyArray, Array]

    def stays_in_range(self) -> bool:
        if self.outcome.stays_in_range is None:
            np.asarray(self)
        return bool(self.outcome.stays_in_range)


_alive: weakref.WeakValueDictionary[Hashable, _Derived] = weakref.WeakValueDictionary()


def derive(
    source: Array | LazyArray,
    compute: Callable[[Array], Array],
    *,
    key: Hashable,
    dtype: Any = None,
    shape: tuple[int, ...] | None = None,
) -> Array | LazyArray:
    """`compute(source)`, which must not fail, with the source's dtype and shape unless given.

    `key` stands for `compute`. Equal requests get one object, so plans share what they pack of it.
    """
    dtype = source.dtype if dtype is None else dtype
    outcome = _Outcome()

    def load() -> Array:
        value, outcome.stays_in_range = _computed(compute, np.asarray(source))
        return np.asarray(value, dtype, order="C")

    if not _is_worth_deferring(source):
        return frozen(load())
    derived = _Derived(dtype, source.shape if shape is None else shape, load)
    derived.depth, derived.outcome = _depth(source) + 1, outcome
    return _alive.setdefault((id(source), key), derived)  # `load` keeps that id in use


def scale_weights(weights: Array | LazyArray, factors: Array) -> Array | LazyArray | None:
    """`weights * factors`, or None if that overflows, or takes a normal number below them.

    The processor tells as it multiplies, so a plan learns it at no cost while it packs the weights.
    """

    is_fresh = isinstance(weights, LazyArray) and weights.is_fresh

    def multiply(value: Array) -> Array:
        return np.multiply(value, factors, out=value if is_fresh else None)

    if not _is_worth_deferring(weights):
        value, stays_in_range = _computed(multiply, np.asarray(weights))
        return frozen(value) if stays_in_range else None
    scaled = derive(weights, multiply, key=("scaled", factors.shape, factors.tobytes()))
    assert isinstance(scaled, _Derived)
    scaled.is_fresh, scaled.scaling = True, (weights, factors)
    return scaled if assume(scaled.stays_in_range) else None


def scaling_of(value: Array | LazyArray) -> tuple[Array | LazyArray, Array] | None:
    """The arguments of `scale_weights`, if that has deferred it."""
    return getattr(value, "scaling", None)


def is_at_chain_end(value: Array | LazyArray) -> bool:
    """Whether what is derived from `value` would be computed at once, and held."""
    return _depth(value) >= _DEEPEST_DERIVATION


def _depth(value: Array | LazyArray) -> int:
    return value.depth if isinstance(value, _Derived) else 0


def _is_worth_deferring(source: Array | LazyArray) -> bool:
    return source.nbytes >= LARGE_BYTES and not is_at_chain_end(source)


@flushing_subnormals
def _computed(compute: Callable[[Array], Array], value: Array) -> tuple[Array, bool]:
    """The result, and whether nothing overflowed or underflowed."""
    faults = []
    with np.errstate(all="ignore", over="call", under="call", call=lambda *_: faults.append(True)):
        return compute(value), not faults
