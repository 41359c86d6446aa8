"""Native kernels for random ops."""

from __future__ import annotations

from typing import Any

from graphrt.backends.cpu.selection import Native, native, native_with_state
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.graph import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.stateful import sampling


def _stateless(*kinds: str) -> list[str]:
    return [f"StatelessRandom{kind}{version}" for kind in kinds for version in ("", "V2")]


def _position(op: Operation, context: Context) -> sampling.Position | None:
    declared: Any = op.declared
    return declared.position(context) if "seed2" in op.attrs else None


def _has_signed_seed(op: Operation) -> bool:
    return op.attrs.get("Tseed", dtypes.int64) in dtypes.INDEX


@native_with_state("RandomUniform", "RandomStandardNormal", *_stateless("Uniform", "Normal"))
def _floats(op: Operation, context: Context) -> Kernel | None:
    is_normal = "Normal" in op.type
    return sampling.Fill(_position(op, context), 1, is_normal) if _has_signed_seed(op) else None


@native_with_state("RandomUniformInt", *_stateless("UniformInt"))
def _integers(op: Operation, context: Context) -> Native | None:
    shape, *seeds, low, high = op.inputs
    if low.dtype not in dtypes.INDEX or not _has_signed_seed(op):
        return None
    return Native(sampling.Fill(_position(op, context), 3, False), [shape, low, high, *seeds])


@native_with_state("Multinomial", "StatelessMultinomial")
def _categories(op: Operation, context: Context) -> Kernel | None:
    is_served = op.attrs["T"] in (dtypes.float32, dtypes.float64) and _has_signed_seed(op)
    return sampling.Categories(_position(op, context)) if is_served else None


@native("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def _key_and_counter(op: Operation) -> Kernel:
    return sampling.KeyAndCounter()
