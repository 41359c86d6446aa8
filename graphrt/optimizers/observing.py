"""The hooks through which reports, diffs and checks follow a pipeline."""

from __future__ import annotations

from graphrt.ir.graph import Operation
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.rules import Miss, Rule


class Observer:
    """Is told what a pipeline does. A graphrt error raised here ends the run unchanged."""

    wants_misses = False  # wording them takes time

    def before_pass(self, step: Pass, item: Item) -> None:
        """`step` is about to run on the main graph `item`, and then on each function body."""

    def after_pass(self, step: Pass, item: Item, changed: bool) -> None:
        """`step` has run on them all, or the limit on rewrites has stopped it."""

    def before_rewrite(self, rule: Rule, item: Item, op: Operation) -> None:
        """`rule` is about to replace `op`. Its new nodes are in `item.graph`, but unused."""

    def after_rewrite(self, rule: Rule, item: Item, node: str) -> None:
        """`rule` has replaced the node of that name in `item.graph`, which may be a body."""

    def missed(self, rule: Rule, miss: Miss) -> None:
        """`rule` was tried on a node of its root's type, and did not apply."""
