"""Measures the error of graphrt's own float32 functions, in units in the last place (ULP).

    python benchmarks/accuracy.py [--step N] [FUNCTION ...]

By default it tries every float32, which takes minutes for each function. Set GRAPHRT_SIMD
to measure another instruction set. It exits non-zero if a bound of docs/accuracy.md is broken.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

import graphrt as rt
from graphrt import ops

SMALLEST = float(np.finfo(np.float32).smallest_normal)
_CHUNK = 1 << 16


class Function(NamedTuple):
    build: Callable[[rt.Tensor], rt.Tensor]
    exact: Callable[[np.ndarray], np.ndarray]  # in float64
    bound: float


def _power_of(exponent: float, bound: float) -> Function:
    y = np.float32(exponent)
    return Function(lambda x: ops.Pow(x, y), lambda x: np.power(x, float(y)), bound)


FUNCTIONS = {
    "Exp": Function(ops.Exp, np.exp, 2),
    "Expm1": Function(ops.Expm1, np.expm1, 2),
    "Log": Function(ops.Log, np.log, 1.5),
    "Log1p": Function(ops.Log1p, np.log1p, 2.5),
    "Tanh": Function(ops.Tanh, np.tanh, 3),
    "Sigmoid": Function(ops.Sigmoid, special.expit, 3.5),
    "Softplus": Function(ops.Softplus, lambda x: np.logaddexp(x, 0), 4),
    "Erf": Function(ops.Erf, special.erf, 8),
    "Erfc": Function(ops.Erfc, special.erfc, 8),
    "Sin": Function(ops.Sin, np.sin, 2.5),
    "Cos": Function(ops.Cos, np.cos, 2.5),
    "Tan": Function(ops.Tan, np.tan, 5),
    "Atan": Function(ops.Atan, np.arctan, 2.5),
    "Asin": Function(ops.Asin, np.arcsin, 4.5),
    "Acos": Function(ops.Acos, np.arccos, 4.5),
    "Sinh": Function(ops.Sinh, np.sinh, 3.5),
    "Cosh": Function(ops.Cosh, np.cosh, 3.5),
    "Asinh": Function(ops.Asinh, np.arcsinh, 3.5),
    "Acosh": Function(ops.Acosh, np.arccosh, 3.5),
    "Atanh": Function(ops.Atanh, np.arctanh, 3.5),
    "Atan2(x,-3)": Function(lambda x: ops.Atan2(x, -3.0), lambda x: np.arctan2(x, -3.0), 3),
    "Atan2(3,x)": Function(lambda x: ops.Atan2(3.0, x), lambda x: np.arctan2(3.0, x), 3),
    "Mod(x,0.7)": Function(lambda x: ops.Mod(x, 0.7), lambda x: np.fmod(x, np.float32(0.7)), 0),
    "Rsqrt": Function(ops.Rsqrt, lambda x: 1 / np.sqrt(x), 1.5),
    "Pow(x,2.7)": _power_of(2.7, 2.5),
    "Pow(x,-7)": _power_of(-7, 2.5),
    "Pow(1.25,x)": Function(lambda x: ops.Pow(np.float32(1.25), x), lambda x: 1.25**x, 2.5),
}


def errors_in_ulp(found: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Infinite for a wrong NaN, infinity or sign of zero. What underflows may be zero."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.float32)
        errors = np.abs(found - exact) / np.ldexp(1.0, np.frexp(exact)[1] - 24)
        odd = np.flatnonzero(~(errors < 4) | (found == 0))
        found, exact, rounded = found[odd], exact[odd], rounded[odd]
        is_flushed = (found == 0) & (np.abs(exact) < SMALLEST * (1 + 1e-6))
        is_right = ((found == rounded) | is_flushed) & (np.signbit(found) == np.signbit(exact))
    is_right |= np.isnan(found) & np.isnan(exact)
    is_usual = np.isfinite(errors[odd]) & (found != 0)
    errors[odd] = np.where(is_right, 0, np.where(is_usual, errors[odd], np.inf))
    return errors


def worst_error(function: Function, samples: Iterable[np.ndarray]) -> tuple[float, float]:
    """The greatest error, and where it is. Subnormal arguments count as zero, as in any run."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None])
        y = function.build(x)
    call = rt.Session(graph, threads=1).make_callable(y, [x])
    worst = 0.0, 0.0
    for sample in samples:
        with np.errstate(all="ignore"):
            sample = np.where(np.abs(sample) < SMALLEST, np.copysign(np.float32(0), sample), sample)
            errors = errors_in_ulp(call(sample), function.exact(sample.astype(np.float64)))
        worst = max(worst, (float(errors.max()), float(sample[errors.argmax()])))
    return worst


def every_float(step: int) -> Iterator[np.ndarray]:
    """Each `step`th bit pattern, in chunks."""
    for start in range(0, 1 << 32, _CHUNK * step):
        bits = np.arange(start, min(start + _CHUNK * step, 1 << 32), step)
        yield bits.astype(np.uint32).view(np.float32)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", help=" ".join(FUNCTIONS))
    parser.add_argument("--step", type=int, default=1, help="try only every Nth float")
    arguments = parser.parse_args()
    if unknown := set(arguments.functions) - set(FUNCTIONS):
        parser.error(f"there is no function {min(unknown)!r}")
    holds = True
    for name in arguments.functions or FUNCTIONS:
        function = FUNCTIONS[name]
        error, at = worst_error(function, every_float(arguments.step))
        print(f"{name:12} {error:5.2f} ULP at {at:<15.9g} bound {function.bound}", flush=True)
        holds &= error <= function.bound
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
