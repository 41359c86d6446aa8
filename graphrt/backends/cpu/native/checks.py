"""The native action for an assertion that holds."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native
from graphrt.ir.graph import Operation
from graphrt.kernels.core import actions


@native("Assert")
def _assert(op: Operation) -> actions.Action:
    return actions.Assert()
