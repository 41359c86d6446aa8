"""Native optimizer steps, and reads and writes of a variable's rows."""

from __future__ import annotations

from typing import Any

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels.core.actions import Action
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.stateful import updates

_FORMS = ("", "Resource")
_RULES = {
    f"{form}{rows}Apply{name}": rule
    for name, rule in updates.RULES.items()
    for form in _FORMS
    for rows in ("", "Sparse")
    if (form or name != "KerasMomentum") and not (rows and name in ("Adam", "GradientDescent"))
}
_SIGNS = {
    f"{form}Scatter{name}": sign
    for name, sign in {"Update": 0, "Add": 1, "Sub": -1}.items()
    for form in _FORMS
}


@native(*_RULES)
def _optimizer_step(op: Operation) -> Kernel | None:
    if op.attrs["T"] is not dtypes.float32:
        return None
    declared: Any = op.declared
    count, names = declared.variable_count, declared.argument_names
    grad_input = count + names.index("grad" if "grad" in names else "delta")
    option = op.attrs.get("use_nesterov") or op.attrs.get("update_slots", False)
    return updates.OptimizerStep(_RULES[op.type], count, grad_input, option, "indices" in names)


@native("ResourceGather")
def _gather(op: Operation) -> Action | None:
    return None if op.attrs["batch_dims"] else updates.GatherRows(op.attrs["dtype"].number)


@native(*_SIGNS)
def _scatter(op: Operation) -> Action | None:
    dtype, sign = op.inputs[2].dtype, _SIGNS[op.type]
    if sign and dtype is not dtypes.float32:
        return None
    return updates.ScatterRows(dtype.number, sign, bool(op.outputs))
