"""Bounds the memory that passes add to a graph, in constants that they compute."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable

import numpy as np

from graphrt import limits
from graphrt.ir.graph import Graph
from graphrt.ir.values import Array, LazyArray

_BYTES_FOR_A_STORED_BYTE = 4  # enough to turn every weight from int8 into float32


class Budget:
    """The bytes that are left: `folded_bytes`, and more for the constants that `graph` holds."""

    def __init__(self, graph: Graph) -> None:
        bodies = (graph, *(function.graph for function in graph.functions.values()))
        values = (op.attrs["value"] for b in bodies for op in b.operations if op.type == "Const")
        stored = sum(map(_stored_bytes, {id(value): value for value in values}.values()))
        self._left = limits.planning().folded_bytes + _BYTES_FOR_A_STORED_BYTE * stored
        self._replaced: weakref.WeakValueDictionary[int, Array | LazyArray] = (
            weakref.WeakValueDictionary()
        )

    def take(self, size: int, replaced: Iterable[Array | LazyArray] = ()) -> bool:
        """Count `size` new bytes, if they fit once the constants `replaced` have gone.

        Each of those counts only once, since nodes in many functions may share it.
        """
        freed = {id(value): value for value in replaced if id(value) not in self._replaced}
        growth = size - sum(value.nbytes for value in freed.values())
        if growth > max(self._left, 0):
            return False
        if freed:
            self._replaced.update(freed)
        self.charge(max(growth, 0))
        return True

    def charge(self, size: int) -> None:
        """Count bytes that have been taken already."""
        self._left -= size


def _stored_bytes(value: Array | LazyArray) -> int:
    """A broadcast, which is how a file lists one value for many, has few."""
    if isinstance(value, np.ndarray) and 0 in value.strides:
        axes = zip(value.shape, value.strides, strict=True)
        return value.itemsize * math.prod(size for size, stride in axes if stride)
    return value.nbytes
