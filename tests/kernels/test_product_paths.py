"""Products of integers, of small batches, of rows with many zeros, and with narrowed weights."""

import itertools

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.support import assert_native, assert_same


def results_of(multiply, a, b, threads=2):
    """With `b` fed, and with it constant."""
    with rt.Graph() as graph:
        x, y = (rt.placeholder(value.dtype, value.shape) for value in (a, b))
        results = [multiply(x, y), multiply(x, rt.constant(b))]
    session, feeds = rt.Session(graph, threads=threads), {x: a, y: b}
    assert_native(session, results, feeds)
    return session.run(results, feeds)


def any_integers(rng, dtype, shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def flipped(matrices, flips):
    return np.ascontiguousarray(matrices.mT) if flips else matrices


@pytest.mark.parametrize(
    ("a_dtype", "b_dtype", "dtype"),
    [
        *((a, b, np.int32) for a, b in itertools.product([np.int8, np.uint8], repeat=2)),
        (np.int32, np.int32, np.int32),
        (np.int64, np.int64, np.int64),
    ],
)
def test_integer_sums_are_exact_and_wrap_around(a_dtype, b_dtype, dtype):
    rng = np.random.default_rng(0)
    sizes = [(0, 3, 2), (2, 0, 3), (1, 1, 1), (1, 2301, 70), (9, 67, 131), (205, 530, 19)]
    for (rows, depth, columns), flips in itertools.product(sizes, [False, True]):
        a = any_integers(rng, a_dtype, (2, rows, depth))
        b = any_integers(rng, b_dtype, (depth, columns))

        def multiply(x, y, flips=flips):
            return ops.BatchMatMulV3(x, y, Tout=dtype, adj_x=flips, adj_y=flips)

        found = results_of(multiply, flipped(a, flips), flipped(b, flips), 1 + 2 * flips)
        assert_same(found, [a.astype(dtype) @ b.astype(dtype)] * 2)


def test_extreme_bytes_do_not_saturate():
    a, b = np.full((7, 70000), 255, np.uint8), np.full((70000, 3), -128, np.int8)
    found = results_of(lambda x, y: ops.BatchMatMulV3(x, y, Tout=rt.int32), a, b)
    assert_same(found, [np.full((7, 3), 255 * -128 * 70000).astype(np.int32)] * 2)


def test_an_integer_einsum_with_a_bias():
    rng = np.random.default_rng(0)
    a, b = any_integers(rng, np.int32, (5, 2, 9, 3)), any_integers(rng, np.int32, (2, 20, 3, 9))
    found = results_of(lambda x, y: ops.Einsum([x, y], equation="abcd,bedc->abe") + 7, a, b)
    assert_same(found, [np.einsum("abcd,bedc->abe", a, b) + 7] * 2)


@pytest.mark.parametrize("half", [rt.float16, rt.bfloat16], ids=str)
@pytest.mark.parametrize(("rows", "depth"), [(1, 2200), (2, 33), (7, 64), (40, 130)])
def test_narrow_floats_into_float32(half, rows, depth):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-50, 50, shape).astype("f") for shape in [(rows, depth), (depth, 150)])
    narrow = (x.astype(half.numpy) for x in (a, b))
    found = results_of(lambda x, y: ops.Relu(ops.BatchMatMulV3(x, y, Tout=rt.float32)), *narrow)
    assert_same(found, [np.maximum(a @ b, 0)] * 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(12))
