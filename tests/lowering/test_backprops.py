"""The forms that lowering gives the nodes of a backward pass."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.lowering.fusing import TOLERANCE, check_lowered, normal
from tests.support import check_kernel, placeholders_for

GEOMETRIES = [
    {"strides": [1, 1, 1, 1], "padding": "SAME"},
    {"strides": [1, 1, 1, 1], "padding": "VALID", "dilations": [1, 2, 1, 1]},
    {"strides": [1, 1, 1, 1], "padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 1, 4, 0, 0]},
    {"strides": [1, 2, 3, 1], "padding": "SAME"},
]


def planned_types(build, *arrays):
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays)
        outputs = build(*inputs)
    planned = rt.Session(graph).plan(outputs, inputs).graph
    bodies = [planned, *(function.graph for function in planned.functions.values())]
    return {op.type for body in bodies for op in body}


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize(
    ("op_type", "channels", "weights"),
    [
        ("Conv2D", 19, (3, 4, 1, 19)),
        ("Conv2D", 5, (2, 3, 1, 10)),
        ("Conv2D", 12, (3, 2, 4, 6)),
        ("DepthwiseConv2dNative", 83, (3, 4, 83, 1)),
        ("DepthwiseConv2dNative", 3, (3, 3, 3, 2)),
    ],
)
def test_grouped_backprops(op_type, channels, weights, geometry):
    def build(image, weights):
        y = getattr(ops, op_type)(image, weights, **geometry)
        return rt.gradients(y, [image, weights], [normal(*y.shape)])

    check_kernel(
        build, normal(2, 7, 9, channels), normal(*weights), tolerance=TOLERANCE, static=True
    )


def test_a_group_for_each_channel_takes_the_depthwise_kernels():
    def build(image, weights):
        y = ops.Conv2D(image, weights, **GEOMETRIES[0])
        return rt.gradients(ops.Square(y), [image, weights])

    types = planned_types(build, normal(2, 7, 9, 8), normal(3, 3, 1, 8))
    assert not {"Conv2DBackpropInput", "Conv2DBackpropFilter"} & types


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("paddings", [[[0, 0], [1, 1], [2, 3]], [[1, 0], [0, 2], [0, 0]]])
def test_the_gradient_of_a_mirrored_border(mode, dtype, paddings):
    x = normal(3, 5, 9).astype(dtype)
    check_kernel(lambda x: ops.MirrorPadGrad(x, paddings, mode), x, static=True)


def test_a_broadcast_is_read_in_place():
    def build(x, row, column):
        rows, columns = ops.BroadcastTo(row, x.shape.dims), ops.BroadcastTo(column, x.shape.dims)
        return ops.AddN([rows, columns, x / rows])

    check_lowered(build, normal(5, 33), normal(33), normal(5, 1))
    assert "BroadcastTo" not in planned_types(build, normal(5, 33), normal(33), normal(5, 1))


def test_a_broadcast_that_gives_the_shape_stays():
    check_lowered(lambda x: ops.BroadcastTo(x, [4, 3]) * x, normal(3), steps=2)


def test_the_gradient_of_upsampling_is_native():
    def build(x):
        return rt.gradients(ops.Square(ops.Tile(x, [1, 1, 2, 1, 3])), x)

    check_kernel(build, normal(2, 3, 1, 4, 5), tolerance=TOLERANCE, static=True)


def test_weights_get_their_gradients_while_their_layers_are_at_hand():
    weights, sgd = [rt.Variable(normal(8, 8)) for _ in range(24)], rt.train.SGD()

    @rt.function
    def step(x):
        with rt.GradientTape() as tape:
            for layer in weights:
                x = ops.Tanh(x @ layer)
        sgd.apply(tape.gradient(x, weights), weights)

    x = normal(4096, 8)
    session, inputs, _, node, *_ = step.get_concrete_function(x).as_signature()
    session.run(node, {inputs[0]: x})
    assert session.plan(node, inputs).arena_bytes < 1.5 * len(weights) * x.nbytes
