"""A bundle's file names and messages, and how a tensor lies in a shard."""

from __future__ import annotations

import math
import struct

import numpy as np

from graphrt.errors import DataLossError
from graphrt.formats.checkpoint.table import checksum
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import Schema
from graphrt.formats.protobuf.wire import encode_varint
from graphrt.fs.files import Location, extended
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array

_MESSAGES = """
Header { 1 num_shards: int32; 2 is_big_endian: bool; 3 version: Version }
Version { 1 producer: int32; 2 min_consumer: int32 }
Entry {
    1 dtype: DataType; 2 shape: TensorShape; 3 shard_id: int32; 4 offset: int64; 5 size: int64
    6 crc32c: fixed32; 7 slices: Slice*
}
Slice { 1 extent: Extent* }
Extent { 1 start: int64; 2 length: int64? }

CheckpointState {
    1 model_checkpoint_path: string; 2 all_model_checkpoint_paths: string*
    3 all_model_checkpoint_timestamps: double*; 4 last_preserved_timestamp: double
}
ObjectGraph { 1 nodes: Object* }
Object { 1 children: bytes*; 2 attributes: ObjectAttribute* }
ObjectAttribute { 1 name: string; 2 full_name: string; 3 checkpoint_key: string }

SavedSlices { 1 meta: SliceMetas; 2 data: SavedSlice }
SliceMetas { 1 tensor: SliceMeta* }
SliceMeta { 1 name: bytes; 2 shape: TensorShape; 3 type: DataType }
SavedSlice { 1 name: bytes; 2 slice: Slice; 3 data: Tensor }
"""
BUNDLE = Schema(tensors.TENSOR_MESSAGES + _MESSAGES)
HEADER_KEY = b""
OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
FORMAT_VERSION = 1


def index_path(prefix: Location) -> Location:
    return extended(prefix, ".index")


def shard_path(prefix: Location, shard: int, count: int) -> Location:
    return extended(prefix, f".data-{shard:05d}-of-{count:05d}")


def encode_key(key: str) -> bytes:
    return key.encode("utf-8", "surrogateescape")


def decode_key(key: bytes) -> str:
    return key.decode("utf-8", "surrogateescape")


def pack(value: Array) -> tuple[memoryview | bytes, int]:
    """The stored bytes of `value`, and their checksum.

    Strings are stored as their lengths, a checksum of those, and their bytes.
    """
    if value.dtype != object:
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return data.data, checksum(data)
    lengths = [len(string) for string in value.ravel()]
    widened = _as_checksummed(lengths)
    rest = struct.pack("<I", checksum(widened)) + b"".join(value.ravel())
    return b"".join(map(encode_varint, lengths)) + rest, checksum(widened, rest)


def unpack(data: Array, expected_checksum: int, dtype: DType, shape: tuple[int, ...]) -> Array:
    if dtype is not dtypes.string:
        _verify(checksum(data), expected_checksum)
        return tensors.from_bytes(data, dtype, shape)
    stored = data.tobytes()
    lengths, position = tensors.decode_lengths(stored, math.prod(shape))
    strings = tensors.cut_strings(stored, position + 4, lengths)
    _verify(checksum(_as_checksummed(lengths), stored[position:]), expected_checksum)
    return strings.reshape(shape)


def _as_checksummed(lengths: list[int]) -> bytes:
    return b"".join([length.to_bytes(8 if length >> 32 else 4, "little") for length in lengths])


def _verify(found: int, expected: int) -> None:
    if found != expected:
        raise DataLossError(
            "its bytes do not match their checksum: the file is damaged, or was overwritten.",
            "copy or download the checkpoint again, or use an earlier one.",
        )
