"""Makes a Session's plans, and makes them anew when a variable or a node that they rely on changes.

Each planner has a lock of its own, so a run waits for no planning but that of its own plan.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from graphrt import _kernels, forking
from graphrt.ir import deadline
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.watching import Watch
from graphrt.kernels.core.epochs import Use
from graphrt.runtime import refusals

if TYPE_CHECKING:
    from graphrt.ops.stateful.variables import Variable
    from graphrt.runtime.plan.plans import Plan

_MOST_REFOLDS = (
    2  # a variable that outdates more plans than this is read at run time, until it rests
)
_REVIEWS_TO_PAY = 64  # a plan that is outdated sooner was not worth folding again


class Planning:
    """What a Session's planners share. It refers to none of them, and they not to the Session.

    With no cycle among them, a Session that is dropped frees its plans at once.
    """

    def __init__(self, graph: Graph, has_default_threads: bool, **plan_options: Any) -> None:
        self.graph, self.plan_options = graph, plan_options
        self.has_default_threads = has_default_threads
        self.refolds: Counter[Variable] = Counter()
        self.is_closed = False

    def check_open(self) -> None:
        if self.is_closed:
            raise refusals.closed_session()


class Planner:
    """Keeps the plan for one set of fetches and feeds true to the graph and to `context`."""

    def __init__(
        self,
        planning: Planning,
        context: Context,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
    ) -> None:
        self._planning, self._context = planning, context
        self.fetches, self.feeds = fetches, feeds
        self._latest: tuple[Plan, Watch] | None = None
        self._lock = forking.lock()
        self._unfolded: dict[Variable, int] = {}  # each with its version at the last look
        self._has_rested = self._is_refolded = False
        self._reviews, self._patience = 0, 1  # of this plan, and from one look to the next

    def review(self) -> None:
        """Called after many runs. Variables that have stopped changing get folded again."""
        self._reviews += 1
        if not self._unfolded or self._reviews % self._patience:
            return
        for variable, version in list(self._unfolded.items()):
            self._unfolded[variable] = variable.version
            if variable.version == version:
                self._planning.refolds[variable], self._has_rested = _MOST_REFOLDS, True
        if self._has_rested:
            self._context.epoch.advance()

    def current_plan(self) -> Plan:
        self._planning.check_open()
        if (plan := self._true_plan()) is not None:
            return plan
        with _held_in_time(self._lock):
            return self._true_plan() or self._plan_anew()

    def current_program(self, at_latest: float) -> tuple[_kernels.Program, Use]:
        """And what it does with state. `at_latest` is a time of the monotonic clock."""
        with deadline.after(at_latest - time.monotonic()):
            plan = self.current_plan()
        return plan._program, plan._use

    def _true_plan(self) -> Plan | None:
        if (latest := self._latest) is None:
            return None
        plan, watch = latest
        is_outdated = watch.has_seen_edit or self._has_rested or not plan.assumptions.hold()
        return None if is_outdated else plan

    def _plan_anew(self) -> Plan:
        from graphrt.runtime.plan.plans import Plan

        planning = self._planning
        if self._latest is not None:
            planning.refolds.update(self._latest[0].assumptions.changed_values())
            self._latest = None
        if self._is_refolded and self._reviews < _REVIEWS_TO_PAY:
            self._patience *= 2
        self._is_refolded, self._has_rested, self._reviews = self._has_rested, False, 0
        self._unfolded, unfolded = {}, {}

        def may_fold(variable: Variable) -> bool:
            if planning.refolds[variable] > _MOST_REFOLDS:
                unfolded[variable] = variable.version
            return variable not in unfolded

        refusals.check_not_removed([*self.fetches, *self.feeds])
        watch = Watch(self._context.epoch.advance)
        watch.add_needed(self.fetches, self.feeds)
        plan = Plan(
            planning.graph,
            self.fetches,
            self.feeds,
            context=self._context,
            may_fold=may_fold,
            **planning.plan_options,
        )
        plan._program.has_default_threads = planning.has_default_threads
        self._latest, self._unfolded = (plan, watch), unfolded
        return plan

    def wrong_feed_count(self, given: int) -> Exception:
        return refusals.wrong_feed_count(self.feeds, given)

    def checked_timeout(self, timeout: Any) -> float:
        return refusals.checked_timeout(timeout)

    def not_picklable(self) -> Exception:
        return refusals.not_picklable()


@contextlib.contextmanager
def _held_in_time(lock: threading.RLock) -> Iterator[None]:
    while not lock.acquire(timeout=min(max(deadline.seconds_left(), 0), threading.TIMEOUT_MAX)):
        deadline.check()
    try:
        yield
    finally:
        lock.release()
