"""Recognizes a leaky or parametric ReLU however it is spelled, by working out its two slopes."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.values import Array

IsExposed = Callable[[Operation, Collection[Operation]], bool]  # whether used outside the group

_MOST_NODES = 12
_BENDING = frozenset(
    """Abs Add AddV2 Greater GreaterEqual LeakyRelu Less LessEqual Maximum Minimum Mul Neg Relu
    Select SelectV2 Sub""".split()  # noqa: SIM905
)


class _Bent(NamedTuple):
    """x times one slope where it is positive, and times another where it is negative."""

    above: Array
    below: Array


class _Sign(NamedTuple):
    """The test of whether x is positive, or negative. At 0 it makes no difference."""

    is_positive: bool


def per_column(tensor: Tensor, x: Tensor, columns: int | None) -> Array | None:
    """A constant that broadcasts to `x`, as one value, or as one for each of its `columns`."""
    if tensor.known.constant is None:
        return None
    dims, own = tensor.known.constant.shape, x.shape.dims
    if len(dims) > len(own or ()):
        return None
    if math.prod(dims) != 1:
        if own is None or not columns or math.prod(dims) != columns:
            return None
        dims = dims[next(axis for axis, size in enumerate(dims) if size != 1) :]
        if own[-len(dims) :] != dims:
            return None
    return np.asarray(tensor.known.constant).reshape(-1)


def find_slopes(
    x: Tensor, columns: int, is_exposed: IsExposed
) -> tuple[list[Operation], Array] | None:
    """The nodes that alone read `x` and only scale its negative values, and by how much.

    The last node gives the result.
    """
    one = np.ones(1, np.float32)
    forms: dict[Tensor, _Bent | _Sign] = {x: _Bent(one, one)}
    nodes: list[Operation] = []
    found, waiting = None, deque(x.consumers())
    while waiting and len(nodes) < _MOST_NODES:
        op = waiting.popleft()
        if op.type not in _BENDING or op in nodes:
            continue
        operands = [forms[t] if t in forms else per_column(t, x, columns) for t in op.inputs]
        form = _form_in_range(op, operands)
        if form is None or not all(np.isfinite(part).all() for part in form):
            continue
        is_result = isinstance(form, _Bent) and (form.above == 1).all()
        if is_result and not any(is_exposed(node, [*nodes, op]) for node in (x.op, *nodes)):
            found = [*nodes, op], np.broadcast_to(form[-1], columns)
        forms[op.outputs[0]] = form
        nodes.append(op)
        waiting += op.outputs[0].consumers()
    return found


@flushing_subnormals
def _form_in_range(op: Operation, operands: list[Any]) -> _Bent | _Sign | None:
    """None if a slope underflows: applied in turn to a large value, its factors would not."""
    try:
        with np.errstate(all="ignore", under="raise"):
            return _form_of(op, operands)
    except FloatingPointError:
        return None


def _form_of(op: Operation, operands: list[Any]) -> _Bent | _Sign | None:
    zero = np.zeros(1, np.float32)
    if op.type in ("Maximum", "Minimum"):  # not in a Select, where a constant would swallow NaN
        operands = [_Bent(zero, zero) if _is_zero(operand) else operand for operand in operands]
    match op.type, *operands:
        case "Relu", _Bent(above, below):
            return _Bent(np.maximum(above, 0), np.minimum(below, 0))
        case "LeakyRelu", _Bent(above, below) if (above >= 0).all() and (below >= 0).all():
            return _Bent(above, below * np.float32(op.attrs["alpha"]))
        case "Abs", _Bent(above, below):
            return _Bent(abs(above), -abs(below))
        case "Neg", _Bent(above, below):
            return _Bent(-above, -below)
        case ("Mul", _Bent() as a, np.ndarray() as k) | ("Mul", np.ndarray() as k, _Bent() as a):
            return _Bent(a.above * k, a.below * k)
        case "Add" | "AddV2", _Bent() as a, _Bent() as b:
            return _Bent(a.above + b.above, a.below + b.below)
        case "Sub", _Bent() as a, _Bent() as b:
            return _Bent(a.above - b.above, a.below - b.below)
        case "Maximum", _Bent() as a, _Bent() as b:
            return _Bent(np.maximum(a.above, b.above), np.minimum(a.below, b.below))
        case "Minimum", _Bent() as a, _Bent() as b:
            return _Bent(np.minimum(a.above, b.above), np.maximum(a.below, b.below))
        case "Greater" | "GreaterEqual" | "Less" | "LessEqual", _Bent(above, below), bound:
            is_sign = _is_zero(bound) and (above == 1).all() and (below == 1).all()
            return _Sign(op.type.startswith("Greater")) if is_sign else None
        case "Select" | "SelectV2", _Sign(is_positive), _Bent() as a, _Bent() as b:
            return _Bent(a.above, b.below) if is_positive else _Bent(b.above, a.below)
    return None


def _is_zero(operand: Any) -> bool:
    return isinstance(operand, np.ndarray) and not operand.any()
