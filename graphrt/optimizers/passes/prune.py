"""Removes nodes and functions that nothing needs."""

from __future__ import annotations

from graphrt.ir import deadline
from graphrt.ir.graph import Graph
from graphrt.ir.walk import ancestors
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item


class Prune(Pass):
    """Removes nodes and functions that no fetch needs."""

    name = "prune"

    def run(self, item: Item) -> bool:
        graph = item.graph
        roots = [graph.operation(name) for name in item.preserved]
        needed = ancestors(roots + (item.function.roots() if item.function else []))
        unneeded = [op for op in graph.operations if op not in needed]
        graph.remove(*unneeded)
        return (item.function is None and _drop_unused_functions(graph)) or bool(unneeded)


def _drop_unused_functions(graph: Graph) -> bool:
    unused = dict(graph.functions)
    stack = [graph]
    while stack and unused:
        for op in deadline.checking(stack.pop().operations):
            stack.extend(unused.pop(f.name).graph for f in op.functions if f.name in unused)
    for name in unused:
        del graph.functions[name]
    return bool(unused)
