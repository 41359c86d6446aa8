"""Runs an op's `formula` on stand-ins for NumPy and its arrays, which record it as terms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from graphrt.ir import complex_formulas, dtypes, scalars
from graphrt.ir.dtypes import DType
from graphrt.ir.scalars import Term


class NoFormula(Exception):
    """The scalar operations cannot say this, at least for these dtypes."""


def _operator(name: str, *, is_reflected: bool = False) -> Callable[[Scalar, Any], Scalar]:
    return lambda x, y: apply(name, y, x) if is_reflected else apply(name, x, y)


class Scalar:
    """One element of an array."""

    __slots__ = ("term",)
    __array_ufunc__ = None  # so that NumPy's scalars leave the operators to this class

    def __init__(self, term: Term) -> None:
        self.term = term

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.term.dtype.numpy

    @property
    def real(self) -> Scalar:
        return Scalar(scalars.part(self.term, "real")) if self.term.dtype.is_complex else self

    @property
    def imag(self) -> Scalar:
        dtype = self.term.dtype
        return Scalar(
            scalars.part(self.term, "imag") if dtype.is_complex else scalars.constant(0, dtype)
        )

    def astype(self, given: Any) -> Scalar:
        dtype = dtypes.as_dtype(given)
        if dtype.kind not in scalars.KINDS:
            raise NoFormula
        return Scalar(scalars.cast(scalars.cast(self.term, dtype), scalars.computed_dtype(dtype)))

    __add__, __radd__ = _operator("add"), _operator("add", is_reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", is_reflected=True)
    __rmul__, __rpow__ = _operator("mul", is_reflected=True), _operator("pow", is_reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", is_reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", is_reflected=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")

    def __mul__(self, other: Any) -> Scalar:
        return apply("square", self) if other is self else apply("mul", self, other)

    def __truediv__(self, other: Any) -> Scalar:
        return _divide(self, other)

    def __rtruediv__(self, other: Any) -> Scalar:
        return _divide(other, self)

    def __pow__(self, other: Any) -> Scalar:
        x, y = map(Scalar, _alike(self, other))
        match _number(y.term):
            case 1:
                return x
            case 2:
                return x * x
            case 3:
                return x * x * x
            case 4:
                return apply("square", x * x)
            case 0.5:
                return _where(x == -math.inf, math.inf, abs(apply("sqrt", x)))
            case -1 if x.term.dtype.is_floating:
                return 1 / x
        return apply("pow", x, y)

    def __neg__(self) -> Scalar:
        return apply("neg", self)

    def __abs__(self) -> Scalar:
        return apply("abs", self)

    def __invert__(self) -> Scalar:
        if self.term.dtype in dtypes.INEXACT:
            raise NoFormula
        ones = ~np.zeros((), self.dtype)
        return apply("not_equal" if ones.dtype == bool else "xor", self, ones)

    def __bool__(self) -> bool:
        raise NoFormula


def apply(name: str, *operands: Any) -> Scalar:
    """The scalar operation `name`. Numbers and bools take the dtype of the other operand."""
    first, *others = _alike(*operands)
    if first.dtype.is_complex and name in complex_formulas.OPERATIONS:
        found = complex_formulas.OPERATIONS[name](RECORDING, *map(Scalar, (first, *others)))
        return from_parts(*found) if isinstance(found, tuple) else found
    if name not in scalars.OPERATIONS.get(first.dtype.kind, ()):
        raise NoFormula
    return Scalar(first.apply(name, *others))


def from_parts(real: Scalar, imag: Scalar) -> Scalar:
    dtype = dtypes.complex128 if real.term.dtype is dtypes.float64 else dtypes.complex64
    return Scalar(Term("complex", dtype, real.term, imag.term))


def _alike(*operands: Any, otherwise: DType | None = None) -> list[Term]:
    """Terms of one dtype. Where NumPy would promote both sides, there is no formula."""
    given = {x.term.dtype for x in operands if type(x) is Scalar}
    if len(given) > 1:
        given.discard(dtypes.bool_)
    dtype = given.pop() if given else otherwise
    if given or dtype is None:
        raise NoFormula
    return [
        scalars.cast(x.term, dtype) if type(x) is Scalar else _constant(x, dtype) for x in operands
    ]


def _constant(number: Any, dtype: DType) -> Term:
    kind = np.asarray(number).dtype.kind
    if np.ndim(number) or kind not in {"c": "cfiub", "f": "fiub", "b": "b"}.get(dtype.kind, "iub"):
        raise NoFormula
    term = scalars.constant(number, dtype)
    if dtype.is_integer and int(term.payload) != int(number):
        raise NoFormula
    return term


def _number(term: Term) -> Any:
    """None unless it is a constant other than NaN."""
    return term.payload if term.name == "constant" and term.payload == term.payload else None


def _divide(*operands: Any) -> Scalar:
    x, y = map(Scalar, _alike(*operands))
    if x.term.dtype.is_complex:
        if _number(y.imag.term) == 0 and _number(y.real.term):
            return from_parts((x.real + x.imag * 0) / y.real, (x.imag - x.real * 0) / y.real)
        return apply("div", x, y)
    if not x.term.dtype.is_floating:
        raise NoFormula
    divisor = _number(y.term) or 0
    if 1e-30 < abs(divisor) < 1e30 and abs(math.frexp(divisor)[0]) == 0.5:
        return x * (1 / divisor)  # exact for a power of two
    return apply("div", x, y)


def _where(condition: Scalar, yes: Any, no: Any) -> Scalar:
    if type(condition) is not Scalar or condition.term.dtype.is_complex:
        raise NoFormula
    test = scalars.cast(condition.term, dtypes.bool_)
    tested = test
    while tested.dtype is dtypes.bool_ and tested.args:
        tested = tested.args[0]
    choices = _alike(yes, no, otherwise=tested.dtype if tested.dtype.is_floating else None)
    if choices[0].dtype.is_complex:
        a, b = map(Scalar, choices)
        return from_parts(_where(condition, a.real, b.real), _where(condition, a.imag, b.imag))
    return Scalar(Term("select", choices[0].dtype, test, *choices))


def _extreme(name: str, with_number: str, *operands: Any) -> Scalar:
    x, y = _alike(*operands)
    return apply(name if _number(y) is None else with_number, Scalar(x), Scalar(y))


_SAME_NAMES = "abs sign square floor ceil trunc sqrt exp expm1 log log1p erf erfc hypot"
_TRIGONOMETRY = "sin cos tan sinh cosh tanh"
_OPERATION_OF = {
    **{name: name for name in f"{_SAME_NAMES} {_TRIGONOMETRY}".split()},
    **{f"arc{name}": f"a{name}" for name in f"{_TRIGONOMETRY} tan2".split()},
    "rint": "round",
}

# A formula's `xp`. Our own ops also reach any scalar operation by its name, through `apply`.
RECORDING: SimpleNamespace = SimpleNamespace(
    **{name: functools.partial(apply, operation) for name, operation in _OPERATION_OF.items()},
    where=_where,
    maximum=functools.partial(_extreme, "max", "at_least"),
    minimum=functools.partial(_extreme, "min", "at_most"),
    clip=lambda x, low, high: RECORDING.minimum(RECORDING.maximum(x, low), high),
    reciprocal=lambda x: 1 / x,
    conj=lambda x: from_parts(x.real, -x.imag) if x.term.dtype.is_complex else x,
    angle=lambda x: apply("atan2", x.imag, x.real),
    isnan=lambda x: x != x,
    isinf=lambda x: abs(x) == math.inf,
    isfinite=lambda x: abs(x) < math.inf,
    zeros_like=lambda x: Scalar(scalars.constant(0, x.term.dtype)),
    ones_like=lambda x: Scalar(scalars.constant(1, x.term.dtype)),
    pi=math.pi,
    inf=math.inf,
    nan=math.nan,
)


class _Evaluating:
    """The `xp` of a formula that is its op's reference too: NumPy, with the error function."""

    def __getattr__(self, name: str) -> Any:
        is_missing = name in ("erf", "erfc")
        return np.vectorize(getattr(math, name), [float]) if is_missing else getattr(np, name)


EVALUATING = _Evaluating()
