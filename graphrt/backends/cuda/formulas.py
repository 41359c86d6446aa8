"""Each elementwise op as a CUDA expression.

Its inputs are a, b, c ... and its attribute is p. T is the type that the last input is computed in,
and U that in which T's sums wrap around. An expression may set `failed`; see prelude.cuh.
"""

from __future__ import annotations

from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.ir.op_types import BATCH_NORM

ATTRIBUTES = {
    "LeakyRelu": "alpha",
    "LeakyReluGrad": "alpha",
    **dict.fromkeys(BATCH_NORM, "epsilon"),
}


def _each(names: str, formula: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), formula)


_FUNCTIONS = "Exp Expm1 Log Log1p Erf Erfc Sqrt Floor Ceil Rint Sigmoid Sin Cos Tan Asin Acos Atan"
_HYPERBOLIC = "Sinh Cosh Tanh Asinh Acosh Atanh"
_SELU_SCALE, _SELU_SCALED_ALPHA = "T(1.0507009873554805)", "T(1.7580993408473768)"

_ANY = {
    **_each("Add AddV2 BiasAdd BiasAddV1", "U(a) + U(b)"),
    **_each("Select SelectV2", "a ? b : c"),
    "Sub": "U(a) - U(b)",
    "Mul": "U(a) * U(b)",
    "Neg": "-U(a)",
    "Square": "U(a) * U(a)",
    "SquaredDifference": "(U(a) - U(b)) * (U(a) - U(b))",
    "Sign": "a > 0 ? T(1) : a < 0 ? T(-1) : a == 0 ? T(0) : a",
    "Maximum": "larger(a, b)",
    "Minimum": "smaller(a, b)",
    "ClipByValue": "(a > c ? c : a) < b ? b : a > c ? c : a",
    "Relu": "larger(a, T(0))",
    "Relu6": "smaller(larger(a, T(0)), T(6))",
    "ReluGrad": "a * T(b > 0)",
    "Relu6Grad": "a * T(b > 0 && b < 6)",
    "Less": "a < b",
    "LessEqual": "a <= b",
    "Greater": "a > b",
    "GreaterEqual": "a >= b",
    "Equal": "a == b",
    "NotEqual": "a != b",
    "LogicalAnd": "a && b",
    "LogicalOr": "a || b",
    "LogicalNot": "!a",
    "ZerosLike": "0",
    "OnesLike": "1",
}
_FLOAT = {
    **{name: f"{name.lower()}(a)" for name in f"{_FUNCTIONS} {_HYPERBOLIC}".split()},
    **_each("Div RealDiv", "a / b"),
    **_each("Mod TruncateMod", "fmod(a, b)"),
    **_each("Reciprocal Inv", "1 / a"),
    **_each("ReciprocalGrad InvGrad", "b == 0 ? T(0) : -b * a * a"),
    **dict.fromkeys(BATCH_NORM, "(a - d) * (b / sqrt(e + p)) + c"),
    "Abs": "fabs(a)",
    "Round": "rint(a)",
    "Rsqrt": "1 / sqrt(a)",
    "Pow": "pow(a, b)",
    "Atan2": "atan2(a, b)",
    "FloorDiv": "floor(a / b)",
    "TruncateDiv": "trunc(a / b)",
    "FloorMod": "with_sign_of(fmod(a, b), b)",
    "DivNoNan": "b == 0 ? T(0) : a / b",
    "MulNoNan": "b == 0 ? T(0) : a * b",
    "Xdivy": "a == 0 ? a : a / b",
    "Xlogy": "a == 0 ? a : a * log(b)",
    "Xlog1py": "a == 0 ? a : a * log1p(b)",
    "IsNan": "a != a",
    "IsInf": "fabs(a) == infinity()",
    "IsFinite": "fabs(a) < infinity()",
    "Elu": "a < 0 ? expm1(a) : a",
    "Selu": f"a < 0 ? {_SELU_SCALED_ALPHA} * expm1(a) : {_SELU_SCALE} * a",
    "Softplus": "larger(a, T(0)) + log1p(exp(-fabs(a)))",
    "Softsign": "a / (1 + fabs(a))",
    "LeakyRelu": "a > 0 ? a : a * p",
    "LeakyReluGrad": "b > 0 ? a : a * p",
    "EluGrad": "b < 0 ? a * (b + 1) : a",
    "SeluGrad": f"a * (b >= 0 ? {_SELU_SCALE} : b + {_SELU_SCALED_ALPHA})",
    "SoftplusGrad": "a / (1 + exp(-b))",
    "SoftsignGrad": "a / ((1 + fabs(b)) * (1 + fabs(b)))",
    "SigmoidGrad": "b * a * (1 - a)",
    "TanhGrad": "b * (1 - a * a)",
    "SqrtGrad": "b == 0 ? T(0) : T(0.5) * b / a",
    "RsqrtGrad": "b == 0 ? T(0) : T(-0.5) * (b * a) * (a * a)",
}
_INTEGER = {
    **_each("Div RealDiv TruncateDiv", "quotient(a, b, failed)"),
    **_each("Mod TruncateMod", "rest(a, b, failed)"),
    **_each("Round", "a"),
    "Abs": "a < 0 ? -U(a) : U(a)",
    "Pow": "power(a, b, failed)",
    "FloorDiv": "U(quotient(a, b, failed)) - U(rounded_up(rest(a, b, failed), b))",
    "FloorMod": "with_sign_of(rest(a, b, failed), b)",
    "BitwiseAnd": "a & b",
    "BitwiseOr": "a | b",
    "BitwiseXor": "a ^ b",
    "Invert": "~a",
    "LeftShift": "U(a) << shift_count(b)",
    "RightShift": "a >> shift_count(b)",
}


def formula_of(op: Operation) -> str | None:
    """The expression for the node's first output."""
    if not op.inputs or op.attrs.get("incompatible_shape_error") is False:
        return None
    if op.type == "Cast":
        return _cast(op)
    if op.type == "AddN":
        return " + ".join(f"U({input_name(i)})" for i in range(len(op.inputs)))
    if op.type in BATCH_NORM and (op.attrs["is_training"] or op.attrs["T"] is not dtypes.float32):
        return None
    dtype = op.inputs[-1].dtype
    by_kind = _FLOAT if dtype.is_floating else _INTEGER if dtype.is_integer else {}
    return by_kind.get(op.type) or _ANY.get(op.type)


def input_name(position: int) -> str:
    return "abcde"[position] if position < 5 else f"a{position}"


def _cast(op: Operation) -> str | None:
    source, target = op.inputs[0].dtype, op.outputs[0].dtype
    if op.attrs["Truncate"] and source.is_floating and target.is_floating:
        return None
    if target is dtypes.bool_:
        return "a != 0"
    if not (source.is_floating and target.is_integer):
        return "a"
    if target is dtypes.uint64:
        return "a < 0 ? u64(whole64(a)) : u64(a)"
    return "whole64(a)" if target in (dtypes.int64, dtypes.uint32) else "whole32(a)"
