"""What a device with its own memory gives to Sessions and to eager code."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphrt import forking
from graphrt._kernels import TOTALS
from graphrt.ir.devices import DeviceSpec
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.values import Array, LazyArray

if TYPE_CHECKING:
    from graphrt.lowering.target import Target

Buffer = Any  # a tensor in a device's memory: any object with a `shape` that is no NumPy array
Shapes = Mapping[Tensor, tuple[int, ...]]


class DeviceKernel(NamedTuple):
    """How a device runs one node.

    `run(inputs, shapes)` gives a buffer for each output, and never writes an input. The shape rule
    has accepted the inputs, and `shapes` has what it said. To decline, return None: the host then
    gives the answer, or an error about the node.
    """

    run: Callable[[list[Any], Shapes], Sequence[Buffer] | None]
    host_inputs: Collection[int] = ()  # given as NumPy arrays: axes, sizes, paddings
    any_inputs: Collection[int] = ()  # given as they are, whether NumPy arrays or buffers
    only_moves: bool = False  # it is not worth a copy, and its outputs may be views of its inputs


class Accelerator:
    """A device with its own memory. Override `to_device`, `to_host` and `kernel`.

    Any thread may call them. A full memory is a MemoryError or a ResourceExhaustedError.
    """

    target: Target | None = None  # of a device whose kernels read primitives; it replaces `fuses`

    def __init__(self, device_type: str, index: int = 0) -> None:
        self.device_spec = DeviceSpec(device_type=device_type, device_index=index)
        self._constants: weakref.WeakValueDictionary[int, Constant] = weakref.WeakValueDictionary()
        self._constants_lock = forking.lock()

    @property
    def name(self) -> str:
        return str(self.device_spec)

    def to_device(self, array: Array) -> Buffer:
        """A new buffer with the elements of `array`."""
        raise NotImplementedError

    def to_host(self, buffer: Buffer) -> Array:
        """A new array with the elements of `buffer`, once they are computed."""
        raise NotImplementedError

    def kernel(self, op: Operation) -> DeviceKernel | None:
        """How to run a node that has no effects; None leaves it to the host."""
        raise NotImplementedError

    def variable_kernel(self, op: Operation) -> DeviceKernel | None:
        """How to run a node that reads or changes variables, so that they stay on the device."""
        return None

    def holds(self, dtype: DType) -> bool:
        """Whether a tensor of `dtype` can lie in the device's memory."""
        return bool(dtype.itemsize)

    def fuses(self, kind: str, ops: Collection[Operation]) -> bool:
        """Whether `kernel` would take `ops` as one `_Fused` node of this kind."""
        return False

    def adopt(self, value: Any) -> Buffer | None:
        """A buffer, with a `dtype`, over the memory of a user's `value` if that is here."""
        return None

    def duplicate(self, buffer: Buffer) -> Buffer:
        return self.to_device(self.to_host(buffer))

    def device_constant(self, value: Array | LazyArray) -> Constant:
        """The device's one copy of `value`, which lasts for as long as some plan keeps this."""
        with self._constants_lock:
            return self._constants.setdefault(id(value), Constant(self, value))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


class Constant:
    """A value that never changes, uploaded when it is first read."""

    def __init__(self, device: Accelerator, value: Array | LazyArray) -> None:
        self._device, self._value = device, value
        self._buffer: Buffer | None = None
        self._lock = forking.lock()

    def buffer(self) -> Buffer:
        if self._buffer is None:
            with self._lock:
                if self._buffer is None:
                    self._buffer = upload(self._device, np.asarray(self._value))
        return self._buffer


def upload(device: Accelerator, value: Array | Buffer) -> Buffer:
    """`value` on `device`, where it may be already."""
    if not isinstance(value, np.ndarray):
        return value
    buffer = device.to_device(value)
    TOTALS.add("bytes_to_device", value.nbytes)
    return buffer


def download(device: Accelerator, value: Array | Buffer) -> Array:
    """`value` on the host, where it may be already."""
    if isinstance(value, np.ndarray):
        return value
    array = device.to_host(value)
    TOTALS.add("bytes_to_host", array.nbytes)
    return array
