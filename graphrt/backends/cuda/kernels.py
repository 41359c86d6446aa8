"""Chooses each node's GPU form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection

from graphrt.backends.cuda import elementwise, formulas, reductions, references, windows
from graphrt.backends.cuda.device import CupyDevice
from graphrt.backends.interface import DeviceKernel
from graphrt.ir.nodes import Operation

# In order of preference. Each gives None for a node that it does not serve.
_MAKERS: list[Callable[[CupyDevice, Operation], DeviceKernel | None]] = [
    elementwise.kernel_for,
    reductions.kernel_for,
    windows.kernel_for,
    references.kernel_for,
]


class Gpu(CupyDevice):
    def fuses(self, kind: str, ops: Collection[Operation]) -> bool:
        return can_fuse(self, kind, ops)

    def kernel(self, op: Operation) -> DeviceKernel | None:
        kernel = kernel_for(self, op)
        return kernel and kernel._replace(run=functools.partial(self._in_use, kernel.run))


def kernel_for(gpu: CupyDevice, op: Operation) -> DeviceKernel | None:
    if op.type == "_Fused":
        members = elementwise.members_of(op)
        return (
            elementwise.fused_kernel(gpu, op) if can_fuse(gpu, op.attrs["kind"], members) else None
        )
    if not op.declared.__module__.startswith("graphrt."):
        return None
    return next(filter(None, (make(gpu, op) for make in _MAKERS)), None)


def can_fuse(gpu: CupyDevice, kind: str, ops: Collection[Operation]) -> bool:
    return kind == "elementwise" and all(
        all(gpu.holds(tensor.dtype) for tensor in (*op.inputs, *op.outputs))
        and (formulas.formula_of(op) or references.is_movement(op))
        for op in ops
    )
