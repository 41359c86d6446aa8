"""Tensors, dense and sparse, to and from TensorProto messages; and other packed forms."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import DataLossError, InvalidArgumentError
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.records import RECORDS
from graphrt.formats.protobuf.schema import parse
from graphrt.formats.protobuf.wire import MAX_MESSAGE_BYTES, encode_varint
from graphrt.ir import deadline, dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import text_size
from graphrt.ops.sparse.components import (
    Sparse,
    part_shapes,
    sparse_shape,
    split_rows,
    stack_sparse,
)
from graphrt.ops.text.string_arrays import (
    EachString,
    check_text,
    elements,
    map_strings,
    shown,
    vector,
)

_SPARSE = "sparse_indices: int64, sparse_values: {}, sparse_shape: int64"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def _serialized(array: Array, packs_strings: bool) -> bytes:
    size = text_size(array) if array.dtype == object else array.nbytes
    check_text(size)
    if size > MAX_MESSAGE_BYTES:
        raise InvalidArgumentError("the tensor is over a message's 2 GiB.", "serialize its parts.")
    message = RECORDS.Tensor(dtype=dtypes.as_dtype(array.dtype).number)
    tensors.encode_shape(Shape(array.shape), message.tensor_shape)
    if array.dtype != object:
        message.tensor_content = array.tobytes()
    elif packs_strings:
        strings = elements(array)
        message.tensor_content = b"".join([*map(encode_varint, map(len, strings)), *strings])
    else:
        message.string_val.extend(elements(array))
    return message.SerializeToString()


def _parsed(serialized: bytes, dtype: DType) -> Array:
    try:
        message = parse(RECORDS.Tensor, serialized)
        if message.dtype == dtype.number:
            return np.asarray(tensors.decode_tensor(message))
    except DataLossError:
        pass
    raise InvalidArgumentError(
        f"{shown(serialized)} is not a serialized tensor of {dtype}.",
        "feed the result of SerializeTensor, and ask for the dtype that it was given.",
    )


@op("SerializeTensor", "tensor: T", "serialized: string")
class SerializeTensor:
    """The tensor as a TensorProto."""

    T: DType

    def shape(self, tensor: Known) -> Shape:
        return SCALAR

    def evaluate(self, xp: ArrayModule, tensor: Array) -> Array:
        return np.array(_serialized(tensor, False), object)


@op("ParseTensor", "serialized: string", "output: out_type")
class ParseTensor:
    """The tensor in a TensorProto."""

    out_type: DType

    def shape(self, serialized: Known) -> Shape:
        serialized.shape.with_rank(0, "serialized")
        return UNKNOWN

    def evaluate(self, xp: ArrayModule, serialized: Array) -> Array:
        return _parsed(serialized.item(), self.out_type)


class _Boxed:
    """A tensor as a variant."""

    def __init__(self, array: Array) -> None:
        self.array = array.copy()


@op("SerializeSparse", _SPARSE.format("T"), "serialized_sparse: out_type")
class SerializeSparse:
    """The three parts of a sparse tensor, each as a string or a variant."""

    T: DType
    out_type: DType = one_of(dtypes.string, dtypes.variant, default=dtypes.string)

    def shape(self, *parts: Known) -> Shape:
        sparse_shape(*parts)
        return Shape([3])

    def packed(self, part: Array) -> object:
        return _serialized(part, True) if self.out_type is dtypes.string else _Boxed(part)

    def evaluate(self, xp: ArrayModule, *parts: Array) -> Array:
        return vector([*map(self.packed, parts)])


@op("SerializeManySparse", _SPARSE.format("T"), "serialized_sparse: out_type")
class SerializeManySparse(SerializeSparse):
    """SerializeSparse for each row of a sparse tensor."""

    def shape(self, *parts: Known) -> Shape:
        return Shape([sparse_shape(*parts).with_rank_at_least(2, "the sparse tensor")[0], 3])

    def evaluate(self, xp: ArrayModule, *parts: Array) -> Array:
        flat = itertools.chain.from_iterable(split_rows(*parts))
        return vector([*map(self.packed, flat)]).reshape(-1, 3)


@op("DeserializeManySparse", "serialized_sparse: string", _SPARSE.format("dtype"))
class DeserializeManySparse:
    """The sparse tensors in the rows of a matrix, stacked. The largest gives each size."""

    dtype: DType

    def shape(self, serialized: Known) -> tuple[Shape, ...]:
        serialized.shape.merge(Shape([None, 3]), "shape of the input and [count, 3]")
        return part_shapes(None, None)

    def unpacked(self, part: Any, dtype: DType) -> Array:
        if isinstance(part, bytes):
            return _parsed(part, dtype)
        if not isinstance(part, _Boxed) or part.array.dtype != dtype.numpy:
            raise InvalidArgumentError(
                f"the input does not hold sparse tensors of {self.dtype}.",
                "pass the output of a SerializeSparse of the same dtype.",
            )
        return part.array

    def evaluate(self, xp: ArrayModule, serialized: Array) -> Sparse:
        types = dtypes.int64, self.dtype, dtypes.int64
        rows = deadline.checking(serialized.reshape(-1, 3).tolist())
        parts: Any = [tuple(map(self.unpacked, row, types)) for row in rows]
        return stack_sparse(parts, serialized.shape[:-1])


@op("DeserializeSparse", "serialized_sparse: Tserialized", _SPARSE.format("dtype"))
class DeserializeSparse(DeserializeManySparse):
    """The sparse tensors along the last axis, stacked along the others."""

    Tserialized: DType = one_of(dtypes.string, dtypes.variant, default=dtypes.string)

    takes_handles = True

    def shape(self, serialized: Known) -> tuple[Shape, ...]:
        serialized.shape.with_rank_at_least(1).merge_dim(-1, 3, "last size and 3")
        return part_shapes(None, None)


@op("DecodeJSONExample", "json_examples: string", "binary_examples: string")
class DecodeJSONExample(EachString):
    """Each Example in JSON, serialized."""

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        return map_strings(self._convert, strings)

    def _convert(self, text: bytes) -> bytes:
        from google.protobuf import json_format

        deadline.check()
        try:
            return json_format.Parse(text, RECORDS.Example()).SerializeToString(deterministic=True)
        except (json_format.Error, UnicodeError) as fault:
            raise InvalidArgumentError(
                f"{shown(text)} is not an Example in JSON: {str(fault)[:200]}",
                "write it as protobuf's MessageToJson does.",
            ) from None


@op("DecodeCompressed", "bytes: string", "output: string")
class DecodeCompressed(EachString):
    """Each string, unpacked. As in TensorFlow, ZLIB and GZIP give what there is of a cut one."""

    compression_type: str = ""

    def shape(self, strings: Known, *settings: Known) -> Shape:
        if self.compression_type not in ("", "ZLIB", "GZIP", "ZSTD"):
            raise InvalidArgumentError(
                f"compression_type is {self.compression_type!r}.", "use ZLIB, GZIP, ZSTD or none."
            )
        return strings.shape

    def evaluate(self, xp: ArrayModule, strings: Array) -> Array:
        if not self.compression_type:
            return strings
        unpack = self._unzstd if self.compression_type == "ZSTD" else self._inflate
        results, used = [], 0
        for string in deadline.checking(elements(strings)):
            results.append(unpack(string, used))
            used += len(results[-1])
        return vector(results).reshape(strings.shape)

    def _inflate(self, data: bytes, used: int) -> bytes:
        import zlib

        is_gzip, chunks = self.compression_type == "GZIP", []
        while data:
            stream = zlib.decompressobj(zlib.MAX_WBITS + 16 * is_gzip)
            while not stream.eof:
                deadline.check()
                try:
                    chunk = stream.decompress(data, 1 << 22)
                except zlib.error as fault:
                    raise self._damaged(fault) from None
                check_text(used := used + len(chunk))
                chunks.append(chunk)
                if not (data := stream.unconsumed_tail) and not chunk:
                    break
            data = stream.unused_data if is_gzip else b""
        return b"".join(chunks)

    def _unzstd(self, data: bytes, used: int) -> bytes:
        """The frame's header must state the size, which is checked before any work."""
        import cramjam

        flags = data[4] if len(data) > 4 and data.startswith(_ZSTD_MAGIC) else 0
        is_single = flags >> 5 & 1
        start, length = 6 - is_single + (0, 1, 2, 4)[flags & 3], (is_single, 2, 4, 8)[flags >> 6]
        if not length:
            raise InvalidArgumentError(
                f"{shown(data)} is no ZSTD frame that states its size.", "compress it in one call."
            )
        size = int.from_bytes(data[start : start + length], "little") + 256 * (length == 2)
        check_text(used + size)
        limits.check_tensor([size], 1)
        room = np.empty(size, np.uint8)
        try:
            return room[: cramjam.zstd.decompress_into(data, room.data)].tobytes()
        except cramjam.DecompressionError as fault:
            raise self._damaged(fault) from None

    def _damaged(self, fault: Exception) -> DataLossError:
        return DataLossError(
            f"a string is not {self.compression_type} data: {fault}.", "check compression_type."
        )
