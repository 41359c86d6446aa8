"""Ops that read and write the fields of any protobuf message, given its descriptor."""

from __future__ import annotations

import contextlib
import functools
import importlib
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt.errors import DataLossError, InvalidArgumentError
from graphrt.formats.protobuf import wire
from graphrt.formats.protobuf.records import RECORDS
from graphrt.formats.protobuf.schema import parse
from graphrt.ir import deadline, dtypes
from graphrt.ir.context import Context
from graphrt.ir.declare import at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import text_size
from graphrt.ops.common import filled
from graphrt.ops.stateful.file_io import read_file
from graphrt.ops.text.string_arrays import as_bytes, check_text, elements, shown, vector

_INLINE, _LOCAL = "bytes://", "local://"
_EXAMPLE_MESSAGES = "Example SequenceExample Features Feature FeatureLists FeatureList"
_KNOWN = {
    **{name: name for name in f"{_EXAMPLE_MESSAGES} BytesList FloatList Int64List".split()},
    "TensorProto": "Tensor",
    "TensorShapeProto": "TensorShape",
    "TensorShapeProto.Dim": "Dim",
}
_WELL_KNOWN = ("any", "duration", "timestamp", "wrappers", "struct", "empty", "descriptor")

_INT32S, _UINT32S = (dtypes.int32, dtypes.int64), (dtypes.uint32, dtypes.uint64)
# By a field's type: its dtypes, narrowest first; and struct's letter, or else how its varint reads.
_TYPES: dict[int, tuple[tuple[DType, ...], str]] = {
    1: ((dtypes.float64,), "d"),
    2: ((dtypes.float32, dtypes.float64), "f"),
    3: ((dtypes.int64,), "plain"),
    4: ((dtypes.uint64,), "plain"),
    5: (_INT32S, "plain"),
    6: ((dtypes.uint64,), "Q"),
    7: (_UINT32S, "I"),
    8: ((dtypes.bool_,), "plain"),
    **dict.fromkeys((9, 11, 12), ((dtypes.string,), "")),
    13: (_UINT32S, "plain"),
    14: ((dtypes.int32,), "plain"),
    15: (_INT32S, "i"),
    16: ((dtypes.int64,), "q"),
    17: (_INT32S, "zigzag"),
    18: ((dtypes.int64,), "zigzag"),
}


class _Field:
    """Goes between one field's values and the wire."""

    def __init__(self, descriptor: Any, dtype: DType) -> None:
        allowed, self.form = _TYPES.get(descriptor.type, ((), ""))
        if dtype not in allowed:
            raise InvalidArgumentError(
                f"the field {descriptor.name!r} cannot be {dtype}.",
                f"use one of {list(allowed)}." if allowed else "leave out groups.",
            )
        self.number, self.dtype, self.own_dtype = descriptor.number, dtype, allowed[0]
        self.is_packed = descriptor.is_packed
        self.is_repeated = isinstance(default := descriptor.default_value, list) or (
            getattr(descriptor, "is_repeated", None) or getattr(descriptor, "label", 0) == 3
        )
        default = None if self.is_repeated else default
        self.default = as_bytes(default) if isinstance(default, str) else default
        self.default = self.default or (0 if self.form else b"")
        self.wire_type = wire.VARINT if self.form else wire.DELIMITED
        if len(self.form) == 1:
            self.wire_type = wire.FIXED32 if self.own_dtype.itemsize == 4 else wire.FIXED64

    def decode(self, wire_type: int, data: bytes) -> list[Any]:
        if wire_type not in (self.wire_type, wire.DELIMITED):
            return []
        if not self.form:
            return [data]
        if len(self.form) == 1:
            return [value for (value,) in struct.iter_unpack(f"<{self.form}", data)]
        numbers, at, bits = [], 0, 8 * self.own_dtype.itemsize
        while at < len(data):
            number, at = wire.decode_varint(data, at)
            numbers.append(number != 0 if bits == 8 else number % 2**bits)
        if self.form == "zigzag":
            return [n >> 1 ^ -(n & 1) for n in numbers]
        return [n - (n >> bits - 1 << bits) for n in numbers] if self.dtype.kind == "i" else numbers

    def encode(self, values: Array) -> bytes:
        items = values.astype(self.own_dtype.numpy).tolist()
        if not self.form:
            return b"".join(wire.delimited(self.number, item) for item in items)
        if len(self.form) == 1:
            parts = [struct.pack(f"<{self.form}", item) for item in items]
        else:
            items = [n << 1 ^ n >> 63 for n in items] if self.form == "zigzag" else items
            parts = [wire.encode_varint(item % 2**64) for item in items]
        if self.is_packed:
            return wire.delimited(self.number, b"".join(parts)) if parts else b""
        tag = wire.encode_varint(self.number << 3 | self.wire_type)
        return b"".join(tag + part for part in parts)


