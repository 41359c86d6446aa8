"""Comparisons, tests of single numbers, Boolean algebra, and choosing by a condition."""

from __future__ import annotations

from typing import Any, ClassVar

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import FLOAT, NUMERIC, REAL, DType
from graphrt.ir.formulas import apply
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import Elementwise, Formula, SameShape, elementwise


def _test(name: str, doc: str, formula: Formula) -> None:
    elementwise(name, FLOAT, doc, formula, "x: T", "y: bool", base=Elementwise)


def _comparison(name: str, doc: str, formula: Formula, opposite: str) -> None:
    elementwise(
        name, REAL, doc, formula, "x: T, y: T", "z: bool", base=Elementwise, opposite=opposite
    )


def _connective(name: str, doc: str, formula: Formula) -> None:
    elementwise(name, (), doc, formula, "x: bool, y: bool", "z: bool", commutative=True)


_test("IsFinite", "Whether x is neither infinite nor NaN.", lambda xp, x: xp.isfinite(x))
_test("IsInf", "Whether x is infinite.", lambda xp, x: xp.isinf(x))
_test("IsNan", "Whether x is NaN.", lambda xp, x: xp.isnan(x))

_comparison("Less", "x < y.", lambda xp, x, y: x < y, opposite="GreaterEqual")
_comparison("LessEqual", "x <= y.", lambda xp, x, y: x <= y, opposite="Greater")
_comparison("Greater", "x > y.", lambda xp, x, y: x > y, opposite="LessEqual")
_comparison("GreaterEqual", "x >= y.", lambda xp, x, y: x >= y, opposite="Less")

_connective("LogicalAnd", "Whether both x and y hold.", lambda xp, x, y: x & y)
_connective("LogicalOr", "Whether x or y holds.", lambda xp, x, y: x | y)
elementwise(
    "LogicalNot",
    (),
    "The opposite of x.",
    lambda xp, x: ~x,
    "x: bool",
    "y: bool",
    is_involution=True,
)


def surely_broadcast(a: Shape, b: Shape) -> bool:
    if a.dims is None or b.dims is None:
        return SCALAR in (a, b)
    pairs = zip(reversed(a.dims), reversed(b.dims), strict=False)
    return all(1 in (m, n) or (m == n and m is not None) for m, n in pairs)


@op("Equal", inputs="x: T, y: T", outputs="z: bool", commutative=True)
class Equal:
    """x == y. Without `incompatible_shape_error`, shapes that do not broadcast give one False."""

    fails_on = traits.UNEQUAL_SIZES
    opposite = "NotEqual"
    may_keep_subnormals = True
    elementwise = traits.BROADCAST
    widen_half: ClassVar[bool] = True

    T: DType
    incompatible_shape_error: bool = True

    def shape(self, x: Known, y: Known) -> Shape:
        if self.incompatible_shape_error or surely_broadcast(x.shape, y.shape):
            return x.shape.broadcast(y.shape)
        return SCALAR if x.shape.is_fully_defined() and y.shape.is_fully_defined() else UNKNOWN

    def evaluate(self, xp: ArrayModule, x: Array, y: Array) -> Array:
        if self.incompatible_shape_error or surely_broadcast(Shape(x.shape), Shape(y.shape)):
            return xp.equal(x, y)
        return xp.asarray(False)

    def formula(self, xp: ArrayModule, x: Any, y: Any) -> Any:
        return x == y if self.incompatible_shape_error else None


@op("NotEqual", inputs="x: T, y: T", outputs="z: bool", commutative=True)
class NotEqual(Equal):
    """x != y. Without `incompatible_shape_error`, shapes that do not broadcast give one True."""

    opposite = "Equal"

    def evaluate(self, xp: ArrayModule, x: Array, y: Array) -> Array:
        return xp.logical_not(super().evaluate(xp, x, y))

    def formula(self, xp: ArrayModule, x: Any, y: Any) -> Any:
        return x != y if self.incompatible_shape_error else None


@op("ApproximateEqual", inputs="x: T, y: T", outputs="z: bool", commutative=True)
class ApproximateEqual(SameShape):
    """|x - y| <= tolerance."""

    T: DType = one_of(NUMERIC)
    tolerance: float = 1e-5

    def evaluate(self, xp: ArrayModule, x: Array, y: Array) -> Array:
        return xp.abs(x - y) <= self.tolerance

    formula = evaluate


