"""Checks that a pass has left a graph whole."""

from __future__ import annotations

from graphrt.errors import InvalidArgumentError
from graphrt.ir.attrs import function_refs
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.walk import topological
from graphrt.optimizers.ends import split_name
from graphrt.optimizers.item import Item


def check_structure(item: Item) -> None:
    """Raise on a dangling input, a cycle, or a lost fetch or feed."""
    graph = item.graph
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(f"item.graph is {graph!r}.", "assign a Graph to it.")
    for op in graph:
        if problem := _dangling(op, graph):
            error = InvalidArgumentError(problem, "edit with item.replace, which rewires users.")
            raise name_node(error, op.name, op.type)
    topological(graph)
    fix = "keep the nodes named in item.preserved, or replace them with item.replace."
    for name in (*item.fetches, *item.feeds):
        node, port = split_name(name)
        if node not in graph or (
            graph.operation(node).definition and port >= max(1, len(graph.operation(node).outputs))
        ):
            raise InvalidArgumentError(f"{name!r}, which is fetched or fed, is gone.", fix)
    for name in item.feeds:
        if not graph.operation(split_name(name)[0]).traits.is_feedable:
            raise InvalidArgumentError(f"the feed {name!r} is no longer a Placeholder.", fix)
    for tensor in item.function.outputs if item.function else ():
        if tensor.op not in graph:
            raise InvalidArgumentError(f"the function's output {tensor.name!r} is gone.", fix)


def _dangling(op: Operation, graph: Graph) -> str | None:
    for position, tensor in enumerate(op.inputs):
        if tensor.op not in graph:
            return f"its input {tensor.name!r} is dangling: that node is not in the graph."
        if (op, position) not in tensor.uses:
            return f"its input {position} was assigned to op.inputs, not set with op.set_input."
    for earlier in op.control_inputs:
        if earlier not in graph:
            return f"its control input {earlier.name!r} is dangling: it is not in the graph."
    if op.definition is None:
        return None
    if len(op.inputs) < (wanted := len(op.definition.flat_inputs(op.attrs))):
        return f"it is left with {len(op.inputs)} of its {wanted} inputs."
    for ref in function_refs(op.attrs):
        if ref.name not in graph.functions:
            return f"it calls {ref.name!r}, which is not in the library."
    return None
