"""Fusions as rules: a pattern, and a function that says what the matched nodes compute."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from graphrt.ir.graph import Operation, Tensor
from graphrt.lowering.fuse import fuse
from graphrt.lowering.primitives import Primitive
from graphrt.lowering.target import Target
from graphrt.optimizers.item import Item
from graphrt.optimizers.patterns import Match, Pattern
from graphrt.optimizers.rules import Rule, decline
from graphrt.records import NamedTuple


class Group(NamedTuple):
    """`primitive` gives `output` from `inputs`, in place of the matched nodes and of `others`."""

    primitive: Primitive
    inputs: Sequence[Tensor]
    output: Tensor | None = None  # by default, the tensor that the pattern matched
    others: Sequence[Operation] = ()


Propose = Callable[..., Iterator[Group]]


class Fusion(Rule):
    def __init__(self, pattern: Pattern, propose: Propose, target: Target) -> None:
        name = propose.__name__
        super().__init__(pattern, propose, name=name, shared=False, exact=True, portable=False)
        self._target = target

    def _rewrite(self, item: Item, root: Tensor, match: Match) -> list[Operation]:
        nodes = list(match.nodes)
        for primitive, inputs, output, others in self._call(item, match, nodes):
            outputs = [root if output is None else output]
            if node := fuse(item, [*nodes, *others], primitive, self._target, inputs, outputs):
                self._count(item)
                return [node]
        raise decline("no group that the target takes can be fused")


def fusion(pattern: Pattern) -> Callable[[Propose], Callable[[Target], Fusion]]:
    """Like `rule`, for a function that yields groups. The first that can be fused is."""
    return lambda propose: lambda target: Fusion(pattern, propose, target)
