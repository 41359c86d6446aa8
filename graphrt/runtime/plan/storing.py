"""Writes what runtime/plan/stored.py reads."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt._kernels import CODES
from graphrt.errors import Error
from graphrt.formats.compiled import arrays
from graphrt.formats.compiled.container import Writer, digest, to_json
from graphrt.formats.graphdef.attributes import CarriedTensor
from graphrt.formats.protobuf.tensors import is_one_value
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.scalars import Term
from graphrt.ir.shape import Shape
from graphrt.ir.subgraph import all_operations
from graphrt.ir.traits import VARIABLE
from graphrt.ir.values import Array, LazyArray
from graphrt.ir.walk import dependency_order, topological
from graphrt.lowering.checking import is_sound
from graphrt.ops.stateful.variables import variable_of
from graphrt.optimizers.derived import scaling_of
from graphrt.runtime.plan.code import Code, Instruction
from graphrt.runtime.plan.plans import Plan
from graphrt.runtime.plan.stored_nodes import LAST_OUTPUT, computed, slot_type
from graphrt.runtime.plan.stored_values import record_type
from graphrt.runtime.plan.verifying import verified

# A plan is left out if the constants that it alone needs pass this much of the file, plus this.
_MOST_GROWTH = 0.1
_FREE_BYTES = 256 << 10
_MOST_FOLDED_BYTES = 1 << 20  # of one that is not counted, since a portable graph may hold it too

Recipe = dict[str, Any]  # an array's entry, which stored_values.py reads
Recipes = Mapping[int, Recipe]  # by the ids of arrays
# The tensors of a dtype and a shape that follow from constants alone, by their values' digests.
Computed = Callable[[DType, tuple[int, ...]], Mapping[bytes, Tensor]]


class UnstorableError(Exception):
    """Its text is a clause that says why."""


def write_plan(
    writer: Writer,
    plan: Plan,
    keys: tuple[Sequence[str], Sequence[str]],
    graph: Graph,
    context: Context,
) -> list[int]:
    """The numbers of its two sections. `keys` are those of its feeds and its fetches."""
    code, main, aside = plan.code, _Encoder(), _Encoder()
    types, references = _types_of(code), list[Any]()
    try:
        verified(code, types)
    except ValueError:
        raise UnstorableError("its instructions cannot be checked") from None

    def encoded(instruction: Instruction) -> list[Any]:
        opcode, inputs, outputs, made, op, tensor, primitive, reads, *_, target = instruction
        about: Any = None
        if primitive and not is_sound(primitive, [types[inputs[i]] for i in reads], made):
            raise UnstorableError(f"the kernel of {op and op.name!r} cannot be checked")
        if op is not None and opcode == "Compute" and primitive is None:
            about = main.node(op)
        elif op is not None and (opcode == "Compute" or (opcode in CODES and target is None)):
            about = len(references)
            references.append(aside.node(op))
        elif op is not None and opcode not in CODES:
            about = [op.name, op.type, "" if tensor is None else tensor.name]
        return [opcode, inputs, outputs, target, about, main.value(primitive), reads]

    makers = (op for op in all_operations(graph) if op.traits.creates == VARIABLE)
    maker_of, folded = {variable_of(context, op): op for op in makers}, plan.assumptions.versions
    data = {
        "instructions": list(map(encoded, code.instructions)),
        "types": [dtype.number for dtype in types],
        "constants": [[slot, main.value(value)[1]] for slot, value in code.constants.items()],
        "variables": [[slot, main.node(op)] for slot, op in code.variables.items()],
        "lasting": sorted(code.lasting),
        "feeds": {
            key: [feed.name, feed.slot, feed.shape.dims]
            for key, feed in zip(keys[0], code.feeds, strict=True)
        },
        "fetches": dict(zip(keys[1], code.fetches, strict=True)),
        "use": int(plan._use),
        "assumed": [
            [main.node(maker_of[variable]), shape.dims, variable in folded]
            for variable, shape in plan.assumptions.shapes
        ],
    }
    large = [value for value in (*main.arrays, *aside.arrays) if _has_section(value)]
    recipes = _recipes(writer, large, graph)
    parts = main.whole(writer, data, recipes), aside.whole(writer, {"nodes": references}, recipes)
    return [writer.add(to_json(part)) for part in parts]


def _recipes(writer: Writer, needed: list[Array | LazyArray], graph: Graph) -> Recipes:
    """For the constants that the file lacks, if storing them would make it grow too much."""
    lacking = {id(x): x for x in needed if not writer.has(arrays.content_of(x))}
    allowed = _MOST_GROWTH * writer.size + _FREE_BYTES
    if sum(value.nbytes for value in lacking.values()) <= allowed:
        return {}
    tensors = _computed_constants(graph)
    recipes = {key: found for key, x in lacking.items() if (found := _recipe(writer, x, tensors))}
    left = (x.nbytes for key, x in lacking.items() if key not in recipes)
    if sum(size for size in left if size > _MOST_FOLDED_BYTES) > allowed:
        raise UnstorableError("it would need a second copy of weights")
    return recipes


def _computed_constants(graph: Graph) -> Computed:
    found: dict[Operation, None] = {}
    for op in topological(graph.operations):
        if op.is_pure and not op.functions and all(tensor.op in found for tensor in op.inputs):
            found[op] = None

    @functools.cache
    def by_digest(dtype: DType, shape: tuple[int, ...]) -> dict[bytes, Tensor]:
        tensors: dict[bytes, Tensor] = {}
        for tensor in (tensor for op in found if op.inputs for tensor in op.outputs):
            if tensor.dtype is dtype and tensor.shape.dims == shape:
                with contextlib.suppress(Error):
                    tensors.setdefault(digest(arrays.content_of(computed(tensor))), tensor)
        return tensors

    return by_digest


def _recipe(writer: Writer, value: Array | LazyArray, tensors: Computed) -> Recipe | None:
    """How to have `value` from what the file holds, which its portable graph shows."""
    if writer.has(content := arrays.content_of(value)):
        return arrays.write_array(writer, value)
    if (scaling := scaling_of(value)) and (source := _recipe(writer, scaling[0], tensors)):
        return {**arrays.describe(value), "scaled": source, "by": _in_line(scaling[1])}
    if (tensor := tensors(dtypes.as_dtype(value.dtype), value.shape).get(digest(content))) is None:
        return None
    encoder = _Encoder()
    body = encoder.body(_needed_by(tensor), [], [tensor])
    return encoder.whole(writer, {**arrays.describe(value), "body": body}, {})


def _needed_by(tensor: Tensor) -> list[Operation]:
    return dependency_order([tensor.op], lambda op: [each.op for each in op.inputs])


def _types_of(code: Code) -> list[DType]:
    """Of each slot. One that is never filled may have any."""
    types = {slot: dtypes.as_dtype(value.dtype) for slot, value in code.constants.items()}
    types |= dict.fromkeys(code.variables, dtypes.resource) | code.scalars
    types |= {feed.slot: feed.dtype for feed in code.feeds}
    copies = [i for i in code.instructions if i.opcode in ("Move", "Share")]
    for opcode, _, outputs, made, op, *_ in code.instructions:
        given = map(slot_type, op.outputs) if op and opcode == "Compute" else made
        types.update(zip(outputs, given, strict=False))
    while len(copies) > len(copies := [i for i in copies if not _spread(types, i)]):
        pass
    return [types.get(slot, dtypes.bool_) for slot in range(code.slot_count)]


def _spread(types: dict[int, DType], copy: Instruction) -> bool:
    ends = *copy.inputs, *copy.outputs
    dtype = next((types[slot] for slot in ends if slot in types), None)
    for slot in ends if dtype else ():
        types.setdefault(slot, dtype or dtypes.unknown)
    return dtype is not None


def _has_section(value: Array | LazyArray) -> bool:
    return value.nbytes >= arrays.FEWEST_SECTION_BYTES and not is_one_value(value)


def _in_line(value: Array | LazyArray) -> dict[str, Any]:
    repeats = value.size > 1 and is_one_value(value)
    content = arrays.content_of(np.asarray(value).flat[:1] if repeats else value)
    return {**arrays.describe(value), "bytes": bytes(content).hex(), "repeats": repeats}


class _Encoder:
    """Of one section."""

    def __init__(self) -> None:
        self.arrays: list[Array | LazyArray] = []
        self._terms: list[Any] = []
        self._array_numbers: dict[int, int] = {}
        self._term_numbers: dict[Term, int] = {}

    def whole(self, writer: Writer, data: dict[str, Any], recipes: Recipes) -> dict[str, Any]:
        """`data`, with the arrays and terms that it names."""
        entries = [
            recipes.get(id(value))
            or (arrays.write_array(writer, value) if _has_section(value) else _in_line(value))
            for value in self.arrays
        ]
        return {**data, "arrays": entries, "terms": self._terms}

    def body(self, ops: Iterable[Operation], *ends: Sequence[Tensor]) -> list[Any]:
        nodes = [[*self._head(op), [tensor.name for tensor in op.inputs]] for op in ops]
        return [nodes, *([tensor.name for tensor in end] for end in ends)]

    def node(self, op: Operation) -> list[Any]:
        inputs = [
            [t.op.name, min(t.index, LAST_OUTPUT), t.dtype.number, t.shape.dims] for t in op.inputs
        ]
        body = None
        if op.type == "_Fused":
            (function,) = op.functions
            body = self.body(function.graph, function.inputs, function.outputs)
        return [*self._head(op), inputs, body]

    def _head(self, op: Operation) -> list[Any]:
        """Of the notes among its attributes, only flags bear on a plan."""
        if op.functions and op.type != "_Fused":
            raise UnstorableError(f"{op.name!r} runs a function of its own")
        attrs = {k: v for k, v in op.attrs.items() if k[0] != "_" or isinstance(v, bool)}
        attrs.pop("body", None)
        return [op.name, op.type, {name: self.value(value) for name, value in attrs.items()}]

    def value(self, value: Any) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case DType():
                return ["dtype", value.number]
            case Shape():
                return ["shape", value.dims]
            case bytes():
                return ["bytes", value.hex()]
            case np.ndarray() | LazyArray() if not isinstance(value, CarriedTensor):
                if self._array_numbers.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                    self.arrays.append(value)
                return ["array", self._array_numbers[id(value)]]
            case Term():
                return ["term", self._term(value)]
            case list():
                return ["list", *map(self.value, value)]
            case frozenset():
                return ["set", *sorted(map(self.value, value))]
            case tuple() if _is_plain(value):
                return [type(value).__name__, *map(self.value, value)]
        raise UnstorableError(f"it has a {type(value).__name__}")

    def _term(self, root: Term) -> int:
        numbers = self._term_numbers
        for term in dependency_order([root], lambda t: () if t in numbers else t.args):
            if term not in numbers:
                payload = np.asarray(term.payload) if term.name == "constant" else term.payload
                args = [numbers[arg] for arg in term.args]
                numbers[term] = len(self._terms)
                self._terms.append([term.name, term.dtype.number, args, self.value(payload)])
        return numbers[root]


def _is_plain(value: tuple[Any, ...]) -> bool:
    try:
        return type(value) is tuple or record_type(type(value).__name__) is type(value)
    except (KeyError, AttributeError):
        return False
