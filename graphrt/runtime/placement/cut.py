"""Gives each unit a place so that a run makes the fewest copies, and adds those to the graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from graphrt.backends.interface import Accelerator, DeviceKernel
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.subgraph import all_operations
from graphrt.runtime.placement.constraints import DeviceConstraints
from graphrt.runtime.placement.units import PlacementUnits, Read, Unit
from graphrt.runtime.placement.variables import variable_kernels

_COPY_COST = 1000
_ITERATIONS = 64  # what a loop is taken to make


class Copy(NamedTuple):
    """None is the host. A copy within one device makes a result that is the caller's alone."""

    source: Accelerator | None
    target: Accelerator | None


class Placement:
    """Edits the specialized graph of `fetches`; its copies are the Identity nodes in `copies`.

    With `results_on`, the fetches that this device can hold are left there.
    """

    def __init__(
        self,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        constraints: DeviceConstraints,
        results_on: Accelerator | None = None,
    ) -> None:
        self.fetches: list[Any] = list(fetches)
        self.copies: dict[Operation, Copy] = {}
        self._redirected: list[tuple[Read, Tensor]] = []
        roots = [item.op if isinstance(item, Tensor) else item for item in fetches]
        ops = all_operations(roots[0].graph) if roots else []
        units = PlacementUnits(constraints, variable_kernels(ops, constraints))
        units.add_graph(roots)
        kept = [
            position
            for position, item in enumerate(fetches)
            if isinstance(item, Tensor) and results_on and results_on.holds(item.dtype)
        ]
        for position, item in enumerate(fetches):
            if isinstance(item, Tensor):
                units.read_item(
                    self.fetches, position, Unit(results_on if position in kept else None)
                )
        _place_free_units(units, {*feeds, *fetches})

        # Where each tensor lies. A feed that a device reads may lie there or on the host.
        self.places = {t: unit.device for t, unit in units.makers.items() if unit.device}
        self.kernels: dict[Operation, tuple[Accelerator, DeviceKernel]] = {
            op: (unit.device, kernel) for op, (unit, kernel) in units.kernels.items() if unit.device
        }
        self.measures, self.fallbacks = units.measures, units.fallbacks
        self.feeds = set(feeds)
        for tensor, reads in units.reads.items():
            self._add_copies(tensor, reads)
        self._detach_results(kept)

    def remove_copies(self) -> None:
        """Once the plan is written, so that kernels and errors see the user's tensors."""
        for read, tensor in self._redirected:
            read.redirect(tensor)
        for op in reversed(self.copies):
            op.graph.remove(op)

    def _add_copies(self, tensor: Tensor, reads: list[Read]) -> None:
        is_fed = tensor in self.feeds
        targets = [read.unit.device for read in reads if read.unit.device]
        if is_fed and targets and tensor.shape.rank != 0:
            self.places[tensor] = targets[0]
        source = self.places.get(tensor) if tensor.known.constant is None else None
        copies: dict[Accelerator | None, Tensor] = {}
        for read in reads:
            target = read.unit.device
            if target is None or read.takes_host:
                is_ready = source in (None, target)
            else:
                is_ready = source is target and not is_fed
            if not is_ready:
                if target not in copies:
                    copy = Copy(None if source is target else source, target)
                    copies[target] = self._add_copy(tensor, copy)
                read.redirect(copies[target])
                self._redirected.append((read, tensor))

    def _add_copy(self, tensor: Tensor, copy: Copy) -> Tensor:
        graph = tensor.graph
        name = graph.unique_name(f"{tensor.op.name}/copy")
        op = graph.add("Identity", [tensor], {"T": tensor.dtype}, name=name, check=False)
        op.inferred = [tensor.known.without_value()]
        self.copies[op] = copy
        if copy.target is not None:
            self.places[op.outputs[0]] = copy.target
        return op.outputs[0]

    def _detach_results(self, positions: list[int]) -> None:
        """Duplicate each result on a device that may share memory with anything else."""
        seen = set()
        for position in positions:
            tensor = self.fetches[position]
            if tensor.op in self.copies:
                source = tensor.op.inputs[0]
                is_new = source not in self.feeds and source.known.constant is None
            else:
                is_new = tensor.op in self.kernels and not self.kernels[tensor.op][1].only_moves
            if not is_new or tensor in seen:
                device = self.places[tensor]
                self.fetches[position] = self._add_copy(tensor, Copy(device, device))
            seen.add(tensor)


def _place_free_units(units: PlacementUnits, boundary: set[Any]) -> None:
    """For each device in turn, a minimum cut between it and the rest. Ties go to the host."""
    edges = []
    for tensor, reads in units.reads.items():
        if tensor.known.constant is None:
            ends = {units.makers.get(tensor, units.host)}
            ends.update(read.unit for read in reads if read.unit.is_free or not read.takes_host)
            # Of equal cuts, take that which copies a scalar, or else a feed, which may be on the
            # device already.
            saving = 2 if tensor.shape.rank == 0 else tensor in boundary
            edges.append((ends, (_COPY_COST - saving) * _ITERATIONS ** units.depths.get(tensor, 0)))
    for device in dict.fromkeys(unit.device for ends, _ in edges for unit in ends):
        if device is not None:
            for unit in _cut(edges, device):
                unit.device, unit.is_free = device, False


def _cut(edges: Iterable[tuple[set[Unit], int]], device: Accelerator) -> list[Unit]:
    """The free units that join `device`. An edge costs once, however many ends are on each side."""
    import networkx

    def vertex(unit: Unit) -> Any:
        if unit.is_free and unit.accepts(device):
            return unit
        return "device" if unit.device is device else "rest"

    network: networkx.DiGraph[Any] = networkx.DiGraph()
    network.add_nodes_from(["rest", "device"])
    for number, (ends, cost) in enumerate(edges):
        vertices = set(map(vertex, ends))
        if len(vertices) > 1 and not vertices <= {"rest", "device"}:
            network.add_edge((number, "in"), (number, "out"), capacity=cost)
            network.add_edges_from((end, (number, "in")) for end in vertices)
            network.add_edges_from(((number, "out"), end) for end in vertices)
    _, (_, near_device) = networkx.minimum_cut(network, "rest", "device")
    return [end for end in near_device if isinstance(end, Unit)]
