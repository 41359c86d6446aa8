import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError
from tests.lowering.fusing import check_lowered, normal
from tests.support import assert_same, reference, run


def waves(*shape):
    return normal(*shape, 2).view(np.complex64)[..., 0]


def bands(bins, count):
    distances = np.arange(bins)[:, None] - np.linspace(0, bins + 9, count)
    return np.maximum(3 - abs(distances), 0).astype("f")


def padded(x, *amounts):
    return ops.Pad(
        x, [[0, 0]] * (x.shape.rank - len(amounts)) + [[0, amount] for amount in amounts]
    )


def stft(rows, indices, sizes, length):
    frames = ops.Reshape(ops.GatherV2(rows, indices, -2), sizes)
    size = frames.shape[-1]
    return ops.RFFT(padded(frames * normal(size), length - size), [length])


@pytest.mark.parametrize(("frames", "length"), [(45, 64), (3, 51), (1, 4096), (2, 4099)])
@pytest.mark.parametrize("finish", [lambda z: z, ops.Real, lambda z: ops.Square(ops.ComplexAbs(z))])
def test_a_short_time_transform_is_one_kernel(frames, length, finish):
    indices = 2 * np.arange(frames)[:, None] + np.arange(5)

    def build(x):
        return finish(stft(x, indices, [2, frames, 35], length))

    check_lowered(build, normal(2, 2 * frames + 4, 7), steps=1)


def test_frames_that_start_where_a_feed_says():
    with rt.Graph() as graph:
        x, starts = rt.placeholder(rt.float32, [None, 4]), rt.placeholder(rt.int64, [None, 1])
        y = stft(x, starts + np.arange(3)[None], [-1, 12], 16)
    session = rt.Session(graph)
    assert [step.kind for step in session.plan(y, [x, starts]).steps].count("native") == 1
    feeds = {x: normal(9, 4), starts: np.int64([[6], [0], [3]])}
    assert_same(session.run(y, feeds), reference(y, feeds), 1e-5)
    for start in (-1, 7):
        with pytest.raises(InvalidArgumentError, match="GatherV2"):
            session.run(y, feeds | {starts: [[0], [start]]})


def test_rows_out_of_order_are_gathered_first():
    check_lowered(lambda x: stft(x, [[0, 2], [1, 2]], [2, 8], 8), normal(3, 4), steps=3)


@pytest.mark.parametrize("columns", [13, 90])
@pytest.mark.parametrize("flattens", [False, True])
def test_a_filterbank_is_taken_in(columns, flattens):
    def build(x):
        sizes = ops.ComplexAbs(ops.RFFT(x, [128]))
        sizes = ops.Reshape(sizes, [-1, 65]) if flattens else sizes
        return ops.BatchMatMulV2(sizes, bands(65, columns))

    x = normal(3, 7, 128)
    check_lowered(build, x, steps=1)
    x[1, 2, 3] = np.nan
    check_lowered(build, x)


def test_a_dense_matrix_and_a_shared_spectrum_stay_apart():
    check_lowered(
        lambda x: ops.ComplexAbs(ops.RFFT(x, [16])) @ normal(9, 5), normal(4, 16), steps=2
    )
    check_lowered(lambda x: [z := ops.RFFT(x, [16]), ops.ComplexAbs(z)], normal(4, 16), steps=2)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_magnitudes_stay_in_range(scale):
    found = run(lambda x: ops.ComplexAbs(ops.RFFT(x, [4])), np.float32([3, -4, 0, 0]) * scale)
    np.testing.assert_allclose(found, np.array([1, 5, 7]) * scale, 1e-6)


@pytest.mark.parametrize(("suffix", "amounts"), [("", [2000]), ("2D", [3, 20]), ("3D", [2, 5, 1])])
def test_padding_casts_and_parts(suffix, amounts):
    fft, ifft, rfft, irfft = (
        getattr(ops, kind + suffix) for kind in ("FFT", "IFFT", "RFFT", "IRFFT")
    )
    x, z = normal(2, 3, 6, 19), waves(2, 3, 6, 19)
    lengths = np.add(x.shape[-len(amounts) :], amounts, dtype=np.int32)
    check_lowered(lambda x: rfft(padded(x, *amounts), lengths), x, steps=1)
    check_lowered(lambda z: irfft(padded(z, *amounts), lengths), z, steps=1)
    check_lowered(lambda z: ops.Real(ifft(padded(z, *amounts))), z, steps=1)
    check_lowered(
        lambda x: ops.ComplexAbs(fft(ops.Cast(padded(x, *amounts), rt.complex64))), x, steps=1
    )
    check_lowered(lambda x: rfft(ops.Pad(x, [[1, 0]] * 4), lengths * 0 + 2), x, steps=2)


@pytest.mark.parametrize("adjoint", [False, True])
def test_complex_products_are_real_ones(adjoint):
    a, b = waves(2, 5, 5), waves(5, 5)
    check_lowered(lambda a, b: ops.BatchMatMulV2(a, b, adjoint, not adjoint), a, b, steps=9)
    check_lowered(lambda a: ops.BatchMatMulV2(a, b, adj_y=adjoint), a, steps=7)
    check_lowered(lambda a, b: ops.Einsum([a, b], "bij,ij->jb"), a, b)
    check_lowered(lambda a: ops.Einsum([a, waves(5, 3, 5)], "bix,iox->box"), a, steps=9)


def test_complex_sums_and_transposes():
    z = waves(3, 4, 5)
    check_lowered(lambda z: ops.Sum(z, [0, -1]), z, steps=3)
    check_lowered(lambda z: ops.Mean(z, 1, keep_dims=True), z, steps=3)
    check_lowered(lambda z: ops.ConjugateTranspose(z, [2, 0, 1]), z, steps=2)
