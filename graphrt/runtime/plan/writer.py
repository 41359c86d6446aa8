"""Writes a graph as instructions, and frees each value after its last use.

`Writer.pending` counts, for each slot, the reads that are still to be written. The step that
brings it to zero may take the value over; if it does not, a Release follows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from graphrt.ir import deadline
from graphrt.ir.dtypes import bool_
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.traits import CALL, LOOP_COND, TRIGGER, VARIABLE
from graphrt.ops.control.basic import is_proven
from graphrt.runtime.plan.assembler import Assembler
from graphrt.runtime.plan.code import Instruction, Slot
from graphrt.runtime.plan.instructions import Places, instruction_for


class Writer:
    """The state that all bodies of one plan share."""

    def __init__(self, compound: Mapping[str, Compound], places: Places) -> None:
        self.code = Assembler()
        self.compound, self.places = compound, places
        self.pending: Counter[Slot] = Counter()

    def consume(self, slot: Slot) -> None:
        """Count one read of `slot` as written."""
        self.pending[slot] -= 1
        if self.pending[slot] == 0:
            self.code.release(slot)

    def transfer(self, target: Slot, source: Slot) -> None:
        """Copy `source` as one of its reads, and move it if that is the last."""
        self.pending[source] -= 1
        is_last = self.pending[source] == 0 and source not in self.code.fixed
        self.code.copy(target, source, take=is_last)

    def check_folded_variables(self, is_outdated: Slot, op: Operation) -> None:
        """Add a step that tells whether any has changed since the plan was made."""
        self.code.add(Instruction("IsOutdated", (), (is_outdated,), (bool_,), op))


class Body:
    """One writing of a graph's nodes: the main graph, or a function at one place it is used."""

    def __init__(self, writer: Writer, ops: Iterable[Operation], outputs: Sequence[Tensor]) -> None:
        self.writer = writer
        self.code = writer.code
        self._slots: dict[Tensor, Slot] = {}
        self._reads = Counter([*(tensor for op in ops for tensor in op.inputs), *outputs])

    def define(self, tensor: Tensor, slot: Slot | None = None) -> Slot:
        """Let `tensor` live in `slot`, or in a new one."""
        if slot is None:
            is_object = tensor.is_ref or tensor in self.writer.places.tensors
            slot = self.code.new_slot(None if is_object else tensor.known)
        if tensor.known.constant is None:
            self._slots[tensor] = slot
            self.writer.pending[slot] += self._reads[tensor]
        return slot

    def slot_of(self, tensor: Tensor) -> Slot:
        return self.code.slot_or_constant(self._slots.get(tensor), tensor)

    def read(self, tensor: Tensor, reader: Operation) -> Slot:
        """The slot of `tensor` as a plain value: a ref variable is read now, into a new one."""
        if not tensor.is_ref:
            return self.slot_of(tensor)
        known = Known(tensor.dtype, tensor.shape)
        slot = self.code.convert("ReadRef", self._slots[tensor], known, reader, tensor)
        self.writer.pending[slot] = 1
        self.writer.consume(self._slots[tensor])
        return slot

    def operands(self, op: Operation) -> list[Slot | None]:
        """The slot of each input, or None for a constant."""
        is_read_by_device = op.traits.passes_on and op in self.writer.places.ops
        if is_read_by_device or not any(tensor.is_ref for tensor in op.inputs):
            return [self._slots.get(tensor) for tensor in op.inputs]
        assert op.definition is not None
        arguments = op.definition.flat_inputs(op.attrs)
        return [
            self.read(tensor, op) if tensor.is_ref and not arg.is_ref else self._slots.get(tensor)
            for tensor, (arg, _) in zip(op.inputs, arguments, strict=True)
        ]

    def write(self, op: Operation) -> None:
        """Add the steps of one node that is not TF1 control flow."""
        deadline.check()
        operands = self.operands(op)
        reads = Counter(slot for slot in operands if slot is not None)
        pending = self.writer.pending
        fresh: list[Slot] = []
        places = self.writer.places
        if is_alias(op) and op not in places.copies and op not in places.ops:
            for output, slot, tensor in zip(op.outputs, operands, op.inputs, strict=False):
                if output.known.constant is None:
                    self.define(output, self.slot_of(tensor) if slot is None else slot)
        elif op.traits.creates == VARIABLE:
            self.define(op.outputs[0], self.code.variable(op))
        elif op.type == "_IsOutdated":
            self.writer.check_folded_variables(self.define(op.outputs[0]), op)
        elif not is_worked_out(op):
            dying = {slot for slot, count in reads.items() if pending[slot] == count}
            dying -= self.code.fixed
            fresh = self._write_steps(op, operands, dying)
        for slot, count in reads.items():
            pending[slot] -= count
        for slot in dict.fromkeys([*reads, *fresh]):
            if pending[slot] == 0:
                self.code.release(slot)

    def _write_steps(
        self, op: Operation, operands: list[Slot | None], dying: set[Slot]
    ) -> list[Slot]:
        kind = CALL if op.type in op.graph.functions else op.traits.control_flow
        if kind:
            results = self.writer.compound[kind](self, op, operands, dying)
            return [self.define(t, slot) for t, slot in zip(op.outputs, results, strict=True)]
        outputs = [self.define(tensor) for tensor in op.outputs]
        if op.traits.writes == VARIABLE and op.traits.overwrites and operands[1] is not None:
            self.code.lasting.add(operands[1])
        inputs = tuple(map(self.code.slot_or_constant, operands, op.inputs))
        self.code.add(instruction_for(op, inputs, tuple(outputs), dying, self.writer.places))
        return outputs


# Writes a loop, branch or call, given its operands and those it may take. Gives its results' slots.
Compound = Callable[[Body, Operation, list[Slot | None], set[Slot]], list[Slot]]


def is_alias(op: Operation) -> bool:
    """Whether its outputs, if any, are its inputs, so that it needs no instruction.

    One that promises a shape needs a step to check it, unless inference has.
    """
    traits = op.traits
    if traits.dataflow == LOOP_COND or (traits.is_feedable and op.inputs):
        return is_proven(op)
    return traits.passes_on or traits.dataflow == TRIGGER or op.type == "NoOp"


def is_worked_out(op: Operation) -> bool:
    return bool(op.outputs) and all(t.known.constant is not None for t in op.outputs) and op.is_pure
