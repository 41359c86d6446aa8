"""The graphs inside a loop or branch, which may use the tensors of the graph around them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from graphrt.builder.scopes import control_dependencies
from graphrt.errors import InvalidArgumentError
from graphrt.ir.attrs import FuncRef
from graphrt.ir.graph import Function, Graph, Tensor, unique_function_name
from graphrt.ir.shape import UNKNOWN
from graphrt.ir.subgraph import all_operations


def open_body(outer: Graph) -> Graph:
    body = Graph()
    body.outer, body.functions, body.tensor_type = outer, outer.functions, outer.tensor_type
    return body


def captured_by(bodies: Sequence[Graph]) -> list[Tensor]:
    """The outer tensors that any of `bodies` uses. They become extra arguments of all."""
    return list(dict.fromkeys(tensor for body in bodies for tensor in body.captures))


def read_written_variables(bodies: Sequence[Graph]) -> None:
    """Have `bodies` read each TF1 variable that they write afresh, rather than as an argument."""
    refs = [(b, _origin(t), inner) for b in bodies for t, inner in b.captures.items()]
    if refs := [(body, ref, inner) for body, ref, inner in refs if ref.variable_key]:
        ops = [op for body in bodies for op in all_operations(body)]
        written = {op.outputs[0].variable_key for op in ops if op.type == "VariableV2"}
        for body, ref, inner in refs:
            if ref.variable_key in written and inner.uses:
                inner.replace_uses(body.declare_again(ref))


def _origin(tensor: Tensor) -> Tensor:
    """The outermost tensor that `tensor` stands in for."""
    outer = (t for t, inner in tensor.graph.captures.items() if inner is tensor)
    return next(map(_origin, outer), tensor) if tensor.op.type == "Placeholder" else tensor


def after_awaited(bodies: Sequence[Graph]) -> contextlib.AbstractContextManager[None]:
    """A block for adding the loop or branch, which waits for all that its bodies' nodes are to."""
    return control_dependencies([op for body in bodies for op in body.awaited])


def check_callables(**functions: Any) -> None:
    for parameter, function in functions.items():
        if not callable(function):
            raise InvalidArgumentError(
                f"{parameter} is {function!r}, which cannot be called.",
                "give a function that builds it, such as a lambda.",
            )


def add_body(
    name: str, body: Graph, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> FuncRef:
    """Put a copy of `body` in the library, as a function that assumes only its inputs' dtypes."""
    library = body.functions
    effects = [op for op in body if op.has_effects]
    draft = Function(name, body, inputs, outputs, control_outputs=effects)
    safe_name = "".join(c if c.isascii() and c.isalnum() else "_" for c in name)
    function = draft.copy(library, unique_function_name(library, safe_name))
    for tensor in function.inputs:
        tensor.op.assumed = None
        tensor.op.set_attr("shape", UNKNOWN)
    library[function.name] = function
    if body.outer is not None and body.outer.outer is not None:
        body.outer.inner_functions += [*body.inner_functions, function.name]
    return FuncRef(function.name)
