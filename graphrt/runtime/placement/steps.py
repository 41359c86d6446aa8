"""The steps of a placed graph that call a device. Buffers lie in the plan's slots as objects."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from graphrt.backends.cpu.selection import Reference
from graphrt.backends.interface import Accelerator, Buffer, download, upload
from graphrt.backends.launching import Launcher, measure
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.blame import INPUT_FAULTS, name_node
from graphrt.ir.known import Known
from graphrt.ir.nodes import Operation, Tensor
from graphrt.runtime.feeds import about_feed, check_fed_shape, convert_feed, tell_tapes
from graphrt.runtime.placement.cut import Copy, Placement
from graphrt.runtime.plan.code import Code, Node, Slot, Step
from graphrt.runtime.plan.instructions import describe


class Resident(NamedTuple):
    """A buffer with its device. One that is fed like this must be of the right dtype."""

    device: Accelerator
    buffer: Buffer


class DeviceStep(Step):
    __slots__ = ("_kind",)

    def __init__(self, kind: str, label: str, nodes: tuple[str, ...]) -> None:
        super().__init__("Reference")
        self._kind, self.label, self.nodes = kind, label, nodes

    @property
    def kind(self) -> str:
        return self._kind


class DeviceSteps:
    """What the plan's writer asks of a placement."""

    def __init__(self, placement: Placement, default: Accelerator | None) -> None:
        self._placement, self._default = placement, default
        self.tensors = placement.places.keys()
        measures = [op for op in placement.measures if not self.tensors.isdisjoint(op.inputs)]
        self.ops = {*placement.kernels, *placement.copies, *measures}

    def write(
        self, code: Code, op: Operation, operands: Sequence[Slot | None], outputs: Sequence[Slot]
    ) -> None:
        label, nodes = describe(op)
        inputs = [slot for slot in operands if slot is not None]
        run: Reference
        if op in self._placement.kernels:
            device, kernel = self._placement.kernels[op]
            step = DeviceStep("device", f"{label} on {_short_name(device)}", nodes)
            run = Launcher(device, op, kernel)
        elif op in self._placement.copies:
            copy, tensor = self._placement.copies[op], op.inputs[0]
            label = f"{_short_name(copy.source)} to {_short_name(copy.target)}"
            if copy.source and copy.source is not copy.target and tensor in self._placement.feeds:
                label += ", if fed there"
            step, run = DeviceStep("copy", label, (_origin(tensor).name,)), _copier(copy, tensor)
        else:
            step, run = DeviceStep("reference", label, nodes), functools.partial(measure, op)
            inputs = [code.slot_or_constant(*p) for p in zip(operands, op.inputs, strict=True)]
        code.add(step, Node(None, run, inputs, outputs, [tensor.dtype for tensor in op.outputs]))
        code.device_nodes.add(step.node)

    def convert_feed(self, tensor: Tensor, name: str, value: Any) -> Any:
        """A value that is on the device that reads it stays there."""
        place = self._placement.places.get(tensor)
        resident = value if isinstance(value, Resident) else self._adopted(value, place)
        if resident is None:
            return convert_feed(name, tensor.known, value)
        tell_tapes(name, value)
        if resident.device is not place:
            return convert_feed(name, tensor.known, download(*resident))
        if resident is not value:
            _check_fed_dtype(name, tensor.known, resident.buffer)
        check_fed_shape(name, tensor.known, tuple(resident.buffer.shape))
        return resident.buffer

    def _adopted(self, value: Any, place: Accelerator | None) -> Resident | None:
        for device in filter(None, (place, self._default)):
            if (buffer := device.adopt(value)) is not None:
                return Resident(device, buffer)
        return None


def _check_fed_dtype(name: str, wanted: Known, buffer: Any) -> None:
    if (given := dtypes.as_dtype(buffer.dtype)) is not wanted.dtype:
        error = InvalidArgumentError(
            f"{name!r} is {wanted.dtype}, but is fed a device's array of {given}.",
            "cast it first, since an array on a device is not copied.",
        )
        raise about_feed(error, name)


def _copier(copy: Copy, tensor: Tensor) -> Reference:
    source, target = copy
    value = tensor.known.constant
    constant = None if value is None or target is None else target.device_constant(value)
    origin = _origin(tensor)

    def run(values: list[Any]) -> list[Any]:
        try:
            if constant is not None:
                return [constant.buffer()]
            if source is not None and source is target:
                return [source.duplicate(values[0])]
            array = values[0] if source is None else download(source, values[0])
            return [array if target is None else upload(target, array)]
        except INPUT_FAULTS as fault:
            raise name_node(fault, origin.name, origin.type) from None

    return run


def _origin(tensor: Tensor) -> Operation:
    """The user's node that makes `tensor`."""
    op = tensor.op
    return op.functions[0].outputs[tensor.index].op if op.type == "_Fused" else op


def _short_name(device: Accelerator | None) -> str:
    return "CPU" if device is None else device.name.removeprefix("/device:")
