"""Native kernels for running totals."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels.core.base import Kernel

_OPERATIONS = {"Cumsum": "sum", "Cumprod": "prod", "CumulativeLogsumexp": "logsumexp"}


@native(*_OPERATIONS)
def _scan(op: Operation) -> Kernel | None:
    from graphrt.kernels.reducing.scans import Scan

    dtype = op.inputs[0].dtype
    if dtype not in (*dtypes.FLOAT, *dtypes.INDEX):
        return None
    return Scan(_OPERATIONS[op.type], dtype, op.attrs["exclusive"], op.attrs["reverse"])
