"""Lookup tables. Most ops come in two forms: V2 takes a resource, and the older one a reference."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.context import Context
from graphrt.ir.declare import Op, OpClass, at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.stateful.file_io import read_lines
from graphrt.ops.stateful.table_storage import (
    DenseTable,
    Table,
    VectorKeyTable,
    as_table,
    packed_keys,
)
from graphrt.ops.text.string_arrays import as_bytes, parse_number, shown, vector

_LINE_NUMBER, _WHOLE_LINE = -1, -2


def _makes_table(name: str) -> Callable[[OpClass], OpClass]:
    old = op(name, outputs="table_handle: Ref(string)", stateful=True)
    new = op(f"{name}V2", outputs="table_handle: resource", stateful=True)
    return lambda cls: new(old(cls))


def _uses_table(name: str, inputs: str = "", outputs: str = "") -> Callable[[OpClass], OpClass]:
    rest = f", {inputs}" if inputs else ""
    old = op(name, f"table_handle: Ref(string){rest}", outputs)
    new = op(f"{name}V2", f"table_handle: resource{rest}", outputs, stateful=True)
    return lambda cls: new(old(cls))


class _Maker(Op):
    if TYPE_CHECKING:
        key_dtype: DType
        value_dtype: DType

    def shape_of_values(self) -> tuple[int, ...]:
        return ()

    def shape(self, *reserved: Known) -> Shape | Known:
        if any(dtype.kind in "O?" for dtype in (self.key_dtype, self.value_dtype)):
            raise InvalidArgumentError(
                f"a table cannot map {self.key_dtype} to {self.value_dtype}.",
                "use numbers or strings.",
            )
        return SCALAR

    def make(self, name: str, *reserved: Array) -> Table:
        return Table(
            name, self.key_dtype, self.value_dtype, self.shape_of_values(), self.is_mutable
        )


class _OfTensors(_Maker):
    value_shape: Shape = SCALAR

    def shape_of_values(self) -> tuple[int, ...]:
        if self.value_shape.concrete is None:
            raise InvalidArgumentError(f"value_shape is {self.value_shape}.", "give every size.")
        limits.check_tensor([max(size, 1) for size in self.value_shape.concrete], 8)
        return self.value_shape.concrete


class _Dense(_OfTensors):
    """Where keys are vectors, the handle's `item` is one."""

    initial_num_buckets: int = 131072
    max_load_factor: float = 0.8

    def shape(self, *reserved: Known) -> Shape | Known:
        count = self.initial_num_buckets
        if count < 4 or count & (count - 1) or not 0 < self.max_load_factor < 1:
            raise InvalidArgumentError(
                f"it asks for {count} buckets, filled to {self.max_load_factor}.",
                "give a power of two from 4 up, and a load factor between 0 and 1.",
            )
        super().shape()
        key = reserved[0].shape.merge(reserved[-1].shape, "shapes of the reserved keys")
        if key.with_rank_at_most(1, "a key").rank == 0 or len(reserved) == 1:
            return SCALAR
        return Known(dtypes.resource, SCALAR, item=Known(self.key_dtype, key))

    def make(self, name: str, *reserved: Array) -> Table:
        keys = [key.tolist() for key in reserved]
        if keys[:1] == keys[1:] or not reserved[0].size:
            raise InvalidArgumentError(
                "the empty key and the deleted key are equal.", "give two different keys."
            )
        kind = self.value_dtype, self.shape_of_values(), True
        sizes: Any = {"bucket_count": self.initial_num_buckets, "max_load": self.max_load_factor}
        if not reserved[0].ndim:
            return DenseTable(name, self.key_dtype, *kind, reserved=keys, **sizes)
        sizes |= {"part_dtype": self.key_dtype, "key_length": reserved[0].size}
        packed = packed_keys(np.stack(reserved)).tolist()
        return VectorKeyTable(name, dtypes.string, *kind, reserved=packed, **sizes)


