"""TensorLists: values that are lists of tensors. Writing gives a new list."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import INDEX, DType
from graphrt.ir.known import Known
from graphrt.ir.lists import TensorList
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape, as_shape
from graphrt.ir.values import Array
from graphrt.ops import _elements as elements


def _spelt_shape(spelling: Array) -> Shape:
    """An element shape as the ops take it: -1 for an unknown size, or alone for an unknown rank."""
    if spelling.ndim == 0 and spelling == -1:
        return UNKNOWN
    Shape(spelling.shape).with_rank(1, "the element shape, unless it is -1,")
    return as_shape(spelling.tolist())


def _known_shape(spelling: Known) -> Shape:
    return as_shape(spelling.ints()) if spelling.shape.rank == 1 else UNKNOWN


def _element_shape(handle: Known) -> Shape:
    return handle.item.shape if handle.item else UNKNOWN


def _as_list(handle: Any) -> TensorList:
    if not isinstance(handle, TensorList):
        raise InvalidArgumentError(
            "its input is not a TensorList.", "pass a TensorList op's handle."
        )
    return handle


def _length(count: Array) -> int:
    if count.ndim or count < 0:
        raise InvalidArgumentError(f"{count} is not a length.", "give a scalar of 0 or more.")
    return int(count)


def _resized(items: tuple[Any, ...], length: int) -> tuple[Any, ...]:
    return items[:length] + (None,) * (length - len(items))


def _scattered(into: TensorList, tensor: Array, indices: Array) -> TensorList:
    Shape(indices.shape).with_rank(1, "the indices")
    items = list(_resized(into.items, max(len(into.items), int(indices.max(initial=-1)) + 1)))
    for index, row in zip(indices, elements.rows(tensor, len(indices)), strict=True):
        elements.check_fits(into.element_shape, row)
        items[elements.checked_index(index, len(items))] = row
    return into._replace(items=tuple(items))


class _OfElements:
    element_dtype: DType

    def checked(self, handle: Any) -> TensorList:
        elements.check_dtype(_as_list(handle).dtype, self.element_dtype)
        return handle

    def known_list(self, element_shape: Shape) -> Known:
        return Known(dtypes.variant, SCALAR, item=Known(self.element_dtype, element_shape))

    def item(self, source: TensorList, index: int, spelling: Array) -> Any:
        if source.items[index] is not None:
            return source.items[index]
        shape = source.element_shape.merge(_spelt_shape(spelling), "element shapes")
        for written in source.items if shape.concrete is None else ():
            shape = shape if written is None else elements.check_fits(shape, written)
        return elements.zeros(self.element_dtype, shape)

    def stacked(self, source: TensorList, items: Any, spelling: Array) -> Array:
        shape = source.element_shape.merge(_spelt_shape(spelling), "element shapes")
        return elements.stack(items, self.element_dtype, shape)


class _MakesList(_OfElements):
    shape_type: DType = one_of(INDEX)

    def new_list(self, spelling: Array, items: Any = (), max_length: int = -1) -> TensorList:
        shape = _spelt_shape(spelling)
        for dims in {item.shape for item in items if item is not None}:
            shape.merge(Shape(dims), "shapes of the elements")
        return TensorList(self.element_dtype, shape, tuple(items), max_length)


class _ChangesList(_OfElements):
    def shape(self, handle: Known, *_: Known) -> Known:
        return Known(dtypes.variant, SCALAR, item=handle.item)


@op("EmptyTensorList", "element_shape: shape_type, max_num_elements: int32", "handle: variant")
class EmptyTensorList(_MakesList):
    """An empty list, to which at most `max_num_elements` (-1: any number) may be pushed."""

    def shape(self, spelling: Known, count: Known) -> Known:
        count.shape.with_rank(0, "the number of elements")
        return self.known_list(_known_shape(spelling))

    def evaluate(self, xp: ArrayModule, spelling: Array, count: Array) -> TensorList:
        return self.new_list(spelling, max_length=int(count))


@op("TensorListReserve", "element_shape: shape_type, num_elements: int32", "handle: variant")
class TensorListReserve(EmptyTensorList):
    """A list of `num_elements` unwritten elements."""

    def evaluate(self, xp: ArrayModule, spelling: Array, count: Array) -> TensorList:
        return self.new_list(spelling, (None,) * _length(count))


@op(
    "TensorListFromTensor",
    "tensor: element_dtype, element_shape: shape_type",
    "output_handle: variant",
)
class TensorListFromTensor(_MakesList):
    """The list of a tensor's rows."""

    def shape(self, tensor: Known, spelling: Known) -> Known:
        shape = _known_shape(spelling)
        shape.merge(tensor.shape.with_rank_at_least(1, "the tensor")[1:], "shapes of the elements")
        return self.known_list(shape)

    def evaluate(self, xp: ArrayModule, tensor: Array, spelling: Array) -> TensorList:
        return self.new_list(spelling, elements.rows(tensor))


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

    def shape(self, tensor: Known, indices: Known, spelling: Known, *_: Known) -> Known:
        return self.known_list(_known_shape(spelling))

    def evaluate(
        self, xp: ArrayModule, tensor: Array, indices: Array, spelling: Array, count: Any = -1
    ) -> TensorList:
        length = 0 if count == -1 else _length(count)
        if count != -1 and indices.size:
            elements.checked_index(indices.max(), length)
        return _scattered(self.new_list(spelling, (None,) * length), tensor, indices)


