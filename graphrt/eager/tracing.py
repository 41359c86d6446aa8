"""Runs a Python function on symbolic tensors, and makes a Function of what it built."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from graphrt.autodiff.records import enclosing
from graphrt.builder.apply import to_tensor
from graphrt.builder.bodies import add_body
from graphrt.eager.effects import order_effects
from graphrt.eager.scopes import detached
from graphrt.eager.specs import TensorSpec, describe, known_of, map_tensors
from graphrt.eager.tensors import ComparesElements, EagerTensor
from graphrt.errors import InvalidArgumentError
from graphrt.ir import nest
from graphrt.ir.graph import Function, Graph, Operation, Tensor, scopes
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.known import Known

_numbers = itertools.count()  # so that no two traces have functions of one name


class TracedTensor(ComparesElements, Tensor):
    """A symbolic tensor that stands for an eager one, and so compares as that would."""

    __slots__ = ()

    def numpy(self) -> Any:
        raise InvalidArgumentError(
            f"{self!r} has no value while its function is traced.",
            "return it from the function, and call .numpy() on the result.",
        )


class TraceGraph(Graph):
    """Takes each tensor from outside, eager or of a graph being built, as a further input."""

    is_trace = True
    tensor_type = TracedTensor

    def __init__(self) -> None:
        super().__init__()
        self.new_variables: list[str] = []
        self.arguments: dict[Tensor, Any] = {}  # each placeholder, and what the first call gave
        self.stand_ins: dict[Any, Tensor] = {}
        self._callers = enclosing(scopes.graphs[-1]) if scopes.graphs else []
        caller = scopes.graphs[-1].outermost if scopes.graphs else None
        # The device blocks around the call, in which new variables are made.
        self.device_blocks: list[str] = [*getattr(caller, "device_blocks", ()), *scopes.devices]

    def capture(self, tensor: Tensor) -> Tensor:
        return (
            self.stand_in_for(tensor) if tensor.graph in self._callers else super().capture(tensor)
        )

    def stand_in_for(self, outer: EagerTensor | Tensor) -> Tensor:
        if outer not in self.stand_ins or self.stand_ins[outer].op not in self:
            known = known_of(outer)
            if outer.dtype.is_integer and (value := outer.static_value()) is not None:
                known = Known.of(value)  # it may be a shape or an axis
            self.stand_ins[outer] = self.add_placeholder(known, "captured")
        return self.stand_ins[outer]


class Traced(NamedTuple):
    """`function` takes a tensor for each of `specs`, and then `captured`."""

    function: Function
    specs: list[TensorSpec]
    captured: list[Any]
    variables: list[Any]
    results: Any  # what Python returned, with a TensorSpec for each of the function's outputs
    new_variables: list[str]
    keys: Sequence[tuple[str, str]] = ()  # for each of `specs`, its parameter and a name for it


def trace(
    call: Callable[[Mapping[str, Any]], Any],
    name: str,
    arguments: Mapping[str, Any],
    tensors: list[Any],
    keywords: str | None = None,
) -> Traced:
    """`tensors` are those of `arguments`, in order. `keywords` names the `**` parameter."""
    graph, sources, specs = TraceGraph(), iter(tensors), {}
    used: dict[int, Any] = {}
    keys: list[tuple[str, str]] = []

    def placeholder(parameter: str) -> Tensor:
        source = next(sources)
        given_name = source.name if isinstance(source, TensorSpec) else None
        keys.append((parameter, given_name or parameter))
        tensor = graph.add_placeholder(known_of(source), valid_name(given_name or parameter))
        graph.arguments[tensor], specs[tensor] = source, _spec_of(tensor, tensor.op.name)
        return tensor

    def traced_form(parameter: str, value: Any) -> Any:
        return map_tensors(value, lambda _: placeholder(parameter))

    def by_keyword(given: dict[str, Any]) -> dict[str, Any]:
        return given | {key: traced_form(key, given[key]) for key in sorted(given, key=repr)}

    with detached(), graph:
        symbolic = {
            key: by_keyword(value) if key == keywords else traced_form(key, value)
            for key, value in arguments.items()
        }
        scopes.variable_lists.append(used)
        try:
            returned = call(symbolic)
            returned = nest.pack(
                returned, [_result(graph, leaf) for leaf in nest.flatten(returned)]
            )
        finally:
            scopes.variable_lists.pop()
    outputs: list[Tensor] = []
    describe(returned, outputs, [])
    results = map_tensors(returned, _spec_of)
    captured = {outer: inner for outer, inner in graph.stand_ins.items() if inner.op in graph}
    ref = add_body(
        f"{valid_name(name)}_trace{next(_numbers)}", graph, [*specs, *captured.values()], outputs
    )
    for function in graph.functions.values():
        order_effects(function.graph)
    return Traced(
        graph.functions[ref.name],
        list(specs.values()),
        list(captured),
        list(used.values()),
        results,
        graph.new_variables,
        keys,
    )


def valid_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", text).strip("_") or "unnamed"


def _spec_of(tensor: Tensor, name: str | None = None) -> TensorSpec:
    spec = TensorSpec(tensor.shape, tensor.dtype, name)
    spec.known = known_of(tensor)
    return spec


def _result(graph: Graph, leaf: Any) -> Any:
    if leaf is None or isinstance(leaf, Operation):
        return None
    if isinstance(leaf, IndexedSlices):
        parts = (leaf.values, leaf.indices, leaf.dense_shape)
        return IndexedSlices(*(_result(graph, part) for part in parts))
    return graph.capture(to_tensor(graph, leaf))
