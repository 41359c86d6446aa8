"""Gradient cases of elementwise ops, reductions, products, linear algebra and transforms."""

import itertools

import numpy as np

from graphrt import ops
from tests.autodiff.gradient_cases import between, case, complex_, followed_by, positive, real

FLAGS = list(itertools.product((False, True), repeat=2))

for name in [
    "Neg",
    "Square",
    "Reciprocal",
    "Inv",
    "Exp",
    "Expm1",
    "Sin",
    "Cos",
    "Sinh",
    "Cosh",
    "Tanh",
    "Sigmoid",
    "Asinh",
    "Atan",
]:
    case(name, real(2, 3))
    case(name, complex_(3))
for name in ["Sqrt", "Rsqrt", "Log", "Log1p"]:
    case(name, positive(2, 3))
    case(name, complex_(3))
for name in ["Tan", "Asin", "Acos", "Atanh", "Erfinv"]:
    case(name, between(-0.8, 0.8, 2, 3))
for name in [
    "Abs",
    "Sign",
    "Erf",
    "Erfc",
    "Relu",
    "Elu",
    "Selu",
    "Softplus",
    "Softsign",
    "LeakyRelu",
]:
    case(name, real(2, 3))
for name in ["BesselI0", "BesselI1", "BesselI0e", "BesselI1e"]:
    case(name, real(2, 3))
case("Relu6", real(8) * 5)
case("Acosh", between(1.2, 3, 4))
case("Ndtri", between(0.1, 0.9, 4))
case("Lgamma", positive(4))
case("Digamma", positive(4))
for name, first in ("Polygamma", 2.0), ("Zeta", 2.5), ("Igamma", 1.5), ("Igammac", 1.5):
    case(name, positive(4), build=lambda f, x, first=first: f(first, x))
case("Betainc", between(0.1, 0.9, 4), build=lambda f, x: f(1.5, 2.5, x))

for name in [
    "Relu",
    "Relu6",
    "Elu",
    "Selu",
    "Softplus",
    "Softsign",
    "LeakyRelu",
    "Sigmoid",
    "Tanh",
]:
    case(f"{name}Grad", real(2, 3), real(2, 3))
for name in ["Sqrt", "Rsqrt", "Reciprocal", "Inv"]:
    case(f"{name}Grad", real(2, 3), real(2, 3))
    case(f"{name}Grad", complex_(3), complex_(3))

BROADCASTS = [((2, 3), (2, 3)), ((2, 1, 3), (4, 1)), ((), (3,)), ((1, 3), (2, 3)), ((0, 3), (3,))]
for name, (a, b) in itertools.product(("AddV2", "Mul", "Maximum"), BROADCASTS):
    case(name, real(*a), real(*b))
for name in [
    "Add",
    "Sub",
    "Div",
    "RealDiv",
    "DivNoNan",
    "MulNoNan",
    "Xdivy",
    "Minimum",
    "SquaredDifference",
    "Atan2",
]:
    case(name, real(2, 3), real(3))
for name in ["Sub", "Mul", "RealDiv", "Pow"]:
    case(name, complex_(2, 3), complex_(3))
for name in ["FloorMod", "Mod", "TruncateMod"]:
    case(name, real(2, 3) * 3, real(3))
for name in ["Xlogy", "Xlog1py"]:
    case(name, real(2, 3), positive(3))
case("Pow", positive(2, 3), real(3))
case("Pow", real(2, 3), build=followed_by(3.0))
case("Mul", real(2, 3), build=lambda f, x: f(x, x))
case("NextAfter", real(3), build=followed_by(np.zeros((2, 3))))

MASK = np.array([[True, False, True], [False, False, True]])
case("Select", real(2, 3), real(2, 3), build=lambda f, t, e: f(MASK, t, e))
case("Select", real(2, 3), real(2, 3), build=lambda f, t, e: f(MASK[:, 0], t, e))
case("SelectV2", real(3), real(2, 1), build=lambda f, t, e: f(MASK, t, e))
case("ClipByValue", real(3, 4), np.array(-0.7), np.array(0.9))
case("ClipByValue", real(3, 4), -positive(3, 4), positive(3, 4))

case("Cast", real(3), DstT="complex128")
case("Cast", complex_(3), DstT="float64")
case("Complex", real(2, 3), real(3), Tout="complex128")
case("Conj", complex_(3))
for name in ["Real", "Imag", "Angle", "ComplexAbs"]:
    case(name, complex_(3), Tout="float64")

case("AddN", real(3), real(3), build=lambda f, a, b: f([a, b, a]))
case("AccumulateNV2", real(3), real(3), build=lambda f, a, b: f([a, b], shape=[3]))
case("BiasAddV1", real(2, 3), real(3))
for layout in "NHWC", "NCHW":
    case("BiasAdd", real(2, 3, 2, 3), real(3), data_format=layout)
    case("BiasAddGrad", real(2, 3, 2, 4), data_format=layout)

for name in ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"]:
    for axes, keeps in (1, False), ([-1, 0], False), ([0, 1, 2], False), ([2], True), ([], False):
        case(name, real(2, 3, 2), build=followed_by(axes), keep_dims=keeps)
