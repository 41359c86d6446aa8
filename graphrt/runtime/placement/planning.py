"""What making a plan involves when there are devices."""

from __future__ import annotations

from collections.abc import Sequence

from graphrt._kernels import Program
from graphrt.backends.interface import Accelerator
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.subgraph import all_operations
from graphrt.ops.stateful.variables import Variable
from graphrt.runtime.placement.constraints import (
    DeviceConstraints,
    PlacedTarget,
    pass_devices_inward,
)
from graphrt.runtime.placement.cut import Placement
from graphrt.runtime.placement.steps import DeviceSteps
from graphrt.runtime.plan.instructions import describe
from graphrt.runtime.plan.program import build_program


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
        self.fallbacks: dict[str, str] = {}
        self.target = PlacedTarget(constraints)

    def build_program(
        self,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        feed_names: Sequence[str],
        context: Context,
        threads: int,
        folded: dict[Variable, int],
    ) -> Program:
        placement = Placement(fetches, feeds, self._constraints, self._results_on)
        steps = DeviceSteps(placement, self._constraints.default)
        program = build_program(
            placement.fetches, feeds, feed_names, context, threads, folded, steps
        )
        placement.remove_copies()
        for label, names in map(describe, placement.fallbacks):
            self.fallbacks.update(dict.fromkeys(names, label))
        program.nodes_left_to_host = len(self.fallbacks)
        return program
