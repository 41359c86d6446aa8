"""Bands of diagonals are built, read, replaced and kept natively."""

import numpy as np
import pytest

from graphrt import ops
from tests.support import check_kernel


def numbers(shape, dtype):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


@pytest.mark.parametrize("align", ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((4, 4), "float64"), ((2, 5, 7), "int8"), ((7, 4), "complex128"), ((3, 190, 150), "float32")],
)
def test_bands(shape, dtype, align):
    def build(x, padding):
        results, other = [], ops.ReverseV2(x, [-1])
        for k in 0, 2, -3, [-2, 1], [1, 3], [-3, -1]:
            band = ops.MatrixDiagPartV3(x, k, padding, align=align)
            spread = ops.MatrixDiagV3(band, k, *shape[-2:], padding, align=align)
            square = ops.MatrixDiagV3(band, k, -1, -1, padding, align=align)
            results += [band, spread, square, ops.MatrixSetDiagV3(other, band, k, align=align)]
        return results

    check_kernel(build, numbers(shape, dtype), np.array(7, dtype), threads=2)


@pytest.mark.parametrize("dtype", ["bool", "float16", "int64"])
@pytest.mark.parametrize("shape", [(2, 2), (3, 2, 9), (300, 170)])
def test_the_main_diagonal_and_band_parts(shape, dtype):
    def build(x):
        diagonal = ops.MatrixDiagPart(x)
        parts = [ops.MatrixBandPart(x, *counts) for counts in [(-1, 0), (0, -1), (1, 2), (0, 0)]]
        return [diagonal, ops.MatrixDiag(diagonal), ops.MatrixSetDiag(x, diagonal), *parts]

    check_kernel(build, numbers(shape, dtype), threads=2)
