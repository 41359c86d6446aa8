"""Shares tensors with other array libraries through DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.eager import capsules, handles
from graphrt.eager.devices import on_host
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType

_HOST = (1, 0)  # DLPack's type and index of the CPU
_CUDA = 2
_VERSION = (1, 0)
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4


def _code_of(dtype: DType) -> int:
    return _BFLOAT if dtype is dtypes.bfloat16 else _CODES[dtype.kind]


_DTYPES = {(_code_of(d), 8 * d.itemsize): d for d in (*dtypes.NUMERIC, dtypes.bool_)}


def from_dlpack(source: Any) -> EagerTensor:
    """A tensor over the memory of an array of another library, or of a DLPack capsule.

    Memory that is not dense and row-major is copied. Otherwise later writes to it show in the
    tensor, so make none while an op or a tape needs the value.
    """
    if hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] == _CUDA:
        from graphrt.eager.accelerators import adopted

        return adopted(source)
    kind, loan = capsules.from_capsule(_capsule_of(source), _itemsize)
    dtype = _DTYPES[kind]
    return handles.borrowing(np.asarray(loan).view(dtype.numpy), dtype)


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
        return tensor.payload.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )
    if tensor.dtype.kind not in _CODES:
        raise BufferError(f"DLPack has no type for {tensor.dtype}")
    if dl_device not in (None, _HOST) or (copy is False and tensor.payload is not None):
        raise BufferError(f"the tensor is on {tensor.device}, and cannot be shared in that way")
    shared = handles.from_array(tensor._array(), tensor.dtype) if copy else on_host(tensor)
    is_versioned = max_version is not None and max_version >= _VERSION
    return capsules.to_capsule(shared, _code_of(tensor.dtype), is_versioned, bool(copy))


def _exports_itself(tensor: EagerTensor) -> bool:
    """Whether a device keeps the tensor as an array that speaks DLPack."""
    return hasattr(tensor.payload, "__dlpack__")
