"""The custom calls and composites that JAX exports for the CPU, by name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from graphrt import ops
from graphrt.errors import UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.decomposing import rank_of
from graphrt.ir.dispatch import call
from graphrt.ir.graph import Tensor
from graphrt.ir.shape import Shape
from graphrt.ops.xla import _indexing as indexing
from graphrt.ops.xla import _products as products
from graphrt.ops.xla._instructions import Use, as_pairs, random_bits
from graphrt.ops.xla._reductions import Window, reduce_window
from graphrt.ops.xla._shapes import broadcast, constant, elements, only_value, sizes_of
from graphrt.ops.xla._sorting import sort, top_k

_FUNCTIONS = {
    "acos": "Acos", "acosh": "Acosh", "asin": "Asin", "asinh": "Asinh", "atan": "Atan",
    "atanh": "Atanh", "cosh": "Cosh", "erf": "Erf", "erfc": "Erfc", "sinh": "Sinh", "tan": "Tan",
}  # fmt: skip
_NOTES = ("Sharding", "annotate_device_placement", "LayoutConstraint", "xla.sdy.FuncResultSharding")


def _approximate_top_k(use: Use, *operands: Tensor) -> list[Tensor]:
    """Exact, as on XLA's CPU."""
    settings, count = use.attrs["mhlo.backend_config"], len(use.types)
    axis = settings["reduction_dim"]
    length = use.types[0].dims[axis]
    is_given = length is None and len(operands) > 2 * count
    stops = sizes_of(operands[0])
    stops[axis] = (
        elements(operands[2 * count])[0] if is_given else stops[axis] if length is None else length
    )
    ordered = sort(operands[:count], axis, use.regions[0])
    return [indexing.sliced(x, [0] * len(stops), stops, [1] * len(stops)) for x in ordered]


def _dynamic_reduce_window(use: Use, *operands: Tensor) -> list[Tensor]:
    count = len(use.types)
    sizes, strides, base_dilation, dilation = map(elements, operands[2 * count : 2 * count + 4])
    window = Window(sizes, strides, as_pairs(operands[2 * count + 4]), base_dilation, dilation)
    return reduce_window(operands[:count], operands[count : 2 * count], window, use.regions[0])


def _setting(use: Use, name: str) -> str:
    """One of LAPACK's letters."""
    return chr(use.attrs["mhlo.backend_config"][name])


def _potrf(use: Use, a: Tensor, *_: Tensor) -> list[Tensor]:
    """A matrix that is not positive definite gives NaN, as JAX would make of a status."""
    status = broadcast(constant(0, use.types[1].dtype), sizes_of(a)[:-2])
    return [products.cholesky(a, _setting(use, "uplo") == "L"), status]


def _trsm(use: Use, a: Tensor, b: Tensor, *others: Tensor) -> Tensor:
    transpose = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}[_setting(use, "trans_x")]
    is_left, is_lower, is_unit = (
        _setting(use, name) == on for name, on in (("side", "L"), ("uplo", "L"), ("diag", "U"))
    )
    b = b * others[0] if others and others[0].dtype is b.dtype else b
    return products.triangular_solve(a, b, is_left, is_lower, is_unit, transpose)


def _gtsv(use: Use, below: Tensor, diagonal: Tensor, above: Tensor, b: Tensor, *_: Tensor) -> Any:
    bands = (below[..., 1:], -1), (diagonal, 0), (above[..., :-1], 1)
    matrix = ops.AddN(
        [ops.MatrixDiagV3(band, k, -1, -1, constant(0, b.dtype)) for band, k in bands]
    )
    status = broadcast(constant(0, dtypes.int32), sizes_of(b)[:-2])
    return [below, diagonal, above, ops.MatrixSolve(matrix, b), status]


def _lapack(routine: str, use: Use, *operands: Tensor) -> list[Tensor]:
    if routine == "gesdd" and _setting(use, "mode") == "A":
        routine = "gesdd_full"
    if routine == "syevd" and _setting(use, "uplo") == "L":
        routine = "syevd_lower"
    if rank_of(operands[0]) < 2:
        raise UnimplementedError(f"this form of {routine}")
    types, shapes = [t.dtype for t in use.types], [Shape(t.dims) for t in use.types]
    inputs = list(operands[: 1 + (routine == "orgqr")])
    return call("_Lapack", inputs, routine=routine, Tout=types, shapes=shapes)


def _early_potrf(use: Use, is_lower: Tensor, *others: Tensor) -> list[Tensor]:
    """Until JAX 0.5, some routines took their settings and sizes as operands."""
    settings = {"mhlo.backend_config": {"uplo": ord("L" if only_value(is_lower) else "U")}}
    return _potrf(use._replace(attrs=settings), others[2])  # type: ignore[arg-type]


def _early_geev(use: Use, *operands: Tensor) -> list[Tensor]:
    """Its first results are scratch space."""
    a = operands[4]
    count = 2 if a.dtype.is_complex else 3
    scratch = [
        broadcast(constant(0, stated.dtype), [size or 0 for size in stated.dims])
        for stated in use.types[:count]
    ]
    return scratch + _lapack("geev", use._replace(types=use.types[count:]), a)


_SAME_ROUTINES = {"ungqr": "orgqr", "heevd": "syevd"}
_LAPACK: dict[str, Callable[..., Any]] = {
    "potrf": _potrf,
    "trsm": _trsm,
    "gtsv": _gtsv,
    **{
        name: functools.partial(_lapack, _SAME_ROUTINES.get(name, name))
        for name in ("getrf", "geqrf", "orgqr", "gesdd", "syevd", "geev", *_SAME_ROUTINES)
    },
}

CUSTOM_CALLS: dict[str, Callable[..., Any]] = {
    **{
        f"{dialect}.{name}": lambda _, x, op_type=op_type: call(op_type, x)
        for name, op_type in _FUNCTIONS.items()
        for dialect in ("chlo", "mhlo")
    },
    **dict.fromkeys(_NOTES, lambda _, x, *__: x),
    **{f"lapack_{kind}{name}_ffi": run for name, run in _LAPACK.items() for kind in "sdcz"},
    **{f"lapack_{kind}potrf": _early_potrf for kind in "sdcz"},
    **{f"lapack_{kind}geev": _early_geev for kind in "sdcz"},
    "chlo.top_k": lambda use, x: top_k(x, use.attrs["k"]),
    "mhlo.topk": lambda use, x: top_k(x, use.attrs["mhlo.attributes"]["k"]),
    "stablehlo.dynamic_top_k": lambda _, x, count: top_k(x, elements(count)[0]),
    "ApproxTopK": _approximate_top_k,
    "stablehlo.dynamic_approx_top_k": _approximate_top_k,
    "stablehlo.dynamic_reduce_window": _dynamic_reduce_window,
    "stablehlo.dynamic_rng_bit_generator": random_bits,
}
