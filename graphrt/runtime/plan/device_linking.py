"""Links the instructions and feeds that involve a device. Its buffers lie in slots as objects."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cpu.selection import Reference
from graphrt.backends.interface import Accelerator, Buffer, Constant, download, upload
from graphrt.backends.launching import Launcher, VariableLauncher, measure
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.blame import INPUT_FAULTS, name_node
from graphrt.ir.context import Context
from graphrt.ir.graph import Operation
from graphrt.ir.known import Known
from graphrt.runtime.feeds import about_feed, check_fed_shape, convert_feed, tell_tapes
from graphrt.runtime.plan.code import Instruction, Slot


class Resident(NamedTuple):
    """A buffer with its device. One that is fed like this must be of the right dtype."""

    device: Accelerator
    buffer: Buffer


def device_call(
    instruction: Instruction, devices: Mapping[str, Accelerator], context: Context
) -> tuple[Reference, Sequence[Slot]]:
    """What runs a Compute, Copy or Measure, and the slots that it reads."""
    op, inputs, device = instruction.op, instruction.inputs, devices.get(instruction.device)
    assert op is not None
    if instruction.opcode == "Measure":
        return functools.partial(measure, op), inputs
    if instruction.opcode == "Copy":
        value = None if instruction.tensor is None else instruction.tensor.known.constant
        if device is not None and value is not None:
            return functools.partial(_copy, op, device.device_constant(value), device), ()
        return functools.partial(_copy, op, devices.get(instruction.source), device), inputs
    read = [slot for slot, t in zip(inputs, op.inputs, strict=True) if t.known.constant is None]
    if device is not None and (kernel := device.variable_kernel(op)):
        return VariableLauncher(device, op, kernel, context), read
    if device is None or (kernel := device.kernel(op)) is None:
        error = UnimplementedError(
            f"{instruction.device} took this node when it was placed, but now has no kernel.",
            "have the device's `kernel` give the same answer each time.",
        )
        raise name_node(error, op.name, op.type)
    return Launcher(device, op, kernel), read


def _copy(
    origin: Operation,
    source: Accelerator | Constant | None,
    target: Accelerator | None,
    values: list[Any],
) -> list[Any]:
    if source is None and not isinstance(values[0], np.ndarray):
        return values  # it was fed on the device
    try:
        if isinstance(source, Constant):
            return [source.buffer()]
        if source is not None and source is target:
            return [source.duplicate(values[0])]
        array = values[0] if source is None else download(source, values[0])
        return [array if target is None else upload(target, array)]
    except INPUT_FAULTS as fault:
        raise name_node(fault, origin.name, origin.type) from None


def convert_device_feed(
    name: str, wanted: Known, place: Accelerator | None, default: Accelerator | None, value: Any
) -> Any:
    """A value that is on the device that reads it stays there."""
    if place is not None and (buffer := place.adopt(value)) is not None:
        tell_tapes(name, value)
        _check_fed_dtype(name, wanted, buffer)
        check_fed_shape(name, wanted, tuple(buffer.shape))
        return buffer
    resident = value if isinstance(value, Resident) else _adopted(value, default)
    if resident is None:
        return convert_feed(name, wanted, value)
    tell_tapes(name, value)
    if resident.device is not place:
        return convert_feed(name, wanted, download(*resident))
    check_fed_shape(name, wanted, tuple(resident.buffer.shape))
    return resident.buffer


def _adopted(value: Any, device: Accelerator | None) -> Resident | None:
    if device is None or (buffer := device.adopt(value)) is None:
        return None
    return Resident(device, buffer)


def _check_fed_dtype(name: str, wanted: Known, buffer: Any) -> None:
    if buffer.dtype is wanted.dtype.numpy:
        return
    if (given := dtypes.as_dtype(buffer.dtype)) is not wanted.dtype:
        error = InvalidArgumentError(
            f"{name!r} is {wanted.dtype}, but is fed a device's array of {given}.",
            "cast it first, since an array on a device is not copied.",
        )
        raise about_feed(error, name)
