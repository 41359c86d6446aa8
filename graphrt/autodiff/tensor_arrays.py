"""TF1's TensorArray ops as ops on TensorLists. An array's `flow` becomes the list itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.autodiff.regions import misfit
from graphrt.ir.dispatch import call
from graphrt.ir.graph import Operation
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.traits import TENSOR_ARRAY
from graphrt.ir.values import Array


def uses_tensor_array(op: Operation) -> bool:
    return TENSOR_ARRAY in (op.traits.creates, op.traits.reads, op.traits.writes)


def on_lists(op: Operation, inputs: list[Any]) -> list[Any]:
    """Add nodes for the outputs of `op`. The node that makes an array stands for its handle."""
    if op.type == "TensorArrayV3":
        spelling = _spelt(op.attrs["element_shape"])
        return [op, call("TensorListReserve", spelling, inputs[0], element_dtype=op.attrs["dtype"])]
    maker, *rest = inputs or [None]
    if op.type not in _FORMS or not isinstance(maker, Operation):
        raise misfit(op, "it has no counterpart among the ops on lists")
    op.check_signature()
    if rest and not rest[-1].dtype.is_handle:
        raise misfit(op, "its flow does not come from its TensorArray")
    result = _FORMS[op.type](op, maker.attrs, *rest)
    return list(result) if isinstance(result, list | tuple) else [result]


def _spelt(shape: Shape) -> Array:
    sizes = -1 if shape.dims is None else [-1 if size is None else size for size in shape]
    return np.array(sizes, np.int32)


def _reading(op_type: str) -> Callable[..., Any]:
    def read(op: Operation, array: dict[str, Any], at: Any, items: Any) -> Any:
        shape = array["element_shape"].merge(op.attrs.get("element_shape", UNKNOWN))
        return call(op_type, items, at, _spelt(shape), element_dtype=op.attrs["dtype"])

    return read


def _concat(op: Operation, _: Any, items: Any) -> Any:
    shape = (None,) + op.attrs["element_shape_except0"]
    return call("TensorListConcat", items, element_dtype=op.attrs["dtype"], element_shape=shape)


def _write(_: Operation, array: dict[str, Any], index: Any, value: Any, items: Any) -> Any:
    grows = array["dynamic_size"]
    return call("TensorListSetItem", items, index, value, resize_if_index_out_of_bounds=grows)


def _scatter(_: Operation, __: Any, indices: Any, value: Any, items: Any) -> Any:
    return call("TensorListScatterIntoExistingList", items, value, indices)


def _split(_: Operation, array: dict[str, Any], value: Any, lengths: Any, __: Any) -> Any:
    return call("TensorListSplit", value, _spelt(array["element_shape"]), lengths)


# Each takes the node, its array's attributes, and its inputs after the handle.
_FORMS: dict[str, Callable[..., Any]] = {
    "TensorArrayReadV3": _reading("TensorListGetItem"),
    "TensorArrayGatherV3": _reading("TensorListGather"),
    "TensorArrayConcatV3": _concat,
    "TensorArrayWriteV3": _write,
    "TensorArrayScatterV3": _scatter,
    "TensorArraySplitV3": _split,
    "TensorArraySizeV3": lambda *given: call("TensorListLength", given[-1]),
    "TensorArrayCloseV3": lambda *_: [],
}
