"""Describes the arguments of a traced function: what tells one signature from another."""

from __future__ import annotations

import dataclasses
import numbers
from collections import OrderedDict, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.builder.apply import Readable, find_graph, to_tensor
from graphrt.eager.execution import to_eager
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.graph import Tensor
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.known import Known
from graphrt.ir.operators import TensorOperators
from graphrt.ir.shape import as_shape


class TensorSpec:
    """The dtype and shape of an argument. None in `shape` allows any size."""

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.known = Known(dtypes.as_dtype(dtype), as_shape(shape))
        self.shape, self.dtype, self.name = self.known.shape, self.known.dtype, name

    def static_value(self) -> None:
        """As a tensor's, since it stands for one in an IndexedSlices."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.known.key())

    def __repr__(self) -> str:
        return f"<TensorSpec {self.known}{f' {self.name!r}' if self.name else ''}>"


_TENSORS = (EagerTensor, Tensor, TensorSpec)


def known_of(tensor: EagerTensor | Tensor | TensorSpec) -> Known:
    """What a trace may assume of an argument."""
    known = tensor.known
    return Known(known.dtype, known.shape, item=known.item)


def describe(value: Any, tensors: list[Any], objects: list[Any]) -> tuple[Any, ...]:
    """A key for `value`. Adds its tensors to `tensors`, and all that goes by id to `objects`."""
    if isinstance(value, np.ndarray | np.generic):
        value = to_eager(value)
    if isinstance(value, _TENSORS):
        tensors.append(value)
        return Tensor, known_of(value).key()
    if (parts := _parts(value)) is None:
        return _state(value, objects)
    items = [describe(part, tensors, objects) for _, part in parts]
    if isinstance(value, Mapping):
        keys = value if isinstance(value, OrderedDict) else [key for key, _ in parts]
        items += [_state(key, objects) for key in keys]
    return type(value), *items


def without_tensors(key: Hashable) -> Hashable:
    """What a key from `describe` says of the Python values."""
    if type(key) is not tuple or not key:
        return key
    return Tensor if key[0] is Tensor else tuple(map(without_tensors, key))


def _state(value: Any, objects: list[Any], within: tuple[int, ...] = ()) -> tuple[Any, ...]:
    """A key for what a trace may have read of a Python value.

    `==` does not serve: to it 1 is 1.0 and True, -0.0 is 0.0, and NaN is not itself.
    """
    kind = type(value)
    if value is None or isinstance(value, int | str | bytes):
        return kind, value
    if isinstance(value, numbers.Number | np.generic | bytearray):
        return kind, repr(value)
    if id(value) in within:
        return (within.index(id(value)),)
    if kind.__eq__ is object.__eq__ or isinstance(value, TensorOperators | np.ndarray):
        objects.append(value)
        return object, id(value)
    inside = _contents(value)
    if not {*map(type, inside)} <= {int, str, bytes}:  # for these `==` does serve
        inside = [_state(item, objects, (*within, id(value))) for item in inside]
    if isinstance(value, set | frozenset):
        return kind, frozenset(inside)
    if isinstance(value, list | tuple | Mapping | slice):
        return kind, *inside
    if not is_hashable(value):
        objects.append(value)
        return object, id(value), *inside
    return kind, None if dataclasses.is_dataclass(value) else _Hashed(hash(value), value), *inside


@dataclasses.dataclass(frozen=True)
class _Hashed:
    """Keeps the hash that `value` had, so that its key can be found again if it changes."""

    digest: int
    value: Any = dataclasses.field(hash=False)


def _contents(value: Any) -> Sequence[Any]:
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    members = getattr(value, "__dict__", {})
    if is_hashable(value):  # then its `==` speaks for all else
        return [member for member in members.values() if isinstance(member, numbers.Number | str)]
    return _contents(members)


def map_tensors(value: Any, replace: Any) -> Any:
    """`value` with `replace(tensor)` for each tensor, in the order that `describe` finds them."""
    if isinstance(value, (*_TENSORS, np.ndarray, np.generic)):
        return replace(value)
    if (parts := _parts(value)) is None:
        return value
    new = {key: map_tensors(part, replace) for key, part in parts}
    if isinstance(value, Mapping):
        is_untouched = type(value) is not dict and all(new[key] is part for key, part in parts)
        return value if is_untouched else {key: new[key] for key in value}
    if isinstance(value, IndexedSlices) or hasattr(value, "_fields"):
        return type(value)(*new.values())
    return list(new.values()) if isinstance(value, list) else tuple(new.values())


def conform(wanted: Any, value: Any, name: str, tensors: list[Any]) -> None:
    """Check `value` against a structure of TensorSpecs, and add its tensors to `tensors`."""
    if isinstance(wanted, TensorSpec):
        tensors.append(_conforming_tensor(wanted, value, name))
    elif (parts := _parts(wanted)) is not None:
        given = dict(_parts(value) or ())
        if list(given) != [key for key, _ in parts]:
            raise _mismatch(name, wanted, value)
        for key, part in parts:
            conform(part, given[key], f"{name}[{key!r}]", tensors)
    elif describe(wanted, [], []) != describe(value, [], []):
        raise _mismatch(name, wanted, value)


def _conforming_tensor(spec: TensorSpec, value: Any, name: str) -> EagerTensor | Tensor:
    graph = find_graph(value)
    if graph is None or isinstance(value, Tensor):
        tensor = value if graph else to_eager(value, spec.dtype)
    else:
        with graph:
            tensor = to_tensor(graph, value, spec.dtype)
    if tensor.dtype is not spec.dtype or not spec.shape.is_compatible_with(tensor.shape):
        raise _mismatch(name, spec, value if isinstance(value, Readable) else tensor.known)
    return tensor


def _parts(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    if isinstance(value, IndexedSlices):
        return list(enumerate((value.values, value.indices, value.dense_shape)))
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: repr(item[0]))
    return None


def is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _mismatch(name: str, wanted: Any, given: Any) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"argument {name} must match {wanted!r}, but is {given!r}.",
        "give a value that fits, or trace the function for this one.",
    )
