"""What each pass cost and changed, and how near each idle rule came to firing."""

from __future__ import annotations

import time
from collections import Counter

from graphrt.errors import printable
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.observing import Observer
from graphrt.optimizers.rules import Miss, Rule, Rules


class PassRecord:
    """The totals of one pass over all its runs. Nodes are counted in function bodies too."""

    def __init__(self) -> None:
        self.runs = 0
        self.seconds = 0.0
        self.rewrites = 0
        self.node_change = 0


class Report(Observer):
    """Give one to `optimize(..., observers=[report])`, then print it."""

    wants_misses = True

    def __init__(self) -> None:
        self.passes: dict[str, PassRecord] = {}
        self.fired: Counter[str] = Counter()  # by rule
        self._rules: dict[str, Rule] = {}
        self._nearest: dict[str, Miss] = {}
        self._start = (0, 0, 0.0)

    def before_pass(self, step: Pass, item: Item) -> None:
        if isinstance(step, Rules):
            self._rules.update((rule.name, rule) for rule in step.rules)
        self._start = item._count_nodes(), item._run.rewrites, time.perf_counter()

    def after_pass(self, step: Pass, item: Item, changed: bool) -> None:
        nodes, rewrites, began = self._start
        record = self.passes.setdefault(step.name, PassRecord())
        record.seconds += time.perf_counter() - began
        record.runs += 1
        record.rewrites += item._run.rewrites - rewrites
        record.node_change += item._count_nodes() - nodes

    def after_rewrite(self, rule: Rule, item: Item, node: str) -> None:
        self.fired[rule.name] += 1

    def missed(self, rule: Rule, miss: Miss) -> None:
        nearest = self._nearest.get(rule.name)
        if nearest is None or miss.progress > nearest.progress:
            self._nearest[rule.name] = miss

    @property
    def misses(self) -> dict[str, str]:
        """For each rule that never fired, its nearest miss."""
        return {name: self._why_idle(name) for name in self._rules if not self.fired[name]}

    def _why_idle(self, name: str) -> str:
        if miss := self._nearest.get(name):
            return f"at {miss.node!r}, {miss.reason}"
        types = self._rules[name]._root_types
        return f"there is no {types}{' node' * bool(types.names)}"

    def __str__(self) -> str:
        width = max(map(len, ["pass", *self.passes]))
        lines = [f"{'pass':{width}}  runs  rewrites   nodes        ms"]
        for name, record in self.passes.items():
            counts = f"{record.runs:4}  {record.rewrites:8}  {record.node_change:+6}"
            lines.append(f"{name:{width}}  {counts}  {record.seconds * 1e3:8.1f}")
        lines += [f"rule {name} fired {n} time{'s' * (n != 1)}" for name, n in self.fired.items()]
        for name, why in self.misses.items():
            if not self._rules[name]._is_built_in:
                lines.append(f"rule {name} never fired: {why}")
        return "\n".join(map(printable, lines))
