"""Borrows the arrays of other libraries through DLPack."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphrt.eager import capsules, handles
from graphrt.eager.device_table import device_table
from graphrt.eager.dlpack_export import VERSION, code_of
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import Error, NotFoundError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.conversion import to_array
from graphrt.ir.devices import DeviceSpec

_ON_GPU = (2, 13)  # CUDA's own memory, and that which it manages
_DTYPES = {(code_of(d), 8 * d.itemsize): d for d in (*dtypes.NUMERIC, dtypes.bool_)}


class _Capsule(NamedTuple):
    """A bare capsule, as a producer."""

    capsule: Any
    device: tuple[int, int]

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def from_dlpack(source: Any) -> EagerTensor:
    """A tensor over the memory of an array of another library, or of a DLPack capsule.

    Memory that is not dense and row-major is copied. Otherwise later writes to it show in the
    tensor, so make none while an op or a tape needs the value.
    """
    if (device := capsules.device_of(source)) is not None:
        source = _Capsule(source, device)
    if hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] in _ON_GPU:
        return _adopted(source)
    kind, loan = capsules.from_capsule(_capsule_of(source), _itemsize)
    dtype = _DTYPES[kind]
    return handles.borrowing(to_array(np.asarray(loan).view(dtype.numpy), dtype), dtype)


def _capsule_of(source: Any) -> Any:
    if not hasattr(source, "__dlpack__"):
        return source
    try:
        return source.__dlpack__(max_version=VERSION)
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


def _adopted(source: Any) -> EagerTensor:
    """A tensor over the memory of an array that lies on a device."""
    from graphrt.backends import registry

    for accelerator in registry.all_accelerators():
        if (buffer := accelerator.adopt(source)) is not None:
            device = device_table.find_device(accelerator.device_spec)
            return device.new_tensor(buffer, dtypes.as_dtype(buffer.dtype), tuple(buffer.shape))
    kind, index = source.__dlpack_device__()
    cause, fix = (
        f"graphrt cannot use DLPack's device {int(kind), index}",
        "copy it to the host first",
    )
    try:
        registry.named(DeviceSpec(device_type="GPU", device_index=index))
    except Error as error:
        raise NotFoundError(f"{cause}: {error.cause}", f"{fix}, or {error.fix}") from None
    raise NotFoundError(f"{cause}.", f"{fix}.")
