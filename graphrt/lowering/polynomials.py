"""Multiplies float32 arithmetic out, so that a formula is recognized however it is spelled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.op_types import ADD, DIVIDE
from graphrt.ir.values import Array

# Coefficients by monomial, whose letters are sorted: {"": 1, "xxy": 2} is 1 + 2 x² y.
Polynomial = dict[str, Array]

PASSING_ON = frozenset({"Identity", "StopGradient"})
_SUMS = frozenset({*ADD, "BiasAdd"})
_ARITHMETIC = PASSING_ON | _SUMS | {*DIVIDE, "Sub", "Mul", "Neg", "Square", "Pow"}
_ARITHMETIC |= {"SquaredDifference", "Reciprocal"}

_MOST_NODES = 16
_LARGEST_CONSTANT = 1 << 20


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
        if tensor.dtype is not dtypes.float32:
            return None
        if tensor.known.constant is not None:
            is_small = (tensor.shape.size or _LARGEST_CONSTANT) < _LARGEST_CONSTANT
            return {"": np.asarray(tensor.known.constant, np.float64)} if is_small else None
        if tensor.op.type not in _ARITHMETIC or len(ops) == _MOST_NODES:
            return None
        ops.append(tensor.op)
        inputs = []
        for source in tensor.op.inputs:
            if (polynomial := visit(source)) is None:
                return None
            inputs.append(polynomial)
        return _apply(tensor.op, inputs)

    try:
        with np.errstate(all="raise"):
            polynomial = visit(tensor)
    except (ValueError, FloatingPointError):  # constants that do not broadcast, or leave the range
        return None
    return None if polynomial is None else Expansion(polynomial, list(dict.fromkeys(ops)))


def downstream(tensor: Tensor, also: frozenset[str] = frozenset()) -> Iterator[Operation]:
    """The first few arithmetic nodes that depend on `tensor`, nearest first, and any of `also`."""
    found = [tensor.op]
    for op in found:
        for user, _ in (tensor if op is tensor.op else op.outputs[0]).uses:
            if len(found) > _MOST_NODES:
                return
            if user.type in also:
                yield user
            elif user.type in _ARITHMETIC and user not in found and len(user.outputs) == 1:
                found.append(user)
                yield user


def is_close(found: Polynomial, wanted: Mapping[str, float], rank: int | None) -> bool:
    """Whether the coefficients are single numbers that are `wanted`, but for float32 rounding.

    They must not add axes to a tensor of `rank`.
    """
    return found.keys() == wanted.keys() and all(
        c.size == 1 and c.ndim <= (rank or 0) and abs(c.item() / wanted[monomial] - 1) < 2e-7
        for monomial, c in found.items()
    )


def _apply(op: Operation, inputs: list[Polynomial]) -> Polynomial | None:
    a, b = inputs[0], inputs[-1]
    if op.type in _SUMS:
        return _add(a, b) if op.attrs.get("data_format", "NHWC") == "NHWC" else None
    match op.type:
        case "Sub":
            return _add(a, _negate(b))
        case "Neg":
            return _negate(a)
        case "Mul":
            return _multiply(a, b)
        case "RealDiv" | "Div":
            return _multiply(a, _invert(b))
        case "Reciprocal":
            return _invert(a)
        case "Square":
            return _square(a)
        case "SquaredDifference":
            return _square(_add(a, _negate(b)))
        case "Pow" if b.keys() == {""} and b[""].ndim == 0 and b[""] in (2, 3):
            return _square(a) if b[""] == 2 else _multiply(_square(a), a)
    return a if op.type in PASSING_ON else None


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
