"""Native steps for lookup tables. Their module is imported only for a node that needs it."""

from __future__ import annotations

from graphrt.backends.cpu.selection import Native, native, native_with_state
from graphrt.errors import Error
from graphrt.ir.context import Context
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Operation
from graphrt.kernels.core.actions import Action
from graphrt.kernels.core.base import Kernel


def _both_forms(*op_types: str) -> list[str]:
    return [op_type + version for op_type in op_types for version in ("", "V2")]


@native_with_state(
    *_both_forms(
        "HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable"
    ),
)
def _handle(op: Operation, context: Context) -> Native | None:
    from graphrt.kernels.stateful import tables

    if any(tensor.known.constant is None for tensor in op.inputs):
        return None
    try:
        (table,) = evaluate_op(op, [tensor.known.value for tensor in op.inputs], context)
    except Error:  # which is for a run that reaches the node to raise
        return None
    return Native(tables.Handle(table, op.outputs[0].dtype.number), ())


@native(*_both_forms("LookupTableFind", "LookupTableInsert", "LookupTableSize"))
def _use(op: Operation) -> Kernel | Action:
    from graphrt.kernels.stateful import tables

    if op.type.startswith("LookupTableFind"):
        return tables.Find()
    return tables.Size() if op.outputs else tables.Insert()
