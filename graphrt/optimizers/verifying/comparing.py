"""Compares one result before and after a change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array
from graphrt.optimizers.verifying.changes import Promise

# The error allowed: this share of a value, and for ROUNDING as much of its tensor's RMS too.
TOLERANCE = {
    **dict.fromkeys(dtypes.FLOAT8, 0.25),
    dtypes.bfloat16: 3e-2,
    dtypes.float16: 4e-3,
    dtypes.float32: 2e-5,
    dtypes.complex64: 2e-5,
    dtypes.float64: 1e-10,
    dtypes.complex128: 1e-10,
}
_SENTINEL = 1e15  # larger values stand for infinity, and say nothing of a tensor's scale


def difference(old: Array, new: Array, promise: Promise, shaken: Sequence[Any] = ()) -> str | None:
    """How `new` differs from `old`, if it does by more than `promise` allows.

    `shaken` are what `old` became under rounding errors, or None where it then failed. A result
    that those move, such as an argmax of near ties, may move as far.
    """
    if old.dtype != new.dtype:
        return f"was {old.dtype}, and is now {new.dtype}"
    if any(other is None or other.shape != old.shape for other in shaken):
        return None
    if old.shape != new.shape:
        return f"had the shape {list(old.shape)}, and now has {list(new.shape)}"
    if old.dtype.kind != "O" and old.tobytes() == new.tobytes():
        return None
    errors = _errors(old, new, promise)
    moves = (_errors(old, other, promise).max(initial=0) for other in shaken)
    wrong = errors > max(moves, default=0)
    if not wrong.any():
        return None
    at = tuple(map(int, np.unravel_index(np.argmax(np.where(wrong, errors, 0)), old.shape)))
    where = f" at {list(at)} ({wrong.sum()} of {wrong.size} elements differ)" if at else ""
    return f"was {old[at]!s}, and is now {new[at]!s}{where}"


def _errors(old: Array, new: Array, promise: Promise) -> Array:
    """For each element 0 if it agrees, or else the distance, which is infinite between kinds."""
    dtype = dtypes.as_dtype(old.dtype)
    if dtype.kind not in "fc":
        return np.where(old != new, np.inf, 0)
    with np.errstate(all="ignore"):
        if dtype.is_complex:
            scale = _scale(np.abs(old))
            parts = (
                _float_errors(p(old), p(new), dtype, promise, scale) for p in (np.real, np.imag)
            )
            return np.maximum(*parts)
        return _float_errors(old, new, dtype, promise, _scale(old))


def _float_errors(old: Array, new: Array, dtype: DType, promise: Promise, scale: float) -> Array:
    smallest = float(dtypes.number_range(dtype.numpy).smallest_normal)
    a, b = _flushed(old, smallest), _flushed(new, smallest)
    distance = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    share = 0 if promise is Promise.BITS else TOLERANCE[dtype]
    if promise in (Promise.BITS, Promise.LAST_BITS):
        is_same = ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
        is_near = (distance < share * np.abs(a)) & np.isfinite(a)
        return np.where(is_same | is_near, 0, np.maximum(distance, smallest))
    is_near = np.isfinite(a) & (distance <= share * (np.abs(a) + scale) + smallest)
    is_void = ~np.isfinite(a) & (~np.isfinite(b) | (promise is Promise.ORDINARY))
    return np.where(is_near | is_void, 0, distance)


def _flushed(values: Array, smallest: float) -> Array:
    """A run takes subnormals for zero, but only where it computes with them."""
    wide = values.astype(np.float64)
    return np.where(np.abs(wide) < smallest, np.copysign(0, wide), wide)


def _scale(values: Array) -> float:
    sizes = np.abs(values.astype(np.float64)).reshape(-1)
    sizes = sizes[sizes < _SENTINEL]
    return float(np.sqrt(np.mean(sizes**2))) if sizes.size else 0.0
