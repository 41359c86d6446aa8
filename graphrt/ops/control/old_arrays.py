"""The TensorArrays and stacks of graphs from before TensorFlow 1.0, whose handles are strings."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.ir.context import Context
from graphrt.ir.declare import op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import count_of
from graphrt.ops.control import list_elements as elements
from graphrt.ops.control import tensor_arrays as arrays

_PAIR = Shape([2])
_FLOW = "flow_in: float32"


@op("TensorArrayV2", "size: int32", "handle: string", stateful=True)
class TensorArrayV2:
    """A new array of `size` unwritten elements."""

    sized_by = ("size",)

    dtype: DType
    element_shape: Shape = UNKNOWN
    dynamic_size: bool = False
    clear_after_read: bool = True
    tensor_array_name: str = ""

    def shape(self, size: Known) -> Shape:
        count_of(size, "the size")
        return _PAIR

    def execute(self, context: Context, size: Array) -> Any:
        array = arrays.TensorArray(self.dtype, int(size), self.element_shape)
        array.is_dynamic, array.clears_after_read = self.dynamic_size, self.clear_after_read
        return arrays.OldHandle(array).read()


@op("TensorArray", "size: int32", "handle: Ref(string)", stateful=True)
class TensorArray(TensorArrayV2):
    """A new array of `size` unwritten elements."""

    def execute(self, context: Context, size: Array) -> Any:
        return super().execute(context, size)[0]


@op("TensorArrayGradV2", f"handle: string, {_FLOW}", "grad_handle: string", stateful=True)
class TensorArrayGradV2:
    """The array that gathers the gradients of another's elements."""

    source: str

    def shape(self, handle: Known, flow: Known) -> Shape:
        return _PAIR

    def execute(self, context: Context, handle: Any, flow: Array) -> Any:
        return arrays.OldHandle(arrays.as_array(handle).gradient(self.source, Shape(()))).read()


@op("TensorArrayGrad", f"handle: string, {_FLOW}", "grad_handle: Ref(string)", stateful=True)
class TensorArrayGrad(TensorArrayGradV2):
    """The array that gathers the gradients of another's elements."""

    def execute(self, context: Context, handle: Any, flow: Array) -> Any:
        return super().execute(context, handle, flow)[0]


@op("TensorArrayPack", f"handle: Ref(string), {_FLOW}", "value: dtype", stateful=True)
class TensorArrayPack(arrays.TensorArrayGatherV3):
    """All elements, along a new first axis."""

    def shape(self, *_: Known) -> Shape:
        return (None,) + self.element_shape

    def execute(self, context: Context, handle: Any, *flow: Array) -> Array:
        return super().execute(context, handle, np.arange(len(arrays.as_array(handle))), *flow)


@op(
    "TensorArrayUnpack",
    f"handle: Ref(string), value: T, {_FLOW}",
    "flow_out: float32",
    stateful=True,
)
class TensorArrayUnpack(arrays.TensorArraySplitV3):
    """Writes the rows of `value` as the elements."""

    def shape(self, *inputs: Known) -> Shape:
        return inputs[-1].shape

    def execute(self, context: Context, handle: Any, *rest: Array) -> Array:
        value, flow = rest
        arrays.as_array(handle, self.T).write_all(elements.rows(value))
        return flow


@op("Stack", outputs="handle: Ref(string)", stateful=True)
class Stack:
    """A new stack."""

    elem_type: DType
    stack_name: str = ""

    def shape(self) -> Shape:
        return _PAIR

    def execute(self, context: Context) -> Any:
        stack = arrays.TensorArray(self.elem_type, 0, UNKNOWN)
        stack.max_length = -1
        return arrays.OldHandle(stack)


def _declare(name: str, like: type, rest: str, outputs: str, handle: str = "Ref(string)") -> None:
    """All are stateful here, so that no pass takes two reads of a changing array for one."""
    members = {"__doc__": like.__doc__, "__module__": __name__}
    op(name, f"handle: {handle}{rest}", outputs, stateful=True)(type(name, (like,), members))


_WRITTEN = "flow_out: float32"
for _verb, _like, _inputs, _outputs in (
    ("Write", arrays.TensorArrayWriteV3, f", index: int32, value: T, {_FLOW}", _WRITTEN),
    ("Scatter", arrays.TensorArrayScatterV3, f", indices: int32, value: T, {_FLOW}", _WRITTEN),
    ("Split", arrays.TensorArraySplitV3, f", value: T, lengths: int64, {_FLOW}", _WRITTEN),
    ("Read", arrays.TensorArrayReadV3, f", index: int32, {_FLOW}", "value: dtype"),
    ("Gather", arrays.TensorArrayGatherV3, f", indices: int32, {_FLOW}", "value: dtype"),
    ("Concat", arrays.TensorArrayConcatV3, f", {_FLOW}", "value: dtype, lengths: int64"),
    ("Size", arrays.TensorArraySizeV3, f", {_FLOW}", "size: int32"),
    ("Close", arrays.Close, "", ""),
):
    _declare(f"TensorArray{_verb}", _like, _inputs, _outputs)
    _declare(f"TensorArray{_verb}V2", _like, _inputs, _outputs, "string")
_declare("StackPush", arrays.StackPushV2, ", elem: T", "output: T")
_declare("StackPop", arrays.StackPopV2, "", "elem: elem_type")
_declare("StackClose", arrays.Close, "", "")
