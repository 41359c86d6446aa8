"""`graphrt.gradients`: adds the nodes that compute gradients to a graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from graphrt import limits
from graphrt.autodiff.bodies import zero_gradient
from graphrt.autodiff.edits import Edits
from graphrt.autodiff.engine import backpropagate, influenced
from graphrt.autodiff.guarded import masked
from graphrt.autodiff.records import enclosing, is_tf1_flow, records_before, records_in
from graphrt.builder.apply import Readable, to_tensor
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.expansion import check_growth
from graphrt.ir.graph import Graph, Operation, Tensor, scopes
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.known import Known
from graphrt.ir.subgraph import called_functions
from graphrt.ir.walk import ancestors


@limits.reporting_exhaustion()
def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    *,
    stop_gradients: Any = None,
    unconnected_gradients: str = "none",
) -> list[Any]:
    """The gradient of the sum of `ys` by each of `xs`: a tensor, IndexedSlices or None.

    `xs` are tensors or variables. `grad_ys` weigh `ys`, and default to ones. The tensors in
    `stop_gradients` count as constants. On error the graph is unchanged.
    """
    if unconnected_gradients not in ("none", "zero"):
        raise InvalidArgumentError(
            f"unconnected_gradients is {unconnected_gradients!r}.", 'use "none" or "zero".'
        )
    ys, xs = _listed(ys), _listed(xs)
    weights = [None] * len(ys) if grad_ys is None else _listed(grad_ys)
    if not ys or len(weights) != len(ys):
        raise InvalidArgumentError(
            f"there are {len(ys)} ys and {len(weights)} grad_ys.",
            "give at least one y, and for each a gradient or None.",
        )
    sources = [_anchor(x, "xs") for x in xs]
    stops = [_anchor(x, "stop_gradients") for x in _listed(stop_gradients)]
    graph = _graph_for([_anchor(y, "ys") for y in ys], sources)
    with graph, _transaction(graph) as edits, _any_iteration_shapes(graph):
        targets = [to_tensor(graph, y) for y in ys]
        seeds = [(y, _seed(graph, y, w)) for y, w in zip(targets, weights, strict=True)]
        ops = list(ancestors([y.op for y in targets], lambda op: [x.op for x in op.inputs]))
        check_growth(ops)
        if graph.outermost.extra.get("library"):
            from graphrt.autodiff.saved import attach_saved_gradients

            attach_saved_gradients(ops, graph.outermost, edits)
        if any(map(is_tf1_flow, ops)):
            _structure(targets, sources, stops, edits)
            ops = list(ancestors([y.op for y in targets], lambda op: [x.op for x in op.inputs]))
        _refuse_redeclared(ops, sources)
        found = backpropagate(records_before(targets, edits), seeds, sources, stops)
        found = list(map(masked, found))
        if unconnected_gradients == "zero":
            found = [
                zero_gradient(x) if g is None else g for x, g in zip(sources, found, strict=True)
            ]
    return found


def _listed(items: Any) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, list | tuple) else [items]


def _anchor(item: Any, what: str) -> Tensor:
    """The tensor by which `item` is found in its graph."""
    if isinstance(item, Readable):
        item = item.handle
    elif isinstance(item, IndexedSlices) and what == "ys":
        item = item.values
    if not isinstance(item, Tensor):
        raise InvalidArgumentError(
            f"{what} holds {item!r}, which is no tensor or variable of a graph.",
            "look a name up with graph.tensor(name); for eager tensors, use a GradientTape.",
        )
    return item


def _graph_for(ys: Sequence[Tensor], xs: Sequence[Tensor]) -> Graph:
    """The innermost graph from which all of `ys` and `xs` can be seen."""
    candidates = [*scopes.graphs[-1:], *(tensor.graph for tensor in (*ys, *xs))]
    for graph in dict.fromkeys(candidates):
        visible = enclosing(graph)
        if all(tensor.graph in visible for tensor in (*ys, *xs)):
            return graph
    raise InvalidArgumentError(
        "ys and xs are not all of one graph.",
        "use tensors of one graph; a value leaves a loop or branch only as its result.",
    )


def _structure(
    targets: Sequence[Tensor], sources: Sequence[Tensor], stops: Sequence[Tensor], edits: Edits
) -> None:
    """Make While and If of TF1's control flow, if a gradient has to pass through that."""
    from graphrt.autodiff.regions import misfit
    from graphrt.autodiff.structuring import structure

    records = records_before(targets, edits)
    reached = influenced(records, sources, stops)
    flow = (record for record in records if is_tf1_flow(record.definition))
    if not any(id(tensor) in reached for record in flow for tensor in record.inputs):
        return
    graph, reached = targets[0].graph, influenced(records, sources)
    old = structure([y.op for y in targets if y.graph is graph], edits)
    for tensor in (*targets, *sources, *stops):
        if tensor.op in old and id(tensor) in reached:
            raise misfit(tensor.op, "it lies inside a loop or a branch")


def _refuse_redeclared(ops: list[Operation], sources: Sequence[Tensor]) -> None:
    """A body that writes a TF1 variable declares it anew, so no edge leads from the source."""
    refs = {source.variable_key: source for source in sources if source.variable_key}
    if not refs:
        return
    for function in called_functions(ops):
        for record in records_in(function):
            keys = [] if record.stops_gradients else [x.variable_key for x in record.inputs]
            if (source := next((refs[key] for key in keys if key in refs), None)) is not None:
                error = UnimplementedError(
                    "a loop or branch both reads and writes this TF1 variable, "
                    "and no gradient by it can pass through that.",
                    "use a graphrt.Variable, or read it before the loop or branch.",
                )
                raise name_node(error, source.op.name, source.op.type)


def _seed(graph: Graph, y: Tensor, weight: Any) -> Any:
    if weight is None:
        return None
    seed = weight if isinstance(weight, IndexedSlices) else to_tensor(graph, weight, y.dtype)
    if y.dtype is dtypes.resource:
        return seed
    if seed.dtype is not y.dtype or not seed.shape.is_compatible_with(y.shape):
        raise InvalidArgumentError(
            f"{y.name!r} is {y.known}, but its entry in grad_ys is {seed.dtype}{seed.shape}.",
            "give it the dtype and shape of its y.",
        )
    return seed


@contextlib.contextmanager
def _transaction(graph: Graph) -> Iterator[Edits]:
    edits = Edits()
    with contextlib.ExitStack() as stack:
        for visible in enclosing(graph):
            stack.enter_context(visible.all_or_nothing())
        with edits.or_undone():
            yield edits


@contextlib.contextmanager
def _any_iteration_shapes(graph: Graph) -> Iterator[None]:
    """Hide the shapes of the inputs of loops being built, which hold for one iteration only."""
    bodies = enclosing(graph)[-2::-1]
    before = {op: op.assumed for body in bodies for op in body if op.assumed}
    for body in bodies:
        sources = {inner.op: outer for outer, inner in body.captures.items()}
        for op in body:
            if op in sources:
                op.assumed = [sources[op].known]
            elif op.assumed and not op.outputs[0].dtype.is_handle:
                op.assumed = [Known(op.outputs[0].dtype)]
        body.forget_shapes()
    try:
        yield
    finally:
        for op, assumed in before.items():
            op.assumed = assumed
        for body in bodies:
            body.forget_shapes()
