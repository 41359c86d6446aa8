"""Native kernels for the ops that make up a sparse embedding lookup."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.reducing import sparse


@native("SparseReshape")
def _reshape(op: Operation) -> Kernel:
    return sparse.SparseReshape()


@native("SparseFillEmptyRows")
def _fill_empty_rows(op: Operation) -> Kernel:
    return sparse.SparseFillEmptyRows()


@native("Bincount")
def _bincount(op: Operation) -> Kernel | None:
    return sparse.Bincount() if op.attrs["T"] in dtypes.INDEX else None
