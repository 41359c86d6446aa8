"""Native kernels for factorizations, systems of equations and diagonals."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels.core.base import Kernel

# The factories import the kernels, since a search for any later family passes through here.


@native("Cholesky", "Lu", "MatrixDeterminant", "LogMatrixDeterminant")
@native("MatrixInverse", "MatrixSolve", "MatrixTriangularSolve")
def _solver(op: Operation) -> Kernel | None:
    from graphrt.kernels.linalg.systems import Solver

    if op.attrs["T"] not in (dtypes.float32, dtypes.float64):
        return None
    index_bytes = op.outputs[-1].dtype.numpy.itemsize
    return Solver(op.type, op.attrs.get("adjoint", False), op.attrs.get("lower", True), index_bytes)


@native("MatrixBandPart")
def _band_part(op: Operation) -> Kernel:
    from graphrt.kernels.linalg.diagonals import BandPart

    return BandPart()


@native(*(f"Matrix{kind}{v}" for kind in ("Diag", "SetDiag", "DiagPart") for v in ("", "V2", "V3")))
def _diagonals(op: Operation) -> Kernel:
    from graphrt.kernels.linalg.diagonals import Diag, DiagPart, SetDiag

    kernel = SetDiag if "Set" in op.type else DiagPart if "Part" in op.type else Diag
    above, below = op.attrs.get("align", "LEFT_LEFT").split("_")
    return kernel(above == "RIGHT", below == "RIGHT")
