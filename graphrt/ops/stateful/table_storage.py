"""The state behind a lookup table's handle."""

from __future__ import annotations

import math
from binascii import hexlify, unhexlify
from typing import Any

import numpy as np

from graphrt import forking, limits
from graphrt.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import merge_dims
from graphrt.ir.values import Array
from graphrt.kernels.stateful.tables import TableStorage
from graphrt.kernels.text.strings import HashBuckets, text_size
from graphrt.ops.common import blank
from graphrt.ops.text.string_arrays import check_text, elements, vector


class Table(TableStorage):
    """A map from scalar keys to values of one shape.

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
        super().__init__(key_dtype, value_dtype, value_shape, is_mutable)
        forking.keep_whole(self)
        self.name = name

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
        if default.shape != self.value_shape:
            self._check_shape(keys, default, "the default")
        return self.find_flat(keys, default).reshape(shape)

    def export(self) -> tuple[Array, Array]:
        self._check_ready()
        keys, values = self.export_flat()
        return keys, values.reshape(len(keys), *self.value_shape)

    def insert(self, keys: Array, values: Array) -> None:
        self._check_mutable()
        self._check_shape(keys, values, "the values")
        self.insert_flat(keys, values)

    def remove(self, keys: Array) -> None:
        self._check_mutable()
        self.remove_flat(keys)

    def fill(self, keys: Array, values: Array) -> None:
        """Replace the contents, unless the table is not mutable and has them already.

        Like TensorFlow, it then takes as many entries as it has for a repeated initializer.
        """
        self._check_shape(keys, values, "the values")
        filled = TableStorage(*self._kind())
        filled.insert_flat(keys, values)
        if not self.is_mutable and len(filled) < keys.size:
            self._check_single_values(keys, values.reshape(-1), filled.find_flat(keys, values))
        if not self.share_entries(filled, not self.is_mutable, True) and len(filled) != len(self):
            raise FailedPreconditionError(
                f"{self} is already filled with other entries.", "use a mutable table."
            )

    def emptied(self) -> Table:
        """A new table of the same kind."""
        return self._of_kind(self._kind(), vars(self))

    def fields(self) -> dict[str, Any]:
        """All that it holds now, in a form that can be pickled."""
        entries = self.export_flat() if self.is_ready else None
        return {"kind": self._kind(), "settings": dict(vars(self)), "entries": entries}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Table:
        table = cls._of_kind(fields["kind"], fields["settings"])
        if fields["entries"] is not None:
            table.insert_flat(*fields["entries"])
            table.share_entries(table, False, True)
        return table

    def take_entries(self, other: Table) -> None:
        """Neither is to be changed afterwards, while the other is still used."""
        self.share_entries(other, False, other.is_ready)

    def _kind(self) -> tuple[DType, DType, tuple[int, ...], bool]:
        return self.key_dtype, self.value_dtype, self.value_shape, self.is_mutable

    @classmethod
    def _of_kind(cls, kind: tuple[Any, ...], settings: dict[str, Any]) -> Table:
        rest = dict(settings)
        return cls(rest.pop("name"), *kind, **rest)

    def _check_single_values(self, keys: Array, values: Array, kept: Array) -> None:
        differs = (kept != values) & (values == values)
        if differs.any():
            key = keys.item(differs.argmax() // math.prod(self.value_shape))
            raise FailedPreconditionError(
                f"{self} is given two values for the key {key!r}.", "keep one of them."
            )

    def _check_shape(self, keys: Array, values: Array, what: str) -> None:
        if values.shape != (wanted := keys.shape + self.value_shape):
            raise InvalidArgumentError(
                f"the shape of {what} is {list(values.shape)}, but must be {list(wanted)}.",
                f"give a value of shape {list(self.value_shape)} for each key.",
            )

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

    def __init__(self, *kind: Any, reserved: list[Any], bucket_count: int, max_load: float) -> None:
        super().__init__(*kind)
        self.reserved, self.bucket_count, self.max_load = reserved, bucket_count, max_load
        self.refused = TableStorage(*self._kind()[:2], (0,), True)
        self.refused.insert_flat(vector(reserved, self.refused.key_dtype.numpy), np.empty(0))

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
        places = _place_in_buckets(self._hashes(keys), count)
        all_keys = vector(self.reserved[:1], keys.dtype).repeat(count)
        all_values = blank(np, (count, *self.value_shape), values.dtype)
        all_keys[places], all_values[places] = keys, values
        return all_keys[:, None], all_values.reshape(count, math.prod(self.value_shape))

    def _hashes(self, keys: Array) -> Array:
        if keys.dtype != object:
            return keys.astype(np.uint64)
        hashes = np.frombuffer(HashBuckets(0, "murmur").of(elements(keys)), np.uint64)
        return hashes.reshape(keys.shape)

    def _is_reserved(self, keys: Array) -> Array:
        return (keys[..., None] == vector(self.reserved, keys.dtype)).any(-1)

    def _checked(self, keys: Array) -> Array:
        if self._is_reserved(keys).any():
            raise InvalidArgumentError(
                f"{self} is given one of its reserved keys, {self.reserved}.",
                "choose an empty key and a deleted key that the data never holds.",
            )
        return keys


class VectorKeyTable(DenseTable):
    """Each key is a vector along the last axis, and is stored as one string."""

    def __init__(self, *kind: Any, part_dtype: DType, key_length: int, **settings: Any) -> None:
        self.part_dtype, self.key_length, self.packs_keys = part_dtype, key_length, True
        super().__init__(*kind, **settings)

    @property
    def key_dtype(self) -> DType:
        return self.part_dtype

    def fill(self, keys: Array, values: Array) -> None:
        super().fill(self._packed(keys), values)

    def export(self) -> tuple[Array, Array]:
        keys, values = super().export()
        return self._unpacked(keys), values

    def _kind(self) -> tuple[DType, DType, tuple[int, ...], bool]:
        return dtypes.string, *super()._kind()[1:]

    def _checked(self, keys: Array) -> Array:
        return super()._checked(self._packed(keys))

    def _hashes(self, keys: Array) -> Array:
        parts = super()._hashes(self._unpacked(keys)).T
        hashes = np.zeros(len(keys), np.uint64)
        for part in parts:
            hashes ^= part + np.uint64(0x9E3779B97F4A7800) + (hashes << 10) + (hashes >> 4)
        return hashes if len(parts) > 1 else parts[0]

    def _packed(self, keys: Array) -> Array:
        if keys.shape[-1:] != (self.key_length,):
            raise InvalidArgumentError(
                f"the keys for {self} have the shape {list(keys.shape)}.",
                f"give each key's {self.key_length} parts along the last axis.",
            )
        return packed_keys(keys)

    def _unpacked(self, keys: Array) -> Array:
        limits.check_tensor([keys.size, self.key_length], 8)
        if self.part_dtype is dtypes.string:
            parts = vector([unhexlify(part) for key in keys.flat for part in key.split(b",")])
        else:
            parts = np.frombuffer(b"".join(keys.flat), self.part_dtype.numpy)
        return parts.reshape(keys.size, self.key_length)


def packed_keys(keys: Array) -> Array:
    rows = keys.reshape(-1, keys.shape[-1])
    if keys.dtype == object:
        check_text(text_size(keys))
        strings = [b",".join(map(hexlify, row)) for row in rows.tolist()]
    else:
        strings = (
            np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()
        )
    return vector(strings).reshape(keys.shape[:-1])


def _place_in_buckets(hashes: Array, count: int) -> Array:
    """Each key's bucket: from its hash, steps of 1, 2, 3 and so on lead to a free one."""
    places = (hashes % np.uint64(count)).astype(np.int64)
    is_taken, step = np.zeros(count, bool), 0
    waiting = np.arange(len(hashes))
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
