"""Rewrites masks that are made to the shape of attention's scores, which are then never stored."""

from __future__ import annotations

import functools

from graphrt import ops
from graphrt.ir.graph import Tensor
from graphrt.lowering.attention import before_transpose, queries_and_keys
from graphrt.lowering.primitives import MOST_SCORE_STEPS
from graphrt.lowering.scores import number_in, ways_to
from graphrt.optimizers import pat
from graphrt.optimizers.item import Item
from graphrt.optimizers.passes.facts import fits_within
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.pipeline import Pass
from graphrt.optimizers.rules import decline, rule

_MOST_TERMS = 8


def _terms(condition: Tensor, most: int = _MOST_TERMS) -> list[Tensor]:
    if condition.op.type != "LogicalAnd" or most < 2:
        return [condition]
    return [term for part in condition.op.inputs for term in _terms(part, most // 2)]


def _is_all_true(term: Tensor, x: Tensor) -> bool:
    """And no larger than `x`."""
    if term.op.type != "Fill":
        return number_in(term, x.shape) == 1
    sizes, value = term.op.inputs
    fits = fits_within(term.shape, x.shape) or (
        sizes.op.type == "Shape" and sizes.op.inputs[0] is x
    )
    return fits and value.shape.rank == 0 and number_in(value, x.shape) == 1


@rule(pat.op("SelectV2", pat.any("condition"), pat.any("x"), pat.any("other")), portable=False)
def drop_true_terms(condition: Tensor, x: Tensor, other: Tensor) -> Tensor:
    """Keras starts each mask from ones in the shape of the scores."""
    terms = _terms(condition)
    kept = [term for term in terms if len(terms) == 1 or not _is_all_true(term, x)]
    if not 0 < len(kept) < len(terms):
        raise decline("there is no term to drop")
    return ops.SelectV2(functools.reduce(ops.LogicalAnd, kept), x, other)


def _reaches_softmax(tensor: Tensor) -> bool:
    for _ in range(MOST_SCORE_STEPS):
        users = [op for op in tensor.consumers() if op.type != "Shape"]
        if len(users) != 1 or not users[0].outputs:
            return False
        if users[0].type == "Softmax":
            return True
        tensor = users[0].outputs[0]
    return False


@rule(pat.op("Shape", pat.any("logits", where=_reaches_softmax), bind="shape"), portable=False)
def shape_from_operands(shape: Node, logits: Tensor) -> Tensor:
    scores = next((way for way in ways_to(logits) if not way.masks), None)
    pair = scores and queries_and_keys(scores)
    if (
        not scores
        or not pair
        or scores.roles != sorted(scores.roles[:-2]) + sorted(scores.roles[-2:])
    ):
        raise decline("it is not the shape of a product of queries and keys")
    operands = [before_transpose(operand, []) for operand in pair]
    shapes = [(ops.Shape(tensor, out_type=shape.out_type), roles) for tensor, roles in operands]

    def size_of(role: int) -> Tensor:
        first, *others = (sizes[roles.index(role)] for sizes, roles in shapes if role in roles)
        return ops.SelectV2(ops.Equal(first, 1), others[0], first) if others else first

    dims = zip(scores.roles, logits.shape, strict=True)
    return ops.Pack([size_of(role) if size is None else size for role, size in dims])


class FreeScores(Pass):
    name = "free_scores"
    portable = False
    counts_own_rewrites = True

    def run(self, item: Item) -> bool:
        if not any(op.type == "Softmax" for op in item.graph):
            return False
        return drop_true_terms.run(item) | shape_from_operands.run(item)
