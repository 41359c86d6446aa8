"""Breaks the cycles among a private graph's functions, so that every other call can be expanded.

A function that closes a cycle is called through a `_RecursiveCall`. The outermost such node holds
their bodies, and those inside the bodies name one only by its position.
"""

from __future__ import annotations

from collections.abc import Mapping

from graphrt.ir.attrs import FuncRef
from graphrt.ir.expansion import extent_of
from graphrt.ir.graph import Function, Graph, rename_callees, unique_function_name
from graphrt.ir.known import Known
from graphrt.ir.subgraph import called_functions


def break_recursion(graph: Graph) -> None:
    library = graph.functions
    leading = [f for f in called_functions(graph.operations) if extent_of(f).recursing]
    places = {function: place for place, function in enumerate(leading)}
    closing = {g for f in leading for g in f.callees() if places.get(g, -1) >= places[f]}
    heads = [function for function in leading if function in closing]

    copies = {}
    for function in leading:
        name = unique_function_name(library, function.name)
        library[name] = copies[function.name] = function.copy(library, name)
    bodies = [FuncRef(copies[head.name].name) for head in heads]
    inside = copies | {head.name: _caller(head, [], i) for i, head in enumerate(heads)}
    outside = {head.name: _caller(head, bodies, i) for i, head in enumerate(heads)}
    for copy in copies.values():
        _redirect(copy.graph, inside)
    for body in (graph, *(function.graph for function in leading)):
        _redirect(body, outside)
    for function in library.values():
        function.changed()


def _caller(head: Function, bodies: list[FuncRef], position: int) -> Function:
    """A function of the same signature, which is added to the library."""
    body = Graph()
    library = body.functions = head.graph.functions
    inputs = [body.add_placeholder(Known(tensor.dtype), "argument") for tensor in head.inputs]
    takes, gives = ([tensor.dtype for tensor in listed] for listed in (inputs, head.outputs))
    attrs = {"Tin": takes, "Tout": gives, "bodies": bodies, "position": position}
    call = body.add("_RecursiveCall", inputs, attrs, name=body.unique_name(head.name), check=False)
    name = unique_function_name(library, head.name)
    library[name] = Function(name, body, inputs, call.outputs)
    return library[name]


def _redirect(body: Graph, targets: Mapping[str, Function]) -> None:
    rename_callees(body, {name: function.name for name, function in targets.items()})
    for op in body:
        if op.type in targets:
            op.call_instead(targets[op.type])
        elif op.type in body.functions:  # its definition may be that of the function's original
            op.call_instead(body.functions[op.type])
