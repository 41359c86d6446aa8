"""A Session's side of a cluster: it runs programs, and saves and restores between runs."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import cloudpickle

from graphrt.distributed.ledger import Ledger
from graphrt.distributed.membership import Membership
from graphrt.distributed.peers import Deadline, Future
from graphrt.distributed.placement import home_of
from graphrt.distributed.programs import Program
from graphrt.distributed.state import (
    Key,
    StateKeys,
    changes_for,
    is_state,
    key_of,
    pack,
    state_keys,
)
from graphrt.distributed.steps import aligned
from graphrt.distributed.tasks import run_step
from graphrt.distributed.worker import Folders
from graphrt.errors import DeadlineExceededError, InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.watching import Watch
from graphrt.kernels.core.epochs import Epoch
from graphrt.runtime import checkpoints, refusals
from graphrt.runtime.feeds import convert_feed
from graphrt.runtime.restoring import between_runs, replace_state
from graphrt.runtime.saver_ops import usable_saver
from graphrt.runtime.state import state_of


class ClusterSession:
    def __init__(self, cluster: Membership, graph: Graph, options: Mapping[str, Any]) -> None:
        try:
            cloudpickle.dumps(options)
        except Exception as fault:
            raise InvalidArgumentError(
                f"the Session's passes or options cannot be sent to the workers: {fault}.",
                "apply such passes first with graphrt.optimize, and run its result.",
            ) from None
        self.cluster, self.graph, self.options = cluster, graph, options
        readable = [graph.folder] if graph.folder else []
        self.ledger = Ledger(cluster, Folders(readable, options["allow_paths"]))
        self.unfinished: set[Future] = set()  # of runs that were aborted
        self._epoch = Epoch()
        self._programs: weakref.WeakSet[Program] = weakref.WeakSet()
        self._lock, self._restoring = threading.Lock(), threading.Lock()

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
        return _Callable(self, fetches, feeds, pack)

    def copy_state(self, *, needs_all: bool = True) -> Context:
        """Without `needs_all`, it lacks the tables that no checkpoint holds."""
        self.cluster._check_open()
        with self._epoch:
            packed = self.ledger.gather(state_of(self.graph).keys(), needs_all)
        context = Context()
        replace_state(context.epoch, *changes_for(context, packed))
        return context

    def save(self, prefix: str | os.PathLike[str]) -> str:
        """The values come to the client, so the workers need not share its files."""
        context = self.copy_state(needs_all=usable_saver(self.graph) is not None)
        return checkpoints.save(self.graph, context, prefix)

    def restore(
        self, prefix: str | os.PathLike[str], allow_partial: bool, timeout: float
    ) -> list[str]:
        """No task changes a value until every task has received and checked its share."""
        lacking = checkpoints.restore(self.graph, read := Context(), prefix, allow_partial)
        packed = pack(read, {key_of(state.node) for state in lacking})
        homes: dict[Key, set[str]] = {}
        for op in self.graph:
            if op.definition is not None and is_state(op) and key_of(op) in packed:
                homes.setdefault(key_of(op), set()).add(home_of(op, self.cluster))
        staged = self.ledger.stage(packed, homes)
        deadline = Deadline(timeout)
        with between_runs(self._epoch, timeout), self._restoring:
            # An aborted run that is still going would write over what is restored.
            if concurrent.futures.wait(self.unfinished.copy(), deadline.seconds_left).not_done:
                raise DeadlineExceededError(
                    f"nothing was restored, because an aborted run did not stop in {timeout:g} s.",
                    "give a longer timeout.",
                )
            self.ledger.commit(packed, homes, staged)
        return [state.name for state in lacking]

    def close(self) -> None:
        self.ledger.close()
        with self._lock:
            for program in self._programs:
                program.release()

    def new_program(
        self, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]
    ) -> Program:
        program = Program(self.cluster, self.graph, fetches, feeds, self.options)
        with self._lock:
            self._programs.add(program)
        return program

    @contextlib.contextmanager
    def using_state(self, deadline: Deadline) -> Iterator[None]:
        """No restore takes effect within the block."""
        self._epoch.wait(deadline.seconds_left)
        with self._epoch:
            yield


class _Cut(NamedTuple):
    """A program, which is true to the graph until `watch` sees an edit."""

    program: Program
    keys: dict[str, StateKeys]  # by task
    watch: Watch


class _Callable:
    def __init__(
        self,
        session: ClusterSession,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        pack: Callable[[list[Any]], Any] | None,
    ) -> None:
        self._session, self._fetches, self._feeds, self._pack = session, fetches, feeds, pack
        self._cut = self._cut_anew()

    def __call__(self, *values: Any, timeout: float | None = None) -> Any:
        deadline = Deadline(timeout)
        if len(values) != len(self._feeds):
            raise refusals.wrong_feed_count(self._feeds, len(values))
        if (cut := self._cut).watch.has_seen_edit:
            cut = self._cut = self._cut_anew()
        fed = [convert_feed(t.name, t.known, x) for t, x in zip(self._feeds, values, strict=True)]
        uses_state = any(keys.used for keys in cut.keys.values())
        with self._session.using_state(deadline) if uses_state else contextlib.nullcontext():
            results = self._run(cut, fed, deadline)
        return results[0] if self._pack is None else self._pack(results)

    def __reduce__(self) -> NoReturn:
        raise refusals.not_picklable()

    def _cut_anew(self) -> _Cut:
        refusals.check_not_removed([*self._fetches, *self._feeds])
        watch = Watch(lambda: None)
        watch.add_needed(self._fetches, self._feeds)
        program = self._session.new_program(self._fetches, self._feeds)
        return _Cut(program, {part.task: state_keys(part.graph) for part in program.parts}, watch)

    def _run(self, cut: _Cut, fed: list[Any], deadline: Deadline) -> list[Any]:
        parts, ledger = cut.program.parts, self._session.ledger
        states = {part.task: ledger.on(part.task) for part in parts}
        for task, state in states.items():  # first, so that none takes a step that another cannot
            ledger.check(task, state, cut.keys[task])
        plans = cut.program.register({t: state.held for t, state in states.items()}, deadline)
        calls = {}
        for part in parts:
            plan = plans[part.task]
            calls[plan.peer] = ("run_part", plan.key, [fed[position] for position in part.feeds])
            ledger.place(states[part.task], cut.keys[part.task])
        replies = run_step(calls, deadline, self._session.unfinished)
        results: list[Any] = [None] * len(self._fetches)
        for part in parts:
            states[part.task].lost -= cut.keys[part.task].filled
            for position, value in zip(part.fetches, replies[part.task], strict=False):
                results[position] = aligned(value)
        return results
