"""Removes checks and printing."""

from __future__ import annotations

from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item

_ACTIONS = frozenset({"Assert", "PrintV2"})
_FORWARDS = frozenset(
    {"CheckNumerics", "CheckNumericsV2", "DebugIdentity", "DebugIdentityV2", "Print"}
)


class StripDebug(Pass):
    """Removes Assert, CheckNumerics and Print nodes, so bad values pass unnoticed."""

    name = "strip_debug"
    exact = False

    def run(self, item: Item) -> bool:
        changed = False
        for op in item.graph:
            if op.type in _ACTIONS:
                item.replace(op, item.graph.add("NoOp"))
            elif op.type in _FORWARDS and op.inputs and op.outputs:
                value = op.inputs[0]  # read through an Identity, in case it is a reference
                item.replace(op, item.graph.add("Identity", [value], {"T": value.dtype}))
            else:
                continue
            changed = True
        return changed
