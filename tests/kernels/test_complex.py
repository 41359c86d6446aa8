"""Maps of complex numbers."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.backends.cpu.target import CPU
from graphrt.ir import dtypes, registry
from graphrt.lowering.formulas import formula_of
from graphrt.lowering.primitives import Map
from graphrt.lowering.target import Target
from tests.kernels.test_fourier import noise
from tests.support import check_kernel, run

pytestmark = pytest.mark.parametrize("dtype", dtypes.COMPLEX)
inf, nan = np.inf, np.nan


def applied(definition, dtype):
    attrs = {"Tout": dtypes.PART_OF[dtype]} if "Tout" in definition.attrs else {}

    def build(*arrays):
        pairs = zip(definition.inputs, arrays, strict=False)
        inputs = [
            ops.Real(x, dtypes.PART_OF[dtype]) > 0
            if arg.name == "condition"
            else [x, x]
            if arg.is_list
            else x
            for arg, x in pairs
        ]
        return getattr(ops, definition.name)(*inputs, **attrs)

    return build


def test_each_op_that_has_a_formula(dtype):
    arrays, checked = noise((3, 2, 77), dtype.numpy), set()
    arrays[:, 0, 0] = arrays[0, 0, 1] = 0
    for definition in map(registry.op_def, registry.op_types()):
        if not (definition.is_built_in and definition.traits.formula) or "Bias" in definition.name:
            continue
        build = applied(definition, dtype)
        with rt.Graph():
            try:
                node = build(*(rt.placeholder(dtype, None) for _ in arrays)).op
            except (rt.errors.Error, TypeError):
                continue
        if formula := formula_of(node):
            with np.errstate(all="ignore"):
                check_kernel(
                    build, *arrays, tolerance=4 * np.finfo(dtype.numpy).eps, optimize=False
                )
            assert CPU.maps(formula.held, formula.computed)
            assert not Target({Map: dtypes.REAL}).maps(formula.held, formula.computed)
            checked.add(definition.name)
    assert checked >= {"AddV2", "Mul", "RealDiv", "Exp", "Angle", "ComplexAbs", "SelectV2", "Conj"}


def test_casts(dtype):
    others = [rt.float16, rt.float32, rt.float64, rt.int32, rt.bool, *dtypes.COMPLEX]
    z = noise((150,), dtype.numpy) * 9
    check_kernel(lambda z: [ops.Cast(z, other) for other in others], z)
    check_kernel(lambda z: [ops.Cast(ops.Cast(z, other), dtype) for other in others], z)


@pytest.mark.parametrize("width", [1, 3, 130, 1100])
def test_layouts(dtype, width):
    def build(z, row, column, one):
        y = (z[:, ::-1] - ops.Roll(z, 1, 1) + row) * column - one
        return y / 2, ops.Pad(z[1:], [[0, 1], [0, 0]]) * 1j + ops.ZerosLike(z)

    shapes = (40, width), (width,), (40, 1), ()
    arrays = [noise(shape, dtype.numpy) for shape in shapes]
    check_kernel(build, *arrays, tolerance=1e-6, static=True, threads=2)


def test_magnitudes_over_the_whole_range(dtype):
    real, rng = dtypes.PART_OF[dtype], np.random.default_rng(0)
    layout = np.finfo(real.numpy)
    exponents = rng.integers(layout.minexp + 31, layout.maxexp - 1, 20_000)
    a, b = np.ldexp(
        rng.uniform(0.5, 1, (2, 20_000)), [exponents, exponents - rng.integers(0, 30, 20_000)]
    ).astype(real.numpy)
    found = run(lambda a, b: ops.ComplexAbs(ops.Complex(b, -a, dtype), real), a, b)
    exact = np.hypot(a.astype(np.longdouble), b)
    assert (abs(found - exact) / np.spacing(found)).max() <= 1.5
    z = np.array(
        [complex(inf, nan), complex(nan, -inf), complex(nan, 1), complex(1, nan), 0], dtype.numpy
    )
    np.testing.assert_array_equal(
        run(lambda z: ops.ComplexAbs(z, real), z), [inf, inf, nan, nan, 0]
    )


def test_the_ends_of_the_range(dtype):
    large = np.array([1 + 1j, 2 - 1j], dtype.numpy) * np.finfo(dtype.numpy).max ** 0.8
    check_kernel(lambda a, b: [a / b, 1 / a * b], large, large[::-1], tolerance=1e-6)
    z = np.array([complex(inf, 0), complex(-inf, inf), complex(nan, 0), 0], dtype.numpy)
    found = run(ops.Exp, z)
    np.testing.assert_array_equal([found.real, found.imag], [[inf, 0, nan, 1], [0, 0, 0, 0]])
