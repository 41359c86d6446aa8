"""Numbers a plan's slots and resolves its jumps, while its instructions are written."""

from __future__ import annotations

from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR
from graphrt.ir.values import Array, LazyArray
from graphrt.runtime.plan.code import SCALAR_FIELDS, Instruction, Slot


def is_scalar(known: Known) -> bool:
    return known.shape.dims == () and known.dtype in SCALAR_FIELDS


class Label:
    """A place in the code, which may be jumped to before it is known."""

    def __init__(self) -> None:
        self.position: int | None = None
        self.jumps: list[int] = []


class Assembler:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.slot_count = 1
        self.scalars: dict[Slot, DType] = {}
        self.constants: dict[Slot, Array | LazyArray] = {}
        self.variables: dict[Slot, Operation] = {}
        self.lasting: set[Slot] = set()
        self.fixed: set[Slot] = set()  # those of constants and variables, which are never freed
        self._slots_by_id: dict[int, Slot] = {}
        self._last_label = 0

    def new_slot(self, known: Known | None = None) -> Slot:
        slot = self.slot_count
        self.slot_count += 1
        if known is not None and is_scalar(known):
            self.scalars[slot] = known.dtype
        return slot

    def constant(self, value: Array | LazyArray) -> Slot:
        if (slot := self._slots_by_id.get(id(value))) is None:
            slot = self.new_slot(None if value.shape else Known.of(value))
            self._slots_by_id[id(value)], self.constants[slot] = slot, value
            self.fixed.add(slot)
        return slot

    def variable(self, op: Operation) -> Slot:
        slot = self.new_slot()
        self.variables[slot] = op
        self.fixed.add(slot)
        return slot

    def slot_or_constant(self, slot: Slot | None, tensor: Tensor) -> Slot:
        if slot is not None:
            return slot
        assert tensor.known.constant is not None
        return self.constant(tensor.known.constant)

    def add(self, instruction: Instruction) -> None:
        self.instructions.append(instruction)

    def convert(self, opcode: str, slot: Slot, known: Known, op: Operation, tensor: Tensor) -> Slot:
        """Add an instruction that makes, for `op`, a new slot's value from that of `tensor`."""
        result = self.new_slot(known)
        self.add(Instruction(opcode, (slot,), (result,), (known.dtype,), op, tensor))
        return result

    def last(self) -> Instruction | None:
        """The instruction that always runs just before the next one to be added."""
        return self.instructions[-1] if len(self.instructions) > self._last_label else None

    def place(self, label: Label) -> None:
        label.position = self._last_label = len(self.instructions)
        for jump in label.jumps:
            self.instructions[jump] = self.instructions[jump]._replace(target=label.position)

    def jump(
        self,
        label: Label,
        opcode: str = "Jump",
        *inputs: Slot,
        op: Operation | None = None,
        tensor: Tensor | None = None,
    ) -> None:
        label.jumps.append(len(self.instructions))
        self.add(Instruction(opcode, inputs, op=op, tensor=tensor, target=label.position))

    def copy(self, target: Slot, source: Slot, *, take: bool = False) -> None:
        """Give `target` the value of `source`, which with `take` is left empty."""
        if target in self.scalars:
            opcode = f"Copy_{SCALAR_FIELDS[self.scalars[target]]}"
        else:
            opcode = "Move" if take else "Share"
        if target != source:
            self.add(Instruction(opcode, (source,), (target,)))

    def release(self, slot: Slot) -> None:
        if slot not in self.scalars and slot not in self.fixed:
            self.add(Instruction("Release", (slot,)))

    def freed_since(self, position: int) -> list[Slot]:
        """The slots that the instructions from `position` on release or move from."""
        later = self.instructions[position:]
        return list(dict.fromkeys(i.inputs[0] for i in later if i.opcode in ("Release", "Move")))


def scalar_selector(code: Assembler, slot: Slot, op: Operation, selector: Tensor) -> Slot:
    """A scalar slot with the value of `slot`, which must turn out to be a scalar."""
    if slot in code.scalars:
        return slot
    return code.convert("AsScalar", slot, Known(selector.dtype, SCALAR), op, selector)
