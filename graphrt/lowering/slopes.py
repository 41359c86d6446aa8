"""Recognizes a leaky or parametric ReLU however it is spelled, by working out its two slopes."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from graphrt.ir import traits
from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.scalars import Term, computed_dtype
from graphrt.ir.values import Array
from graphrt.lowering.formulas import Formula, arithmetic_of
from graphrt.records import NamedTuple

IsExposed = Callable[[Operation, Collection[Operation]], bool]  # whether used outside the group

_MOST_NODES = 12
_BENDING = frozenset({
    "abs", "neg", "relu", "leaky_relu", "add", "sub", "mul", "max", "min", "at_least", "at_most",
    "less", "less_equal", "select",
})  # fmt: skip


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
    return np.asarray(tensor.known.constant, computed_dtype(tensor.dtype).numpy).reshape(-1)


def find_slopes(
    x: Tensor, columns: int, is_exposed: IsExposed
) -> tuple[list[Operation], Array] | None:
    """The nodes that alone read `x` and only scale its negative values, and by how much.

    The last node gives the result.
    """
    one = np.ones(1, computed_dtype(x.dtype).numpy)
    forms: dict[Tensor, _Bent | _Sign] = {x: _Bent(one, one)}
    nodes: list[Operation] = []
    found, waiting = None, deque(x.consumers())
    while waiting and len(nodes) < _MOST_NODES:
        op = waiting.popleft()
        is_plain = op.traits.elementwise in (traits.BROADCAST, traits.CONDITION)
        formula = arithmetic_of(op) if is_plain and op not in nodes else None
        if formula is None or not formula.operations <= _BENDING:
            continue
        operands = [forms[t] if t in forms else per_column(t, x, columns) for t in op.inputs]
        form = _form_in_range(formula, operands)
        if not isinstance(form, _Bent | _Sign) or not all(np.isfinite(part).all() for part in form):
            continue
        is_result = isinstance(form, _Bent) and (form.above == 1).all()
        if is_result and not any(is_exposed(node, [*nodes, op]) for node in (x.op, *nodes)):
            found = [*nodes, op], np.broadcast_to(form[-1], columns)
        forms[op.outputs[0]] = form
        nodes.append(op)
        waiting += op.outputs[0].consumers()
    return found


@flushing_subnormals
def _form_in_range(formula: Formula, operands: list[Any]) -> Any:
    """None if a slope underflows: applied in turn to a large value, its factors would not."""
    try:
        with np.errstate(all="ignore", under="raise"):
            return formula.interpret(operands, _form_of)
    except FloatingPointError:
        return None


def _form_of(term: Term, *given: Any) -> _Bent | _Sign | Array | None:
    if term.name == "constant":
        return np.array([term.payload])
    operands, zero = list(given), np.zeros(1, term.dtype.numpy)
    if term.name in ("max", "min"):  # not in a select, where a constant would swallow NaN
        operands = [_Bent(zero, zero) if _is_zero(x) else x for x in operands]
    elif term.name in ("at_least", "at_most"):
        operands[1] = _Bent(zero, zero) if _is_zero(operands[1]) else None
    match term.name, *operands:
        case "relu", _Bent(above, below):
            return _Bent(np.maximum(above, 0), np.minimum(below, 0))
        case "leaky_relu", _Bent(above, below), np.ndarray() as alpha:
            is_rising = (above >= 0).all() and (below >= 0).all()
            return _Bent(above, below * alpha) if is_rising else None
        case "abs", _Bent(above, below):
            return _Bent(abs(above), -abs(below))
        case "neg", _Bent(above, below):
            return _Bent(-above, -below)
        case ("mul", _Bent() as a, np.ndarray() as k) | ("mul", np.ndarray() as k, _Bent() as a):
            return _Bent(a.above * k, a.below * k)
        case "add", _Bent() as a, _Bent() as b:
            return _Bent(a.above + b.above, a.below + b.below)
        case "sub", _Bent() as a, _Bent() as b:
            return _Bent(a.above - b.above, a.below - b.below)
        case "max" | "at_least", _Bent() as a, _Bent() as b:
            return _Bent(np.maximum(a.above, b.above), np.minimum(a.below, b.below))
        case "min" | "at_most", _Bent() as a, _Bent() as b:
            return _Bent(np.minimum(a.above, b.above), np.maximum(a.below, b.below))
        case "less" | "less_equal", a, b if _is_zero(a) != _is_zero(b):
            x = b if _is_zero(a) else a
            is_x = isinstance(x, _Bent) and (x.above == 1).all() and (x.below == 1).all()
            return _Sign(x is b) if is_x else None
        case "select", _Sign(is_positive), _Bent() as a, _Bent() as b:
            return _Bent(a.above, b.below) if is_positive else _Bent(b.above, a.below)
    return None


def _is_zero(operand: Any) -> bool:
    return isinstance(operand, np.ndarray) and not operand.any()
