"""Reads the plan of a compiled model, and links it. runtime/plan/storing.py writes one.

Nothing in it is trusted: verifying.py checks its instructions, lowering/checking.py its primitives,
and outlines.py or its declaration any other node. The nodes behind primitives, outlines and scalar
steps are read only if one declines, so a plan that has no others needs neither the IR nor any op.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphrt import _kernels, limits
from graphrt.backends.cpu.target import CPU
from graphrt.formats.compiled.container import CompiledFile, checksum, decoding
from graphrt.ir import dtypes, scalars
from graphrt.ir.context import Context
from graphrt.ir.dtypes import DType
from graphrt.ir.traits import Traits
from graphrt.kernels.core.epochs import Use
from graphrt.lowering import primitives
from graphrt.lowering.checking import is_sound
from graphrt.runtime.plan.code import HOST, Code, Feed, Instruction, Slot, Unread
from graphrt.runtime.plan.linking import link
from graphrt.runtime.plan.outlines import Outline, has_outline
from graphrt.runtime.plan.stored_values import Values, read_shape
from graphrt.runtime.plan.verifying import verified
from graphrt.version import __version__

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation
    from graphrt.ops.stateful.variables import Variable
    from graphrt.runtime.plan.folding import Assumptions

_USES = {int(use): use for use in (Use.NONE, Use.READS, Use.WRITES)}


@functools.cache
def build_identity() -> str:
    """Differs between releases, and between checkouts in which stored plans mean something else."""
    sources = (primitives.__spec__, __spec__)
    texts = [spec.loader.get_data(spec.origin) for spec in sources]  # type: ignore[union-attr]
    operations = sorted(frozenset().union(*scalars.OPERATIONS.values()))
    return f"{__version__}+{checksum(*texts, repr(operations).encode()):08x}"


class _Named:
    """Stands for the node or the tensor that the error of a step names."""

    traits = Traits

    def __init__(self, name: str, op_type: str = "", dtype: DType = dtypes.unknown) -> None:
        self.name, self.type, self.dtype = str(name), str(op_type), dtype


class _Reader:
    def __init__(self, file: CompiledFile, data: Mapping[str, Any], references: bytes) -> None:
        self._file, self._references, self.values = file, references, Values(file, data)
        self.types = list(map(dtypes.from_number, data["types"]))
        self.constants = {slot: self.values.arrays[number] for slot, number in data["constants"]}
        self._unread: tuple[Values, list[Any]] | None = None

    def variable(self, entry: Any) -> Operation:
        from graphrt.runtime.plan.stored_nodes import read_node

        return read_node(entry, self.values, (), (), {})

    def instruction(self, entry: Sequence[Any]) -> Instruction:
        opcode, inputs, outputs, target, about, primitive, reads = entry
        inputs, outputs, reads = tuple(inputs), tuple(outputs), tuple(reads)
        made = tuple([self.types[slot] for slot in outputs])
        op: Any = None
        tensor: Any = None
        given = [self.types[slot] for slot in inputs]
        is_node = opcode == "Compute" and primitive is None
        if is_node and has_outline(about[1], given, made):
            attrs = {name: self.values.attr(value) for name, value in about[2].items()}
            read = functools.partial(self._checked, about, self.values, inputs, outputs)
            op = Unread(read, Outline(about[1], attrs, given, made))
        elif is_node:
            op = self._checked(about, self.values, inputs, outputs)
            made = tuple([output.dtype for output in op.outputs])
        elif opcode == "Compute" or (opcode in _kernels.CODES and about is not None):
            op = Unread(functools.partial(self._reference, about, inputs, outputs))
        elif opcode not in _kernels.CODES:
            op, tensor = _Named(*about[:2]), _Named(about[2], "", *made[:1])
        if primitive is not None:
            primitive, given = self.values.part(primitive), [given[i] for i in reads]
            if opcode != "Compute" or not (
                is_sound(primitive, given, made) and CPU.takes(primitive)
            ):
                raise ValueError(opcode)
        return Instruction(
            opcode, inputs, outputs, made, op, tensor, primitive, reads, (), HOST, HOST, target
        )

    def _checked(
        self, entry: Any, values: Values, inputs: Sequence[Slot], outputs: Sequence[Slot]
    ) -> Operation:
        from graphrt.runtime.plan.stored_nodes import read_node, slot_type

        op = read_node(entry, values, inputs, self.types, self.constants)
        if list(map(slot_type, op.outputs)) != [self.types[slot] for slot in outputs]:
            raise ValueError(op.name)
        return op

    def _reference(self, number: int, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Operation:
        if self._unread is None:
            data = json.loads(self._references)
            self._unread = Values(self._file, data), data["nodes"]
        op = self._checked(self._unread[1][number], self._unread[0], inputs, outputs)
        if not op.is_pure or any(tensor.is_ref for tensor in op.outputs):
            raise ValueError(op.name)
        return op


class StoredPlan:
    """`feeds` and `outputs` are by the keys of a signature. Make it in a `decoding` block."""

    def __init__(self, file: CompiledFile, text: bytes, references: bytes) -> None:
        data = json.loads(text)
        reader = _Reader(file, data, references)
        types, entries = reader.types, data["instructions"]
        if (count := sum(entry[4] is not None for entry in entries)) > limits.current().nodes:
            raise limits.exceeded("nodes", f"it has {count:,} nodes or more")
        if any(dtype.kind == "?" for dtype in types[1:]):
            raise ValueError(types)
        self.feeds = {
            key: Feed(str(name), slot, types[slot], read_shape(shape), HOST)
            for key, (name, slot, shape) in data["feeds"].items()
        }
        self.outputs, self.use = list(data["fetches"]), _USES[data["use"]]
        code = Code(
            list(map(reader.instruction, entries)),
            len(types),
            {},
            reader.constants,
            {slot: reader.variable(entry) for slot, entry in data["variables"]},
            set(data["lasting"]),
            list(self.feeds.values()),
            list(data["fetches"].values()),
            HOST,
            {},
        )
        self.code = verified(code, types)
        self._assumed = [
            (reader.variable(entry), read_shape(shape), is_folded)
            for entry, shape, is_folded in data["assumed"]
        ]

    def assumptions(self, context: Context, versions: Mapping[Any, int]) -> Assumptions | None:
        """`versions` are those that the variables had when they held the file's values."""
        if not self._assumed:
            return None
        from graphrt.ops.stateful.variables import variable_of
        from graphrt.runtime.plan.folding import Assumptions

        assumptions = Assumptions()
        for op, shape, is_folded in self._assumed:
            variable = variable_of(context, op)
            assumptions.shapes.append((variable, shape))
            if is_folded:
                variable.is_folded, assumptions.versions[variable] = True, versions.get(variable, 0)
        return assumptions

    def link(self, context: Context, folded: dict[Variable, int], threads: int) -> _kernels.Program:
        return link(self.code, context, folded, {}, threads, guard=_guarded)


def _guarded(reference: Callable[[list[Any]], list[Any]], values: list[Any]) -> list[Any]:
    """An edited plan may give a reference a handle of the wrong kind."""
    with decoding("a plan"):
        return reference(values)
