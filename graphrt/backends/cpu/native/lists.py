"""Native actions for TensorLists, TensorArrays and stacks."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels.core.actions import Action
from graphrt.kernels.stateful import lists, tensor_arrays

_LIST_ACTIONS = {
    "EmptyTensorList": lists.Reserve,
    "TensorListReserve": lists.Reserve,
    "TensorListFromTensor": lists.FromTensor,
    "TensorListSetItem": lists.SetItem,
    "TensorListPushBack": lists.PushBack,
    "TensorListGetItem": lists.GetItem,
    "TensorListPopBack": lists.PopBack,
    "TensorListStack": lists.Stack,
    "TensorListGather": lists.Gather,
    "TensorListScatterIntoExistingList": lists.Scatter,
}
_ELEMENT_ACTIONS = {
    "TensorArrayWriteV3": (tensor_arrays.Write, "T"),
    "TensorArrayReadV3": (tensor_arrays.Read, "dtype"),
    "StackPushV2": (tensor_arrays.Push, "T"),
    "StackPopV2": (tensor_arrays.Pop, "elem_type"),
}


@native(*_LIST_ACTIONS)
def _list_action(op: Operation) -> Action:
    dtype = op.attrs["element_dtype"]
    grows = op.type == "EmptyTensorList" or op.attrs.get("resize_if_index_out_of_bounds", False)
    option = op.attrs.get("num_elements", grows)
    return _LIST_ACTIONS[op.type](dtype.number, dtype.itemsize, option)


@native("ZerosLike")
def _list_of_zeros(op: Operation) -> Action | None:
    return lists.Zeros() if op.attrs["T"] is dtypes.variant else None


@native("TensorListLength")
def _list_length(op: Operation) -> Action:
    return lists.Length()


@native("TensorListResize")
def _list_resize(op: Operation) -> Action:
    return lists.Resize()


@native("TensorListElementShape")
def _list_element_shape(op: Operation) -> Action:
    dtype = op.attrs["shape_type"]
    return lists.ElementShape(dtype.number, dtype.itemsize)


@native(*_ELEMENT_ACTIONS)
def _element_action(op: Operation) -> Action:
    action, dtype_attr = _ELEMENT_ACTIONS[op.type]
    return action(op.attrs[dtype_attr].number)
