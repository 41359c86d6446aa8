"""What TensorLists and TensorArrays share: checks of indexes and element shapes, and joining."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.lists import Optional, TensorList
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import blank


def checked_index(index: Any, length: int) -> int:
    if not 0 <= (position := int(index)) < length:
        raise InvalidArgumentError(
            f"index {position} is out of range for {length} elements.",
            "use a smaller index, or reserve more elements.",
        )
    return position


def check_dtype(held: DType, asked: DType) -> None:
    if held is not asked:
        raise InvalidArgumentError(
            f"the elements are {held}, not {asked}.", f"read and write them as {held}."
        )


def shape_of(item: Any) -> Shape:
    return Shape(item.shape if isinstance(item, np.ndarray) else ())


def check_fits(element_shape: Shape, item: Any) -> Shape:
    return element_shape.merge(shape_of(item), "shapes of the elements")


def zeros(dtype: DType, shape: Shape) -> Array:
    """What an element that was never written reads as."""
    if dtype.is_handle and shape.size != 0:
        raise InvalidArgumentError(
            f"an element of type {dtype} was never written.", "write it first."
        )
    if shape.concrete is None:
        raise InvalidArgumentError(
            f"an element was never written, and its shape {shape} is not fully known.",
            "write it first, or give a fully known element shape.",
        )
    return blank(np, shape.concrete, dtype.numpy)


def _as_arrays(items: Sequence[Any], dtype: DType) -> Sequence[Any]:
    """The items, with each lone variant in an array of rank 0."""
    if dtype is dtypes.resource:
        raise UnimplementedError(
            f"elements of type {dtype} cannot be joined into a tensor.", "read them one by one."
        )
    if dtype is not dtypes.variant:
        return items
    return [
        item
        if item is None or isinstance(item, np.ndarray)
        else np.fromiter([item], object).reshape(())
        for item in items
    ]


def stack(items: Sequence[Any], dtype: DType, shape: Shape) -> Array:
    """The items, which must have one shape, along a new first axis. None stands for zeros."""
    items = _as_arrays(items, dtype)
    for dims in {item.shape for item in items if item is not None}:
        shape = shape.merge(Shape(dims), "shapes of the elements")
    if not items:
        return zeros(dtype, (0,) + shape)
    limits.check_tensor([len(items), *(shape.concrete or ())], dtype.itemsize)
    unwritten = zeros(dtype, shape) if any(item is None for item in items) else None
    return np.concatenate([(unwritten if item is None else item)[None] for item in items])  # type: ignore[index]


def concatenate(items: Sequence[Array], dtype: DType, row_shape: Shape) -> tuple[Array, list[int]]:
    """The items joined along their first axis, and their lengths."""
    items = _as_arrays(items, dtype)
    for item in items:
        row_shape = row_shape.merge(
            shape_of(item).with_rank_at_least(1, "each element")[1:], "row shapes"
        )
    lengths = [len(item) for item in items]
    limits.check_tensor([sum(lengths), *(row_shape.concrete or ())], dtype.itemsize)
    return np.concatenate(items) if items else zeros(dtype, (0,) + row_shape), lengths


def rows(tensor: Array, count: int | None = None) -> list[Array]:
    length = shape_of(tensor).with_rank_at_least(1, "the tensor")[0]
    if count not in (None, length):
        raise InvalidArgumentError(
            f"there are {count} indexes for {length} rows.", "give one index for each row."
        )
    limits.check_list(len(tensor))
    if tensor.ndim == 1 and len(tensor) and isinstance(tensor[0], TensorList | Optional):
        return tensor.tolist()  # alone, these are in no array
    return [tensor[row, ...] for row in range(len(tensor))]


def split(tensor: Array, lengths: Array) -> list[Array]:
    total = shape_of(tensor).with_rank_at_least(1, "the tensor")[0]
    if lengths.ndim != 1 or (lengths < 0).any() or sum(lengths.tolist()) != total:
        raise InvalidArgumentError(
            f"the lengths {lengths.tolist()} do not split {total} rows.",
            "give a vector of lengths that add up to the first dimension.",
        )
    return np.split(tensor, np.cumsum(lengths)[:-1]) if lengths.size else []


def add_itemwise(a: Any, b: Any) -> Any:
    """The sum of two lists or optionals, in which an unwritten element counts as zeros."""
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        check_fits(shape_of(a), b)
        return np.asarray(a + b)
    if (
        type(a) is not type(b)
        or not isinstance(a, TensorList | Optional)
        or len(a.items) != len(b.items)
    ):
        raise InvalidArgumentError("the values cannot be added.", "give lists of the same length.")
    if isinstance(a, TensorList):
        check_dtype(a.dtype, b.dtype)
        a = a._replace(element_shape=a.element_shape.merge(b.element_shape, "element shapes"))
    return a._replace(items=tuple(map(add_itemwise, a.items, b.items)))
