"""Attention becomes one kernel, however it is spelled, and keeps the answer."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.lowering.fusing import check_lowered, normal
from tests.support import assert_same, placeholders_for, reference, run

SIZES = [(1, 2, 1, 1, 1, 1), (2, 3, 7, 13, 5, 9), (1, 1, 330, 70, 32, 16), (1, 4, 50, 50, 24, 40)]
SIZES += [(2, 2, 2, 203, 70, 83)]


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


def check_fused(build, *arrays, tolerance=1e-5, static=True):
    """No step has the scores, and none declines."""
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays)
        if not static:
            inputs = [rt.placeholder(x.dtype, [None] * x.ndim) for x in arrays]
        output = build(*inputs)
    feeds, session = dict(zip(inputs, arrays, strict=True)), rt.Session(graph, threads=2)
    got, wanted = session.run(output, feeds), reference(output, feeds)
    assert got.dtype == wanted.dtype
    assert_same(got.astype(float), wanted.astype(float), tolerance)
    steps = session.profile(output, feeds, runs=1).steps
    assert all(time.is_native and not time.declines for time in steps)
    (fused,) = (str(time.step) for time in steps if "Softmax" in str(time.step))
    assert "attention" in fused


def masked(mask_scores):
    def attend(q, k, v, *masks):
        scores = ops.BatchMatMulV2(q, k, adj_y=True) * 0.25
        return ops.BatchMatMulV2(ops.Softmax(mask_scores(scores, *masks)), v)

    return attend


def heads_first(queries, keys, dtype=np.float32):
    arrays = normal(2, 2, queries, 9), -normal(2, 2, keys, 9), normal(2, 2, keys, 5)
    return [array.astype(dtype) for array in arrays]


def visible(kind, queries, keys):
    behind = np.arange(queries)[:, None] + keys - queries - np.arange(keys)
    padding = np.arange(keys) >= np.array([70, 130])[:, None, None, None]
    return {
        "causal": behind >= 0,
        "window": (behind >= 0) & (behind < 40),
        "padding": padding,
        "blind rows": padding & (behind >= 0),
        "rows": np.arange(queries)[:, None] < 70,
    }[kind]


MASKINGS = {
    "add": lambda s, m: s + (1 - ops.Cast(m, s.dtype)) * -1e9,
    "keep": lambda s, m: ops.SelectV2(m, s, -np.inf),
    "drop": lambda s, m: ops.SelectV2(ops.LogicalNot(m), -1e9, s),
    "blend": lambda s, m: s * ops.Cast(m, s.dtype) - 1e4 * (1 - ops.Cast(m, s.dtype)) + 1e-9,
}


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("kind", ["causal", "window", "padding", "blind rows", "rows"])
@pytest.mark.parametrize("queries", [1, 200])
def test_masks_that_hide_whole_blocks(masking, kind, queries):
    arrays = *heads_first(queries, 210), visible(kind, queries, 210)
    check_fused(masked(MASKINGS[masking]), *arrays)


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize(("tensor", "outlier"), [(1, np.nan), (1, 1e12), (2, np.nan), (2, np.inf)])
def test_outliers_under_a_mask_count_as_they_do_in_the_graph(masking, tensor, outlier):
    arrays = heads_first(200, 200)
    arrays[tensor][0, 1, 150, 2] = outlier
    check_fused(masked(MASKINGS[masking]), *arrays, visible("causal", 200, 200))


@pytest.mark.parametrize("fill", [-1e9, -np.inf])
@pytest.mark.parametrize("queries", [2, 200])
def test_masked_weights_that_are_then_zeroed(fill, queries):
    def attend(q, k, v, mask):
        scores = ops.Transpose(ops.BatchMatMulV2(k, q, adj_y=True), [0, 1, 3, 2])
        return ops.SelectV2(mask, ops.Softmax(ops.SelectV2(mask, scores, fill)), 0.0) @ v

    q, k, v = heads_first(queries, 200)
    mask = visible("blind rows", 200, 200)[:, :, :: 200 // queries]
    check_fused(attend, q, k, v, mask)
    if fill > -np.inf:
        check_lowered(attend, q + 1e5, k - 1e5, v, mask)  # scores below the fill


@pytest.mark.parametrize("static", [True, False])
def test_a_mask_that_is_made_to_the_shape_of_the_scores(static):
    def as_in_keras(scores):
        sizes = ops.Shape(scores)
        causal = ops.MatrixBandPart(ops.Fill(ops.Pack([sizes[2], sizes[3]]), True), -1, 0)
        return ops.SelectV2(ops.LogicalAnd(ops.Fill(sizes, True), causal), scores, -2e38)

    check_fused(masked(as_in_keras), *heads_first(70, 90), static=static)


@pytest.mark.parametrize("queries", [1, 75])
@pytest.mark.parametrize("widens", [False, True])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(rt.float64, 1e-13), (rt.float16, 2e-3), (rt.bfloat16, 2e-2)]
)
def test_other_dtypes(dtype, tolerance, widens, queries):
    def attend(q, k, v, mask):
        scores = ops.BatchMatMulV2(q, k, adj_y=True)
        scores = ops.Cast(scores, rt.float32) if widens and dtype is not rt.float64 else scores
        scores = scores * 0.3 + (1 - ops.Cast(mask, scores.dtype)) * -1e4
        return ops.Cast(ops.Softmax(scores), dtype) @ v

    arrays = *heads_first(queries, 150, dtype.numpy), visible("causal", queries, 150)
    check_fused(attend, *arrays, tolerance=tolerance)


@pytest.mark.parametrize("queries", [1, 3, 50])
@pytest.mark.parametrize("groups", [1, 2])
def test_heads_that_share_keys_and_values(queries, groups):
    def repeated(x):
        tiled = ops.Tile(ops.ExpandDims(x, 3), [1, 1, 1, 3, 1])
        return x if groups == 1 else ops.Reshape(tiled, [2, 70, 6, -1])

    def attend(q, k, v, mask):
        return by_transposes(q, repeated(k), repeated(v), mask)

    arrays = normal(2, queries, 6, 8), normal(2, 70, groups, 8), normal(2, 70, groups, 5)
    steps = 1 if groups == 1 else 3  # with the views that ExpandDims makes
    check_lowered(attend, *arrays, normal(6, 1, 70), steps=steps if queries > 1 else None)


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("layout", ["bkd", "bdk", "dkb"])
def test_keys_and_values_in_any_order_and_without_heads(layout, queries):
    def attend(q, k, v):
        weights = ops.Softmax(ops.Einsum([q, k], f"bqhd,{layout}->bhqk"))
        return ops.Einsum([weights, v], f"bhqk,{layout}->bqhd")

    keys = normal(*({"b": 2, "k": 77, "d": 19}[axis] for axis in layout))
    check_fused(attend, normal(2, queries, 2, 19), keys, keys[::-1].copy())


@pytest.mark.parametrize("masking", ["add", "keep"])
@pytest.mark.parametrize("queries", [1, 70])
def test_few_queries_share_out_many_keys(masking, queries):
    arrays = *heads_first(queries, 3100), visible("padding", queries, 3100)
    check_fused(masked(MASKINGS[masking]), *arrays[:3], arrays[3] & (np.arange(3100) < 1900))


def test_the_answer_does_not_depend_on_threads():
    attend, arrays = masked(MASKINGS["add"]), (*heads_first(300, 300), visible("window", 300, 300))
    np.testing.assert_array_equal(run(attend, *arrays, threads=3), run(attend, *arrays, threads=1))


def test_operands_of_unknown_rank():
    arrays = operands(1, 2, 5, 6, 4, 3)
    assert_same(run(by_transposes, *arrays, static=False), run(by_transposes, *arrays), 1e-5)


@pytest.mark.parametrize("groups", [1, 2])
def test_scores_that_are_transposed_after_their_scale(groups):
    """As JAX spells it."""

    def attend(q, k, v, mask):
        scores = ops.Einsum([q, k], equation="abcde,agce->acbdg") * 0.25
        weights = ops.Softmax(ops.SelectV2(mask, ops.Transpose(scores, [3, 0, 1, 2, 4]), -1e30))
        return ops.Transpose(
            ops.Einsum([v, weights], equation="abcd,eachb->acdeh"), [0, 4, 1, 3, 2]
        )

    q, k, v = normal(2, 9, 3, groups, 8), normal(2, 11, 3, 8), normal(2, 11, 3, 5)
    check_lowered(attend, q, k, v, np.tri(9, 11, dtype=bool), steps=1)


def test_a_softmax_whose_maximum_was_taken_before_a_transpose():
    def attend(q, k, v):
        scores = ops.Einsum([q, k], equation="abcde,agce->acbdg") * 0.25
        peaks = ops.ExpandDims(ops.Transpose(ops.Max(scores, [4]), [3, 0, 1, 2]), 4)
        powers = ops.Exp(ops.Transpose(scores, [3, 0, 1, 2, 4]) - peaks)
        weights = powers / ops.Sum(powers, [4], keep_dims=True)
        return ops.Einsum([v, weights], equation="abcd,eachb->ahced")

    check_lowered(attend, normal(2, 9, 3, 2, 8), normal(2, 11, 3, 8), normal(2, 11, 3, 5), steps=1)