@_makes_table("HashTable")
class HashTable(_Maker):
    """A table that is filled once, by an initializer."""

    creates = traits.TABLE

    container: str = ""
    shared_name: str = ""
    use_node_name_sharing: bool = False
    key_dtype: DType
    value_dtype: DType

    @property
    def name(self) -> str:
        return self.shared_name or self.node_name

    @property
    def key(self) -> Hashable:
        is_shared = bool(self.shared_name) or self.use_node_name_sharing
        return "table", self.container, self.name, is_shared

    def execute(self, context: Context, *reserved: Array) -> Table:
        table = context.resource(self.key, lambda: self.make(self.name, *reserved))
        table.check_dtypes(self.key_dtype, self.value_dtype)
        return table


@_makes_table("MutableHashTable")
class MutableHashTable(HashTable):
    """A table of scalars that starts empty and can be changed."""

    is_mutable = True


@_makes_table("MutableHashTableOfTensors")
class MutableHashTableOfTensors(_OfTensors, MutableHashTable):
    """A table of vectors that starts empty and can be changed."""


_RESERVED_KEYS = "empty_key: key_dtype, deleted_key: key_dtype"


@op("MutableDenseHashTable", "empty_key: key_dtype", "table_handle: Ref(string)", stateful=True)
@op("MutableDenseHashTableV2", _RESERVED_KEYS, "table_handle: resource", stateful=True)
class MutableDenseHashTable(_Dense, MutableHashTable):
    """A table with scalars or vectors as keys, which can be changed and is exported as buckets."""


class _Anonymous(_Maker):
    creates = traits.ANONYMOUS_TABLE

    key_dtype: DType
    value_dtype: DType

    def execute(self, context: Context, *reserved: Array) -> Table:
        return self.make(self.node_name, *reserved)


@op("AnonymousHashTable", outputs="table_handle: resource", stateful=True)
class AnonymousHashTable(_Anonymous):
    """A new HashTable on each run. In a SavedModel's main graph, it is made once."""


@op("AnonymousMutableHashTable", outputs="table_handle: resource", stateful=True)
class AnonymousMutableHashTable(_Anonymous):
    """A new MutableHashTable on each run. In a SavedModel's main graph, it is made once."""

    is_mutable = True


@op("AnonymousMutableHashTableOfTensors", outputs="table_handle: resource", stateful=True)
class AnonymousMutableHashTableOfTensors(_OfTensors, AnonymousMutableHashTable):
    """The same, for a MutableHashTableOfTensors."""


@op("AnonymousMutableDenseHashTable", _RESERVED_KEYS, "table_handle: resource", stateful=True)
class AnonymousMutableDenseHashTable(_Dense, AnonymousMutableHashTable):
    """The same, for a MutableDenseHashTable."""


def _typed_table(handle: Any, key_dtype: DType, value_dtype: DType) -> Table:
    table = as_table(handle)
    table.check_dtypes(key_dtype, value_dtype)
    return table


class _KeysAndValues:
    Tin: DType
    Tout: DType

    def table(self, handle: Any) -> Table:
        return _typed_table(handle, self.Tin, self.Tout)


@_uses_table("LookupTableFind", "keys: Tin, default_value: Tout", "values: Tout")
class LookupTableFind(_KeysAndValues):
    """The value for each key, or the default where there is none."""

    reads = traits.TABLE

    def shape(self, handle: Known, keys: Known, default: Known) -> Shape:
        return keys.shape if default.shape.rank == 0 and handle.item is None else UNKNOWN

    def execute(self, context: Context, handle: Any, keys: Array, default: Array) -> Array:
        return self.table(handle).find(keys, default)


@_uses_table("LookupTableInsert", "keys: Tin, values: Tout")
class LookupTableInsert(_KeysAndValues):
    """Sets the value for each key."""

    writes = traits.TABLE

    def execute(self, context: Context, handle: Any, keys: Array, values: Array) -> None:
        self.table(handle).insert(keys, values)


@_uses_table("LookupTableImport", "keys: Tin, values: Tout")
class LookupTableImport(_KeysAndValues):
    """Replaces the table's contents."""

    writes = traits.TABLE
    overwrites = True

    def execute(self, context: Context, handle: Any, keys: Array, values: Array) -> None:
        self.table(handle).fill(keys, values)


