"""Ops that read TensorLists."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import INDEX, DType
from graphrt.ir.known import Known
from graphrt.ir.lists import TensorList
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import held
from graphrt.ops.control import list_elements as elements
from graphrt.ops.control.list_checks import (
    OfElements,
    as_list,
    known_shape,
    spelling_of,
    spelt_shape,
)


@op(
    "TensorListGetItem",
    "input_handle: variant, index: int32, element_shape: Tshape",
    "item: element_dtype",
)
class TensorListGetItem(OfElements):
    """One element; zeros if it was never written."""

    Tshape: DType = one_of(INDEX, default=dtypes.int32)

    def shape(self, handle: Known, index: Known, spelling: Known) -> Shape:
        index.shape.with_rank(0, "the index")
        return held(handle)

    def evaluate(self, xp: ArrayModule, handle: Any, index: Array, spelling: Array) -> Any:
        source = self.checked(handle)
        return self.item(source, elements.checked_index(index, len(source.items)), spelling)

    def gradient(self, forward: Call, grad: Value) -> Value:
        handle, index, _ = forward.inputs
        return ops.TensorListSetItem(self.unwritten_like(handle), index, grad), None, None


@op(
    "TensorListPopBack",
    "input_handle: variant, element_shape: int32",
    "output_handle: variant, tensor: element_dtype",
)
class TensorListPopBack(OfElements):
    """The list without its last element, and that element."""

    def shape(self, handle: Known, spelling: Known) -> tuple[Known, Shape]:
        return Known(dtypes.variant, SCALAR, item=handle.item), held(handle)

    def evaluate(self, xp: ArrayModule, handle: Any, spelling: Array) -> tuple[TensorList, Any]:
        source = self.checked(handle)
        if not source.items:
            raise InvalidArgumentError("the list is empty.", "pop no more than was pushed.")
        return source._replace(items=source.items[:-1]), self.item(source, -1, spelling)

    def gradient(self, forward: Call, of_rest: Value, of_item: Value) -> Value:
        if of_item is None:  # a list of integers, inside a list of lists
            of_item = forward.filled_like(forward.outputs[1], 0)
        return ops.TensorListPushBack(of_rest, of_item), None


@op("TensorListStack", "input_handle: variant, element_shape: int32", "tensor: element_dtype")
class TensorListStack(OfElements):
    """The elements along a new first axis."""

    num_elements: int = -1

    def shape(self, handle: Known, spelling: Known) -> Shape:
        length = None if self.num_elements < 0 else self.num_elements
        return (length,) + held(handle).merge(known_shape(spelling), "element shapes")

    def evaluate(self, xp: ArrayModule, handle: Any, spelling: Array) -> Array:
        source = self.checked(handle)
        if -1 != self.num_elements != len(source.items):
            raise InvalidArgumentError(
                f"the list has {len(source.items)} elements, not {self.num_elements}.",
                "set num_elements to -1 if the length varies.",
            )
        return self.stacked(source, source.items, spelling)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.TensorListFromTensor(grad, spelling_of(forward.inputs[0])), None


@op(
    "TensorListGather",
    "input_handle: variant, indices: int32, element_shape: int32",
    "values: element_dtype",
)
class TensorListGather(OfElements):
    """The elements at `indices`, along a new first axis."""

    def shape(self, handle: Known, indices: Known, spelling: Known) -> Shape:
        return (indices.shape.size,) + held(handle)

    def evaluate(self, xp: ArrayModule, handle: Any, indices: Array, spelling: Array) -> Array:
        items = self.checked(handle).items
        chosen = [items[elements.checked_index(index, len(items))] for index in indices.flat]
        return self.stacked(handle, chosen, spelling)

    def gradient(self, forward: Call, grad: Value) -> Value:
        handle, indices, _ = forward.inputs
        distinct, places = ops.Unique(ops.Reshape(indices, [-1]))
        rows = ops.UnsortedSegmentSum(grad, places, ops.Size(distinct))
        zeros = self.unwritten_like(handle)
        return ops.TensorListScatterIntoExistingList(zeros, rows, distinct), None, None


class _Concatenates(OfElements):
    def shape(self, handle: Known, *_: Known) -> tuple[Shape, Shape]:
        return (None,) + held(handle)[1:], Shape([None])

    def joined(self, handle: Any, given: Shape, leading: Any) -> tuple[Array, list[int]]:
        source = self.checked(handle)
        shape = source.element_shape.merge(given, "element shapes")
        shape = shape.with_rank_at_least(1, "each element")
        length, row_shape = shape[0], shape[1:]
        written = {elements.shape_of(item) for item in source.items if item is not None}
        for each in written:
            each = shape.merge(each, "shapes of the elements").with_rank_at_least(1, "each element")
            row_shape = row_shape.merge(each[1:], "row shapes")
        if len(written) == 1:
            length = written.pop()[0]
        lengths = [*leading, *[length] * len(source.items)]

        @functools.cache  # so that many unwritten elements take the memory of one
        def zeros(length: int | None) -> Array:
            return elements.zeros(source.dtype, (length,) + row_shape)

        items = [zeros(lengths[i]) if item is None else item for i, item in enumerate(source.items)]
        return elements.concatenate(items, source.dtype, row_shape)

    def gradient(self, forward: Call, grad: Value, _: None) -> Value:
        handle, *settings = forward.inputs
        parts = ops.TensorListSplit(grad, spelling_of(handle), forward.outputs[1])
        return (parts, None, None) if settings else parts


@op("TensorListConcat", "input_handle: variant", "tensor: element_dtype, lengths: int64")
class TensorListConcat(_Concatenates):
    """The elements joined along their first axis, and their lengths."""

    element_shape: Shape = UNKNOWN

    def evaluate(self, xp: ArrayModule, handle: Any) -> tuple[Array, list[int]]:
        return self.joined(handle, self.element_shape, ())


@op(
    "TensorListConcatV2",
    "input_handle: variant, element_shape: shape_type, leading_dims: int64",
    "tensor: element_dtype, lengths: int64",
)
class TensorListConcatV2(_Concatenates):
    """The elements joined along their first axis.

    An unwritten one has the length that `leading_dims` gives, or else that of all the others.
    """

    shape_type: DType = one_of(INDEX)

    def evaluate(self, xp: ArrayModule, handle: Any, spelling: Array, leading: Array) -> Any:
        return self.joined(handle, spelt_shape(spelling), leading.reshape(-1).tolist())


@op("TensorListLength", "input_handle: variant", "length: int32")
class TensorListLength:
    """The number of elements."""

    reads_only_shapes = True

    def shape(self, handle: Known) -> Shape:
        return SCALAR

    def evaluate(self, xp: ArrayModule, handle: Any) -> int:
        return len(as_list(handle).items)


@op("TensorListElementShape", "input_handle: variant", "element_shape: shape_type")
class TensorListElementShape:
    """The shape that the list asks of its elements, with -1 for what is unknown."""

    reads_only_shapes = True

    shape_type: DType = one_of(INDEX)

    def shape(self, handle: Known) -> Known | Shape:
        dims = held(handle).dims
        return UNKNOWN if dims is None else Known.of_ints(self.shape_type, dims)

    def evaluate(self, xp: ArrayModule, handle: Any) -> Array:
        dims = as_list(handle).element_shape.dims
        return np.array(-1 if dims is None else [-1 if dim is None else dim for dim in dims])
