"""Checks all that the interpreter takes on trust of instructions, for those that come from a file.

Each slot has one dtype, and is one of three kinds. A fixed one is never written. A register is
written by scalar steps alone, so it always holds a scalar. The others are emptied, and then point
at memory that is gone: no step may read one then, and no run may leave one full.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from graphrt._kernels import CODES
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.runtime.plan.code import SCALAR_FIELDS, Code, Instruction, Slot

_TYPE_OF_FIELD = {field: dtype for dtype, field in SCALAR_FIELDS.items()}
_UNARY = ("Neg", "Square", "Abs", "Sqrt", "Copy", "Cast", "LogicalNot")
_COMPARISONS = ("Less", "Greater", "Equal", "NotEqual")  # as their names begin
_FILLING = ("Compute", "ReadRef", "Move", "Share")  # the steps that write more than a scalar
_EMPTYING = ("Move", "Release")


def verified(code: Code, types: Sequence[DType]) -> Code:
    """With its `scalars`, and what each instruction may take over. Raises a ValueError if unsafe.

    The dtypes of a Compute are for the caller to check.
    """
    instructions, fixed = code.instructions, {*code.constants, *code.variables}
    fetched = [slot for slot in code.fetches if slot is not None]
    fed = [feed.slot for feed in code.feeds]
    filled, registers = set(fed), set[Slot]()
    for instruction in instructions:
        _check(instruction, types, len(instructions))
        (filled if instruction.opcode in _FILLING else registers).update(instruction.outputs)
    read = [slot for instruction in instructions for slot in instruction.inputs]
    _require(_are_slots([*fixed, *filled, *registers, *read, *fetched], len(types)))
    _require(len(fixed | filled | registers) == len(fixed) + len(filled) + len(registers))
    _require(_are_distinct(fed), _are_distinct(fetched), filled.issuperset(fetched))
    _require(all(dtypes.as_dtype(x.dtype) is types[slot] for slot, x in code.constants.items()))
    _require(all(types[slot] is dtypes.resource for slot in code.variables))
    _require(not any(types[slot].is_handle for slot in fed))
    *body, last = _with_takings(instructions, kept := fixed | registers)
    _require(last.opcode == "Stop", all(instruction.opcode != "Stop" for instruction in body))

    doubtful, left = _follow([*body, last._replace(inputs=tuple(fetched))], fed)
    doubtful -= kept
    ending = [Instruction("Release", (slot,)) for slot in sorted(left.difference(fetched))]
    code = code._replace(
        instructions=[*body, *ending, last], scalars={slot: types[slot] for slot in registers}
    )
    return _with_blanks(code, types, doubtful) if doubtful else code


def _require(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError


def _are_slots(slots: Iterable[Slot], count: int) -> bool:
    return all(type(slot) is int and 0 < slot < count for slot in slots)


def _are_distinct(slots: Sequence[Slot]) -> bool:
    return len(set(slots)) == len(slots)


def _check(instruction: Instruction, types: Sequence[DType], count: int) -> None:
    opcode, inputs, outputs, target = *instruction[:3], instruction.target
    _require(opcode.startswith(("Jump", "Unless")) == (target is not None))
    _require(target is None or (type(target) is int and 0 <= target < count))
    if opcode in _FILLING:
        _require(_are_distinct(outputs), set(outputs).isdisjoint(inputs))
    if opcode != "Compute":
        given, made = ([types[slot] for slot in slots] for slots in (inputs, outputs))
        _require((given, made) == _signature(opcode, [*given, *made]))


def _signature(opcode: str, given: list[DType]) -> tuple[list[DType], list[DType]]:
    """The dtypes of its inputs and outputs, with those that are free taken from `given`."""
    first, truth = given[:1], [dtypes.bool_]
    match opcode:
        case "Stop" | "Jump" | "Fail":
            return [], []
        case "Release":
            return [given[0]], []
        case "Move" | "Share":
            return [given[0]], first
        case "AsScalar" if given[0] in SCALAR_FIELDS:
            return first, first
        case "Truth":
            return first, truth
        case "IsOutdated":
            return [], truth
        case "ReadRef":
            return [dtypes.resource], [given[1]]
        case "JumpIf" | "JumpUnless":
            return truth, []
    _require(opcode in CODES)
    name, *fields = opcode.split("_")
    result, operand = ([_TYPE_OF_FIELD[field]] for field in (fields[0], fields[-1]))
    if name.startswith("Unless"):
        return operand * 2, []
    if name == "Select":
        return truth + operand * 2, result
    return operand * (1 if name in _UNARY else 2), truth if name.startswith(
        _COMPARISONS
    ) else result


def _with_takings(instructions: Sequence[Instruction], kept: set[Slot]) -> list[Instruction]:
    """A step may take over the inputs that are released right after it, and never one `kept`."""
    marked, released = [], set[Slot]()
    for instruction in reversed(instructions):
        if instruction.opcode == "Compute" and (dying := released.intersection(instruction.inputs)):
            instruction = instruction._replace(dying=tuple(sorted(dying)))
        if instruction.opcode in _EMPTYING and instruction.inputs[0] in kept:
            _require(instruction.opcode == "Move")
            instruction = instruction._replace(opcode="Share")
        if instruction.opcode == "Release":
            released.add(instruction.inputs[0])
        else:
            released.clear()
        marked.append(instruction)
    return marked[::-1]


def _follow(instructions: Sequence[Instruction], fed: list[Slot]) -> tuple[set[Slot], set[Slot]]:
    """Along all paths: the slots that may be read unfilled, and those that may be left full."""
    joins = {instruction.target for instruction in instructions}
    entries = {0: (set(fed), set(fed))}  # what is sure to be full there, and what may be
    waiting, doubtful, left = {0}, set[Slot](), set[Slot]()

    def reach(position: int) -> None:
        old = entries.get(position)
        new = (old[0] & sure, old[1] | maybe) if old else (set(sure), set(maybe))
        if new != old:
            entries[position] = new
            waiting.add(position)

    while waiting:
        waiting.remove(start := min(waiting))
        sure, maybe = map(set, entries[start])
        for position in itertools.count(start):
            opcode, inputs, outputs, *_, target = instructions[position]
            if position in joins and position > start:
                reach(position)
                break
            if opcode != "Release":
                doubtful.update(set(inputs) - sure)
            for full in (sure, maybe):
                full.difference_update(inputs if opcode in _EMPTYING else ())
                full.update(outputs if opcode in _FILLING else ())
            if target is not None:
                reach(target)
            if opcode in ("Jump", "Fail", "Stop"):
                left |= maybe if opcode == "Stop" else set()
                break
    return doubtful, left


def _with_blanks(code: Code, types: Sequence[DType], doubtful: set[Slot]) -> Code:
    """Give these slots a blank in place of nothing.

    TF1's control flow fills and reads a slot under one condition, which paths alone do not show.
    """
    kinds = dict.fromkeys(types[slot] for slot in sorted(doubtful))
    blank_of = {dtype: slot for slot, dtype in enumerate(kinds, code.slot_count)}
    blanks = {  # to kernels, an array of too many axes is as opaque as a handle
        slot: np.zeros((), dtype.numpy) if dtype.itemsize else np.full((1,) * 9, b"", object)
        for dtype, slot in blank_of.items()
    }

    def blanking(slots: Iterable[Slot]) -> list[Instruction]:
        return [Instruction("Share", (blank_of[types[slot]],), (slot,)) for slot in slots]

    def expanded(instruction: Instruction) -> Iterator[Instruction]:
        is_emptied = instruction.opcode in _EMPTYING and instruction.inputs[0] in doubtful
        if not (is_emptied and instruction.opcode == "Release"):
            yield instruction
        yield from blanking(instruction.inputs if is_emptied else ())

    written, starts = blanking(sorted(doubtful - {feed.slot for feed in code.feeds})), []
    for instruction in code.instructions:
        starts.append(len(written))
        written += expanded(instruction)
    return code._replace(
        instructions=[
            i if i.target is None else i._replace(target=starts[i.target]) for i in written
        ],
        slot_count=code.slot_count + len(blanks),
        constants=code.constants | blanks,
    )
