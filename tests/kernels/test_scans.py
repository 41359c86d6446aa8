"""Running totals keep the order of their terms, in every float dtype."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.kernels.drawn import widened
from tests.support import assert_same, check_kernel, run

LAYOUTS = [((300,), 0), ((37, 50), 1), ((2, 21, 2), 1), ((50, 600), 0)]


def every_way(scan, axis):
    return lambda x: [
        scan(x, axis, exclusive=e, reverse=r) for e in (False, True) for r in (False, True)
    ]


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
@pytest.mark.parametrize("dtype", [rt.float16, rt.bfloat16, rt.float32])
def test_sums_have_the_bits_of_a_plain_loop_in_float32(dtype, shape, axis):
    x = np.random.default_rng(0).normal(size=shape).astype(dtype.numpy)
    build = every_way(ops.Cumsum, axis)
    check_kernel(build, x, threads=2)
    expected = np.cumsum(x.astype(np.float32), axis).astype(dtype.numpy)
    assert_same(*(widened([y]) for y in (run(build, x)[0], expected)))


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_logarithms_with_infinities_and_nan(shape, axis):
    values = np.float32([-np.inf, 0, 3, -200, 200, np.inf, np.nan])
    x = np.random.default_rng(0).choice(values, shape, p=[0.5, 0.2, 0.1, 0.1, 0.09, 0.005, 0.005])
    check_kernel(every_way(ops.CumulativeLogsumexp, axis), x, tolerance=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_error_of_logarithms(dtype):
    x = (np.random.default_rng(0).normal(size=(60, 400)) * np.logspace(-3, 3, 60)[:, None]).astype(
        dtype
    )
    exact = np.logaddexp.accumulate(x.astype(np.longdouble), 1)
    error = abs(run(lambda x: ops.CumulativeLogsumexp(x, 1), x) - exact) / np.maximum(abs(exact), 1)
    assert (error <= (2 + np.arange(1, 401) / 4) * np.finfo(dtype).eps).all()
