"""While loops: step by step with `NewWhile`, or from two Python functions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from graphrt.builder.apply import add_in_scope, find_graph, to_tensor
from graphrt.builder.bodies import (
    add_body,
    after_awaited,
    captured_by,
    check_callables,
    open_body,
    read_written_variables,
)
from graphrt.errors import Error, FailedPreconditionError, InvalidArgumentError
from graphrt.ir import dispatch, dtypes, nest
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Graph, Tensor
from graphrt.ir.operators import TensorOperators


class WhileParams:
    """A loop under construction. Both of its graphs may use outer tensors directly.

    Build the condition in `cond_graph` from `cond_inputs`, and set `cond_output`. Build the body
    in `body_graph` from `body_inputs`, and set `body_outputs`. The inputs have the shapes of the
    first iteration; later iterations may have others.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Any], name: str) -> None:
        self.name = name
        self.cond_graph, self.body_graph = open_body(graph), open_body(graph)
        self.cond_output: Any = None
        self.body_outputs: Any = [None] * len(inputs)
        self._graph = graph
        self._inputs = inputs
        self._is_open = True
        scratch = open_body(graph)  # so that converting the inputs leaves `graph` as it is
        with scratch:
            known = [scratch.capture(to_tensor(scratch, x)).known.without_value() for x in inputs]
        self.cond_inputs = [
            self.cond_graph.add_placeholder(k, f"input_{i}") for i, k in enumerate(known)
        ]
        self.body_inputs = [
            self.body_graph.add_placeholder(k, f"input_{i}") for i, k in enumerate(known)
        ]


def NewWhile(graph: Graph, inputs: Sequence[Any], name: str = "while") -> WhileParams:
    """Start a loop over `inputs`: tensors, plain values, or variables (read at the start)."""
    if not isinstance(graph, Graph) or not isinstance(inputs, list | tuple) or not inputs:
        raise InvalidArgumentError(
            "NewWhile needs a graph and a list of at least one input.",
            "call it as NewWhile(graph, [x, ...]).",
        )
    try:
        return WhileParams(graph, list(inputs), name)
    except Error as error:
        raise name_node(error, name, "While") from None


def FinishWhile(params: WhileParams) -> list[Tensor]:
    """Add the loop, and give its results. On error nothing changes, and the loop stays open."""
    graph = _still_open(params)._graph
    try:
        with graph, graph.all_or_nothing():
            results = _add_loop(params)
    except Error as error:
        raise name_node(error, graph.unique_name(params.name), "While") from None
    _close(params)
    return results


