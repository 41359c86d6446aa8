"""A graph as plain text fields, from which the listing, diff, JSON, DOT and page are all drawn."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from graphrt.cli.terminal import counted
from graphrt.formats.graphdef.attributes import CarriedTensor
from graphrt.ir.attrs import FuncRef, OpaqueAttr
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.specialize import call_arguments
from graphrt.ir.values import Array, LazyArray
from graphrt.ir.walk import topological

MAIN = ""  # the name of the main graph among the functions

_MOST_ELEMENTS = 8
_FIRST_ELEMENTS = 3  # of an array that has too many
_LONGEST_STRING = 60
_CLUTTER = frozenset({
    "Tout", "_class", "_collective_manager_ids", "_has_manual_control_dependencies",
    "_lower_using_switch_merge", "_num_original_outputs", "_output_shapes",
    "_read_only_resource_inputs", "_user_specified_name", "config_proto", "debug_name",
    "output_shapes",
})  # fmt: skip
_IN_RESULT_TYPE = ("dtype", "shape")  # for a Const or a Placeholder


class Node(NamedTuple):
    name: str
    op: str
    inputs: tuple[tuple[str, int], ...]  # each a node's name and the index of its output
    controls: tuple[str, ...]
    attrs: tuple[tuple[str, str], ...]  # less those that are defaults or follow from the inputs
    device: str
    calls: tuple[str, ...]
    is_known: bool
    weights: tuple[int, ...]  # the identity of each array that `attrs` abridges
    types: tuple[str, ...]  # of its outputs

    def is_same(self, other: Node) -> bool:
        """Equal, but for what has been inferred since."""
        return self[:-1] == other[:-1]


class Body(NamedTuple):
    nodes: dict[str, Node]  # each after its inputs
    inputs: tuple[str, ...]
    outputs: tuple[tuple[str, int], ...]


Snapshot = dict[str, Body]


def take_snapshot(graph: Graph, outputs: Iterable[Tensor] = ()) -> Snapshot:
    with _typed_by_callers(graph):
        snapshot = {MAIN: _body(graph, (), outputs)}
        for name, function in graph.functions.items():
            snapshot[name] = _body(function.graph, function.inputs, function.outputs)
    return snapshot


@contextlib.contextmanager
def _typed_by_callers(graph: Graph) -> Iterator[None]:
    """Lend each function that has one caller the shapes of that call's arguments.

    What is inferred meanwhile is dropped, so that being watched makes no difference to a pass.
    """
    ops = [op for body in (graph, *(f.graph for f in graph.functions.values())) for op in body]
    before = [(op, op.assumed, op.inferred) for op in ops]
    calls = Counter(function for op in ops for function in op.functions)
    waiting = [graph]
    while waiting:
        for op in waiting.pop():
            for function in (callee for callee in op.functions if calls[callee] == 1):
                waiting.append(function.graph)
                for tensor, known in zip(function.inputs, call_arguments(op) or (), strict=False):
                    if tensor.op.assumed is None and known.dtype is tensor.dtype:
                        tensor.op.assumed, tensor.op.inferred = [known], None
    try:
        yield
    finally:
        for op, assumed, inferred in before:
            op.assumed, op.inferred = assumed, inferred


def count_nodes(snapshot: Snapshot) -> int:
    return sum(len(body.nodes) for body in snapshot.values())


def reference(source: tuple[str, int]) -> str:
    name, index = source
    return f"{name}:{index}" if index else name


def _body(graph: Graph, inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> Body:
    nodes = {op.name: _node(op) for op in topological(graph)}
    return Body(nodes, tuple(tensor.op.name for tensor in inputs), _sources(outputs))


def _sources(tensors: Iterable[Tensor]) -> tuple[tuple[str, int], ...]:
    return tuple((tensor.op.name, tensor.index) for tensor in tensors)


def _node(op: Operation) -> Node:
    attrs = _telling_attrs(op)
    arrays = (value for value in attrs.values() if isinstance(value, np.ndarray | LazyArray))
    return Node(
        op.name,
        op.type,
        _sources(op.inputs),
        tuple(earlier.name for earlier in op.control_inputs),
        tuple((name, _attr_text(value)) for name, value in attrs.items()),
        op.device,
        tuple(function.name for function in op.functions),
        op.definition is not None,
        tuple(id(array) for array in arrays if array.size > _MOST_ELEMENTS),
        tuple(f"{tensor.dtype}{tensor.shape}" for tensor in op.outputs),
    )


def _telling_attrs(op: Operation) -> dict[str, Any]:
    declared = op.definition.attrs if op.definition else {}
    implied = op.definition.inferred_attrs() if op.definition else set()
    if op.type in ("Const", "Placeholder"):
        implied.update(_IN_RESULT_TYPE)
    return {
        name: value
        for name, value in sorted(op.attrs.items())
        if name not in _CLUTTER
        and name not in implied
        and not (name in declared and _is_default(value, declared[name].default))
    }


def _is_default(value: Any, default: Any) -> bool:
    return default is not None and _attr_text(value) == _attr_text(default)


def _attr_text(value: Any) -> str:
    if isinstance(value, np.ndarray | LazyArray):
        return preview(value, _MOST_ELEMENTS)
    if isinstance(value, FuncRef):
        return f"@{value.name}"
    if isinstance(value, OpaqueAttr):
        return f"<{len(value.serialized)} bytes>"
    if isinstance(value, list):
        return f"[{', '.join(map(_attr_text, value))}]"
    with np.errstate(over="ignore"):
        return _element_text(np.float32(value) if isinstance(value, float) else value)


def preview(value: Array | LazyArray, most: int) -> str:
    """All of an array with up to `most` elements, and otherwise its first few."""
    if isinstance(value, CarriedTensor) or (value.size > most and isinstance(value, LazyArray)):
        return f"<{counted(value.size, 'value')}>"  # unreadable, or not worth reading the file for
    array = np.asarray(value)
    if array.size > most:
        first = array.squeeze().flat[:_FIRST_ELEMENTS]  # `flat` takes 32 axes at most
        return f"[{', '.join(map(_element_text, first))}, ...]"
    if array.ndim == 0:
        return _element_text(array[()])
    if array.size == 0:
        return "[]"
    return f"[{', '.join(preview(array[index, ...], most) for index in range(len(array)))}]"


def _element_text(value: Any) -> str:
    if isinstance(value, str | bytes):
        return repr(value[:_LONGEST_STRING]) + "..." * (len(value) > _LONGEST_STRING)
    return str(value)
