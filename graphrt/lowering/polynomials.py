"""Multiplies float arithmetic out, so that a formula is recognized however it is spelled."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

import numpy as np

from graphrt.ir import dtypes, traits
from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.scalars import Term
from graphrt.ir.values import Array
from graphrt.lowering.formulas import Formula, arithmetic_of, operation_of
from graphrt.records import NamedTuple

# Coefficients by monomial, whose letters are sorted: {"": 1, "xxy": 2} is 1 + 2 x² y.
Polynomial = dict[str, Array]

_ARITHMETIC = frozenset({"add", "sub", "neg", "mul", "div", "square", "pow"})

EXPANDED = (dtypes.float32, dtypes.float64)  # in a narrow float, each op's rounding shows

_MOST_NODES = 16
_LARGEST_CONSTANT = 1 << 20
_PASSING_ON = Formula(
    [Term("operand", dtypes.float32, payload=0)], frozenset(), frozenset(), frozenset(), True
)


class Expansion(NamedTuple):
    polynomial: Polynomial
    ops: list[Operation]  # those between the symbols and the result


@flushing_subnormals
def expand(tensor: Tensor, symbols: Mapping[Tensor, str]) -> Expansion | None:
    """`tensor` in terms of `symbols`, which are small letters; a capital is 1 over one.

    None if it is something else, or if two like terms meet: they might cancel, and rounding would
    then be the point of the formula.
    """
    ops: list[Operation] = []

    def visit(tensor: Tensor) -> Polynomial | None:
        if tensor in symbols:
            return {symbols[tensor]: np.array(1.0)}
        if tensor.dtype not in EXPANDED:
            return None
        if tensor.known.constant is not None:
            is_small = (tensor.shape.size or _LARGEST_CONSTANT) < _LARGEST_CONSTANT
            return {"": np.asarray(tensor.known.constant, np.float64)} if is_small else None
        formula = _polynomial_formula(tensor.op)
        if formula is None or len(ops) == _MOST_NODES:
            return None
        ops.append(tensor.op)
        inputs = []
        for source in tensor.op.inputs:
            if (polynomial := visit(source)) is None:
                return None
            inputs.append(polynomial)
        return formula.interpret(inputs, _apply)

    try:
        with np.errstate(all="raise"):
            polynomial = visit(tensor)
    except (ValueError, FloatingPointError):  # constants that do not broadcast, or leave the range
        return None
    return None if polynomial is None else Expansion(polynomial, list(dict.fromkeys(ops)))


def downstream(tensor: Tensor, also: Container[str | None] = ()) -> Iterator[Operation]:
    """The first few arithmetic nodes that depend on `tensor`, nearest first.

    Among them come those that apply one of the scalar operations in `also`.
    """
    found = [tensor.op]
    for op in found:
        for user, _ in (tensor if op is tensor.op else op.outputs[0]).uses:
            if len(found) > _MOST_NODES:
                return
            if also and operation_of(user) in also:
                yield user
            elif user not in found and _polynomial_formula(user):
                found.append(user)
                yield user


def is_close(
    found: Polynomial, wanted: Mapping[str, float], rank: int | None, tolerance: float = 2e-7
) -> bool:
    """Whether the coefficients are single numbers that are `wanted`, but for rounding.

    They must not add axes to a tensor of `rank`.
    """
    return found.keys() == wanted.keys() and all(
        c.size == 1 and c.ndim <= (rank or 0) and abs(c.item() / wanted[monomial] - 1) <= tolerance
        for monomial, c in found.items()
    )


def _polynomial_formula(op: Operation) -> Formula | None:
    if op.traits.passes_on and len(op.inputs) == 1:
        return _PASSING_ON
    rule = op.traits.elementwise
    broadcasts = rule == traits.BROADCAST or (rule == traits.CHANNELS and op.declared.axis == -1)  # type: ignore[attr-defined]
    formula = arithmetic_of(op) if broadcasts else None
    return formula if formula and formula.operations <= _ARITHMETIC else None


def _apply(term: Term, *operands: Polynomial) -> Polynomial | None:
    if term.name == "constant":
        return {"": np.asarray(term.payload, np.float64)}
    a, b = operands[0], operands[-1]
    match term.name:
        case "add":
            return _add(a, b)
        case "sub":
            return _add(a, _negate(b))
        case "neg":
            return _negate(a)
        case "mul":
            return _multiply(a, b)
        case "div":
            return _multiply(a, _invert(b))
        case "square":
            return _square(a)
        case "pow" if b.keys() == {""} and b[""].ndim == 0 and b[""] in (2, 3):
            return _square(a) if b[""] == 2 else _multiply(_square(a), a)
    return None


def _negate(a: Polynomial) -> Polynomial:
    return {monomial: -c for monomial, c in a.items()}


def _invert(a: Polynomial) -> Polynomial | None:
    return {m.swapcase(): 1 / c for m, c in a.items()} if len(a) == 1 else None


def _add(a: Polynomial, b: Polynomial) -> Polynomial | None:
    return None if a.keys() & b.keys() else a | b


def _multiply(a: Polynomial | None, b: Polynomial | None) -> Polynomial | None:
    if a is None or b is None:
        return None
    if _are_equal(a, b):
        return _square(a)
    product = {_join(m, n): c * d for m, c in a.items() for n, d in b.items()}
    return product if len(product) == len(a) * len(b) else None


def _are_equal(a: Polynomial, b: Polynomial) -> bool:
    return a.keys() == b.keys() and all(np.array_equal(a[m], b[m]) for m in a)


def _square(a: Polynomial | None) -> Polynomial | None:
    if a is None or len(a) > 2:
        return None
    square = {_join(m, m): c * c for m, c in a.items()}
    if len(a) == 2:
        (m, c), (n, d) = a.items()
        square[_join(m, n)] = 2 * c * d
    return square


def _join(a: str, b: str) -> str:
    return "".join(sorted(a + b))
