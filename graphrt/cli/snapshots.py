"""A graph as plain text fields, from which the listing, diff, JSON, DOT and page are all drawn."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.cli.terminal import counted
from graphrt.formats.graphdef.attributes import CarriedTensor
from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef, OpaqueAttr
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.loop_shapes import settle_dataflow_loops
from graphrt.ir.specialize import call_arguments
from graphrt.ir.subgraph import all_operations
from graphrt.ir.traits import VARIABLE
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
_CONVOLUTIONS = ("convolution", "depthwise", "transposed")
_IN_RESULT_TYPE = ("dtype", "shape")  # for a Const or a Placeholder


class Node(NamedTuple):
    name: str
    op: str
    inputs: tuple[tuple[str, int], ...]  # each a node's name and the index of its output
    controls: tuple[str, ...]
    attrs: tuple[tuple[str, str], ...]  # less those that are defaults or follow from the inputs
    device: str
    calls: tuple[str, ...]
    role: str  # see `_role`
    weights: tuple[int, ...]  # the identity of each array that `attrs` abridges
    types: tuple[str, ...]  # of its outputs

    @property
    def is_known(self) -> bool:
        return self.role != "unknown"

    def is_same(self, other: Node) -> bool:
        """Equal, but for what has been inferred since."""
        return self[:-1] == other[:-1]


class Body(NamedTuple):
    nodes: dict[str, Node]  # each after its inputs
    inputs: tuple[str, ...]
    outputs: tuple[tuple[str, int], ...]


Snapshot = dict[str, Body]


def take_snapshot(graph: Graph, outputs: Iterable[Tensor] = ()) -> Snapshot:
    with typed_by_callers(graph):
        snapshot = {MAIN: _body(graph, (), outputs)}
        for name, function in graph.functions.items():
            snapshot[name] = _body(function.graph, function.inputs, function.outputs)
    return snapshot


@contextlib.contextmanager
def typed_by_callers(graph: Graph) -> Iterator[None]:
    """Lend each function and TF1 loop the shapes that hold for all its calls or iterations.

    What is inferred meanwhile is dropped, so that being watched makes no difference to a pass.
    """
    ops = [op for body in (graph, *(f.graph for f in graph.functions.values())) for op in body]
    before = [(op, op.assumed, op.inferred) for op in ops]
    calls = Counter(function for op in all_operations(graph) for function in op.functions)
    arguments: dict[Function, Sequence[Known]] = {}
    settle_dataflow_loops(graph)
    waiting = [graph]
    while waiting:
        for op in waiting.pop():
            for function in op.functions:
                given = call_arguments(op) or ()
                if function in arguments:
                    given = list(map(Known.relax, arguments[function], given))
                arguments[function] = given
                calls[function] -= 1
                if not calls[function]:
                    _assume(function, given)
                    waiting.append(function.graph)
    try:
        yield
    finally:
        for op, assumed, inferred in before:
            op.assumed, op.inferred = assumed, inferred


def _assume(function: Function, arguments: Sequence[Known]) -> None:
    for tensor, known in zip(function.inputs, arguments, strict=False):
        if tensor.op.assumed is None and known.dtype is tensor.dtype:
            tensor.op.assumed, tensor.op.inferred = [known], None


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
        _role(op),
        tuple(id(array) for array in arrays if array.size > _MOST_ELEMENTS),
        tuple(map(_type_text, op.outputs)),
    )


def _role(op: Operation) -> str:
    """What a drawing needs to know of the node's traits."""
    traits = op.traits
    roles = {
        "unknown": op.definition is None,
        "constant": op.type == "Const",
        "input": traits.is_feedable,
        traits.dataflow or traits.control_flow or "": traits.dataflow or traits.control_flow,
        "variable": traits.creates == VARIABLE,
        "write": traits.writes,
        "read": traits.reads == VARIABLE,
        "state": traits.creates or traits.reads,
        "identity": traits.passes_on,
        "product": traits.is_contraction or traits.window_operation in _CONVOLUTIONS,
    }
    return next((role for role, holds in roles.items() if holds), "")


def _type_text(tensor: Tensor) -> str:
    """A handle's own shape says nothing, so it is shown with what it holds."""
    if (item := tensor.known.item) is not None and item.dtype is not dtypes.unknown:
        return f"{tensor.dtype}<{item.dtype}{item.shape}>"
    return f"{tensor.dtype}{tensor.shape}"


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
