"""Fuses attention: a product, a scale, a mask, a softmax and a second product."""

from __future__ import annotations

from typing import NamedTuple

from graphrt.errors import InvalidArgumentError
from graphrt.ir import deadline
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.op_types import ADD
from graphrt.lowering.contractions import CONTRACTIONS, equation_of
from graphrt.lowering.epilogues import is_product
from graphrt.lowering.fuse import fuse
from graphrt.lowering.slopes import per_column
from graphrt.lowering.windows import MAX_RANK
from graphrt.ops.linalg.einsum import Equation, Label, Labels
from graphrt.optimizers.item import Item
from graphrt.optimizers.passes.facts import permutation_of
from graphrt.optimizers.pipeline import Pass

# What an axis runs over. Those from BATCH on tell the heads apart.
QUERY, KEY, DEPTH, WIDTH, BATCH = range(5)
# The kernel scales the keys, which must neither overflow nor come much nearer to underflowing.
_LEAST_SCALE = 2.0**-10


class Operand(NamedTuple):
    tensor: Tensor
    roles: list[int]  # one for each axis


class Match(NamedTuple):
    nodes: list[Operation]
    inputs: list[Operand]  # queries, keys, values, and perhaps a mask
    output: Operand
    scale: float


class FuseAttention(Pass):
    """Makes one kernel of scaled dot-product attention, and of the transposes around it."""

    name = "fuse_attention"
    portable = False

    def run(self, item: Item) -> bool:
        changed = False
        for op in deadline.checking(item.graph):
            if op.type == "Softmax" and (match := _match(op)):
                inputs = [operand.tensor for operand in match.inputs]
                roles = [operand.roles for operand in match.inputs]
                roles += [[]] * (4 - len(roles)) + [match.output.roles]
                node = fuse(
                    item,
                    match.nodes,
                    "attention",
                    inputs=inputs,
                    outputs=[match.output.tensor],
                    _ranks=[len(axes) for axes in roles],
                    _roles=[role for axes in roles for role in axes],
                    _scale=match.scale,
                )
                changed |= node is not None
        return changed


def _match(softmax: Operation) -> Match | None:
    weights, scores = softmax.outputs[0], softmax.inputs[0]
    rank = weights.shape.rank
    if rank is None or not 2 <= rank <= MAX_RANK or len(weights.uses) != 1:
        return None
    roles = [*range(BATCH, BATCH + rank - 2), QUERY, KEY]
    nodes, masks = [softmax], []
    if scores.op.type in ADD:
        nodes.append(scores.op)
        scores, mask = sorted(
            scores.op.inputs, key=lambda t: not _is_contraction(_unscaled(t)[0].op)
        )
        if not mask.shape.rank or mask.shape[-1] == 1 or scores.shape != weights.shape:
            return None
        masks.append(Operand(mask, roles[-len(mask.shape) :]))
    product, scale = _unscaled(scores)
    pair, rest = _scoring(product.op, roles), _mixing(weights, roles)
    if pair is None or rest is None or not _sizes_agree([*pair, rest[0]]):
        return None
    nodes += [scores.op, product.op, rest[1].tensor.op]
    inputs = [_before_transpose(operand, nodes) for operand in (*pair, rest[0])]
    if inputs[0].roles[-1] != DEPTH:
        return None
    return Match(nodes, inputs + masks, _after_transpose(rest[1], nodes), scale)


def _is_contraction(op: Operation) -> bool:
    return op.type in CONTRACTIONS and is_product(op)


def _unscaled(tensor: Tensor) -> tuple[Tensor, float]:
    """What `tensor` is a multiple of, and by how much."""
    op = tensor.op
    pairs = {"Mul": [op.inputs, op.inputs[::-1]], "RealDiv": [op.inputs]}.get(op.type, [])
    for source, constant in pairs:
        value = per_column(constant, source, None) if _is_contraction(source.op) else None
        if value is not None and (number := value.item()):
            scale = number if op.type == "Mul" else 1 / number
            if _LEAST_SCALE <= abs(scale) <= 1:
                return source, scale
    return tensor, 1.0


