"""The node that lowering passes put in place of a group of ops."""

from __future__ import annotations

from typing import cast

from graphrt.errors import InvalidArgumentError
from graphrt.ir.attrs import FuncRef
from graphrt.ir.declare import ArrayModule, Op, op
from graphrt.ir.dtypes import DType
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Function
from graphrt.ir.known import Known
from graphrt.ir.values import Array
from graphrt.ir.walk import topological


@op("_Fused", inputs="inputs: Tin", outputs="outputs: Tout")
class Fused(Op):
    """Pure ops that a back end runs as one kernel, chosen by `kind`.

    `body` holds them under their own names. It defines the result, serves when the kernel
    declines, and makes errors and profiles speak of the user's nodes.
    """

    takes_handles = True
    Tin: list[DType]
    Tout: list[DType]
    kind: str
    body: FuncRef

    def shape(self, inputs: list[Known]) -> list[Known]:
        body = cast(Function | None, self.library.get(self.body.name))
        if (
            body is None
            or [tensor.dtype for tensor in body.inputs] != self.Tin
            or [tensor.dtype for tensor in body.outputs] != self.Tout
        ):
            raise InvalidArgumentError(
                "its body is missing, or has other dtypes.", "leave it to lowering to add this op."
            )
        if any(known.constant is None for known in inputs):
            return body.infer(inputs)
        # About to be evaluated: the function's cache must not keep a run's arrays.
        return [Known(dtype) for dtype in self.Tout]

    def evaluate(self, xp: ArrayModule, inputs: list[Array]) -> list[Array]:
        body = cast(Function, self.library[self.body.name])
        values = {tensor.op: [value] for tensor, value in zip(body.inputs, inputs, strict=True)}
        for node in topological(tensor.op for tensor in body.outputs):
            if node not in values:
                values[node] = evaluate_op(node, [values[t.op][t.index] for t in node.inputs])
        return [values[tensor.op][tensor.index] for tensor in body.outputs]
