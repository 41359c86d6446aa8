"""Writes what runtime/plan/stored.py reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrt.formats.compiled import arrays
from graphrt.formats.compiled.container import Writer, to_json
from graphrt.formats.graphdef.attributes import CarriedTensor
from graphrt.formats.protobuf.tensors import is_one_value
from graphrt.ir.attrs import FuncRef
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation
from graphrt.ir.scalars import Term
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, LazyArray
from graphrt.ir.walk import dependency_order
from graphrt.lowering.checking import is_sound
from graphrt.lowering.lower import PRIMITIVE
from graphrt.lowering.primitives import KINDS
from graphrt.runtime.plan.code import Code, Instruction
from graphrt.runtime.plan.stored import Lowered, record_type

# A plan is left out if the constants that it alone needs pass this much of the file, plus this.
_MOST_GROWTH = 0.1
_FREE_BYTES = 256 << 10


class _UnstorableError(Exception):
    pass


def write_lowered(writer: Writer, lowered: Lowered, code: Code | None = None) -> int | None:
    """The number of its section, or None if it cannot be stored. `code` is that of its plan."""
    encoder = _Encoder({i.op: i for i in code.instructions if i.op and i.primitive} if code else {})
    try:
        data = {
            "nodes": encoder.nodes(lowered.graph),
            "functions": encoder.functions(lowered.graph),
            "in": {key: tensor.name for key, tensor in lowered.inputs.items()},
            "out": {key: tensor.name for key, tensor in lowered.outputs.items()},
            "terms": encoder.terms,
        }
    except _UnstorableError:
        return None
    contents = map(arrays.content_of, filter(_has_section, encoder.arrays))
    added = sum(len(content) for content in contents if not writer.has(content))
    if added > _MOST_GROWTH * writer.size + _FREE_BYTES:
        return None
    entries = [
        arrays.write_array(writer, value) if _has_section(value) else _in_line(value)
        for value in encoder.arrays
    ]
    return writer.add(to_json({**data, "arrays": entries}))


def _has_section(value: Array | LazyArray) -> bool:
    return value.nbytes >= arrays.FEWEST_SECTION_BYTES and not is_one_value(value)


def _in_line(value: Array | LazyArray) -> dict[str, Any]:
    repeats = value.size > 1 and is_one_value(value)
    content = arrays.content_of(np.asarray(value).flat[:1] if repeats else value)
    return {**arrays.describe(value), "bytes": bytes(content).hex(), "repeats": repeats}


class _Encoder:
    def __init__(self, instructions: Mapping[Operation, Instruction]) -> None:
        self.arrays: list[Array | LazyArray] = []
        self.terms: list[Any] = []
        self._instructions = instructions
        self._array_numbers: dict[int, int] = {}
        self._term_numbers: dict[Term, int] = {}

    def functions(self, graph: Graph) -> list[Any]:
        """Each after those that it calls."""

        def callees(body: Graph) -> list[Any]:
            return [function for op in body if op.type != "_Fused" for function in op.functions]

        return [
            [
                function.name,
                self.nodes(function.graph),
                [tensor.name for tensor in function.inputs],
                [tensor.name for tensor in function.outputs],
                [op.name for op in function.control_outputs],
            ]
            for function in dependency_order(callees(graph), lambda f: callees(f.graph))
        ]

    def nodes(self, graph: Graph) -> list[Any]:
        return list(map(self._node, graph))

    def _node(self, op: Operation) -> list[Any]:
        """A single node is stored as its primitive too, so that its op need not be imported."""
        op_type, inputs = op.type, op.inputs
        primitive = op.attrs[PRIMITIVE] if op_type == "_Fused" else None
        if primitive is None and (single := self._instructions.get(op)):
            read = [inputs[position] for position in single.reads]
            taken_in = [tensor.op for tensor in inputs if tensor not in read]
            is_free = not any(source.inputs or source.control_inputs for source in taken_in)
            if is_free and single.primitive and is_sound(single.primitive, read, op.outputs):
                primitive, inputs = single.primitive, read
        if primitive is None:
            # Of the notes, only flags bear on a plan.
            attrs = {k: v for k, v in op.attrs.items() if k[0] != "_" or isinstance(v, bool)}
        elif is_sound(primitive, inputs, op.outputs):
            op_type = "_Fused"
            attrs = {
                "Tin": [tensor.dtype for tensor in inputs],
                "Tout": [tensor.dtype for tensor in op.outputs],
                "shapes": [tensor.shape for tensor in op.outputs],
                "kind": KINDS[type(primitive)],
                PRIMITIVE: primitive,
            }
        else:
            raise _UnstorableError
        return [
            op.name,
            op_type,
            [tensor.name for tensor in inputs],
            [earlier.name for earlier in op.control_inputs],
            {name: self._value(value) for name, value in attrs.items()},
        ]

    def _value(self, value: Any) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case DType():
                return ["dtype", value.number]
            case Shape():
                return ["shape", value.dims]
            case FuncRef():
                return ["function", value.name]
            case bytes():
                return ["bytes", value.hex()]
            case np.ndarray() | LazyArray() if not isinstance(value, CarriedTensor):
                if self._array_numbers.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                    self.arrays.append(value)
                return ["array", self._array_numbers[id(value)]]
            case Term():
                return ["term", self._term(value)]
            case list():
                return ["list", *map(self._value, value)]
            case frozenset():
                return ["set", *sorted(map(self._value, value))]
            case tuple():
                return [_tag_of(value), *map(self._value, value)]
        raise _UnstorableError

    def _term(self, root: Term) -> int:
        numbers = self._term_numbers
        for term in dependency_order([root], lambda t: () if t in numbers else t.args):
            if term not in numbers:
                payload = np.asarray(term.payload) if term.name == "constant" else term.payload
                args = [numbers[arg] for arg in term.args]
                numbers[term] = len(self.terms)
                self.terms.append([term.name, term.dtype.number, args, self._value(payload)])
        return numbers[root]


def _tag_of(value: tuple[Any, ...]) -> str:
    name = type(value).__name__
    try:
        if name == "tuple" or record_type(name) is type(value):
            return name
    except KeyError:
        pass
    raise _UnstorableError
