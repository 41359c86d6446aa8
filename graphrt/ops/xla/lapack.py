"""The LAPACK routines that JAX calls, where no TensorFlow op has their results or their NaNs."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import deadline, dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array


def _getrf(a: Array) -> list[Array]:
    """L and U in one, the row that each step swapped (from 1), and a status."""
    a, batch = a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:]).copy(), a.shape[:-2]
    each, steps = np.arange(len(a)), min(a.shape[1:])
    pivots = np.zeros((len(a), steps), np.int32)
    for k in deadline.checking(range(steps)):
        column = a[:, k:, k]
        best = pivots[:, k] = k + (abs(column.real) + abs(column.imag)).argmax(1)
        a[each, k], a[each, best] = a[each, best], a[each, k]
        a[:, k + 1 :, k] /= np.where(a[:, k, k] == 0, 1, a[:, k, k])[:, None]
        a[:, k + 1 :, k + 1 :] -= a[:, k + 1 :, k, None] * a[:, None, k, k + 1 :]
    return [a.reshape(*batch, *a.shape[1:]), pivots.reshape(*batch, steps) + 1, np.zeros(batch)]


def _geqrf(a: Array) -> list[Array]:
    reflectors, scales = np.linalg.qr(a, "raw")
    return [reflectors.swapaxes(-1, -2), scales]


def _orgqr(a: Array, scales: Array) -> list[Array]:
    rows, columns = a.shape[-2:]
    q = np.broadcast_to(np.eye(rows, columns, dtype=a.dtype), a.shape)
    vectors = np.tril(a, -1) + q
    for k in deadline.checking(reversed(range(scales.shape[-1]))):
        v = vectors[..., k, None]
        q = q - scales[..., k, None, None] * v * (v.conj().swapaxes(-1, -2) @ q)
    return [q]


def _guarded(factor: Callable[[Array], Sequence[Array]], a: Array) -> list[Array]:
    """And a status, which is not 0 for a matrix that is not finite."""
    is_bad: Any = ~np.isfinite(a).all((-2, -1))
    return [*factor(np.where(is_bad[..., None, None], 0, a)), is_bad]


def _gesdd(a: Array, is_full: bool) -> list[Array]:
    u, s, vt, status = _guarded(lambda a: np.linalg.svd(a, is_full), a)
    return [a, s, u, vt, status]


def _syevd(a: Array, triangle: str) -> list[Array]:
    values, vectors, status = _guarded(lambda a: np.linalg.eigh(a, triangle), a)  # type: ignore[call-overload]
    return [vectors, values, status]


def _geev(a: Array) -> list[Array]:
    values, right, status = _guarded(np.linalg.eig, a)
    left = np.full_like(right, np.nan)
    with contextlib.suppress(np.linalg.LinAlgError):
        left = np.linalg.inv(right).conj().swapaxes(-1, -2)
    left /= np.linalg.norm(left, axis=-2, keepdims=True)
    parts = [values] if np.iscomplexobj(a) else [values.real, values.imag]
    return [*parts, left, right, status]


# Each with the number of its results, for a real matrix.
ROUTINES: dict[str, tuple[Callable[..., list[Array]], int]] = {
    "getrf": (_getrf, 3),
    "geqrf": (_geqrf, 2),
    "orgqr": (_orgqr, 1),
    "gesdd_full": (lambda a: _gesdd(a, True), 5),
    "gesdd": (lambda a: _gesdd(a, False), 5),
    "syevd_lower": (lambda a: _syevd(a, "L"), 3),
    "syevd": (lambda a: _syevd(a, "U"), 3),
    "geev": (_geev, 5),
}
_DTYPES = {dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128}


@op("_Lapack", inputs="inputs: Tin", outputs="outputs: Tout")
class Lapack:
    """A routine on each matrix of a batch. `shapes` is what is known of the results."""

    routine: str = one_of(*ROUTINES)
    Tin: list[DType] = at_least(1)
    Tout: list[DType]
    shapes: list[Shape]

    def shape(self, inputs: list[Known]) -> list[Shape]:
        routine, is_complex = self.routine, any(dtype.is_complex for dtype in self.Tin)
        count = ROUTINES[routine][1] - (routine == "geev" and is_complex)
        fits = (
            len(inputs) == 1 + (routine == "orgqr") and len(self.shapes) == len(self.Tout) == count
        )
        fits &= {*self.Tin} <= _DTYPES and {*self.Tout} <= {*_DTYPES, dtypes.int32}
        a = inputs[0].shape.with_rank_at_least(2) if fits else Shape(None)
        if a.is_fully_defined() and inputs[-1].shape.is_fully_defined():
            (*batch, rows, columns), scales = cast(Any, a.dims), cast(Any, inputs[-1].shape.dims)
            if routine == "orgqr":
                fits = (
                    scales != () and scales[:-1] == (*batch,) and scales[-1] <= min(rows, columns)
                )
            elif routine.startswith(("syevd", "geev")):
                fits = rows == columns
        if not fits:
            raise InvalidArgumentError(f"that is no call of {routine}.", "export it again.")
        return self.shapes

    def evaluate(self, xp: ArrayModule, inputs: list[Array]) -> list[Array]:
        results = ROUTINES[self.routine][0](*inputs)
        pairs = zip(results, self.shapes, strict=True)
        # What was not asked for has another shape than stated, and is never read.
        return [
            r if s.is_compatible_with(r.shape) else np.zeros([n or 0 for n in s.dims or ()])
            for r, s in pairs
        ]
