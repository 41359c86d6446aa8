"""Works out, while a function is traced, the symbolic initial value of a variable that it makes."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.eager.context import context
from graphrt.eager.effects import changes_state
from graphrt.eager.execution import to_eager
from graphrt.eager.prepared import EagerSession
from graphrt.eager.tensors import EagerTensor, on_host
from graphrt.errors import InvalidArgumentError
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.subgraph import called_functions
from graphrt.ir.walk import ancestors

_FILLS = {"ZerosLike": 0, "OnesLike": 1}


def value_in_trace(tensor: Tensor) -> EagerTensor:
    """The value that `tensor` has in the call that is being traced."""
    fed: dict[Tensor, EagerTensor] = {}

    def sources(op: Operation) -> list[Operation]:
        for given in op.inputs:
            if given not in fed and (value := _at_hand(given)) is not None:
                fed[given] = value
        return [given.op for given in op.inputs if given not in fed]

    if (value := _at_hand(tensor)) is not None:
        return value
    needed = list(ancestors([tensor.op], sources))
    if any(changes_state(op) for function in called_functions(needed) for op in function.graph):
        raise _refusal("an update of another")
    session = EagerSession(tensor.graph, context, optimize=False)
    return session.runner(list(fed), [tensor]).run(list(fed.values()))[0]


def _at_hand(tensor: Tensor) -> EagerTensor | None:
    """The value, if that needs no node of the tensor's own graph to be run."""
    op, dims = tensor.op, tensor.shape.concrete
    if (constant := tensor.static_value()) is not None:
        return to_eager(constant)
    if op.type in _FILLS and dims is not None and tensor.dtype.itemsize:
        return to_eager(np.full(dims, _FILLS[op.type], tensor.dtype.numpy))
    if not op.traits.is_placeholder:
        return None
    graph: Any = tensor.graph
    outside = graph.stand_ins if graph.is_trace else graph.captures
    source = next((outer for outer, inner in outside.items() if inner is tensor), None)
    if source is None and graph.is_trace:
        source = graph.arguments.get(tensor)
    if isinstance(source, EagerTensor):
        return on_host(source)
    if isinstance(source, Tensor):
        return value_in_trace(source)
    raise _refusal(f"{tensor.name!r}, which has no value yet")


def _refusal(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"the initial value of a variable depends on {what}.",
        "give the variable a function that makes its value, or make it before the call.",
    )
