"""The elementwise kernel against the references, one op at a time and in every layout."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.ir.dtypes import HALF
from tests.support import check_kernel, run
from tools.fuzz.kernels.formulas import FORMULAS

SPECIAL = [0, -0.0, 1, -1, 0.5, -1.5, 2.5, 6, 7, 100, -100, np.inf, -np.inf, np.nan]
HAVE_OWN_TESTS = {"Cast", "AddN", "BiasAdd", "BiasAddV1"}
HAVE_OWN_TESTS |= {name for name in FORMULAS if "BatchNorm" in name}
DIVISIONS = {"Div", "RealDiv", "FloorDiv", "TruncateDiv", "FloorMod", "Mod", "TruncateMod"}


def sample(rng, shape, dtype=np.float32):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.normal(0, 40 if dtype.kind in "iu" else 2, shape)).astype(dtype)


def with_edge_cases(rng, dtypes):
    """An array for each dtype; together they start with every combination of special values."""
    edges = {"f": SPECIAL, "V": SPECIAL, "b": [False, True]}
    columns = [
        edges.get(d.kind)
        or [*np.int8([0, 1, -1, 7, -7, 70]).astype(d), np.iinfo(d).min, np.iinfo(d).max]
        for d in dtypes
    ]
    starts = zip(*itertools.product(*columns), strict=True)
    return [
        np.concatenate([np.array(start, dtype), sample(rng, 301, dtype)])
        for start, dtype in zip(starts, dtypes, strict=True)
    ]


@pytest.mark.parametrize("op_type", sorted(set(FORMULAS) - HAVE_OWN_TESTS))
def test_each_op_on_each_dtype(op_type):
    rng = np.random.default_rng(0)
    assert FORMULAS[op_type]
    for dtype in FORMULAS[op_type]:
        names = [arg.name for arg in rt.op_def(op_type).inputs]
        arrays = with_edge_cases(
            rng, [np.dtype(bool) if name == "condition" else dtype.numpy for name in names]
        )
        if dtype.is_integer and op_type in DIVISIONS:
            arrays[1][arrays[1] == 0] = 3
        if dtype.is_integer and op_type == "Pow":
            arrays[1] &= 15
        with rt.Graph():
            constants = [rt.constant(array) for array in arrays]
            node = getattr(ops, op_type)(*constants).op
        expected = rt.ir.evaluate.evaluate_op(node, arrays)[0]
        found = run(getattr(ops, op_type), *arrays, optimize=False)
        if node.outputs[0].dtype in HALF:  # computed in float32, so at most the last bit differs
            tiny = ml_dtypes.finfo(expected.dtype)
            wide = [array.astype(np.float32) for array in (found, expected)]
            np.testing.assert_allclose(*wide, rtol=float(tiny.eps), atol=float(tiny.tiny))
        elif expected.dtype.kind == "f":
            tiny = np.finfo(expected.dtype)
            np.testing.assert_allclose(found, expected, rtol=16 * tiny.eps, atol=1e3 * tiny.tiny)
        else:
            np.testing.assert_array_equal(found, expected)
        check_kernel(
            getattr(ops, op_type), *(a[-9:] for a in arrays), tolerance=1e-6, optimize=False
        )


def test_casts_between_all_dtypes():
    rng = np.random.default_rng(0)
    everything = FORMULAS["Cast"]
    for source in everything:
        x = np.abs(sample(rng, 131, source.numpy)) if source.is_floating else None
        x = rng.integers(-(2**40), 2**40, 131).astype(source.numpy) if x is None else x * 9
        check_kernel(lambda x: [ops.Cast(x, DstT=target) for target in everything], x)


@pytest.mark.parametrize("dtype", [rt.float8_e4m3fn, rt.float8_e5m2], ids=str)
def test_casts_of_8_bit_floats(dtype):
    every = np.arange(256, dtype=np.uint8).view(dtype.numpy)
    check_kernel(lambda x: [ops.Cast(x, DstT=wide) for wide in (rt.float32, rt.bfloat16)], every)
    upper = np.arange(1 << 16, dtype=np.uint32) << 16  # has every tie; the others lie beside those
    x = np.concatenate([upper - 1, upper, upper + 1]).view(np.float32)
    with np.errstate(all="ignore"):
        wanted = x.astype(dtype.numpy).view(np.uint8)
    check_kernel(lambda x: ops.Cast(ops.Cast(x, DstT=dtype), DstT=rt.float32), x[::999])
    np.testing.assert_array_equal(run(lambda x: ops.Cast(x, DstT=dtype), x).view(np.uint8), wanted)


def test_float64_is_rounded_once_to_8_bits():
    found = run(lambda x: ops.Cast(x, DstT=rt.float8_e5m2), np.float64([1.125 + 1e-12, 1.125]))
    assert found.astype(float).tolist() == [1.25, 1]


@pytest.mark.parametrize("exponent", [1, 2, 3, 4, 0.5, -1])
def test_powers_with_shortcuts(exponent):
    x = np.float32([*SPECIAL, 1.7, 3.3])
    check_kernel(lambda x: ops.Pow(x, np.float32(exponent)), x, tolerance=2e-7, optimize=False)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("seed", range(6))
def test_broadcasting(seed, dtype):
    rng = np.random.default_rng(seed)
    with rt.Graph() as graph:
        a, b, c = inputs = [rt.placeholder(dtype, None) for _ in range(3)]
        mask = rt.placeholder(bool, None)
        y = ops.SelectV2(mask, a * b, c) - a
    session = rt.Session(graph, threads=1 + seed % 3)
    for _ in range(25):
        dims = rng.choice([1, 2, 3, 12, 56, 64, 197, 520, 1100], rng.integers(0, 5))
        while dims.prod() > 150_000:
            dims[rng.integers(len(dims))] = 2
        shapes = [np.where(rng.random(len(dims)) < 0.6, dims, 1)[rng.integers(2) :] for _ in "abcm"]
        p, q, r, m = values = list(map(sample, [rng] * 4, shapes, [dtype] * 3 + [bool]))
        found = session.run(y, dict(zip([*inputs, mask], values, strict=True)))
        np.testing.assert_array_equal(found, np.where(m, p * q, r) - p, strict=True)


@pytest.mark.parametrize("shapes", [[(0, 3), (3,)], [(2, 0), (2, 1)], [(), ()], [(1, 1), ()]])
def test_empty_and_single_elements(shapes):
    rng = np.random.default_rng(0)
    check_kernel(lambda a, b: a * b + b, *(sample(rng, shape) for shape in shapes))


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("optimize", [False, True])
def test_vectors_along_channels(data_format, optimize):
    rng = np.random.default_rng(0)
    x = sample(rng, (2, 3, 17, 3))
    vectors = [np.abs(sample(rng, 3)) for _ in range(4)]

    def normalize(x, *vectors):
        x = ops.BiasAdd(x, vectors[0], data_format=data_format)
        return tuple(ops.FusedBatchNormV3(x, *vectors, data_format=data_format, is_training=False))

    options = {"tolerance": 1e-6, "optimize": optimize}
    check_kernel(normalize, x, *vectors, **options)
    check_kernel(lambda x: ops.Relu(normalize(x, *vectors)[0]), x, **options)


@pytest.mark.parametrize("condition_shape", [(), (4,), (4, 4)])
@pytest.mark.parametrize("static", [False, True])
def test_select_takes_a_condition_for_each_row(condition_shape, static):
    rng = np.random.default_rng(0)
    arrays = sample(rng, condition_shape), sample(rng, (4, 4))
    check_kernel(lambda c, x: ops.Select(c > 0.0, x * 2.0, -x) + 1.0, *arrays, static=static)


def test_a_sum_of_very_many_inputs():
    arrays = sample(np.random.default_rng(0), (300, 70))
    check_kernel(lambda *xs: ops.AddN(list(xs)), *arrays, optimize=False)


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (ops.AddV2, [(2,), (3,)]),
        (lambda a, b: ops.AddN([a, b]), [(2, 3), (3,)]),
        (ops.TanhGrad, [(3,), ()]),
        (ops.BiasAdd, [(2, 3), (1,)]),
        (ops.BiasAdd, [(3,), (3,)]),
        (ops.BiasAdd, [(2, 3), (2, 3)]),
        (lambda a, b: ops.ClipByValue(a, b, b), [(2, 3), (3,)]),
        (lambda a, b: ops.Select(a > 0.0, b, b), [(3,), (2, 3)]),
        (lambda a, b: ops.Select(a > 0.0, a, b), [(3,), (1,)]),
        (lambda a, b: ops.ZerosLike(a + b), [(2,), (3,)]),
    ],
)
def test_shapes_that_an_op_refuses_are_refused_in_a_group(build, shapes):
    arrays = [np.ones(shape, np.float32) for shape in shapes]
    with pytest.raises(errors.InvalidArgumentError):
        run(lambda *xs: ops.Exp(build(*map(ops.Sin, xs))), *arrays, static=False)


@pytest.mark.parametrize("op_type", sorted(DIVISIONS))
def test_integer_division_by_zero_is_an_error(op_type):
    x = np.arange(200, dtype=np.int32)
    with pytest.raises(errors.InvalidArgumentError, match="divided by zero"):
        run(lambda x: getattr(ops, op_type)(x, x - 199) + 1, x)


@pytest.mark.parametrize("op", [ops.Equal, ops.NotEqual])
@pytest.mark.parametrize("dtype", ["int64", "float32", "bool"])
def test_a_comparison_of_shapes_too(op, dtype):
    def compare(x, y):
        return op(x, y, incompatible_shape_error=False)

    x = np.arange(6).reshape(2, 3).astype(dtype)
    for static in (False, True):
        check_kernel(compare, x, x[0], static=static)
    assert run(compare, x, x.T, static=False) == (op is ops.NotEqual)
