"""Writes a kernel's CUDA source from its body and its arguments.

The parameter list follows from the values given, so the two cannot disagree. Bodies are made of
this package's own text and of numbers: no name or attribute of a graph is ever written in one.
"""

from __future__ import annotations

import functools
import hashlib
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphrt.ir.dtypes import as_dtype
from graphrt.ir.scalars import computed_dtype

# Contracting a * b + c would make a fused group round differently from its ops.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")
BLOCK_SIZE = 256
FEWEST_IN_PACKS = 1 << 16  # fewer elements need all the threads that they can get
PRELUDE = (Path(__file__).parent / "prelude.cuh").read_text()


class Source(NamedTuple):
    """One kernel, which is compiled after PRELUDE."""

    name: str
    text: str


def stored_type(dtype: np.dtype[Any]) -> str:
    return {"bool": "bool", "bfloat16": "bf16"}.get(dtype.name, f"{dtype.kind}{8 * dtype.itemsize}")


@functools.cache
def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return computed_dtype(as_dtype(dtype)).numpy


def by_value(scalar: Any) -> np.generic:
    """A scalar of the host as a kernel's argument."""
    return widened(scalar.dtype).type(scalar)


@functools.cache
def typedefs(dtype: np.dtype[Any]) -> str:
    """T to compute in, and U in which sums and products wrap around, unlike those of C++'s ints."""
    computed = stored_type(widened(dtype))
    wrapping = f"u{max(8 * dtype.itemsize, 32)}" if dtype.kind in "iu" else computed
    return f"typedef {computed} T; typedef {wrapping} U;"


def lanes_for(count: int, itemsize: int, *lengths: int) -> int:
    """How many neighbours each thread takes, of `count` elements that come in runs of `lengths`."""
    return math.gcd(min(16 // itemsize, 8), *lengths) if count >= FEWEST_IN_PACKS else 1


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


@functools.lru_cache(maxsize=4096)
def kernel_source(
    body: str, index_type: str, parameters: tuple[tuple[str, str], ...], block: int
) -> Source:
    """A kernel in which each `thread` below `count` runs `body`.

    With a `block` size, all threads of all blocks do, so that they may wait for each other.
    """
    listed = ", ".join(f"{kind} {name}" for name, kind in parameters)
    rest = (
        f"({listed}) {{\n"
        f"typedef {index_type} index;\n"
        "const index thread = index(blockIdx.x) * blockDim.x + threadIdx.x;\n"
        f"{'' if block else 'if (thread >= count) return;'}\n"
        f"{body.strip()}\n}}\n"
    )
    # This limits the registers, so that a processor has several blocks to choose from.
    bounds = f"__launch_bounds__({block}, {-(-384 // block)})" if block else ""
    name = f"graphrt_{hashlib.sha256((bounds + rest).encode()).hexdigest()[:20]}"
    return Source(name, f'extern "C" __global__ void {bounds} {name}{rest}')
