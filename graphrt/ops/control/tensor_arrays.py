"""TF1's TensorArrays and stacks: lists that change in place, and live for one run."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import AbortedError, InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.context import Context
from graphrt.ir.declare import op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.kernels.stateful.tensor_arrays import Elements
from graphrt.ops.common import count_of, held
from graphrt.ops.control import list_elements as elements


class TensorArray(Elements):
    """Native instructions read and write its elements, and leave all other cases to this."""

    def __init__(self, dtype: DType, size: int, element_shape: Shape) -> None:
        limits.check_list(size)
        super().__init__(dtype.number, size)
        self.dtype = dtype
        self.demand_shape(element_shape)
        self.sums_writes = False
        self.is_closed = False
        self.gradients: dict[str, TensorArray] = {}
        self.blank_shapes: dict[int, Shape] = {}  # of unwritten elements, from the forward array

    def demand_shape(self, shape: Shape) -> None:
        self.element_shape = shape
        self.set_element_dims(shape.dims)

    def close(self) -> bool:
        """Free the elements. False if it was closed already."""
        was_open = not self.is_closed
        self.resize(0)
        self.is_closed, self.is_dynamic, self.max_length = True, False, 0
        return was_open

    def write(self, index: Any, value: Any) -> None:
        if self.is_dynamic and index >= len(self):
            limits.check_list(int(index) + 1)
            self.resize(int(index) + 1)
        at = elements.checked_index(index, len(self))
        shape = elements.check_fits(self.element_shape, value)
        if self.is_cleared(at) or (self.get(at) is not None and not self.sums_writes):
            raise InvalidArgumentError(
                f"element {at} has been written already.", "write each element only once."
            )
        if (earlier := self.get(at)) is not None:
            elements.check_fits(elements.shape_of(earlier), value)
            value = np.asarray(earlier + value, self.dtype.numpy)
        if self.is_identical:
            self.demand_shape(shape)
        self.put(at, value)

    def write_all(self, parts: list[Array]) -> None:
        if len(parts) < len(self) or (len(parts) > len(self) and not self.is_dynamic):
            raise InvalidArgumentError(
                f"there are {len(parts)} lengths for {len(self)} elements.", "give one for each."
            )
        for index, part in enumerate(parts):
            self.write(index, part)

    def read(self, indices: Iterable[Any], shape: Shape = UNKNOWN) -> list[Any]:
        shape = self.element_shape.merge(shape, "element shapes")
        values = []
        zeros = functools.cache(elements.zeros)  # so that many take the memory of one
        for index in indices:
            at = elements.checked_index(index, len(self))
            if self.is_cleared(at):
                raise InvalidArgumentError(
                    f"element {at} was cleared when it was first read.",
                    "set clear_after_read=False.",
                )
            value = self.get(at)
            values.append(
                zeros(self.dtype, self.blank_shapes.get(at, shape)) if value is None else value
            )
            if self.clears_after_read:
                self.clear(at)
        return values

    def gradient(self, source: str, prefix: Shape) -> TensorArray:
        """The array that sums what the backward pass `source` writes for this one's elements."""
        if source not in self.gradients:
            self.is_dynamic = False
            twin = self.gradients[source] = TensorArray(
                self.dtype, len(self), prefix + self.element_shape
            )
            twin.sums_writes = twin.clears_after_read = True
            if twin.element_shape.concrete is None:
                found = ((at, self.dims_at(at)) for at in range(len(self)))
                twin.blank_shapes = {at: prefix + dims for at, dims in found if dims is not None}
        return self.gradients[source]


class OldHandle(bytes):
    """An old graph names an array by a pair of strings. Each is one of these, which keeps it."""

    array: TensorArray

    def __new__(cls, array: TensorArray) -> OldHandle:
        handle = super().__new__(cls, b"_tensor_arrays")
        handle.array = array
        return handle

    def read(self, dtype: DType | None = None) -> Array:
        """As a plain tensor, in place of a reference."""
        return np.fromiter([self, self], object)


def as_array(handle: Any, dtype: DType | None = None) -> TensorArray:
    if isinstance(handle, np.ndarray) and handle.shape == (2,):
        handle = handle[1]
    if isinstance(handle, OldHandle):
        handle = handle.array
    if not isinstance(handle, TensorArray):
        raise InvalidArgumentError(
            "its handle is not a TensorArray's or a stack's.", "pass the handle that made it."
        )
    if handle.is_closed:
        raise AbortedError("it has been closed.", "close it after its last use.")
    elements.check_dtype(handle.dtype, dtype or handle.dtype)
    return handle


