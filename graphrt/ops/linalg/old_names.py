"""Ops on matrices under the names that they had before TensorFlow 1.0."""

from __future__ import annotations

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.declare import one_of, op
from graphrt.ir.decomposing import Decomposed
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ops.linalg.decompositions import cholesky_gradient

_REAL = one_of(dtypes.float32, dtypes.float64)
_ANY_FLOAT = one_of(dtypes.float32, dtypes.float64, dtypes.COMPLEX)


@op("CholeskyGrad", "l: T, grad: T", "output: T")
@op("BatchCholeskyGrad", "l: T, grad: T", "output: T")
class CholeskyGrad(Decomposed):
    """The gradient of Cholesky's input, from its factor and that one's gradient."""

    differentiable = False

    T: DType = _REAL

    def decompose(self, factor: Tensor, grad: Tensor) -> Tensor:
        factor.shape.merge(grad.shape, "shapes of the factor and its gradient")
        return cholesky_gradient(*(ops.MatrixBandPart(x, -1, 0) for x in (factor, grad)))


@op("SelfAdjointEig", "input: T", "output: T")
@op("BatchSelfAdjointEig", "input: T", "output: T")
class SelfAdjointEig(Decomposed):
    """A row of the eigenvalues of a self-adjoint matrix, each above its eigenvector."""

    differentiable = False

    T: DType = _REAL

    def decompose(self, matrices: Tensor) -> Tensor:
        values, vectors = ops.SelfAdjointEigV2(matrices)
        return ops.ConcatV2([values[..., None, :], vectors], -2)


def _declare(name: str, inputs: str, outputs: str, dtype: object = None, **flags: bool) -> None:
    def decompose(self: Decomposed, *tensors: Tensor) -> object:
        return getattr(ops, name)(*tensors, **{flag: getattr(self, flag) for flag in flags})

    members = {
        "__doc__": f"{name}.",
        "__module__": __name__,
        "__annotations__": {**dict.fromkeys(flags, "bool"), "T": "DType"},
        "differentiable": False,
        "decompose": decompose,
        "T": dtype,
    }
    op(f"Batch{name}", inputs, outputs)(type(name, (Decomposed,), members | flags))


_IN, _SYSTEM, _OUT = "input: T", "matrix: T, rhs: T", "output: T"
_declare("Cholesky", _IN, _OUT, _REAL)
_declare("MatrixBandPart", "input: T, num_lower: int64, num_upper: int64", "band: T")
_declare("MatrixDeterminant", _IN, _OUT, _ANY_FLOAT)
_declare("MatrixDiag", "diagonal: T", _OUT)
_declare("MatrixDiagPart", _IN, "diagonal: T")
_declare("MatrixInverse", _IN, _OUT, _REAL, adjoint=False)
_declare("MatrixSetDiag", "input: T, diagonal: T", _OUT)
_declare("MatrixSolve", _SYSTEM, _OUT, _REAL, adjoint=False)
_declare("MatrixSolveLs", f"{_SYSTEM}, l2_regularizer: float64", _OUT, _REAL, fast=True)
_declare("MatrixTriangularSolve", _SYSTEM, _OUT, _REAL, lower=True, adjoint=False)
_declare("SelfAdjointEigV2", _IN, "e: T, v: T", _REAL, compute_v=True)
_declare("Svd", _IN, "s: T, u: T, v: T", _ANY_FLOAT, compute_uv=True, full_matrices=False)
