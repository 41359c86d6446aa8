"""Measures the error of graphrt's own functions, in units in the last place (ULP).

    python benchmarks/accuracy.py [--step N] [--float64 MILLIONS] [FUNCTION ...]

By default it tries every float32, which takes minutes for each function. Set GRAPHRT_SIMD
to measure another instruction set. It exits non-zero if a bound of docs/accuracy.md is broken.
"""

from __future__ import annotations

import argparse
import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

import graphrt as rt
from graphrt import ops

_CHUNK = 1 << 16
_WIDER = {"float32": np.float64, "float64": np.longdouble}


class Function(NamedTuple):
    build: Callable[[rt.Tensor], rt.Tensor]
    exact: Callable[[np.ndarray], np.ndarray]  # in a wider dtype
    float32: float  # the bounds
    float64: float


class _LongDouble(ctypes.c_longdouble):
    """ctypes would round the base class to a Python float."""


def _special(name: str) -> Callable[[np.ndarray], np.ndarray]:
    """SciPy's function, or for long doubles the C library's."""

    def exact(x: np.ndarray) -> np.ndarray:
        if x.dtype == np.float64:
            return getattr(special, name)(x)
        function = ctypes.CFUNCTYPE(_LongDouble, _LongDouble)(
            (f"{name}l", ctypes.CDLL("libm.so.6"))
        )
        return np.frombuffer(b"".join(bytes(function(value)) for value in x.tolist()), x.dtype)

    return exact


def _with(op: Callable, exact: Callable, first: float | None, second: float | None) -> tuple:
    """`op` and `exact` with one argument fixed, at a value that float32 can hold."""

    def bind(function: Callable) -> Callable:
        return lambda x: function(
            *(x if c is None else float(np.float32(c)) for c in (first, second))
        )

    return bind(op), bind(exact)


FUNCTIONS = {
    "Exp": Function(ops.Exp, np.exp, 2, 1.5),
    "Expm1": Function(ops.Expm1, np.expm1, 2, 2),
    "Log": Function(ops.Log, np.log, 1.5, 1.5),
    "Log1p": Function(ops.Log1p, np.log1p, 2.5, 1.5),
    "Tanh": Function(ops.Tanh, np.tanh, 3, 3),
    "Sigmoid": Function(ops.Sigmoid, special.expit, 3.5, 3),
    "Softplus": Function(ops.Softplus, lambda x: np.logaddexp(x, 0), 4, 3),
    "Erf": Function(ops.Erf, _special("erf"), 8, 2),
    "Erfc": Function(ops.Erfc, _special("erfc"), 8, 11),
    "Sin": Function(ops.Sin, np.sin, 2.5, 2.5),
    "Cos": Function(ops.Cos, np.cos, 2.5, 2.5),
    "Tan": Function(ops.Tan, np.tan, 5, 5),
    "Atan": Function(ops.Atan, np.arctan, 2.5, 2.5),
    "Asin": Function(ops.Asin, np.arcsin, 4.5, 3),
    "Acos": Function(ops.Acos, np.arccos, 4.5, 3),
    "Sinh": Function(ops.Sinh, np.sinh, 3.5, 2.5),
    "Cosh": Function(ops.Cosh, np.cosh, 3.5, 2),
    "Asinh": Function(ops.Asinh, np.arcsinh, 3.5, 2.5),
    "Acosh": Function(ops.Acosh, np.arccosh, 3.5, 2.5),
    "Atanh": Function(ops.Atanh, np.arctanh, 3.5, 2.5),
    "Atan2(x,-3)": Function(*_with(ops.Atan2, np.arctan2, None, -3), 3, 2.5),
    "Atan2(3,x)": Function(*_with(ops.Atan2, np.arctan2, 3, None), 3, 2.5),
    "Mod(x,0.7)": Function(*_with(ops.Mod, np.fmod, None, 0.7), 0, 0),
    "Rsqrt": Function(ops.Rsqrt, lambda x: 1 / np.sqrt(x), 1.5, 1.5),
    "Pow(x,2.7)": Function(*_with(ops.Pow, np.power, None, 2.7), 2.5, 1.5),
    "Pow(x,-7)": Function(*_with(ops.Pow, np.power, None, -7), 2.5, 1.5),
    "Pow(1.25,x)": Function(*_with(ops.Pow, np.power, 1.25, None), 2.5, 1.5),
}


