"""What making a plan involves when there are devices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphrt.backends.interface import Accelerator
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.subgraph import all_operations
from graphrt.runtime.placement.constraints import (
    DeviceConstraints,
    PlacedTarget,
    pass_devices_inward,
)
from graphrt.runtime.placement.cut import Placement
from graphrt.runtime.plan.code import HOST, Code
from graphrt.runtime.plan.instructions import Places
from graphrt.runtime.plan.program import write_code


def placer_for(graph: Graph, default: Accelerator | None, keep_on_device: bool) -> Placer | None:
    """None if no node of the specialized `graph` is meant for a device that is here.

    `default` is for the nodes that name no device.
    """
    constraints = DeviceConstraints(default)
    if default is None and not any(map(constraints.device, all_operations(graph))):
        return None
    pass_devices_inward(graph)
    return Placer(constraints, default if keep_on_device else None)


class Placer:
    def __init__(self, constraints: DeviceConstraints, results_on: Accelerator | None) -> None:
        self._constraints, self._results_on = constraints, results_on
        self.target = PlacedTarget(constraints)

    def devices(self) -> dict[str, Accelerator]:
        """By name, those that the code may use."""
        return {device.name: device for device in self._constraints.devices()}

    def write_code(
        self, fetches: Sequence[Tensor | Operation], feeds: Mapping[str, Tensor]
    ) -> Code:
        placement = Placement(fetches, list(feeds.values()), self._constraints, self._results_on)
        places = Places(
            {tensor: device.name for tensor, device in placement.places.items()},
            {op: device.name for op, (device, _) in placement.kernels.items()},
            {
                op: (_name(source), _name(target))
                for op, (source, target) in placement.copies.items()
            },
            {op for op in placement.measures if not placement.places.keys().isdisjoint(op.inputs)},
            {name: device.target for name, device in self.devices().items() if device.target},
            _name(self._constraints.default),
            placement.fallbacks,
        )
        code = write_code(placement.fetches, feeds, places)
        placement.remove_copies()
        return code


def _name(device: Accelerator | None) -> str:
    return HOST if device is None else device.name
