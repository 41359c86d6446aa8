"""Runs a gradient case as a graph."""

import graphrt as rt
from graphrt import ops
from tests.autodiff.gradient_cases import assert_matches_differences, weighted_sum

SHAPES = {
    "static": lambda array: array.shape,
    "ranks": lambda array: [None] * array.ndim,
    "unknown": lambda array: None,
}


def hide_constants(graph):
    """Keep the values of the integer inputs, such as axes, from being known before a run."""
    for op in graph:
        if op.type == "Const" and op.outputs[0].dtype.is_integer:
            hidden = ops.PlaceholderWithDefault(op.outputs[0], op.outputs[0].shape)
            op.outputs[0].replace_uses(hidden)
    graph.forget_shapes()


class Built:
    """A case's graph: its weighted sum and gradients, and at second order theirs."""

    def __init__(self, case, shapes, second_order=False, optimize=False):
        with rt.Graph() as graph:
            self.feeds = [rt.placeholder(a.dtype, SHAPES[shapes](a)) for a in case.arrays]
            sources = [rt.Variable(x) for x in self.feeds] if case.on_variables else self.feeds
            self.initializers = [source.initializer for source in sources if case.on_variables]
            self.total = weighted_sum(case.build(*sources))
            if shapes == "unknown":
                hide_constants(graph)
            self.grads = rt.gradients(self.total, sources, unconnected_gradients="zero")
            if second_order:
                self.total = weighted_sum(self.grads)
                self.grads = rt.gradients(self.total, sources, unconnected_gradients="zero")
        self.case, self.graph = case, graph
        self.session = rt.Session(graph, optimize=optimize, threads=1)

    def run(self, fetches, arrays):
        feeds = dict(zip(self.feeds, arrays, strict=True))
        if self.initializers:
            self.session.run(self.initializers, feeds)
        return self.session.run(fetches, feeds)

    def check(self):
        both = self.total, self.grads  # fetched together, since planning is what takes time
        found = self.run(both, self.case.arrays)[1]
        assert_matches_differences(self.case, lambda arrays: self.run(both, arrays)[0], found)
