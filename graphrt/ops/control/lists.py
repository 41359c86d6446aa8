"""Ops that make and change TensorLists, which are lists of tensors. Writing gives a new list."""

from __future__ import annotations

from typing import Any

from graphrt import limits, ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import INDEX, DType
from graphrt.ir.known import Known
from graphrt.ir.lists import TensorList
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import count_of
from graphrt.ops.control import list_elements as elements
from graphrt.ops.control.list_checks import (
    OfElements,
    as_list,
    known_shape,
    row_shape,
    spelt_shape,
)


def _resized(items: tuple[Any, ...], length: int) -> tuple[Any, ...]:
    limits.check_list(length)
    return items[:length] + (None,) * (length - len(items))


def _check_rows(tensor: Known, indices: Known) -> None:
    (count,) = indices.shape.with_rank(1, "the indices")
    tensor.shape.with_rank_at_least(1, "the tensor").merge_dim(
        0, count, "numbers of rows and indices"
    )


def _scattered(into: TensorList, tensor: Array, indices: Array) -> TensorList:
    items = list(_resized(into.items, max(len(into.items), int(indices.max(initial=-1)) + 1)))
    for index, row in zip(indices, elements.rows(tensor, len(indices)), strict=True):
        elements.check_fits(into.element_shape, row)
        items[elements.checked_index(index, len(items))] = row
    return into._replace(items=tuple(items))


def _cut_to(grad: Value, handle: Value) -> Value:
    """The gradient of a list, at the length that it had as `handle`."""
    return ops.TensorListResize(grad, ops.TensorListLength(handle))


class _MakesList(OfElements):
    shape_type: DType = one_of(INDEX)

    def new_list(self, spelling: Array, items: Any = (), max_length: int = -1) -> TensorList:
        shape = spelt_shape(spelling)
        for dims in {getattr(item, "shape", ()) for item in items if item is not None}:
            shape.merge(Shape(dims), "shapes of the elements")
        return TensorList(self.element_dtype, shape, tuple(items), max_length)


class _ChangesList(OfElements):
    def shape(self, handle: Known, *_: Known) -> Known:
        return Known(dtypes.variant, SCALAR, item=handle.item)


@op("EmptyTensorList", "element_shape: shape_type, max_num_elements: int32", "handle: variant")
class EmptyTensorList(_MakesList):
    """An empty list, to which at most `max_num_elements` (-1: any number) may be pushed."""

    def shape(self, spelling: Known, count: Known) -> Known:
        count.shape.with_rank(0, "the number of elements")
        return self.known_list(known_shape(spelling))

    def evaluate(self, xp: ArrayModule, spelling: Array, count: Array) -> TensorList:
        return self.new_list(spelling, max_length=int(count))


@op("TensorListReserve", "element_shape: shape_type, num_elements: int32", "handle: variant")
class TensorListReserve(EmptyTensorList):
    """A list of `num_elements` unwritten elements."""

    sized_by = ("num_elements",)

    def shape(self, spelling: Known, count: Known) -> Known:
        count_of(count, "num_elements")
        return self.known_list(known_shape(spelling))

    def evaluate(self, xp: ArrayModule, spelling: Array, count: Array) -> TensorList:
        return self.new_list(spelling, _resized((), int(count)))


@op(
    "TensorListFromTensor",
    "tensor: element_dtype, element_shape: shape_type",
    "output_handle: variant",
)
class TensorListFromTensor(_MakesList):
    """The list of a tensor's rows."""

    def shape(self, tensor: Known, spelling: Known) -> Known:
        shape = known_shape(spelling)
        shape.merge(tensor.shape.with_rank_at_least(1, "the tensor")[1:], "shapes of the elements")
        return self.known_list(shape)

    def evaluate(self, xp: ArrayModule, tensor: Array, spelling: Array) -> TensorList:
        return self.new_list(spelling, elements.rows(tensor))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.TensorListStack(grad, row_shape(forward.inputs[0]), self.element_dtype), None


@op(
    "TensorListScatterV2",
    "tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: int32",
    "output_handle: variant",
)
@op(
    "TensorListScatter",
    "tensor: element_dtype, indices: int32, element_shape: shape_type",
    "output_handle: variant",
)
class TensorListScatter(_MakesList):
    """A list with a tensor's rows at `indices`."""

    def shape(self, tensor: Known, indices: Known, spelling: Known, *counts: Known) -> Known:
        for count in counts:
            count_of(count, "num_elements", -1)
        _check_rows(tensor, indices)
        return self.known_list(known_shape(spelling))

    def evaluate(
        self, xp: ArrayModule, tensor: Array, indices: Array, spelling: Array, count: Any = -1
    ) -> TensorList:
        length = max(int(count), 0)
        if count != -1 and indices.size:
            elements.checked_index(indices.max(), length)
        return _scattered(self.new_list(spelling, _resized((), length)), tensor, indices)

    def gradient(self, forward: Call, grad: Value) -> Value:
        tensor, indices, *settings = forward.inputs
        return self.rows_at(grad, tensor, indices), None, *[None] * len(settings)


