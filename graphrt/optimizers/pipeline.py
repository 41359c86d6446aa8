"""The pipeline, which runs passes over a graph and its functions until none has work."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from graphrt.errors import (
    DataLossError,
    Error,
    InternalError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from graphrt.ir import deadline
from graphrt.ir.float_mode import keeping_subnormals
from graphrt.ir.graph import scopes
from graphrt.ir.traits import Traits
from graphrt.optimizers.base_pass import FUSED_BODY, Pass
from graphrt.optimizers.deferred import Deferred
from graphrt.optimizers.item import Item
from graphrt.optimizers.run_state import ObserverStop, RunState

if TYPE_CHECKING:
    from graphrt.optimizers.observing import Observer

_MOST_ROUNDS_WITHOUT_GAIN = 40
_MOST_PASSES_RECALLED = 8


class Pipeline(Pass):
    """Runs `passes`, or the passes of those names, in turn until none changes anything.

    With `repeat=False` it runs each one once.
    """

    name = "pipeline"

    def __init__(self, passes: Pass | str | Iterable[Pass | str], *, repeat: bool = True) -> None:
        steps = [passes] if isinstance(passes, str) or not isinstance(passes, Iterable) else passes
        self.passes = [_as_pass(step) for step in steps]
        self.repeat = repeat
        self.portable = all(step.portable for step in self.passes)
        self.exact = all(step.exact for step in self.passes)

    def __iter__(self) -> Iterator[Pass]:
        return iter(self.passes)

    def __len__(self) -> int:
        return len(self.passes)

    def __repr__(self) -> str:
        return f"Pipeline({[step.name for step in self]})"

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for step in self for name in step.names()))

    def without(self, *names: str) -> Pipeline:
        """A pipeline in which the passes and rules of those names are switched off."""
        known = self.names()
        for name in names:
            if name not in known:
                from graphrt.optimizers.catalog import unknown_pass

                raise unknown_pass(name, known)
        kept = (step for step in self if step.name not in names)
        steps = [step.without(*set(names).intersection(step.names())) for step in kept]
        return Pipeline(steps, repeat=self.repeat)

    @keeping_subnormals
    def run(self, item: Item, observers: Sequence[Observer] = (), limit: int | None = None) -> bool:
        """Optimize `item`, stopping after `limit` rewrites, and then close every pass."""
        outer, item._run = item._run, RunState(observers, limit)
        try:
            with _fresh_scopes():
                return self._settle(item)
        finally:
            item._run = outer
            self.close()

    def close(self) -> None:
        for step in dict.fromkeys(self.passes):
            with _naming_failures(step, RunState()):
                step.close()

    def _settle(self, item: Item) -> bool:
        if not self.repeat:
            return any([_run_pass(step, item) for step in self.passes])  # noqa: C419
        changed, idle_runs, fewest_nodes, rounds_without_gain = False, 0, item._count_nodes(), 0
        while self.passes:
            busy = []
            for step in self.passes:
                if _run_pass(step, item):
                    busy.append(step.name)
                    changed, idle_runs = True, 0
                elif (idle_runs := idle_runs + 1) == len(self.passes):
                    return changed
            size = item._count_nodes()
            rounds_without_gain = 0 if size < fewest_nodes else rounds_without_gain + 1
            fewest_nodes = min(size, fewest_nodes)
            if rounds_without_gain > _MOST_ROUNDS_WITHOUT_GAIN:
                raise InternalError(
                    f"the pipeline never settles: after {_MOST_ROUNDS_WITHOUT_GAIN} rounds, the "
                    f"graph is still being changed by {', '.join(map(repr, busy))}.",
                    "return True from run only after a change, and let no pass undo another.",
                )
        return False


def default_pipeline() -> Pipeline:
    """The portable passes that keep the answer."""
    from graphrt.optimizers.passes.defaults import default_passes

    return Pipeline(default_passes())


def _as_pass(step: Any) -> Pass:
    if isinstance(step, str):
        from graphrt.optimizers.catalog import find_pass

        return find_pass(step)
    if isinstance(step, type) and issubclass(step, Pass):
        return step()
    if not isinstance(step, Pass):
        raise InvalidArgumentError(
            f"{step!r} is not a pass.", "give a Pass, a function decorated with @rule, or a name."
        )
    return step


def _run_pass(step: Pass, item: Item) -> bool:
    state = item._run
    if state.is_stopped:
        return False
    if isinstance(step, Pipeline):
        return step._settle(item)
    if isinstance(step, Deferred):
        needed = step.needed_by(_traits_present(item), item.graph)
        return needed is not None and _run_pass(needed, item)
    state.tell("before_pass", step, item)
    item._forget()
    changed = _run_on_graph(step, item)
    library = item.graph.functions
    for function in list(library.values()) if step.in_functions and not item.function else ():
        is_present = library.get(function.name) is function
        if is_present and FUSED_BODY not in function.attrs and not state.is_stopped:
            changed |= _run_on_graph(step, item.body(function))
    if changed:
        state.history.append(step.name)
        state.present = None
        for function in library.values():
            if FUSED_BODY not in function.attrs:
                function.changed()
    state.tell("after_pass", step, item, changed)
    return changed


def _traits_present(item: Item) -> set[type[Traits]]:
    if item._run.present is None:
        functions = (f for f in item.graph.functions.values() if FUSED_BODY not in f.attrs)
        bodies = (item.graph, *(function.graph for function in functions))
        item._run.present = {op.traits for body in bodies for op in body.operations}
    return item._run.present


def _run_on_graph(step: Pass, item: Item) -> bool:
    deadline.check()
    with _naming_failures(step, item._run):
        changed = bool(step.run(item))
        if not step._is_built_in:
            from graphrt.optimizers.validate import check_structure

            check_structure(item)
            if changed:
                item.graph.forget_shapes()
    if changed and not step.counts_own_rewrites:
        item._run.rewrites += 1
    return changed


@contextlib.contextmanager
def _naming_failures(step: Pass, state: RunState) -> Iterator[None]:
    try:
        yield
    except ObserverStop as stop:
        raise stop.args[0] from None
    except (MemoryError, ResourceExhaustedError, DataLossError):
        raise  # of the machine or the model's file, and no fault of the pass
    except Exception as fault:
        if isinstance(step, Pipeline) or (step._is_built_in and isinstance(fault, RecursionError)):
            raise
        if isinstance(fault, Error):
            first, *details = fault.message.splitlines()
            details = [line.strip() for line in details if not line.startswith("To fix: ")]
        else:
            first, details = f"{type(fault).__name__}: {fault}", []
        details += getattr(fault, "__notes__", ())
        if earlier := state.history[-_MOST_PASSES_RECALLED:]:
            details.append(f"the last passes to change the graph: {', '.join(earlier)}")
        fix = getattr(fault, "fix", None)
        fix = fix or f"fix the pass, or leave it out with pipeline.without({step.name!r})."
        raise InternalError(f"pass {step.name!r} failed: {first}", fix, details) from fault


@contextlib.contextmanager
def _fresh_scopes() -> Iterator[None]:
    """The caller's open `with` blocks must not leak into the nodes that passes build."""
    saved = scopes.graphs, scopes.devices, scopes.control_inputs
    scopes.graphs, scopes.devices, scopes.control_inputs = [], [], []
    try:
        yield
    finally:
        scopes.graphs, scopes.devices, scopes.control_inputs = saved
