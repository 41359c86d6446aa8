"""Chooses the instruction for an ordinary node: scalar, native, or its reference."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt._kernels import CODES, call_in_standard_mode
from graphrt.backends.cpu.selection import Native, Reference, select_kernel
from graphrt.backends.cpu.strings import with_string_shortcut
from graphrt.ir.context import Context
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.nodes import Operation, Tensor
from graphrt.kernels.core.actions import Action
from graphrt.runtime.plan.code import SCALAR_FIELDS, Code, Node, Slot, Step, is_scalar

_SCALAR_NAMES = {"AddV2": "Add", "RealDiv": "Div", "TruncateDiv": "Div", "SelectV2": "Select"}

# References run with subnormals flushed. If an older NumPy first describes a type then, it warns,
# and tells the whole process ever after that the smallest subnormal is 0.
np.finfo(np.float32)
np.finfo(np.float64)


def add_instruction(
    code: Code,
    op: Operation,
    context: Context,
    operands: Sequence[Slot | None],
    outputs: Sequence[Slot],
    dying: set[Slot],
) -> None:
    """Add the step that computes `op` into `outputs`. It may take over the slots in `dying`."""
    may_be_native = os.environ.get("GRAPHRT_REFERENCE", "0") in ("", "0")
    scalar_code = _scalar_code(op) if may_be_native else None
    native = select_kernel(op, context) if may_be_native and scalar_code is None else None
    read = native.inputs if native else op.inputs
    if read is not op.inputs:
        held = dict(zip(op.inputs, operands, strict=True))
        operands = [held[tensor] for tensor in read]
    inputs = [code.slot_or_constant(*pair) for pair in zip(operands, read, strict=True)]
    if scalar_code is not None:
        fields = [*inputs[1:], inputs[0]] if scalar_code.startswith("Select") else inputs
        step = Step(scalar_code, outputs[0], *fields)
    else:
        step = Step(_step_code(native))
    step.label, step.nodes = describe(op)
    reference = _reference(op, read, context)
    if op.is_pure and _is_built_in(op):  # as kernels do; all else keeps the program's own mode
        reference = functools.partial(call_in_standard_mode, True, reference)
    node = Node(
        native.kernel if native else None,
        with_string_shortcut(op, native, reference) if may_be_native else reference,
        inputs,
        outputs,
        [tensor.dtype for tensor in op.outputs],
        dying=_bits([slot in dying and inputs.count(slot) == 1 for slot in inputs[:64]]),
        constant_inputs=_bits([slot in code.constant_slots for slot in inputs[:63]]),
    )
    code.add(step, node)
    if op.is_pure and _is_built_in(op) and not any(t.dtype.is_handle for t in op.outputs):
        code.borrowing_nodes.add(step.node)


def _step_code(native: Native | None) -> str:
    if native is None:
        return "Reference"
    return "Action" if isinstance(native.kernel, Action) else "Kernel"


def _scalar_code(op: Operation) -> str | None:
    if not op.inputs or len(op.outputs) != 1:
        return None
    if not all(is_scalar(tensor.known) for tensor in (*op.inputs, *op.outputs)):
        return None
    if op.type == "TruncateDiv" and not op.outputs[0].dtype.is_integer:
        return None  # only of integers does Div drop the fraction
    name = _SCALAR_NAMES.get(op.type, op.type)
    if name == "Cast":
        if op.attrs["Truncate"]:
            return None
        name = f"Cast_{SCALAR_FIELDS[op.outputs[0].dtype]}"
    name = f"{name}_{SCALAR_FIELDS[op.inputs[-1].dtype]}"
    return name if name in CODES and _is_built_in(op) else None


def _is_built_in(op: Operation) -> bool:
    return op.declared.__module__.startswith("graphrt.")


def _reference(op: Operation, read: Sequence[Tensor], context: Context) -> Reference:
    """Evaluates `op` from the values of `read`; its other inputs are constants."""
    if read is op.inputs:
        return lambda values: evaluate_op(op, values, context)

    def evaluate(values: list[Any]) -> list[Any]:
        given = dict(zip(read, values, strict=True))
        given |= {tensor: tensor.known.value for tensor in op.inputs if tensor not in given}
        return evaluate_op(op, [given[tensor] for tensor in op.inputs], context)

    return evaluate


def describe(op: Operation) -> tuple[str, tuple[str, ...]]:
    """A label for the step, and the names of the user's nodes that it computes."""
    if op.type != "_Fused":
        return op.type, (op.name,)
    members = [m for m in op.functions[0].graph if m.type not in ("Placeholder", "Const")]
    types = [member.type for member in members]
    listed = "+".join(types[:5]) + f"+{len(types) - 5} more" * (len(types) > 5)
    return f"{op.attrs['kind']}({listed})", tuple(member.name for member in members)


def _bits(flags: list[bool]) -> int:
    return sum(flag << position for position, flag in enumerate(flags))
