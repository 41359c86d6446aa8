"""What a device is to eager code, and the CPUs of this process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphrt.eager import handles
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.tensors import EagerTensor, checked_copy, on_host
from graphrt.errors import UnimplementedError
from graphrt.ir.devices import FIRST_CPU, parse_device
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import as_shape


class Device:
    """A place where tensors live and ops run. Override `copy_to`, `copy_from` and `execute`.

    They are called outside every `with` block of the caller, perhaps on an executor's thread, and
    with tensors that are computed already. Ops that they apply are not recorded on any tape.
    """

    def __init__(self, name: str = "/device:CUSTOM:0") -> None:
        """`register_custom_device` replaces the name."""
        self.device_spec = FIRST_CPU.merged(parse_device(name))

    @property
    def name(self) -> str:
        return str(self.device_spec)

    @property
    def device_type(self) -> str | None:
        return self.device_spec.device_type

    def copy_to(self, tensor: EagerTensor) -> EagerTensor:
        """A tensor on this device, from one on the host."""
        raise NotImplementedError

    def copy_from(self, tensor: EagerTensor) -> EagerTensor:
        """A tensor on the host, from one on this device."""
        raise NotImplementedError

    def execute(self, op: PreparedOp, inputs: list[EagerTensor]) -> list[EagerTensor]:
        """A new tensor for each of `op.output_dtypes`. The inputs may be on any device."""
        raise NotImplementedError

    def pack(self, tensors: Sequence[EagerTensor]) -> EagerTensor:
        """One tensor on this device that is made of `tensors`."""
        raise UnimplementedError(f"{self.name} cannot pack tensors.", "use a device that can.")

    def delete(self) -> None:
        """Free what the device holds. It is called once, when it is removed or refused."""

    def new_tensor(self, payload: Any, dtype: DType, shape: Any) -> EagerTensor:
        """A tensor on this device. Its `payload`, which may not be None, is dropped with it."""
        if payload is None:
            raise UnimplementedError("a tensor's payload cannot be None.", "wrap it in an object.")
        return handles.on_device(self, payload, dtype, as_shape(shape))

    def localize(self, tensor: EagerTensor) -> EagerTensor:
        """`tensor` if it is on this device, or else a copy that is."""
        if device_of(tensor) is self:
            return tensor
        return checked_copy(self.name, "copy_to", tensor, self.copy_to(on_host(tensor)))

    def __repr__(self) -> str:
        return f"<Device {self.name!r}>"


class HostDevice(Device):
    """A logical CPU. They all share the process's memory and threads, so a copy costs nothing."""

    def copy_to(self, tensor: EagerTensor) -> EagerTensor:
        return tensor._alias(None if self is HOST else self)

    def copy_from(self, tensor: EagerTensor) -> EagerTensor:
        return tensor._alias(None)

    def execute(self, op: PreparedOp, inputs: list[EagerTensor]) -> list[EagerTensor]:
        outputs = op.compute([on_host(tensor) for tensor in inputs])
        return outputs if self is HOST else [tensor._alias(self) for tensor in outputs]


HOST = HostDevice("/device:CPU:0")


def device_of(tensor: EagerTensor) -> Device:
    return tensor._placed or HOST
