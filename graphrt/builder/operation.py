"""Describes a node step by step, as TensorFlow's C API does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from graphrt.builder.apply import bind_inputs, definition_in, scoped, to_tensor
from graphrt.errors import Error, FailedPreconditionError, InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.attrs import convert_attr
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.operators import TensorOperators


class OperationDescription:
    """A node that is being described. The graph is untouched until `FinishOperation`."""

    def __init__(self, graph: Graph, op_type: str, name: str) -> None:
        self._graph = graph
        self._op_type = op_type
        self._name = name
        self._inputs: list[Any] = []
        self._control_inputs: list[Any] = []
        self._attrs: dict[str, tuple[str, Any]] = {}
        self._device: str | None = None
        self._is_finished = False

    def __repr__(self) -> str:
        return f"<OperationDescription {self._name!r} ({self._op_type})>"


def NewOperation(graph: Graph, op_type: str, name: str) -> OperationDescription:
    """Start describing a node of `graph`. Faults are reported by `FinishOperation`."""
    if not (isinstance(graph, Graph) and isinstance(op_type, str) and isinstance(name, str)):
        raise InvalidArgumentError(
            f"NewOperation was given {graph!r}, {op_type!r} and {name!r}.",
            "give it a Graph, an op type and a node name.",
        )
    return OperationDescription(graph, op_type, name)


def AddInput(description: OperationDescription, tensor: Tensor) -> None:
    """Give the op's next input."""
    _open(description)._inputs.append(tensor)


def AddInputList(description: OperationDescription, tensors: Iterable[Tensor]) -> None:
    """Give the op's next input, where that is a list."""
    is_one = isinstance(tensors, TensorOperators) or not isinstance(tensors, Iterable)
    _open(description)._inputs.append([tensors] if is_one else list(tensors))


def AddControlInput(description: OperationDescription, op: Operation) -> None:
    """Have the node wait for `op`."""
    _open(description)._control_inputs.append(op)


def SetDevice(description: OperationDescription, device: str) -> None:
    _open(description)._device = device


def FinishOperation(description: OperationDescription) -> Operation:
    """Check the attributes, dtypes and shapes, and add the node. On error nothing changes."""
    d = _open(description)
    try:
        with d._graph, d._graph.all_or_nothing():
            op = _add_node(d)
    except Error as error:
        raise name_node(error, d._name, d._op_type) from None
    d._is_finished = True
    return op


def _add_node(d: OperationDescription) -> Operation:
    definition = definition_in(d._graph, d._op_type)
    attrs = {name: convert_attr(name, kind, value) for name, (kind, value) in d._attrs.items()}
    if len(d._inputs) != len(definition.inputs):
        raise definition.wrong_input_count(len(definition.inputs), len(d._inputs))
    arguments: list[Tensor | list[Tensor]] = [
        [_tensor(d._graph, item, arg.type) for item in given]
        if isinstance(given, list)
        else _tensor(d._graph, given, arg.type)
        for arg, given in zip(definition.inputs, d._inputs, strict=True)
    ]
    for op in d._control_inputs:
        if not isinstance(op, Operation):
            raise InvalidArgumentError(
                f"the control input {op!r} is not a node.", "pass an Operation, such as tensor.op."
            )
    waits_for, device = scoped(d._graph)
    return d._graph.add(
        d._op_type,
        bind_inputs(definition, arguments, attrs),
        attrs,
        name=d._name,
        control_inputs=[*d._control_inputs, *waits_for],
        device=device if d._device is None else convert_attr("device", "string", d._device),
    )


def _tensor(graph: Graph, given: Any, dtype: dtypes.DType | None) -> Tensor:
    if not isinstance(given, TensorOperators):
        raise InvalidArgumentError(
            f"the input {given!r} is not a tensor.",
            "pass an output such as op.outputs[0], or make a constant with graphrt.constant.",
        )
    return to_tensor(graph, given, dtype)


def _open(description: OperationDescription) -> OperationDescription:
    if not isinstance(description, OperationDescription):
        raise InvalidArgumentError(
            f"{description!r} is not a node's description.", "pass what NewOperation returned."
        )
    if description._is_finished:
        error = FailedPreconditionError(
            "it is finished already.", "start another with NewOperation."
        )
        raise name_node(error, description._name, description._op_type)
    return description


def set_attr(description: OperationDescription, name: str, kind: str, value: Any) -> None:
    _open(description)._attrs[name] = (kind, value)
