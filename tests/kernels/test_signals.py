import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import graphrt as rt
from graphrt import ops
from graphrt.ir.context import Context
from graphrt.ir.evaluate import evaluate_op
from tests.support import assert_native, assert_same, check_kernel

shapes = st.lists(st.integers(0, 40), max_size=3).map(np.int32)
words = st.integers(0, 2**64 - 1) | st.just(2**64 - 3)
threads = st.integers(1, 3)


@given(shapes, words, words, words, threads)
def test_stateless_uniform(shape, key, low, high, threads):
    def build(*inputs):
        return ops.StatelessRandomUniformV2(*inputs, 1)

    keys, counter = np.array([key], np.uint64), np.array([low, high], np.uint64)
    check_kernel(build, shape, keys, counter, threads=threads)


@given(shapes, st.integers(1, 2**62), st.integers(-9, 9), threads)
def test_uniform_continues_its_stream(shape, seed, seed2, threads):
    with rt.Graph() as graph:
        noise = ops.RandomUniform(shape, rt.float32, seed, seed2)
    session, context = rt.Session(graph, threads=threads), Context()
    for _ in range(3):
        assert_same(session.run(noise), evaluate_op(noise.op, [shape], context))
    assert_native(session, noise, {})


@given(
    st.integers(2, 300),
    st.integers(1, 90),
    st.integers(0, 900),
    st.integers(0, 3),
    st.booleans(),
    threads,
)
def test_spectrogram(window, stride, extra, channels, is_squared, threads):
    audio = (
        np.random.default_rng(window).uniform(-1, 1, (window + extra, channels)).astype(np.float32)
    )

    def build(x):
        return ops.AudioSpectrogram(x, window, stride, is_squared)

    check_kernel(build, audio, tolerance=1e-6, threads=threads)


@given(
    st.integers(0, 60),
    st.integers(2, 300),
    st.integers(8000, 48000),
    st.integers(1, 40),
    st.floats(0, 500),
    threads,
)
def test_mfcc(frames, bins, rate, bands, lower, threads):
    powers = np.random.default_rng(bins).uniform(0, 9, (2, frames, bins)).astype(np.float32)

    def build(x, rate):
        return ops.Mfcc(x, rate, 4000, lower, bands, (bands + 1) // 2)

    check_kernel(build, powers, np.int32(rate), tolerance=1e-5, threads=threads)
