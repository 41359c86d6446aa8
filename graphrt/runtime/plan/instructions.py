"""Chooses the instruction for an ordinary node, by its place and by whether it is all scalars."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from graphrt._kernels import CODES
from graphrt.backends.cpu.selection import are_kernels_allowed
from graphrt.backends.cpu.target import CPU
from graphrt.ir.graph import Operation, Tensor
from graphrt.lowering.lower import lower
from graphrt.lowering.target import Target
from graphrt.records import NamedTuple
from graphrt.runtime.plan.assembler import is_scalar
from graphrt.runtime.plan.code import HOST, SCALAR_FIELDS, Instruction, Slot, positions_of

_SCALAR_NAMES = {"AddV2": "Add", "RealDiv": "Div", "TruncateDiv": "Div", "SelectV2": "Select"}


class Places(NamedTuple):
    """A placement, with devices by name. What it does not list is on the host."""

    tensors: Mapping[Tensor, str] = {}
    ops: Mapping[Operation, str] = {}
    copies: Mapping[Operation, tuple[str, str]] = {}  # Identity nodes, with source and target
    measures: Collection[Operation] = ()  # the nodes that read the shape of a device's tensor
    targets: Mapping[str, Target] = {}  # of the devices whose kernels read primitives
    default: str = HOST
    fallbacks: Collection[Operation] = ()  # meant for a device that has no form of them


def instruction_for(
    op: Operation,
    inputs: tuple[Slot, ...],
    outputs: tuple[Slot, ...],
    dying: set[Slot],
    places: Places,
) -> Instruction:
    """It may take over the slots in `dying`."""
    dtypes = tuple(tensor.dtype for tensor in op.outputs)
    if op in places.copies:
        (source, device), tensor = places.copies[op], op.inputs[0]
        return Instruction(
            "Copy", inputs, outputs, dtypes, _origin(tensor), tensor, device=device, source=source
        )
    if op in places.measures:
        return Instruction("Measure", inputs, outputs, dtypes, op)
    device = places.ops.get(op, HOST)
    if not device and (opcode := _scalar_opcode(op)):
        return Instruction(opcode, inputs, outputs, dtypes, op)
    lowered = lower(op, places.targets.get(device, CPU))
    primitive, reads = (lowered[0], positions_of(lowered[1], op)) if lowered else (None, ())
    taken = tuple(sorted(dying))
    return Instruction(
        "Compute", inputs, outputs, dtypes, op, None, primitive, reads, taken, device
    )


def is_built_in(op: Operation) -> bool:
    return op.definition is not None and op.definition.is_built_in


def _scalar_opcode(op: Operation) -> str | None:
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
    return name if name in CODES and is_built_in(op) and are_kernels_allowed() else None


def _origin(tensor: Tensor) -> Operation:
    """The user's node that makes `tensor`."""
    op = tensor.op
    return op.functions[0].outputs[tensor.index].op if op.type == "_Fused" else op