@op("Select", inputs="condition: bool, t: T, e: T", outputs="output: T")
class Select:
    """t where the condition holds, else e. It may be one condition for all, or one for each row."""

    elementwise = traits.CONDITION

    T: DType

    def shape(self, condition: Known, t: Known, e: Known) -> Shape:
        shape = t.shape.merge(e.shape, "shapes of t and e")
        if condition.shape.rank in (None, 0):
            return shape
        if condition.shape.rank == 1:
            shape = shape.with_rank_at_least(1, "t, for a vector of conditions,")
            return shape.merge_dim(0, condition.shape[0], "numbers of rows and of conditions")
        if not shape.is_compatible_with(condition.shape):
            raise InvalidArgumentError(
                f"the condition has the shape {condition.shape}, but t and e have {shape}.",
                "use SelectV2, which broadcasts.",
            )
        return shape.merge(condition.shape)

    def evaluate(self, xp: ArrayModule, condition: Array, t: Array, e: Array) -> Array:
        return xp.where(condition.reshape(condition.shape + (1,) * (t.ndim - condition.ndim)), t, e)

    def formula(self, xp: ArrayModule, condition: Any, t: Any, e: Any) -> Any:
        return xp.where(condition, t, e)

    def gradient(self, forward: Call, grad: Value) -> Value:
        condition, zeros = forward.inputs[0], forward.filled_like(grad, 0)
        return None, ops.Select(condition, grad, zeros), ops.Select(condition, zeros, grad)


@op("SelectV2", inputs="condition: bool, t: T, e: T", outputs="output: T")
class SelectV2(Elementwise):
    """t where the condition holds, else e; all three are broadcast."""

    fails_on = traits.UNEQUAL_SIZES
    family = "Select"
    may_keep_subnormals = False

    widen_half: ClassVar[bool] = False

    T: DType

    def evaluate(self, xp: ArrayModule, condition: Array, t: Array, e: Array) -> Array:
        return xp.where(condition, t, e)

    formula = evaluate

    def gradient(self, forward: Call, grad: Value) -> Value:
        condition, t, e = forward.inputs
        _, needs_t, needs_e = forward.needs
        return (
            None,
            forward.unbroadcast(ops.SelectV2(condition, grad, 0), t) if needs_t else None,
            forward.unbroadcast(ops.SelectV2(condition, 0, grad), e) if needs_e else None,
        )


@op("ClipByValue", inputs="t: T, clip_value_min: T, clip_value_max: T", outputs="output: T")
class ClipByValue:
    """t limited to a range. Each bound is a scalar or has the shape of t."""

    may_keep_subnormals = True
    elementwise = traits.BOUNDS
    widen_half: ClassVar[bool] = True

    T: DType = one_of(NUMERIC)

    def shape(self, t: Known, low: Known, high: Known) -> Shape:
        shape = t.shape
        for bound in (low, high):
            if bound.shape.rank:
                shape = shape.merge(bound.shape, "shapes of t and of a bound that is no scalar")
        return shape

    def evaluate(self, xp: ArrayModule, t: Array, low: Array, high: Array) -> Array:
        if not self.T.is_complex:
            return _clip(xp, t, low, high)
        clipped = xp.empty_like(t)
        clipped.real = _clip(xp, t.real, low.real, high.real)
        clipped.imag = _clip(xp, t.imag, low.imag, high.imag)
        return clipped

    def formula(self, xp: ArrayModule, t: Any, low: Any, high: Any) -> Any:
        return apply("at_least", apply("at_most", t, high), low)

    def gradient(self, forward: Call, grad: Value) -> Value:
        t, low, high = forward.inputs
        below, above = t < low, t > high
        _, needs_low, needs_high = forward.needs
        return (
            ops.SelectV2(below | above, 0, grad),
            forward.unbroadcast(ops.SelectV2(below, grad, 0), low) if needs_low else None,
            forward.unbroadcast(ops.SelectV2(above, grad, 0), high) if needs_high else None,
        )


def _clip(xp: ArrayModule, t: Array, low: Array, high: Array) -> Array:
    capped = xp.where(t > high, high, t)  # NaN stays in t, but as a bound it has no effect
    return xp.where(capped < low, low, capped)
