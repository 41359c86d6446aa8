"""Concrete values: arrays from Python data, and large constants that are made on demand."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType

Array = np.ndarray[Any, np.dtype[Any]]

# Each kind converts to those after it; the other way would lose the fraction or imaginary part.
_KIND_ORDER = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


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


def to_array(value: Any, dtype: DType | None = None, *, truncate: bool = False) -> Array:
    """`value` as an array of `dtype`, which may share its memory.

    Without `dtype`, Python floats become float32 and ints int32 (int64 if they must), as in
    TensorFlow. Floats become integers only with `truncate`, which is how feeds convert.
    """
    if dtype is dtypes.string:
        return _to_strings(value)
    is_typed = hasattr(value, "__array__")
    try:
        array = np.asarray(value)
    except UnicodeError:  # NumPy reads bytes beside str as ASCII
        array = np.asarray(value, object)
    except ValueError:
        raise InvalidArgumentError(
            f"{reprlib.repr(value)} is not rectangular.", "give every row the same length."
        ) from None
    if dtype is None and array.dtype.kind in "SUOT":
        if array.size and not isinstance(array.flat[0], str | bytes):
            raise InvalidArgumentError(
                f"{reprlib.repr(value)} cannot be converted to a tensor.",
                "give numbers of up to 64 bits, bools or strings.",
            )
        return _to_strings(value)
    if array.dtype.kind in "SUOTmM":
        raise _not_convertible(value, dtype)
    given = dtypes.as_dtype(array.dtype)
    if dtype is None:
        dtype = given if is_typed else _default_dtype(array, given)
    if array.dtype == dtype.numpy:
        return array
    if dtype.kind not in _KIND_ORDER:
        raise _not_convertible(value, dtype)
    loses_part = _KIND_ORDER[given.kind] > _KIND_ORDER[dtype.kind]
    if array.size and loses_part and (given.is_complex or not truncate):
        raise _not_convertible(value, dtype)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype.numpy)
    if given.is_integer and dtype.is_integer and not np.array_equal(converted, array):
        raise InvalidArgumentError(
            f"{reprlib.repr(value)} does not fit in {dtype}.", "use a wider dtype."
        )
    return converted


def frozen(array: Array) -> Array:
    """A read-only copy, safe from whatever the caller later does to `array`."""
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy


def _default_dtype(array: Array, given: DType) -> DType:
    if given is dtypes.float64:
        return dtypes.float32
    if given is dtypes.int64 and np.array_equal(array.astype(np.int32), array):
        return dtypes.int32
    return given


def _to_strings(value: Any) -> Array:
    array = np.array(value, dtype=object, order="C")
    flat = array.reshape(-1)
    for index, item in enumerate(flat):
        if isinstance(item, str):
            flat[index] = item.encode("utf-8", "surrogateescape")
        elif isinstance(item, bytes):
            flat[index] = bytes(item)
        else:
            raise _not_convertible(value, dtypes.string)
    return array


def _not_convertible(value: Any, dtype: DType | None) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{reprlib.repr(value)} cannot be converted to {dtype}.",
        f"give a value of type {dtype}, or cast it first.",
    )
