"""The arrays that constants hold. Traces share theirs, and so also what kernels pack of them."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Hashable

import numpy as np

from graphrt.ir.graph import Graph
from graphrt.ir.values import Array, LazyArray

FEWEST_BYTES_SHARED = 1 << 10
_alive: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def constant_for(graph: Graph, array: Array | LazyArray) -> Array | LazyArray:
    """What a Const of `graph` is to hold for a frozen array."""
    is_shared = graph.outermost.is_trace and isinstance(array, np.ndarray)
    return interned(np.asarray(array)) if is_shared else array


def interned(array: Array) -> Array:
    """The frozen `array`, or an earlier one with the same contents that is still alive."""
    if array.nbytes < FEWEST_BYTES_SHARED:
        return array
    bits = _bits(array)
    digest = hash(tuple(bits)) if array.dtype.hasobject else zlib.crc32(bits.data)
    found = _alive.setdefault((array.dtype, array.shape, digest), array)
    return found if found is array or np.array_equal(_bits(found), bits) else array


def _bits(array: Array) -> Array:
    flat = array.reshape(-1)
    return flat if array.dtype.hasobject else flat.view(f"u{min(array.itemsize, 8)}")
