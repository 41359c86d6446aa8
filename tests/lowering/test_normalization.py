"""Spelled-out normalizations and activations are recognized, and their near misses are not."""

import math

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.lowering.activations import match_activation
from tests.support import assert_native, assert_same, reference

WIDTH = 37
GAMMA, BETA = np.random.default_rng(0).normal(1, 0.5, (2, WIDTH)).astype(np.float32)


def mean(x, axes=-1):
    return ops.Mean(x, axes, keep_dims=True)


def variance(x, center, axes=-1):
    return mean(ops.SquaredDifference(x, ops.StopGradient(center)), axes)


def keras(x):
    center = mean(x)
    shifted = x - ops.StopGradient(center)
    spread = ops.Maximum(mean(ops.Square(shifted)) - ops.Square(mean(shifted)), 0.0)
    return (x - center) * (ops.Rsqrt(spread + 1e-3) * GAMMA) + BETA


def bert(x):
    center = mean(x)
    inverse = ops.Rsqrt(variance(x, center) + 1e-12) * GAMMA
    return x * inverse + (BETA - center * inverse)


def with_division(x):
    deviation = x - mean(x)
    return deviation / ops.Sqrt(mean(ops.Pow(deviation, 2.0)) + 1e-5) * GAMMA + BETA


def plain(x, first=-1, second=-1, gamma=GAMMA):
    return (x - mean(x, first)) * ops.Rsqrt(variance(x, mean(x, first), second) + 0.1) * gamma


def softmax(x, axis=-1):
    powers = ops.Exp(x - ops.Max(x, -1, keep_dims=True))
    return powers / ops.Sum(powers, axis, keep_dims=True)


def count_kernels(build, offset=1.0, tolerance=1e-5):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, WIDTH, WIDTH])
        y = build(x)
    feeds = {x: np.random.default_rng(1).normal(offset, 2, (3, WIDTH, WIDTH)).astype(np.float32)}
    session = rt.Session(graph)
    assert_same(session.run(y, feeds), reference(y, feeds), tolerance)
    assert_native(session, y, feeds)
    return sum(step.kind == "native" for step in session.plan(y, [x]).steps)


@pytest.mark.parametrize(
    "build",
    [
        keras,
        bert,
        with_division,
        plain,
        lambda x: plain(x, [1, 2], [-1, -2]),
        lambda x: x * ops.Rsqrt(mean(x * x) + 1e-6) * GAMMA,
        softmax,
    ],
)
def test_each_spelling_is_one_kernel(build):
    assert count_kernels(build) == 1


@pytest.mark.parametrize(("scale", "is_fused"), [(1.0, True), (2.0, False)])
def test_layer_norm_as_a_batch_norm(scale, is_fused):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [1, None, WIDTH, 1])
        rows, nothing = ops.Shape(x)[1:2], np.float32([])
        vectors = ops.Fill(rows, scale), ops.Fill(rows, 0.0), nothing, nothing
        y = ops.FusedBatchNormV3(x, *vectors, data_format="NCHW", epsilon=0.1)[0]
    feeds = {x: np.random.default_rng(1).normal(1, 2, (1, 5, WIDTH, 1)).astype(np.float32)}
    session = rt.Session(graph)
    assert_same(session.run(y, feeds), reference(y, feeds), 1e-5)
    assert any("layer_norm" in step.label for step in session.plan(y, [x]).steps) == is_fused


def test_layer_norm_far_from_zero():
    assert count_kernels(keras, offset=1000.0, tolerance=2e-4) == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda x: plain(x, 1, 1),
        lambda x: plain(x, -1, 1),
        lambda x: plain(x, gamma=GAMMA[:, None]),
        lambda x: plain(x) + 1e4 - 1e4,
        lambda x: (x - mean(x)) * ops.Rsqrt(mean(x * x) + 0.1),
        lambda x: (x + mean(x)) * ops.Rsqrt(variance(x, mean(x)) + 0.1),
        lambda x: (x - mean(x)) * ops.Sqrt(variance(x, mean(x)) + 0.1),
        lambda x: (x - mean(x)) / (ops.Sqrt(variance(x, mean(x))) + 0.1),
        lambda x: [plain(x), mean(x)],
        lambda x: softmax(x, 1),
    ],
)
def test_near_misses_keep_their_answers(build):
    assert count_kernels(build, tolerance=1e-3) > 1


def inside_tanh(x, cubic=0.044715):
    return math.sqrt(2 / math.pi) * (x + cubic * ops.Pow(x, 3.0))


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("gelu", lambda x: x * (1.0 + ops.Erf(x / 2**0.5)) * 0.5),
        ("gelu", lambda x: x * (0.5 + 0.5 * ops.Erf(x * 0.70710678))),
        ("gelu", lambda x: 0.5 * x * ops.Erfc(-x * 0.70710678)),
        ("gelu_tanh", lambda x: 0.5 * x * (1.0 + ops.Tanh(inside_tanh(x)))),
        (
            "gelu_tanh",
            lambda x: x * 0.5 * (ops.Tanh(x * 0.7978845608 * (1.0 + 0.044715 * x * x)) + 1.0),
        ),
        ("swish", lambda x: ops.Sigmoid(x) * x),
        (None, lambda x: x * (1.0 + ops.Erf(x * 0.7071)) * 0.5),
        (None, lambda x: x * (1.0 - ops.Erf(x / 2**0.5)) * 0.5),
        (None, lambda x: 0.5 * x * (1.0 + ops.Tanh(inside_tanh(x, 0.0447)))),
        (None, lambda x: x * ops.Sigmoid(1.702 * x)),
        (None, lambda x: x * np.ones((1, 1), np.float32) * ops.Sigmoid(x)),
    ],
)
def test_activations(name, build):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [5])
        y = build(x)
    found = match_activation(x)
    assert (found and found.name) == name
    if found:
        assert found.output is y
        assert set(found.ops) == {op for op in graph if op.inputs}