@op(
    "TensorListSplit",
    "tensor: element_dtype, element_shape: shape_type, lengths: int64",
    "output_handle: variant",
)
class TensorListSplit(_MakesList):
    """A list of runs of a tensor's rows."""

    def shape(self, tensor: Known, spelling: Known, lengths: Known) -> Known:
        return self.known_list(_known_shape(spelling))

    def evaluate(
        self, xp: ArrayModule, tensor: Array, spelling: Array, lengths: Array
    ) -> TensorList:
        return self.new_list(spelling, elements.split(tensor, lengths))


@op(
    "TensorListSetItem",
    "input_handle: variant, index: int32, item: element_dtype",
    "output_handle: variant",
)
class TensorListSetItem(_ChangesList):
    """The list with one element replaced."""

    resize_if_index_out_of_bounds: bool = False

    def evaluate(self, xp: ArrayModule, handle: Any, index: Array, item: Any) -> TensorList:
        source = self.checked(handle)
        elements.check_fits(source.element_shape, item)
        items = source.items
        if self.resize_if_index_out_of_bounds and index >= len(items):
            items = _resized(items, int(index) + 1)
        at = elements.checked_index(index, len(items))
        return source._replace(items=(*items[:at], item, *items[at + 1 :]))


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


@op(
    "TensorListScatterIntoExistingList",
    "input_handle: variant, tensor: element_dtype, indices: int32",
    "output_handle: variant",
)
class TensorListScatterIntoExistingList(_ChangesList):
    """The list with a tensor's rows at `indices`, grown if they need it."""

    def evaluate(self, xp: ArrayModule, handle: Any, tensor: Array, indices: Array) -> TensorList:
        return _scattered(self.checked(handle), tensor, indices)


@op("TensorListResize", "input_handle: variant, size: int32", "output_handle: variant")
class TensorListResize:
    """The list cut to `size`, or grown by unwritten elements."""

    def shape(self, handle: Known, size: Known) -> Known:
        return Known(dtypes.variant, SCALAR, item=handle.item)

    def evaluate(self, xp: ArrayModule, handle: Any, size: Array) -> TensorList:
        return _as_list(handle)._replace(items=_resized(handle.items, _length(size)))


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
        return a._replace(items=a.items + b.items)


@op(
    "TensorListGetItem",
    "input_handle: variant, index: int32, element_shape: Tshape",
    "item: element_dtype",
)
class TensorListGetItem(_OfElements):
    """One element; zeros if it was never written."""

    Tshape: DType = one_of(INDEX, default=dtypes.int32)

    def shape(self, handle: Known, index: Known, spelling: Known) -> Shape:
        return _element_shape(handle)

    def evaluate(self, xp: ArrayModule, handle: Any, index: Array, spelling: Array) -> Any:
        source = self.checked(handle)
        return self.item(source, elements.checked_index(index, len(source.items)), spelling)


