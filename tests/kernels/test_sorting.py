"""Sorting, searching and box suppression against their references."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.kernels.drawn import check_drawn
from tests.support import assert_same, check_kernel, reference, run
from tools.fuzz.kernels.sorting import DRAWS, ranked


@pytest.mark.parametrize("draw", DRAWS)
def test_drawn_cases_run_natively(draw):
    check_drawn(draw, range(25))


def test_every_short_length_is_sorted():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None])
        both, alone = ops.TopKV2(x, ops.Size(x)), ops.TopKV2(-x, ops.Size(x))[0]
    call = rt.Session(graph).make_callable([*both, alone], [x])
    for length in [*range(140), *range(140, 2200, 61)]:
        row = np.random.default_rng(length).integers(-300, 300, length).astype(np.float32)
        order = np.argsort(-row, kind="stable").astype(np.int32)
        assert_same(call(row), [row[order], order, -row[order[::-1]]])


@pytest.mark.parametrize("dtype", [rt.float32, rt.float64, rt.int64, rt.int8])
@pytest.mark.parametrize(("length", "k"), [(16_385, 16_385), (25_000, 9000), (140_000, 70)])
def test_threads_share_a_long_row(dtype, length, k):
    def build(x):
        return [*ops.TopKV2(x, k), ops.TopKV2(x[:, 1:], k - 1)[0], ops.NthElement(x, k - 1)]

    check_kernel(build, ranked(np.random.default_rng(length), [1, length], dtype), threads=3)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
@pytest.mark.parametrize("length", [300, 17_000])
def test_wide_elements_that_differ_only_where_their_indices_go(dtype, length):
    rng = np.random.default_rng(0)
    x = ((rng.integers(1, 4, length) << 61) + rng.integers(0, 200, length)).view(dtype)
    check_kernel(lambda x: ops.TopKV2(x, length), x, threads=2)


@pytest.mark.parametrize(("length", "k"), [(9, 9), (999, 20), (20_000, 20_000)])
def test_values_alone_keep_the_order_of_their_zeros(length, k):
    x = np.random.default_rng(0).choice(np.float32([0.0, -0.0, -1, np.nan]), length)
    places = np.argsort(-x, kind="stable")[:k]
    found = run(lambda x: ops.TopKV2(x, k)[0], x, threads=2)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(x[places][found == 0]))
    np.testing.assert_array_equal(found, x[places])


def test_a_rising_sort_is_one_kernel():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [5, 70])
        y = -ops.TopKV2(-x, 70)[0]
    session, rows = rt.Session(graph), ranked(np.random.default_rng(0), [5, 70], rt.float32)
    assert_same(session.run(y, {x: rows}), reference(y, {x: rows}))
    assert [step.kind for step in session.plan(y, [x]).steps].count("native") == 1


def test_suppression_ranks_more_boxes_until_it_has_enough():
    rng = np.random.default_rng(0)
    boxes = np.tile(np.float32([0, 0, 1, 1]), (5000, 1))
    boxes[rng.integers(5000, size=3), 2] = 9, 99, 999
    scores = rng.random((5000, 2), np.float32).round(3)

    def build(boxes, scores):
        combined = ops.CombinedNonMaxSuppression(boxes[None, :, None], scores[None], 3, 5, 0.5, 0.0)
        return [ops.NonMaxSuppressionV3(boxes, scores[:, 0], 4, 0.5, 0.0), *combined]

    check_kernel(build, boxes, scores)