def test_batches_of_small_matrices(dtype, seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.integers(1, [4, 9, 40, 110][seed % 4], 3)
    outer, inner = [(1, 1), (3, 50), (2, 7)][seed % 3]
    a = rng.integers(-9, 9, (outer, inner, rows, depth)).astype(dtype)
    b = rng.integers(-9, 9, (inner, depth, columns)).astype(dtype)
    bias, (flips_a, flips_b) = rng.integers(-9, 9, columns).astype(dtype), rng.random(2) < 0.5
    residual = rng.integers(-9, 9, (outer, inner, rows, columns)).astype(dtype)

    def multiply(x, y):
        product = ops.BatchMatMulV2(x, y, adj_x=bool(flips_a), adj_y=bool(flips_b))
        return ops.LeakyRelu(product + bias + residual, alpha=0.5) + residual

    found = results_of(multiply, flipped(a, flips_a), flipped(b, flips_b), 1 + seed % 3)
    sums = a @ b + bias + residual
    assert_same(found, [np.maximum(sums, sums / 2) + residual] * 2)


def mostly_zeros(rng, dtype, *shape):
    return (rng.standard_normal(shape) * (rng.random(shape) < 0.2)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("rows", "depth"), [(1, 1100), (2, 70), (5, 32), (150, 77)])
def test_skipping_zeros_gives_one_answer_on_any_number_of_threads(dtype, rows, depth):
    rng = np.random.default_rng(0)
    a, b = mostly_zeros(rng, dtype, rows, depth), rng.standard_normal((depth, 455)).astype(dtype)
    bias = rng.standard_normal(455).astype(dtype)
    a[rows // 2 + 1 :, 3] = np.nan
    one, three = (results_of(lambda x, y: x @ y + bias, a, b, threads)[1] for threads in (1, 3))
    np.testing.assert_array_equal(one, three)
    bound = np.finfo(dtype).eps * np.nanmax(abs(a) @ abs(b)) * 2
    np.testing.assert_allclose(one, a.astype(float) @ b + bias, atol=bound)


def test_skipping_zeros_changes_no_bit_of_a_row():
    rng = np.random.default_rng(0)
    sparse, b = mostly_zeros(rng, "f", 20, 300), rng.standard_normal((300, 256), "f")
    dense = np.concatenate([sparse[:1], sparse[1:] + 1])
    assert_same(*(results_of(ops.MatMul, a, b, 1)[1][0] for a in (sparse, dense)))


def test_a_convolution_skips_zeros_too():
    rng = np.random.default_rng(0)
    image, filters = mostly_zeros(rng, "f", 1, 9, 9, 40), rng.standard_normal((2, 2, 40, 256), "f")
    found = results_of(
        lambda x, y: ops.Conv2D(x, y, strides=[1] * 4, padding="SAME"), image, filters
    )
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("rows", [1, 9])
def test_zero_times_an_infinite_weight_is_nan(rows):
    b = np.ones((64, 256), "f")
    b[40, 200] = np.inf
    for found in results_of(ops.MatMul, np.zeros((rows, 64), "f"), b):
        np.testing.assert_array_equal(np.isnan(found), np.tile(np.arange(256) == 200, (rows, 1)))


@pytest.mark.parametrize("half", [rt.float16, rt.bfloat16], ids=str)
@pytest.mark.parametrize("last", [0, 1 + 2**-20])
def test_weights_are_only_narrowed_if_no_digit_is_lost(half, last):
    b = np.random.default_rng(0).standard_normal((200, 333)).astype(half.numpy).astype("f")
    b[-1, -1] = last
    for rows in [slice(-1, None), slice(None)]:
        assert_same(results_of(ops.MatMul, np.eye(200, dtype="f")[rows], b)[1], b[rows])


@pytest.mark.parametrize("block", [32, 128, 2000])
@pytest.mark.parametrize("spoiler", [0, 1e-3, np.inf])
def test_quantized_weights_keep_their_values(block, spoiler):
    rng = np.random.default_rng(0)
    scales = rng.random((1090 // block + 1, 313), "f").repeat(block, 0)[:1090]
    b = rng.integers(-128, 128, scales.shape).astype("f") / scales
    b[-1, -1] += spoiler
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 1090])
        y = x @ rt.constant(b)
    session = rt.Session(graph, threads=2)
    for rows, filling in itertools.product([[1089], [0, 33, 575], range(0, 1090, 33)], [0, 1e-30]):
        a = np.eye(1090, dtype="f")[rows] + np.float32(filling)
        with np.errstate(invalid="ignore"):
            wanted = a.astype(float) @ b
        np.testing.assert_allclose(session.run(y, {x: a}), wanted, rtol=2**-22, atol=1e-20)
