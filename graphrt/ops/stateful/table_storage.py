"""The state behind a lookup table's handle."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from graphrt import forking, limits
from graphrt.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import merge_dims
from graphrt.ir.values import Array
from graphrt.kernels.media.text import hash_buckets
from graphrt.ops.common import blank
from graphrt.ops.text.string_arrays import elements, vector


class Table:
    """A map from scalar keys to values of one shape, which are held as flat lists.

    One that is not mutable is filled once, before its first use.
    """

    def __init__(
        self,
        name: str,
        key_dtype: DType,
        value_dtype: DType,
        value_shape: tuple[int, ...],
        is_mutable: bool,
    ) -> None:
        self.name = name
        self.key_dtype = key_dtype
        self.value_dtype = value_dtype
        self.value_shape = value_shape
        self.is_mutable = is_mutable
        self.is_ready = is_mutable
        self._entries: dict[Any, list[Any]] = {}
        self._lock = forking.lock()

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<table {self.name!r} from {self.key_dtype} to {self.value_dtype}>"

    def check_dtypes(self, key_dtype: DType, value_dtype: DType) -> None:
        if key_dtype is not self.key_dtype or value_dtype is not self.value_dtype:
            raise InvalidArgumentError(
                f"{self} is used as one from {key_dtype} to {value_dtype}.",
                "cast the keys or values, or give two tables different shared names.",
            )

    def find(self, keys: Array, default: Array) -> Array:
        """`default` is one value, or one for each key."""
        self._check_ready()
        shape = keys.shape + self.value_shape
        limits.check_tensor(shape, self.value_dtype.itemsize)
        if default.shape == self.value_shape:
            defaults: Iterable[list[Any]] = itertools.repeat(elements(default))
        else:
            defaults = self._rows(keys, default, "the default")
        with self._lock:
            found = list(map(self._entries.get, elements(keys), defaults))
        return self._values(found).reshape(shape)

    def export(self) -> tuple[Array, Array]:
        self._check_ready()
        with self._lock:
            keys, rows = list(self._entries), list(self._entries.values())
        values = self._values(rows).reshape(len(keys), *self.value_shape)
        return vector(keys, self.key_dtype.numpy), values

    def insert(self, keys: Array, values: Array) -> None:
        self._check_mutable()
        entries = self._paired(keys, values)
        with self._lock:
            self._entries.update(entries)

    def remove(self, keys: Array) -> None:
        self._check_mutable()
        with self._lock:
            for key in elements(keys):
                self._entries.pop(key, None)

    def fill(self, keys: Array, values: Array) -> None:
        """Replace the contents, unless the table is not mutable and has them already.

        Like TensorFlow, it then takes as many entries as it has for a repeated initializer.
        """
        pairs = self._paired(keys, values)
        entries = dict(pairs)
        if not self.is_mutable:
            self._check_single_values(pairs, entries)
        with self._lock:
            if self.is_mutable or not self.is_ready:
                self._entries, self.is_ready = entries, True
            elif len(entries) != len(self):
                raise FailedPreconditionError(
                    f"{self} is already filled with other entries.", "use a mutable table."
                )

    def emptied(self) -> Table:
        """A new table of the same kind."""
        twin = copy.copy(self)
        twin._entries, twin._lock, twin.is_ready = {}, forking.lock(), self.is_mutable
        return twin

    def fields(self) -> dict[str, Any]:
        """All that it holds now, in a form that can be pickled."""
        with self._lock:
            return {**vars(self), "_entries": dict(self._entries), "_lock": None}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Table:
        table = object.__new__(cls)
        vars(table).update(fields, _entries=dict(fields["_entries"]), _lock=forking.lock())
        return table

    def take_entries(self, other: Table) -> None:
        """`other` is not to be used afterwards."""
        with self._lock:
            self._entries, self.is_ready = other._entries, other.is_ready

    def _check_single_values(self, pairs: list[tuple[Any, Any]], entries: dict[Any, Any]) -> None:
        for key, value in pairs:
            if entries[key] != value:
                raise FailedPreconditionError(
                    f"{self} is given two values for the key {key!r}.", "keep one of them."
                )

    def _paired(self, keys: Array, values: Array) -> list[tuple[Any, list[Any]]]:
        return list(zip(elements(keys), self._rows(keys, values, "the values"), strict=True))

    def _rows(self, keys: Array, values: Array, what: str) -> list[list[Any]]:
        if values.shape != (wanted := keys.shape + self.value_shape):
            raise InvalidArgumentError(
                f"the shape of {what} is {list(values.shape)}, but must be {list(wanted)}.",
                f"give a value of shape {list(self.value_shape)} for each key.",
            )
        return values.reshape(keys.size, math.prod(self.value_shape)).tolist()

    def _values(self, rows: list[list[Any]]) -> Array:
        return vector(list(itertools.chain.from_iterable(rows)), self.value_dtype.numpy)

    def _check_ready(self) -> None:
        if not self.is_ready:
            raise FailedPreconditionError(f"{self} is not filled.", "run its initializer first.")

    def _check_mutable(self) -> None:
        if not self.is_mutable:
            raise UnimplementedError(f"{self} cannot be changed.", "use a MutableHashTableV2.")


class DenseTable(Table):
    """A mutable table that is exported and imported as the buckets of an open-addressed hash table.

    Two reserved keys mark the empty buckets and the emptied ones. TensorFlow takes imported buckets
    as they are, so each key must lie where its search looks.
    """

    reserved: list[Any]
    bucket_count: int
    max_load: float

    def find(self, keys: Array, default: Array) -> Array:
        return super().find(self._checked(keys), default)

    def insert(self, keys: Array, values: Array) -> None:
        super().insert(self._checked(keys), values)

    def remove(self, keys: Array) -> None:
        super().remove(self._checked(keys))

    def fill(self, keys: Array, values: Array) -> None:
        keys = keys.reshape(-1)
        wanted = len(keys) * math.prod(self.value_shape)
        merge_dims(values.size, wanted, "numbers of values given and of those in the buckets")
        values = values.reshape(len(keys), *self.value_shape)
        is_used = ~self._is_reserved(keys)
        super().fill(keys[is_used], values[is_used])

    def export(self) -> tuple[Array, Array]:
        keys, values = super().export()
        count = self.bucket_count
        while len(keys) > count * self.max_load:
            count *= 2
        limits.check_tensor([count], 8)
        places = _place_in_buckets(keys, count)
        all_keys = vector(self.reserved[:1], keys.dtype).repeat(count)
        all_values = blank(np, (count, *self.value_shape), values.dtype)
        all_keys[places], all_values[places] = keys, values
        return all_keys[:, None], all_values.reshape(count, math.prod(self.value_shape))

    def _is_reserved(self, keys: Array) -> Array:
        return (keys[..., None] == vector(self.reserved, keys.dtype)).any(-1)

    def _checked(self, keys: Array) -> Array:
        if self._is_reserved(keys).any():
            raise InvalidArgumentError(
                f"{self} is given one of its reserved keys, {self.reserved}.",
                "choose an empty key and a deleted key that the data never holds.",
            )
        return keys


def _place_in_buckets(keys: Array, count: int) -> Array:
    """Each key's bucket: from its hash, steps of 1, 2, 3 and so on lead to a free one."""
    if keys.dtype == object:
        keys = np.frombuffer(hash_buckets(elements(keys), count, "murmur"), np.int64)
    places = keys.astype(np.int64) % count
    is_taken, step = np.zeros(count, bool), 0
    waiting = np.arange(len(keys))
    while len(waiting):
        places[waiting] = (places[waiting] + step) % count
        wanted, first = np.unique(places[waiting], return_index=True)
        waiting = np.delete(waiting, first[~is_taken[wanted]])
        is_taken[wanted] = True
        step += 1
    return places


def as_table(handle: Any) -> Table:
    if not isinstance(handle, Table):
        raise InvalidArgumentError(
            f"it needs a table, but is given {handle!r}.", "pass the output of a HashTableV2."
        )
    return handle
