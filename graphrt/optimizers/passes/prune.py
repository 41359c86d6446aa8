"""Removes nodes and functions that nothing needs."""

from __future__ import annotations

from graphrt.ir import deadline
from graphrt.ir.graph import Function, Graph, Operation
from graphrt.ir.walk import ancestors
from graphrt.optimizers.base_pass import FUSED_BODY, Pass
from graphrt.optimizers.item import Item


class Prune(Pass):
    """Removes nodes and functions that no fetch needs."""

    name = "prune"
    in_functions = False  # it goes through them itself, which spares an Item for each

    def run(self, item: Item) -> bool:
        if item.function is not None:
            return _prune_body(item.function)
        graph = item.graph
        changed = _keep_only(graph, [graph.operation(name) for name in item.preserved])
        for function in graph.functions.values():
            changed |= FUSED_BODY not in function.attrs and _prune_body(function)
        return _drop_unused_functions(graph) or changed


def _prune_body(function: Function) -> bool:
    return _keep_only(function.graph, function.roots() + [t.op for t in function.inputs])


def _keep_only(graph: Graph, roots: list[Operation]) -> bool:
    needed = ancestors(roots)
    unneeded = [op for op in graph.operations if op not in needed]
    graph.remove(*unneeded)
    return bool(unneeded)


def _drop_unused_functions(graph: Graph) -> bool:
    unused = dict(graph.functions)
    stack = [graph]
    while stack and unused:
        for op in deadline.checking(stack.pop().operations):
            stack.extend(unused.pop(f.name).graph for f in op.functions if f.name in unused)
    for name in unused:
        del graph.functions[name]
    return bool(unused)
