"""The state behind a lookup table's handle."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Iterable
from typing import Any

from graphrt.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array
from graphrt.ops._strings import elements, vector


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
        self._lock = threading.Lock()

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


def as_table(handle: Any) -> Table:
    if not isinstance(handle, Table):
        raise InvalidArgumentError(
            f"it needs a table, but is given {handle!r}.", "pass the output of a HashTableV2."
        )
    return handle
