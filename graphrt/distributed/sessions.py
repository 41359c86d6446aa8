"""A Session's side of a cluster: it runs programs, and knows which variables have been lost."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import cloudpickle

from graphrt.distributed.partition import Part
from graphrt.distributed.peers import Deadline, Future, Held
from graphrt.distributed.placement import home_of
from graphrt.distributed.programs import Program
from graphrt.distributed.state import StateGraph, state_names
from graphrt.distributed.steps import aligned
from graphrt.distributed.tasks import run_step
from graphrt.errors import FailedPreconditionError, InvalidArgumentError
from graphrt.files import listing
from graphrt.ir import dtypes, nest
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation, Tensor
from graphrt.runtime import checkpoints
from graphrt.runtime.feeds import convert_feed
from graphrt.runtime.refusals import closed_session, not_picklable, wrong_feed_count
from graphrt.runtime.session import Session

if TYPE_CHECKING:
    from graphrt.distributed.cluster import Cluster


class _TaskState:
    """The Session's variables and tables on one task, by name."""

    def __init__(self, held: Held) -> None:
        self.held = held
        self.used: set[str] = set()
        self.lost: set[str] = set()


class ClusterSession:
    def __init__(self, cluster: Cluster, graph: Graph, options: Mapping[str, Any]) -> None:
        try:
            cloudpickle.dumps(options)
        except Exception as fault:
            raise InvalidArgumentError(
                f"the Session's passes or options cannot be sent to the workers: {fault}.",
                "apply such passes first with graphrt.optimize, and run its result.",
            ) from None
        self.cluster, self.graph, self.options = cluster, graph, options
        self.unfinished: set[Future] = set()  # of runs that were aborted
        self._states: dict[str, _TaskState] = {}
        self._programs: weakref.WeakSet[Program] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._is_closed = False

    def make_callable(
        self,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        pack: Callable[[list[Any]], Any] | None,
    ) -> Callable[..., Any]:
        for item in (*fetches, *feeds):
            if isinstance(item, Tensor) and item.dtype is dtypes.resource:
                raise InvalidArgumentError(
                    f"{item.name!r} is a handle, which cannot leave its task.",
                    "feed or fetch the variable's value.",
                )
        return _Callable(self, self.graph, fetches, feeds, pack)

    def save(self, prefix: str | os.PathLike[str]) -> str:
        """The values come to the client, so the workers need not share its files."""
        state = StateGraph(self.graph)
        with Session(state.graph, optimize=False) as copy:
            has_values = self._run(state, state.has_values, {})
            state.load(copy.run, self._run(state, state.exports(has_values), {}))
            return checkpoints.save(self.graph, copy._context, prefix)

    def restore(self, prefix: str | os.PathLike[str], allow_partial: bool) -> list[str]:
        state = StateGraph(self.graph)
        with Session(state.graph, optimize=False) as copy:
            pieces = checkpoints.restore(self.graph, copy._context, prefix, allow_partial)
            lacking = [piece.name for piece in pieces]
            values = copy.run(state.exports({n: k not in lacking for n, k in state.names.items()}))
        deadline = Deadline(self.cluster.timeout)
        for task in {home_of(node, self.cluster) for node in state.nodes}:
            self.cluster._peer(task, deadline)
        # An aborted run that is still going would write over what is restored.
        for future in self.unfinished.copy():
            future.exception()
        state.load(lambda targets, feeds: self._run(state, targets, feeds), values)
        return lacking

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._states.clear()
            for program in self._programs:
                program.release()

    def new_program(
        self, graph: Graph, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]
    ) -> Program:
        program = Program(self.cluster, graph, fetches, feeds, self.options)
        with self._lock:
            self._programs.add(program)
        return program

    def state_on(self, task: str) -> _TaskState:
        peer = self.cluster._peer(task)
        with self._lock:
            if self._is_closed:
                raise closed_session()
            old = self._states.get(task)
            if old is None or old.held.peer is not peer:
                self._states[task] = _TaskState(Held(peer))
                self._states[task].lost = old.used | old.lost if old else set()
            return self._states[task]

    def _run(self, state: StateGraph, fetches: Any, feeds: Mapping[Tensor, Any]) -> Any:
        call = _Callable(self, state.graph, nest.flatten(fetches), list(feeds), list)
        return nest.pack(fetches, call(*feeds.values()))


class _Callable:
    def __init__(
        self,
        session: ClusterSession,
        graph: Graph,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        pack: Callable[[list[Any]], Any] | None,
    ) -> None:
        self._session, self._feeds, self._pack = session, feeds, pack
        self._fetch_count = len(fetches)
        self._program = session.new_program(graph, fetches, feeds)
        self._names = {part.task: state_names(part.graph) for part in self._program.parts}

    def __call__(self, *values: Any, timeout: float | None = None) -> Any:
        deadline, parts = Deadline(timeout), self._program.parts
        if len(values) != len(self._feeds):
            raise wrong_feed_count(self._feeds, len(values))
        fed = [convert_feed(t.name, t.known, x) for t, x in zip(self._feeds, values, strict=True)]
        states = {part.task: self._session.state_on(part.task) for part in parts}
        for part in parts:
            self._report_losses(part, states[part.task])
        plans = self._program.register({t: state.held for t, state in states.items()}, deadline)
        calls = {}
        for part in parts:
            plan = plans[part.task]
            calls[plan.peer] = ("run_part", plan.key, [fed[position] for position in part.feeds])
            states[part.task].used |= self._names[part.task].used
        replies = run_step(calls, deadline, self._session.unfinished)
        results: list[Any] = [None] * self._fetch_count
        for part in parts:
            states[part.task].lost -= self._names[part.task].filled
            for position, value in zip(part.fetches, replies[part.task], strict=False):
                results[position] = aligned(value)
        return results[0] if self._pack is None else self._pack(results)

    def __reduce__(self) -> NoReturn:
        raise not_picklable()

    def _report_losses(self, part: Part, state: _TaskState) -> None:
        """Before any part runs, so that no task takes a step that another cannot."""
        names = self._names[part.task]
        if state.lost & names.needed:
            raise FailedPreconditionError(
                f"{part.task} has been restarted or replaced, and has lost the values of "
                f"{listing(sorted(state.lost))}.",
                "restore a checkpoint, or run their initializers to start afresh.",
            )
