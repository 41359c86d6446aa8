"""Attention becomes one kernel, however it is spelled, and keeps the answer."""

import numpy as np
import pytest

from graphrt import ops
from tests.lowering.fusing import check_lowered, normal

SIZES = [(1, 2, 1, 1, 1, 1), (2, 3, 7, 13, 5, 9), (1, 1, 130, 70, 32, 16), (1, 4, 50, 50, 24, 40)]


def by_einsum(q, k, v, mask=None):
    scores = ops.Einsum([k, q], equation="aecd,abcd->acbe") * 0.25
    weights = ops.Softmax(scores if mask is None else mask + scores)
    return ops.Einsum([weights, v], equation="acbe,aecd->abcd")


def by_transposes(q, k, v, mask=None):
    q, k, v = (ops.Transpose(x, [0, 2, 1, 3]) for x in (q, k, v))
    scores = ops.BatchMatMulV2(q, k, adj_y=True) / 3.0
    weights = ops.Softmax(scores if mask is None else scores + mask)
    return ops.Transpose(ops.BatchMatMulV2(weights, v), [0, 2, 1, 3])


def operands(batch, heads, queries, keys, depth, width):
    return (
        normal(batch, queries, heads, depth),
        -normal(batch, keys, heads, depth),
        normal(batch, keys, heads, width),
    )


@pytest.mark.parametrize("attend", [by_einsum, by_transposes])
@pytest.mark.parametrize("sizes", SIZES)
def test_without_a_mask(attend, sizes):
    check_lowered(attend, *operands(*sizes), steps=1 if min(sizes[2:]) > 1 else None)


@pytest.mark.parametrize("attend", [by_einsum, by_transposes])
@pytest.mark.parametrize("mask_shape", [(70,), (60, 70), (2, 1, 1, 70), (2, 3, 60, 70)])
def test_with_a_mask(attend, mask_shape):
    mask = np.where(normal(*mask_shape) > 0.5, -np.inf, 0).astype(np.float32)
    check_lowered(attend, *operands(2, 3, 60, 70, 8, 12), mask, steps=1)


@pytest.mark.parametrize(
    ("attend", "shapes"),
    [
        (by_einsum, [(1, 5, 2, 4), (1, 6, 2, 4), (1, 6, 2, 3), (5, 1)]),
        (by_transposes, [(1, 5, 2, 4), (1, 6, 1, 4), (1, 6, 1, 3)]),
        (by_transposes, [(1, 5, 2, 4), (1, 6, 2, 4), (1, 6, 2, 3), (3, 1, 5, 6)]),
        (by_transposes, [(0, 5, 2, 4), (0, 6, 2, 4), (0, 6, 2, 3)]),
    ],
)
def test_operands_that_broadcast_or_are_empty(attend, shapes):
    check_lowered(attend, *(normal(*shape) for shape in shapes))


def test_weights_that_are_also_fetched():
    def attend(q, k, v):
        weights = ops.Softmax(ops.MatMul(q, k, transpose_b=True))
        return [weights, weights @ v]

    check_lowered(attend, normal(5, 4), normal(6, 4), normal(6, 3))


def test_a_large_mask_on_every_key_rounds_the_scores_once():
    q, k, v = (np.round(4 * x) / 4 for x in operands(1, 2, 5, 6, 64, 3))
    check_lowered(by_einsum, q, k, v, np.full(6, -1e7, np.float32), steps=1)
