"""Dtypes, shapes and arrays to and from their messages."""

from __future__ import annotations

import math

import numpy as np

from graphrt import limits
from graphrt.errors import UnimplementedError
from graphrt.formats.protobuf.schema import Message
from graphrt.formats.protobuf.wire import decode_varint
from graphrt.fs.failures import corrupt
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.values import Array, LazyArray

_REF_OFFSET = 100  # DT_FLOAT_REF is DT_FLOAT + 100
_DTYPE_NAMES = """FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8
    QINT32 BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64
    FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2
    UINT2 FLOAT4_E2M1FN"""
_DTYPE_VALUES = " ".join(
    f"DT_{name}={number} DT_{name}_REF={number + _REF_OFFSET}"
    for number, name in enumerate(_DTYPE_NAMES.split(), 1)
)

# For the schemas that hold tensors. `file_range` is ours: see formats/graphdef/large_tensors.py.
TENSOR_MESSAGES = f"enum DataType {{ DT_INVALID=0 {_DTYPE_VALUES} }}" + """
TensorShape { 2 dim: Dim*; 3 unknown_rank: bool }
Dim { 1 size: int64; 2 name: string }
Tensor {
    1 dtype: DataType; 2 tensor_shape: TensorShape; 3 version_number: int32
    4 tensor_content: bytes; 5 float_val: float*; 6 double_val: double*; 7 int_val: int32*
    8 string_val: bytes*; 9 scomplex_val: float*; 10 int64_val: int64*; 11 bool_val: bool*
    12 dcomplex_val: double*; 13 half_val: int32*; 14 resource_handle_val: ResourceHandle*
    15 variant_val: Variant*; 16 uint32_val: uint32*; 17 uint64_val: uint64*
    18 float8_val: bytes; 500000000 file_range: uint64*
}
ResourceHandle {
    1 device: string; 2 container: string; 3 name: string; 4 hash_code: uint64
    5 maybe_type_name: string; 6 dtypes_and_shapes: DtypeAndShape*
}
DtypeAndShape { 1 dtype: DataType; 2 shape: TensorShape }
Variant { 1 type_name: string; 2 metadata: bytes; 3 tensors: Tensor* }
"""  # fmt: skip

# The field that lists a dtype's elements, and the type of that field's own items.
_LISTS = {
    dtypes.float32: ("float_val", "float32"),
    dtypes.float64: ("double_val", "float64"),
    dtypes.complex64: ("scomplex_val", "float32"),
    dtypes.complex128: ("dcomplex_val", "float64"),
    dtypes.int64: ("int64_val", "int64"),
    dtypes.uint32: ("uint32_val", "uint32"),
    dtypes.uint64: ("uint64_val", "uint64"),
    dtypes.bool_: ("bool_val", "bool"),
    dtypes.string: ("string_val", "object"),
    **dict.fromkeys(dtypes.HALF, ("half_val", "int32")),
    **dict.fromkeys(dtypes.QUANTIZED, ("int_val", "int32")),
    **dict.fromkeys(dtypes.FLOAT8, ("float8_val", "bytes")),
    **dict.fromkeys(
        (dtypes.int8, dtypes.int16, dtypes.int32, dtypes.uint8, dtypes.uint16), ("int_val", "int32")
    ),
}
_MOST_ELEMENTS = 2**59  # so that a size in bytes fits in an int64
_MOST_PADDED_AT_ONCE = 4096


def decode_dtype(number: int) -> DType:
    """A reference to a type counts as the type; outputs know for themselves which they are."""
    return dtypes.from_number(number - _REF_OFFSET if number > _REF_OFFSET else number)


def decode_shape(message: Message) -> Shape:
    if message.unknown_rank:
        return UNKNOWN
    return Shape([None if dim.size < 0 else dim.size for dim in message.dim])


def encode_shape(shape: Shape, message: Message) -> None:
    message.SetInParent()
    message.unknown_rank = shape.dims is None
    for size in shape.dims or ():
        message.dim.add(size=-1 if size is None else size)


def array_shape(message: Message) -> tuple[int, ...]:
    """The shape of a stored tensor, which must be one that an array can have."""
    dims = tuple([dim.size for dim in message.dim])
    if len(dims) > limits.MOST_AXES or (dims and min(dims) < 0):
        raise corrupt(f"a tensor in it has the shape {list(dims[: limits.MOST_AXES])}")
    if math.prod(filter(None, dims)) >= _MOST_ELEMENTS:
        raise corrupt(f"a tensor in it has the shape {list(dims)}, which no memory holds")
    return dims


def has_arrays(dtype: DType) -> bool:
    return dtype in _LISTS


def no_arrays(dtype: DType) -> UnimplementedError:
    return UnimplementedError(
        f"graphrt cannot read tensors of type {dtype}.",
        "export the model with ordinary numeric or string tensors.",
    )


