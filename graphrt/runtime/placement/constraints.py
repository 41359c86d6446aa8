"""The device that each node is meant for, before it is known whether it can run there."""

from __future__ import annotations

from collections.abc import Collection

from graphrt.backends import registry
from graphrt.backends.cpu.target import CPU
from graphrt.backends.interface import Accelerator, DeviceKernel
from graphrt.errors import InvalidArgumentError
from graphrt.ir.devices import DeviceSpec, parse_device
from graphrt.ir.graph import Graph, Operation
from graphrt.lowering.primitives import KINDS, Primitive
from graphrt.lowering.target import Target


class DeviceConstraints:
    """A node's own device comes first, if this process has one of its type; then `default`."""

    def __init__(self, default: Accelerator | None) -> None:
        self.default = default
        self._by_name: dict[str, tuple[Accelerator | None, bool]] = {}

    def device(self, op: Operation) -> Accelerator | None:
        """None is the host."""
        return self._resolved(op.device)[0]

    def devices(self) -> list[Accelerator]:
        """The default, and those of the nodes asked about so far."""
        return list(filter(None, [self.default, *(found for found, _ in self._by_name.values())]))

    def is_explicit(self, op: Operation) -> bool:
        return self._resolved(op.device)[1]

    def _resolved(self, name: str) -> tuple[Accelerator | None, bool]:
        if name not in self._by_name:
            self._by_name[name] = self._resolve(_spec(name))
        return self._by_name[name]

    def _resolve(self, spec: DeviceSpec) -> tuple[Accelerator | None, bool]:
        if spec.device_type == "CPU":
            return None, True
        devices = registry.available(spec.device_type) if spec.device_type else []
        for device in devices:
            if device.device_spec.device_index == spec.device_index:
                return device, True
        if devices:
            return self.default if self.default in devices else devices[0], True
        return self.default, False


class PlacedTarget(Target):
    """For a graph whose nodes are meant for several devices."""

    def __init__(self, constraints: DeviceConstraints) -> None:
        super().__init__({})
        self._constraints = constraints

    def at(self, op: Operation) -> Target:
        device = self._constraints.device(op)
        return device.target if device and device.target else CPU

    def is_on_host(self, op: Operation) -> bool:
        return self._constraints.device(op) is None

    def fuses_into(self, reduction: Operation) -> bool:
        device = self._constraints.device(reduction)
        target = CPU if device is None else device.target
        return target is not None and target.fuses_into(reduction)

    def fuses(self, primitive: Primitive, ops: Collection[Operation]) -> bool:
        """Not if the group would take to the host a node that its device can run."""
        device = self._constraints.device(next(iter(ops)))
        if device is None:
            return CPU.takes(primitive)
        if device.target is None:
            is_taken = device.fuses(KINDS[type(primitive)], ops)
        else:
            is_taken = device.target.takes(primitive)
        return is_taken or (CPU.takes(primitive) and not any(kernel_for(device, op) for op in ops))


def kernel_for(device: Accelerator, op: Operation) -> DeviceKernel | None:
    tensors = (*op.inputs, *op.outputs)
    can_run = op.is_pure and op.outputs and all(device.holds(tensor.dtype) for tensor in tensors)
    return device.kernel(op) if can_run else None


def pass_devices_inward(graph: Graph) -> None:
    """Give the unplaced nodes of each specialized function the device of its caller."""
    waiting = [graph]
    while waiting:
        for op in waiting.pop():
            for function in op.functions:
                waiting.append(function.graph)
                for inner in function.graph if op.device else ():
                    if _spec(inner.device).device_type is None:
                        inner.device = op.device


def _spec(name: str) -> DeviceSpec:
    try:
        return parse_device(name)
    except InvalidArgumentError:
        return DeviceSpec()  # a file may hold any text here, and still runs
