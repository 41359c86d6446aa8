"""Ops that read or write a regular part of a tensor."""

from __future__ import annotations

from typing import Any

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.arrays.strided import Sliced
from graphrt.ops.common import INDEX_TYPE, blank, block, followed_ints, with_ints

_BOUNDS = "begin: Index, end: Index, strides: Index"


def _masks(declared: Sliced) -> dict[str, Any]:
    return {name: mask for name, mask in vars(declared).items() if name.endswith("_mask")}


@op("Slice", inputs="input: T, begin: Index, size: Index", outputs="output: T")
class Slice:
    """The block of a given size that starts at `begin`; a size of -1 takes the rest."""

    fails_on = traits.SHAPES
    moves_data = True
    host_inputs = ("begin", "size")
    view_operation = "slice"

    T: DType
    Index: DType = INDEX_TYPE

    def shape(self, value: Known, begin: Known, size: Known) -> Known | Shape:
        vector = begin.shape.merge(size.shape, "shapes of begin and size").with_rank(1, "begin")
        rank = merge_dims(value.shape.rank, vector[0], "input's rank and the length of begin")
        if rank is None:
            return UNKNOWN
        starts, sizes = (known.ints() or [None] * rank for known in (begin, size))
        shape = Shape(map(_block_size, range(rank), value.shape.with_rank(rank), starts, sizes))
        elements = followed_ints(value)
        if not rank or elements is None or starts[0] is None or shape[0] is None:
            return shape
        return with_ints(self.T, shape, elements[starts[0] :][: shape[0]])

    def evaluate(self, xp: ArrayModule, value: Array, begin: Array, size: Array) -> Array:
        spans = zip(begin.tolist(), size.tolist(), strict=True)
        return block(value, [slice(at, None if n == -1 else at + n) for at, n in spans])

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, begin, _ = forward.inputs
        after = forward.shape_of(value, self.Index) - forward.shape_of(grad, self.Index) - begin
        return ops.Pad(grad, ops.Pack([begin, after], 1)), None, None


def _block_size(axis: int, dim: Dim, start: Dim, size: Dim) -> Dim:
    least_stop = (start or 0) + max(size or 0, 0)
    if (start or 0) < 0 or (size or 0) < -1 or (dim is not None and least_stop > dim):
        raise InvalidArgumentError(
            f"begin {start} and size {size} do not fit axis {axis}, of size {dim}.",
            "keep the block inside the input; a size of -1 takes all that is left.",
        )
    if size != -1:
        return size
    return None if dim is None or start is None else dim - start


@op("StridedSlice", inputs=f"input: T, {_BOUNDS}", outputs="output: T")
class StridedSlice(Sliced):
    """What Python's indexing with slices, integers, None and an ellipsis selects."""

    fails_on = traits.SHAPES
    moves_data = True
    host_inputs = ("begin", "end", "strides")
    view_operation = "slice"

    T: DType
    Index: DType = one_of(dtypes.int16, dtypes.INDEX)

    def shape(self, value: Known, *bounds: Known) -> Known | Shape:
        slicing = self.resolve(value.shape, *bounds)
        if slicing is None:
            return UNKNOWN
        elements = followed_ints(value)
        if elements is None or any(None in axis for axis in slicing.ranges):
            return slicing.shape
        if not all(bound.shape.is_fully_defined() for bound in bounds):
            return slicing.shape  # a known value would spare the node its check of them
        for axis in slicing.ranges:
            elements = elements[axis.as_slice()]
        return with_ints(self.T, slicing.shape, elements)

    def evaluate(self, xp: ArrayModule, value: Array, *bounds: Array) -> Array:
        return self.view(value, *bounds)

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, *bounds = forward.inputs
        index_type = dtypes.int64 if self.Index is dtypes.int64 else dtypes.int32
        begin, end, strides = (forward.cast(bound, index_type) for bound in bounds)
        sizes = forward.shape_of(value, index_type)
        return (
            ops.StridedSliceGrad(sizes, begin, end, strides, grad, **_masks(self)),
            None,
            None,
            None,
        )


@op("StridedSliceGrad", inputs=f"shape: Index, {_BOUNDS}, dy: T", outputs="output: T")
class StridedSliceGrad(Sliced):
    """Zeros of the given shape, with `dy` in a strided slice."""

    moves_data = True
    host_inputs = ("shape", "begin", "end", "strides")

    T: DType
    Index: DType = INDEX_TYPE

    def shape(self, sizes: Known, begin: Known, end: Known, strides: Known, dy: Known) -> Shape:
        shape = sizes.as_shape()
        if (slicing := self.resolve(shape, begin, end, strides)) is not None:
            slicing.shape.merge(dy.shape, "shapes of the slice and dy")
        return shape

    def evaluate(
        self, xp: ArrayModule, sizes: Array, begin: Array, end: Array, strides: Array, dy: Array
    ) -> Array:
        result = blank(xp, sizes.tolist(), dy.dtype)
        self.view(result, begin, end, strides)[...] = dy
        return result

    def gradient(self, forward: Call, grad: Value) -> Value:
        return None, None, None, None, ops.StridedSlice(grad, *forward.inputs[1:4], **_masks(self))


@op("TensorStridedSliceUpdate", inputs=f"input: T, {_BOUNDS}, value: T", outputs="output: T")
class TensorStridedSliceUpdate(Sliced):
    """A copy of the input, with `value` in a strided slice."""

    T: DType
    Index: DType = INDEX_TYPE

    def shape(self, target: Known, begin: Known, end: Known, strides: Known, value: Known) -> Shape:
        self.check_assigned(target.shape, value.shape, begin, end, strides)
        return target.shape

    def evaluate(
        self, xp: ArrayModule, target: Array, begin: Array, end: Array, strides: Array, value: Array
    ) -> Array:
        result = target.copy()
        self.view(result, begin, end, strides)[...] = value
        return result

    def gradient(self, forward: Call, grad: Value) -> Value:
        _, begin, end, strides, value = forward.inputs
        part = ops.StridedSlice(grad, begin, end, strides, **_masks(self))
        rest = ops.TensorStridedSliceUpdate(
            grad, begin, end, strides, forward.filled_like(part, 0), **_masks(self)
        )
        summed = forward.unbroadcast(part, value, [part.shape])
        return rest, None, None, None, forward.reshaped_like(summed, value)  # it may have more 1s
