"""Checks the commonest nodes that only move data, so that a stored plan need not import their ops.

Their kernels take any dtype and check their attributes. They trust only what is listed here.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType

# The inputs and the outputs: x has the dtype of the data, i is an index, and + repeats the last.
SIGNATURES = {
    "ConcatV2": ("xx+i", "x"),
    "ExpandDims": ("xi", "x"),
    "Fill": ("ix", "x"),
    "GatherV2": ("xii", "x"),
    "Pack": ("x+", "x"),
    "Pad": ("xi", "x"),
    "Reshape": ("xi", "x"),
    "Shape": ("x", "i"),
    "Slice": ("xii", "x"),
    "Split": ("ix", "x+"),
    "Squeeze": ("x", "x"),
    "StridedSlice": ("xiii", "x"),
    "Tile": ("xi", "x"),
    "Transpose": ("xi", "x"),
    "Unpack": ("x", "x+"),
}


class _End:
    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype


class Outline:
    """As much of a node as its kernel's factory reads."""

    def __init__(
        self, op_type: str, attrs: dict[str, Any], given: Sequence[DType], made: Sequence[DType]
    ) -> None:
        self.type, self.attrs = op_type, attrs
        self.inputs, self.outputs = list(map(_End, given)), list(map(_End, made))


def has_outline(op_type: str, given: Sequence[DType], made: Sequence[DType]) -> bool:
    data: set[DType] = set()
    for letters, types in zip(SIGNATURES.get(op_type, ()), (given, made), strict=False):
        head, repeats, tail = letters.partition("+")
        letters = head + "x" * (len(types) - len(head + tail) if repeats else 0) + tail
        pairs = list(zip(letters, types, strict=False))
        data.update(dtype for letter, dtype in pairs if letter == "x")
        are_indices = all(dtype in dtypes.INDEX for letter, dtype in pairs if letter == "i")
        if len(letters) != len(types) or not are_indices:
            return False
    return len(data) == 1 and all(dtype.itemsize for dtype in data)
