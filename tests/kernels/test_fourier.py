"""Fourier transforms against NumPy's in float64."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError
from tests.support import assert_native, check_kernel, run

KINDS = ["FFT", "IFFT", "RFFT", "IRFFT"]
BOUND = 4  # in units of the dtype's epsilon, as docs/accuracy.md says


def noise(shape, dtype):
    parts = np.random.default_rng(shape).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


class Transform:
    """One Session, whose kernel is bound again for each shape."""

    def __init__(self, kind, rank, real, threads):
        spectral = np.result_type(real, np.complex64)
        self.kind, self.rank, self.dtype = kind, rank, real if kind == "RFFT" else spectral
        attrs = {"RFFT": {"Tcomplex": spectral}, "IRFFT": {"Treal": real}}.get(kind, {})
        with rt.Graph() as graph:
            self.inputs = rt.placeholder(self.dtype, None), rt.placeholder(rt.int32, [rank])
            transform = getattr(ops, kind + f"{rank}D" * (rank > 1))
            self.result = transform(*self.inputs[: 1 + bool(attrs)], **attrs)
        self.session = rt.Session(graph, threads=threads)

    def check(self, shape, extra=0):
        """`shape` ends with the lengths. A real transform crops `extra` from each axis."""
        lengths, sizes = shape[-self.rank :], list(shape)
        if self.kind == "IRFFT":
            sizes[-1] = sizes[-1] // 2 + 1
        if "R" in self.kind:
            sizes[-self.rank :] = [size + extra for size in sizes[-self.rank :]]
        x = noise(sizes, self.dtype)
        feeds = dict(zip(self.inputs, (x, lengths), strict=True))
        found = self.session.run(self.result, feeds)
        wide = x.astype(np.result_type(x, np.float64))
        exact = getattr(np.fft, f"{self.kind.lower()}n")(wide, lengths, range(-self.rank, 0))
        assert found.shape == exact.shape
        error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
        assert error <= BOUND * np.finfo(found.dtype).eps, shape
        assert_native(self.session, self.result, feeds)
        return found


@pytest.mark.parametrize("real", ["float32", "float64"])
@pytest.mark.parametrize("kind", KINDS)
def test_one_axis(kind, real):
    transform = Transform(kind, 1, real, threads=2)
    for length in [*range(1, 36), 59, 61, 67, 122, 134, 243, 400, 512, 1000, 1021, 2042, 4096]:
        transform.check((length,))
        transform.check((19, length), extra=length % 3)
    for shape in [(2, 15015), (1 << 15,), (10007,), (3, 2 * 4099), (67 * 71 * 2,), (9, 6000)]:
        transform.check(shape)


@pytest.mark.parametrize("real", ["float32", "float64"])
@pytest.mark.parametrize("kind", KINDS)
def test_several_axes(kind, real):
    planes, volumes = (Transform(kind, rank, real, threads=3) for rank in (2, 3))
    for extra in (0, 2):
        for shape in [(1, 1), (1, 6), (7, 1), (37, 3, 4), (2, 67, 33), (20, 134), (256, 130)]:
            planes.check(shape, extra)
        for shape in [(1, 1, 1), (5, 2, 3, 4), (4, 1, 9), (3, 67, 2), (32, 35, 48)]:
            volumes.check(shape, extra)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rank", "shape"), [(1, (70, 500)), (1, (2, 40_000)), (2, (2, 200, 300))])
def test_threads_change_no_bit(kind, rank, shape):
    alone, shared = (Transform(kind, rank, "float32", threads).check(shape) for threads in (1, 3))
    np.testing.assert_array_equal(alone, shared)


def test_a_signal_that_is_not_finite_spoils_no_other():
    x = noise((20, 48), "complex64")
    x[0, 5], x[17, 0] = np.nan, np.inf
    is_finite = np.isfinite(run(ops.FFT, x))
    assert is_finite.all(1).tolist() == is_finite.any(1).tolist() == np.isfinite(x).all(1).tolist()


def test_empty_and_short_inputs():
    check_kernel(lambda x: ops.RFFT(x, [8]), np.zeros((0, 3, 8), "f"))
    assert run(lambda x: ops.RFFT(x, [4]), np.zeros((1, 0), "f")).tolist() == [[0, 0, 0]]
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, None)
        y = ops.RFFT(x, [8])
    with pytest.raises(InvalidArgumentError, match="needs 8"):
        rt.Session(graph).run(y, {x: np.ones(7)})
