import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.cli.guessing import likely_inputs, likely_outputs
from graphrt.formats.models import read_model


def outputs(graph):
    return [tensor.name for tensor in likely_outputs(graph)]


def test_stray_constants_initializers_and_summaries_are_not_outputs():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 2], name="x")
        y = ops.Tanh(x * rt.Variable(np.ones(2, np.float32)), name="y")
        ops.ScalarSummary("mean", ops.Mean(y, [0, 1]))
        ops.Neg(rt.constant(1.0))
        rt.constant("version 3")
        rt.placeholder(rt.bool, [], name="unused")
    assert outputs(graph) == ["y:0"]


def test_a_prediction_is_found_under_its_loss():
    with rt.Graph() as graph:
        x, labels = (rt.placeholder(rt.float32, [None, 2]) for _ in range(2))
        weights = ops.VarHandleOp(dtype=rt.float32, shape=[2])
        guess = ops.Tanh(x * ops.ReadVariableOp(weights, rt.float32), name="guess")
        error = ops.Sub(guess, labels)
        ops.Mean(ops.Square(error), [0, 1])
        slope = ops.Mean(error, 0, name="gradients/slope")
        ops.ResourceApplyGradientDescent(weights, 0.1, slope)
    assert outputs(graph) == ["guess:0"]


def test_a_telling_name_and_then_depth_come_first():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2])
        ops.Neg(x, name="shallow")
        ops.Sin(ops.Cos(x), name="deep")
        ops.Softmax(x, name="probabilities")
    assert outputs(graph) == ["probabilities:0", "deep:0", "shallow:0"]


def test_a_loop_gives_its_result_before_its_counter():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [2])
        counter, result = rt.while_loop(lambda i, v: i < 3, lambda i, v: [i + 1, v * x], [0, x])
    assert outputs(graph) == [result.name, counter.name]


def test_constants_serve_when_there_is_nothing_else():
    with rt.Graph() as graph:
        rt.constant(1, name="one")
    assert (outputs(graph), outputs(rt.Graph())) == (["one:0"], [])


def test_a_saver_gives_neither_inputs_nor_outputs(tensorflow_files):
    graph = read_model(tensorflow_files / "partitioned" / "model.meta").graph
    found = likely_inputs(graph) + likely_outputs(graph)
    assert found and not [tensor for tensor in found if tensor.name.startswith("save")]
