"""Conditionals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.builder.apply import add_in_scope, find_graph, to_tensor
from graphrt.builder.bodies import (
    add_body,
    after_awaited,
    captured_by,
    check_callables,
    open_body,
    read_written_variables,
)
from graphrt.builder.scopes import control_dependencies
from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir import dispatch, nest
from graphrt.ir.blame import name_node
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.operators import TensorOperators


def cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """What `true_fn` gives if `pred` holds, else what `false_fn` gives. Only that branch runs."""
    check_callables(true_fn=true_fn, false_fn=false_fn)
    graph, name = find_graph(pred), name or "cond"
    if graph is None:
        return true_fn() if dispatch.call("ToBool", pred) else false_fn()
    bodies = open_body(graph), open_body(graph)
    try:
        with graph, graph.all_or_nothing():
            returned = []
            for body, build in zip(bodies, (true_fn, false_fn), strict=True):
                with body:
                    returned.append(build())
            op = _add_if(
                graph, to_tensor(graph, pred, None, f"{name}/pred"), bodies, returned, name
            )
    except Error as error:
        raise name_node(error, graph.unique_name(name), "If") from None
    finally:
        for body in bodies:
            body.outer = None
    results = iter(op.outputs)
    leaves = [None if leaf is None else next(results) for leaf in nest.flatten(returned[0])]
    return nest.pack(returned[0], leaves) if op.outputs else op


def _add_if(
    graph: Graph, pred: Tensor, bodies: tuple[Graph, Graph], returned: list[Any], name: str
) -> Operation:
    if pred.shape.size not in (1, None):
        raise InvalidArgumentError(
            f"the condition is {pred.known}, but must be one value.",
            "reduce it with ops.All or ops.Any, or choose elements with ops.SelectV2.",
        )
    if pred.shape.dims != ():  # If takes every other tensor that has elements as true
        pred = dispatch.call("Reshape", pred, np.zeros(0, np.int32), name=f"{name}/pred")
    leaves = [[leaf for leaf in nest.flatten(r) if leaf is not None] for r in returned]
    if len(leaves[0]) != len(leaves[1]):
        raise InvalidArgumentError(
            f"one branch returns {len(leaves[0])} values and the other {len(leaves[1])}.",
            "return the same structure from both.",
        )
    if len({tuple(leaf is None for leaf in nest.flatten(r)) for r in returned}) > 1 and leaves[0]:
        raise InvalidArgumentError(
            "the branches return None in different places.", "return the same structure from both."
        )
    nest.check_same_keys(returned[0], returned[1], "the branches")
    hints = [
        next((leaf.dtype for leaf in pair if isinstance(leaf, TensorOperators)), None)
        for pair in zip(*leaves, strict=True)
    ]
    outputs = [
        [_result(body, leaf, hint) for leaf, hint in zip(values, hints, strict=True)]
        for body, values in zip(bodies, leaves, strict=True)
    ]
    if_true, if_false = ([tensor.dtype for tensor in tensors] for tensors in outputs)
    if if_true != if_false:
        raise InvalidArgumentError(
            f"one branch returns {if_true} and the other {if_false}.",
            "cast them to the same dtypes.",
        )
    read_written_variables(bodies)
    captured = captured_by(bodies)
    attrs: dict[str, Any] = {
        "Tcond": pred.dtype,
        "Tin": [t.dtype for t in captured],
        "Tout": if_true,
    }
    for which, body, results in zip(("then", "else"), bodies, outputs, strict=True):
        inputs = [body.capture(tensor) for tensor in captured]
        attrs[f"{which}_branch"] = add_body(f"{name}_{which}", body, inputs, results)
    has_effects = any(op.has_effects for body in bodies for op in body)
    op_type = "If" if has_effects else "StatelessIf"
    with after_awaited(bodies):
        return add_in_scope(graph, op_type, [pred, *captured], attrs, name)


def _result(body: Graph, leaf: Any, dtype: DType | None) -> Tensor:
    with body:
        if isinstance(leaf, Operation):  # as in TensorFlow, a node stands for "it has run"
            with control_dependencies([leaf]):
                return dispatch.call("Identity", True)
        return body.capture(to_tensor(body, leaf, dtype))