def _spelled_out(op: Operation) -> Equation | None:
    """The equation of a product, with a label for each axis and none repeated."""
    equation = equation_of(op) if _is_contraction(op) else None
    ranks = [tensor.shape.rank for tensor in op.inputs]
    if equation is None or any(rank is None or rank > MAX_RANK for rank in ranks):
        return None
    try:
        equation = equation.expand(ranks)
    except InvalidArgumentError:
        return None
    is_plain = equation and all(len(set(labels)) == len(labels) for labels in equation.inputs)
    return equation if is_plain else None


def _roles_of(labels: Labels, known: dict[Label, int], otherwise: int) -> list[int]:
    return [known.get(label, otherwise) for label in labels]


def _has_roles(operand: Operand, score_roles: list[int], *others: int) -> bool:
    return sorted(operand.roles) == sorted([*score_roles[:-2], *others])


def _scoring(op: Operation, roles: list[int]) -> tuple[Operand, Operand] | None:
    """The queries and the keys."""
    equation = _spelled_out(op)
    if equation is None or len(equation.output) != len(roles):
        return None
    known = dict(zip(equation.output, roles, strict=True))
    if {*equation.inputs[0]} - {*known} != {*equation.inputs[1]} - {*known}:
        return None
    operands = map(Operand, op.inputs, (_roles_of(each, known, DEPTH) for each in equation.inputs))
    queries, keys = sorted(operands, key=lambda operand: KEY in operand.roles)
    fits = _has_roles(queries, roles, QUERY, DEPTH) and _has_roles(keys, roles, KEY, DEPTH)
    return (queries, keys) if fits else None


def _mixing(weights: Tensor, roles: list[int]) -> tuple[Operand, Operand] | None:
    """The values and the output."""
    ((op, position),) = weights.uses
    equation = _spelled_out(op)
    if equation is None:
        return None
    known = dict(zip(equation.inputs[position], roles, strict=True))
    values = Operand(
        op.inputs[1 - position], _roles_of(equation.inputs[1 - position], known, WIDTH)
    )
    output = Operand(op.outputs[0], _roles_of(equation.output, known, WIDTH))
    fits = _has_roles(values, roles, KEY, WIDTH) and _has_roles(output, roles, QUERY, WIDTH)
    return (values, output) if fits and output.roles[-1] == WIDTH else None


def _sizes_agree(operands: list[Operand]) -> bool:
    """Whether none of them seems to broadcast."""
    sizes: dict[int, set[int | None]] = {}
    for tensor, roles in operands:
        for role, size in zip(roles, tensor.shape, strict=True):
            sizes.setdefault(role, set()).add(size)
    return all(len(found) == 1 or 1 not in found for found in sizes.values())


def _before_transpose(operand: Operand, nodes: list[Operation]) -> Operand:
    """Read through a Transpose that serves only this operand, and add it to `nodes`."""
    op = operand.tensor.op
    perm = permutation_of(op)
    if perm is None or len(perm) != len(operand.roles) or len(operand.tensor.uses) != 1:
        return operand
    roles = [operand.roles[perm.index(axis)] for axis in range(len(perm))]
    if QUERY in roles and roles[-1] != DEPTH:
        return operand
    nodes.append(op)
    return Operand(op.inputs[0], roles)


def _after_transpose(output: Operand, nodes: list[Operation]) -> Operand:
    users = output.tensor.consumers()
    perm = permutation_of(users[0]) if len(users) == 1 else None
    if perm is None or len(perm) != len(output.roles) or output.roles[perm[-1]] != WIDTH:
        return output
    nodes += users
    return Operand(users[0].outputs[0], [output.roles[axis] for axis in perm])
