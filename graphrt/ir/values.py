"""Concrete values: arrays that nobody writes, and large constants that are made on demand."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphrt import limits

Array = np.ndarray[Any, np.dtype[Any]]


class LazyArray:
    """A constant that is read or computed each time it is needed, so that it is never held twice.

    `load` must give the same values on every call. `np.asarray(lazy)` calls it. With `is_fresh`,
    each call gives new memory, which the caller may write.
    """

    __slots__ = ("__weakref__", "_load", "dtype", "is_fresh", "shape")

    def __init__(
        self,
        dtype: Any,
        shape: tuple[int, ...],
        load: Callable[[], Array],
        *,
        is_fresh: bool = False,
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = shape
        self.is_fresh = is_fresh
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


_resident: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


class IdentityKey:
    """A key for one object, which it keeps alive so that no other can have its id."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IdentityKey) and other._value is self._value


def resident(constant: Array | LazyArray) -> Array:
    """A constant as an array in C order. If it has to be made, all who hold it share one."""
    if isinstance(constant, np.ndarray) and constant.flags.c_contiguous:
        return constant
    key = IdentityKey(constant)
    if (found := _resident.get(key)) is not None:
        return found
    # A view, since a loader that kept the array itself would keep this entry too.
    return _resident.setdefault(key, np.asarray(constant, order="C").view())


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
