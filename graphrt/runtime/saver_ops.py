"""Runs a graph's own save and restore nodes, which know each value's key and slice.

They run once and only move values, so their references are evaluated one by one, with no plan.
The caller's functions stand in for the ops that touch files: the graph never chooses a path.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.errors import Error, InvalidArgumentError, UnimplementedError
from graphrt.formats.saved_model.savers import Saver, find_savers
from graphrt.ir.blame import name_node
from graphrt.ir.context import Context
from graphrt.ir.evaluate import apply_shape_rule, evaluate_op
from graphrt.ir.expansion import check_call
from graphrt.ir.graph import Function, Graph, Operation
from graphrt.ir.known import Known
from graphrt.ir.resources import only_forwards
from graphrt.ir.traits import CALL
from graphrt.ir.walk import topological
from graphrt.ops.stateful.table_storage import Table
from graphrt.ops.stateful.variables import Variable

# Given the op's declaration and its inputs after the prefix, gives its outputs.
StandIn = Callable[..., list[Any]]
Values = dict[Operation, list[Any]]

MISSING = object()  # from a stand-in: the nodes that need this value are skipped

_SINGLE_FILE_OPS = ("Save", "SaveSlices", "Restore", "RestoreSlice")


def usable_savers(graph: Graph) -> Iterator[Saver]:
    """All but those for TensorFlow 0.x's single-file checkpoints."""
    for saver in find_savers(graph):
        nodes = topological(map(graph.operation, (*saver.save, *saver.restore)))
        if not any(op.type in _SINGLE_FILE_OPS for op in nodes):
            yield saver


def usable_saver(graph: Graph) -> Saver | None:
    """The one that a save goes through."""
    return next(usable_savers(graph), None)


class SaverRun:
    """With `skips_unknown`, the outputs of an op that graphrt lacks are MISSING."""

    def __init__(
        self, context: Context, stand_ins: Mapping[str, StandIn], skips_unknown: bool = False
    ) -> None:
        self._skips_unknown = skips_unknown
        self._context = context
        self._stand_ins = stand_ins
        self.used: set[Variable | Table] = set()  # those whose contents a node has read or set

    def run(self, graph: Graph, saver: Saver, targets: Sequence[str]) -> None:
        values: Values = {}
        if saver.prefix in graph:
            values[graph.operation(saver.prefix)] = [np.array(b"checkpoint", object)]
        self.evaluate(map(graph.operation, targets), values)

    def evaluate(self, roots: Iterable[Operation], values: Values) -> Values:
        """Add to `values` the outputs of `roots` and of all that they need."""
        for op in topological(roots):
            if op not in values:
                values[op] = self._outputs(op, [values[t.op][t.index] for t in op.inputs])
        return values

    def _outputs(self, op: Operation, inputs: list[Any]) -> list[Any]:
        if op.definition is None:
            if self._skips_unknown:
                return [MISSING] * len(op.outputs)
            error = UnimplementedError(
                "the graph's saver needs this op, which graphrt lacks.",
                "read the checkpoint with CheckpointReader, and assign the values.",
            )
            raise name_node(error, op.name, op.type)
        op.check_signature()
        is_call = op.functions and op.traits.control_flow == CALL
        if not is_call and any(value is MISSING for value in inputs):
            return [MISSING] * len(op.outputs)
        if any(t.is_ref for t in op.inputs) or not only_forwards(op):
            self.used.update(value for value in inputs if isinstance(value, Variable | Table))
        arguments = zip(op.definition.flat_inputs(op.attrs), op.inputs, inputs, strict=True)
        inputs = [
            value.read()
            if tensor.is_ref and not arg.is_ref and isinstance(value, Variable)
            else value
            for (arg, _), tensor, value in arguments
        ]
        if is_call:
            return self._call(op.functions[0], op, inputs)
        if op.type not in self._stand_ins:
            return evaluate_op(op, inputs, self._context)
        apply_shape_rule(op, [*map(Known.of, inputs[:3]), *(Known(t.dtype) for t in op.inputs[3:])])
        return self._stand_ins[op.type](
            op.declared, *op.definition.group_inputs(op.attrs, inputs)[1:]
        )

    def _call(self, function: Function, op: Operation, inputs: list[Any]) -> list[Any]:
        try:
            function.check_arguments([Known(tensor.dtype) for tensor in op.inputs])
            check_call(function)
            if len(function.outputs) != len(op.outputs):
                raise InvalidArgumentError(
                    f"function {function.name!r} gives too few or many results.",
                    "export the model again.",
                )
        except Error as error:
            raise name_node(error, op.name, op.type) from None
        values = {t.op: [value] for t, value in zip(function.inputs, inputs, strict=True)}
        self.evaluate(function.roots(), values)
        return [values[tensor.op][tensor.index] for tensor in function.outputs]