@op("TensorArrayV3", inputs="size: int32", outputs="handle: resource, flow: float32", stateful=True)
class TensorArrayV3:
    """A new array of `size` unwritten elements. `flow` orders its reads and writes."""

    sized_by = ("size",)
    creates = traits.TENSOR_ARRAY

    dtype: DType
    element_shape: Shape = UNKNOWN
    dynamic_size: bool = False
    clear_after_read: bool = True
    identical_element_shapes: bool = False
    tensor_array_name: str = ""

    def shape(self, size: Known) -> tuple[Known, Shape]:
        count_of(size, "the size")
        return Known(dtypes.resource, item=Known(self.dtype, self.element_shape)), SCALAR

    def execute(self, context: Context, size: Array) -> tuple[TensorArray, float]:
        array = TensorArray(self.dtype, int(size), self.element_shape)
        array.is_dynamic, array.clears_after_read = self.dynamic_size, self.clear_after_read
        array.is_identical = self.identical_element_shapes
        return array, 0.0


@op(
    "TensorArrayGradWithShape",
    "handle: resource, flow_in: float32, shape_to_prepend: int32",
    "grad_handle: resource, flow_out: float32",
    stateful=True,
)
@op(
    "TensorArrayGradV3",
    "handle: resource, flow_in: float32",
    "grad_handle: resource, flow_out: float32",
    stateful=True,
)
class TensorArrayGrad:
    """The array that gathers the gradients of another's elements."""

    writes = traits.TENSOR_ARRAY

    source: str

    def shape(self, handle: Known, flow: Known, *prefixes: Known) -> tuple[Shape, Shape]:
        for prefix in prefixes:
            prefix.as_shape("shape_to_prepend")
        return UNKNOWN, flow.shape

    def execute(self, context: Context, handle: Any, flow: Array, prefix: Any = ()) -> Any:
        return as_array(handle).gradient(self.source, Shape(prefix)), flow


class _Writes:
    writes = traits.TENSOR_ARRAY

    T: DType

    def shape(self, handle: Known, first: Known, second: Known, flow: Known) -> Shape:
        return flow.shape


@op(
    "TensorArrayWriteV3",
    "handle: resource, index: int32, value: T, flow_in: float32",
    "flow_out: float32",
    stateful=True,
)
class TensorArrayWriteV3(_Writes):
    """Writes one element."""

    takes_handles = True

    def execute(
        self, context: Context, handle: Any, index: Array, value: Any, flow: Array
    ) -> Array:
        Shape(index.shape).with_rank(0, "the index")
        as_array(handle, self.T).write(index, value)
        return flow


@op(
    "TensorArrayScatterV3",
    "handle: resource, indices: int32, value: T, flow_in: float32",
    "flow_out: float32",
    stateful=True,
)
class TensorArrayScatterV3(_Writes):
    """Writes the rows of `value` at `indices`."""

    def execute(
        self, context: Context, handle: Any, indices: Array, value: Array, flow: Array
    ) -> Array:
        array = as_array(handle, self.T)
        Shape(indices.shape).with_rank(1, "the indices")
        for index, row in zip(indices, elements.rows(value, len(indices)), strict=True):
            array.write(index, row)
        return flow


@op(
    "TensorArraySplitV3",
    "handle: resource, value: T, lengths: int64, flow_in: float32",
    "flow_out: float32",
    stateful=True,
)
class TensorArraySplitV3(_Writes):
    """Writes runs of the rows of `value` as the elements."""

    def execute(
        self, context: Context, handle: Any, value: Array, lengths: Array, flow: Array
    ) -> Array:
        as_array(handle, self.T).write_all(elements.split(value, lengths))
        return flow


@op(
    "TensorArrayReadV3",
    "handle: resource, index: int32, flow_in: float32",
    "value: dtype",
    stateful=True,
)
class TensorArrayReadV3:
    """One element; zeros if it was never written."""

    writes = traits.TENSOR_ARRAY  # a read may clear what it takes

    dtype: DType

    def shape(self, handle: Known, index: Known, flow: Known) -> Shape:
        index.shape.with_rank(0, "the index")
        return held(handle)

    def execute(self, context: Context, handle: Any, index: Array, flow: Array) -> Any:
        return as_array(handle, self.dtype).read([index])[0]


