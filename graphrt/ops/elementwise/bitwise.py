"""Elementwise ops on the bits of integers."""

from __future__ import annotations

from graphrt.ir.declare import ArrayModule
from graphrt.ir.dtypes import INTEGER
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import Elementwise, binary, elementwise, unary


def _distance(xp: ArrayModule, y: Array) -> Array:
    return xp.clip(y, 0, 8 * y.itemsize - 1)


unary("Invert", INTEGER, "Flips every bit.", lambda xp, x: ~x, is_involution=True)
binary("BitwiseAnd", INTEGER, "The bits set in both.", lambda xp, x, y: x & y, commutative=True)
binary("BitwiseOr", INTEGER, "The bits set in either.", lambda xp, x, y: x | y, commutative=True)
binary("BitwiseXor", INTEGER, "The bits that differ.", lambda xp, x, y: x ^ y, commutative=True)
binary(
    "LeftShift",
    INTEGER,
    "x << y, with y limited to the places that x has.",
    lambda xp, x, y: x << _distance(xp, y),
    formula="left_shift",
)
binary(
    "RightShift",
    INTEGER,
    "x >> y, with y limited to the places that x has.",
    lambda xp, x, y: x >> _distance(xp, y),
    formula="right_shift",
)
elementwise(
    "PopulationCount",
    INTEGER,
    "The number of bits that are set.",
    lambda xp, x: xp.bitwise_count(x.view(f"u{x.itemsize}")),
    "x: T",
    "y: uint8",
    base=Elementwise,
    formula=None,
)
