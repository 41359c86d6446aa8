"""The arguments, results and errors of `gradients` and `custom_gradient`."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError, NotFoundError
from graphrt.ir.declare import op
from graphrt.ir.dtypes import DType


@pytest.fixture
def x():
    with rt.Graph():
        yield rt.constant([1.0, 2.0], name="x")


def values(tensors, *variables):
    session = rt.Session(getattr(tensors[0], "values", tensors[0]).graph)
    session.run([variable.initializer for variable in variables])
    return [value.tolist() for value in session.run(tensors)]


def test_targets_add_up_under_their_weights(x):
    assert values(rt.gradients([x * x, x, x], x, [[1.0, 10.0], None, x])) == [[4, 43]]


def test_intermediates_and_stops(x):
    double = x * 2.0
    y = double * x
    assert values(rt.gradients(y, [double, x, double])) == [[1, 2], [4, 8], [1, 2]]
    assert values(rt.gradients(y, [double, x], stop_gradients=double)) == [[1, 2], [2, 4]]
    assert values(rt.gradients(ops.StopGradient(double) * x, x)) == [[2, 4]]


def test_unconnected_sources(x):
    count, variable = rt.constant(2), rt.Variable([3.0])
    y = ops.Floor(x) * ops.Cast(count, DstT=rt.float32)
    assert rt.gradients(y, [x, count, variable]) == [None] * 3
    zeros = rt.gradients(y, [x, variable], unconnected_gradients="zero")
    assert values(zeros, variable) == [[0, 0], [0]]


def test_gathers_give_slices_that_serve_as_tensors(x):
    table = rt.Variable(np.zeros((4, 2), np.float32))
    rows = ops.ResourceGather(table, [3, 1], rt.float32), ops.Gather(table, np.int64([3]))
    (grad,) = rt.gradients([row * x for row in rows], table)
    assert isinstance(grad, rt.IndexedSlices)
    assert grad.shape == [4, 2]
    indices, dense, doubled = values([grad.indices, grad, grad * 2.0], table)
    assert sorted(indices) == [1, 3, 3]
    assert dense == [[0, 0], [1, 2], [0, 0], [2, 4]]
    assert doubled[3] == [4, 8]
    assert values([table.assign_sub(grad)], table)[0][1] == [-1, -2]


def test_known_shapes_leave_no_shape_arithmetic(x):
    batch, bias = rt.placeholder(rt.float32, [None, 2]), rt.constant([[1.0, 1.0]])
    rt.gradients(ops.Relu(batch * x + bias), [batch, x, bias], ops.OnesLike(batch))
    assert not {"Shape", "BroadcastGradientArgs"} & {node.type for node in x.graph}


def test_a_deep_graph(x):
    y = x
    for _ in range(1500):
        y = -y
    assert values(rt.gradients(y, x)) == [[1, 1]]


def test_an_op_without_a_gradient_is_named_only_where_it_matters(x):
    shuffled = ops.RandomShuffle(x, name="mix")
    y = shuffled * shuffled
    count = x.graph.node_count
    with pytest.raises(NotFoundError, match=r"'mix'.*'RandomShuffle' has no gradient"):
        rt.gradients(y, x)
    assert x.graph.node_count == count
    assert rt.gradients(y, shuffled)[0] is not None


def test_bad_arguments(x):
    with rt.Graph():
        foreign = rt.constant(1.0)
    for arguments, message in [
        ((x, "x:0"), "no tensor or variable"),
        (([], x), "at least one y"),
        ((x, foreign), "one graph"),
        (([x], x, [x, x]), "1 ys and 2 grad_ys"),
        (([x], x, [[1.0, 2.0, 3.0]]), "dtype and shape of its y"),
        ((ops.Complex(x, x), x), "not real"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            rt.gradients(*arguments)


@op("CubeForGradientTest", inputs="x: T", outputs="y: T")
class Cube:
    T: DType

    def evaluate(self, xp, x):
        return x**3

    def gradient(self, forward, grad):
        return grad * 3 * ops.Square(forward.inputs[0])


def test_a_declared_op_brings_its_rule(x):
    first = rt.gradients(ops.CubeForGradientTest(x), x)
    assert values(first + rt.gradients(first, x)) == [[3, 12], [6, 12]]


def test_a_custom_gradient_replaces_what_is_inside(x):
    @rt.custom_gradient
    def rounded(a, b, *, scale):
        return {"y": ops.Round(a * b), "z": ops.RandomShuffle(b)}, lambda dy, dz: (
            dy * scale + dz,
            None,
        )

    other = rt.constant([0.4, 0.4])
    results = rounded(x, other, scale=5.0)
    by_x, by_other = rt.gradients(results["y"], [x, other])
    assert by_other is None
    assert values([results["y"], by_x]) == [[0, 1], [5, 5]]


def test_a_custom_gradient_of_variables(x):
    weight = rt.Variable([3.0, 4.0])

    @rt.custom_gradient
    def scaled(a):
        return a * weight, lambda grad, variables: (grad * variables[0], [grad * a * 10.0])

    assert values(rt.gradients(scaled(x), [x, weight]), weight) == [[3, 4], [10, 20]]


def test_faulty_custom_gradients(x):
    weight = rt.Variable(1.0)
    for function, message in [
        (lambda a: a, "its results and a function"),
        (lambda a: (a, lambda grad: (grad, grad)), "returns 2 gradients"),
        (lambda a: (a * weight, lambda grad: grad), "does not take `variables`"),
        (lambda a: (a, lambda grad: grad[:1]), r"its gradient is float32\[1\]"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            rt.gradients(rt.custom_gradient(function)(x), x)