@functools.lru_cache(32)
def _described(descriptors: bytes, name: str) -> Any:
    """A message's descriptor, from a FileDescriptorSet."""
    from google.protobuf import descriptor_pb2, descriptor_pool

    pool = descriptor_pool.DescriptorPool()
    try:
        for file in parse(descriptor_pb2.FileDescriptorSet, descriptors).file:
            pool.AddSerializedFile(file.SerializeToString())
        return pool.FindMessageTypeByName(name)
    except (DataLossError, TypeError, KeyError, UnicodeError) as fault:
        raise InvalidArgumentError(
            f"descriptor_source does not describe {name!r}: {str(fault)[:200]}",
            "give a FileDescriptorSet with its file, after all that the file imports.",
        ) from None


def _linked(name: str) -> Any:
    """The descriptor of a message that TensorFlow would have."""
    package, _, rest = name.partition(".")
    if package == "tensorflow" and rest in _KNOWN:
        return getattr(RECORDS, _KNOWN[rest]).DESCRIPTOR
    for file in _WELL_KNOWN if name.startswith("google.protobuf.") else ():
        pool = importlib.import_module(f"google.protobuf.{file}_pb2").DESCRIPTOR.pool
        with contextlib.suppress(KeyError, UnicodeError):
            return pool.FindMessageTypeByName(name)
    raise InvalidArgumentError(
        f"graphrt does not know the message {name!r}.",
        f'set descriptor_source to "{_INLINE}" and a serialized FileDescriptorSet.',
    )


class _Described:
    if TYPE_CHECKING:
        message_type: str
        field_names: list[str]
        descriptor_source: str

    def descriptor(self, context: Context) -> Any:
        source = as_bytes(self.descriptor_source)
        if self.descriptor_source in ("", _LOCAL):
            return _linked(self.message_type)
        if self.descriptor_source.startswith(_INLINE):
            return _described(source[len(_INLINE) :], self.message_type)
        return _described(read_file(context, source), self.message_type)

    def fields(self, message: Any, types: list[DType]) -> list[_Field]:
        fields = []
        for name, dtype in zip(self.field_names, types, strict=True):
            found = None
            with contextlib.suppress(KeyError, UnicodeError):
                found = message.fields_by_name.get(name)
                found = found or message.file.pool.FindExtensionByName(name)
            if found is None or found.containing_type.full_name != message.full_name:
                raise InvalidArgumentError(
                    f"{self.message_type} has no field {name!r}.",
                    f"choose among {list(message.fields_by_name)}.",
                )
            fields.append(_Field(found, dtype))
        return fields


