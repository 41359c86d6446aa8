"""Fuses attention: a product, a scale, a mask, a softmax and a second product."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from graphrt.errors import InvalidArgumentError
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.values import Array
from graphrt.lowering.contractions import equation_of
from graphrt.lowering.fusions import Group, fusion
from graphrt.lowering.primitives import BATCH, DEPTH, KEY, MAX_RANK, QUERY, WIDTH, Attention
from graphrt.ops.linalg.einsum import Equation, Label, Labels
from graphrt.optimizers import pat
from graphrt.optimizers.op_classes import ADD, DIVIDE
from graphrt.optimizers.passes.facts import permutation_of
from graphrt.optimizers.patterns import Node, Pattern

# The kernel scales the keys, which must neither overflow nor come much nearer to underflowing.
_LEAST_SCALE = 2.0**-10


class Operand(NamedTuple):
    tensor: Tensor
    roles: list[int]  # one for each axis


def _number(name: str) -> Pattern:
    return pat.const(name, where=lambda value: value.size == 1 and value.any())


_PRODUCT = pat.any("product", where=lambda tensor: tensor.op.traits.is_contraction)
_SCORES = pat.either(
    _PRODUCT,
    pat.op("Mul", _PRODUCT, _number("factor")),
    pat.op(DIVIDE, _PRODUCT, _number("divisor")),
)
_MASK = pat.any("mask", where=lambda tensor: tensor.shape.rank and tensor.shape[-1] != 1)


@fusion(pat.op("Softmax", pat.either(_SCORES, pat.op(ADD, _SCORES, _MASK)), bind="softmax"))
def attention(
    softmax: Node, product: Tensor, factor: Array | None, divisor: Array | None, mask: Tensor | None
) -> Iterator[Group]:
    """Scaled dot-product attention, with the transposes around it."""
    weights = softmax.outputs[0]
    rank = weights.shape.rank
    scale = (1 if factor is None else factor.item()) / (1 if divisor is None else divisor.item())
    if rank is None or not 2 <= rank <= MAX_RANK or len(weights.uses) != 1:
        return
    if product.shape != weights.shape or not _LEAST_SCALE <= abs(scale) <= 1:
        return
    roles = [*range(BATCH, BATCH + rank - 2), QUERY, KEY]
    pair, rest = _scoring(product.op, roles), _mixing(weights, roles)
    if pair is None or rest is None or not _sizes_agree([*pair, rest[0]]):
        return
    others = [product.op, rest[1].tensor.op]
    inputs = [_before_transpose(operand, others) for operand in (*pair, rest[0])]
    output = _after_transpose(rest[1], others)
    if inputs[0].roles[-1] == DEPTH:
        queries, keys, values, result = (tuple(each.roles) for each in (*inputs, output))
        masked = () if mask is None else tuple(roles[-len(mask.shape) :])
        primitive = Attention(weights.dtype, queries, keys, values, masked, result, float(scale))
        tensors = [operand.tensor for operand in inputs] + ([] if mask is None else [mask])
        yield Group(primitive, tensors, output.tensor, others)


def _spelled_out(op: Operation) -> Equation | None:
    """The equation of a product, with a label for each axis and none repeated."""
    equation = equation_of(op)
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
