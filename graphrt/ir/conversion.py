"""Makes arrays of the data that users give: numbers, lists, strings and arrays of any kind."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array, check_broadcast
from graphrt.kernels.core.convert import normalized

# Each kind converts to those after it; the other way would lose the fraction or imaginary part.
_KIND_ORDER = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def to_array(value: Any, dtype: DType | None = None, *, truncate: bool = False) -> Array:
    """`value` as an array of `dtype`, which may share its memory.

    Without `dtype`, Python floats become float32 and ints int32 (int64 if they must), as in
    TensorFlow. `truncate` is how feeds convert: floats become integers, and numerals numbers.
    A number that `dtype` has no room for is refused, where a cast would give another number.
    """
    if dtype is dtypes.string:
        return _to_strings(value)
    array = _as_given(value)
    if dtype is None:
        dtype = _default_dtype(value, array)
        if dtype is dtypes.string:
            return _to_strings(value)
    if dtype.kind == "q":
        codes = array[dtype.name] if array.dtype.names == (dtype.name,) else value
        return to_array(codes, dtypes.STORED_AS[dtype], truncate=truncate).view(dtype.numpy)
    if dtype.kind not in _KIND_ORDER:
        raise _not_convertible(value, dtype)
    if array.dtype == dtype.numpy and dtype is not dtypes.bool_:
        return array if array.dtype.metadata is None else array.view(dtype.numpy)
    check_broadcast(array, dtype.itemsize)
    if array.dtype == dtype.numpy:
        return normalized(array)
    if array.dtype.kind in "SUOT" or (dtype.is_integer and _may_be_rounded(value, array)):
        return _parse_items(value, dtype, truncate)
    return _cast(value, array, dtype, truncate)


def _as_given(value: Any, numpy_dtype: Any = None) -> Array:
    try:
        return np.asarray(value, numpy_dtype)
    except UnicodeError:  # NumPy reads bytes beside str as ASCII
        return np.asarray(value, object)
    except (TypeError, ValueError, RuntimeError) as fault:
        if isinstance(fault, ValueError) and isinstance(value, Sequence):
            raise _not_rectangular(value) from None
        raise InvalidArgumentError(
            f"a {type(value).__name__} cannot be made an array: {fault}", "give a NumPy array."
        ) from None


def _default_dtype(value: Any, array: Array) -> DType:
    if array.dtype.kind in "SUOT":
        if array.size and not isinstance(_unwrapped(array.item(0)), str | bytes):
            raise InvalidArgumentError(
                f"{reprlib.repr(value)} cannot be converted to a tensor.",
                "give numbers of up to 64 bits, bools or strings.",
            )
        return dtypes.string
    given = dtypes.as_dtype(array.dtype)
    if hasattr(value, "__array__"):
        return given
    if given is dtypes.float64:
        first = value
        while isinstance(first, list | tuple) and first:
            first = first[0]
        is_double = isinstance(first, np.ndarray | np.generic) and first.dtype.char == "d"
        return given if is_double else dtypes.float32
    if given is dtypes.int64 and np.array_equal(array.astype(np.int32), array):
        return dtypes.int32
    return given


def _may_be_rounded(value: Any, array: Array) -> bool:
    """NumPy makes floats of a list that has both a uint64 and an int64 in it."""
    is_listed = array.dtype == np.float64 and isinstance(value, list | tuple)
    return is_listed and bool((np.abs(array) >= 2**53).any())


def _parse_items(value: Any, dtype: DType, truncate: bool) -> Array:
    """Convert Python objects one by one: ints of any size, Decimals, numerals."""
    items = _as_given(value, object)
    flat = list(map(_unwrapped, items.reshape(-1)))
    for item in flat:
        if isinstance(item, list | tuple | np.ndarray):
            raise _not_rectangular(value)
        if not _may_become(item, dtype, truncate):
            raise _not_convertible(value, dtype)
    read = int if dtype.is_integer else complex if dtype.is_complex else float
    try:
        with np.errstate(all="ignore"):
            parsed = np.array(list(map(read, flat)), dtype.numpy)
    except OverflowError:
        raise _does_not_fit(value, dtype) from None
    except (TypeError, ValueError):
        raise _not_convertible(value, dtype) from None
    return parsed.reshape(items.shape)


def _may_become(item: Any, dtype: DType, truncate: bool) -> bool:
    if isinstance(item, str | bytes):
        return truncate and dtype is not dtypes.bool_  # "False" would be true
    if isinstance(item, complex | np.complexfloating):
        return dtype.is_complex
    if truncate or dtype.kind in "fc" or isinstance(item, bool | np.bool_):
        return True
    return dtype.is_integer and isinstance(item, numbers.Integral)


def _cast(value: Any, array: Array, dtype: DType, truncate: bool) -> Array:
    kind = array.dtype.kind
    if kind not in _KIND_ORDER:  # ml_dtypes' types are of the kind "V", as records are
        if not np.can_cast(array.dtype, np.float32):
            raise _not_convertible(value, dtype)
        array, kind = array.astype(np.float32), "f"
    if _KIND_ORDER[kind] > _KIND_ORDER[dtype.kind]:
        if (array.size and not truncate) or (kind == "c" and array.imag.any()):
            raise _not_convertible(value, dtype)
        array = array.real
    if dtype.is_integer and array.size and not np.can_cast(array.dtype, dtype.numpy):
        low, high = (array.min(), array.max()) if array.ndim else (array[()],) * 2
        bounds = np.iinfo(dtype.numpy)
        is_finite = kind in "iu" or (math.isfinite(low) and math.isfinite(high))
        if not (is_finite and bounds.min <= int(low) and int(high) <= bounds.max):
            raise _does_not_fit(value, dtype)
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy, order="C")


def _to_strings(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        check_broadcast(value, 0)
    array = _as_given(value, object).copy(order="C")
    flat = array.reshape(-1)
    items = flat.tolist()
    if set(map(type, items)) - {bytes}:
        try:
            flat[:] = np.fromiter(map(str.encode, items), object, len(items))
        except (TypeError, UnicodeError):
            strings = (_to_bytes(_unwrapped(item), value) for item in items)
            flat[:] = np.fromiter(strings, object, len(items))
    return array


def _to_bytes(item: Any, value: Any) -> bytes:
    if isinstance(item, bytes):
        return bytes(item)
    if isinstance(item, list | tuple):
        raise _not_rectangular(value)
    if not isinstance(item, str):
        raise _not_convertible(value, dtypes.string)
    try:
        return item.encode("utf-8", "surrogateescape")
    except UnicodeError:
        raise InvalidArgumentError(
            f"{reprlib.repr(item)} has half of a surrogate pair, which UTF-8 cannot hold.",
            "encode it yourself, and give the bytes.",
        ) from None


def _unwrapped(item: Any) -> Any:
    """In an array of objects, NumPy keeps an array of rank 0 as it is."""
    return item.item() if isinstance(item, np.ndarray) and not item.ndim else item


def _not_rectangular(value: Any) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{reprlib.repr(value)} is not rectangular.", "give every row the same length."
    )


def _does_not_fit(value: Any, dtype: DType) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{reprlib.repr(value)} does not fit in {dtype}.",
        "use a wider dtype; or, to let it wrap around, cast it with astype.",
    )


def _not_convertible(value: Any, dtype: DType | None) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{reprlib.repr(value)} cannot be converted to {dtype}.",
        f"give a value of type {dtype}, or cast it first.",
    )
