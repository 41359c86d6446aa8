"""Shows a plan: as the steps that users see, and as text that is the same for equal plans."""

from __future__ import annotations

import zlib
from collections.abc import Container, Iterator, Sequence

import numpy as np

from graphrt._kernels import CODES
from graphrt.ir.graph import Operation
from graphrt.ir.known import Known
from graphrt.ir.values import Array, LazyArray
from graphrt.lowering.printing import lines_of
from graphrt.runtime.plan.code import Code, Instruction, Slot


class Step:
    """One instruction as it was linked. `nodes` names the user's nodes behind it.

    `kind` is "native", "reference", "scalar" or "control"; with devices, also "device" or "copy".
    """

    __slots__ = ("kind", "label", "nodes", "primitive", "target")

    def __init__(self, instruction: Instruction, has_kernel: bool, fed: Container[Slot]) -> None:
        self.kind = "native" if has_kernel else _kind(instruction)
        self.label, self.nodes = _label_and_nodes(instruction)
        self.primitive = instruction.primitive
        self.target, source = instruction.target, instruction.source
        if source and source != instruction.device and instruction.inputs[0] in fed:
            self.label += ", if fed there"

    def __repr__(self) -> str:
        return f"<{self.kind} {self.label} {list(self.nodes)}>"


def steps_of(code: Code, kernels: Sequence[object]) -> list[Step]:
    fed = {feed.slot for feed in code.feeds}
    pairs = zip(code.instructions, kernels, strict=True)
    return [Step(instruction, kernel is not None, fed) for instruction, kernel in pairs]


def describe(op: Operation) -> tuple[str, tuple[str, ...]]:
    """A label for the node, and the names of the user's nodes that it computes."""
    if op.type != "_Fused":
        return op.type, (op.name,)
    members = [m for m in op.functions[0].graph if m.type not in ("Placeholder", "Const")]
    types = [member.type for member in members]
    listed = "+".join(types[:5]) + f"+{len(types) - 5} more" * (len(types) > 5)
    return f"{op.attrs['kind']}({listed})", tuple(member.name for member in members)


def as_text(code: Code) -> str:
    return "".join(f"{line}\n" for line in _lines(code))


def _lines(code: Code) -> Iterator[str]:
    for name, slot, dtype, shape, device in code.feeds:
        yield f"%{slot} = feed {name!r} {dtype}{shape} on {_short_name(device)}"
    for slot, value in code.constants.items():
        yield f"%{slot} = {_constant(value)}"
    for slot, op in code.variables.items():
        yield f"%{slot} = {op.declared.key}"  # type: ignore[attr-defined]
    for position, instruction in enumerate(code.instructions):
        label, nodes = _label_and_nodes(instruction)
        words = [f"{position}:", *(f"%{slot}" for slot in instruction.outputs)]
        words += [*map(str, instruction.dtypes), "="] if instruction.outputs else []
        dying = set(instruction.dying)
        inputs = instruction.inputs
        inputs = tuple(inputs[i] for i in instruction.reads) if instruction.primitive else inputs
        words += [label, *(f"%{slot}{'!' * (slot in dying)}" for slot in inputs)]
        words += [] if instruction.target is None else [f"-> {instruction.target}"]
        yield " ".join([*words, *map(repr, nodes)])
        if instruction.primitive:
            yield from (f"    {line}" for line in lines_of(instruction.primitive))
        if instruction.opcode == "Compute" and instruction.op and instruction.op.type == "_Fused":
            body = instruction.op.functions[0].graph
            values = (op.outputs[0].known.constant for op in body if op.type == "Const")
            yield from (f"    {_constant(value)}" for value in values if value is not None)
    yield " ".join(["fetch", *(f"%{slot or 0}" for slot in code.fetches)])


def _constant(value: Array | LazyArray) -> str:
    array = np.asarray(value)
    data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return f"constant {Known.of(value)} crc {zlib.crc32(data):08x}"


def _kind(instruction: Instruction) -> str:
    if instruction.opcode in CODES:
        return "control" if CODES[instruction.opcode] <= CODES["JumpUnless"] else "scalar"
    if instruction.opcode == "Copy":
        return "copy"
    return "device" if instruction.device else "reference"


def _label_and_nodes(instruction: Instruction) -> tuple[str, tuple[str, ...]]:
    opcode, op, tensor = instruction.opcode, instruction.op, instruction.tensor
    if op is None:
        return opcode, ()
    if opcode == "Copy":
        return f"{_short_name(instruction.source)} to {_short_name(instruction.device)}", (op.name,)
    if tensor is not None and opcode == "ReadRef":
        return opcode, (tensor.op.name,)
    if instruction.target is not None:  # with the comparison that it has taken in, if any
        return opcode, (tensor.op.name, op.name) if tensor is not None else (op.name,)
    if opcode not in CODES and opcode not in ("Compute", "Measure"):
        return opcode, (op.name,)
    label, nodes = describe(op)
    return f"{label} on {_short_name(instruction.device)}" if instruction.device else label, nodes


def _short_name(device: str) -> str:
    return device.removeprefix("/device:") or "CPU"
