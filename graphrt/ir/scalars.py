"""The scalar operations that formulas are made of, and that every back end compiles."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType

# Each takes operands of one dtype. "select" has a condition before them, and "to_<dtype>" casts.
COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal"})
_ON_NUMBERS = COMPARISONS | {
    "select", "neg", "abs", "sign", "square", "relu", "relu6", "add", "sub", "mul", "div", "pow",
    "mod", "floor_mod", "max", "min",
    "at_least", "at_most",  # unlike "max" and "min", these ignore a second operand of NaN
}  # fmt: skip
_ON_FLOATS = _ON_NUMBERS | {
    "floor", "ceil", "trunc", "round", "sqrt", "exp", "expm1", "log", "log1p", "erf", "erfc",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh",
    "atanh", "sigmoid", "softplus", "leaky_relu", "hypot",
}  # fmt: skip
# Dividing by zero and a negative power fail. Shifts are limited to the places that there are.
_ON_INTEGERS = _ON_NUMBERS | {"floor_div", "and", "or", "xor", "left_shift", "right_shift"}
_ON_BOOLS = frozenset({"equal", "not_equal", "select", "and", "or"})
OPERATIONS = {"f": _ON_FLOATS, "i": _ON_INTEGERS, "u": _ON_INTEGERS, "b": _ON_BOOLS}  # by kind
KINDS = frozenset({*OPERATIONS, "c"})  # of the dtypes that a term can have

NARROW_INTEGERS = (dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16)


@cython.no_gc  # a term only leads to older ones
@cython.cclass
class Term:
    """The operation `name` of `args`, element by element, rounded to `dtype`.

    The leaves are a "constant", whose `payload` is a NumPy scalar, and an "operand", whose
    `payload` is its number. Narrower floats are only ever cast, to and from float32.
    A complex number is only ever made by "complex", and taken apart by "real" and "imag".
    """

    def __init__(self, name: str, dtype: DType, *args: Term, payload: Any = None) -> None:
        self.name = name
        self.dtype = dtype
        self.args = args
        self.payload = payload

    def apply(self, name: str, *others: Term) -> Term:
        return Term(name, dtypes.bool_ if name in COMPARISONS else self.dtype, self, *others)


def computed_dtype(stored: DType) -> DType:
    return dtypes.float32 if stored.kind == "f" and stored.itemsize < 4 else stored


def constant(value: Any, dtype: DType) -> Term:
    return Term("constant", dtype, payload=np.asarray(value).astype(dtype.numpy).reshape(())[()])


def part(x: Term, name: str) -> Term:
    """The "real" or the "imag" part of a complex number."""
    dtype = dtypes.PART_OF[x.dtype]
    if x.name == "constant":
        return constant(getattr(x.payload, name), dtype)
    return x.args[name == "imag"] if x.name == "complex" else Term(name, dtype, x)


def by_parts(x: Term) -> Term:
    """`x`; if it is complex, made anew of its parts, so that all who take those share them."""
    if not x.dtype.is_complex or x.name == "complex":
        return x
    return Term("complex", x.dtype, part(x, "real"), part(x, "imag"))


def cast(x: Term, dtype: DType) -> Term:
    """As the op Cast does it. Narrow dtypes go by way of float32 or int32, and uint32 of int64."""
    source = x.dtype
    if source is dtype:
        return x
    if real := dtypes.PART_OF.get(dtype):
        imag = cast(part(x, "imag"), real) if source.is_complex else constant(0, real)
        return Term("complex", dtype, cast(x, real), imag)
    if source.is_complex:
        return cast(part(x, "real"), dtype)
    if computed_dtype(source) is not source:
        is_known = x.name == "constant"
        wide = constant(x.payload, dtypes.float32) if is_known else _to(dtypes.float32, x)
        return cast(wide, dtype)
    if computed_dtype(dtype) is not dtype:
        is_widened = x.name == "to_float32" and x.args[0].dtype is dtype
        return x.args[0] if is_widened else _to(dtype, cast(x, dtypes.float32))
    if source in NARROW_INTEGERS:
        return cast(_to(dtypes.int32, x), dtype)
    if source is dtypes.uint32:
        return cast(_to(dtypes.int64, x), dtype)
    if dtype in NARROW_INTEGERS:
        return _to(dtype, cast(x, dtypes.int32))
    if dtype is dtypes.bool_:
        return x.apply("not_equal", constant(0, source))
    if source is dtypes.bool_:
        return Term("select", dtype, x, constant(1, dtype), constant(0, dtype))
    return _to(dtype, cast(x, dtypes.int64) if dtype is dtypes.uint32 else x)


def _to(dtype: DType, x: Term) -> Term:
    return Term(f"to_{dtype.name}", dtype, x)
