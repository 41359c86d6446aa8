"""Gives each site a place so that a run makes the fewest copies, and adds those to the graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from graphrt.backends.interface import Accelerator, DeviceKernel
from graphrt.ir.nodes import Operation, Tensor
from graphrt.runtime.placement.constraints import Wishes
from graphrt.runtime.placement.flows import Read, Site, Sites

_COPY_COST = 1000
_TRIPS = 64  # what a loop is taken to make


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
        wishes: Wishes,
        results_on: Accelerator | None = None,
    ) -> None:
        self.fetches: list[Any] = list(fetches)
        self.copies: dict[Operation, Copy] = {}
        self._redirected: list[tuple[Read, Tensor]] = []
        sites = Sites(wishes)
        sites.add_graph([item.op if isinstance(item, Tensor) else item for item in fetches])
        kept = [
            position
            for position, item in enumerate(fetches)
            if isinstance(item, Tensor) and results_on and results_on.holds(item.dtype)
        ]
        for position, item in enumerate(fetches):
            if isinstance(item, Tensor):
                sites.read_item(
                    self.fetches, position, Site(results_on if position in kept else None)
                )
        _place_free_sites(sites, {*feeds, *fetches})

        # Where each tensor lies. A feed that a device reads may lie there or on the host.
        self.places = {t: site.device for t, site in sites.makers.items() if site.device}
        self.kernels: dict[Operation, tuple[Accelerator, DeviceKernel]] = {
            op: (site.device, kernel) for op, (site, kernel) in sites.kernels.items() if site.device
        }
        self.measures, self.fallbacks = sites.measures, sites.fallbacks
        self.feeds = set(feeds)
        for tensor, reads in sites.reads.items():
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
        targets = [read.site.device for read in reads if read.site.device]
        if is_fed and targets and tensor.shape.rank != 0:
            self.places[tensor] = targets[0]
        source = self.places.get(tensor) if tensor.known.constant is None else None
        copies: dict[Accelerator | None, Tensor] = {}
        for read in reads:
            target = read.site.device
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
        op._inferred = [tensor.known.without_value()]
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


def _place_free_sites(sites: Sites, boundary: set[Any]) -> None:
    """For each device in turn, a minimum cut between it and the rest. Ties go to the host."""
    edges = []
    for tensor, reads in sites.reads.items():
        if tensor.known.constant is None:
            ends = {sites.makers.get(tensor, sites.host)}
            ends.update(read.site for read in reads if read.site.is_free or not read.takes_host)
            # A feed may be on the device already, so of equal cuts, take that nearest to it.
            is_cheap = tensor in boundary and tensor.shape.rank != 0
            edges.append((ends, (_COPY_COST - is_cheap) * _TRIPS ** sites.depths.get(tensor, 0)))
    for device in dict.fromkeys(site.device for ends, _ in edges for site in ends):
        if device is not None:
            for site in _cut(edges, device):
                site.device, site.is_free = device, False


def _cut(edges: Iterable[tuple[set[Site], int]], device: Accelerator) -> list[Site]:
    """The free sites that join `device`. An edge costs once, however many ends are on each side."""
    import networkx

    def vertex(site: Site) -> Any:
        if site.is_free and site.accepts(device):
            return site
        return "device" if site.device is device else "rest"

    network: networkx.DiGraph[Any] = networkx.DiGraph()
    network.add_nodes_from(["rest", "device"])
    for number, (ends, cost) in enumerate(edges):
        vertices = set(map(vertex, ends))
        if len(vertices) > 1 and not vertices <= {"rest", "device"}:
            network.add_edge((number, "in"), (number, "out"), capacity=cost)
            network.add_edges_from((end, (number, "in")) for end in vertices)
            network.add_edges_from(((number, "out"), end) for end in vertices)
    _, (_, near_device) = networkx.minimum_cut(network, "rest", "device")
    return [end for end in near_device if isinstance(end, Site)]