case("Sum", real(2, 3), build=followed_by(0))
case("Mean", real(0, 3), build=followed_by(1))
case("Prod", np.array([[0.0, 2, 3], [0, 0, 4]]), build=followed_by(1), second_order=False)
case("Prod", complex_(2, 3), build=followed_by([0, 1]))
case("L2Loss", real(2, 3))
for name in ["Cumsum", "Cumprod", "CumulativeLogsumexp"]:
    for exclusive, reverse in FLAGS:
        finite = slice(None, -1) if reverse else slice(1, None)
        case(
            name,
            real(2, 4),
            build=lambda f, x, s=finite: f(x, -1)[:, s],
            exclusive=exclusive,
            reverse=reverse,
        )
case("Cumprod", np.array([[2.0, 0, 3, 0, 5]]), build=followed_by(1), second_order=False)

for flip_a, flip_b in FLAGS:
    a, b = (2, 3)[:: 1 - 2 * flip_a], (3, 4)[:: 1 - 2 * flip_b]
    case("MatMul", real(*a), real(*b), transpose_a=flip_a, transpose_b=flip_b)
    case("MatMul", complex_(*a), complex_(*b), transpose_a=flip_a, transpose_b=flip_b)
    case("BatchMatMulV2", complex_(2, 1, *a), complex_(3, *b), adj_x=flip_a, adj_y=flip_b)
    case("BatchMatMulV2", real(2, *a), real(*b), adj_x=flip_a, adj_y=flip_b)
case("BatchMatMul", real(2, 2, 3), real(2, 3, 2))
case("BatchMatMulV3", real(2, 3), complex_(2, 3, 2), Tout="complex128")
for equation, *shapes in [
    ("ij,jk->ik", (2, 3), (3, 4)),
    ("...ij,...jk->...ik", (2, 1, 2, 3), (3, 3, 2)),
    ("...ij,jk->...ki", (2, 2, 3), (3, 2)),
    ("i...j,a...->...i", (2, 1, 3), (2, 2, 3)),
    ("...i,...i->", (3,), (3,)),
    ("abc,cd->a", (2, 3, 2), (2, 3)),
    ("iij->j", (3, 3, 2)),
    ("i->ii", (3,)),
    ("i...j->...", (2, 3, 2)),
]:
    arrays = [real(*shape) for shape in shapes]
    case("Einsum", *arrays, build=lambda f, *xs: f(list(xs)), equation=equation)
case("Einsum", complex_(3), complex_(3), build=lambda f, *xs: f(list(xs)), equation="i,j->ij")
case("Cross", real(2, 3), real(2, 3))


def invertible(*batch, make=real):
    return make(*batch, 3, 3) / 2 + 3 * np.eye(3)


def of_gram(apply, x):
    return apply(ops.BatchMatMulV2(x, x, adj_y=True))


def unsigned(apply, x):
    """Vectors are defined only up to a sign, which squares hide."""
    return [ops.Square(y) for y in apply(x)]


for make in real, complex_:
    case("Cholesky", invertible(2, make=make), build=of_gram)
    case("MatrixDeterminant", invertible(2, make=make))
    case("LogMatrixDeterminant", invertible(2), build=lambda f, x: f(x)[1])
    for adjoint in False, True:
        case("MatrixInverse", invertible(2, make=make), adjoint=adjoint)
        case("MatrixSolve", invertible(2, make=make), make(2, 3, 2), adjoint=adjoint)
for lower, adjoint in FLAGS:
    case("MatrixTriangularSolve", invertible(), real(2, 3, 2), lower=lower, adjoint=adjoint)
case("SelfAdjointEigV2", real(2, 3, 3), build=unsigned)
case("SelfAdjointEigV2", real(3, 3), build=lambda f, x: f(x)[0], compute_v=False)
case("Svd", real(2, 4, 3), build=unsigned)
case("Svd", real(2, 3), build=unsigned)
case("Svd", real(3, 2), build=lambda f, x: f(x)[0], compute_uv=False)

for rank, suffix in enumerate(("", "2D", "3D"), 1):
    case(f"FFT{suffix}", complex_(2, 3, 2))
    case(f"IFFT{suffix}", complex_(2, 3, 2))
    for last in 4, 5:
        lengths = followed_by([2, 2, last][-rank:])
        case(f"RFFT{suffix}", real(2, 3, 5), build=lengths, Tcomplex="complex128")
        case(f"IRFFT{suffix}", complex_(2, 3, 4), build=lengths, Treal="float64")


def magnitudes(apply, x):
    return [ops.ComplexAbs(y, Tout="float64") for y in apply(x)]


for name in "Igamma", "Igammac":
    case(name, positive(4), positive(4), second_order=False)
case("Expint", positive(4))
for make in real, complex_:
    case("TridiagonalSolve", make(2, 3, 4) + [[0], [4], [0]], make(2, 4, 2))
    case("Eig", invertible(make=make), build=magnitudes, Tout="complex128", second_order=False)
case("TridiagonalMatMul", real(1, 3), real(1, 3), real(1, 3), real(3, 2))
case("BandedTriangularSolve", positive(2, 4) + 1, real(4, 2))
case(
    "CTCLoss",
    real(5, 2, 4),
    build=lambda apply, x: apply(x, [[0, 0], [0, 1], [1, 0]], [1, 1, 2], [5, 3])[0],
    second_order=False,
)
case("IsotonicRegression", real(2, 6), build=lambda apply, x: apply(x)[0], output_dtype="float64")
case(
    "QuantizeAndDequantizeV4Grad",
    real(2, 3),
    build=lambda apply, grad: apply(grad, np.linspace(-2, 2, 6).reshape(2, 3), -1.0, 1.0)[0],
)
