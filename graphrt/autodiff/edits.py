"""Has a loop, branch or call that is already in a graph give more results, revocably.

The backward pass needs values from inside such a node. Running a second copy for them would
repeat its effects and redraw its random numbers, so the node itself is widened.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphrt.ir.dtypes import DType
from graphrt.ir.nodes import Operation, Tensor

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

    def undo(self) -> None:
        while self._undos:
            self._undos.pop()()


def _restorer(op: Operation) -> Callable[[], None]:
    callee, attrs = op.graph.functions.get(op.type), dict(op.attrs)
    input_count, output_count = len(op.inputs), len(op.outputs)

    def restore() -> None:
        while len(op.inputs) > input_count:
            tensor = op.inputs.pop()
            del tensor.uses[op, len(op.inputs)]
        del op.outputs[output_count:]
        if callee is not None:
            op.call_instead(callee)
        op.attrs.clear()
        for name, value in attrs.items():
            op.set_attr(name, value)

    return restore
