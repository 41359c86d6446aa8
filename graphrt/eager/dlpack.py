"""Shares tensors with other array libraries through DLPack."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from graphrt.eager import capsules, handles
from graphrt.eager.devices import on_host
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.conversion import to_array
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array

_HOST = (1, 0)  # DLPack's type and index of the CPU
_ON_GPU = (2, 13)  # CUDA's own memory, and that which it manages
_VERSION = (1, 0)
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4
_ALIGNMENT = 256  # as dlpack.h asks
_TENSORFLOW_ALIGNMENT = 64  # short of which it ends the process
_LEAST_SHARED_BYTES = 4096  # from this size on, the heap's buffers are aligned for DLPack


def _code_of(dtype: DType) -> int:
    return _BFLOAT if dtype is dtypes.bfloat16 else _CODES[dtype.kind]


_DTYPES = {(_code_of(d), 8 * d.itemsize): d for d in (*dtypes.NUMERIC, dtypes.bool_)}


class _Capsule(NamedTuple):
    """A bare capsule, as a producer."""

    capsule: Any
    device: tuple[int, int]

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


class _AlignedCopy(np.ndarray):
    source: EagerTensor  # so that no other tensor takes its id


# By the tensor's id, so that all its consumers share one.
_copies: weakref.WeakValueDictionary[int, _AlignedCopy] = weakref.WeakValueDictionary()


def from_dlpack(source: Any) -> EagerTensor:
    """A tensor over the memory of an array of another library, or of a DLPack capsule.

    Memory that is not dense and row-major is copied. Otherwise later writes to it show in the
    tensor, so make none while an op or a tape needs the value.
    """
    if (device := capsules.device_of(source)) is not None:
        source = _Capsule(source, device)
    if hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] in _ON_GPU:
        from graphrt.eager.accelerators import adopted

        return adopted(source)
    kind, loan = capsules.from_capsule(_capsule_of(source), _itemsize)
    dtype = _DTYPES[kind]
    return handles.borrowing(to_array(np.asarray(loan).view(dtype.numpy), dtype), dtype)


def _capsule_of(source: Any) -> Any:
    if not hasattr(source, "__dlpack__"):
        return source
    try:
        return source.__dlpack__(max_version=_VERSION)
    except TypeError:  # a producer from before DLPack had versions
        if isinstance(source, np.ndarray) and not source.flags.writeable:
            source = source.copy()  # NumPy 2.0 has no way to lend what is read-only
        return source.__dlpack__()


def _itemsize(code: int, bits: int) -> int:
    if (code, bits) not in _DTYPES:
        raise UnimplementedError(
            f"graphrt has no dtype for DLPack's type {code} of {bits} bits.",
            "cast the array first.",
        )
    return _DTYPES[code, bits].itemsize


def dlpack_device(tensor: EagerTensor) -> tuple[int, int]:
    tensor.wait()
    return tensor.payload.__dlpack_device__() if _exports_itself(tensor) else _HOST


def to_dlpack(
    tensor: EagerTensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """`__dlpack__`, which by the protocol refuses with BufferError."""
    tensor.wait()
    if _exports_itself(tensor):
        payload = tensor.payload
        accelerator = getattr(tensor._placed, "accelerator", None)
        if copy is None and accelerator and _is_misaligned_view(payload):
            payload = accelerator.duplicate(payload)
        return payload.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )
    if tensor.dtype.kind not in _CODES:
        raise BufferError(f"DLPack has no type for {tensor.dtype}")
    if dl_device not in (None, _HOST) or (copy is False and tensor.payload is not None):
        raise BufferError(f"the tensor is on {tensor.device}, and cannot be shared in that way")
    is_versioned = max_version is not None and max_version >= _VERSION
    tensor = on_host(tensor)
    array = tensor.contents()
    if copy:
        array = _aligned_copy(array)
    elif not _may_share(tensor, array, is_versioned, is_required=copy is False):
        array = _shared_copy(tensor)
    return capsules.to_capsule(array, _code_of(tensor.dtype), is_versioned, bool(copy))


def _may_share(tensor: EagerTensor, array: Array, is_versioned: bool, is_required: bool) -> bool:
    address = array.ctypes.data
    if capsules.is_borrowed(tensor):  # it goes back as it came, unless the taker may be TensorFlow
        return is_required or is_versioned or address % _TENSORFLOW_ALIGNMENT == 0
    is_large = array.nbytes >= _LEAST_SHARED_BYTES and array.flags.c_contiguous
    return is_large and (is_required or address % _ALIGNMENT == 0)


def _shared_copy(tensor: EagerTensor) -> _AlignedCopy:
    if (copy := _copies.get(id(tensor))) is None:
        copy = _copies[id(tensor)] = _aligned_copy(tensor.contents())
        copy.source = tensor
    return copy


def _aligned_copy(array: Array) -> _AlignedCopy:
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = _AlignedCopy(array.shape, array.dtype, memory.data, -memory.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy


def _is_misaligned_view(payload: Any) -> bool:
    """Of a GPU's array. Whole ones are as CUDA aligns them, or as they were lent."""
    interface = getattr(payload, "__cuda_array_interface__", None)
    return bool(interface and payload.base is not None and interface["data"][0] % _ALIGNMENT)


def _exports_itself(tensor: EagerTensor) -> bool:
    """Whether a device keeps the tensor as an array that speaks DLPack."""
    return hasattr(tensor.payload, "__dlpack__")