def check_byte_count(count: int, dtype: DType, shape: tuple[int, ...]) -> None:
    if count != math.prod(shape) * dtype.itemsize:
        raise corrupt(f"a tensor of {dtype}{list(shape)} has {count} bytes")


def from_bytes(data: bytes | Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """A view of `data` as plain elements."""
    check_byte_count(len(data), dtype, shape)
    if dtype is dtypes.bool_:  # kernels count on 0 and 1
        return np.frombuffer(data, np.uint8).astype(bool).reshape(shape)
    return np.frombuffer(data, dtype.numpy).reshape(shape)


def decode_tensor(message: Message) -> Array | LazyArray:
    """A read-only array. One value that stands for many is not repeated in memory."""
    dtype, shape = decode_dtype(message.dtype), array_shape(message.tensor_shape)
    if not has_arrays(dtype):
        raise no_arrays(dtype)
    limits.check_tensor(shape, dtype.itemsize)
    content = message.tensor_content
    if not content or 0 in shape:
        if dtype is dtypes.string and message.string_val:  # the last stands for all the rest
            repeats = math.prod(shape) - len(message.string_val)
            limits.check_text(max(repeats, 0) * len(message.string_val[-1]))
        value = _fill(listed_elements(message, dtype), shape)
    elif dtype is dtypes.string:
        value = _split_strings(content, math.prod(shape)).reshape(shape)
    else:
        value = from_bytes(content, dtype, shape)
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return value


def encode_tensor(value: Array | LazyArray, message: Message) -> None:
    array = np.asarray(value)
    dtype = dtypes.as_dtype(array.dtype)
    message.dtype = dtype.number
    encode_shape(Shape(array.shape), message.tensor_shape)
    if is_one_value(array):
        _list_elements(array.flat[:1], dtype, message)
    elif dtype is dtypes.string:
        _list_elements(array.reshape(-1), dtype, message)
    else:
        message.tensor_content = array.tobytes()


def is_one_value(value: Array | LazyArray) -> bool:
    """Whether `value` is a single element, or a broadcast of one."""
    if not isinstance(value, np.ndarray) or value.size == 0:
        return False
    return all(size == 1 or not step for size, step in zip(value.shape, value.strides, strict=True))


def listed_elements(message: Message, dtype: DType) -> Array:
    field, item_type = _LISTS[dtype]
    if dtype in dtypes.FLOAT8:
        return np.frombuffer(message.float8_val, dtype.numpy)
    listed = getattr(message, field)  # a list of its numbers would take ten times their memory
    items = np.array(listed[:] if dtype is dtypes.string else listed, item_type)
    if dtype in dtypes.HALF:
        return items.astype(np.uint16).view(dtype.numpy)
    if dtype.is_complex:
        return items[: len(items) // 2 * 2].view(dtype.numpy)
    return np.asarray(items, dtype.numpy)


def _list_elements(elements: Array, dtype: DType, message: Message) -> None:
    field, item_type = _LISTS[dtype]
    if dtype in dtypes.FLOAT8:
        message.float8_val = elements.tobytes()
        return
    if dtype in dtypes.HALF:
        elements = elements.view(np.uint16)
    elif dtype.is_complex:
        elements = elements.view(item_type)
    getattr(message, field).extend(elements.tolist())


def _fill(elements: Array, shape: tuple[int, ...]) -> Array | LazyArray:
    """The last listed element also stands for all after it, and none for zeros.

    TensorFlow ignores those past the end, and writes one for an empty tensor of strings.
    """
    size = math.prod(shape)
    if len(elements) >= size:
        return elements[:size].reshape(shape)
    if len(elements) == 0:
        elements = np.full(1, b"" if elements.dtype == object else 0, elements.dtype)
    if len(elements) == 1:
        return np.broadcast_to(elements.reshape(()), shape)

    def padded() -> Array:
        return np.pad(elements, (0, size - len(elements)), "edge").reshape(shape)

    return padded() if size <= _MOST_PADDED_AT_ONCE else LazyArray(elements.dtype, shape, padded)


def decode_lengths(data: bytes, count: int) -> tuple[list[int], int]:
    """The lengths that packed strings begin with, and the position after them."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = decode_varint(data, position)
        lengths.append(length)
    return lengths, position


def cut_strings(data: bytes, position: int, lengths: list[int]) -> Array:
    """The strings of those `lengths` that fill `data` from `position`."""
    if position + sum(lengths) != len(data):
        raise corrupt("the strings of a tensor do not have their stated lengths")
    strings = np.empty(len(lengths), object)
    for index, length in enumerate(lengths):
        strings[index] = data[position : position + length]
        position += length
    return strings


def _split_strings(content: bytes, count: int) -> Array:
    lengths, position = decode_lengths(content, count)
    return cut_strings(content, position, lengths)