@op("DecodeProtoV2", "bytes: string", "sizes: int32, values: output_types", stateful=True)
class DecodeProtoV2(_Described):
    """How many values each message has for each field, and those, padded with the default."""

    message_type: str
    field_names: list[str]
    output_types: list[DType] = at_least(0)
    descriptor_source: str = _LOCAL
    message_format: str = "binary"
    sanitize: bool = False

    def shape(self, messages: Known) -> tuple[Shape, list[Shape]]:
        count = merge_dims(len(self.field_names), len(self.output_types), "fields and their types")
        if self.message_format not in ("binary", "text"):
            raise InvalidArgumentError(
                f"message_format is {self.message_format!r}.", 'use "binary" or "text".'
            )
        return messages.shape + (count,), [messages.shape + (None,)] * len(self.field_names)

    def execute(self, context: Context, messages: Array) -> tuple[Array, list[Array]]:
        check_text(text_size(messages))
        descriptor = self.descriptor(context)
        fields = self.fields(descriptor, self.output_types)
        rows = [self._read(descriptor, fields, data) for data in elements(messages)]
        sizes = np.array([[*map(len, row)] for row in rows]).reshape(len(rows), len(fields))
        outputs = []
        for number, field in enumerate(fields):
            width = int(sizes[:, number].max(initial=1))
            default = vector([field.default], field.own_dtype.numpy).astype(field.dtype.numpy)
            padded = filled(np, (len(rows), width), default, default.dtype)
            values = vector([value for row in rows for value in row[number]], default.dtype)
            padded[np.arange(width) < sizes[:, number, None]] = values
            outputs.append(padded.reshape(*messages.shape, width))
        return sizes.reshape(*messages.shape, len(fields)), outputs

    def _read(self, descriptor: Any, fields: list[_Field], given: bytes) -> list[list[Any]]:
        from google.protobuf import message_factory, text_format

        found: dict[int, list[wire.Field]] = {field.number: [] for field in fields}
        try:
            data, kind = given, message_factory.GetMessageClass(descriptor)
            if self.message_format == "text":
                data = text_format.Parse(given.decode(), kind()).SerializePartialToString()
            elif self.sanitize:
                data = parse(kind, given).SerializePartialToString()
            for part in deadline.checking(wire.fields(lambda i, j: data[i:j], 0, len(data))):
                found.get(part.number, []).append(part)
            rows = [
                [x for p in found[f.number] for x in f.decode(p.wire_type, data[p.start : p.stop])]
                for f in fields
            ]
        except (DataLossError, struct.error, text_format.Error, UnicodeError):
            raise DataLossError(
                f"{shown(given)} is not a {self.message_type}.", "check how it was serialized."
            ) from None
        return [row if f.is_repeated else row[-1:] for f, row in zip(fields, rows, strict=True)]


@op("EncodeProto", "sizes: int32, values: Tinput_types", "bytes: string", stateful=True)
class EncodeProto(_Described):
    """Messages that have the first `sizes` of each field's values."""

    field_names: list[str]
    message_type: str
    descriptor_source: str = _LOCAL
    Tinput_types: list[DType] = at_least(1)

    def shape(self, sizes: Known, values: list[Known]) -> Shape:
        count = merge_dims(len(self.field_names), len(values), "numbers of fields and of values")
        batch = sizes.shape.with_rank_at_least(1, "sizes").merge_dim(-1, count, "fields")[:-1]
        for known in values:
            batch = batch.merge(known.shape.with_rank_at_least(1, "values")[:-1], "leading shapes")
        return batch

    def execute(self, context: Context, sizes: Array, values: list[Array]) -> Array:
        fields = self.fields(self.descriptor(context), self.Tinput_types)
        if ((sizes < 0) | (sizes > [array.shape[-1] for array in values])).any():
            raise InvalidArgumentError(
                "a size is negative, or more than its field has values.", "correct the sizes."
            )
        check_text(sum(text_size(array) for array in values if array.dtype == object))
        order = sorted(range(len(fields)), key=lambda k: fields[k].number)
        messages = [
            b"".join(fields[k].encode(values[k][row][: sizes[row][k]]) for k in order)
            for row in deadline.checking(np.ndindex(sizes.shape[:-1]))
        ]
        return vector(messages).reshape(sizes.shape[:-1])
