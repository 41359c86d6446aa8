"""The scalar functions that reductions, scatters and sorts are given, and what they turn out to be.

One is applied to whole arrays, element by element. Traced on scalars, it shows whether an ordinary
op does the same.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from graphrt.builder.apply import current_graph
from graphrt.builder.bodies import open_body
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR
from graphrt.ir.walk import topological

Computation = Callable[[list[Tensor]], list[Tensor]]

SECOND = "second"  # as an operation: it returns its second argument
_OPERATIONS = {
    "Add": "add", "Mul": "multiply", "Maximum": "max", "Minimum": "min", "LogicalOr": "or",
    "LogicalAnd": "and",
}  # fmt: skip


class Traced:
    def __init__(self, computation: Computation, types: Sequence[DType]) -> None:
        self.graph = open_body(current_graph())  # so that it may read the values around it
        self.inputs = [self.graph.add_placeholder(Known(dtype, SCALAR), "x") for dtype in types]
        with self.graph:
            self.outputs = [
                passed_on(self.graph.capture(y)) for y in computation(list(self.inputs))
            ]
        self._numbers: dict[Hashable, int] = {}

    @property
    def operation(self) -> str | None:
        """The one that it applies to its two arguments, if that is all it does."""
        if len(self.inputs) != 2 or len(self.outputs) != 1:
            return None
        (result,) = self.outputs
        if result is self.inputs[1]:
            return SECOND
        is_plain = set(map(passed_on, result.op.inputs)) == set(self.inputs)
        return _OPERATIONS.get(result.op.traits.family) if is_plain else None

    def fingerprint(self, tensor: Tensor, places: Sequence[int] | None = None) -> int:
        """Equal for equal expressions. `places` renumbers the arguments."""
        order = places or range(len(self.inputs))
        found = {x: -1 - place for x, place in zip(self.inputs, order, strict=True)}
        for outer, inner in self.graph.captures.items():
            found[inner] = self._numbers.setdefault(outer, len(self._numbers))
        for op in topological([tensor.op]):
            attrs = (
                repr(sorted(op.attrs.items())) if op.type != "Const" else op.outputs[0].known.key()
            )
            for output in (output for output in op.outputs if output not in found):
                key = op.type, attrs, output.index, *(found[x] for x in op.inputs)
                found[output] = self._numbers.setdefault(key, len(self._numbers))
        return found[tensor]

    def equals(self, other: Computation) -> bool:
        with self.graph:
            theirs = other(list(self.inputs))
        return list(map(self.fingerprint, self.outputs)) == list(map(self.fingerprint, theirs))


def passed_on(tensor: Tensor) -> Tensor:
    while tensor.op.traits.passes_on:
        tensor = tensor.op.inputs[tensor.index]
    return tensor
