"""What making a plan involves when there are devices."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.subgraph import all_operations
from graphrt.runtime.cpu.instructions import describe
from graphrt.runtime.devices.interface import Accelerator
from graphrt.runtime.devices.placement import Placement
from graphrt.runtime.devices.steps import DeviceSteps
from graphrt.runtime.devices.wishes import Wishes, pass_devices_inward


def placer_for(graph: Graph, default: Accelerator | None, keep_on_device: bool) -> Placer | None:
    """None if no node of the specialized `graph` is meant for a device that is here.

    `default` is for the nodes that name no device.
    """
    wishes = Wishes(default)
    if default is None and not any(map(wishes.device, all_operations(graph))):
        return None
    pass_devices_inward(graph)
    return Placer(wishes, default if keep_on_device else None)


class Placer:
    def __init__(self, wishes: Wishes, results_on: Accelerator | None) -> None:
        self._wishes, self._results_on = wishes, results_on
        self.fallbacks: dict[str, str] = {}

    def limiting_fusion(self) -> AbstractContextManager[None]:
        from graphrt.optimizers.lowering.fuse import fusing_only

        return fusing_only(self._wishes.allows_fusing)

    def place(
        self, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]
    ) -> tuple[list[Tensor | Operation], DeviceSteps]:
        """Gives the fetches as they are to be read, and the steps that call devices."""
        placement = Placement(fetches, feeds, self._wishes, self._results_on)
        for label, names in map(describe, placement.fallbacks):
            self.fallbacks.update(dict.fromkeys(names, label))
        return placement.fetches, DeviceSteps(placement, self._wishes.default)
