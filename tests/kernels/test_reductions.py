"""Reductions, running totals and softmax against their references."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import assert_native, assert_same, check_kernel, reference, run

NUMBERS = ["float32", "float64", "int32", "int64"]
TOLERANCE = {"float32": 3e-6, "float64": 1e-13}


def random_shape(rng, least_rank=0):
    dims = rng.choice([1, 2, 3, 7, 33, 64, 130, 1100, 40_000], rng.integers(least_rank, 6))
    while dims.prod(dtype=float) > 90_000:
        dims[rng.integers(len(dims))] = rng.integers(1, 4)
    return tuple(dims)


def sample(rng, shape, dtype, op_type=""):
    if dtype == "bool":
        return np.asarray(rng.random(shape) < rng.choice([0.002, 0.5, 0.998]))
    if dtype.startswith("int"):
        return rng.integers(-(2**31), 2**31, shape, dtype) >> rng.choice([0, 28]).item() | 1
    if "prod" in op_type.lower():
        return rng.choice(np.array([-1, 1, 2, 0.5], dtype), shape, p=[0.5, 0.498, 0.001, 0.001])
    x = np.asarray(rng.normal(1, 1, shape), dtype)
    if rng.random() < 0.3:
        x.flat[rng.integers(x.size, size=3)] = rng.choice([np.nan, np.inf, -np.inf], 3)
    return x


def check_many(build, dtype, axis_shape, cases):
    with rt.Graph() as graph:
        inputs = rt.placeholder(dtype, None), rt.placeholder(rt.int32, axis_shape)
        outputs = build(*inputs)
    session = rt.Session(graph, threads=2)
    for x, axes in cases:
        feeds = dict(zip(inputs, [np.asarray(x, dtype), np.asarray(axes, np.int32)], strict=True))
        assert_same(session.run(outputs, feeds), reference(outputs, feeds), TOLERANCE.get(dtype, 0))
        assert_native(session, outputs, feeds)


@pytest.mark.parametrize(
    ("op_type", "dtype"),
    [(op, dtype) for op in ("Sum", "Mean", "Prod", "Max", "Min") for dtype in NUMBERS]
    + [("All", "bool"), ("Any", "bool")],
)
def test_reductions(op_type, dtype):
    rng, cases = np.random.default_rng(0), []
    for shape in [*(random_shape(rng) for _ in range(25)), (2,) * 8]:
        axes = rng.permutation(len(shape))[: rng.integers(len(shape) + 1)]
        axes = [0, 2, 4, 6] if len(shape) == 8 else axes - len(shape) * rng.integers(2)
        cases.append((sample(rng, shape, dtype, op_type), axes))
    reduce = getattr(ops, op_type)
    check_many(lambda x, a: [reduce(x, a), reduce(x, a, keep_dims=True)], dtype, [None], cases)


@pytest.mark.parametrize("dtype", [rt.float16, rt.bfloat16])
@pytest.mark.parametrize(
    ("shape", "axis"), [((70_001,), 0), ((9001, 5), 0), ((9, 2100), 0), ((37, 50), 1)]
)
def test_narrow_floats_are_rounded_once(dtype, shape, axis):
    x = np.random.default_rng(0).uniform(0, 0.5, shape).astype(dtype.numpy)
    found = run(lambda x: [f(x, axis) for f in (ops.Sum, ops.Mean, ops.Min, ops.ArgMax)], x)
    for result, reduce in zip(found, (np.sum, np.mean, np.min, np.argmax), strict=True):
        np.testing.assert_array_equal(result, reduce(x.astype(float), axis).astype(result.dtype))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float16", 1e-3), ("bfloat16", 8e-3), ("float64", 1e-14)]
)
@pytest.mark.parametrize("shape", [(70, 3), (5, 1001), (2, 9000)])
def test_softmax_in_other_dtypes(dtype, tolerance, shape):
    x = np.random.default_rng(0).normal(0, 2, shape).astype(getattr(rt, dtype).numpy)
    logs = x.astype(float) - np.log(np.exp(x.astype(float)).sum(-1, keepdims=True))
    found = run(lambda x: [ops.Softmax(x), ops.LogSoftmax(x)], x)
    for result, expected in zip(found, (np.exp(logs), logs), strict=True):
        assert result.dtype == x.dtype
        np.testing.assert_allclose(result.astype(float), expected, tolerance, tolerance * 1e-2)


def along_one_axis(dtype, op_type=""):
    rng = np.random.default_rng(1)
    shapes = [random_shape(rng, 1) for _ in range(20)]
    return [(sample(rng, s, dtype, op_type), rng.integers(-len(s), len(s))) for s in shapes]


@pytest.mark.parametrize("dtype", [*NUMBERS, "bool"])
def test_positions(dtype):
    def build(x, axis):
        return ops.ArgMax(x, axis), ops.ArgMin(x, axis, output_type=rt.int32)

    check_many(build, dtype, [], along_one_axis(dtype))


@pytest.mark.parametrize("op_type", ["Cumsum", "Cumprod"])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_running_totals(op_type, dtype):
    def build(x, axis):
        flags = [(False, False), (False, True), (True, False), (True, True)]
        return [getattr(ops, op_type)(x, axis, exclusive=e, reverse=r) for e, r in flags]

    check_many(build, dtype, [], along_one_axis(dtype, op_type))


@pytest.mark.parametrize("shape", [(3_000_001,), (1_000_001, 3), (30_001, 100)])
def test_long_sums_are_accurate_and_the_same_for_any_team(shape):
    x = np.random.default_rng(0).uniform(0.1, 0.1001, shape).astype(np.float32)
    alone, together = (run(lambda x: ops.Sum(x, 0), x, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(alone, together)
    np.testing.assert_allclose(alone, x.sum(0, np.float64), rtol=3e-7)


def test_empty_inputs():
    x = np.zeros((0, 3), np.float32)
    check_kernel(lambda x: [ops.Sum(x, 1), ops.ArgMax(x, 1), ops.Cumsum(x, 0), ops.Softmax(x)], x)
    np.testing.assert_array_equal(run(lambda x: ops.Max(x, 0), x), [-np.inf] * 3)


@pytest.mark.parametrize("axes", [[2], [-3], [0, -2]])
def test_wrong_axes_are_errors(axes):
    with pytest.raises(errors.InvalidArgumentError):
        run(ops.Sum, np.ones((2, 3), np.float32), np.int32(axes), static=False)


@pytest.mark.parametrize("shape", [(1,), (70, 2), (3, 21, 10), (40, 128), (5, 1001), (2, 9000)])
def test_softmax(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(300, 5, shape).astype(np.float32)
    check_kernel(lambda x: [ops.Softmax(x), ops.LogSoftmax(x)], x, tolerance=2e-6)
    x.flat[rng.integers(x.size, size=4)] = [np.nan, np.inf, -np.inf, -1e30]
    check_kernel(lambda x: [ops.Softmax(-x), ops.LogSoftmax(-x)], x, tolerance=2e-6)
