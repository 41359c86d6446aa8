"""Each elementwise op as terms, in the order of operations that its reference uses."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.nodes import Operation
from graphrt.ir.op_types import BATCH_NORM
from graphrt.lowering.terms import Term, constant, select

FLOATS = (dtypes.float32, dtypes.float64)
INTEGERS = (dtypes.int32, dtypes.int64)
NUMBERS = (*FLOATS, *INTEGERS)
COMPUTED = (*NUMBERS, dtypes.bool_)
NARROW = (dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16)  # these are only cast

# How the shapes of an op's inputs relate.
BROADCAST = "broadcast"
SAME = "same"
BOUNDS = "bounds"  # the others are scalars, or have the shape of the first
CONDITION = "condition"  # the first is a scalar, has the others' shape, or is one for each row
CHANNELS = "channels"  # the others are vectors along the op's `axis` of the first

_SELU_SCALE = 1.0507009873554805
_SELU_SCALE_TIMES_ALPHA = 1.7580993408473768


class Formula(NamedTuple):
    build: Callable[..., Term]  # from the inputs' terms, and the attributes in `attrs` by name
    allowed: tuple[DType, ...]  # for the last input and the first output, or else bool
    shapes: str
    attrs: tuple[str, ...]


FORMULAS: dict[str, Formula] = {}


def formula_of(op: Operation) -> Formula | None:
    """The formula of the node's first output, if its dtypes and attributes have one."""
    formula = FORMULAS.get(op.type)
    if formula is None or not op.inputs or op.inputs[-1].dtype not in formula.allowed:
        return None
    attrs, result = op.attrs, op.outputs[0].dtype
    is_plain = not (attrs.get("is_training") or attrs.get("Truncate"))
    is_plain &= attrs.get("incompatible_shape_error", True)
    return formula if is_plain and result in (*formula.allowed, dtypes.bool_) else None


def _define(
    op_types: str,
    allowed: tuple[DType, ...],
    build: Callable[..., Term] | str,
    shapes: str = BROADCAST,
    attrs: tuple[str, ...] = (),
) -> None:
    """`build` may be the name of the one primitive that the op is."""
    if isinstance(build, str):
        build = functools.partial(_primitive, build)
    for op_type in op_types.split():
        FORMULAS[op_type] = Formula(build, allowed, shapes, attrs)


def _primitive(name: str, first: Term, *others: Term) -> Term:
    return first.apply(name, *others)


def _square(x: Term) -> Term:
    return x.apply("square")


def _divide(x: Term, y: Term) -> Term:
    is_known = y.name == "constant" and y.dtype.is_floating and 1e-30 < abs(y.payload) < 1e30
    if is_known and abs(math.frexp(y.payload)[0]) == 0.5:
        return x * (1 / y.payload)  # exact for a power of two
    return x / y


def _rounded_divide(rounding: str, integer_division: str, x: Term, y: Term) -> Term:
    return _divide(x, y).apply(rounding) if x.dtype.is_floating else x.apply(integer_division, y)


def _power(x: Term, y: Term) -> Term:
    match y.payload if y.name == "constant" else None:
        case 1:
            return x
        case 2:
            return _square(x)
        case 3:
            return _square(x) * x
        case 4:
            return _square(_square(x))
        case 0.5:
            return select(x.equals(-math.inf), math.inf, abs(x.apply("sqrt")))
        case -1 if x.dtype.is_floating:
            return 1 / x
    return x.apply("pow", y)


def _cast(x: Term, DstT: DType) -> Term:
    if x.dtype is DstT:
        return x
    if x.dtype in NARROW or (DstT in NARROW and x.dtype is not dtypes.int32):
        x = Term("to_int32", dtypes.int32, x) if x.dtype in NARROW else _cast(x, dtypes.int32)
        return _cast(x, DstT)
    if DstT is dtypes.bool_:
        return x.test("not_equal", 0)
    if x.dtype is dtypes.bool_:
        return select(x, 1, constant(0, DstT))
    return Term(f"to_{DstT.name}", DstT, x)


def _is_number(x: Term) -> bool:
    return x.name == "constant" and not math.isnan(x.payload)


def _clip(x: Term, low: Term, high: Term) -> Term:
    """Unlike "min" and "max", these ignore a bound of NaN."""
    return x.apply("at_most", high).apply("at_least", low)


