"""Applies an op at once: all that `fastpath` leaves to Python."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.builder.apply import (
    Readable,
    apply_op,
    bind_inputs,
    convert_attrs,
    convert_inputs,
    find_graph,
    tensors_in,
)
from graphrt.eager import fastpath, handles
from graphrt.eager.calls import record_call
from graphrt.eager.context import context, registered_function
from graphrt.eager.placement import launch, placed
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir import dispatch, dtypes, registry
from graphrt.ir.attrs import FuncRef, array_key, function_refs
from graphrt.ir.blame import name_node
from graphrt.ir.conversion import to_array
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Function, Operation, Tensor
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.opdef import OpDef
from graphrt.ir.values import LazyArray

_MOST_OPS_KEPT = 2048
_MOST_HEAVY_OPS_KEPT = 128
_prepared: dict[Hashable, PreparedOp] = {}
_heavy: dict[Hashable, PreparedOp] = {}  # those that hold functions or arrays


def to_eager(value: Any, dtype: DType | None = None) -> EagerTensor:
    """`value` as a tensor. One that is a tensor already keeps its dtype."""
    if isinstance(value, EagerTensor):
        return value
    if isinstance(value, IndexedSlices):
        value = value.to_dense()
    elif isinstance(value, Readable):
        value = value.handle if dtype is dtypes.resource else value.read_value()
    elif isinstance(value, list | tuple) and (inner := next(tensors_in(value), None)) is not None:
        value = dispatch.call("Pack", [to_eager(item, inner.dtype) for item in value])
    if isinstance(value, Tensor | Operation):
        raise InvalidArgumentError(
            f"{value!r} is part of a graph, and has no value.",
            "run it in a Session, or return it from the graphrt.function that made it.",
        )
    if isinstance(value, EagerTensor):
        return value
    array = to_array(value, dtype)
    return handles.from_array(array, dtypes.as_dtype(array.dtype))


def convert_input(op: PreparedOp, value: Any, dtype: DType) -> EagerTensor:
    try:
        return to_eager(value, dtype)
    except Error as error:
        raise name_node(error, op.name, op.type) from None


def apply_anew(
    op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None, key: Hashable
) -> Any:
    """A call that `fastpath` does not know. With a `key`, it will know the next such one."""
    if find_graph(inputs) is not None:
        return apply_op(op_type, inputs, attrs, name)
    if op_type == "Const" and _is_plain_constant(attrs):
        return placed(to_eager(attrs["value"]))
    op, tensors = prepare(op_type, inputs, attrs)
    if key is not None:
        fastpath.remember(key, op)
    return op.grouped(execute(op, tensors))


def _is_plain_constant(attrs: Mapping[str, Any]) -> bool:
    value = attrs.get("value")
    dtype = attrs.get("dtype")
    return isinstance(value, np.ndarray) and (
        dtype is value.dtype or (isinstance(dtype, DType) and dtype == value.dtype)
    )


def definition_of(op_type: str) -> OpDef:
    function = context.functions.get(op_type) if isinstance(op_type, str) else None
    return function.definition if function else registry.op_def(op_type)


def prepare(
    op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> tuple[PreparedOp, list[EagerTensor]]:
    """The op for one value for each input argument, and its flat inputs."""
    definition = definition_of(op_type)
    functions: dict[str, Function] = {}
    try:
        stored = convert_attrs(definition, attrs, lambda f: functions.update({f.name: f}))
        arguments = convert_inputs(definition, inputs, stored, lambda v, t, _: to_eager(v, t))
        tensors: list[Any] = bind_inputs(definition, arguments, stored)
        names = [ref.name for ref in function_refs(stored)]
        names += [op_type] if op_type in context.functions else []
        functions = {name: functions.get(name) or registered_function(name) for name in names}
        types = [tensor.dtype for tensor in tensors]
        key = (op_type, *types, *functions.values(), _hashable(sorted(stored.items())))
        is_heavy = functions or any(isinstance(v, np.ndarray | LazyArray) for v in stored.values())
        cache, most = (_heavy, _MOST_HEAVY_OPS_KEPT) if is_heavy else (_prepared, _MOST_OPS_KEPT)
        op = cache.get(key)
        if op is None:
            if len(cache) >= most:
                cache.clear()
                fastpath.forget_calls()
            op = cache[key] = PreparedOp(definition, stored, types, functions)
    except Error as error:
        raise name_node(error, op_type.lstrip("_"), op_type) from None
    return op, tensors


def _hashable(value: Any) -> Hashable:
    if isinstance(value, FuncRef):
        return value.name
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    if isinstance(value, np.ndarray | LazyArray):
        return array_key(value)
    return repr(value) if isinstance(value, float) else value


def execute(op: PreparedOp, inputs: list[EagerTensor]) -> list[EagerTensor]:
    """Run `op` as the thread's devices, executors and tapes say."""
    tapes = fastpath.thread_state().tapes
    if tapes and op.functions:
        return record_call(op, inputs, tapes[:])
    outputs = launch(op, inputs)
    record(op, inputs, outputs)
    return outputs


def record(op: PreparedOp, inputs: list[EagerTensor], outputs: list[EagerTensor]) -> None:
    for tape in fastpath.thread_state().tapes:
        tape.record(op, inputs, outputs)


def clear_caches() -> None:
    """Free the plans and the scratch memory that eager ops have kept."""
    _prepared.clear()
    _heavy.clear()
    fastpath.forget_calls()
