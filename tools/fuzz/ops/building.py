"""Applies a case's op, in a graph or eagerly, with ops that make and read its handles."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.ir import dispatch, dtypes
from graphrt.ir.graph import scopes
from graphrt.ir.values import Array
from tools.fuzz.ops.cases import Case, Input

Source = Callable[[Array], Any]  # makes a constant, a placeholder or an eager tensor


class Applied:
    """`results` are plain tensors: the op's own, and then what its handles hold afterwards."""

    def __init__(self, case: Case, source: Source) -> None:
        self.case, self.source = case, source
        self.effects: list[Any] = []
        self.inputs = [self._tensor(given) for given in case.inputs]
        arguments = case.definition.group_inputs(case.attrs, self.inputs)
        with self._after_effects():
            returned = dispatch.target(case.definition.name, arguments, self._attrs(), "node")
        self.outputs = list(_flat(returned))
        self.effects += [returned] if isinstance(returned, rt.Operation) else self.outputs[:1]
        self.results = [tensor for tensor in self.outputs if self._is_plain(tensor)]
        with self._after_effects():
            for given, tensor in zip(case.inputs, self.inputs, strict=True):
                self.results += self._contents(given.kind, tensor, given.value)
            for tensor in self.outputs:
                if tensor.dtype is dtypes.variant and "TensorList" in case.definition.name:
                    self.results += self._contents("new list", tensor, case.inputs[0].value)

    def _is_plain(self, tensor: Any) -> bool:
        is_ref = isinstance(tensor, rt.Tensor) and any(
            a.is_ref for a in self.case.definition.outputs
        )
        return not (tensor.dtype.is_handle or is_ref)

    def _after_effects(self) -> contextlib.AbstractContextManager[Any]:
        in_graph = bool(scopes.graphs)
        return rt.control_dependencies(self.effects) if in_graph else contextlib.nullcontext()

    def _attrs(self) -> dict[str, Any]:
        attrs = dict(self.case.attrs)
        for name, attr in self.case.definition.attrs.items():
            if "func" in attr.type:
                types = attrs.get("Tin", attrs.get("T", attrs.get("Targuments")))
                function = _function(name, [types] if isinstance(types, rt.DType) else types)
                attrs[name] = function if attr.type == "func" else [function] * len(attrs[name])
        return attrs

    def _tensor(self, given: Input) -> Any:
        value = self.source(given.value)
        dtype, dims = value.dtype, given.value.shape
        declared = None if "validate_shape" in self.case.attrs else dims
        match given.kind:
            case "variable" if given.arg.is_ref:
                return ops.Assign(ops.VariableV2(dtype=dtype, shape=rt.Shape(declared)), value)
            case "variable":
                handle = ops.VarHandleOp(
                    dtype=dtype, shape=rt.Shape(declared), shared_name=self._new_name()
                )
                self.effects.append(ops.AssignVariableOp(handle, value))
            case "table":
                is_filled = "Initialize" not in self.case.definition.name
                form = "" if given.arg.is_ref else "V2"
                make = getattr(ops, f"{'Mutable' * is_filled}HashTable{form}")
                handle = make(key_dtype=self.case.key_dtype, value_dtype=dtype)
                if is_filled:
                    keys = np.array([str(i).encode() for i in range(given.value.size)], object)
                    if self.case.key_dtype is not dtypes.string:
                        keys = np.arange(len(keys)).astype(self.case.key_dtype.numpy)
                    insert = getattr(ops, f"LookupTableInsert{form}")
                    self.effects.append(insert(handle, keys, ops.Reshape(value, [-1])))
            case "list":
                handle = ops.TensorListFromTensor(value if dims else value[None], -1)
                if given.value.size % 3 == 0:  # some have an element that was never written
                    handle = ops.TensorListResize(handle, dims[0] + 1)
            case "array":
                count = dims[0] if dims else 0
                is_written = not any(w in self.case.definition.name for w in ("Write", "Sc", "Sp"))
                handle, flow = ops.TensorArrayV3(count, dtype, dynamic_size=count % 2 == 1)
                if is_written and dims:
                    rows = np.arange(count, dtype=np.int32)
                    self.effects.append(ops.TensorArrayScatterV3(handle, rows, value, flow))
            case "stack":
                handle = ops.StackV2(-1, dtype)
                self.effects.append(ops.StackPushV2(handle, value))
            case "dataset":
                handle = ops.TensorSliceDataset([value if dims else value[None]], [None])
            case "optional":
                handle = ops.OptionalFromValue([value])
            case "ragged":
                handle = ops.RaggedTensorToVariant([], value, batched_input=len(dims) > 1)
            case _:
                return value
        return handle

    def _new_name(self) -> str:
        return f"variable_{len(self.effects)}" if scopes.graphs else ""

    def _contents(self, kind: str, tensor: Any, held: Array) -> list[Any]:
        name = self.case.definition.name
        if kind == "variable" and "Destroy" not in name:
            is_handle = tensor.dtype.is_handle
            return [ops.ReadVariableOp(tensor, held.dtype) if is_handle else ops.Identity(tensor)]
        if kind == "table" and tensor.dtype.is_handle and "Destroy" not in name:
            return [ops.LookupTableSizeV2(tensor)]
        if kind == "new list":
            return [ops.TensorListLength(tensor), ops.TensorListElementShape(tensor, rt.int64)]
        return []


def _flat(returned: Any) -> Iterator[Any]:
    if isinstance(returned, list | tuple):
        for item in returned:
            yield from _flat(item)
    elif returned is not None and not isinstance(returned, rt.Operation):
        yield returned


def _function(name: str, types: list[rt.DType]) -> rt.Function:
    """One that gives its arguments back; or as a loop's condition, False."""
    with rt.Graph() as graph:
        inputs = [rt.placeholder(dtype) for dtype in types]
        outputs = [rt.constant(False)] if name == "cond" else [*map(ops.Identity, inputs)]
    return rt.GraphToFunction(graph, f"{name}_{'_'.join(map(str, types))}", inputs, outputs)
