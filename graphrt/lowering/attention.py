"""Fuses attention: a product, scales and masks, a softmax and a second product."""

from __future__ import annotations

import math
from collections.abc import Iterator

from graphrt.errors import InvalidArgumentError
from graphrt.ir.equations import Equation, Label, Labels
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.scalars import computed_dtype
from graphrt.lowering.contractions import equation_of
from graphrt.lowering.fusions import Group, fusion
from graphrt.lowering.primitives import BATCH, DEPTH, KEY, MAX_RANK, QUERY, WIDTH, Attention
from graphrt.lowering.scores import Scores, is_plain_cast, number_in, score_roles, ways_to
from graphrt.optimizers import pat
from graphrt.optimizers.passes.facts import permutation_of
from graphrt.optimizers.patterns import Node
from graphrt.records import NamedTuple

# The kernel scales the queries, which must neither overflow nor come much nearer to underflowing.
_LEAST_SCALE = 2.0**-10
_HIGHEST_FILL = -1e4  # that leaves ordinary scores all the weight
_SPARE_ROLE = BATCH + MAX_RANK - 1  # for an axis of size 1


class Operand(NamedTuple):
    tensor: Tensor
    roles: list[int]  # one for each axis


@fusion(pat.op("Softmax", pat.any("logits"), bind="softmax"))
def attention(softmax: Node, logits: Tensor) -> Iterator[Group]:
    """Scaled dot-product attention, with the transposes and repeats around it."""
    for scores in ways_to(logits):
        if group := _group(scores, softmax.outputs[0]):
            yield group


def _group(scores: Scores, weights: Tensor) -> Group | None:
    nodes, dtype, steps = [scores.product.op, *scores.nodes], scores.product.dtype, scores.steps
    zeroed_fill, scale = None, 1.0
    while len(weights.uses) == 1 and not (user := weights.consumers()[0]).traits.is_contraction:
        if _zeroes_masked(user, weights, scores):
            zeroed_fill = scores.steps[-1].value
            steps = (*steps[:-1], steps[-1]._replace(value=-math.inf))
        elif not is_plain_cast(user):
            return None
        nodes.append(user)
        weights = user.outputs[0]
    held = {weights.dtype, *(op.outputs[0].dtype for op in nodes)}
    if (
        len(weights.uses) != 1
        or weights.dtype is not dtype
        or held - {dtype, computed_dtype(dtype)}
    ):
        return None
    pair = queries_and_keys(scores)
    rest = _mixing(weights, score_roles(len(scores.roles)))
    if pair is None or rest is None or _is_layer(pair[1]) or _is_layer(rest[0]):
        return None
    nodes.append(rest[1].tensor.op)
    queries, keys, values = (before_transpose(operand, nodes) for operand in (*pair, rest[0]))
    keys, values, repeats = _before_repeats(queries, keys, values, nodes)
    output = _after_transpose(rest[1], nodes)
    if (queries.roles[-1], output.roles[-1]) != (DEPTH, WIDTH):
        return None
    if not _sizes_agree([queries, keys, values], repeats):
        return None
    if steps and steps[0][:2] == ("multiply", dtype) and _LEAST_SCALE <= abs(steps[0].value) <= 1:
        scale, steps = steps[0].value, steps[1:]
    a, b, c, result = (tuple(operand.roles) for operand in (queries, keys, values, output))
    primitive = Attention(dtype, a, b, c, result, scale, steps, repeats, zeroed_fill)
    inputs = [queries.tensor, keys.tensor, values.tensor, *scores.masks]
    return Group(primitive, inputs, output.tensor, nodes)


def _is_layer(operand: Operand) -> bool:
    """Whether it is a constant matrix, which a product of its own would pack beforehand."""
    return len(operand.roles) == 2 and operand.tensor.known.constant is not None


def _zeroes_masked(op: Operation, weights: Tensor, scores: Scores) -> bool:
    """Whether `op` sets to 0 the weights whose scores the only mask has just replaced."""
    if op.type != "SelectV2" or scores.masks != (op.inputs[0],):
        return False
    last = scores.steps[-1]
    kept, other = op.inputs[1:] if last.operation == "keep" else op.inputs[:0:-1]
    is_far_down = last.operation in ("keep", "drop") and last.value <= _HIGHEST_FILL
    return is_far_down and kept is weights and number_in(other, weights.shape) == 0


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
    """Keys and values may lack those that tell heads apart."""
    heads = [r for r in score_roles if r >= BATCH and (QUERY in others or r in operand.roles)]
    return sorted(operand.roles) == sorted([*heads, *others])


def queries_and_keys(scores: Scores) -> tuple[Operand, Operand] | None:
    op, roles = scores.product.op, scores.roles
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
    return (values, output) if fits else None


def _sizes_agree(operands: list[Operand], repeats: tuple[int, int] | None) -> bool:
    """Whether none of them seems to broadcast."""
    sizes: dict[int, set[int | None]] = {}
    for tensor, roles in operands:
        for role, size in zip(roles, tensor.shape, strict=True):
            if repeats is None or role != repeats[0]:
                sizes.setdefault(role, set()).add(size)
    return all(len(found) == 1 or 1 not in found for found in sizes.values())


def _before_repeats(
    queries: Operand, keys: Operand, values: Operand, nodes: list[Operation]
) -> tuple[Operand, Operand, tuple[int, int] | None]:
    """Read keys and values that several heads share as they were before, if both are repeated."""
    own = _repeated(keys, queries), _repeated(values, queries)
    if own[0] is None or own[1] is None or own[0][1] != own[1][1]:
        return keys, values, None
    nodes += [*own[0][2], *own[1][2]]
    return own[0][0], own[1][0], own[0][1]


def _repeated(
    operand: Operand, queries: Operand
) -> tuple[Operand, tuple[int, int], list[Operation]] | None:
    """Its source, the role and the count; and the nodes of a `tf.repeat`, unless it broadcasts."""
    tensor, roles = operand
    heads = dict(zip(queries.roles, queries.tensor.shape, strict=True))
    for role, size in zip(roles, tensor.shape, strict=True):
        if role >= BATCH and size == 1 and (readers := heads[role] or 1) > 1:
            return operand, (role, readers), []
    if tensor.op.type != "Reshape" or tensor.op.inputs[0].op.type not in ("Tile", "BroadcastTo"):
        return None
    nodes = [tensor.op, tensor.op.inputs[0].op]
    if any(len(op.outputs[0].uses) > 1 or op.inputs[1].known.value is None for op in nodes):
        return None
    source, dims, tiled = (
        nodes[1].inputs[0],
        [*tensor.shape],
        [*(nodes[1].outputs[0].shape.dims or ())],
    )
    if len(tiled) != len(dims) + 1 or len(tiled) > MAX_RANK or None in tiled:
        return None
    for axis, role in enumerate(roles):
        before, count, after = tiled[: axis + 1], tiled[axis + 1], tiled[axis + 2 :]
        is_repeated = role >= BATCH and source.shape.dims == (*before, 1, *after)
        if is_repeated and count and dims[:axis] + dims[axis + 1 :] == before[:-1] + after:
            unmerged = [*roles[: axis + 1], _SPARE_ROLE, *roles[axis + 1 :]]
            return Operand(source, unmerged), (role, count), nodes
    return None


def before_transpose(operand: Operand, nodes: list[Operation]) -> Operand:
    """Read through a Transpose that serves only this operand, and add it to `nodes`."""
    op = operand.tensor.op
    perm = permutation_of(op)
    if perm is None or len(perm) != op.inputs[0].shape.rank or len(operand.tensor.uses) != 1:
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
