"""Which of a loaded model's initializers may run again, when it is saved with its present state."""

from __future__ import annotations

from collections.abc import Collection, Hashable

from graphrt.formats.models import Model
from graphrt.formats.saved_model.savers import ASSET
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.ir.subgraph import all_operations
from graphrt.ir.traits import TABLE, VARIABLE
from graphrt.ir.walk import ancestors
from graphrt.runtime.state import keys_of_state

Steps = dict[Operation, set[Hashable]]  # each with the keys of the state that it touches


def repeatable_steps(model: Model, stored: Collection[Hashable] = ()) -> Steps:
    """Those that fill unchanging tables, or hand on the paths of assets.

    The others would undo what has happened since. So would any that touches the keys in `stored`.
    """
    groups = ancestors(model.initializers, lambda op: op.control_inputs * (op.type == "NoOp"))
    steps = {op: keys_of_state([op]) for op in model.graph if op in groups and op.type != "NoOp"}
    paths = {op.inputs[0].known.resource for op in steps if _sets_path(op)}
    changing = {
        op.declared.key  # type: ignore[attr-defined]
        for op in all_operations(model.graph)
        if op.traits.creates == VARIABLE or (op.traits.creates == TABLE and op.traits.is_mutable)
    }
    changing = changing - paths | {*stored}
    while dropped := [op for op, keys in steps.items() if keys & changing]:
        for op in dropped:
            changing |= steps.pop(op) - paths
    return steps


def _sets_path(op: Operation) -> bool:
    is_of_string = op.traits.family == "Assign" and op.inputs[-1].dtype is dtypes.string
    return is_of_string and any(ASSET in source.attrs for source in ancestors([op]))


def steps_for(steps: Steps, keys: Collection[Hashable]) -> Steps:
    """Those that set up the state under `keys`, and what that is made from."""
    chosen: Steps = {}
    wanted = set(keys)
    while more := {op: k for op, k in steps.items() if op not in chosen and k & wanted}:
        chosen |= more
        wanted.update(*more.values())
    return chosen
