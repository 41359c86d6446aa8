"""Devices that users write in Python."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TypeVar

from graphrt.eager.device_table import device_table
from graphrt.eager.devices import Device
from graphrt.eager.placement import run_on
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import AlreadyExistsError, Error, InvalidArgumentError
from graphrt.ir.devices import FIRST_CPU, DeviceSpec, parse_device

D = TypeVar("D", bound=Device)
_NEEDED = ("copy_to", "copy_from", "execute")


def register_custom_device(name: str, device: D) -> D:
    """Have `device` take the eager ops of `graphrt.device(name)` blocks, and those on its tensors.

    Its `delete` is called once: when the process ends, or now if it is refused.
    """
    if not isinstance(device, Device):
        raise InvalidArgumentError(
            f"{device!r} is not a device.", "give an instance of a graphrt.eager.Device subclass."
        )
    if any(device is other for other in device_table.devices):  # it is in use, so it is not deleted
        raise AlreadyExistsError(
            f"this device is registered already, as {device.name!r}.", "make another instance."
        )
    try:
        _check_methods(device)
        device.device_spec = _full_name(name)
    except Error:
        device.delete()
        raise
    with contextlib.suppress(Error):
        # CPUs and GPUs hold their names even before first use.
        device_table.find_device(device.device_spec)
    device_table.add_device(device)
    return device


def execute_on(
    device: str | Device, op: PreparedOp, inputs: Sequence[EagerTensor]
) -> list[EagerTensor]:
    """For a device's `execute`: have another device run the op, on this thread."""
    return run_on(as_device(device), op, list(inputs))


def as_device(device: str | Device) -> Device:
    return device if isinstance(device, Device) else device_table.find_device(device)


def _check_methods(device: Device) -> None:
    for name in _NEEDED:
        if getattr(getattr(device, name), "__func__", None) is getattr(Device, name):
            raise InvalidArgumentError(
                f"{type(device).__name__} lacks the method {name}.",
                f"override each of {', '.join(_NEEDED)}.",
            )


def _full_name(name: str) -> DeviceSpec:
    spec = parse_device(name)
    if spec.device_type is None or spec.device_index is None:
        raise InvalidArgumentError(
            f"{name!r} does not name one device.",
            'give a type and an index, as in "/device:CUSTOM:0".',
        )
    return FIRST_CPU.merged(spec)
