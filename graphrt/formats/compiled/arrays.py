"""Arrays to and from the bytes of a section, which are those of a `tensor_content`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.formats.compiled.container import CompiledFile, Writer
from graphrt.fs.failures import corrupt
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array, LazyArray

FEWEST_SECTION_BYTES = 1024  # a smaller constant stays in its graph
_MOST_RESIDENT_BYTES = 16 << 10


def content_of(value: Array | LazyArray) -> bytes | Array:
    array = np.asarray(value, order="C").reshape(-1)
    if array.dtype != object:
        return array.view(np.uint8)
    from graphrt.formats.protobuf.wire import encode_varint

    return b"".join([*(encode_varint(len(text)) for text in array), *array])


def describe(value: Array | LazyArray) -> dict[str, Any]:
    return {"dtype": dtypes.as_dtype(value.dtype).number, "shape": list(value.shape)}


def write_array(writer: Writer, value: Array | LazyArray) -> dict[str, Any]:
    return {**describe(value), "section": writer.add(content_of(value))}


def read_array(file: CompiledFile, entry: dict[str, Any]) -> Array | LazyArray:
    """What `write_array` wrote. A large one is read when it is needed."""
    (dtype, shape), number = type_of(entry), entry["section"]
    if (found := file.constants.get((number, dtype, shape))) is None:

        def load() -> Array:
            return from_content(file.section(number), dtype, shape)

        if dtype.itemsize and file.size_of(number) >= _MOST_RESIDENT_BYTES:
            found = LazyArray(dtype.numpy, shape, load, is_fresh=True)
        else:
            found = load()
            found.flags.writeable = False
    return file.constants.setdefault((number, dtype, shape), found)


def type_of(entry: dict[str, Any]) -> tuple[DType, tuple[int, ...]]:
    dtype, shape = dtypes.from_number(entry["dtype"]), tuple(entry["shape"])
    is_array = dtype is dtypes.string or (dtype.itemsize and dtype.kind != "?")
    if not is_array or not all(type(size) is int and size >= 0 for size in shape):
        raise corrupt("a tensor in it has no valid dtype or shape")
    limits.check_tensor(shape, dtype.itemsize)
    return dtype, shape


def from_content(data: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    if dtype is dtypes.string:
        from graphrt.formats.protobuf.tensors import cut_strings, decode_lengths

        lengths, position = decode_lengths(text := data.tobytes(), math.prod(shape))
        return cut_strings(text, position, lengths).reshape(shape)
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise corrupt(f"a tensor of {dtype}{list(shape)} has {len(data)} bytes")
    # Kernels count on booleans of 0 and 1.
    return (data.astype(bool) if dtype is dtypes.bool_ else data.view(dtype.numpy)).reshape(shape)
