"""Writes While, If, Case and calls in line, with jumps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from graphrt._kernels import CODES
from graphrt.ir import dtypes
from graphrt.ir.evaluate import apply_shape_rule
from graphrt.ir.graph import Function, Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR
from graphrt.ir.traits import CALL, CASE, IF, WHILE
from graphrt.runtime.plan.assembler import Assembler, Label, scalar_selector
from graphrt.runtime.plan.bodies import write_nodes
from graphrt.runtime.plan.code import Slot
from graphrt.runtime.plan.writer import Body, Compound, Writer

Operands = list[Slot | None]
STOPS_WHEN_OUTDATED = "_stops_when_outdated"  # an attribute of a While: see loop_versions.py


def _write_call(body: Body, op: Operation, operands: Operands, dying: set[Slot]) -> list[Slot]:
    outputs = _new_outputs(body, op)
    arguments = _arguments(body, op.inputs, operands, op.functions)
    _call_into(body.writer, outputs, op.functions[0], arguments, dying)
    return outputs


def _write_if(body: Body, op: Operation, operands: Operands, dying: set[Slot]) -> list[Slot]:
    code, writer = body.code, body.writer
    outputs = _new_outputs(body, op)
    branches = [op.graph.functions[op.attrs[f"{which}_branch"].name] for which in ("then", "else")]
    arguments = _arguments(body, op.inputs[1:], operands[1:], branches)
    otherwise, end = Label(), Label()
    condition = code.slot_or_constant(operands[0], op.inputs[0])
    is_last_read = condition in dying and condition not in arguments
    _jump_unless(code, otherwise, condition, op, op.inputs[0], is_last_read)
    _call_into(writer, outputs, branches[0], arguments, dying)
    code.jump(end)
    code.place(otherwise)
    _call_into(writer, outputs, branches[1], arguments, dying)
    code.place(end)
    return outputs


def _write_case(body: Body, op: Operation, operands: Operands, dying: set[Slot]) -> list[Slot]:
    code = body.code
    outputs = _new_outputs(body, op)
    branches = [op.graph.functions[ref.name] for ref in op.attrs["branches"]]
    arguments = _arguments(body, op.inputs[1:], operands[1:], branches)
    index = scalar_selector(
        code, code.slot_or_constant(operands[0], op.inputs[0]), op, op.inputs[0]
    )
    end = Label()
    for position, branch in enumerate(branches[:-1]):
        following = Label()
        code.jump(following, "UnlessEqual_i32", index, code.constant(np.array(position, np.int32)))
        _call_into(body.writer, outputs, branch, arguments, dying)
        code.jump(end)
        code.place(following)
    _call_into(body.writer, outputs, branches[-1], arguments, dying)
    code.place(end)
    return outputs


def _write_while(body: Body, op: Operation, operands: Operands, dying: set[Slot]) -> list[Slot]:
    code, writer = body.code, body.writer
    state = _new_outputs(body, op)
    cond, step = (op.graph.functions[op.attrs[name].name] for name in ("cond", "body"))
    arguments = _arguments(body, op.inputs, operands, [cond, step])
    invariant = set(step.passed_through())
    changing = [i for i in range(len(state)) if i not in invariant]
    reads = Counter(operands)
    for i in changing:
        source = code.slot_or_constant(operands[i], op.inputs[i])
        code.copy(state[i], source, take=source in dying and reads[source] == 1)
        arguments[i] = state[i]
        writer.pending[state[i]] = 1  # so that the condition leaves it alone

    top, end = Label(), Label()
    code.place(top)
    if op.attrs.get(STOPS_WHEN_OUTDATED):
        is_outdated = code.new_slot(Known(dtypes.bool_, SCALAR))
        writer.check_folded_variables(is_outdated, op)
        code.jump(end, "JumpIf", is_outdated, op=op)
    (holds,) = _call(writer, cond, arguments, set(), cond.outputs)
    _jump_unless(code, end, holds, op, cond.outputs[0], is_last_read=writer.pending[holds] == 1)
    writer.consume(holds)
    targets = [state[i] for i in changing]
    for slot in targets:
        writer.pending[slot] = 0
    results = _call(writer, step, arguments, set(targets), [step.outputs[i] for i in changing])
    _assign_together(writer, targets, results)
    code.jump(top)
    code.place(end)
    if writer.pending[holds] == 0 and holds not in targets:
        code.release(holds)
    for i in invariant:
        if operands[i] is not None or op.outputs[i].known.constant is None:
            state[i] = code.slot_or_constant(operands[i], op.inputs[i])
    return state


def _assign_together(writer: Writer, targets: list[Slot], sources: list[Slot]) -> None:
    """`targets = sources`, where some sources may be other targets."""
    code, overwritten = writer.code, set(targets)
    for position, source in enumerate(sources):
        if source in overwritten:
            dtype = code.scalars.get(source)
            sources[position] = spare = code.new_slot(Known(dtype, SCALAR) if dtype else None)
            writer.transfer(spare, source)
            writer.pending[spare] = 1
    for target, source in zip(targets, sources, strict=True):
        writer.transfer(target, source)


def _new_outputs(body: Body, op: Operation) -> list[Slot]:
    apply_shape_rule(op, [tensor.known for tensor in op.inputs])  # the functions must fit the node
    return [body.code.new_slot(tensor.known) for tensor in op.outputs]


def _arguments(
    body: Body, inputs: Sequence[Tensor], operands: Operands, functions: Sequence[Function]
) -> Operands:
    """A constant needs a slot only if some function does not know it as one."""
    return [
        body.code.slot_or_constant(slot, tensor)
        if any(function.inputs[i].known.constant is None for function in functions)
        else slot
        for i, (tensor, slot) in enumerate(zip(inputs, operands, strict=True))
    ]


def _call(
    writer: Writer, function: Function, arguments: Operands, owned: set[Slot], wanted: list[Tensor]
) -> list[Slot]:
    given = dict(zip(function.inputs, arguments, strict=True))
    return write_nodes(writer, function.roots(), given, wanted, owned)


def _call_into(
    writer: Writer, outputs: list[Slot], function: Function, arguments: Operands, dying: set[Slot]
) -> None:
    """Write a call that owns the arguments in `dying`, and leave their counts as they were."""
    saved = {slot: writer.pending[slot] for slot in dying}
    for slot in dying:
        writer.pending[slot] = 0
    results = _call(writer, function, arguments, dying, function.outputs)
    for output, result in zip(outputs, results, strict=True):
        writer.transfer(output, result)
    for slot, count in saved.items():
        writer.pending[slot] = count


def _jump_unless(
    code: Assembler,
    label: Label,
    condition: Slot,
    op: Operation,
    tensor: Tensor,
    is_last_read: bool,
) -> None:
    from graphrt.ops.control.control_flow import needs_scalar

    if needs_scalar(op, tensor.dtype):
        condition = scalar_selector(code, condition, op, tensor)
    if code.scalars.get(condition) is not dtypes.bool_:
        condition = code.convert("Truth", condition, Known(dtypes.bool_, SCALAR), op, tensor)
    last = code.last()
    fused = f"Unless{last.opcode}" if last and last.outputs == (condition,) else ""
    if last and last.op and is_last_read and fused in CODES:
        code.instructions.pop()
        code.jump(label, fused, *last.inputs, op=op, tensor=last.op.outputs[0])
    else:
        code.jump(label, "JumpUnless", condition, op=op)


COMPOUND: dict[str, Compound] = {
    WHILE: _write_while,
    IF: _write_if,
    CASE: _write_case,
    CALL: _write_call,
}
