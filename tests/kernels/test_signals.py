import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir.evaluate import evaluate_op
from graphrt.ops.media.wav import write_wav
from tests.support import assert_same, check_kernel

threads = st.integers(1, 3)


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


@given(st.integers(0, 9000), st.integers(1, 3), st.integers(-1, 9000), st.integers(-1, 4), threads)
def test_decode_wav(frames, channels, desired_samples, desired_channels, threads):
    samples = np.random.default_rng(frames).integers(-(2**15), 2**15, (frames, channels))
    contents = write_wav(samples, 8000)
    contents = contents[:12] + b"LIST\3\0\0\0abc\0" * (frames % 2) + contents[12:]

    def build(x):
        return tuple(ops.DecodeWav(x, desired_channels, desired_samples))

    check_kernel(build, np.array(contents, object), threads=threads)


def test_a_damaged_wav_is_read_as_by_the_reference():
    whole = write_wav(np.arange(12).reshape(6, 2), 8000)
    files = [whole[:size] for size in range(len(whole))]
    files += [
        whole[:at] + bytes([byte]) + whole[at + 1 :] for at in range(44) for byte in (0, 3, 255)
    ]
    with rt.Graph() as graph:
        contents = rt.placeholder(rt.string, [])
        decoded = list(ops.DecodeWav(contents))
    session = rt.Session(graph)
    for file in files:
        try:
            expected = evaluate_op(decoded[0].op, [np.array(file, object)])
        except InvalidArgumentError:
            with pytest.raises(InvalidArgumentError, match="WAV"):
                session.run(decoded, {contents: file})
        else:
            assert_same(session.run(decoded, {contents: file}), expected)
