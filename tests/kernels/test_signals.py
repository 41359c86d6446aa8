import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrt import ops
from tests.support import check_kernel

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
