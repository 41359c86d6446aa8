"""What a gradient rule is told of the forward op, and the steps that many rules share.

All of it works on symbolic and eager tensors alike, and adds no node where shapes are known.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import DType, int32
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.shape import Shape

Value = Any  # a symbolic or an eager tensor


class Call:
    """One application of an op. Each sequence has an entry for each argument: a list for a list.

    `needs` says which inputs want a gradient. A rule may return None for the others.
    """

    __slots__ = ("inputs", "needs", "outputs")

    def __init__(
        self, inputs: Sequence[Value], outputs: Sequence[Value], needs: Sequence[Any]
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.needs = needs

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @staticmethod
    def ints(value: Value) -> list[int] | None:
        """The flattened elements of an integer tensor, if they are known already."""
        array = value if isinstance(value, np.ndarray) else value.static_value()
        return None if array is None else array.reshape(-1).tolist()

    @staticmethod
    def scalar(value: Value) -> Value:
        """An axis or a count as an op's input: an int if it is known, else an int32 scalar."""
        if (known := Call.ints(value)) is not None:
            return known[0]
        return Call.cast(value if value.shape.rank == 0 else call("Reshape", value, []), int32)

    @staticmethod
    def size_along(value: Value, axis: Value) -> Value:
        """The size of one axis: an int if it is known, else an int32 scalar."""
        size = value.shape[axis] if isinstance(axis, int) else None
        return call("Shape", value)[axis] if size is None else size

    @staticmethod
    def shape_of(value: Value, dtype: DType | None = None) -> Value:
        """The shape as an op's input, int32 unless told: an array if it is known, else a tensor."""
        dims = value.shape.concrete
        if dims is None or (dims and max(dims) >= 2**31):
            return call("Shape", value, out_type=dtype)
        return np.array(dims, dtype.numpy if dtype else np.int32)

    @staticmethod
    def filled_like(value: Value, number: int) -> Value:
        """Zeros or ones, for which only the shape of `value` has to be kept."""
        if not value.dtype.itemsize:
            return call("OnesLike" if number else "ZerosLike", value)
        return call("Fill", Call.shape_of(value), np.array(number, value.dtype.numpy))

    @staticmethod
    def reshaped_like(grad: Value, value: Value) -> Value:
        if grad.shape == value.shape and value.shape.is_fully_defined():
            return grad
        return call("Reshape", grad, Call.shape_of(value))

    @staticmethod
    def total(value: Value) -> Value:
        """The sum of all elements."""
        return call("Sum", call("Reshape", value, [-1]), 0)

    @staticmethod
    def conj(value: Value) -> Value:
        return call("Conj", value) if value.dtype.is_complex else value

    @staticmethod
    def cast(value: Value, dtype: DType) -> Value:
        if isinstance(value, np.ndarray):
            return value.astype(dtype.numpy)
        return value if value.dtype is dtype else call("Cast", value, DstT=dtype)

    @staticmethod
    def slices(values: Value, indices: Value, dense_shape: Value) -> IndexedSlices:
        """A gradient that is zero but for the rows at `indices`."""
        if isinstance(dense_shape, np.ndarray):
            dense_shape = call("Const", value=dense_shape, dtype=dense_shape.dtype)
        return IndexedSlices(values, indices, dense_shape)

    def unbroadcast(self, grad: Value, value: Value, others: Sequence[Shape] = ()) -> Value:
        """`grad` summed down to the shape of `value`.

        `others` are the shapes that it was broadcast against: by default, the other inputs'.
        """
        others = others or [x.shape for x in self.inputs if x is not value]
        axes = _stretched_axes(value.shape, others)
        if axes is None:
            sizes = self.shape_of(value)
            found, _ = call("BroadcastGradientArgs", sizes, self.shape_of(grad))
            return call("Reshape", call("Sum", grad, found), sizes)
        if not axes:
            return grad
        added = max(len(shape) for shape in others) - len(value.shape)
        if added <= 0 or len(axes) == added:
            return call("Sum", grad, axes, keep_dims=added <= 0)
        return call("Reshape", call("Sum", grad, axes), self.shape_of(value))


def _stretched_axes(shape: Shape, others: Sequence[Shape]) -> list[int] | None:
    """The result's axes along which `shape` is repeated; None if only a run can tell."""
    if all(other.rank == 0 for other in others):
        return []
    if shape.dims is None or any(other.dims is None for other in others):
        return None
    rank = max(len(shape), *(len(other) for other in others))
    axes = list(range(rank - len(shape)))
    for back in range(-len(shape), 0):
        if any(len(other) >= -back and other[back] != 1 for other in others):
            if shape[back] is None:
                return None
            if shape[back] == 1:
                axes.append(rank + back)
    return axes
