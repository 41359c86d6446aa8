import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt import ops
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes, registry
from graphrt.ir.known import Known
from graphrt.ops.elementwise.broadcasting import Elementwise, SameShape
from tests import support
from tests.ops.direct import INF, NAN, assert_same, infer, run, unknown

LOWEST = -(2**31)

ELEMENTWISE = [
    definition
    for definition in map(registry.op_def, registry.op_types())
    if issubclass(definition.declaration, Elementwise | SameShape)
    and all(arg.type_attr == "T" for arg in definition.inputs)
]


@pytest.mark.parametrize("definition", ELEMENTWISE, ids=lambda definition: definition.name)
def test_every_dtype_works_on_scalars_and_empty_tensors(definition):
    for dtype in set(definition.attrs["T"].allowed_values) - {dtypes.string}:
        scalar, vector, empty = (
            run(definition.name, *[np.ones(shape, dtype.numpy)] * len(definition.inputs))
            for shape in [(), (2,), (0, 3)]
        )
        assert (scalar.shape, empty.shape) == ((), (0, 3))
        assert_same(vector, [scalar, scalar])


@pytest.mark.parametrize(
    "name",
    [
        "Sqrt",
        "Exp",
        "Expm1",
        "Log",
        "Log1p",
        "Sin",
        "Cos",
        "Tan",
        "Asin",
        "Acos",
        "Atan",
        "Sinh",
        "Cosh",
        "Tanh",
        "Asinh",
        "Atanh",
    ],
)
def test_functions_agree_with_the_math_module(name):
    x = np.linspace(0.05, 0.95, 7)
    assert_allclose(run(name, x), [getattr(math, name.lower())(v) for v in x], rtol=1e-14)


@pytest.mark.parametrize("name", ["Erf", "Erfc"])
def test_error_functions_have_double_precision(name):
    x = np.concatenate(
        [np.random.default_rng(0).uniform(-7, 26, 5000), [1e-200, 40, INF, -INF, NAN]]
    )
    assert_allclose(run(name, x), [getattr(math, name.lower())(v) for v in x], rtol=2e-15)


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("Round", [[0.5, 1.5, 2.5, -0.5]], [0, 2, 2, -0.0]),
        ("Round", [[2**31 - 1]], [2**31 - 1]),
        ("Sign", [[-3.0, 0, NAN]], [-1, 0, NAN]),
        ("Erf", [[-0.0]], [-0.0]),
        ("Rsqrt", [[4.0, 0.0, -0.0, -1]], [0.5, INF, -INF, NAN]),
        ("Abs", [[LOWEST, -2]], [LOWEST, 2]),
        ("Div", [[7, -7, 7, LOWEST], [2, 2, -2, -1]], [3, -3, -3, LOWEST]),
        ("FloorDiv", [[7, -7, 7], [2, 2, -2]], [3, -4, -4]),
        ("FloorDiv", [[1.0, 1.0], [0.1, -INF]], [10, -0.0]),
        ("TruncateDiv", [[-7.0], [2.0]], [-3]),
        ("FloorMod", [[7, -7, 7], [3, 3, -3]], [1, 2, -2]),
        ("FloorMod", [[-4.0, -1.0, 1.0], [2.0, INF, 0.0]], [-0.0, INF, NAN]),
        ("TruncateMod", [[-7, 7], [3, -3]], [-1, 1]),
        ("Pow", [[-INF, -0.0, 4.0], 0.5], [INF, 0.0, 2]),
        ("Pow", [[2, -3], [31, 3]], [LOWEST, -27]),
        ("Maximum", [[NAN, 1, 3], [1, NAN, 2]], [NAN, NAN, 3]),
        ("SquaredDifference", [[3 + 4j], [0j]], [25]),
        ("DivNoNan", [[NAN, 1], [0.0, 2]], [0, 0.5]),
        ("MulNoNan", [[INF, 0], [0, INF]], [0, NAN]),
        ("Xlogy", [[0.0, 2], [0.0, 1]], [0, 0]),
        ("Xdivy", [[0.0, 2], [0.0, 0]], [0, INF]),
        ("Atan2", [[-0.0, 1], [1.0, 0]], [-0.0, math.pi / 2]),
        ("Add", [[b"a\0", b"b"], b"c"], np.array([b"a\0c", b"bc"], object)),
        ("Relu", [[-1, NAN, 2]], [0, NAN, 2]),
        ("Relu6", [[-1, 3, 9]], [0, 3, 6]),
        ("LeakyRelu", [[-5.0, 2]], [-1, 2]),
        ("Sigmoid", [[-INF, 0, 1e4, NAN]], [0, 0.5, 1, NAN]),
        ("Softplus", [[-INF, 1e4]], [0, 1e4]),
        ("SqrtGrad", [[0.0, 0.0], [0.0, 1.0]], [0, INF]),
        ("Relu6Grad", [[1.0, 1, 1], [0.0, 3, 6]], [0, 1, 0]),
        ("LeftShift", [[1, 1, 1], [-1, 3, 99]], [1, 8, LOWEST]),
        ("RightShift", [[-8, 8], [99, 2]], [-1, 2]),
        ("PopulationCount", [[-1, 5]], [32, 2]),
        ("Less", [[1, NAN], [2, NAN]], [True, False]),
        ("NotEqual", [[NAN, 0.0], [NAN, -0.0]], [True, False]),
        ("Equal", [[b"a", b"a\0"], b"a"], [True, False]),
        ("LogicalOr", [[[True], [False]], [True, False]], [[True, True], [True, False]]),
        ("Select", [[True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]]], [[1, 2], [7, 8]]),
        ("SelectV2", [[True, False], [[1, 2], [3, 4]], 0], [[1, 0], [3, 0]]),
        ("ClipByValue", [[-2, NAN, 0.5, 9], 0.0, [1, 1, NAN, 1]], [0, NAN, 0.5, 1]),
        ("ClipByValue", [[2 - 2j], -1 - 1j, 1 + 1j], [1 - 1j]),
        ("Complex", [[1.0], INF], [complex(1, INF)]),
        ("AddN", [([1, 2], [3, 4], [5, 6])], [9, 12]),
    ],
)
def test_edge_values(name, inputs, expected):
    assert_same(run(name, *inputs), expected)


