"""Chooses an eager op's device, and runs it there by way of the current executor."""

from __future__ import annotations

import contextlib
import functools

from graphrt.eager import handles
from graphrt.eager.device_table import device_table
from graphrt.eager.devices import HOST, Device, HostDevice, device_of
from graphrt.eager.fastpath import thread_state
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.scopes import detached
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import Error, InternalError, NotFoundError
from graphrt.ir import dtypes
from graphrt.ir.blame import name_node


def launch(op: PreparedOp, inputs: list[EagerTensor]) -> list[EagerTensor]:
    """The op's results, which may be pending. No tape hears of it."""
    device = _device_for(op, inputs)
    if executors := thread_state().executors:
        place = None if device is HOST else device
        return executors[-1]._submit(
            functools.partial(run_on, device, op, inputs),
            lambda task: [handles.promised(task, dtype, place) for dtype in op.output_dtypes],
        )
    return run_on(device, op, inputs)


def placed(tensor: EagerTensor) -> EagerTensor:
    """A new tensor of the host, on the device of the `with` blocks."""
    device = device_table.scoped_device(thread_state().devices)
    if device is None:
        return tensor
    with detached():
        return device.localize(tensor)


def _device_for(op: PreparedOp, inputs: list[EagerTensor]) -> Device:
    """Where its variable lives, or else what the `with` blocks say, or else where an input is."""
    for tensor in () if op.functions else inputs:
        if tensor.dtype is dtypes.resource:
            return device_of(tensor)
    if scoped := device_table.scoped_device(thread_state().devices):
        return scoped
    devices = [tensor._placed for tensor in inputs if tensor._placed is not None]
    if op.functions and op.named_task:
        with contextlib.suppress(NotFoundError):  # without its cluster, the function runs here
            devices.append(device_table.find_device(op.named_task))
    return min(devices, key=lambda device: isinstance(device, HostDevice), default=HOST)


def run_on(device: Device, op: PreparedOp, inputs: list[EagerTensor]) -> list[EagerTensor]:
    """Run `op` on `device` and on this thread. An Identity from another device is a copy."""
    for tensor in inputs:
        tensor.wait()
    is_copy = op.type == "Identity" and device_of(inputs[0]) is not device
    if isinstance(device, HostDevice) and not is_copy:
        return device.execute(op, inputs)
    try:
        with detached():
            outputs = [device.localize(inputs[0])] if is_copy else device.execute(op, inputs)
        return _checked(device, op, outputs)
    except Error as error:
        raise name_node(error, op.name, op.type) from None


def _checked(device: Device, op: PreparedOp, outputs: list[EagerTensor]) -> list[EagerTensor]:
    is_listed = isinstance(outputs, list | tuple)
    if (
        not is_listed
        or [isinstance(t, EagerTensor) and t.dtype for t in outputs] != op.output_dtypes
    ):
        raise InternalError(
            f"{device.name} gave {outputs!r}, but the op's results are {op.output_dtypes}.",
            "have the device return a list with one eager tensor for each.",
        )
    # Tapes tell tensors apart by identity, and a device may well return one of the inputs.
    return [tensor._alias(tensor._placed) for tensor in outputs]
