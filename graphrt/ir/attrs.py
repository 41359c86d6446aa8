"""Attribute values and their kinds.

An attribute is an int, float, bool, str, DType, Shape, read-only array (or LazyArray), FuncRef,
a list of one of those, or an OpaqueAttr. Strings that are not UTF-8 use surrogate escapes.
"""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.conversion import to_array
from graphrt.ir.dtypes import DType, as_dtype
from graphrt.ir.shape import Shape, as_shape
from graphrt.ir.values import Array, LazyArray, frozen
from graphrt.records import NamedTuple


class FuncRef(NamedTuple):
    """Names a function in the graph's library."""

    name: str
    attrs: Mapping[str, Any] = {}


class OpaqueAttr(NamedTuple):
    """A serialized AttrValue that we do not understand, kept so that it can be saved again."""

    serialized: bytes


def _to_int(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError
    return int(np.int64(int(value)))


def _to_float(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError
    with np.errstate(over="ignore"):
        return float(np.float32(float(value)))  # files hold float32


def _to_bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | int) or value not in (0, 1):
        raise TypeError
    return bool(value)


def _to_string(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if not isinstance(value, str):
        raise TypeError
    return value


def _to_tensor(value: Any) -> Any:
    return value if isinstance(value, LazyArray) else frozen(to_array(value))


def _to_func(value: Any) -> FuncRef:
    if isinstance(value, FuncRef):
        return value
    return FuncRef(_to_string(getattr(value, "name", value)))


_KINDS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "int": (int, _to_int),
    "float": (float, _to_float),
    "bool": (bool, _to_bool),
    "string": (str, _to_string),
    "type": (DType, as_dtype),
    "shape": (Shape, as_shape),
    "tensor": (np.ndarray | LazyArray, _to_tensor),
    "func": (FuncRef, _to_func),
}


def convert_attr(name: str, kind: str, value: Any) -> Any:
    """`value` in the stored form of `kind`, which is spelt as in TensorFlow: "list(int)"."""
    try:
        if not kind.startswith("list("):
            return _KINDS[kind][1](value)
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise TypeError
        return [_KINDS[kind[5:-1]][1](item) for item in value]
    except (TypeError, OverflowError):
        raise wrong_kind(name, kind, value) from None


def stored_type(kind: str) -> type | None:
    """The type of which every value is of `kind`, if there is one."""
    return np.ndarray if kind == "tensor" else _KINDS.get(kind, (None,))[0]


def has_kind(kind: str, value: Any) -> bool:
    if kind.startswith("list("):
        if not isinstance(value, list):
            return False
        kind = kind[5:-1]
        is_usual = {*map(type, value)} <= {stored_type(kind)}
        return is_usual or all(has_kind(kind, item) for item in value)
    return isinstance(value, _KINDS[kind][0]) and (kind == "bool" or not isinstance(value, bool))


def wrong_kind(name: str, kind: str, value: Any) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"attribute {name!r} must be of type {kind}, but is {reprlib.repr(value)}.",
        f"set it to a value of type {kind}.",
    )


def array_key(value: Array | LazyArray) -> Hashable:
    """Equal for arrays of the same dtype, shape and bits."""
    array = np.asarray(value)
    contents = tuple(array.ravel()) if array.dtype.hasobject else array.tobytes()
    return array.dtype, array.shape, contents


def function_refs(attrs: Mapping[str, Any]) -> list[FuncRef]:
    """The functions that `attrs` name."""
    found = []
    for value in attrs.values():
        if type(value) is FuncRef:
            found.append(value)
        elif type(value) is list and value and type(value[0]) is FuncRef:
            found.extend(value)
    return found
