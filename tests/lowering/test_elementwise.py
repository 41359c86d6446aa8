"""Fused elementwise groups give, bit for bit, what their ops give one by one."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.support import assert_native, assert_same, check_kernel, placeholders_for, reference

UNARY = [ops.Neg, ops.Abs, ops.Square, ops.Relu, ops.Relu6, ops.Tanh, ops.Sin, ops.LeakyRelu]
UNARY += [ops.Floor, lambda x: x * 0.3, lambda x: 1.5 - x, lambda x: ops.Sqrt(ops.Abs(x))]
UNARY += [lambda x: ops.Cast(ops.Cast(x, DstT=rt.float64) * 0.1, DstT=rt.float32)]
BINARY = [ops.AddV2, ops.Sub, ops.Mul, ops.Maximum, ops.Minimum, ops.RealDiv]
BINARY += [
    lambda a, b: a + a * b,
    lambda a, b: a - 0.7 * b,
    lambda a, b: ops.SelectV2(a < b, a, -b),
]
BINARY += [lambda a, b: ops.SelectV2((a >= 0.5) & ops.NotEqual(a, b) | (b > 1.0), 2.0, a * b)]


def normal(rng, *shape, dtype=np.float32):
    return rng.normal(0, 5, shape).astype(dtype)


def kernels_of(build, *arrays, static=True):
    """The number of kernels that run, after checking the answer against that of unfused nodes."""
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays, static=static)
        outputs = build(*inputs)
    feeds = dict(zip(inputs, arrays, strict=True))
    session = rt.Session(graph, threads=2)
    assert_same(session.run(outputs, feeds), rt.Session(graph, optimize=False).run(outputs, feeds))
    assert_native(session, outputs, feeds)
    return sum(step.kind == "native" for step in session.plan(outputs, inputs).steps)


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 5, 40]), rng.choice([3, 64, 333])

    def build(*inputs):
        values = [ops.ReverseV2(x, [0]) for x in inputs]  # so that their memory may be reused
        for _ in range(rng.choice([4, 15, 60, 200])):
            a, b = (values[-min(rng.geometric(0.3), len(values))] for _ in "ab")
            if rng.random() < 0.03:
                values.append(ops.Max(a, -1, keep_dims=True))
            else:
                values.append(
                    rng.choice(UNARY)(a) if rng.random() < 0.4 else rng.choice(BINARY)(a, b)
                )
        return [values[-1], *(values[i] for i in rng.integers(len(values), size=3))]

    shapes = [(rows, 1), (columns,), (rows, columns), (rows, columns)]
    kernels_of(build, *(normal(rng, *shape) for shape in shapes), static=seed % 3 > 0)


def test_a_chain_with_several_results_is_one_kernel():
    def build(x, y):
        z = ops.Exp(x) * y
        return z + 1.0, z > y, ops.Cast(z, DstT=rt.int64)

    assert kernels_of(build, *normal(np.random.default_rng(0), 2, 100)) == 1


def test_results_whose_shapes_differ_when_they_run():
    def build(x, y):
        z = ops.Exp(x)
        return z, z * y + 1.0

    rng = np.random.default_rng(0)
    assert kernels_of(build, normal(rng, 70), normal(rng, 900, 1), static=False) == 1


def test_a_broadcast_operand_is_computed_once():
    rng = np.random.default_rng(0)
    arrays = normal(rng, 9, 8), normal(rng, 8)
    assert kernels_of(lambda x, y: x * ops.Exp(y * 0.1) + 1.0, *arrays) == 2


def test_a_path_around_a_group_splits_it():
    def build(x):
        y = ops.Exp(x * 0.1)
        return (y + ops.Cumsum(y, 0)) * 2.0

    assert kernels_of(build, normal(np.random.default_rng(0), 50)) == 3


def test_results_on_two_sides_of_a_switch():
    with rt.Graph() as graph:
        x, flag = rt.placeholder(rt.float32, [3]), rt.placeholder(bool, [])
        off, on = ops.Switch(x, flag)
        always = ops.Abs(x) + 1.0
        y = [always, ops.Merge([off * always - 1.0, on * always + 1.0])[0]]
    session, value = rt.Session(graph), np.float32([1, -2, 3])
    assert_same(session.run(y, {x: value, flag: True}), list(np.float32([[2, 3, 4], [3, -5, 13]])))
    assert_same(session.run(y, {x: value, flag: False}), list(np.float32([[2, 3, 4], [1, -7, 11]])))


@pytest.mark.parametrize("shape", [(5, 7), (40, 300), (3, 1200)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_stencil_is_one_kernel(shape, dtype):
    def build(u):
        p = ops.Pad(u, [[1, 1], [1, 1]])
        return u + 0.1 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4.0 * u)

    assert kernels_of(build, normal(np.random.default_rng(0), *shape, dtype=dtype)) == 1


@pytest.mark.parametrize("shape", [(3, 3, 3), (4, 5, 6), (9, 30, 47), (2, 2, 1500)])
def test_neighbours_along_each_axis(shape):
    def build(u):
        p, inner = ops.PadV2(u, [[2, 2]] * 3, 7.0), slice(2, -2)
        shifted = [p[:-4, 1:-3, 4:], p[inner, 3:-1, inner], p[inner, inner, 1:-3]]
        rolled = [ops.Roll(u, shift, axis) for shift in (1, -2, 100) for axis in (0, 1, -1)]
        return ops.AddN(shifted + rolled)

    u = normal(np.random.default_rng(0), *shape)
    assert kernels_of(build, u) == 1
    check_kernel(build, u, static=True)


@pytest.mark.parametrize("shape", [(3, 9, 20), (5, 30, 70), (4, 11, 135), (3, 5, 400)])
def test_rows_of_a_larger_tensor(shape):
    def build(u, row):
        below = ops.Pad(u, [[0, 0], [0, 3], [0, 0]])[1:, 4:, 1:-1]
        return u[1:, 1:, :-2] * u[:-1, :-1, 2:] + below, u[:, ::-2, 1:] * row

    rng = np.random.default_rng(0)
    check_kernel(build, normal(rng, *shape), normal(rng, shape[0], 1, shape[2] - 1), static=True)


def test_a_roll_that_is_broadcast():
    rng = np.random.default_rng(0)
    arrays = normal(rng, 5), normal(rng, 3, 5)
    check_kernel(lambda x, y: ops.Roll(x, 2, 0) * y + y, *arrays, static=True)


def test_splits_of_an_unknown_batch_are_read_in_place():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 12])
        a, b, c = ops.Split(1, x, num_split=3)
        y = a * b - c
    session, feeds = rt.Session(graph), {x: normal(np.random.default_rng(0), 50, 12)}
    assert_same(session.run(y, feeds), reference(y, feeds))
    assert [step.kind for step in session.plan(y, [x]).steps].count("native") == 1


def random_view(rng, x):
    dims, fill = x.shape.as_list(), np.array(rng.integers(3), x.dtype.numpy)
    axis = int(rng.integers(len(dims))) if dims else 0
    match rng.integers(6) if dims and 0 not in dims else 5:
        case 0 | 1:
            return ops.PadV2(x, np.int32(rng.integers(0, 3, (len(dims), 2))), fill)
        case 2:
            steps = rng.choice([1, 1, 1, 2, -1, -3], len(dims)).tolist()
            ends = [[int(rng.integers(min(size, 3))), size - int(rng.integers(2))] for size in dims]
            return x[tuple(slice(*e[:: np.sign(s)], s) for e, s in zip(ends, steps, strict=True))]
        case 3:
            return x[(slice(None),) * axis + (int(rng.integers(dims[axis])),)]
        case 4:
            return ops.SplitV(x, np.int64([1, -1]), axis, num_split=2)[int(rng.integers(2))]
    return ops.ExpandDims(x, axis)


@pytest.mark.parametrize("seed", range(80))
def test_random_chains_of_views(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["float32", "float32", "int64", "uint8", "int16"])
    shape = [*rng.choice([1, 2, 5], rng.integers(3)), rng.choice([1, 4, 30, 600])]

    def build(x):
        for _ in range(rng.integers(1, 5)):
            x = random_view(rng, x)
        other = normal(rng, 2, *[3 if size == 1 else size for size in x.shape])
        return ops.Cast(x, DstT=rt.float32) + other

    kernels_of(build, rng.integers(3, 100, shape).astype(dtype))
