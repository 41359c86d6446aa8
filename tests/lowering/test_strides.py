"""Strides move up from 1x1 convolutions, so that the pixels which those skip are not computed."""

import pytest

import graphrt as rt
from graphrt import ops
from graphrt.lowering.primitives import Window
from tests.lowering.fusing import check_lowered, normal, per_channel, weights


def conv(x, taps, stride=1, padding="SAME"):
    y = ops.Conv2D(x, weights(taps, taps, 6, 6), strides=[1, stride, stride, 1], padding=padding)
    return ops.BiasAdd(y, per_channel(y))


def block(x, taps):
    return ops.Relu(conv(ops.Relu(conv(x, taps)), 1) + x)


def largest_result(build, shape):
    """The most rows that a convolution computes."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, shape)
        outputs = build(x)
    primitives = [step.primitive for step in rt.Session(graph).plan(outputs, [x]).steps]
    return max(window.result[1] for window in primitives if isinstance(window, Window))


@pytest.mark.parametrize(("side", "taps", "stride"), [(8, 3, 2), (9, 3, 2), (10, 2, 3), (7, 1, 2)])
def test_a_block_computes_only_the_pixels_that_are_read(side, taps, stride):
    def build(x):
        y = block(x, taps)
        return conv(y, 1, stride), ops.Tanh(conv(y, 1, stride, "VALID"))

    check_lowered(build, normal(2, side, side + 1, 6))
    assert largest_result(build, (None, side, side + 1, 6)) == -(-side // stride)


@pytest.mark.parametrize("other", [lambda y: y, lambda y: conv(y, 3, 2), lambda y: conv(y, 1, 3)])
def test_pixels_that_others_read_are_computed(other):
    def build(x):
        y = block(x, 3)
        return conv(y, 1, 2), other(y)

    check_lowered(build, normal(2, 8, 8, 6))
    assert largest_result(build, (2, 8, 8, 6)) == 8


def test_a_result_that_waits_for_a_convolution_which_it_reads_lets_it_fuse():
    def build(x):
        y = ops.Conv2D(x, weights(3, 3, 6, 6), strides=[1, 1, 1, 1], padding="SAME")
        result = ops.Identity(conv(ops.Relu(y + per_channel(y)), 3))
        result.op.add_control_input(y.op)
        return result

    check_lowered(build, normal(1, 5, 5, 6), steps=2)
