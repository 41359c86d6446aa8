"""Revocable changes to nodes that are already in a graph, such as more results for a loop.

The backward pass needs values from inside such a node. Running a second copy for them would
repeat its effects and redraw its random numbers, so the node itself is widened.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Function, Operation, Tensor
from graphrt.ir.registry import op_def

# TensorFlow's notes on a node that have one entry for each output.
_OUTDATED = ("_output_shapes", "_num_original_outputs")


class Edits:
    def __init__(self) -> None:
        self._undos: list[Callable[[], None]] = []

    def widen(
        self,
        op: Operation,
        attrs: Mapping[str, Any],
        added: Sequence[DType],
        inputs: Sequence[Tensor] = (),
        callee: str | None = None,
    ) -> None:
        """Give `op` these attributes, more inputs and outputs, and a new `callee` by name."""
        self._undos.append(_restorer(op))
        for tensor in inputs:
            op.add_input(tensor)
        op.outputs += [Tensor(op, i, dtype) for i, dtype in enumerate(added, len(op.outputs))]
        if callee is not None:
            op.call_instead(op.graph.functions[callee])
        for name in _OUTDATED:
            op.attrs.pop(name, None)
        for name, value in attrs.items():
            op.set_attr(name, value)
        if "output_shapes" in op.attrs:
            op.set_attr("output_shapes", [tensor.shape for tensor in op.outputs])

    def forward(self, op: Operation, tensors: Sequence[Tensor]) -> None:
        """Have `op` only pass on these tensors, one for each of its outputs."""
        before = op.type, op.definition, dict(op.attrs), op.inputs[:], op.control_inputs[:]
        self._undos.append(lambda: _rewire(op, *before))
        types = [tensor.dtype for tensor in tensors]
        op_type, attrs = (
            ("Identity", {"T": types[0]}) if len(types) == 1 else ("IdentityN", {"T": types})
        )
        _rewire(op, op_type, op_def(op_type), attrs, tensors, ())

    def end_with(self, function: Function, node: Operation) -> None:
        """Have the first outputs of a new node be the results of `function`."""
        results = function.outputs

        def restore() -> None:
            function.outputs = results
            function.graph.remove(node)
            function.changed()

        self._undos.append(restore)
        function.outputs = node.outputs[: len(results)]
        function.changed()

    @contextlib.contextmanager
    def or_undone(self) -> Iterator[None]:
        """A block after whose failure all edits are taken back."""
        try:
            yield
        except BaseException:
            while self._undos:
                self._undos.pop()()
            raise


def _rewire(
    op: Operation,
    op_type: str,
    definition: Any,
    attrs: Mapping[str, Any],
    inputs: Sequence[Tensor],
    waits: Sequence[Operation],
) -> None:
    op.disconnect()
    op.attrs.clear()
    op.attrs.update(attrs)
    op.retype(op_type, definition)
    for tensor in inputs:
        op.add_input(tensor)
    for earlier in waits:
        op.add_control_input(earlier)


def _restorer(op: Operation) -> Callable[[], None]:
    callee, attrs = op.graph.functions.get(op.type), dict(op.attrs)
    input_count, output_count = len(op.inputs), len(op.outputs)

    def restore() -> None:
        while len(op.inputs) > input_count:
            op.remove_last_input()
        op.outputs = op.outputs[:output_count]
        if callee is not None:
            op.call_instead(callee)
        op.attrs.clear()
        for name, value in attrs.items():
            op.set_attr(name, value)

    return restore
