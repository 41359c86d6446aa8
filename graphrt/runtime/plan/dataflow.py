"""Writes TF1's control flow, with Switch and Merge as guards and frames as loops.

Each condition of a guard (see ir/guards.py) is a scalar slot, and a node is jumped over unless
they all hold. A frame is repeated for as long as one of its NextIteration nodes is alive.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphrt.ir import deadline, dtypes
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.guards import ALWAYS, Branch, Frame, Guard, Guards, frames_of
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR
from graphrt.ir.traits import ENTER, EXIT, MERGE, NEXT_ITERATION, SWITCH
from graphrt.ir.walk import dependency_order, forward_predecessors, topological
from graphrt.runtime.plan.assembler import Label, scalar_selector
from graphrt.runtime.plan.code import Instruction, Slot
from graphrt.runtime.plan.writer import Body

_TRUE, _FALSE = np.array(True), np.array(False)


def write_guarded(body: Body, order: list[Operation], outputs: Sequence[Tensor]) -> None:
    dataflow = _Dataflow(body, Guards(order), topological(order))
    dataflow.write_frame(())
    for tensor in outputs:
        dataflow.require_alive(tensor)


def _stable_key(condition: Branch | Operation) -> tuple[str, int]:
    if isinstance(condition, Operation):
        return condition.name, -1
    return condition.selector.name, condition.choice


class _Dataflow:
    def __init__(self, body: Body, guards: Guards, order: list[Operation]) -> None:
        self.body, self.code, self.writer = body, body.code, body.writer
        self.guards = guards
        self.frames = frames_of(order)
        self.members: dict[Frame, list[Operation]] = {}  # with those of inner frames
        for op in order:
            for depth in range(len(self.frames[op]) + 1):
                self.members.setdefault(self.frames[op][:depth], []).append(op)
        self.flags: dict[Operation | Tensor, Slot] = {}

    def write_frame(self, frame: Frame) -> None:
        """Write the frame's own nodes and inner loops. Neighbours with one guard share its test."""
        with contextlib.ExitStack() as open_guard:
            current = ALWAYS
            for item in deadline.checking(self._schedule(frame)):
                op = item if isinstance(item, Operation) else None
                guard = self.guards.of_op(op) if op else ALWAYS
                flagged = op if op and self.guards.sums_up(op) else None
                if guard != current or flagged:
                    open_guard.close()
                    if flagged:
                        self._set_flag(flagged, _FALSE)
                    open_guard.enter_context(self._guarded(guard))
                    current = guard
                if flagged:
                    self._set_flag(flagged, _TRUE)
                if isinstance(item, Operation):
                    self._write(item)
                else:
                    self._write_loop(item)

    def require_alive(self, tensor: Tensor) -> None:
        guard = self.guards.of_tensor(tensor)
        if not guard:
            return
        dead, end = Label(), Label()
        self._test(guard, dead)
        self.code.jump(end)
        self.code.place(dead)
        self.code.add(Instruction("Fail", op=tensor.op, tensor=tensor))
        self.code.place(end)

    def _schedule(self, frame: Frame) -> list[Operation | Frame]:
        """The frame's nodes, less Enter and NextIteration, with each inner loop as one item."""
        depth = len(frame)

        def item_of(op: Operation) -> Operation | Frame:
            return op if self.frames[op] == frame else self.frames[op][: depth + 1]

        def before(item: Operation | Frame) -> list[Operation | Frame]:
            ops = [item] if isinstance(item, Operation) else self.members[item]
            earlier = [p for op in ops for p in forward_predecessors(op)]
            inside = [item_of(p) for p in earlier if self.frames[p][:depth] == frame]
            return [other for other in inside if other != item]

        # Exits come early and NextIterations last, so that a value's last reader can take it.
        ops = sorted(
            self.members[frame],
            key=lambda op: op.traits.dataflow != EXIT or self.frames[op] != frame,
        )
        return [
            item
            for item in dependency_order(map(item_of, ops), before)
            if not isinstance(item, Operation)
            or not (item.traits.is_placeholder or item.traits.dataflow in (ENTER, NEXT_ITERATION))
        ]

    def _write(self, op: Operation) -> None:
        if op.traits.dataflow == SWITCH:
            self._write_switch(op)
        elif op.traits.dataflow == MERGE:
            self._write_merge(op)
        elif op.traits.dataflow == EXIT:
            self._pass_on(op, self.body.define(op.outputs[0]))
        else:
            self.body.write(op)

    def _write_loop(self, frame: Frame) -> None:
        own = [op for op in self.members[frame] if self.frames[op] == frame]
        enters = [op for op in own if op.traits.dataflow == ENTER and not op.attrs["is_constant"]]
        nexts = {
            op: self.body.define(op.outputs[0])
            for op in own
            if op.traits.dataflow == NEXT_ITERATION
        }
        for op in (*enters, *nexts, *(op for op in own if op.traits.dataflow == EXIT)):
            self._set_flag(op, _FALSE)
        for op in enters:
            with self._guarded(self.guards.of_op(op)):
                self._pass_on(op, self.body.define(op.outputs[0]))
        held = []  # what every iteration reads, and so only the loop's end may free
        for op in own:
            if op.traits.dataflow == ENTER and op.attrs["is_constant"]:
                with self._guarded(self.guards.of_op(op)):
                    if (slot := self.body.operands(op)[0]) is not None:
                        held.append(self.body.define(op.outputs[0], slot))

        top = Label()
        self.code.place(top)
        self.write_frame(frame)
        for op in nexts:
            self._set_flag(op, _FALSE)
        for op, slot in nexts.items():
            with self._guarded(self.guards.of_op(op)):
                self._pass_on(op, slot)
        for op in enters:
            self._set_flag(op, _FALSE)
        for op in nexts:
            self.code.jump(top, "JumpIf", self._flag(op))
        for slot in held:
            self.writer.consume(slot)

    def _pass_on(self, op: Operation, target: Slot) -> None:
        source = self.body.operands(op)[0]
        if op.outputs[0].known.constant is None:
            self.writer.transfer(target, self.code.slot_or_constant(source, op.inputs[0]))
        self._set_flag(op, _TRUE)

    def _write_switch(self, op: Operation) -> None:
        code, pending = self.code, self.writer.pending
        data, chosen = self.body.operands(op)
        selector = op.inputs[1]
        chosen = code.slot_or_constant(chosen, selector)
        code.copy(self._flag(selector), scalar_selector(code, chosen, op, selector))
        self.writer.consume(chosen)
        if data is None:
            if all(output.known.constant is not None for output in op.outputs):
                return
            data = code.slot_or_constant(data, op.inputs[0])  # its shape rule refused the node
        if data in code.scalars:
            for output in op.outputs:
                self.body.define(output, data)
            self.writer.consume(data)
            return
        # A slot for each output lets either branch be the last to read the value.
        is_last = pending[data] == 1 and data not in code.fixed
        for output in op.outputs:
            target = self.body.define(output)
            if pending[target]:
                other = Label()
                self._test(frozenset([Branch(selector, output.index, len(op.outputs))]), other)
                code.copy(target, data, take=is_last)
                code.place(other)
        self.writer.consume(data)

    def _write_merge(self, op: Operation) -> None:
        code = self.code
        value, index = (self.body.define(tensor) for tensor in op.outputs)
        is_index_read = self.writer.pending[index] > 0
        is_ref = op.outputs[0].is_ref
        end = Label()
        start = len(code.instructions)
        self._set_flag(op, _TRUE)
        for position, tensor in enumerate(deadline.checking(op.inputs)):
            following = Label()
            self._test(self.guards.of_tensor(tensor), following)
            self.writer.transfer(
                value, self.body.slot_of(tensor) if is_ref else self.body.read(tensor, op)
            )
            if is_index_read:
                code.copy(index, code.constant(np.array(position, np.int32)))
            code.jump(end)
            code.place(following)
        self._set_flag(op, _FALSE)
        self._rejoin(end, start)
        if self.writer.pending[value] == 0:
            code.release(value)

    @contextlib.contextmanager
    def _guarded(self, guard: Guard) -> Iterator[None]:
        if not guard:
            yield
            return
        skip, end = Label(), Label()
        self._test(guard, skip)
        start, first_new_slot = len(self.code.instructions), self.code.slot_count
        yield
        freed = [slot for slot in self.code.freed_since(start) if slot < first_new_slot]
        if freed:
            self.code.jump(end)
        self.code.place(skip)
        for slot in freed:
            self.code.release(slot)
        self.code.place(end)

    def _rejoin(self, end: Label, start: int) -> None:
        """Free what the paths since `start` would have, whichever of them ran."""
        self.code.place(end)
        for slot in self.code.freed_since(start):
            self.code.release(slot)

    def _test(self, guard: Guard, otherwise: Label) -> None:
        code = self.code
        for condition in sorted(guard, key=_stable_key):
            if isinstance(condition, Operation):
                code.jump(otherwise, "JumpUnless", self._flag(condition))
                continue
            flag, choice = self._flag(condition.selector), condition.choice
            if condition.selector.dtype is dtypes.bool_:
                code.jump(otherwise, "JumpUnless" if choice else "JumpIf", flag)
            elif choice < condition.choices - 1:
                code.jump(
                    otherwise, "UnlessEqual_i32", flag, code.constant(np.array(choice, np.int32))
                )
            else:  # the last output takes every index that names no other
                for other in range(choice):
                    code.jump(
                        otherwise,
                        "UnlessNotEqual_i32",
                        flag,
                        code.constant(np.array(other, np.int32)),
                    )

    def _flag(self, subject: Operation | Tensor) -> Slot:
        if subject not in self.flags:
            dtype = subject.dtype if isinstance(subject, Tensor) else dtypes.bool_
            self.flags[subject] = self.code.new_slot(Known(dtype, SCALAR))
        return self.flags[subject]

    def _set_flag(self, op: Operation, value: Any) -> None:
        self.code.copy(self._flag(op), self.code.constant(value))
