"""Reads one node of a stored plan, as a graph of its own. Call it in a `decoding` block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef
from graphrt.ir.dtypes import DType
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.float_mode import flushing_subnormals
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.values import Array, LazyArray
from graphrt.ir.walk import dependency_order, topological
from graphrt.runtime.plan.code import Slot

BODY = "the body"  # of a fused node, as a function's name that no op type has
LAST_OUTPUT = 1000  # of an input's node. Only messages show the number.


class Values(Protocol):
    def attr(self, value: Any) -> Any: ...


def slot_type(tensor: Tensor) -> DType:
    return dtypes.resource if tensor.is_ref else tensor.dtype


def read_node(
    entry: Sequence[Any],
    values: Values,
    slots: Sequence[Slot],
    types: Sequence[DType],
    constants: Mapping[Slot, Array | LazyArray],
) -> Operation:
    """Its inputs stand for what `slots` hold, and its signature is checked against their types."""
    name, op_type, attrs, inputs, body = entry
    graph = Graph()
    if body is not None:
        graph.functions[BODY] = read_body(values, *body)
    op = _add(graph, values, name, op_type, attrs)
    tensors: dict[tuple[Slot, str, int], Tensor] = {}
    for slot, (source, index, number, shape) in zip(slots, inputs, strict=True):
        if (key := (slot, source, index)) not in tensors:
            dtype = dtypes.from_number(number)
            known = Known(dtype, values.attr(["shape", shape]))
            known = Known.of(constants[slot]) if slot in constants else known
            tensors[key] = _stand_in(graph, source, index, known, dtype is not types[slot])
        if slot_type(tensors[key]) is not types[slot]:
            raise ValueError(source)
        op.add_input(tensors[key])
    op.check_signature()
    return op


def _stand_in(graph: Graph, name: str, index: int, known: Known, is_ref: bool) -> Tensor:
    if not 0 <= index <= LAST_OUTPUT:
        raise ValueError(index)
    source = Operation(graph, name, "input", {}, None)
    source.inferred = source.assumed = [known] * (index + 1)
    return Tensor(source, index, known.dtype, is_ref)


def _add(graph: Graph, values: Values, name: Any, op_type: Any, stored: Any) -> Operation:
    if type(name) is not str or type(op_type) is not str or op_type == BODY:
        raise ValueError(name)
    attrs = {key: values.attr(value) for key, value in stored.items()}
    if graph.functions and op_type == "_Fused":
        attrs["body"] = FuncRef(BODY)
    op = graph.add(op_type, (), attrs, name=name, check=False)
    if op.definition is None or any(tensor.dtype.kind == "?" for tensor in op.outputs):
        raise ValueError(op_type)
    return op


def read_body(values: Values, nodes: Any, inputs: Any, outputs: Any) -> Function:
    graph = Graph()
    ops = [_add(graph, values, *node[:3]) for node in nodes]
    for op, (*_, sources) in zip(ops, nodes, strict=True):
        for source in sources:
            op.add_input(graph.tensor(source))
    for op in topological(ops):  # which refuses cycles
        op.check_signature()
    return Function(BODY, graph, list(map(graph.tensor, inputs)), list(map(graph.tensor, outputs)))


@flushing_subnormals
def computed(tensor: Tensor) -> Array:
    """The value of one that follows from constants alone."""
    ops = dependency_order([tensor.op], lambda op: [each.op for each in op.inputs])
    last_reader = {each.op: op for op in ops for each in op.inputs}
    values: dict[Operation, list[Any]] = {}
    for op in ops:
        values[op] = evaluate_op(op, [values[each.op][each.index] for each in op.inputs])
        for source in {each.op for each in op.inputs if last_reader[each.op] is op}:
            del values[source]
    return values[tensor.op][tensor.index]
