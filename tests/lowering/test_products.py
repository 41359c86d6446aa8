"""Epilogues are fused into products and convolutions, and keep the answer."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.lowering.fusing import TOLERANCE, check_lowered, normal, per_channel, weights
from tests.support import assert_same, reference

UNIT = {"strides": [1, 1, 1, 1], "padding": "SAME"}


# Each keeps the shape of its input, which can then serve as the residual.
PRODUCTS = {
    "matmul": ((19, 37), lambda x: x @ weights(37, 37)),
    "deep matmul": ((7, 1100), lambda x: x @ weights(1100, 1100)),
    "dot products": ((1, 9, 40, 2), lambda x: ops.Conv2D(x, weights(1, 33, 2, 2), **UNIT)),
    "stencil": ((1, 5, 150, 1), lambda x: ops.Conv2D(x, weights(3, 3, 1, 1), **UNIT)),
    "fed operands": ((2, 20, 20), lambda x: ops.BatchMatMulV2(x, x, adj_x=True)),
    "einsum": ((2, 5, 24), lambda x: ops.Einsum([x, weights(24, 24)], equation="abc,dc->abd")),
    "convolution": ((2, 9, 7, 20), lambda x: ops.Conv2D(x, weights(2, 3, 20, 20), **UNIT)),
    "groups": ((1, 9, 7, 20), lambda x: ops.Conv2D(x, weights(2, 3, 10, 20), **UNIT)),
    "winograd": ((1, 18, 15, 67), lambda x: ops.Conv2D(x, weights(3, 3, 67, 67), **UNIT)),
    "depthwise": (
        (2, 6, 17, 20),
        lambda x: ops.DepthwiseConv2dNative(x, weights(3, 3, 20, 1), **UNIT),
    ),
    "transposed": (
        (1, 6, 7, 12),
        lambda x: ops.Conv2DBackpropInput([1, 6, 7, 12], weights(3, 3, 12, 12), x, **UNIT),
    ),
}

ACTIVATIONS = {
    "relu": ops.Relu,
    "relu6 and relu": lambda y: ops.Relu(ops.Relu6(y)),
    "bounds": lambda y: ops.Minimum(ops.Maximum(y, -0.5), 0.25),
    "crossed bounds": lambda y: ops.Minimum(ops.Relu(y), -1.0),
    "clip": lambda y: ops.ClipByValue(y, -1.0, 0.5),
    "leaky": lambda y: ops.LeakyRelu(y, alpha=0.3),
    "leaky by maximum": lambda y: ops.Maximum(0.1 * y, y),
    "prelu by abs": lambda y: ops.Relu(y) + per_channel(y) * (y - ops.Abs(y)) * 0.5,
    "prelu by select": lambda y: ops.Select(y > 0.0, y, per_channel(y) * y),
    "prelu by two relus": lambda y: ops.Relu(y) + per_channel(y) * ops.Relu(-y),
    "prelu by minimum": lambda y: ops.Maximum(y, 0.0) + per_channel(y) * ops.Minimum(y, 0.0),
    "sigmoid": ops.Sigmoid,
    "tanh": ops.Tanh,
    "swish": lambda y: y * ops.Sigmoid(y),
    "gelu": lambda y: y * (1.0 + ops.Erf(y / 2**0.5)) * 0.5,
    "gelu by erfc": lambda y: 0.5 * y * ops.Erfc(-y * 0.5**0.5),
}


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("activation", ["relu6 and relu", "prelu by select", "swish"])
def test_each_kernel_takes_a_whole_epilogue(product, activation):
    shape, multiply = PRODUCTS[product]

    def build(x, residual):
        y = ops.BiasAdd(multiply(x), per_channel(x)) + residual
        return ACTIVATIONS[activation](y) + x

    check_lowered(build, normal(*shape), -2 * normal(*shape)[..., ::-1], steps=1)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_fused_and_keep_nan(activation):
    x = 3 * normal(9, 20)
    x[4, 5] = np.nan
    check_lowered(lambda x: ACTIVATIONS[activation](x @ weights(20, 27)), x, steps=1)


@pytest.mark.parametrize(
    "after",
    [
        lambda y: ops.Select(y > 0.0, y, ops.ZerosLike(y)),
        lambda y: ops.Select(y > 1.0, y, 0.5 * y),
        lambda y: 2.0 * ops.Relu(y) - ops.Relu(-y),
        lambda y: y * (1.0 + ops.Erf(y * 0.7)) * 0.5,
        lambda y: y * ops.Sigmoid(2.0 * y),
        lambda y: y + rt.constant(normal(9, 1)),
        lambda y: y + rt.constant(normal(2, 1, 9)),
        lambda y: y + y,
        lambda y: [y, ops.Relu(y)],
        lambda y: [gate := ops.Sigmoid(y), y * gate],
        lambda y: ops.Reshape(y, [27, 3]) + rt.constant(normal(3)),
    ],
)
def test_what_only_resembles_an_epilogue(after):
    x = normal(9, 20)
    x[4, 5] = np.nan
    check_lowered(lambda x: after(x @ weights(20, 9)), x)


@pytest.mark.parametrize("product", PRODUCTS)
def test_a_residual_that_is_also_the_operand_is_not_overwritten(product):
    shape, multiply = PRODUCTS[product]

    def build(x):
        inner = ops.Sin(x)
        return ops.Cos(multiply(inner) + inner)

    check_lowered(build, normal(*shape))


def test_a_bias_is_fused_through_a_reshape():
    def build(x):
        return ops.Relu(ops.Reshape(x @ weights(8, 12), [2, -1, 3, 4]) + weights(3, 4))

    check_lowered(build, normal(10, 8), steps=1)


def test_a_bias_is_fused_through_a_squeeze():
    def build(x):
        y = ops.Squeeze(ops.Conv2D(x, weights(1, 3, 4, 5), **UNIT), squeeze_dims=[-3])
        return ops.BiasAdd(y, per_channel(y))

    check_lowered(build, normal(2, 1, 9, 4), steps=1)


def test_a_residual_may_turn_out_to_broadcast():
    with rt.Graph() as graph:
        x, residual = (rt.placeholder(np.float32, [None, 8]) for _ in range(2))
        y = x @ weights(8, 8) + residual
    feeds = {x: normal(5, 8), residual: normal(1, 8)}
    assert_same(rt.Session(graph).run(y, feeds), reference(y, feeds), TOLERANCE)


@pytest.mark.parametrize("seed", range(18))
def test_a_depthwise_convolution_takes_in_its_neighbours(seed):
    rng = np.random.default_rng(seed)
    has_expansion, has_projection = seed % 3 != 1, seed % 3 != 2
    images, height, width = 1 + seed % 2, rng.integers(40, 60), rng.integers(40, 130)
    channels = 200_000 // (images * height * width) + 1
    taps, stride, dilation = [(3, 1, 1), (3, 2, 1), (5, 1, 2), (2, 3, 1)][seed % 4]
    window = {
        "strides": [1, stride, stride, 1],
        "dilations": [1, dilation, 1, 1],
        "padding": "VALID" if seed % 5 == 0 else "SAME",
    }

    def build(x):
        y = x
        if has_expansion:
            y = ops.Conv2D(y, weights(1, 1, 5, channels), **UNIT)
            y = ops.Relu6(y + per_channel(y))
        y = ops.DepthwiseConv2dNative(y, weights(taps, taps, channels, 1), **window)
        y = ops.LeakyRelu(y + per_channel(y))
        if has_projection:
            y = ops.Conv2D(y, weights(1, 1, channels, 5), **UNIT)
        return y + x if y.shape == x.shape else y

    x = normal(images, height, width, 5 if has_expansion else channels)
    check_lowered(build, x, steps=1, threads=[1, 2, 2, 3, 8][seed % 5])
