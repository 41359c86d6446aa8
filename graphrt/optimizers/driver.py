"""`optimize`: runs a pipeline on a private copy, and makes the result an ordinary graph."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir import nest
from graphrt.ir.float_mode import keeping_subnormals
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.operators import TensorOperators
from graphrt.ir.specialize import specialize_functions
from graphrt.ir.subgraph import all_operations, dtype_as_used, extract, find, find_tensor
from graphrt.ir.walk import topological
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.observing import Observer
from graphrt.optimizers.pipeline import Pipeline, default_pipeline

if TYPE_CHECKING:
    from graphrt.optimizers.verifying.verifier import Inputs, Verifier

Named = str | Tensor | Operation


@limits.reporting_exhaustion()
@keeping_subnormals
def optimize(
    graph: Graph,
    fetches: Named | Iterable[Named],
    feeds: Named | Iterable[Named] | None = None,
    passes: Pass | str | Iterable[Pass | str] | None = None,
    *,
    verify: bool | Inputs | Verifier = False,
    observers: Sequence[Observer] = (),
    limit: int | None = None,
) -> Graph:
    """A new graph that gives the same `fetches` from the same `feeds`, under the same names.

    `passes` are by default those of `default_pipeline()`; they stop after `limit` rewrites.
    Once `feeds` are given, any PlaceholderWithDefault that is not among them takes its default.
    `verify` compares the answers before and after each pass: on generated inputs, and on those
    that it holds if it is a dict of feeds or a list of them.
    """
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(f"{graph!r} is not a graph.", "read a file with load_graph.")
    pipeline = _as_pipeline(passes)
    wanted = [
        find(graph, name)
        for name in nest.flatten(fetches if isinstance(fetches, Mapping) else _listed(fetches))
    ]
    if not wanted:
        raise InvalidArgumentError("there are no fetches.", "name the outputs to keep.")
    fed = list(dict.fromkeys(find_tensor(graph, name) for name in _listed(feeds)))
    item = _private_item(graph, wanted, fed, keep_defaults=feeds is None)
    stand_ins = dict(zip(item.feeds, fed, strict=True))
    item._stand_ins = {name: original.name for name, original in stand_ins.items()}
    verifier = _verifier(verify)
    pipeline.run(item, [*observers, verifier] if verifier else observers, limit)
    if verifier and verifier.obstacle:
        warnings.warn(verifier.obstacle, RuntimeWarning, stacklevel=2)
    _make_ordinary(item.graph, stand_ins)
    return item.graph


def _verifier(verify: bool | Inputs | Verifier) -> Verifier | None:
    if verify is False or verify is None:
        return None
    from graphrt.optimizers.verifying.verifier import Verifier

    return verify if isinstance(verify, Verifier) else Verifier(() if verify is True else verify)


def _as_pipeline(passes: Any) -> Pipeline:
    if passes is None:
        return default_pipeline()
    return passes if isinstance(passes, Pipeline) else Pipeline(passes)


def _listed(names: Any) -> list[Any]:
    if names is None:
        return []
    is_one = isinstance(names, Named | TensorOperators) or not isinstance(names, Iterable)
    return [names] if is_one else list(names)


def _private_item(
    graph: Graph, fetches: list[Tensor | Operation], feeds: list[Tensor], *, keep_defaults: bool
) -> Item:
    # One of several outputs keeps its name only as part of its node, so that node must stay.
    hosts = dict.fromkeys(tensor.op for tensor in feeds if len(tensor.op.outputs) > 1)
    copy, fetch_names, feed_names = extract(graph, [*fetches, *hosts], feeds)
    for op in all_operations(copy):
        for tensor in op.outputs if op.definition is None else ():
            tensor.dtype = dtype_as_used(tensor)  # so that it can stand in for a typed tensor
    specialize_functions(copy)
    hosted = [tensor.name for tensor in feeds if tensor.op in hosts]
    inputs = (op for op in copy if op.traits.is_feedable)
    preserved = [op.name for op in inputs if keep_defaults or op.traits.is_placeholder]
    return Item(copy, fetch_names[: len(fetches)] + hosted, feed_names, preserved)


def _make_ordinary(graph: Graph, stand_ins: dict[str, Tensor]) -> None:
    for name, original in stand_ins.items():
        if name != original.name:
            stand_in = graph.tensor(name)
            stand_in.replace_uses(graph.tensor(original.name))
            if not stand_in.op.control_outputs:
                graph.remove(stand_in.op)
    for body in (graph, *(function.graph for function in graph.functions.values())):
        for op in topological(body.operations):
            body.rename(op, op.name)  # which moves it to the end, so that sources come first
            op.assumed = op.inferred = None