@_uses_table("LookupTableExport", outputs="keys: Tkeys, values: Tvalues")
class LookupTableExport:
    """All keys, in no promised order, and their values."""

    reads = traits.TABLE

    Tkeys: DType
    Tvalues: DType

    def shape(self, handle: Known) -> tuple[Shape, Shape]:
        return UNKNOWN, UNKNOWN

    def execute(self, context: Context, handle: Any) -> tuple[Array, Array]:
        return _typed_table(handle, self.Tkeys, self.Tvalues).export()


@op("LookupTableRemoveV2", "table_handle: resource, keys: Tin", stateful=True)
class LookupTableRemoveV2:
    """Removes the keys that the table has."""

    writes = traits.TABLE

    Tin: DType

    def execute(self, context: Context, handle: Any, keys: Array) -> None:
        _typed_table(handle, self.Tin, as_table(handle).value_dtype).remove(keys)


@_uses_table("LookupTableSize", outputs="size: int64")
class LookupTableSize:
    """The number of keys."""

    reads = traits.TABLE

    def shape(self, handle: Known) -> Shape:
        return SCALAR

    def execute(self, context: Context, handle: Any) -> int:
        return len(as_table(handle))


@_uses_table("InitializeTable", "keys: Tkey, values: Tval")
class InitializeTable:
    """Fills a table from a vector of keys and one of values."""

    writes = traits.TABLE
    overwrites = True

    Tkey: DType
    Tval: DType

    def shape(self, handle: Known, keys: Known, values: Known) -> None:
        keys.shape.with_rank(1, "keys").merge(values.shape, "shapes of keys and values")

    def execute(self, context: Context, handle: Any, keys: Array, values: Array) -> None:
        _typed_table(handle, self.Tkey, self.Tval).fill(keys, values)


@_uses_table("InitializeTableFromTextFile", "filename: string")
class InitializeTableFromTextFile:
    """Fills a table from a file. An index is a column, -1 the line's number, or -2 the line."""

    writes = traits.TABLE
    overwrites = True

    key_index: int = at_least(_WHOLE_LINE)
    value_index: int = at_least(_WHOLE_LINE)
    vocab_size: int = at_least(-1, default=-1)
    delimiter: str = "\t"
    offset: int = 0

    def shape(self, handle: Known, filename: Known) -> None:
        filename.shape.with_rank(0, "filename")
        if len(as_bytes(self.delimiter)) != 1:
            raise InvalidArgumentError(f"delimiter is {self.delimiter!r}.", "give one character.")

    def execute(self, context: Context, handle: Any, filename: Array) -> None:
        table = as_table(handle)
        if table.is_ready and not table.is_mutable:
            return
        lines = self._read_lines(context, filename.item())
        keys = self._column(lines, self.key_index, table.key_dtype)
        table.fill(keys, self._column(lines, self.value_index, table.value_dtype))

    def _read_lines(self, context: Context, filename: bytes) -> list[bytes]:
        lines, path = read_lines(context, filename), repr(os.fsdecode(filename))
        if len(lines) < self.vocab_size:
            raise InvalidArgumentError(
                f"{path} has {len(lines)} lines, but vocab_size is {self.vocab_size}.",
                "check that the file is whole.",
            )
        lines = lines if self.vocab_size < 0 else lines[: self.vocab_size]
        if b"" in lines:
            raise InvalidArgumentError(
                f"line {lines.index(b'') + 1} of {path} is empty.", "remove it."
            )
        return lines

    def _column(self, lines: list[bytes], index: int, dtype: DType) -> Array:
        if index == _LINE_NUMBER:
            if dtype is not dtypes.int64:
                raise InvalidArgumentError(f"a line's number is not {dtype}.", "use int64.")
            return np.arange(len(lines), dtype=np.int64) + self.offset
        fields = lines if index == _WHOLE_LINE else [self._field(line, index) for line in lines]
        if dtype is dtypes.string:
            return vector(fields)
        numbers = vector([parse_number(field, dtype) for field in fields], dtype.numpy)
        return numbers + self.offset if dtype is dtypes.int32 else numbers

    def _field(self, line: bytes, index: int) -> bytes:
        fields = line.split(as_bytes(self.delimiter))
        if index >= len(fields):
            raise InvalidArgumentError(
                f"the line {shown(line)} has no column {index}.", "check the file and delimiter."
            )
        return fields[index]
