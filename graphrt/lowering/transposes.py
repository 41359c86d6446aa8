"""Spares the copy of a transpose that leaves the elements in order."""

from __future__ import annotations

import numpy as np

from graphrt import ops
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.rules import decline, rule


@rule(pat.op("Transpose", pat.any("x"), pat.const("perm")))
def reshape_for_transpose(x: Tensor, perm: Array) -> Tensor:
    """Only axes of size 1 move. This comes last, since as transposes they may still cancel."""
    dims = x.shape.dims
    if dims is None or 0 in dims or dims.count(None) > 1:
        raise decline("the shape cannot be written as a constant")
    long_axes = [axis % len(dims) for axis in perm.tolist() if dims[axis] != 1]
    if long_axes != sorted(long_axes):
        raise decline("elements change places")
    return ops.Reshape(x, np.array([dims[axis] or -1 for axis in perm], np.int64))
