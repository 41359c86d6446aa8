"""Has `pickle` and `copy` carry a graph as a GraphDef, and its parts by their names in it.

Pickles are stored data. They hold the names of the `restore_` functions and of this module, so
those stay for good, and a function may only gain arguments that have defaults.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from graphrt.builder.sources import Variable
from graphrt.errors import InvalidArgumentError
from graphrt.formats.graphdef.graphs import decode_graph
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.formats.saved_model.savers import Saver
from graphrt.fs import files
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.shape import SCALAR

Reduced = tuple[Any, ...]


def _reduce_graph(graph: Graph) -> Reduced:
    saver = graph.extra.get("saver")
    return restore_graph, (
        b"".join(serialize_graph(graph)),
        graph.folder and str(graph.folder),
        saver and (saver.prefix, saver.save, saver.restore, sorted(saver.variables)),
        [],
    )


def restore_graph(graph_def: bytes, folder: str | None, saver: Any, scalars: list[str]) -> Graph:
    """`scalars` are the scalar placeholders that an old GraphDef in an old pickle does not tell."""
    graph = decode_graph(graph_def)
    graph.folder = files.as_path(folder) if folder else None
    if saver:
        prefix, save, restore, variables = saver
        graph.extra["saver"] = Saver(prefix, save, restore, frozenset(variables))
    for name in scalars:
        graph.operation(name).set_attr("shape", SCALAR)
    return graph


def _reduce_operation(op: Operation) -> Reduced:
    if op not in op.graph:
        raise InvalidArgumentError(
            f"{op!r} cannot be pickled, since it has been removed from its graph.", "leave it out."
        )
    return operator.methodcaller("operation", op.name), (op.graph,)


def _reduce_tensor(tensor: Tensor) -> Reduced:
    return operator.methodcaller("output", tensor.index), (tensor.op,)


def _reduce_function(function: Function) -> Reduced:
    holder = Graph()
    holder.add_function(function)
    return restore_function, (holder, function.name)


def restore_function(holder: Graph, name: str) -> Function:
    return holder.functions[name]


def _reduce_variable(variable: Variable) -> Reduced:
    parts = (variable.handle, variable.initializer, variable.as_fetch())
    return restore_variable, (*parts, variable.name, variable.trainable)


def restore_variable(
    handle: Tensor, initializer: Operation, value: Tensor, name: str, trainable: bool
) -> Variable:
    variable = object.__new__(Variable)
    variable.handle, variable.initializer, variable.fetched = handle, initializer, value
    variable.name, variable.trainable = name, trainable
    variable.dtype, variable.declared_shape = handle.op.attrs["dtype"], handle.op.attrs["shape"]
    return variable


def reduce(value: Any) -> Reduced:
    """What `pickle` stores for an instance of a class that `ir.slots.pickled` has marked."""
    return _REDUCERS[type(value)](value)


_REDUCERS: dict[type, Callable[[Any], Reduced]] = {
    Graph: _reduce_graph,
    Tensor: _reduce_tensor,
    Operation: _reduce_operation,
    Function: _reduce_function,
    Variable: _reduce_variable,
}
