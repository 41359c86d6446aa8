"""A sparse gradient: some rows of a tensor that is otherwise zero."""

from __future__ import annotations

from typing import Any

from graphrt.ir.dispatch import call
from graphrt.ir.operators import TensorOperators
from graphrt.ir.shape import Shape
from graphrt.ir.slots import set_slots


class IndexedSlices(TensorOperators):
    """The tensor of shape `dense_shape` whose row `indices[i]` is `values[i]`; repeats add up.

    Given to an op or fetched, it stands for that dense tensor.
    """

    __slots__ = ("dense_shape", "dtype", "fetched", "indices", "values")
    __setstate__ = set_slots

    def __init__(self, values: Any, indices: Any, dense_shape: Any) -> None:
        self.values = values
        self.indices = indices
        self.dense_shape = dense_shape
        self.dtype = values.dtype
        self.fetched: Any = None  # the dense tensor that Sessions fetch, once one has asked

    @property
    def shape(self) -> Shape:
        sizes = self.dense_shape.static_value()
        return (None,) + self.values.shape[1:] if sizes is None else Shape(sizes.tolist())

    def to_dense(self) -> Any:
        rows = self.shape[0]
        count = self.dense_shape[0] if rows is None else rows
        return call("UnsortedSegmentSum", self.values, self.indices, count)

    def __repr__(self) -> str:
        return f"<IndexedSlices {self.dtype}{self.shape}>"


def dense(value: Any) -> Any:
    return value.to_dense() if isinstance(value, IndexedSlices) else value