def _unless_zero(gradient: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    return lambda y, dy: select(dy.equals(0), 0, gradient(y, dy))


def _selu(x: Term) -> Term:
    return select(x < 0, x.apply("expm1") * _SELU_SCALE_TIMES_ALPHA, x * _SELU_SCALE)


def _selu_grad(grad: Term, y: Term) -> Term:
    return grad * select(y.like(0) <= y, _SELU_SCALE, y + _SELU_SCALE_TIMES_ALPHA)


def _batch_norm(x: Term, scale: Term, offset: Term, mean: Term, var: Term, epsilon: Any) -> Term:
    return (x - mean) * (scale / (var + epsilon).apply("sqrt")) + offset


for _name in "Exp Expm1 Log Log1p Erf Erfc Sqrt Floor Ceil Sigmoid Softplus Atan2".split():  # noqa: SIM905
    _define(_name, FLOATS, _name.lower())
for _name in "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh".split():  # noqa: SIM905
    _define(_name, FLOATS, _name.lower())
for _name in ("Abs", "Neg", "Sign", "Square", "Relu", "Relu6", "Sub", "Mul"):
    _define(_name, NUMBERS, _name.lower())

_define("Add AddV2", NUMBERS, "add")
_define("AddN", NUMBERS, lambda *terms: functools.reduce(Term.__add__, terms), SAME)
_define("BiasAdd BiasAddV1", NUMBERS, "add", CHANNELS)
_define(" ".join(BATCH_NORM), (dtypes.float32,), _batch_norm, CHANNELS, ("epsilon",))
_define("Maximum", NUMBERS, lambda x, y: x.apply("at_least" if _is_number(y) else "max", y))
_define("Minimum", NUMBERS, lambda x, y: x.apply("at_most" if _is_number(y) else "min", y))
_define("ClipByValue", NUMBERS, _clip, BOUNDS)
_define("SquaredDifference", NUMBERS, lambda x, y: _square(x - y))
_define("Pow", NUMBERS, _power)
_define("Rsqrt", FLOATS, lambda x: 1 / x.apply("sqrt"))
_define("Reciprocal Inv", FLOATS, lambda x: 1 / x)
_define("Rint", FLOATS, "round")
_define("Round", NUMBERS, lambda x: x.apply("round") if x.dtype.is_floating else x)

_define("Div RealDiv", NUMBERS, _divide)
_define("FloorDiv", NUMBERS, functools.partial(_rounded_divide, "floor", "floor_div"))
_define("TruncateDiv", NUMBERS, functools.partial(_rounded_divide, "trunc", "div"))
_define("FloorMod", NUMBERS, "floor_mod")
_define("Mod TruncateMod", NUMBERS, "mod")
_define("DivNoNan", FLOATS, lambda x, y: select(y.equals(0), 0, x / y))
_define("MulNoNan", FLOATS, lambda x, y: select(y.equals(0), 0, x * y))
_define("Xdivy", FLOATS, lambda x, y: select(x.equals(0), x, x / y))
_define("Xlogy", FLOATS, lambda x, y: select(x.equals(0), x, x * y.apply("log")))
_define("Xlog1py", FLOATS, lambda x, y: select(x.equals(0), x, x * y.apply("log1p")))

_define("BitwiseAnd", INTEGERS, "and")
_define("BitwiseOr", INTEGERS, "or")
_define("BitwiseXor", INTEGERS, "xor")
_define("Invert", INTEGERS, lambda x: x.apply("xor", -1))
_define("LeftShift", INTEGERS, "left_shift")
_define("RightShift", INTEGERS, "right_shift")

_define("Less", NUMBERS, lambda x, y: x < y)
_define("LessEqual", NUMBERS, lambda x, y: x <= y)
_define("Greater", NUMBERS, lambda x, y: y < x)
_define("GreaterEqual", NUMBERS, lambda x, y: y <= x)
_define("Equal", COMPUTED, Term.equals)
_define("NotEqual", COMPUTED, lambda x, y: x.test("not_equal", y))
_define("IsNan", FLOATS, lambda x: x.test("not_equal", x))
_define("IsInf", FLOATS, lambda x: abs(x).equals(math.inf))
_define("IsFinite", FLOATS, lambda x: abs(x) < math.inf)
_define("LogicalAnd", (dtypes.bool_,), "and")
_define("LogicalOr", (dtypes.bool_,), "or")
_define("LogicalNot", (dtypes.bool_,), lambda x: x.equals(False))
_define("Select", COMPUTED, select, CONDITION)
_define("SelectV2", COMPUTED, select)

_define("Cast", (*COMPUTED, *NARROW), _cast, attrs=("DstT",))
_define("ZerosLike", COMPUTED, lambda x: x.like(0))
_define("OnesLike", COMPUTED, lambda x: x.like(1))

_define("Elu", FLOATS, lambda x: select(x < 0, x.apply("expm1"), x))
_define("Selu", FLOATS, _selu)
_define("Softsign", FLOATS, lambda x: x / (abs(x) + 1))
_define("LeakyRelu", FLOATS, lambda x, alpha: x.apply("leaky_relu", alpha), attrs=("alpha",))

_define("ReluGrad", NUMBERS, lambda grad, x: grad * _cast(x > 0, x.dtype), SAME)
_define("Relu6Grad", NUMBERS, lambda grad, x: grad * _cast((x > 0) & (x < 6), x.dtype), SAME)
_define("EluGrad", FLOATS, lambda grad, y: select(y < 0, grad * (y + 1), grad), SAME)
_define("SeluGrad", FLOATS, _selu_grad, SAME)
_define("SoftplusGrad", FLOATS, lambda grad, x: grad / ((-x).apply("exp") + 1), SAME)
_define("SoftsignGrad", FLOATS, lambda grad, x: grad / _square(abs(x) + 1), SAME)
_define("LeakyReluGrad", FLOATS, lambda g, x, alpha: select(x > 0, g, g * alpha), SAME, ("alpha",))
_define("SigmoidGrad", FLOATS, lambda y, dy: dy * y * (1 - y), SAME)
_define("TanhGrad", FLOATS, lambda y, dy: dy * (1 - _square(y)), SAME)
_define("SqrtGrad", FLOATS, _unless_zero(lambda y, dy: dy * 0.5 / y), SAME)
_define("RsqrtGrad", FLOATS, _unless_zero(lambda y, dy: dy * y * -0.5 * _square(y)), SAME)
_define("ReciprocalGrad InvGrad", FLOATS, _unless_zero(lambda y, dy: -dy * y * y), SAME)
