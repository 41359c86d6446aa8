"""Edits of the private graph that is being saved. They keep every node's name and outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from graphrt.ir import registry
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.traits import WHILE
from graphrt.ir.walk import ancestors

LOOP_SIZE = "_num_original_outputs"  # of a loop that is as TensorFlow builds them


def every_node(graph: Graph) -> list[Operation]:
    """Those of all its functions too, called or not."""
    bodies = graph, *(function.graph for function in graph.functions.values())
    return [op for body in bodies for op in body.operations]


def add_node(
    graph: Graph,
    op_type: str,
    inputs: Sequence[Tensor],
    name: str,
    after: Iterable[Operation] = (),
    /,
    **attrs: Any,
) -> Operation:
    name = graph.unique_name(name)
    return graph.add(op_type, inputs, attrs, name=name, control_inputs=list(after), check=False)


def identity(tensor: Tensor, name: str, after: Iterable[Operation] = ()) -> Tensor:
    return add_node(tensor.graph, "Identity", [tensor], name, after, T=tensor.dtype).outputs[0]


def turn_into(op: Operation, op_type: str, inputs: Sequence[Tensor], /, **attrs: Any) -> None:
    """Make it a node of another op, whose outputs have the same dtypes. It waits as it did."""
    definition, waits = registry.op_def(op_type), list(op.control_inputs)
    definition.complete_attrs(attrs)
    op.disconnect()
    op.attrs.clear()
    op.extra, op.assumed = b"", None
    op.retype(op_type, definition)
    for name, value in attrs.items():
        op.set_attr(name, value)
    for tensor in inputs:
        op.add_input(tensor)
    for earlier in waits:
        op.add_control_input(earlier)


class Hoister:
    """Has the nodes of functions take a tensor of the main graph, through all who call them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._owners = {function.graph: function for function in graph.functions.values()}
        self._callers: dict[Function, list[Operation]] = defaultdict(list)
        for op in every_node(graph):
            for function in op.functions:
                self._callers[function].append(op)
        self._passed: dict[tuple[Tensor, Graph], Tensor] = {}

    def reaches(self, op: Operation) -> bool:
        """Not if it lies in a dataset's function, say, or in a loop frame of TF1."""
        if op.control_inputs and any(other.traits.dataflow for other in op.graph):
            return False
        for function in self._involved(op.graph):
            calls = self._callers[function]
            roles = {_is_loop_body(function, call) for call in calls}
            if len(roles) != 1 or not all(call.traits.control_flow for call in calls):
                return False
        return True

    def replace(self, op: Operation, tensor: Tensor) -> None:
        """Have a node with one output, which this reaches, pass `tensor` on."""
        passed = self._passed
        passed[tensor, self._graph] = tensor
        involved = self._involved(op.graph)
        new = [
            f for f in self._owners.values() if f in involved and (tensor, f.graph) not in passed
        ]
        for function in new:
            inner = function.graph.add_placeholder(tensor.known.without_value(), tensor.op.name)
            passed[tensor, function.graph] = inner
            function.inputs.append(inner)
            function.attrs.pop("_input_shapes", None)
            if _is_loop_body(function, self._callers[function][0]):
                function.outputs.append(inner)
                function.output_names.append(f"invariant_{len(function.outputs)}")
        turn_into(op, "Identity", [passed[tensor, op.graph]], T=tensor.dtype)
        for function in involved:
            function.changed()
        for call in dict.fromkeys(call for function in new for call in self._callers[function]):
            _add_argument(call, passed[tensor, call.graph])

    def _involved(self, body: Graph) -> set[Function]:
        """The functions on the way to it, and those that must take the same arguments."""

        def linked(function: Function) -> list[Function]:
            calls = self._callers[function]
            outer = [self._owners[call.graph] for call in calls if call.graph in self._owners]
            return outer + [other for call in calls for other in call.functions]

        return ancestors([self._owners[body]], linked) if body in self._owners else set()  # type: ignore[type-var]


def _is_loop_body(function: Function, call: Operation) -> bool:
    return call.traits.control_flow == WHILE and call.attrs["body"].name == function.name


def _add_argument(call: Operation, tensor: Tensor) -> None:
    call.add_input(tensor)
    if call.type in call.graph.functions:
        call.call_instead(call.graph.functions[call.type])
    elif call.traits.control_flow == WHILE:
        call.set_attr("T", [*call.attrs["T"], tensor.dtype])
        call.outputs = [*call.outputs, Tensor(call, len(call.outputs), tensor.dtype)]
        if call.attrs["output_shapes"]:
            call.set_attr("output_shapes", [*call.attrs["output_shapes"], tensor.shape])
        for note in (LOOP_SIZE, "_output_shapes"):
            call.attrs.pop(note, None)
    else:
        call.set_attr("Tin", [*call.attrs["Tin"], tensor.dtype])
