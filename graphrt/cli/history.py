"""Follows a pipeline, and shows what each pass changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from graphrt.cli.listing import node_line
from graphrt.cli.snapshots import MAIN, Body, Node, Snapshot, count_nodes, reference, take_snapshot
from graphrt.cli.terminal import Line, Styled, counted, dim
from graphrt.optimizers import Item, Pass, Report

if TYPE_CHECKING:
    from graphrt.optimizers.rules import Rule

_NO_BODY = Body({}, (), ())


class Stage(NamedTuple):
    """The graph after one pass."""

    title: str
    snapshot: Snapshot
    rules: dict[str, int] = {}  # how often each fired


class Change(NamedTuple):
    """A node that was added has no `old`, and one that was removed no `new`."""

    name: str
    old: Node | None
    new: Node | None

    @property
    def kind(self) -> str:
        return "added" if self.old is None else "removed" if self.new is None else "changed"


class History(Report):
    """A report that also keeps the graph as the first pass found it, and as each left it."""

    def __init__(self) -> None:
        super().__init__()
        self.stages: list[Stage] = []
        self._fired_in_pass: Counter[str] = Counter()

    def before_pass(self, step: Pass, item: Item) -> None:
        if not self.stages:
            self.stages.append(Stage("what the outputs need", _snapshot(item)))
        self._fired_in_pass = Counter()
        super().before_pass(step, item)

    def after_rewrite(self, rule: Rule, item: Item, node: str) -> None:
        super().after_rewrite(rule, item, node)
        self._fired_in_pass[rule.name] += 1

    def after_pass(self, step: Pass, item: Item, changed: bool) -> None:
        super().after_pass(step, item, changed)
        if changed:
            self.stages.append(Stage(step.name, _snapshot(item), dict(self._fired_in_pass)))


def _snapshot(item: Item) -> Snapshot:
    return take_snapshot(item.graph, [item.graph.tensor(n) for n in item.fetches if ":" in n])


def changes(before: Snapshot, after: Snapshot) -> dict[str, list[Change]]:
    """For each body that differs, the nodes that do."""
    found = {}
    for name in {**before, **after}:
        old, new = before.get(name, _NO_BODY), after.get(name, _NO_BODY)
        pairs = [Change(n, old.nodes.get(n), new.nodes.get(n)) for n in {**old.nodes, **new.nodes}]
        differing = [c for c in pairs if not (c.old and c.new and c.old.is_same(c.new))]
        if differing or old.outputs != new.outputs:
            found[name] = differing
    return found


def diff_facts(stages: list[Stage]) -> list[dict[str, Any]]:
    return [
        {
            "pass": after.title,
            "rules": after.rules,
            "changes": [
                {"function": name or None, "node": change.name, "change": change.kind}
                for name, found in changes(before.snapshot, after.snapshot).items()
                for change in found
            ],
        }
        for before, after in pairwise(stages)
    ]


def diff_lines(stages: list[Stage]) -> Iterator[Line]:
    if len(stages) < 2:
        yield ["No pass changed the graph."]
    for before, after in pairwise(stages):
        sizes = f"{count_nodes(before.snapshot):,} -> {count_nodes(after.snapshot):,} nodes"
        rules = "".join(f", {name} x{count}" for name, count in after.rules.items())
        yield [Styled(f"=== {after.title}", "bold"), dim(f"  {sizes}{rules}")]
        for name, found in changes(before.snapshot, after.snapshot).items():
            yield from _body_diff(name, before.snapshot.get(name), after.snapshot.get(name), found)


def _body_diff(
    name: str, old: Body | None, new: Body | None, found: list[Change]
) -> Iterator[Line]:
    if new is None:
        yield [Styled(f"- function {name} of {counted(len(found), 'node')}", "red")]
        return
    if name != MAIN:
        yield [Styled(f"@@ {'' if old else 'new '}function {name}", "cyan")]
    for change in found:
        if change.old:
            yield [Styled(f"- {_plain(node_line(change.old))}", "red")]
        if change.new:
            yield [Styled(f"+ {_plain(node_line(change.new))}", "green")]
    if old and old.outputs != new.outputs:
        yield [Styled(f"- return {', '.join(map(reference, old.outputs))}", "red")]
        yield [Styled(f"+ return {', '.join(map(reference, new.outputs))}", "green")]


def _plain(line: Line) -> str:
    return "".join(span if isinstance(span, str) else span.text for span in line)
