"""Lends tensors to other array libraries through DLPack."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from graphrt.eager import capsules
from graphrt.eager.handles import Handle
from graphrt.ir import dtypes
from graphrt.ir.devices import FIRST_CPU
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array

T = TypeVar("T", bound=Handle)

_HOST = (1, 0)  # DLPack's type and index of the CPU
VERSION = (1, 0)
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4
_ALIGNMENT = 256  # as dlpack.h asks
_TENSORFLOW_ALIGNMENT = 64  # short of which it ends the process
_LEAST_SHARED_BYTES = 4096  # from this size on, the heap's buffers are aligned for DLPack


def code_of(dtype: DType) -> int:
    return _BFLOAT if dtype is dtypes.bfloat16 else _CODES[dtype.kind]


class _AlignedCopy(np.ndarray):
    source: Handle  # so that no other tensor takes its id


# By the tensor's id, so that all its consumers share one.
_copies: weakref.WeakValueDictionary[int, _AlignedCopy] = weakref.WeakValueDictionary()


def dlpack_device(tensor: Handle) -> tuple[int, int]:
    tensor.wait()
    return tensor.payload.__dlpack_device__() if _exports_itself(tensor) else _HOST


def to_dlpack(
    tensor: T,
    on_host: Callable[[T], T],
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
    if tensor.dtype.kind not in _CODES or tensor.dtype in dtypes.FLOAT8:
        raise BufferError(f"DLPack has no type for {tensor.dtype}")
    if dl_device not in (None, _HOST) or (copy is False and tensor.payload is not None):
        place = tensor._placed.name if tensor._placed else FIRST_CPU
        raise BufferError(f"the tensor is on {place}, and cannot be shared in that way")
    is_versioned = max_version is not None and max_version >= VERSION
    tensor = on_host(tensor)
    array = tensor.contents()
    if copy:
        array = _aligned_copy(array)
    elif not _may_share(tensor, array, is_versioned, is_required=copy is False):
        array = _shared_copy(tensor)
    return capsules.to_capsule(array, code_of(tensor.dtype), is_versioned, bool(copy))


def _may_share(tensor: Handle, array: Array, is_versioned: bool, is_required: bool) -> bool:
    address = array.ctypes.data
    if capsules.is_borrowed(tensor):  # it goes back as it came, unless the taker may be TensorFlow
        return is_required or is_versioned or address % _TENSORFLOW_ALIGNMENT == 0
    is_large = array.nbytes >= _LEAST_SHARED_BYTES and array.flags.c_contiguous
    return is_large and (is_required or address % _ALIGNMENT == 0)


def _shared_copy(tensor: Handle) -> _AlignedCopy:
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


def _exports_itself(tensor: Handle) -> bool:
    """Whether a device keeps the tensor as an array that speaks DLPack."""
    return hasattr(tensor.payload, "__dlpack__")
