"""Constants computed from large ones, which are made only while they are packed or saved."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.values import Array, LazyArray, frozen

LARGE_BYTES = 1 << 14
_DEEPEST_DERIVATION = 8  # each load runs the whole chain


class _Derived(LazyArray):
    __slots__ = ("__weakref__", "depth")
    depth: int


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

    def load() -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(flushing_subnormals(compute)(np.asarray(source)), dtype, order="C")

    depth = 1 + (source.depth if isinstance(source, _Derived) else 0)
    if source.nbytes < LARGE_BYTES or depth > _DEEPEST_DERIVATION:
        return frozen(load())
    derived = _Derived(dtype, source.shape if shape is None else shape, load)
    derived.depth = depth
    return _alive.setdefault((id(source), key), derived)  # `load` keeps that id in use