def AbortWhile(params: WhileParams) -> None:
    """Give the loop up. Nothing of it stays in the graph."""
    _close(_still_open(params))
    for body in (params.cond_graph, params.body_graph):
        for name in body.inner_functions:
            body.functions.pop(name, None)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    *,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Apply `body` to `loop_vars` while `cond` holds, and give the last values, nested alike.

    TensorFlow's `shape_invariants`, `parallel_iterations` and `swap_memory` have no effect: the
    shapes that hold on every iteration are inferred, and iterations run one after another.
    """
    check_callables(cond=cond, body=body)
    packed = loop_vars if isinstance(loop_vars, list | tuple) else [loop_vars]
    flat = nest.flatten(packed)
    counted = maximum_iterations is not None
    graph = find_graph([*flat, maximum_iterations])
    if graph is None:
        results = _loop_at_once(cond, body, packed, maximum_iterations)
        return results if packed is loop_vars else results[0]
    with graph.all_or_nothing():
        inputs = [*flat, _zero_like(maximum_iterations)] if counted else flat
        w = NewWhile(graph, inputs, name or "while")
        with w.cond_graph:
            w.cond_output = cond(*nest.pack(packed, w.cond_inputs))
            if counted:
                w.cond_output = (w.cond_inputs[-1] < maximum_iterations) & w.cond_output
        with w.body_graph:
            returned = body(*nest.pack(packed, w.body_inputs))
            nest.check_same_keys(packed, returned, "the loop's inputs and its body's outputs")
            w.body_outputs = nest.flatten(returned) + ([w.body_inputs[-1] + 1] if counted else [])
        results = nest.pack(packed, FinishWhile(w))
    return results if packed is loop_vars else results[0]


def _loop_at_once(
    cond: Callable[..., Any], body: Callable[..., Any], structure: Any, limit: Any
) -> Any:
    to_eager = dispatch.load_eager().to_eager
    values = [to_eager(value) for value in nest.flatten(structure)]
    for _ in itertools.count() if limit is None else range(limit):
        if not cond(*nest.pack(structure, values)):
            break
        given = _one_for_each(nest.flatten(body(*nest.pack(structure, values))), values)
        values = [
            _same_dtype(position, before, to_eager(value, before.dtype))
            for position, (value, before) in enumerate(zip(given, values, strict=True))
        ]
    return nest.pack(structure, values)


def _zero_like(limit: Any) -> Any:
    return limit.dtype.numpy.type(0) if isinstance(limit, TensorOperators) else limit * 0


def _add_loop(w: WhileParams) -> list[Tensor]:
    graph, count = w._graph, len(w._inputs)
    predicate, outputs = _predicate(w), _body_outputs(w)
    read_written_variables([w.cond_graph, w.body_graph])
    captured = captured_by([w.cond_graph, w.body_graph])
    cond_extra, body_extra = (
        [g.capture(t) for t in captured] for g in (w.cond_graph, w.body_graph)
    )
    inputs = [to_tensor(graph, x, None, f"{w.name}/initial") for x in w._inputs] + captured
    attrs = {
        "T": [tensor.dtype for tensor in inputs],
        "cond": add_body(f"{w.name}_cond", w.cond_graph, w.cond_inputs + cond_extra, [predicate]),
        "body": add_body(
            f"{w.name}_body", w.body_graph, w.body_inputs + body_extra, outputs + body_extra
        ),
    }
    has_effects = any(op.has_effects for body in (w.cond_graph, w.body_graph) for op in body)
    op_type = "While" if has_effects else "StatelessWhile"
    with after_awaited([w.cond_graph, w.body_graph]):
        op = add_in_scope(graph, op_type, inputs, attrs, w.name)
    # TensorFlow otherwise takes each result to have the shape it started with.
    op.set_attr("output_shapes", [tensor.shape for tensor in op.outputs])
    return op.outputs[:count]


def _predicate(w: WhileParams) -> Tensor:
    if w.cond_output is None:
        raise InvalidArgumentError(
            "the loop has no condition.", "set cond_output to a bool scalar."
        )
    with w.cond_graph as graph:
        predicate = graph.capture(to_tensor(graph, w.cond_output))
    if predicate.dtype is not dtypes.bool_ or predicate.shape.rank not in (0, None):
        raise InvalidArgumentError(
            f"the condition is {predicate.known}, but must be a bool scalar.",
            "compare with something, and reduce with ops.All or ops.Any.",
        )
    return predicate


def _body_outputs(w: WhileParams) -> list[Tensor]:
    given = list(w.body_outputs) if isinstance(w.body_outputs, list | tuple) else [w.body_outputs]
    pairs = zip(_one_for_each(given, w.body_inputs), w.body_inputs, strict=True)
    with w.body_graph as graph:
        return [
            _same_dtype(position, before, graph.capture(to_tensor(graph, value, before.dtype)))
            for position, (value, before) in enumerate(pairs)
        ]


def _one_for_each(given: list[Any], inputs: Sequence[Any]) -> list[Any]:
    present = sum(value is not None for value in given)
    if present != len(given) or present != len(inputs):
        raise InvalidArgumentError(
            f"the loop has {len(inputs)} inputs, but its body gives {present} outputs.",
            "set body_outputs to a list with the next value of each input.",
        )
    return given


def _same_dtype(position: int, before: Any, after: Any) -> Any:
    if after.dtype is not before.dtype:
        raise InvalidArgumentError(
            f"loop value {position} starts as {before.dtype}, but becomes {after.dtype}.",
            "cast it back with ops.Cast, or start from a value of that dtype.",
        )
    return after


def _still_open(params: WhileParams) -> WhileParams:
    if not isinstance(params, WhileParams):
        raise InvalidArgumentError(f"{params!r} is not a loop.", "pass what NewWhile returned.")
    if not params._is_open:
        raise FailedPreconditionError(
            f"the loop {params.name!r} is finished or aborted already.",
            "start another with NewWhile.",
        )
    return params


def _close(params: WhileParams) -> None:
    params._is_open = False
    params.cond_graph.outer = params.body_graph.outer = None
