"""MatMul, BatchMatMul and Einsum kernels against their references."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.support import assert_same, check_kernel, run

TOLERANCE = 1e-5
SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 24, 33, 48, 70, 130]


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def check_product(multiply, a, b, threads):
    """With `b` fed, and with `b` constant."""
    options = {"tolerance": TOLERANCE, "threads": threads}
    check_kernel(multiply, a, b, **options)
    check_kernel(lambda x: multiply(x, rt.constant(b)), a, **options)


def check_matmul(rng, rows, depth, columns, flip_a, flip_b, threads):
    a = normal(rng, depth, rows) if flip_a else normal(rng, rows, depth)
    b = normal(rng, columns, depth) if flip_b else normal(rng, depth, columns)
    check_product(
        lambda x, y: ops.MatMul(x, y, transpose_a=flip_a, transpose_b=flip_b), a, b, threads
    )


@pytest.mark.parametrize("seed", range(100))
def test_matmul(seed):
    rng = np.random.default_rng(seed)
    check_matmul(rng, *rng.choice(SIZES, 3), seed % 4 == 1, seed % 3 == 1, 1 + seed % 5)


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [
        (401, 37, 50),
        (9, 2100, 21),
        (30, 300, 421),
        (1, 70, 403),
        (11, 9001, 1),
        (3, 300, 2),
        (3, 77, 141),
    ],
)
def test_matmul_of_several_blocks(sizes, flip_a, flip_b):
    check_matmul(np.random.default_rng(0), *sizes, flip_a, flip_b, threads=2)


@pytest.mark.parametrize("seed", range(40))
def test_batch_matmul_broadcasts(seed):
    rng = np.random.default_rng(seed)
    batch = rng.choice([0, 1, 2, 3, 5], rng.integers(4), p=[0.04, 0.24, 0.24, 0.24, 0.24])
    a_batch, b_batch = (
        np.where(rng.random(len(batch)) < 0.3, 1, batch)[rng.integers(2) :] for _ in "ab"
    )
    rows, depth, columns = rng.choice(SIZES[:-1], 3)
    adj_x, adj_y = seed % 4 == 1, seed % 3 == 1
    a = normal(rng, *a_batch, *((depth, rows) if adj_x else (rows, depth)))
    b = normal(rng, *b_batch, *((columns, depth) if adj_y else (depth, columns)))
    check_product(
        lambda x, y: ops.BatchMatMulV2(x, y, adj_x=adj_x, adj_y=adj_y), a, b, 1 + seed % 3
    )


@pytest.mark.parametrize("seed", range(80))
def test_random_einsum(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcde", rng.choice([1, 2, 3, 5, 9, 17], 5), strict=True))
    if seed % 10 == 0:
        sizes["a"] = 0
    left, right = (
        "".join(rng.choice(list(sizes), rng.integers(5), replace=seed % 5 == 0)) for _ in "ab"
    )
    letters = sorted({*left, *right})
    output = "".join(rng.permutation(letters)[: rng.integers(len(letters) + 1)])
    # Small whole numbers, so that a sum of nearly nothing is not all rounding.
    a, b = (
        rng.integers(-4, 5, [sizes[label] for label in labels]).astype(np.float32)
        for labels in (left, right)
    )
    equation = f"{left},{right}->{output}"
    check_product(lambda x, y: ops.Einsum([x, y], equation=equation), a, b, 1 + seed % 3)


@pytest.mark.parametrize(
    ("equation", "a_shape", "b_shape"),
    [
        ("BTNH,BSNH->BNTS", (2, 19, 3, 16), (2, 23, 3, 16)),
        ("BNTS,BSNH->BTNH", (2, 3, 19, 23), (2, 23, 3, 16)),
        ("abc,cde->abde", (2, 9, 20), (20, 3, 7)),
        ("abcd,dec->abe", (2, 9, 3, 7), (7, 20, 3)),
        ("...ij,...jk->...ik", (2, 1, 5, 6), (3, 6, 7)),
        ("a...b,bc->a...c", (2, 3, 4, 5), (5, 6)),
        ("ij,jk->ki", (30, 20), (20, 10)),
    ],
)
def test_usual_einsum(equation, a_shape, b_shape):
    rng = np.random.default_rng(0)
    a, b = normal(rng, *a_shape), normal(rng, *b_shape)
    check_product(lambda x, y: ops.Einsum([x, y], equation=equation), a, b, threads=2)


def test_shapes_may_change_between_calls():
    rng = np.random.default_rng(0)
    weights = normal(rng, 40, 50)
    with rt.Graph() as graph:
        x = rt.placeholder(np.float32, [None, 40])
        y = ops.MatMul(x, rt.constant(weights))
    call = rt.Session(graph, threads=2).make_callable(y, [x])
    for rows in (3, 500, 0, 1, 500):
        a = normal(rng, rows, 40)
        np.testing.assert_allclose(call(a), a @ weights, atol=1e-4)


@pytest.mark.parametrize(
    ("multiply", "a_shape", "b_shape"),
    [
        (ops.MatMul, (2, 3), (4, 5)),
        (ops.MatMul, (2, 1), (4, 5)),
        (ops.MatMul, (1, 2, 3), (3, 5)),
        (ops.BatchMatMul, (1, 2, 3), (2, 3, 5)),
        (ops.BatchMatMul, (1, 2, 3), (3, 5)),
        (ops.BatchMatMulV2, (3, 2, 3), (2, 3, 5)),
        (ops.BatchMatMulV2, (3,), (3, 5)),
    ],
)
def test_shapes_that_do_not_fit_are_errors(multiply, a_shape, b_shape):
    with pytest.raises(rt.errors.InvalidArgumentError):
        run(multiply, np.ones(a_shape, np.float32), np.ones(b_shape, np.float32), static=False)


@pytest.mark.parametrize("seed", range(40))
def test_threads_do_not_change_the_bits_of_a_narrow_product(seed):
    rng = np.random.default_rng(seed)
    rows, columns, depth = rng.choice([2, 3, 8, 10, 19, 91]), rng.choice([1, 6, 38, 205]), 900
    flip_a, flip_b = map(bool, rng.integers(0, 2, 2))
    a = rng.standard_normal((depth, rows) if flip_a else (rows, depth), np.float32)
    b = rng.standard_normal((columns, depth) if flip_b else (depth, columns), np.float32)

    def multiply(a, fed):
        return ops.MatMul(a, fed if seed % 2 else b, flip_a, flip_b)

    assert_same(run(multiply, a, b, threads=8), run(multiply, a, b, threads=1))
