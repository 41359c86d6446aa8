"""Shows a plan's instructions, and the time that each takes."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from graphrt.cli.stretches import stretches
from graphrt.cli.terminal import (
    Line,
    Span,
    Styled,
    byte_size,
    counted,
    dim,
    duration,
    section,
    table,
)

if TYPE_CHECKING:
    from graphrt.runtime.plan.plans import Plan, Profile, StepTime

_KIND_STYLES = {"native": "green", "scalar": "cyan", "reference": "yellow", "control": "dim"}
_KIND_STYLES |= {"device": "blue", "copy": "magenta"}
_NAMES_WIDTH = 72
_PRIMITIVE_WIDTH = 120
_PROFILE_COLUMNS = ("time", "share", "calls", "kind", "instruction", "nodes")


def plan_facts(plan: Plan, input_shapes: dict[str, list[int]] | None) -> dict[str, Any]:
    """`input_shapes` are those of the run that laid out the arena, if one has."""
    from graphrt.lowering.printing import lines_of

    steps = [
        {"label": step.label, "kind": step.kind, "nodes": list(step.nodes), "jump": step.target}
        | {"primitive": lines_of(step.primitive) if step.primitive else None}
        for step in plan.steps
    ]
    arena_bytes = None if input_shapes is None else plan.arena_bytes
    facts = {"steps": steps, "arena_bytes": arena_bytes, "input_shapes": input_shapes or {}}
    return facts | {"fallbacks": plan.fallbacks}


def plan_lines(facts: dict[str, Any]) -> Iterator[Line]:
    rows, primitives = [], {}
    targets = {step["jump"] for step in facts["steps"]}
    for index, step in enumerate(facts["steps"]):
        if not step["nodes"] and step["jump"] is None and index not in targets:
            continue  # it only moves or frees a value
        label = step["label"] + (f" -> {step['jump']}" if step["jump"] is not None else "")
        rows += _rows([dim(str(index)), _kind(step["kind"]), label], step["nodes"])
        primitives[len(rows) - 1] = _wrapped(step["primitive"] or ())
    lines: list[Line] = []
    indent = " " * (len(str(len(facts["steps"]))) + 4)
    for position, line in enumerate(table(rows, right={0})):  # whose columns these must not widen
        lines.append(line)
        lines.extend([indent, dim(text)] for text in primitives.get(position, ()))
    kinds = Counter(step["kind"] for step in facts["steps"])
    totals = ", ".join(f"{kinds[kind]:,} {kind}" for kind in _KIND_STYLES if kinds[kind])
    yield from section("Plan", lines, totals)
    if fallbacks := facts["fallbacks"]:
        rows = [[name, label] for name, label in fallbacks.items()]
        yield from section("On the CPU", table(rows), "the device has no form of these")
    arena = facts["arena_bytes"]
    size = "unknown, since the plan has not run" if arena is None else byte_size(arena)
    inputs = ", ".join(f"{name} {dims}" for name, dims in facts["input_shapes"].items())
    yield []
    yield [Styled("Arena  ", "bold"), size, dim(f"  for {inputs}" if inputs else "")]


def profile_lines(plan: Plan, profile: Profile) -> Iterator[Line]:
    total = sum(time.seconds for time in profile.steps) or float("inf")
    rows: list[list[Span]] = [list(map(dim, _PROFILE_COLUMNS))]
    for time, label, positions in sorted(stretches(plan, profile), key=lambda s: -s.time.seconds):
        if time.step.nodes or time.seconds >= total / 100:
            nodes = list(dict.fromkeys(name for at in positions for name in plan.steps[at].nodes))
            amounts = [duration(time.seconds), f"{time.seconds / total:.1%}", f"{time.calls:,}"]
            rows += _rows([*amounts, _kind(kind_that_ran(time)), label], nodes)
    yield from section("Profile", table(rows, right={0, 1, 2}), "slowest first")
    seconds = sum(time.seconds for time in profile.steps)
    native = sum(time.seconds for time in profile.steps if kind_that_ran(time) != "reference")
    yield []
    yield [
        Styled(f"{native / total:.1%} native", "bold"),
        f" of {duration(seconds)} in {counted(len(profile.steps), 'instruction')}",
    ]


def chrome_trace(profile: Profile) -> dict[str, Any]:
    """The last run in the Trace Event Format, which Perfetto and chrome://tracing open."""
    kinds = {time.step: kind_that_ran(time) for time in profile.steps}
    origin = min((start for _, start, _ in profile.events), default=0.0)
    events = [
        {
            "name": step.label,
            "cat": kinds.get(step, step.kind),
            "ph": "X",
            "ts": (start - origin) * 1e6,
            "dur": (stop - start) * 1e6,
            "pid": 0,
            "tid": 0,
            "args": {"nodes": list(step.nodes)},
        }
        for step, start, stop in profile.events
    ]
    return {"traceEvents": events, "displayTimeUnit": "ms"}


def kind_that_ran(time: StepTime) -> str:
    is_on_host = time.step.kind not in ("device", "copy")
    return "reference" if time.declines and is_on_host else time.step.kind


def _kind(kind: str) -> Styled:
    return Styled(kind, _KIND_STYLES[kind])


def _wrapped(lines: Sequence[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(_PRIMITIVE_WIDTH, subsequent_indent=" " * 6)
    return [part for line in lines for part in wrapper.wrap(line)]


def _rows(cells: list[Span], nodes: Sequence[str]) -> list[list[Span]]:
    """`cells` and then every one of `nodes`, on further rows where they are many."""
    lines = [""]
    for name in nodes:
        if lines[-1] and len(lines[-1]) + len(name) > _NAMES_WIDTH:
            lines.append("")
        lines[-1] += f"{name} "
    blank: list[Span] = [""] * len(cells)
    return [[*(blank if index else cells), line] for index, line in enumerate(lines)]
