"""The special functions that have formulas, against their references in float64."""

import numpy as np
import pytest

from graphrt import ops
from tests.support import check_kernel, run

SIZES = np.float32(2 ** np.random.default_rng(0).uniform(-120, 0, 4000))
FRACTIONS = np.concatenate([SIZES, 1 - SIZES, np.linspace(0, 1, 4001, dtype=np.float32)])
POSITIVE = np.concatenate([FRACTIONS * 4, FRACTIONS * 50, 1 / SIZES])


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (ops.Erfinv, np.concatenate([FRACTIONS, -FRACTIONS])),
        (ops.Ndtri, FRACTIONS),
        (ops.Lgamma, POSITIVE),
        (ops.Digamma, POSITIVE),
        *((f, FRACTIONS * -80) for f in (ops.BesselI0, ops.BesselI1)),
        *((f, POSITIVE) for f in (ops.BesselI0e, ops.BesselI1e)),
    ],
)
def test_float32_is_within_one_ulp(function, x):
    found, exact = run(function, x), run(function, x.astype(np.float64))
    finite = np.isfinite(exact.astype(np.float32))
    np.testing.assert_array_equal(found[~finite], exact[~finite].astype(np.float32))
    assert (abs(found[finite] - exact[finite]) <= np.spacing(abs(found[finite]))).all()
    with np.errstate(all="ignore"):
        check_kernel(function, np.linspace(-9, 9, 145, dtype=np.float32), tolerance=1e-6)
