"""Gives each loop, branch and call its own copy of its functions, typed by its arguments."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from graphrt.errors import Error
from graphrt.ir import deadline
from graphrt.ir.attrs import FuncRef
from graphrt.ir.expansion import check_expansion, check_growth
from graphrt.ir.graph import Function, Graph, Operation, unique_function_name
from graphrt.ir.known import Known
from graphrt.ir.subgraph import called_functions
from graphrt.ir.walk import topological


def specialize_functions(graph: Graph) -> None:
    """Make every function private to one node, and drop those that no node calls.

    A body's placeholders then assume what is known of that node's arguments, on every iteration
    of a loop. So edit only a private graph this way: the copies serve no other arguments.
    """
    check_expansion(graph.operations)
    if graph.functions:
        check_growth(graph.operations)
    used: set[str] = set()
    private = _called_once(graph)
    waiting = [graph]
    while waiting:
        body = waiting.pop()
        present = {op.traits for op in body.operations}
        if any(traits.dataflow for traits in present):
            from graphrt.ir.loop_shapes import settle_dataflow_loops

            settle_dataflow_loops(body)
        if any(traits.decompose for traits in present):
            _expand_decomposed(body)
        for op in deadline.checking(body) if graph.functions else ():
            if op.type == "_Fused":
                used.update(function.name for function in op.functions)
            elif op.functions:
                copies = give_own_functions(op, private)
                used.update(function.name for function in copies)
                waiting.extend(function.graph for function in copies)
    for name in graph.functions.keys() - used:
        del graph.functions[name]


def _called_once(graph: Graph) -> set[Function]:
    """Those of its own functions that need no copy."""
    calls = dict.fromkeys(called_functions(graph.operations), 0)
    for caller in (None, *reversed(calls)) if calls else ():
        for op in (graph if caller is None else caller.graph).operations:
            for callee in op.functions:  # of which a decomposition may make any number of calls
                calls[callee] += (1 if caller is None else calls[caller]) + bool(
                    op.traits.decompose
                )
    own = (f for f in calls if f.graph.functions is graph.functions and not f.drops_loose_effects)
    return {function for function in own if calls[function] == 1}


def _expand_decomposed(body: Graph) -> None:
    from graphrt.ir.decomposing import make_call

    for op in topological(body.operations):  # so that each knows all that it can of its inputs
        if op.traits.decompose:
            make_call(op)


def give_own_functions(op: Operation, private: Container[Function] = ()) -> list[Function]:
    """Specialize the functions of `op`, but not those that they call. `private` need no copy."""
    library = op.graph.functions
    arguments = call_arguments(op)
    copies = []

    def private_copy(name: str) -> str:
        if name not in library:
            return name
        function, new_name = library[name], unique_function_name(library, name)
        if function in private:
            del library[name]
            function.name = new_name
            function.graph.forget_shapes()
            function.changed()
        else:
            function = function.copy(library, new_name)
        if arguments is not None and len(arguments) == len(function.inputs):
            for tensor, known in zip(function.inputs, arguments, strict=True):
                tensor.op.assumed = [known if known.dtype is tensor.dtype else Known(tensor.dtype)]
        function.attrs.pop("_input_shapes", None)
        function._origin = object()
        library[function.name] = function
        copies.append(function)
        return function.name

    def renamed(value: Any) -> Any:
        return value._replace(name=private_copy(value.name)) if type(value) is FuncRef else value

    inferred = op.inferred
    if op.type in library:
        op.call_instead(library[private_copy(op.type)])
    for name, value in list(op.attr_values.items()):
        if type(value) is FuncRef:
            op.set_attr(name, renamed(value))
        elif type(value) is list and value and type(value[0]) is FuncRef:
            op.set_attr(name, [renamed(item) for item in value])
    op.inferred = inferred
    return copies


def call_arguments(op: Operation) -> Sequence[Known] | None:
    inputs = [tensor.known for tensor in op.inputs]
    if op.type in op.graph.functions:
        return inputs
    if op.definition is None or not hasattr(op.declared, "arguments"):
        return None
    try:
        op.check_signature()
        return op.declared.arguments(*op.definition.group_inputs(op.attrs, inputs))
    except Error:
        return None
