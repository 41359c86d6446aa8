"""The graphs inside a loop or branch, which may use the tensors of the graph around them."""

from __future__ import annotations

from collections.abc import Sequence

from graphrt.ir.attrs import FuncRef
from graphrt.ir.function import Function, unique_function_name
from graphrt.ir.graph import Graph, Tensor
from graphrt.ir.shape import UNKNOWN


def open_body(outer: Graph) -> Graph:
    body = Graph()
    body.outer, body.functions, body.tensor_type = outer, outer.functions, outer.tensor_type
    return body


def captured_by(bodies: Sequence[Graph]) -> list[Tensor]:
    """The outer tensors that any of `bodies` uses. They become extra arguments of all."""
    return list(dict.fromkeys(tensor for body in bodies for tensor in body.captures))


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
    return FuncRef(function.name)
