"""Segments, scatters and bags against their references."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.kernels.drawn import check_drawn
from tests.lowering.fusing import check_lowered, normal
from tests.support import check_kernel, run
from tools.fuzz.kernels.segments import DRAWS

SOURCES, TARGETS = np.random.default_rng(0).integers(0, 300, (2, 4000), np.int32)


@pytest.mark.parametrize("draw", DRAWS)
def test_drawn_cases_run_natively(draw):
    check_drawn(draw, range(30))


def spread(x, sources, targets, weights):
    return ops.UnsortedSegmentSum(ops.GatherV2(x, sources, 0) * weights, targets, 300)


@pytest.mark.parametrize(
    "build",
    [
        spread,
        lambda x, i, j, w: ops.UnsortedSegmentMax(ops.Gather(x, i), j, 300),
        lambda x, i, j, w: ops.SegmentMean(w * ops.Gather(x, i), np.sort(TARGETS)),
        lambda x, i, j, w: ops.TensorScatterAdd(x, TARGETS[:, None], ops.Gather(x, i) * w),
        lambda x, i, j, w: ops.Mean(ops.Gather(x, i) * w, -2),
    ],
)
def test_a_gather_and_its_weights_fuse(build):
    check_lowered(build, normal(300, 70), SOURCES, TARGETS, normal(4000, 1), steps=1)


@pytest.mark.parametrize("width", [1, 70])
def test_the_result_is_the_same_for_any_team(width):
    inputs = normal(300, width), SOURCES, TARGETS, normal(4000, 1)
    np.testing.assert_array_equal(run(spread, *inputs, threads=1), run(spread, *inputs, threads=5))


@pytest.mark.parametrize(("source", "target"), [(300, 0), (-1, 0), (300, -1), (0, 300)])
def test_a_bad_index_is_the_error_of_its_own_node(source, target):
    sources, targets = np.int32([*SOURCES, source]), np.int32([*TARGETS, target])
    with pytest.raises(errors.InvalidArgumentError) as caught:
        run(spread, normal(300, 70), sources, targets, normal(4001, 1), threads=2)
    assert caught.value.op_type == ("GatherV2" if source else "UnsortedSegmentSum")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("width", [1, 20])
def test_nan_and_infinities_in_extremes(dtype, width):
    rng = np.random.default_rng(0)
    x = rng.choice(np.array([np.nan, np.inf, -np.inf, 1, 2], dtype), (40, width))
    ids = np.sort(rng.integers(0, 40, 40))

    def build(x):
        return [
            result
            for name in ("Max", "Min")
            for result in (
                getattr(ops, f"Segment{name}")(x, ids),
                getattr(ops, f"UnsortedSegment{name}")(x, ids, 40),
                getattr(ops, f"TensorScatter{name}")(x, ids[:, None], x),
            )
        ]

    check_kernel(build, x)


def test_a_sparse_product_with_columns_is_native():
    def build(values, dense):
        places = np.stack([SOURCES, TARGETS], 1)
        return ops.SparseTensorDenseMatMul(places, values, [300, 300], dense, True, True)

    check_lowered(build, normal(4000), normal(9, 300), steps=2)


def test_narrow_floats_are_summed_in_float32():
    ones, ids = np.ones(3000, np.float16), np.zeros(3000, np.int32)
    assert run(lambda x: ops.UnsortedSegmentSum(x, ids, 1), ones).tolist() == [3000]


@pytest.mark.parametrize("update", ["scatter", "slice"])
def test_a_loop_fills_a_cache_without_touching_what_others_hold(update):
    def step(i, cache):
        row = ops.Cast(i, DstT=rt.float32) + np.zeros((1, 64), np.float32)
        if update == "slice":
            return i + 1, ops.TensorStridedSliceUpdate(cache, i[None], i[None] + 1, [1], row)
        return i + 1, ops.TensorScatterUpdate(cache, i[None, None], row)

    def build(x):
        start = -x
        return start, rt.while_loop(lambda i, _: i < 9, step, [0, start])[1]

    start, filled = run(build, np.ones((10, 64), np.float32))
    assert (start == -1).all()
    assert ([*range(9), -1] == filled.T).all()
