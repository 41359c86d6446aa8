"""Sizes that are ints where they are known and int32 scalars where not; and moving axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.decomposing import NeedsMore, rank_of
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor

Size = Any  # an int, or an int32 scalar


def is_int(size: Size, value: int | None = None) -> bool:
    return isinstance(size, int) and value in (None, size)


def are_same(a: Size, b: Size) -> bool:
    return a is b or (is_int(a) and is_int(b, a))


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if is_int(a) and is_int(b) else ops.Maximum(a, b)


def sizes_of(x: Tensor) -> list[Size]:
    shape = None if rank_of(x) == 0 or x.shape.is_fully_defined() else ops.Shape(x)
    return [shape[axis] if size is None else size for axis, size in enumerate(x.shape)]  # type: ignore[index]


def vector(sizes: Sequence[Size]) -> Any:
    if all(map(is_int, sizes)):
        if any(abs(size) >> 31 for size in sizes):
            raise InvalidArgumentError(
                f"the sizes {sizes} do not fit in int32.", "use smaller ones."
            )
        return np.array(list(sizes), np.int32)
    return ops.Pack([np.int32(size) if is_int(size) else size for size in sizes])


def elements(x: Tensor) -> list[Size]:
    """Those of an integer tensor, flattened. One that was joined from scalars gives them back."""
    known, op = x.known.ints(), x.op
    if known is None:
        raise NeedsMore
    if None not in known:
        return list(known)
    if op.type == "ConcatV2" and x.shape.rank == 1:
        return [size for part in op.inputs[:-1] for size in elements(part)]
    if op.type in ("Reshape", "ExpandDims") or (
        op.type == "Cast" and op.inputs[0].dtype in dtypes.INDEX
    ):
        return elements(op.inputs[0]) if op.inputs[0].shape.size is not None else _each(x, known)
    return _each(x, known)


def _each(x: Tensor, known: list[int | None]) -> list[Size]:
    x = cast(x, dtypes.int32)
    if x.shape.rank == 0:
        return [x]
    flat = x if x.shape.rank == 1 else ops.Reshape(x, [-1])
    return [flat[i] if size is None else size for i, size in enumerate(known)]


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else ops.Cast(x, DstT=dtype)


def constant(value: Any, dtype: DType) -> Tensor:
    return ops.Const(value=np.asarray(value).astype(dtype.numpy), dtype=dtype)


def only_value(x: Tensor) -> Any:
    """That of a constant scalar; else None."""
    return x.known.value[()] if x.shape.rank == 0 and x.known.value is not None else None


def reshaped(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    is_so = all(map(is_int, sizes)) and x.shape.dims == tuple(sizes)
    return x if is_so else ops.Reshape(x, vector(sizes))


def broadcast(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    is_so = all(map(is_int, sizes)) and x.shape.dims == tuple(sizes)
    return x if is_so else ops.BroadcastTo(x, vector(sizes))


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    return x if list(order) == list(range(rank_of(x))) else ops.Transpose(x, vector(order))


def arranged(x: Tensor, labels: Sequence[Any], wanted: Sequence[Any]) -> Tensor:
    """From axes that have `labels`, to those in the order `wanted`."""
    return transposed(x, [list(labels).index(label) for label in wanted])


def with_units(x: Tensor, axes: Sequence[int]) -> Tensor:
    """With a new axis of size 1 at each of these places of the result, which are in order.

    A reduction that had dropped just those keeps them instead, as fusions expect.
    """
    op = x.op
    if axes and op.traits.reduction_operation and op.attrs.get("keep_dims") is False:
        dropped = op.inputs[1].known.value
        if dropped is not None and dropped.reshape(-1).tolist() == list(axes):
            return getattr(ops, op.type)(*op.inputs, keep_dims=True)
    for axis in axes:
        x = ops.ExpandDims(x, axis)
    return x


def iota(size: Size, axis: int, rank: int, dtype: DType = dtypes.int32) -> Tensor:
    """0, 1, 2 ... along `axis`. Its other axes have the size 1."""
    return reshaped(
        cast(ops.Range(0, size, 1), dtype), [size if a == axis else 1 for a in range(rank)]
    )


def is_iota(x: Tensor, axis: int) -> bool:
    source = x.op.inputs[0] if x.op.type == "BroadcastTo" else x
    others = [size for a, size in enumerate(source.shape) if a != axis]
    is_along = source.shape.rank == x.shape.rank and set(others) <= {1}
    is_along = is_along and source.shape[axis] == x.shape[axis]
    while source.op.type in ("Reshape", "Cast") and source.dtype in dtypes.INDEX:
        source = source.op.inputs[0]
    bounds = [only_value(t) for t in source.op.inputs[::2]]
    return is_along and source.op.type == "Range" and bounds == [0, 1]