@pytest.mark.parametrize(
    "name",
    [
        "Relu",
        "Relu6",
        "LeakyRelu",
        "Elu",
        "Selu",
        "Softplus",
        "Softsign",
        "Sigmoid",
        "Tanh",
        "Sqrt",
        "Rsqrt",
        "Reciprocal",
        "Inv",
    ],
)
def test_gradient_ops_are_the_derivatives(name):
    x = np.array([0.3, 2.0, 7.0] if "qrt" in name else [-2.0, -0.3, 0.4, 7.0])
    given = {"gradients": 0 * x + 3, "dy": 0 * x + 3, "features": x}
    inputs = [given.get(arg.name, run(name, x)) for arg in registry.op_def(f"{name}Grad").inputs]
    slope = (run(name, x + 1e-6) - run(name, x - 1e-6)) / 2e-6
    assert_allclose(run(f"{name}Grad", *inputs), 3 * slope, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "inputs", "cause"),
    [
        ("AddV2", [[1, 2], [1, 2, 3]], "do not broadcast"),
        ("Div", [1, 0], "divided by zero"),
        ("FloorDiv", [1, [1, 0]], "divided by zero"),
        ("FloorMod", [1, 0], "divided by zero"),
        ("Pow", [2, -1], "negative power"),
        ("ReluGrad", [[1.0], [1.0, 2.0]], "must be equal"),
        ("AddN", [([1], [1, 2])], "must be equal"),
        ("Select", [[[True, False]], [[1], [2]], [[1], [2]]], "SelectV2"),
        ("ClipByValue", [[1, 2], [0], 3], "must be equal"),
        ("BiasAdd", [np.ones((1, 3, 2, 2)), np.ones(3)], 'set data_format="NCHW"'),
    ],
)
def test_bad_input(name, inputs, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        run(name, *inputs)


def test_equality_can_accept_any_shapes():
    lenient = {"incompatible_shape_error": False}
    assert_same(run("Equal", [1, 2], [1, 2, 3], **lenient), False)
    assert_same(run("NotEqual", [1, 2], [1, 2, 3], **lenient), True)
    assert infer("Equal", unknown([None]), unknown([3]), **lenient).shape.rank is None
    assert infer("Equal", unknown([None]), unknown([]), **lenient).shape == [None]


def test_bias_follows_the_data_format():
    x = np.zeros((2, 2, 3))
    added = run("BiasAdd", x, np.array([1.0, 2]), data_format="NCHW")
    assert_same(added, [[[1, 1, 1], [2, 2, 2]]] * 2)
    assert_same(run("BiasAddGrad", added, data_format="NCHW"), [6, 12])
    assert_same(run("BiasAddGrad", added), [6, 6, 6])
    assert infer("BiasAdd", unknown([None, None]), unknown([4])).shape == [None, 4]


def test_casts():
    assert_same(run("Cast", [-1.9, 1.9], DstT=dtypes.int32), [-1, 1])
    assert_same(run("Cast", [0.0, NAN], DstT=dtypes.bool_), [False, True])
    assert_same(run("Cast", [257, -1], DstT=dtypes.uint8), [1, 255])
    assert_same(run("Cast", 1 + 2j, DstT=dtypes.float32), 1)
    assert run("Cast", 1.9999, DstT=dtypes.bfloat16) == 2
    assert run("Cast", 1.9999, DstT=dtypes.bfloat16, Truncate=True) == 2 - 2**-7
    with pytest.raises(UnimplementedError, match="StringToNumber"):
        run("Cast", b"1", DstT=dtypes.int32)


def test_partly_known_shapes_pass_through_arithmetic():
    dims = Known.of_ints(dtypes.int32, [None, 7, 9])
    assert infer("Mul", dims, 2).ints() == [None, 14, 18]
    assert infer("Sub", [1, 1, 1], dims).ints() == [None, -6, -8]
    assert infer("FloorDiv", dims, [2, 0, 2]).ints() == [None, None, 4]
    assert infer("AddV2", dims, unknown([], dtypes.int32)).ints() == [None] * 3
    assert infer("AddV2", dims, [[1], [2]]).partial is None
    wide = infer("Cast", dims, DstT=dtypes.int64)
    assert (wide.dtype, wide.ints()) == (dtypes.int64, [None, 7, 9])
    assert infer("Cast", dims, DstT=dtypes.float32).partial is None


def test_check_numerics_names_what_it_found():
    assert_same(run("CheckNumerics", [1.0], message="loss"), [1])
    with pytest.raises(InvalidArgumentError, match="loss : Tensor had Inf and NaN"):
        run("CheckNumerics", [NAN, -INF], message="loss")
    with pytest.raises(InvalidArgumentError, match="had -Inf values"):
        run("CheckNumericsV2", [-INF], message="loss")


def test_complex_log1p_keeps_a_small_real_part():
    x = np.complex64([1e-10 + 1e-12j, -1e-9])
    assert_allclose(run("Log1p", x).real, x.real, rtol=1e-6)
    assert_allclose(run("Xlog1py", np.complex64(2), x), 2 * x, rtol=1e-6)


@pytest.mark.parametrize("target", dtypes.INTEGER)
@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
def test_undefined_casts_do_not_depend_on_the_place_or_the_way(source, target):
    with np.errstate(over="ignore"):
        odd = np.array([NAN, INF, -INF, 300, -300, -1.5, 7e4, 3e9, -3e9, 1e19, 1e30], source)
    alone = np.array([run("Cast", number, DstT=target) for number in odd])
    many = np.tile(odd, 7)
    assert_same(run("Cast", many, DstT=target), np.tile(alone, 7))
    (fused,) = support.run(lambda x: [ops.Cast(ops.Neg(x), DstT=target)], -many)
    assert_same(fused, np.tile(alone, 7))
