"""Concrete values: arrays that nobody writes, and large constants that are made on demand."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt import limits

Array = np.ndarray[Any, np.dtype[Any]]


class LazyArray:
    """A constant that is read or computed each time it is needed, so that it is never held twice.

    `load` must give the same values on every call. `np.asarray(lazy)` calls it.
    """

    __slots__ = ("_load", "dtype", "shape")

    def __init__(self, dtype: Any, shape: tuple[int, ...], load: Callable[[], Array]) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = shape
        self._load = load

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = self._load()
        return np.array(array, dtype) if copy else np.asarray(array, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self._load(),)

    def __repr__(self) -> str:
        return f"LazyArray({self.dtype}{list(self.shape)})"


def frozen(array: Array) -> Array:
    """A read-only copy, safe from whatever the caller later does to `array`."""
    copy = dense_copy(array)
    copy.flags.writeable = False
    return copy


def dense_copy(array: Array) -> Array:
    """An aligned copy in C order."""
    array = np.asarray(array)
    check_broadcast(array, array.itemsize)
    try:
        return array.copy(order="C")
    except MemoryError as fault:
        raise limits.as_error(fault) from None


def check_broadcast(array: Array, itemsize: int) -> None:
    """A broadcast takes no memory until it is copied."""
    if 0 in array.strides:
        limits.check_tensor(array.shape, itemsize)