@op(
    "TensorListSplit",
    "tensor: element_dtype, element_shape: shape_type, lengths: int64",
    "output_handle: variant",
)
class TensorListSplit(_MakesList):
    """A list of runs of a tensor's rows."""

    def shape(self, tensor: Known, spelling: Known, lengths: Known) -> Known:
        return self.known_list(known_shape(spelling))

    def evaluate(
        self, xp: ArrayModule, tensor: Array, spelling: Array, lengths: Array
    ) -> TensorList:
        return self.new_list(spelling, elements.split(tensor, lengths))

    def gradient(self, forward: Call, grad: Value) -> Value:
        tensor, _, lengths = forward.inputs
        spelling = ops.ConcatV2([[-1], row_shape(tensor)], 0)
        return ops.TensorListConcatV2(grad, spelling, lengths, self.element_dtype)[0], None, None


@op(
    "TensorListSetItem",
    "input_handle: variant, index: int32, item: element_dtype",
    "output_handle: variant",
)
class TensorListSetItem(_ChangesList):
    """The list with one element replaced."""

    resize_if_index_out_of_bounds: bool = False

    def shape(self, handle: Known, *inputs: Known) -> Known:
        inputs[0].shape.with_rank(0, "the index")
        return super().shape(handle)

    def evaluate(self, xp: ArrayModule, handle: Any, index: Array, item: Any) -> TensorList:
        source = self.checked(handle)
        elements.check_fits(source.element_shape, item)
        items = source.items
        if self.resize_if_index_out_of_bounds and index >= len(items):
            items = _resized(items, int(index) + 1)
        at = elements.checked_index(index, len(items))
        return source._replace(items=(*items[:at], item, *items[at + 1 :]))

    def gradient(self, forward: Call, grad: Value) -> Value:
        handle, index, item = forward.inputs
        by_item = ops.TensorListGetItem(grad, index, forward.shape_of(item), self.element_dtype)
        if not forward.needs[0]:
            return None, None, by_item
        rest = ops.TensorListSetItem(grad, index, forward.filled_like(by_item, 0))
        return _cut_to(rest, handle) if self.resize_if_index_out_of_bounds else rest, None, by_item


@op("TensorListPushBack", "input_handle: variant, tensor: element_dtype", "output_handle: variant")
class TensorListPushBack(_ChangesList):
    """The list with one more element."""

    def evaluate(self, xp: ArrayModule, handle: Any, item: Any) -> TensorList:
        source = self.checked(handle)
        elements.check_fits(source.element_shape, item)
        if 0 <= source.max_length <= len(source.items):
            raise InvalidArgumentError(
                f"the list is full, at {source.max_length} elements.", "raise max_num_elements."
            )
        return source._replace(items=(*source.items, item))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.TensorListPopBack(grad, forward.shape_of(forward.inputs[1]), self.element_dtype)


@op(
    "TensorListPushBackBatch",
    "input_handles: variant, tensor: element_dtype",
    "output_handles: variant",
)
class TensorListPushBackBatch(TensorListPushBack):
    """A vector of lists, each with one more element: its row of `tensor`."""

    differentiable = False

    def shape(self, handle: Known, *rest: Known) -> Known:
        rest[0].shape.with_rank_at_least(1, "the tensor")
        return Known(dtypes.variant, Shape([None]))

    def evaluate(self, xp: ArrayModule, handle: Any, item: Any) -> Any:
        elements.shape_of(handle).with_rank(1, "the vector of lists")
        pairs = zip(handle, elements.rows(item, len(handle)), strict=True)
        return xp.fromiter([TensorListPushBack.evaluate(self, xp, *pair) for pair in pairs], object)


@op(
    "TensorListScatterIntoExistingList",
    "input_handle: variant, tensor: element_dtype, indices: int32",
    "output_handle: variant",
)
class TensorListScatterIntoExistingList(_ChangesList):
    """The list with a tensor's rows at `indices`, grown if they need it."""

    def shape(self, handle: Known, *inputs: Known) -> Known:
        _check_rows(*inputs)
        return super().shape(handle)

    def evaluate(self, xp: ArrayModule, handle: Any, tensor: Array, indices: Array) -> TensorList:
        return _scattered(self.checked(handle), tensor, indices)

    def gradient(self, forward: Call, grad: Value) -> Value:
        handle, tensor, indices = forward.inputs
        rest = ops.TensorListScatterIntoExistingList(grad, forward.filled_like(tensor, 0), indices)
        return _cut_to(rest, handle), self.rows_at(grad, tensor, indices), None


@op("TensorListResize", "input_handle: variant, size: int32", "output_handle: variant")
class TensorListResize:
    """The list cut to `size`, or grown by unwritten elements."""

    def shape(self, handle: Known, size: Known) -> Known:
        count_of(size, "the size")
        return Known(dtypes.variant, SCALAR, item=handle.item)

    def evaluate(self, xp: ArrayModule, handle: Any, size: Array) -> TensorList:
        return as_list(handle)._replace(items=_resized(handle.items, int(size)))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return _cut_to(grad, forward.inputs[0]), None


@op("TensorListConcatLists", "input_a: variant, input_b: variant", "output: variant")
class TensorListConcatLists(_ChangesList):
    """One list after the other."""

    def evaluate(self, xp: ArrayModule, first: Any, second: Any) -> TensorList:
        a, b = self.checked(first), self.checked(second)
        if a.element_shape != b.element_shape:
            raise InvalidArgumentError(
                f"the lists have the element shapes {a.element_shape} and {b.element_shape}.",
                "make them the same.",
            )
        limits.check_list(len(a.items) + len(b.items))
        return a._replace(items=a.items + b.items)
