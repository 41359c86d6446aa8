"""Lookup tables. Most ops come in two forms: V2 takes a resource, and the older one a reference."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from graphrt.fs import files
from graphrt.ir import dtypes, traits
from graphrt.ir.context import Context
from graphrt.ir.declare import Op, OpClass, at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.stateful.table_storage import DenseTable, Table, as_table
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


@_makes_table("HashTable")
class HashTable(Op):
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

    def shape_of_values(self) -> tuple[int, ...]:
        return ()

    def shape(self) -> Shape:
        if any(dtype.kind in "O?" for dtype in (self.key_dtype, self.value_dtype)):
            raise InvalidArgumentError(
                f"a table cannot map {self.key_dtype} to {self.value_dtype}.",
                "use numbers or strings.",
            )
        return SCALAR

    def make(self, name: str) -> Table:
        return Table(
            name, self.key_dtype, self.value_dtype, self.shape_of_values(), self.is_mutable
        )

    def execute(self, context: Context) -> Table:
        return self.table(context, self.make)

    def table(self, context: Context, make: Callable[[str], Table]) -> Table:
        table = context.resource(self.key, lambda: make(self.name))
        table.check_dtypes(self.key_dtype, self.value_dtype)
        return table


@_makes_table("MutableHashTable")
class MutableHashTable(HashTable):
    """A table of scalars that starts empty and can be changed."""

    is_mutable = True


@_makes_table("MutableHashTableOfTensors")
class MutableHashTableOfTensors(MutableHashTable):
    """A table of vectors that starts empty and can be changed."""

    value_shape: Shape = SCALAR

    def shape_of_values(self) -> tuple[int, ...]:
        if self.value_shape.concrete is None:
            raise InvalidArgumentError(f"value_shape is {self.value_shape}.", "give every size.")
        limits.check_tensor([max(size, 1) for size in self.value_shape.concrete], 8)
        return self.value_shape.concrete


@op(
    "MutableDenseHashTableV2",
    inputs="empty_key: key_dtype, deleted_key: key_dtype",
    outputs="table_handle: resource",
    stateful=True,
)
class MutableDenseHashTable(MutableHashTableOfTensors):
    """A table with scalar keys that can be changed, and is exported as its hash buckets."""

    initial_num_buckets: int = 131072
    max_load_factor: float = 0.8

    def shape(self, *reserved: Known) -> Shape:
        count = self.initial_num_buckets
        if count < 4 or count & (count - 1) or not 0 < self.max_load_factor < 1:
            raise InvalidArgumentError(
                f"it asks for {count} buckets, filled to {self.max_load_factor}.",
                "give a power of two from 4 up, and a load factor between 0 and 1.",
            )
        if any(key.shape.rank for key in reserved):
            raise UnimplementedError("the table's keys are vectors.", "join each into one key.")
        return super().shape()

    def execute(self, context: Context, *reserved: Any) -> Table:
        def make(name: str) -> Table:
            keys = [key.item() for key in reserved]
            if len(set(keys)) != 2:
                raise InvalidArgumentError(
                    "the empty key and the deleted key are equal.", "give two different keys."
                )
            kind = self.key_dtype, self.value_dtype, self.shape_of_values(), True
            count, load = self.initial_num_buckets, self.max_load_factor
            return DenseTable(name, *kind, reserved=keys, bucket_count=count, max_load=load)

        return self.table(context, make)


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
        return keys.shape if default.shape.rank == 0 else UNKNOWN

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
        return Shape([None]), UNKNOWN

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
        path = context.checked_path(filename)
        if not files.is_file(path):
            raise NotFoundError(
                f"the table's file {str(path)!r} is missing.",
                "put it back; a SavedModel keeps such files in its assets folder.",
            )
        content = files.read_bytes(path, sys.maxsize)
        lines = content.replace(b"\r", b"").removesuffix(b"\n").split(b"\n") if content else []
        if len(lines) < self.vocab_size:
            raise InvalidArgumentError(
                f"{str(path)!r} has {len(lines)} lines, but vocab_size is {self.vocab_size}.",
                "check that the file is whole.",
            )
        lines = lines if self.vocab_size < 0 else lines[: self.vocab_size]
        if b"" in lines:
            raise InvalidArgumentError(
                f"line {lines.index(b'') + 1} of {str(path)!r} is empty.", "remove it."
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