@op(
    "TensorListPopBack",
    "input_handle: variant, element_shape: int32",
    "output_handle: variant, tensor: element_dtype",
)
class TensorListPopBack(_OfElements):
    """The list without its last element, and that element."""

    def shape(self, handle: Known, spelling: Known) -> tuple[Known, Shape]:
        return Known(dtypes.variant, SCALAR, item=handle.item), _element_shape(handle)

    def evaluate(self, xp: ArrayModule, handle: Any, spelling: Array) -> tuple[TensorList, Any]:
        source = self.checked(handle)
        if not source.items:
            raise InvalidArgumentError("the list is empty.", "pop no more than was pushed.")
        return source._replace(items=source.items[:-1]), self.item(source, -1, spelling)


@op("TensorListStack", "input_handle: variant, element_shape: int32", "tensor: element_dtype")
class TensorListStack(_OfElements):
    """The elements along a new first axis."""

    num_elements: int = -1

    def shape(self, handle: Known, spelling: Known) -> Shape:
        length = None if self.num_elements < 0 else self.num_elements
        return (length,) + _element_shape(handle).merge(_known_shape(spelling), "element shapes")

    def evaluate(self, xp: ArrayModule, handle: Any, spelling: Array) -> Array:
        source = self.checked(handle)
        if 0 <= self.num_elements != len(source.items):
            raise InvalidArgumentError(
                f"the list has {len(source.items)} elements, not {self.num_elements}.",
                "set num_elements to -1 if the length varies.",
            )
        return self.stacked(source, source.items, spelling)


@op(
    "TensorListGather",
    "input_handle: variant, indices: int32, element_shape: int32",
    "values: element_dtype",
)
class TensorListGather(_OfElements):
    """The elements at `indices`, along a new first axis."""

    def shape(self, handle: Known, indices: Known, spelling: Known) -> Shape:
        return (indices.shape.size,) + _element_shape(handle)

    def evaluate(self, xp: ArrayModule, handle: Any, indices: Array, spelling: Array) -> Array:
        items = self.checked(handle).items
        chosen = [items[elements.checked_index(index, len(items))] for index in indices.flat]
        return self.stacked(handle, chosen, spelling)


class _Concatenates(_OfElements):
    def shape(self, handle: Known, *_: Known) -> tuple[Shape, Shape]:
        return (None,) + _element_shape(handle)[1:], Shape([None])

    def joined(self, handle: Any, given: Shape, leading: Any) -> tuple[Array, list[int]]:
        source = self.checked(handle)
        shape = source.element_shape.with_rank_at_least(1, "each element")
        tail = shape[1:].merge(given[1:], "row shapes")
        for item in source.items:
            tail = tail if item is None else tail.merge(elements.shape_of(item)[1:], "row shapes")
        lengths = [*leading, *[shape[0]] * len(source.items)] if shape[0] is None else None
        items = [
            elements.zeros(source.dtype, (lengths[i] if lengths else shape[0],) + tail)
            if item is None
            else item
            for i, item in enumerate(source.items)
        ]
        return elements.concatenate(items, source.dtype, tail)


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
    """The elements joined along their first axis; `leading_dims` sizes the unwritten ones."""

    shape_type: DType = one_of(INDEX)

    def evaluate(self, xp: ArrayModule, handle: Any, spelling: Array, leading: Array) -> Any:
        return self.joined(handle, _spelt_shape(spelling), leading.reshape(-1).tolist())


@op("TensorListLength", "input_handle: variant", "length: int32")
class TensorListLength:
    """The number of elements."""

    def shape(self, handle: Known) -> Shape:
        return SCALAR

    def evaluate(self, xp: ArrayModule, handle: Any) -> int:
        return len(_as_list(handle).items)


@op("TensorListElementShape", "input_handle: variant", "element_shape: shape_type")
class TensorListElementShape:
    """The shape that the list asks of its elements, with -1 for what is unknown."""

    shape_type: DType = one_of(INDEX)

    def shape(self, handle: Known) -> Shape:
        rank = _element_shape(handle).rank
        return UNKNOWN if rank is None else Shape([rank])

    def evaluate(self, xp: ArrayModule, handle: Any) -> Array:
        dims = _as_list(handle).element_shape.dims
        return np.array(-1 if dims is None else [-1 if dim is None else dim for dim in dims])
