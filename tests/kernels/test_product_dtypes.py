"""Products, convolutions and pools in float64, float16 and bfloat16, against their references."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.kernels.test_convolutions import CHANNELS, random_window
from tests.support import assert_native, assert_same, check_kernel, reference, run

UNIT = {"strides": [1, 1, 1, 1], "padding": "SAME"}
NARROW = [rt.float16, rt.bfloat16]


@pytest.fixture(params=[rt.float64, *NARROW], ids=lambda dtype: dtype.name)
def dtype(request):
    return request.param.as_numpy_dtype


def whole(rng, dtype, *shape):
    """Numbers whose sums are exact in the computed dtype, but not in a narrower one."""
    return rng.integers(-3, 1 << 14 if dtype == np.float64 else 12, shape).astype(dtype)


def check_product(multiply, dtype, a_shape, b_shape, threads=2):
    """With `b` fed and with it constant, the result is the exact one, rounded once."""
    rng = np.random.default_rng(0)
    arrays = whole(rng, dtype, *a_shape), whole(rng, dtype, *b_shape)
    with rt.Graph():
        exact = reference(multiply(*(rt.constant(x.astype(np.float64)) for x in arrays)), {})
    with rt.Graph() as graph:
        a, b = (rt.placeholder(dtype, x.shape) for x in arrays)
        results = [multiply(a, b), multiply(a, rt.constant(arrays[1]))]
    session, feeds = rt.Session(graph, threads=threads), {a: arrays[0], b: arrays[1]}
    with np.errstate(over="ignore"):
        assert_same(session.run(results, feeds), [exact.astype(dtype)] * 2)
    assert_native(session, results, feeds)


@pytest.mark.parametrize(
    ("equation", "a_shape", "b_shape"),
    [
        ("ij,jk->ik", (0, 5), (5, 3)),
        ("ij,jk->ik", (4, 0), (0, 3)),
        ("ij,jk->ik", (1, 1100), (1100, 83)),
        ("ij,jk->ik", (2, 37), (37, 21)),
        ("ij,jk->ik", (3, 77), (77, 141)),
        ("ij,jk->ik", (11, 40), (40, 47)),
        ("ij,jk->ik", (30, 1100), (1100, 7)),
        ("ij,jk->ik", (401, 9), (9, 421)),
        ("ij,jk->ik", (11, 301), (301, 1)),
        ("ij,kj->ik", (1, 70), (19, 70)),
        ("ij,kj->ik", (7, 70), (5, 70)),
        ("ij,kj->ik", (23, 300), (37, 300)),
        ("ji,jk->ik", (600, 19), (600, 35)),
        ("ji,kj->ik", (300, 3), (2, 300)),
        ("abcd,bedc->abe", (5, 2, 9, 30), (2, 20, 30, 9)),
        ("ijb,jkb->bik", (6, 20, 3), (20, 9, 3)),
    ],
)
def test_contraction(dtype, equation, a_shape, b_shape):
    check_product(lambda a, b: ops.Einsum([a, b], equation=equation), dtype, a_shape, b_shape)


@pytest.mark.parametrize("seed", range(8))
def test_convolutions(dtype, seed):
    rng = np.random.default_rng(seed)
    taps, sizes, attrs = random_window(rng)
    (depth, filters), threads, batch = rng.choice(CHANNELS, 2), 1 + seed % 3, (seed + 1) % 8 % 3
    groups, image = 1 + seed % 2, [batch, *sizes, depth]

    def check(op, *shapes):
        check_product(lambda x, w: op(x, w, **attrs), dtype, *shapes, threads)

    def transposed(x, w, **attrs):
        return ops.Conv2DBackpropInput(np.int32(image), w, x, **attrs)

    check(ops.Conv2D, [*image[:3], groups * depth], [*taps, depth, groups * filters])
    check(ops.DepthwiseConv2dNative, image, [*taps, depth, 1 + seed % 3 // 2])
    weights = [*taps, depth, filters]
    small = run(lambda x, w: ops.Conv2D(x, w, **attrs), np.zeros(image), np.zeros(weights))
    check(transposed, small.shape, weights)


def test_images_that_are_cut_into_pieces_and_bands(dtype):
    def transposed(x, w):
        return ops.Conv2DBackpropInput([2, 9, 210, 3], w, x, strides=[1, 2, 2, 1], padding="SAME")

    check_product(transposed, dtype, (2, 5, 105, 5), (3, 3, 3, 5))
    check_product(
        lambda x, w: ops.DepthwiseConv2dNative(x, w, **UNIT), dtype, (2, 4, 950, 3), (3, 5, 3, 1)
    )


def test_a_filter_that_would_suit_winograd(dtype):
    check_product(lambda x, w: ops.Conv2D(x, w, **UNIT), dtype, (1, 16, 16, 64), (3, 3, 64, 64))


PRODUCTS = {
    "matmul": (lambda x, w: ops.MatMul(ops.Reshape(x, [-1, 21]), w), (21, 21)),
    "convolution": (lambda x, w: ops.Conv2D(x, w, **UNIT), (2, 3, 21, 21)),
    "depthwise": (lambda x, w: ops.DepthwiseConv2dNative(x, w, **UNIT), (3, 3, 21, 1)),
    "transposed": (lambda x, w: ops.Conv2DBackpropInput(x.shape, w, x, **UNIT), (2, 2, 21, 21)),
}


@pytest.mark.parametrize("product", PRODUCTS)
def test_an_epilogue_rounds_as_its_ops_would(dtype, product):
    (multiply, shape), rng = PRODUCTS[product], np.random.default_rng(0)
    weights, bias = whole(rng, dtype, *shape) * dtype(8), (rng.random(21) * 9).astype(dtype)
    x = rng.integers(-9, 9, (1, 5, 6, 21)).astype(dtype)
    residual = (rng.standard_normal((30, 21) if product == "matmul" else x.shape) * 9).astype(dtype)

    def build(x, residual):
        y = ops.BiasAdd(multiply(x, rt.constant(weights)), bias) + residual
        return ops.LeakyRelu(ops.Minimum(y, dtype(2000)), alpha=0.375) + residual

    check_kernel(build, x, residual, static=True, tolerance=1e-14 * (dtype == np.float64))


@pytest.mark.parametrize("activation", [ops.Tanh, ops.Sigmoid])
def test_an_activation_is_as_exact_as_its_dtype(dtype, activation):
    rng = np.random.default_rng(0)
    x, weights = ((rng.integers(-9, 9, shape) / 8).astype(dtype) for shape in [(9, 5), (5, 27)])
    with rt.Graph() as graph:
        fed = rt.placeholder(dtype, x.shape)
        y = activation(fed @ rt.constant(weights))
    session = rt.Session(graph)
    assert [step.kind for step in session.plan(y, [fed]).steps].count("native") == 1
    got, wanted = (z.astype(float) for z in (session.run(y, {fed: x}), reference(y, {fed: x})))
    np.testing.assert_allclose(got, wanted, rtol=4 * float(np.spacing(dtype(1))))


def test_float16_overflows_in_the_product_though_the_residual_would_undo_it():
    x, weights = np.float16([[256, 256], [1, np.nan], [1, 1]]), np.float16([[128, 1], [128, 1]])
    residual = np.full((3, 2), -60000, np.float16)
    result = run(lambda x, residual: x @ rt.constant(weights) + residual, x, residual)
    assert_same(result, np.float16([[np.inf, -59488], [np.nan, np.nan], [-59744, -60000]]))


@pytest.mark.parametrize("narrow", NARROW, ids=lambda dtype: dtype.name)
def test_every_narrow_value_is_loaded_and_rounded_right(narrow):
    values = np.arange(1 << 16, dtype=np.uint16).view(narrow.as_numpy_dtype)[None]
    factors = np.array([[1], [1.5], [0.3]], values.dtype)
    with np.errstate(all="ignore"):
        wide = values.astype(np.float32)
        exact = factors.astype(np.float32) * wide
        is_flushed = (abs(wide) < 2.0**-120) & (wide != 0)  # as float32's subnormals are
        wanted = exact.astype(values.dtype).astype(np.float32)
    got = run(ops.MatMul, factors, values).astype(np.float32)
    np.testing.assert_array_equal(got[:, ~is_flushed[0]], wanted[:, ~is_flushed[0]])


@pytest.mark.parametrize("pool", [ops.MaxPool, ops.AvgPool])
@pytest.mark.parametrize(("channels", "size", "stride"), [(1, 3, 2), (3, 1, 1), (70, 2, 2)])
def test_pools(dtype, pool, channels, size, stride):
    attrs = {"ksize": [1, size, size, 1], "strides": [1, stride, stride, 1], "padding": "SAME"}
    image = whole(np.random.default_rng(0), dtype, 2, 9, 41, channels)
    image[0, :4, :4] = -np.inf
    check_kernel(lambda x: pool(x, **attrs), image, threads=2)
