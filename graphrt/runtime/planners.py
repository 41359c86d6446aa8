"""Makes a Session's plans, and makes them anew when the variables that they rely on change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphrt import _kernels, forking
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation, Tensor
from graphrt.runtime import refusals

if TYPE_CHECKING:
    from graphrt.ops.variables import Variable
    from graphrt.runtime.plan import Plan

_MOST_REFOLDS = 2  # a variable that outdates more plans than this is read at run time from then on


class Planning:
    """What a Session's planners share. It refers to none of them, and they not to the Session.

    With no cycle among them, a Session that is dropped frees its plans at once.
    """

    def __init__(self, graph: Graph, has_default_threads: bool, **plan_options: Any) -> None:
        self.graph, self.plan_options = graph, plan_options
        self.has_default_threads = has_default_threads
        self.refolds: Counter[Variable] = Counter()
        self.lock = forking.lock()
        self.is_closed = False

    def check_open(self) -> None:
        if self.is_closed:
            raise refusals.closed_session()

    def may_fold(self, variable: Variable) -> bool:
        return self.refolds[variable] <= _MOST_REFOLDS


class Planner:
    """Keeps the plan for one set of fetches and feeds true to the variables in `context`."""

    def __init__(
        self,
        planning: Planning,
        context: Context,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
    ) -> None:
        self._planning, self._context = planning, context
        self.fetches, self.feeds = fetches, feeds
        self._plan: Plan | None = None

    def current_plan(self) -> Plan:
        from graphrt.runtime.plan import Plan

        planning = self._planning
        with planning.lock:
            planning.check_open()
            if self._plan is not None and not self._plan._assumptions.hold():
                planning.refolds.update(self._plan._assumptions.changed_values())
                self._plan = None
            if self._plan is None:
                plan = Plan(
                    planning.graph,
                    self.fetches,
                    self.feeds,
                    context=self._context,
                    may_fold=planning.may_fold,
                    **planning.plan_options,
                )
                plan._program.has_default_threads = planning.has_default_threads
                self._plan = plan
            return self._plan

    def current_program(self) -> _kernels.Program:
        return self.current_plan()._program

    def wrong_feed_count(self, given: int) -> Exception:
        return refusals.wrong_feed_count(self.feeds, given)

    def checked_timeout(self, timeout: Any) -> float:
        return refusals.checked_timeout(timeout)

    def not_picklable(self) -> Exception:
        return refusals.not_picklable()
