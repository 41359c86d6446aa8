"""A case for each gradient rule, and the comparison with finite differences.

Cases are built only from ops, so graphs and tapes can both run them.
"""

import functools
import importlib
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.ir import nest


class Case(NamedTuple):
    """`build` takes a tensor for each of `arrays` (a variable, if `on_variables`)."""

    op_type: str
    build: Callable
    arrays: tuple
    on_variables: bool = False
    second_order: bool = True

    @property
    def is_single(self):
        """Whether it computes in float32, because the op does."""
        return self.op_type.startswith("Resize") or self.arrays[0].dtype == np.float32


CASES: list[Case] = []
_rng = np.random.default_rng(0)


def case(op_type, *arrays, build=None, on_variables=False, second_order=True, **attrs):
    """Add a case. Without `build`, the op is applied to the arrays."""
    apply = functools.partial(getattr(ops, op_type), **attrs)
    built = apply if build is None else functools.partial(build, apply)
    CASES.append(Case(op_type, built, arrays, on_variables, second_order))


def followed_by(*constants):
    return lambda apply, *tensors: apply(*tensors, *constants)


def between(low, high, *shape):
    return _rng.uniform(low, high, shape)


def real(*shape):
    """Values of either sign, which keep away from zero and from each other."""
    count = int(np.prod(shape))
    sizes = 0.3 + 1.5 * (_rng.permutation(count) + _rng.uniform(0, 0.5, count)) / max(count, 1)
    return (sizes * _rng.choice([-1, 1], count)).reshape(shape)


def positive(*shape):
    return np.abs(real(*shape))


def single(*shape):
    return real(*shape).astype(np.float32)


def spaced(*shape):
    """float32 values so far apart that a step of finite differences does not reorder them."""
    return _rng.permutation(int(np.prod(shape))).reshape(shape).astype(np.float32) / 4


def complex_(*shape):
    return real(*shape) + 1j * real(*shape)


def weighted_sum(outputs):
    """A float64 scalar that depends on each element of the inexact `outputs` in its own way."""
    terms = []
    for position, y in enumerate(nest.flatten(outputs)):
        if y is None or y.dtype.kind not in "fc":
            continue
        parts = [y]
        if y.dtype.is_complex:
            parts = [ops.Real(y, Tout="float64"), ops.Imag(y, Tout="float64") * 0.7]
        for part in parts:
            flat = ops.Cast(ops.Reshape(part, [-1]), DstT="float64")
            steps = ops.Cast(ops.Range(0, ops.Size(flat), 1), DstT="float64")
            # The square makes each op's incoming gradient depend on the inputs too.
            terms.append(ops.Sum((flat + flat * flat * 0.1) * ops.Cos(steps * 1.7 + position), 0))
    return ops.AddN(terms)


def assert_matches_differences(case, value_at, gradients):
    """`gradients` agree with how `value_at(arrays)` changes along random directions."""
    step, tolerance = (4e-3, 2e-2) if case.is_single else (1e-6, 2e-6)
    rng = np.random.default_rng(zlib.crc32(case.op_type.encode()))
    for position, (array, gradient) in enumerate(zip(case.arrays, gradients, strict=True)):
        gradient = np.zeros_like(array) if gradient is None else np.asarray(gradient)
        assert (gradient.dtype, gradient.shape) == (array.dtype, array.shape)
        for _ in range(2):
            direction = rng.uniform(-1, 1, array.shape)
            if array.dtype.kind == "c":
                direction = direction + 1j * rng.uniform(-1, 1, array.shape)
            ends = []
            for sign in (1, -1):
                moved = list(case.arrays)
                moved[position] = np.asarray(array + sign * step * direction, array.dtype)
                ends.append(value_at(moved))
            expected = (ends[0] - ends[1]) / (2 * step)
            found = np.vdot(gradient, direction).real
            scale = np.linalg.norm(gradient) + abs(expected) + 0.05
            assert abs(found - expected) <= tolerance * scale, (position, found, expected)


def all_cases():
    """The whole table, each case with a name of its own."""
    for family in "arrays", "math", "networks":
        importlib.import_module(f"tests.autodiff.gradient_table_{family}")
    return {f"{each.op_type}-{number}": each for number, each in enumerate(CASES)}
