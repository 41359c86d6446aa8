"""Formulas that are reduced are computed inside the reduction, or spell it out."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.lowering.fusing import check_lowered, normal
from tests.support import assert_same, placeholders_for, reference, run


def differences(a, b):
    return ops.ExpandDims(a, 1) - ops.ExpandDims(b, 0)


def distances(a, b, reduce=ops.Sum, **options):
    return reduce(ops.Square(differences(a, b)), -1, **options)


def fused_kernels(build, *arrays):
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays)
        outputs = build(*inputs)
    labels = [step.label for step in rt.Session(graph).plan(outputs, inputs).steps]
    return [label.partition("(")[0] for label in labels if "(" in label]


@pytest.mark.parametrize("reduce", [ops.Sum, ops.Mean, ops.Max, ops.Min])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((90_001,), [0]),
        ((5, 9001), [1]),
        ((9001, 5), [0]),
        ((19, 2100), [0]),
        ((700, 7), [1]),
        ((6, 50, 3, 40), [1, 3]),
        ((4, 1, 30), [1]),
        ((3, 4), []),
    ],
)
def test_any_axes(reduce, shape, axes):
    def build(x, y):
        return reduce(ops.Exp(x) * y, np.int32(axes), keep_dims=len(shape) % 2 == 0)

    check_lowered(build, normal(*shape), np.abs(normal(shape[-1])), steps=1)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "int32", "int64"])
def test_other_dtypes_give_what_the_nodes_do(dtype):
    x = np.random.default_rng(0).integers(-9, 9, (40, 5000)).astype(getattr(rt, dtype).numpy)

    def build(x):
        return [ops.Sum(x * x, 0), ops.Max(-x, 1), ops.ArgMin(x + x, 1), ops.Any(x > 7, 0)]

    assert fused_kernels(build, x) == ["reduction"] * 4
    assert_same(run(build, x), run(build, x, optimize=False))


@pytest.mark.parametrize("width", [1, 3, 8, 70])
@pytest.mark.parametrize("points", [(5, 4), (300, 17), (9, 1500)])
def test_pairs_of_points(width, points):
    def build(a, b):
        return [
            ops.Sum(ops.Exp(-distances(a, b) / float(width)), 1),
            ops.ArgMin(distances(a + 1.0, b, ops.Mean), 1),
            distances(a * 2.0, b, ops.Max, keep_dims=True) + 1.0,
        ]

    check_lowered(build, *(normal(count, width) for count in points))


def test_a_density_estimate_stores_nothing():
    def build(a, b):
        return ops.Sum(ops.Exp(-distances(a, b)), 1)

    assert fused_kernels(build, normal(50, 3), normal(60, 3)) == ["reduction"]


def test_a_short_axis_in_the_middle_with_operands_that_lack_it():
    def build(a, b, c, d):
        return ops.Mean((a - b) * c + d, 1) + 1.0

    arrays = normal(40, 4, 1), normal(4, 50), normal(50), normal(40, 1, 50)
    assert fused_kernels(build, *arrays) == ["elementwise"]
    check_lowered(build, *arrays, steps=1)


def test_differences_with_two_users_are_repeated():
    def forces(p):
        offsets = differences(p, p)
        strengths = ops.Rsqrt(ops.Sum(offsets * offsets, -1, keep_dims=True) + 0.1)
        return ops.Sum(offsets * strengths, 1)

    assert fused_kernels(forces, normal(200, 3)) == ["elementwise", "reduction"]
    check_lowered(forces, normal(200, 3))


def test_a_value_that_is_also_fetched_is_stored():
    def build(x):
        grown = ops.Exp(x)
        return [grown, ops.Sum(grown * grown, 1)]

    check_lowered(build, normal(30, 40), steps=2)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (2, 3)])
def test_unknown_shapes_and_fed_axes(shape):
    with rt.Graph() as graph:
        x, axes = rt.placeholder(rt.float32, None), rt.placeholder(rt.int32, None)
        y = ops.Sum(x * x + 1.0, axes)
    session = rt.Session(graph)
    for listed in ([0], [1], [0, 1], -1):
        feeds = {x: np.ones(shape, np.float32), axes: np.int32(listed)}
        assert_same(session.run(y, feeds), reference(y, feeds))


def test_errors_name_the_user_s_node():
    def build(a, b):
        return ops.Sum(ops.FloorDiv(a, b, name="ratio"), 0)

    for b in (np.int32([1, 0]), np.int32([1, 2, 3])):
        with pytest.raises(errors.InvalidArgumentError, match="'ratio'"):
            run(build, np.int32([1, 2]), b, static=False)


def test_the_same_for_any_team():
    def build(a, b):
        return ops.Sum(ops.Exp(-distances(a, b)), [0, 1])

    alone, together = (run(build, normal(700, 3), normal(900, 3), threads=n) for n in (1, 3))
    assert alone == together


def test_a_vast_formula_can_be_stopped():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None])
        y = ops.Sum(ops.Exp(differences(x, x)), [0, 1])
    with pytest.raises(errors.DeadlineExceededError):
        rt.Session(graph).run(y, {x: np.zeros(1 << 20, np.float32)}, timeout=0.2)


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    dims = rng.choice([1, 2, 3, 9, 40], 3)
    shapes = [np.where(rng.random(3) < 0.6, dims, 1)[rng.choice([0, 0, 1]) :] for _ in range(4)]

    def build(*inputs):
        values = list(inputs)
        for _ in range(rng.choice([4, 12, 30])):
            a, b = (values[-min(rng.geometric(0.4), len(values))] for _ in "ab")
            if rng.random() < 0.3:
                reduce = rng.choice([ops.Sum, ops.Max, ops.Min])
                axis = -1 - int(rng.integers(a.shape.rank))
                made = reduce(a, axis, keep_dims=bool(rng.integers(2)) or a.shape.rank == 1)
                values.append(
                    made if len(made.shape) == len(a.shape) else ops.ExpandDims(made, axis)
                )
            else:
                values.append(rng.choice([ops.AddV2, ops.Sub, ops.Maximum])(a, b))
        return [values[-1], values[rng.integers(len(values))] * 2.0]

    check_lowered(build, *(rng.integers(-3, 4, shape).astype(np.float32) for shape in shapes))
