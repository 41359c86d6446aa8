"""Maps from tensors to tensors, as values: a change gives a new map."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.control.list_elements import stack

_Entries = dict[Hashable, tuple[Array, Array]]  # each key and its value


class _Map:
    def __init__(self, entries: _Entries) -> None:
        self.entries = entries


def _entries(handle: Any) -> _Entries:
    if not isinstance(handle, _Map):
        raise InvalidArgumentError("its input is not a map.", "start from EmptyTensorMap.")
    return handle.entries


def _identity(key: Array) -> Hashable:
    return key.dtype, key.shape, tuple(key.flat) if key.dtype == object else key.tobytes()


def _typed(array: Array, dtype: DType) -> Array:
    if array.dtype != dtype.numpy:
        raise InvalidArgumentError(
            f"the map holds {array.dtype}, not {dtype}.", "ask for the dtype that was put in."
        )
    return array


def _value(handle: Any, key: Array) -> Array:
    if _identity(key) not in _entries(handle):
        raise InvalidArgumentError(
            f"the map lacks the key {key.tolist()!r:.60}.", "check with TensorMapHasKey first."
        )
    return handle.entries[_identity(key)][1]


class _GivesScalar:
    def shape(self, *_: Known) -> Shape:
        return SCALAR


@op("EmptyTensorMap", outputs="handle: variant")
class EmptyTensorMap(_GivesScalar):
    """A map without keys."""

    def evaluate(self, xp: ArrayModule) -> _Map:
        return _Map({})


@op("TensorMapSize", "input_handle: variant", "size: int32")
class TensorMapSize(_GivesScalar):
    """The number of keys."""

    def evaluate(self, xp: ArrayModule, handle: Any) -> int:
        return len(_entries(handle))


@op("TensorMapHasKey", "input_handle: variant, key: key_dtype", "has_key: bool")
class TensorMapHasKey(_GivesScalar):
    """Whether the map has the key."""

    key_dtype: DType

    def evaluate(self, xp: ArrayModule, handle: Any, key: Array) -> bool:
        return _identity(key) in _entries(handle)


@op(
    "TensorMapInsert",
    "input_handle: variant, key: key_dtype, value: value_dtype",
    "output_handle: variant",
)
class TensorMapInsert(_GivesScalar):
    """The map with this value for the key."""

    key_dtype: DType
    value_dtype: DType

    def evaluate(self, xp: ArrayModule, handle: Any, key: Array, value: Array) -> _Map:
        return _Map(_entries(handle) | {_identity(key): (key.copy(), value.copy())})


@op("TensorMapErase", "input_handle: variant, key: key_dtype", "output_handle: variant")
class TensorMapErase(_GivesScalar):
    """The map without a key that it has."""

    key_dtype: DType
    value_dtype: DType

    def evaluate(self, xp: ArrayModule, handle: Any, key: Array) -> _Map:
        _value(handle, key)
        rest = dict(handle.entries)
        del rest[_identity(key)]
        return _Map(rest)


@op("TensorMapLookup", "input_handle: variant, key: key_dtype", "value: value_dtype")
class TensorMapLookup:
    """The value of a key that the map has."""

    key_dtype: DType
    value_dtype: DType

    def shape(self, handle: Known, key: Known) -> Shape:
        return UNKNOWN

    def evaluate(self, xp: ArrayModule, handle: Any, key: Array) -> Array:
        return _typed(_value(handle, key), self.value_dtype).copy()


@op("TensorMapStackKeys", "input_handle: variant", "keys: key_dtype")
class TensorMapStackKeys:
    """All keys, in no promised order."""

    key_dtype: DType

    def shape(self, handle: Known) -> Shape:
        return UNKNOWN

    def evaluate(self, xp: ArrayModule, handle: Any) -> Array:
        if not (keys := [_typed(key, self.key_dtype) for key, _ in _entries(handle).values()]):
            raise InvalidArgumentError("the map is empty.", "check its TensorMapSize first.")
        return stack(keys, self.key_dtype, UNKNOWN)
