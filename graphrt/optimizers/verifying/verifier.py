"""The observer behind `verify=True`: it names the pass, rule and node that change an answer."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.errors import Error, InternalError, InvalidArgumentError, printable
from graphrt.ir import runners
from graphrt.ir.graph import Operation
from graphrt.ir.subgraph import called_functions
from graphrt.ir.values import Array
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.observing import Observer
from graphrt.optimizers.pipeline import Pipeline
from graphrt.optimizers.rules import Rule, Rules
from graphrt.optimizers.validate import check_structure
from graphrt.optimizers.verifying.changes import Promise
from graphrt.optimizers.verifying.judging import Finding, Judge
from graphrt.optimizers.verifying.snapshots import Snapshot

Inputs = Mapping[Any, Any] | Sequence[Mapping[Any, Any]]
_MOST_INPUTS_SHOWN = 6


class VerificationError(InternalError):
    """A pass has changed an answer. `inputs` show it: feeds by tensor name, variables by theirs."""

    pass_name: str
    rule: str | None = None
    inputs: dict[str, Array]


class Verifier(Observer):
    """Compares the graph before and after each pass, on `inputs` and on generated ones.

    An `evaluator` may start each run with state, such as filled tables.
    """

    def __init__(self, inputs: Inputs = (), evaluator: runners.Evaluator | None = None) -> None:
        given = [inputs] if isinstance(inputs, Mapping) else inputs
        if not isinstance(given, list | tuple) or not all(isinstance(g, Mapping) for g in given):
            raise InvalidArgumentError(
                f"verify is given a {type(inputs).__name__}.",
                'give True, feeds such as {"x:0": value}, or a list of such feeds.',
            )
        self._given, self._evaluator = given, evaluator or runners.default_evaluator
        self._latest: Snapshot | None = None
        self._judge: Judge | None = None
        self._fired: dict[Rule, None] = {}

    @property
    def obstacle(self) -> str | None:
        """Why changes went by without a comparison of values, if any did."""
        if self._judge is None or (self._judge.trials and self._judge.failure is None):
            return None
        failure = self._judge.failure
        cause = failure.message.splitlines()[0] if failure else "an input is a handle."
        return (
            f"no values were compared, since the graph runs on none of the inputs tried: {cause}\n"
            'To fix: give inputs on which it runs, as in verify={"x:0": value}.'
        )

    def before_pass(self, step: Pass, item: Item) -> None:
        self._latest = self._latest or Snapshot(item)
        self._fired = {}

    def after_rewrite(self, rule: Rule, item: Item, node: str) -> None:
        self._fired[rule] = None

    def after_pass(self, step: Pass, item: Item, changed: bool) -> None:
        before = self._latest
        assert before is not None
        if before.is_current(item):
            return
        _validate(step, item)
        judge = self._judge = self._judge or Judge(before, self._evaluator, self._given)
        self._latest = after = Snapshot(item)
        if judge.is_identical(before, after):
            return
        if found := judge.find_fault(before, after, is_exact=step.exact):
            if isinstance(step, Rules) and self._fired:
                _blame_rewrite(judge, step, step, before)
            raise _error(step, None, judge.first_to_differ(before, after, found), found)
        # The leeway that one rule has must not cover for another.
        for rule in self._fired if len(self._fired) > 1 else ():
            _blame_rewrite(judge, step, rule, before)


class _Replay(Observer):
    """Runs rules again on a copy, for at most `limit` rewrites."""

    def __init__(self, rules: Rules, start: Snapshot, limit: int | None = None) -> None:
        self.rewrites: list[tuple[Rule, Operation]] = []
        self._start = start
        item = start.new_item()
        Pipeline([rules], repeat=False).run(item, [self], limit)
        self.result = Snapshot(item)

    def before_rewrite(self, rule: Rule, item: Item, op: Operation) -> None:
        place = item.function.name if item.function else "", op.name
        self.rewrites.append((rule, self._start.nodes.get(place, op)))


def _blame_rewrite(judge: Judge, step: Pass, rules: Rules, before: Snapshot) -> None:
    """Raise for the first rewrite after which the answer has changed, if there is one."""

    def fault(replay: _Replay) -> Finding | None:
        return judge.find_fault(before, replay.result, is_exact=rules.exact)

    whole = _Replay(rules, before)
    if whole.rewrites and fault(whole):
        counts = range(1, len(whole.rewrites))
        harmless = bisect.bisect(
            counts, False, key=lambda n: bool(fault(_Replay(rules, before, n)))
        )
        if found := fault(_Replay(rules, before, harmless + 1)):
            raise _error(step, *whole.rewrites[harmless], found)


def _validate(step: Pass, item: Item) -> None:
    try:
        check_structure(item)
        for function in called_functions(item.graph.operations):
            check_structure(item.body(function))
    except Error as fault:
        cause = f"pass {step.name!r} has broken the graph: {fault.message.splitlines()[0]}"
        raise InternalError(cause, fault.fix) from fault


def _error(step: Pass, rule: Rule | None, op: Operation | None, found: Finding) -> Error:
    culprit = f"rule {rule.name!r}" if rule else f"pass {step.name!r}"
    if rule and rule is not step:
        culprit += f" of pass {step.name!r}"
    inputs = found.inputs
    details = [f"the input, with {found.trial.name}:" if inputs else "the graph has no inputs."]
    if found.trial.name.startswith("your"):
        details = [f"{found.trial.name}:"]
    details += [
        f"  {name!r} = {_shown(inputs[name])}" for name in list(inputs)[:_MOST_INPUTS_SHOWN]
    ]
    details += [f"the rule is at {rule._source}"] if rule else []
    details.append(f"{found.change.promise.value}.")
    fix = "leave such cases alone"
    fix += "." if found.change.promise is Promise.ORDINARY else ", or mark it with exact=False."
    error = VerificationError(
        printable(f"{culprit} changes the answer: {found.what}."), fix, [*map(printable, details)]
    )
    error.pass_name, error.rule, error.inputs = step.name, rule.name if rule else None, inputs
    if op is not None:
        error.node, error.op_type = op.name, op.type
    return error


def _shown(value: Array) -> str:
    text = np.array2string(value, threshold=16, edgeitems=2, separator=", ", formatter={"all": str})
    return f"{value.dtype}{list(value.shape)} {' '.join(text.split())}"
