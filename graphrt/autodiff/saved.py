"""Puts the gradients that a file holds into the form of `graphrt.custom_gradient`.

In that form they follow their nodes into other graphs and functions.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from graphrt.autodiff.edits import Edits
from graphrt.errors import Error
from graphrt.formats.saved_model.gradients import saved_gradients
from graphrt.formats.saved_model.objects import Capture, Objects
from graphrt.ir.attrs import FuncRef
from graphrt.ir.graph import (
    Function,
    Graph,
    Operation,
    Tensor,
    copy_ops,
    rename_callees,
    unique_function_name,
)
from graphrt.ir.subgraph import called_functions
from graphrt.ir.walk import dependency_order


def attach_saved_gradients(ops: Sequence[Operation], source: Graph, edits: Edits) -> None:
    """For `ops` and their functions: nodes of `source`, or copies under the same names.

    A gradient that cannot be attached is left out, and is missed when it is asked for.
    """
    of_functions, of_op_types = saved_gradients(source)
    if not of_functions and not of_op_types:
        return
    functions = called_functions(ops)
    for function in functions:
        if (gradient := source.functions.get(of_functions.get(function.name, ""))) is not None:
            _end_with(function, gradient, edits)
    objects: Objects | None = source.extra.get("objects")
    calls = _Calls(ops, functions)
    for function in functions if objects else ():
        for op in function.graph:
            name = of_op_types.get(str(op.attrs.get("_gradient_op_type")))
            if op.type == "IdentityN" and name and "_gradient_function" not in op.attrs:
                with contextlib.suppress(Error, StopIteration):
                    positions, captures = objects.gradient_call(name)  # type: ignore[union-attr]
                    kept = [next(calls.in_body(function, capture, source)) for capture in captures]
                    _widen(op, source.functions[name], positions, kept, edits)
                    function.changed()


def _widen(
    op: Operation, gradient: Function, positions: list[int], kept: list[Tensor], edits: Edits
) -> None:
    """TensorFlow's function takes a gradient for each output, as if all of them were results."""
    count = len(op.inputs)
    takes = [tensor.dtype for tensor in (*op.inputs, *kept)] == [t.dtype for t in gradient.inputs]
    if takes and len(positions) == len(gradient.outputs) and max(positions, default=0) < count:
        added = [*(op.inputs[position] for position in positions), *kept]
        types = [tensor.dtype for tensor in added]
        op.graph.add_function(gradient)
        attrs = {"_gradient_function": FuncRef(gradient.name), "_result_count": count}
        edits.widen(op, {**attrs, "T": [*op.attrs["T"], *types]}, types, added)


def _end_with(function: Function, gradient: Function, edits: Edits) -> None:
    body, arguments, results = function.graph, function.inputs, function.outputs
    is_attached = any("_gradient_function" in tensor.op.attrs for tensor in results)
    counts = len(gradient.inputs) - len(results), len(gradient.outputs)
    if is_attached or not results or counts != (len(arguments), len(arguments)):
        return
    for callee in gradient.callees():
        body.add_function(callee)
    twin = gradient.copy(body.functions, unique_function_name(body.functions, gradient.name))
    twin.inputs = [*twin.inputs[len(arguments) :], *twin.inputs[: len(arguments)]]
    twin.extra = {}
    if function.name in (callee.name for callee in called_functions(twin.graph.operations)):
        twin = _calling_plain_copy(twin, function)
    body.functions[twin.name] = twin
    inputs = [*results, *arguments, *arguments]
    attrs = {
        "T": [tensor.dtype for tensor in inputs],
        "_gradient_function": FuncRef(twin.name),
        "_gradient_op_type": twin.name,
        "_result_count": len(results),
    }
    node = body.add(
        "IdentityN", inputs, attrs, name=body.unique_name("saved_gradient"), check=False
    )
    edits.end_with(function, node)


def _calling_plain_copy(gradient: Function, function: Function) -> Function:
    """For a gradient that calls its function, which would else lead back to itself."""
    library = function.graph.functions
    plain = function.copy(library, unique_function_name(library, function.name))
    library[plain.name] = plain
    for op in gradient.graph:
        if op.type == function.name:
            op.call_instead(plain)
    rename_callees(gradient.graph, {function.name: plain.name})
    gradient.changed()
    return gradient


def _copy_of(tensor: Tensor, function: Function) -> Tensor:
    """A copy of a loop's body lacks the nodes that only a gradient needs. They are added."""
    body = function.graph
    if tensor.op.name not in body:
        lacking = dependency_order(
            [tensor.op], lambda op: [t.op for t in op.inputs if t.op.name not in body]
        )
        given = {t: body.tensor(t.name) for op in lacking for t in op.inputs if t.op.name in body}
        copy_ops(lacking, body, given)
    return body.tensor(tensor.name)


class _Calls:
    """Follows a function's arguments back to the tensors that its callers give."""

    def __init__(self, ops: Sequence[Operation], functions: Sequence[Function]) -> None:
        self._owners = {function.graph: function for function in functions}
        self._callers: dict[Function, list[Operation]] = defaultdict(list)
        for op in (*ops, *(op for function in functions for op in function.graph)):
            for function in op.functions if op.traits.control_flow else ():
                self._callers[function].append(op)

    def in_body(self, function: Function, capture: Capture, source: Graph) -> Iterator[Tensor]:
        if capture.function != function.name:
            yield from (t for t in function.inputs if capture in self._sources(t))
        if capture.function:  # TensorFlow may have made several functions of one body
            yield _copy_of(source.functions[function.name].graph.tensor(capture.tensor), function)

    def _sources(self, argument: Tensor) -> set[Capture]:
        found, waiting = set[Capture](), [argument]
        while waiting:
            tensor = waiting.pop()
            owner = self._owners.get(tensor.graph)
            if (source := Capture(owner.name if owner else "", tensor.name)) in found:
                continue
            found.add(source)
            if tensor.op.traits.passes_on:
                waiting += tensor.op.inputs[tensor.index : tensor.index + 1]
            elif owner and tensor in owner.inputs:
                back = len(owner.inputs) - owner.inputs.index(tensor)
                waiting += [
                    op.inputs[-back] for op in self._callers[owner] if len(op.inputs) >= back
                ]
        return found
