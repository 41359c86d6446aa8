"""From a graph, fetches and feeds to a program: extract, fold variables, optimize, lower, link."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphrt import limits
from graphrt.backends.cpu.target import CPU
from graphrt.errors import InvalidArgumentError
from graphrt.ir.context import Context
from graphrt.ir.expansion import extent_of
from graphrt.ir.float_mode import keeping_subnormals
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.resources import names_state
from graphrt.ir.specialize import specialize_functions
from graphrt.ir.speculation import speculating
from graphrt.ir.subgraph import Subgraph, all_operations, extract, find
from graphrt.ir.traits import VARIABLE
from graphrt.kernels.core.epochs import Use
from graphrt.records import NamedTuple
from graphrt.runtime.plan.folding import (
    Assumptions,
    assume_shapes,
    changes_lasting_state,
    fold_reads,
    reads_of,
    values_to_fold,
)
from graphrt.runtime.plan.instructions import Places
from graphrt.runtime.plan.linking import link
from graphrt.runtime.plan.program import write_code
from graphrt.runtime.plan.support import check_runnable

if TYPE_CHECKING:
    from graphrt.backends.interface import Accelerator
    from graphrt.ops.stateful.variables import Variable
    from graphrt.optimizers import Pipeline
    from graphrt.runtime.placement.planning import Placer
    from graphrt.runtime.plan.listing import Step


class StepTime(NamedTuple):
    """One step's share of a run. A stretch of scalar steps and jumps counts as its first."""

    step: Step
    calls: int
    seconds: float
    declines: int  # of the calls, those that the reference took

    @property
    def is_native(self) -> bool:
        return not self.declines


class Profile(NamedTuple):
    steps: list[StepTime]  # those that ran, in the plan's order
    events: list[tuple[Step, float, float]]  # the last run's first 100,000; start and stop seconds


class Plan:
    """The instructions for one set of fetches and feeds.

    `fallbacks` has the type of each node that is meant for a device, but has no form there.
    """

    @limits.reporting_exhaustion()
    @keeping_subnormals
    @speculating
    def __init__(
        self,
        graph: Graph,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        *,
        context: Context,
        optimize: bool | Pipeline,
        threads: int,
        may_fold: Callable[[Variable], bool],
        device: Accelerator | None = None,
        follows_nodes: bool = False,
        keep_on_device: bool = False,
    ) -> None:
        self.assumptions = Assumptions()
        part = extract(graph, fetches, feeds)
        if part.graph.functions:
            _forget_gradients(part.graph)
        _check_runnable(part.graph)
        if any(extent_of(function).recursing for function in part.graph.functions.values()):
            from graphrt.runtime.plan.recursion import break_recursion

            break_recursion(part.graph)
        specialize_functions(part.graph)
        ops = all_operations(part.graph)
        state = [op for op in ops if any(map(names_state, op.outputs))]
        follows_nodes = follows_nodes and (device is not None or _names_a_device(ops))
        del ops  # which would keep alive the nodes that passes remove
        self._use = _use_of_state(state)
        if any(op.traits.creates == VARIABLE for op in state):
            if any(op.outputs[0].is_ref for op in state):
                from graphrt.runtime.plan.references import read_after_updates

                read_after_updates(part)
            if assume_shapes(part.graph, context, self.assumptions):
                _infer_anew(part.graph)
            if optimize is not False:
                _fold(part.graph, values_to_fold(part.graph, context, may_fold, self.assumptions))
        placer = _placer(part.graph, device, keep_on_device) if follows_nodes else None
        self.graph = part.graph if optimize is False else _optimized(part, optimize, placer)
        results = [find(self.graph, name) for name in part.fetches]
        fed = {t.name: self.graph.tensor(name) for t, name in zip(feeds, part.feeds, strict=True)}
        self.code = (
            placer.write_code(results, fed) if placer else write_code(results, fed, Places())
        )
        devices = placer.devices() if placer else {}
        self._program = link(self.code, context, self.assumptions.versions, devices, threads)
        self.fallbacks = self.code.fallbacks

    @functools.cached_property
    def steps(self) -> list[Step]:
        from graphrt.runtime.plan.listing import steps_of

        return steps_of(self.code, self._program.kernels())

    def __str__(self) -> str:
        """Every slot, constant and instruction. The text of equal plans is equal."""
        from graphrt.runtime.plan.listing import as_text

        return as_text(self.code)

    @property
    def arena_bytes(self) -> int:
        """The size of the arena as the last run laid it out; 0 before the first."""
        return self._program.arena_bytes

    @limits.reporting_exhaustion()
    def _profile(self, values: Sequence[Any], runs: int) -> Profile:
        """Each step's median over `runs`, after one run that binds the kernels."""
        import statistics

        self._program.profile(tuple(values))
        measured = [self._program.profile(tuple(values)) for _ in range(max(runs, 1))]
        last_totals, events = measured[-1]
        times = [
            StepTime(
                step, calls, statistics.median(totals[i][1] for totals, _ in measured), declines
            )
            for i, (step, (calls, _, declines)) in enumerate(
                zip(self.steps, last_totals, strict=True)
            )
            if calls
        ]
        return Profile(times, [(self.steps[index], start, stop) for index, start, stop in events])


def _forget_gradients(graph: Graph) -> None:
    """The functions of custom gradients need not be planned, unless a node is yet to use them."""
    ops = all_operations(graph)
    if not any(op.type == "SymbolicGradient" for op in ops):
        for op in ops:
            if "_gradient_function" in op.attr_values:
                op.set_attr("_gradient_function", "")


def _check_runnable(graph: Graph) -> None:
    try:
        check_runnable(all_operations(graph))
    except InvalidArgumentError:
        from graphrt.runtime.plan.frozen_writes import defer_frozen_writes

        if not defer_frozen_writes(graph):
            raise
        check_runnable(all_operations(graph))


def _use_of_state(sources: list[Operation]) -> Use:
    uses = (use for op in sources for t in op.outputs if names_state(t) for use in t.uses)
    if any(changes_lasting_state(*use) for use in uses):
        return Use.WRITES
    return Use.READS if sources else Use.NONE


def _names_a_device(ops: list[Operation]) -> bool:
    names = {op.device for op in ops}
    return any(name and "CPU" not in name.upper().rpartition("/")[2] for name in names)


def _placer(graph: Graph, device: Accelerator | None, keep_on_device: bool) -> Placer | None:
    from graphrt.runtime.placement.planning import placer_for

    return placer_for(graph, device, keep_on_device)


def _optimized(part: Subgraph, optimize: bool | Pipeline, placer: Placer | None) -> Graph:
    from graphrt.lowering.pipeline import lowering_pipeline, simplifying_pipeline
    from graphrt.optimizers.item import Item

    graph = part.graph
    for pipeline in (
        simplifying_pipeline() if isinstance(optimize, bool) else optimize,
        lowering_pipeline(placer.target if placer else CPU),
    ):
        item = Item(graph, fetches=part.fetches, feeds=part.feeds)
        pipeline.run(item)
        graph = item.graph
        check_runnable(all_operations(graph))
        specialize_functions(graph)
    return graph


def _fold(graph: Graph, values: Mapping[Hashable, Any]) -> None:
    from graphrt.runtime.plan.loop_versions import nodes_to_fold

    if values and (ops := nodes_to_fold(graph, lambda op: bool(reads_of(op, values)))):
        fold_reads(graph, ops, values)
        _infer_anew(graph)


def _infer_anew(graph: Graph) -> None:
    graph.forget_shapes()
    specialize_functions(graph)
