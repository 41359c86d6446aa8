"""Decides whether two snapshots give the same answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from graphrt.errors import DeadlineExceededError, Error
from graphrt.ir.graph import Operation
from graphrt.ir.runners import Evaluator
from graphrt.ir.values import Array
from graphrt.ir.walk import topological
from graphrt.optimizers.verifying.changes import Change, Promise
from graphrt.optimizers.verifying.comparing import difference
from graphrt.optimizers.verifying.harness import Harness, Results, random_places, variables_of
from graphrt.optimizers.verifying.snapshots import Place, Snapshot
from graphrt.optimizers.verifying.trials import Search, Trial, is_failed_check

_SHAKING_SEEDS = (1, -1, 2, -2, 3, -3, 4, -4)
_MOST_OUTCOMES_KEPT = 3

Outcome = Results | Error


class Finding(NamedTuple):
    """A trial on which a change breaks its promise, and how."""

    trial: Trial
    inputs: dict[str, Array]  # the trial's, under the user's names
    change: Change
    what: str


class Judge:
    """Compares snapshots on the trials that it found for the first one."""

    def __init__(
        self, first: Snapshot, evaluator: Evaluator, given: Sequence[Mapping[Any, Any]]
    ) -> None:
        self._evaluator, self._variables = evaluator, variables_of(first)
        told_apart = random_places(first)
        search = Search(first, self._harness(first, told_apart), self._variables, given)
        self.trials, self._stand_ins = search.trials, first.stand_ins
        # Why nothing can be compared, if so.
        self.failure = None if any(isinstance(o, dict) for o in search.outcomes) else search.failure
        self._outcomes = {(first, told_apart): search.outcomes}

    def is_identical(self, before: Snapshot, after: Snapshot) -> bool:
        pairs = zip(*self._both_outcomes(before, after), strict=True)
        return not any(compare(old, new, Promise.BITS) for old, new in pairs)

    def find_fault(self, before: Snapshot, after: Snapshot, *, is_exact: bool) -> Finding | None:
        change = Change(before, after, is_exact=is_exact)
        told_apart = random_places(before) & random_places(after)
        harnesses: dict[int, Harness] = {}
        for trial, old, new in zip(self.trials, *self._both_outcomes(before, after), strict=True):
            if not _binds(change.promise, trial):
                continue
            fault = compare(old, new, change.promise)
            shaken = []
            for seed in _SHAKING_SEEDS if change.promise is not Promise.BITS else ():
                if not fault:
                    break
                if seed not in harnesses:
                    harnesses[seed] = self._harness(before, told_apart, change.rounders, seed)
                shaken.append(harnesses[seed].run(trial.inputs, trial.timeout))
                fault = compare(old, new, change.promise, shaken)
            if fault:
                inputs = {self._stand_ins.get(n, n): value for n, value in trial.inputs.items()}
                return Finding(trial, inputs, change, fault)
        return None

    def first_to_differ(
        self, before: Snapshot, after: Snapshot, found: Finding
    ) -> Operation | None:
        """The node of `before` that is likeliest to have been changed wrongly."""
        gone = list(found.change.gone.values())
        common = [
            tensor.name
            for op in topological(before.graph)
            if op.name in after.graph and op.inputs
            for tensor in op.outputs[: len(after.graph.operation(op.name).outputs)]
        ]
        if not any(op.traits.dataflow for op in before.graph):
            trial, told_apart = found.trial, random_places(before) & random_places(after)
            harnesses = (self._harness(snapshot, told_apart) for snapshot in (before, after))
            old, new = (harness.run(trial.inputs, trial.timeout, common) for harness in harnesses)
            for name in common if isinstance(old, dict) and isinstance(new, dict) else ():
                if name in old and difference(old[name], new[name], found.change.promise):  # type: ignore[index, operator]
                    op = before.graph.tensor(name).op
                    inner = (node for function in op.functions for node in function.graph)
                    suspects = [*inner, op, *(tensor.op for tensor in op.inputs)]
                    return next((s for s in suspects if s in gone and s.inputs), op)
        return next((op for op in gone if op.inputs), None)

    def _harness(self, snapshot: Snapshot, told_apart: frozenset[Place], *shaking: Any) -> Harness:
        return Harness(snapshot, self._evaluator, self._variables, told_apart, *shaking)

    def _both_outcomes(self, before: Snapshot, after: Snapshot) -> list[list[Outcome]]:
        told_apart = random_places(before) & random_places(after)
        return [self._outcomes_of(snapshot, told_apart) for snapshot in (before, after)]

    def _outcomes_of(self, snapshot: Snapshot, told_apart: frozenset[Place]) -> list[Outcome]:
        outcomes = self._outcomes.pop((snapshot, told_apart), None)
        if outcomes is None:
            harness, outcomes = self._harness(snapshot, told_apart), []
            for trial in self.trials:
                is_stuck = any(isinstance(o, DeadlineExceededError) for o in outcomes[-1:])
                outcomes.append(
                    outcomes[-1] if is_stuck else harness.run(trial.inputs, trial.timeout)
                )
        self._outcomes[snapshot, told_apart] = outcomes
        if len(self._outcomes) > _MOST_OUTCOMES_KEPT:
            del self._outcomes[next(iter(self._outcomes))]
        return outcomes


def compare(
    old: Outcome, new: Outcome, promise: Promise, shaken: Sequence[Outcome] = ()
) -> str | None:
    """What `new` does that `promise` forbids. `shaken` are `old` under rounding errors."""
    if isinstance(old, Error) or isinstance(new, Error):
        if any(isinstance(other, Error) != isinstance(old, Error) for other in shaken):
            return None
        return _failure(old, new, promise)
    for name, value in old.items():
        others = [other[name] if isinstance(other, dict) else None for other in shaken]
        if how := difference(value, new[name], promise, others):
            return f"{name!r} {how}"
    return None


def _binds(promise: Promise, trial: Trial) -> bool:
    if promise is Promise.ORDINARY:
        return trial.is_ordinary
    return trial.is_moderate or promise is not Promise.ROUNDING


def _failure(old: Outcome, new: Outcome, promise: Promise) -> str | None:
    """A node that would fail may go unrun, unless failing is its purpose."""
    if isinstance(new, Error) and not isinstance(old, Error):
        return f"the graph now fails with {type(new).__name__}: {new.message.splitlines()[0]}"
    is_check = isinstance(old, Error) and is_failed_check(old)
    if is_check and not isinstance(new, Error) and promise is not Promise.ORDINARY:
        return f"the check {old.node!r} failed, and now does not"  # type: ignore[union-attr]
    return None
