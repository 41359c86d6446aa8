"""Removes checks and printing."""

from __future__ import annotations

from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item

_WATCHES = ("DebugIdentity", "DebugIdentityV2")  # these graphrt can remove, but not run


class StripDebug(Pass):
    """Removes Assert, CheckNumerics and Print nodes, so bad values pass unnoticed."""

    name = "strip_debug"
    exact = False

    def run(self, item: Item) -> bool:
        changed = False
        for op in item.graph:
            if not (op.traits.debugging or (op.type in _WATCHES and op.outputs)):
                continue
            if not op.outputs:
                item.replace(op, item.graph.add("NoOp"))
            elif op.inputs:
                value = op.inputs[0]  # read through an Identity, in case it is a reference
                item.replace(op, item.graph.add("Identity", [value], {"T": value.dtype}))
            changed |= op not in item.graph
        return changed
