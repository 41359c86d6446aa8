"""A plan's lowered graph as plain data, for the file of a compiled model.

Nothing in it is trusted. Its nodes are checked as a GraphDef's are, its primitives by
lowering/checking.py, and the instructions are written anew. A fused node is stored without its
body, and with its outputs' shapes, which are checked as its kernel is bound.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.formats.compiled import arrays
from graphrt.formats.compiled.container import CompiledFile, checksum
from graphrt.ir import dtypes, registry, scalars
from graphrt.ir.attrs import FuncRef
from graphrt.ir.expansion import check_limits
from graphrt.ir.graph import Function, Graph
from graphrt.ir.nodes import Tensor
from graphrt.ir.scalars import Term
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, LazyArray, resident
from graphrt.ir.walk import topological
from graphrt.lowering import checking, primitives
from graphrt.lowering.lower import PRIMITIVE
from graphrt.records import NamedTuple
from graphrt.version import __version__

_RECORDS = {
    name: getattr(primitives, name)
    for name in (
        "Attention", "Chain", "Check", "Contract", "Epilogue", "Map", "Normalize", "Operand",
        "Reduce", "ScoreStep", "View", "ViewAxis", "Window",
    )
}  # fmt: skip


class Lowered(NamedTuple):
    """`inputs` and `outputs` are by the keys of a signature."""

    graph: Graph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@functools.cache
def build_identity() -> str:
    """Differs between releases, and between checkouts in which stored plans mean something else."""
    sources = (primitives.__spec__, checking.__spec__, scalars.__spec__, __spec__)
    texts = [spec.loader.get_data(spec.origin) for spec in sources]  # type: ignore[union-attr]
    return f"{__version__}+{checksum(*texts):08x}"


def record_type(name: str) -> Any:
    if name == "Axis":
        from graphrt.ir.window_axes import Axis

        return Axis
    if name == "Equation":
        from graphrt.ir.equations import Equation

        return Equation
    return _RECORDS[name]


def read_lowered(file: CompiledFile, text: bytes) -> Lowered:
    """What runtime/plan/storing.py wrote. Call it in a `decoding` block."""
    data = json.loads(text)
    reader, graph = _Reader(file, data), Graph()
    for name, nodes, inputs, outputs, control_outputs in data["functions"]:
        body = Graph()
        body.functions = graph.functions
        reader.add_nodes(body, nodes)
        arguments = list(map(body.tensor, inputs))
        is_plain = all(t.op.type == "Placeholder" and not t.op.inputs for t in arguments)
        is_new = type(name) is str and name not in graph.functions and not registry.find(name)
        if not (is_plain and is_new and len(set(arguments)) == len(arguments)):
            raise ValueError(name)
        waits = map(body.operation, control_outputs)
        results = list(map(body.tensor, outputs))
        graph.functions[name] = Function(name, body, arguments, results, control_outputs=waits)
    for function in graph.functions.values():
        check_limits(function)
    reader.add_nodes(graph, data["nodes"])
    fed, fetched = ({k: graph.tensor(t) for k, t in data[end].items()} for end in ("in", "out"))
    return Lowered(graph, fed, fetched)


class _Reader:
    def __init__(self, file: CompiledFile, data: Mapping[str, Any]) -> None:
        self._arrays = [_array(file, entry) for entry in data["arrays"]]
        self._terms: list[Term] = []
        self._count = self._written = 0
        for name, dtype, args, payload in data["terms"]:
            value = self._part(payload)
            self._terms.append(
                Term(
                    name,
                    dtypes.from_number(dtype),
                    *(self._terms[arg] for arg in args),
                    payload=value[()] if name == "constant" else value,
                )
            )

    def add_nodes(self, graph: Graph, nodes: list[Any]) -> None:
        for name, op_type, inputs, _, stored in nodes:
            if type(name) is not str or type(op_type) is not str or ":" in name:
                raise ValueError(name)
            attrs = {key: self._attr(value) for key, value in stored.items() if key != PRIMITIVE}
            if op_type == "_Fused":
                attrs |= {PRIMITIVE: self._part(stored[PRIMITIVE]), "body": FuncRef("")}
            op = graph.add(op_type, (), attrs, name=name, check=False)
            if op.definition is None:
                raise ValueError(op_type)
            self._count_node(len(op.outputs) or 1, 1 + len(inputs))
        for name, _, inputs, control_inputs, _ in nodes:
            op = graph.operation(name)
            for source in inputs:
                op.add_input(graph.tensor(source))
            for source in control_inputs:
                op.add_control_input(graph.operation(source))
        topological(graph.operations)  # refuses cycles

    def _count_node(self, outputs: int, written: int) -> None:
        self._count, self._written = self._count + outputs, self._written + written
        if self._count > limits.current().nodes:
            raise limits.exceeded("nodes", f"it has {self._count:,} nodes or more")
        if self._count > 2 * self._written + limits.planning().added_nodes:
            raise limits.exceeded("added_nodes", f"its nodes declare {self._count:,} outputs")

    def _attr(self, value: Any) -> Any:
        """One of those of ir/attrs.py."""
        match value:
            case ["list", *items] if not any(type(i) is list and i[0] == "list" for i in items):
                return list(map(self._attr, items))
            case ["dtype", int(number)]:
                return dtypes.from_number(number)
            case ["shape", dims] if _fit_in_int64(dims or ()):
                return Shape(dims)
            case ["array", number]:
                return self._arrays[number]
            case ["function", str(name)]:
                return FuncRef(name)
            case bool() | int() | float() | str() if _fit_in_int64([value]):
                return value
        raise ValueError(value)

    def _part(self, value: Any, field: str = "") -> Any:
        """Of a primitive."""
        if type(value) is not list:
            return value
        tag, *items = value
        match tag:
            case "tuple":
                return tuple(map(self._part, items))
            case "set":
                return frozenset(map(self._part, items))
            case "term":
                return self._terms[items[0]]
            case "bytes":
                return bytes.fromhex(items[0])
            case "array":
                array = self._arrays[items[0]]
                return array if field == "weights" else resident(array)
            case "dtype" | "shape":
                return self._attr(value)
        kind = record_type(tag)
        return kind(*map(self._part, items, kind._fields))


def _fit_in_int64(values: Iterable[Any]) -> bool:
    return all(-(2**63) <= value < 2**63 for value in values if type(value) is int)


def _array(file: CompiledFile, entry: dict[str, Any]) -> Array | LazyArray:
    if "section" in entry:
        return arrays.read_array(file, entry)
    dtype, shape = arrays.type_of(entry)
    data = np.frombuffer(bytes.fromhex(entry["bytes"]), np.uint8)
    if entry["repeats"]:
        return np.broadcast_to(arrays.from_content(data, dtype, ()), shape)
    array = arrays.from_content(data, dtype, shape)
    array.flags.writeable = False
    return array
