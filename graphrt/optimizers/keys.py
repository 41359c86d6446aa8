"""Hashable stand-ins for attributes and constants, equal only where those are the same."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from graphrt.ir.attrs import FuncRef, array_key
from graphrt.ir.graph import Operation
from graphrt.ir.values import LazyArray
from graphrt.optimizers.derived import LARGE_BYTES

_ANNOTATIONS = frozenset({"_class", "_primitive", "_output_shapes"})


def attrs_key(op: Operation) -> Hashable:
    attrs = op.attr_values
    names = [name for name in sorted(attrs) if name not in _ANNOTATIONS]
    return *names, *[value_key(attrs[name]) for name in names]


def value_key(value: Any) -> Hashable:
    """Large arrays are never read: they are equal only to themselves, while they are alive."""
    if isinstance(value, (np.ndarray, LazyArray)):
        if value.nbytes >= LARGE_BYTES or (isinstance(value, LazyArray) and value.dtype.hasobject):
            return id(value)
        return array_key(value)
    if isinstance(value, float):
        return value.hex()  # which tells -0.0 from 0.0
    if isinstance(value, list):
        return tuple(map(value_key, value))
    if isinstance(value, FuncRef):
        return value.name, tuple((name, value_key(item)) for name, item in value.attrs.items())
    return value
