"""Every gradient rule, to the second order, against finite differences."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir import registry
from tests.autodiff.gradient_cases import all_cases
from tests.autodiff.graph_support import Built

CASES = all_cases()
FIRST_CASES = {case.op_type: case for case in reversed(CASES.values()) if case.second_order}
USES_PARTIAL_SHAPES = {"Mul", "Mean", "Prod", "BatchMatMulV2", "Einsum", "ConcatV2", "GatherV2"}
# Their rules are not derivatives, or take no float64, and have tests of their own.
BY_CONVENTION = {
    "ApproxTopK",
    "BlockLSTM",
    "BlockLSTMV2",
    "CTCLossV2",
    "FakeQuantWithMinMaxArgs",
    "FakeQuantWithMinMaxVars",
    "FakeQuantWithMinMaxVarsPerChannel",
    "GRUBlockCell",
    "ImageProjectiveTransformV2",
    "ImageProjectiveTransformV3",
    "LSTMBlockCell",
    "PreventGradient",
    "QuantizeAndDequantize",
    "QuantizeAndDequantizeV2",
    "QuantizeAndDequantizeV3",
    "QuantizeAndDequantizeV4",
    "RandomGamma",
    "RefIdentity",
    "StatelessParameterizedTruncatedNormal",
    "StatelessRandomGammaV2",
    "StatelessRandomGammaV3",
}


def test_every_rule_has_a_case():
    declarations = {name: registry.op_def(name).declaration for name in registry.op_types()}
    with_rules = {
        name
        for name, declared in declarations.items()
        if declared.gradient
        and declared.differentiable
        and declared.__module__.startswith("graphrt")
    }
    # The gradient of a decomposed op is that of its body.
    inherited = {name for name, declared in declarations.items() if declared.decompose}
    inherited |= {"XlaIf", "XlaOptimizationBarrier", "XlaSharding", "XlaWhile"}  # other names
    tested = {case.op_type for case in CASES.values()}
    assert with_rules - BY_CONVENTION - inherited == tested - inherited


@pytest.mark.parametrize("name", CASES)
def test_rule(name):
    case = CASES[name]
    built = Built(case, "static")
    assert case.op_type in {op.type for op in built.graph}
    built.check()


@pytest.mark.parametrize("name", CASES)
def test_rule_with_unknown_shapes(name):
    case = CASES[name]
    Built(case, "unknown").check()
    if case.op_type in USES_PARTIAL_SHAPES:
        Built(case, "ranks").check()


@pytest.mark.parametrize("op_type", FIRST_CASES)
def test_second_order(op_type):
    Built(FIRST_CASES[op_type], "static", second_order=True).check()


def gradients_of(build, *arrays):
    with rt.Graph() as graph:
        xs = [rt.constant(array) for array in arrays]
        grads = rt.gradients(build(*xs), xs)
    return [grad.tolist() for grad in rt.Session(graph).run(grads)]


def test_ties_and_corners_go_as_in_tensorflow():
    assert gradients_of(lambda x: ops.Max(x, 0), [1.0, 3, 3]) == [[0, 0.5, 0.5]]
    assert gradients_of(ops.Maximum, [1.0], [1.0]) == [[1], [0]]
    assert gradients_of(ops.Relu6, [0.0, 1, 6]) == [[0, 1, 0]]
    assert gradients_of(ops.Abs, [0.0]) == [[0]]
    assert gradients_of(ops.Pow, [0.0, -2], [2.0, 2]) == [[0, -4], [0, 0]]
    assert gradients_of(ops.DivNoNan, [1.0], [0.0]) == [[0], [0]]


def test_fake_quantization_passes_the_gradient_inside_its_range():
    x = [-7.0, 0.3, 7, 8]
    assert gradients_of(ops.FakeQuantWithMinMaxArgs, x) == [[0, 1, 0, 0]]
    assert gradients_of(ops.FakeQuantWithMinMaxVars, x, -1.0, 1.0) == [[0, 1, 0, 0], 1, 2]
    found = gradients_of(ops.FakeQuantWithMinMaxVarsPerChannel, [[-2.0, 0]], [-1.0] * 2, [1.0] * 2)
    assert found == [[[0, 1]], [1, 0], [0, 0]]


def test_a_ref_variable_has_a_gradient():
    with rt.Graph() as graph:
        ref = ops.VariableV2(shape=[2], dtype=rt.float32)
        initializer = ops.Assign(ref, [1.0, 2.0])
        (grad,) = rt.gradients(ops.Square(ops.RefIdentity(ref)), ref)
    session = rt.Session(graph)
    session.run(initializer)
    np.testing.assert_array_equal(session.run(grad), [2, 4])


def test_a_running_variance_has_a_second_derivative():
    def slope(x):
        variance = ops.FusedBatchNormV3(x, [1.0], [0.0], [], [], is_training=True)[2]
        return rt.gradients(variance, x)[0][0]

    (found,) = gradients_of(slope, np.float32([1, 2, 6]).reshape(3, 1, 1, 1))
    np.testing.assert_allclose(np.ravel(found), [2 / 3, -1 / 3, -1 / 3], atol=1e-6)
