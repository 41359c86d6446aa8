"""Cases for Fourier transforms, complex arithmetic and audio."""

import numpy as np

import graphrt as rt
from graphrt.ops.media.wav import write_wav
from tools.fuzz.kernels.draws import chance, ints, number, pick, positive, shape, small
from tools.fuzz.kernels.nodes import Case, Leaf, Node, fixed

_TOLERANCE = 1e-4
_PRECISIONS = [(rt.float32, rt.complex64), (rt.float64, rt.complex128)]


def _numbers(rng, dims, dtype):
    imag = 1j * small(rng, dims) if dtype.is_complex else 0
    return np.asarray(small(rng, dims) + imag, dtype.numpy)


def transform(rng):
    kind, rank = pick(rng, "FFT", "IFFT", "RFFT", "IRFFT"), pick(rng, 1, 1, 2, 3)
    (real, spectral), dims = pick(rng, *_PRECISIONS), shape(rng, rank, rank + 1, 1)
    x, attrs, lengths = _numbers(rng, dims, real if kind == "RFFT" else spectral), {}, []
    if chance(rng):
        amounts = [[0, number(rng, 0, 5) * (axis >= len(dims) - rank)] for axis in range(len(dims))]
        x, dims = Node("Pad", Leaf(x, "rank"), fixed(amounts)), np.add(dims, np.sum(amounts, 1))
    if "R" in kind:
        lengths = [np.int32([pick(rng, size, number(rng, 1, size)) for size in dims[-rank:]])]
        attrs = {"Tcomplex": spectral} if kind == "RFFT" else {"Treal": real}
    y = Node(kind + f"{rank}D" * (rank > 1), x, *lengths, **attrs)
    if kind != "IRFFT" and chance(rng):
        y = Node(pick(rng, "Real", "ComplexAbs"), y, Tout=real)
    return Case(y, tolerance=_TOLERANCE)


def filtered_frames(rng):
    frames, parts, unit = number(rng, 0, 40), number(rng, 1, 5), number(rng, 1, 9)
    rows, size = Leaf(small(rng, [2, parts + 6, unit]), "shape"), parts * unit
    starts = rng.integers(0, 7, [frames, 1], np.int32)
    indices = Node("AddV2", Leaf(starts, "batch"), fixed([range(parts)]))
    x = Node("Reshape", Node("GatherV2", rows, indices, fixed(1)), fixed([2, frames, size]))
    x = Node("Mul", x, fixed(small(rng, [size])))
    y = Node("ComplexAbs", Node("RFFT", x, fixed([size])))
    bank = np.eye(size // 2 + 1, number(rng, 1, 30), dtype="f")
    return Case(Node("BatchMatMulV2", y, fixed(bank)) if chance(rng) else y, tolerance=_TOLERANCE)


def complex_arithmetic(rng):
    (real, spectral), dims = pick(rng, *_PRECISIONS), shape(rng, 1, 3)
    z = Node("Complex", _numbers(rng, dims, real), _numbers(rng, dims[-1:], real), Tout=spectral)
    for _ in range(number(rng, 1, 3)):
        other = _numbers(rng, [pick(rng, size, size, 1) for size in dims], spectral)
        other = Node(pick(rng, "Conj", "Neg", "Square", "Identity"), other)
        z = Node(pick(rng, "AddV2", "Sub", "Mul"), z, other)
    ends = Node("ComplexAbs", z, Tout=real), Node("Sum", z, ints(rng, -1))
    return Case(pick(rng, z, *ends), tolerance=_TOLERANCE)


def spectrogram(rng):
    size = pick(rng, 2, 3, 16, 100, 256)
    audio = small(rng, [size + number(rng, 0, 400), number(rng, 1, 3)])
    attrs = {"window_size": size, "stride": number(rng, 1, 60), "magnitude_squared": chance(rng)}
    return Case(Node("AudioSpectrogram", audio, **attrs), tolerance=_TOLERANCE)


def mfcc(rng):
    spectra = positive(rng, [number(rng, 1, 2), number(rng, 0, 9), pick(rng, 2, 9, 129, 257)])
    bands = number(rng, 1, 40)
    attrs = {"filterbank_channel_count": bands, "dct_coefficient_count": number(rng, 1, bands)}
    attrs |= {"lower_frequency_limit": pick(rng, 0.0, 20.0), "upper_frequency_limit": 3900.0}
    return Case(
        Node("Mfcc", Node("Abs", spectra), np.int32(pick(rng, 8000, 16000)), **attrs),
        tolerance=1e-3,
    )


def decode_wav(rng):
    contents = bytearray(write_wav(small(rng, [number(rng, 0, 300), number(rng, 1, 3)]), 8000))
    if chance(rng, 0.3):
        contents[number(rng, 0, 43)] = number(rng, 0, 255)
    attrs = {"desired_channels": number(rng, -1, 3), "desired_samples": pick(rng, -1, 0, 100)}
    node = Node("DecodeWav", np.array(bytes(contents), object), **attrs)
    return Case(node.output(0), node.output(1))


DRAWS = [transform, transform, filtered_frames, complex_arithmetic, spectrogram, mfcc, decode_wav]