@op(
    "TensorArrayGatherV3",
    "handle: resource, indices: int32, flow_in: float32",
    "value: dtype",
    stateful=True,
)
class TensorArrayGatherV3:
    """The elements at `indices`, along a new first axis."""

    writes = traits.TENSOR_ARRAY  # a read may clear what it takes

    dtype: DType
    element_shape: Shape = UNKNOWN

    def shape(self, handle: Known, indices: Known, flow: Known) -> Shape:
        shape = held(handle).merge(self.element_shape, "element shapes")
        return indices.shape.with_rank(1, "the indices") + shape

    def execute(self, context: Context, handle: Any, indices: Array, flow: Array) -> Array:
        array = as_array(handle, self.dtype)
        shape = array.element_shape.merge(self.element_shape, "element shapes")
        return elements.stack(array.read(indices, shape), self.dtype, shape)


@op(
    "TensorArrayConcatV3",
    "handle: resource, flow_in: float32",
    "value: dtype, lengths: int64",
    stateful=True,
)
class TensorArrayConcatV3:
    """The elements joined along their first axis, and their lengths."""

    writes = traits.TENSOR_ARRAY  # a read may clear what it takes

    dtype: DType
    element_shape_except0: Shape = UNKNOWN

    def shape(self, handle: Known, flow: Known) -> tuple[Shape, Shape]:
        return (None,) + self.element_shape_except0, Shape([None])

    def execute(self, context: Context, handle: Any, flow: Array) -> tuple[Array, list[int]]:
        array = as_array(handle, self.dtype)
        items = array.read(range(len(array)))
        return elements.concatenate(items, self.dtype, self.element_shape_except0)


@op("TensorArraySizeV3", "handle: resource, flow_in: float32", "size: int32", stateful=True)
class TensorArraySizeV3:
    """The number of elements."""

    reads = traits.TENSOR_ARRAY

    def shape(self, handle: Known, flow: Known) -> Shape:
        return SCALAR

    def execute(self, context: Context, handle: Any, flow: Array) -> int:
        return len(as_array(handle))


@op("TensorArrayCloseV3", inputs="handle: resource", stateful=True)
@op("StackCloseV2", inputs="handle: resource", stateful=True)
class Close:
    """Frees the elements."""

    writes = traits.TENSOR_ARRAY

    def execute(self, context: Context, handle: Any) -> None:
        as_array(handle).close()


@op("StackV2", inputs="max_size: int32", outputs="handle: resource", stateful=True)
class StackV2:
    """A new stack for at most `max_size` elements, or any number if that is negative."""

    creates = traits.TENSOR_ARRAY

    elem_type: DType
    stack_name: str = ""

    def shape(self, max_size: Known) -> Shape:
        max_size.shape.with_rank(0, "max_size")
        return UNKNOWN

    def execute(self, context: Context, max_size: Array) -> TensorArray:
        stack = TensorArray(self.elem_type, 0, UNKNOWN)
        stack.max_length = int(max_size)
        return stack


@op("StackPushV2", inputs="handle: resource, elem: T", outputs="output: T", stateful=True)
class StackPushV2:
    """Pushes `elem`, and passes it on."""

    writes = traits.TENSOR_ARRAY
    takes_handles = True
    T: DType
    swap_memory: bool = False

    def shape(self, handle: Known, value: Known) -> Shape:
        return value.shape

    def execute(self, context: Context, handle: Any, value: Any) -> Any:
        stack = as_array(handle, self.T)
        if 0 <= stack.max_length <= len(stack):
            raise InvalidArgumentError(
                f"the stack is full, at {stack.max_length} elements.", "raise its max_size."
            )
        stack.resize(len(stack) + 1)
        stack.put(len(stack) - 1, value)
        return value


@op("StackPopV2", inputs="handle: resource", outputs="elem: elem_type", stateful=True)
class StackPopV2:
    """Takes the element that was pushed last."""

    writes = traits.TENSOR_ARRAY

    elem_type: DType

    def execute(self, context: Context, handle: Any) -> Any:
        stack = as_array(handle, self.elem_type)
        if not len(stack):
            raise InvalidArgumentError("the stack is empty.", "pop no more than was pushed.")
        (value,) = stack.read([len(stack) - 1])
        stack.resize(len(stack) - 1)
        return value
