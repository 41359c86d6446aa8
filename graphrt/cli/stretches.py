"""Finds what each time of a profile includes.

The clock is not read between scalar steps and jumps, so a whole loop may have a single time.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from graphrt.runtime.plan.plans import Plan, Profile, StepTime

_BUILT_IN = ("scalar", "control")


class Stretch(NamedTuple):
    time: StepTime
    label: str
    positions: list[int]  # in the plan, of the steps that have nodes and may have been timed


def stretches(plan: Plan, profile: Profile) -> Iterator[Stretch]:
    positions = {step: at for at, step in enumerate(plan.steps)}
    for time in profile.steps:
        first = positions[time.step]
        found = _members(plan, first) if time.step.kind in _BUILT_IN else [first]
        yield Stretch(time, time.step.label if found in ([], [first]) else "scalar steps", found)


def _members(plan: Plan, first: int) -> list[int]:
    """Steps that only carry values to a loop's next turn go with the loop's test."""
    timed = [at for at in _reached(plan, first, past_moves=False) if plan.steps[at].nodes]
    later = (at for at in _reached(plan, first, past_moves=True) if plan.steps[at].nodes)
    return timed or [at for at in later if plan.steps[at].target is not None][:1]


def _reached(plan: Plan, first: int, *, past_moves: bool) -> Iterator[int]:
    """The built-in steps that may follow each other from `first` on."""
    seen, waiting = set(), [first]
    while waiting:
        step = plan.steps[at := waiting.pop()]
        is_move = step.kind == "control" and step.target is None
        is_end = step.label == "Stop" or (is_move and not past_moves)
        if step.kind in _BUILT_IN and not is_end and at not in seen:
            seen.add(at)
            yield at
            waiting += [] if step.target is None else [step.target]
            waiting += [] if step.label == "Jump" else [at + 1]
