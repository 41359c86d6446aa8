"""Differentiates the body of one function, for the loops, branches and calls that hold it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from graphrt.autodiff.engine import Record, backpropagate
from graphrt.autodiff.guarded import FLAG, Guard, under
from graphrt.builder.bodies import add_body
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef
from graphrt.ir.calls import Call, Value
from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import DType
from graphrt.ir.expansion import check_call
from graphrt.ir.graph import Function, Graph, Tensor
from graphrt.ir.known import Known
from graphrt.ir.walk import ancestors

# Makes the records of a function. The caller brings it, since a record may hold a Body in turn.
Recorder = Callable[[Function], list[Record]]


class _BackwardGraph(Graph):
    """Has its own copies of the forward body's constants, and looks through its Identities."""

    def capture(self, tensor: Tensor) -> Tensor:
        while tensor.graph is self.outer and tensor.op.type == "Identity":
            tensor = tensor.op.inputs[0]
        if tensor.graph is self.outer and tensor.op.type == "Const":
            return self.add_constant(tensor.op.attrs["value"], tensor.op.name)
        return super().capture(tensor)


class Body:
    """A private copy of a function for given arguments, and the graph of its backward pass."""

    def __init__(self, function: Function, arguments: Sequence[Known], recorder: Recorder) -> None:
        check_call(function)
        self.forward = function.copy(function.graph.functions)
        for tensor, known in zip(self.forward.inputs, arguments, strict=True):
            tensor.op.assumed = [known if known.dtype.is_integer else known.without_value()]
        self.records = recorder(self.forward)
        self.backward = _BackwardGraph()
        self.backward.outer, self.backward.functions = self.forward.graph, function.graph.functions
        self.seeds: list[Tensor] = []
        self.flags: list[Tensor] = []

    def differentiate(
        self, seeded: Mapping[int, Known], groups: Sequence[Sequence[int]], wanted: Sequence[int]
    ) -> list[Value]:
        """The gradients of the inputs at `wanted`, from new `seeds` for the outputs in `seeded`.

        Each of `groups` gets one of `flags`. Unless that holds, its seeds are zeros that stand for
        no gradient.
        """
        self.seeds = [self.backward.add_placeholder(known, "grad") for known in seeded.values()]
        self.flags = [self.backward.add_placeholder(FLAG, "has_grad") for _ in groups]
        guards = {i: Guard(f) for f, group in zip(self.flags, groups, strict=True) for i in group}
        seeds = [
            (self.forward.outputs[position], under(guards.get(position), seed, is_masked=True))
            for position, seed in zip(seeded, self.seeds, strict=True)
        ]
        with self.backward:
            return backpropagate(self.records, seeds, [self.forward.inputs[i] for i in wanted])

    def needed(self, results: Sequence[Tensor], free: Sequence[Tensor]) -> list[Tensor]:
        """The forward tensors that `results` need. Those in `free` cost nothing to keep."""
        graph = self.backward
        effects = [op for op in graph if op.has_effects and op.type != "VariableShape"]
        live = ancestors([*(tensor.op for tensor in results), *effects])
        graph.remove(*(op for op in graph if op not in live and op.type != "Placeholder"))
        for outer, inner in list(graph.captures.items()):
            readers = inner.consumers()
            # Where the backward pass only measures a value, the forward pass keeps the measure.
            are_measures = all(r.traits.reads_only_shapes and len(r.inputs) == 1 for r in readers)
            if inner in results or not are_measures:
                continue
            if readers and outer in free:
                continue
            for reader in readers:
                measure = self.forward.graph.add(reader.type, [outer], reader.attrs)
                reader.outputs[0].replace_uses(graph.capture(measure.outputs[0]))
            graph.remove(*readers, inner.op)
            del graph.captures[outer]
        return list(graph.captures)

    def add_forward(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> FuncRef:
        """Put the forward function in the library, with more inputs and outputs."""
        function = self.forward
        return add_body(
            f"{function.name}_forward",
            function.graph,
            [*function.inputs, *inputs],
            [*function.outputs, *outputs],
        )

    def add_backward(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> FuncRef:
        return add_body(f"{self.forward.name}_backward", self.backward, inputs, outputs)


def gradient_known(tensor: Tensor) -> Known:
    """What is known of the gradient of `tensor`."""
    known = tensor.known
    if tensor.dtype is not dtypes.resource:
        return Known(known.dtype, known.shape, item=known.item)
    if known.item is None:
        raise InvalidArgumentError(
            f"the dtype of the variable behind {tensor.name!r} is not known.",
            "read the variable outside the loop or function, and pass its value in.",
        )
    return known.item


def zero_gradient(tensor: Tensor, dtype: DType | None = None) -> Tensor:
    """Zeros as the gradient of `tensor`. `dtype` is that of the variable, if it is a handle."""
    if tensor.dtype is not dtypes.resource:
        return Call.filled_like(tensor, 0)
    zero = np.zeros((), (dtype or gradient_known(tensor).dtype).numpy)
    return call("Fill", call("VariableShape", tensor), zero)
