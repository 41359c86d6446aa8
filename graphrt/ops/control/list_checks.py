"""What the ops that write TensorLists and those that read them share."""

from __future__ import annotations

from typing import Any

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.lists import TensorList
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape, as_shape
from graphrt.ir.values import Array
from graphrt.ops.control import list_elements as elements


def spelt_shape(spelling: Array) -> Shape:
    """An element shape as the ops take it: -1 for an unknown size, or alone for an unknown rank."""
    if spelling.ndim == 0 and spelling == -1:
        return UNKNOWN
    Shape(spelling.shape).with_rank(1, "the element shape, unless it is -1,")
    return as_shape(spelling.tolist())


def known_shape(spelling: Known) -> Shape:
    return as_shape(spelling.ints()) if spelling.shape.rank == 1 else UNKNOWN


def as_list(handle: Any) -> TensorList:
    if not isinstance(handle, TensorList):
        raise InvalidArgumentError(
            "its input is not a TensorList.", "pass a TensorList op's handle."
        )
    return handle


def spelling_of(handle: Value) -> Value:
    return ops.TensorListElementShape(handle, dtypes.int32)


def row_shape(tensor: Value) -> Value:
    return Call.shape_of(tensor)[1:]


class OfElements:
    takes_handles = True
    element_dtype: DType

    def checked(self, handle: Any) -> TensorList:
        elements.check_dtype(as_list(handle).dtype, self.element_dtype)
        return handle

    def known_list(self, element_shape: Shape) -> Known:
        return Known(dtypes.variant, SCALAR, item=Known(self.element_dtype, element_shape))

    def item(self, source: TensorList, index: int, spelling: Array) -> Any:
        if source.items[index] is not None:
            return source.items[index]
        shape = source.element_shape.merge(spelt_shape(spelling), "element shapes")
        for written in source.items if shape.concrete is None else ():
            shape = shape if written is None else elements.check_fits(shape, written)
        return elements.zeros(self.element_dtype, shape)

    def stacked(self, source: TensorList, items: Any, spelling: Array) -> Array:
        shape = source.element_shape.merge(spelt_shape(spelling), "element shapes")
        return elements.stack(items, self.element_dtype, shape)

    def unwritten_like(self, handle: Value) -> Value:
        """A gradient of zeros for a list, which holds no memory."""
        length = ops.TensorListLength(handle)
        return ops.TensorListReserve(spelling_of(handle), length, self.element_dtype)

    def rows_at(self, grad: Value, tensor: Value, indices: Value) -> Value:
        return ops.TensorListGather(grad, indices, row_shape(tensor), self.element_dtype)
