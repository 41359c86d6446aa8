"""The gradient functions that a file holds, and what each is to be called with."""

from __future__ import annotations

from typing import NamedTuple

from graphrt.formats.protobuf.schema import Schema, parse
from graphrt.ir.graph import Graph

_LISTS = Schema("""
Library { 2 gradient: OfFunction*; 3 registered_gradients: OfOpType* }
OfFunction { 1 function: string; 2 gradient: string }
OfOpType { 1 gradient: string; 2 op_type: string }
""")


class SavedGradients(NamedTuple):
    """Names of functions of the library."""

    of_functions: dict[str, str]  # it takes the arguments, and then the results' gradients
    of_op_types: dict[str, str]  # by `_gradient_op_type`; the object graph tells what it captures


def saved_gradients(graph: Graph) -> SavedGradients:
    library = parse(_LISTS.Library, graph.extra.get("library", b""))
    return SavedGradients(
        {entry.function: entry.gradient for entry in library.gradient},
        {entry.op_type: entry.gradient for entry in library.registered_gradients},
    )
