"""Recognizes activation functions that graphs spell out in several ops."""

from __future__ import annotations

import math

from graphrt.ir import dtypes
from graphrt.ir.graph import Operation, Tensor
from graphrt.lowering.formulas import operation_of
from graphrt.lowering.polynomials import downstream, expand, is_close
from graphrt.records import NamedTuple


class Activation(NamedTuple):
    name: str  # "gelu", "gelu_tanh" or "swish", as in kernels/simd/vecmath.h
    ops: list[Operation]
    output: Tensor


class _Form(NamedTuple):
    """`result` is a polynomial in x and f, where f is one op of the polynomial `argument`."""

    name: str
    argument: dict[str, float]
    result: dict[str, float]


_TANH_SCALE = math.sqrt(2 / math.pi)
_HALFWAY = {"x": 0.5, "fx": 0.5}
_FORMS: dict[str | None, _Form] = {
    "erf": _Form("gelu", {"x": math.sqrt(0.5)}, _HALFWAY),
    "erfc": _Form("gelu", {"x": -math.sqrt(0.5)}, {"fx": 0.5}),
    "tanh": _Form("gelu_tanh", {"x": _TANH_SCALE, "xxx": _TANH_SCALE * 0.044715}, _HALFWAY),
    "sigmoid": _Form("swish", {"x": 1.0}, {"fx": 1.0}),
}


def match_activation(x: Tensor) -> Activation | None:
    """The activation of float32 `x` that starts at its consumers, if there is one.

    Others may read `x` or the nodes in between too; `why_not_fuse` tells.
    """
    if x.dtype is not dtypes.float32:
        return None
    rank = x.shape.rank
    for nonlinear in downstream(x, also=_FORMS):
        form = _FORMS.get(operation_of(nonlinear))
        inner = form and expand(nonlinear.inputs[0], {x: "x"})
        if not (form and inner and is_close(inner.polynomial, form.argument, rank)):
            continue
        for last in downstream(nonlinear.outputs[0]):
            outer = expand(last.outputs[0], {x: "x", nonlinear.outputs[0]: "f"})
            if outer and is_close(outer.polynomial, form.result, rank):
                ops = list(dict.fromkeys([*reversed(inner.ops), nonlinear, *reversed(outer.ops)]))
                return Activation(form.name, ops, last.outputs[0])
    return None