def widened(x: np.ndarray) -> np.ndarray:
    return x.astype(_WIDER[x.dtype.name])


def errors_in_ulp(found: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Infinite for a wrong NaN, infinity or sign of zero. What underflows may be zero."""
    info = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(found.dtype)
        errors = np.ldexp(np.abs(found - exact), info.nmant + 1 - np.frexp(exact)[1])
        odd = np.flatnonzero(~(errors < 4) | (found == 0))
        found, exact, rounded = found[odd], exact[odd], rounded[odd]
        is_flushed = (found == 0) & (np.abs(exact) < float(info.tiny) * (1 + 8 * float(info.eps)))
        is_right = ((found == rounded) | is_flushed) & (np.signbit(found) == np.signbit(exact))
    is_right |= np.isnan(found) & np.isnan(exact)
    is_usual = np.isfinite(errors[odd]) & (found != 0)
    errors[odd] = np.where(is_right, 0, np.where(is_usual, errors[odd], np.inf))
    return errors


def worst_error(
    function: Function, dtype: str, samples: Iterable[np.ndarray]
) -> tuple[float, float]:
    """The greatest error, and where it is. Subnormal arguments count as zero, as in any run."""
    with rt.Graph() as graph:
        x = rt.placeholder(dtype, [None])
        y = function.build(x)
    call = rt.Session(graph, threads=1).make_callable(y, [x])
    worst = 0.0, 0.0
    for sample in samples:
        with np.errstate(all="ignore"):
            sample = np.where(np.abs(sample) < np.finfo(dtype).tiny, sample * 0, sample)
            errors = errors_in_ulp(call(sample), function.exact(widened(sample)))
        worst = max(worst, (float(errors.max()), float(sample[errors.argmax()])))
    return worst


def random_doubles(count: int) -> Iterator[np.ndarray]:
    """Any bit patterns, and numbers of the sizes at which functions change most, in chunks."""
    rng = np.random.default_rng(0)
    for start in range(0, count, _CHUNK):
        size = min(count - start, _CHUNK) // 8
        yield rng.integers(0, 2**64, size, np.uint64).view(np.float64)
        yield rng.normal(0, 1, size) * 2.0 ** rng.uniform(-60, 60, size)
        yield np.concatenate([rng.uniform(-end, end, size) for end in (0.5, 1, 2, 6, 30, 750)])


def every_float(step: int) -> Iterator[np.ndarray]:
    """Each `step`th bit pattern, in chunks."""
    for start in range(0, 1 << 32, _CHUNK * step):
        bits = np.arange(start, min(start + _CHUNK * step, 1 << 32), step)
        yield bits.astype(np.uint32).view(np.float32)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", help=" ".join(FUNCTIONS))
    parser.add_argument("--step", type=int, default=1, help="try only every Nth float")
    parser.add_argument("--float64", type=float, metavar="MILLIONS", help="try random float64")
    arguments = parser.parse_args()
    if unknown := set(arguments.functions) - set(FUNCTIONS):
        parser.error(f"there is no function {min(unknown)!r}")
    holds = True
    for name in arguments.functions or FUNCTIONS:
        function = FUNCTIONS[name]
        dtype, samples = "float32", every_float(arguments.step)
        if arguments.float64:
            dtype, samples = "float64", random_doubles(int(arguments.float64 * 1e6))
        (error, at), bound = worst_error(function, dtype, samples), getattr(function, dtype)
        print(f"{name:12} {error:5.2f} ULP at {at!r:<24} bound {bound}", flush=True)
        holds &= error <= bound
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
