"""Elementwise algebra that holds for every input: NaN, infinities and -0 too."""

from __future__ import annotations

import numpy as np

from graphrt import ops
from graphrt.ir import dispatch, dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.op_classes import ADD, DIVIDE, versions_of
from graphrt.optimizers.passes.facts import fits_within, like
from graphrt.optimizers.patterns import Node, Pattern, TraitTest, holds
from graphrt.optimizers.rules import Rules, decline, rule

_X = pat.any("x")
_REAL = pat.any("x", where=lambda tensor: tensor.dtype in dtypes.REAL)
_FLOAT = pat.any("x", where=lambda tensor: tensor.dtype.is_floating)
_INTEGER = pat.any("x", where=lambda tensor: tensor.dtype.is_integer)


def check_no_broadcast(x: Tensor, constant: Tensor) -> None:
    """Decline unless the result is sure to have the shape of `x`."""
    if not fits_within(constant.shape, x.shape):
        raise decline(f"a constant of shape {constant.shape} may broadcast {x.shape}")


def with_two_constants(x: Pattern) -> Pattern:
    """(x + a) + b, or (x * a) * b."""
    return pat.either(
        *(
            pat.op(types, pat.op(types, x, pat.const("a")), pat.const("b"), bind="node")
            for types in (ADD, "Mul")
        )
    )


def join_constants(x: Tensor, a: Array, b: Array, node: Node) -> Tensor:
    with np.errstate(all="ignore"):
        return like(node.op, x, np.asarray(a * b if node.type == "Mul" else a + b))


def _starts_with_0_or_1(tensor: Tensor) -> bool:
    """A quick first test, which also keeps lazy weights from being loaded."""
    value = tensor.known.constant
    return isinstance(value, np.ndarray) and value.size > 0 and value.item(0) in (0, 1)


@rule(
    pat.op(
        lambda op: op.right_identity,
        _REAL,
        pat.any("constant", where=_starts_with_0_or_1),
        bind="node",
    )
)
def drop_neutral_operand(x: Tensor, constant: Tensor, node: Node) -> Tensor:
    """x * 1 is x. Among floats, x + 0 is not: it turns -0 into 0."""
    check_no_broadcast(x, constant)
    neutral = node.traits.right_identity[x.dtype.is_integer]
    if neutral is None or not holds(constant, neutral):
        raise decline(f"the constant is not {neutral}")
    return x


@rule(
    pat.either(
        pat.op("LogicalAnd", _X, pat.any("constant", where=lambda t: holds(t, True))),
        pat.op("LogicalOr", _X, pat.any("constant", where=lambda t: holds(t, False))),
    )
)
def drop_neutral_truth(x: Tensor, constant: Tensor) -> Tensor:
    """x and True is x."""
    check_no_broadcast(x, constant)
    return x


def _twice(test: TraitTest) -> Pattern:
    return pat.op(test, pat.op(test, _X, bind="inner"), bind="outer")


@rule(_twice(lambda op: op.is_involution))
def cancel_involution(x: Tensor, inner: Node, outer: Node) -> Tensor:
    """-(-x) is x."""
    if inner.type != outer.type:
        raise decline("the ops differ")
    return x


@rule(_twice(lambda op: op.is_idempotent))
def drop_repeated_op(inner: Node, outer: Node) -> Node:
    """relu(relu(x)) is relu(x)."""
    if inner.type != outer.type and (outer.type, inner.type) != ("Relu", "Relu6"):
        raise decline("the ops differ")
    return inner


@rule(
    pat.either(
        pat.op(("Abs", "Square"), pat.op(("Abs", "Neg"), _FLOAT), bind="outer"),
        pat.op("Relu6", pat.op("Relu", _FLOAT), bind="outer"),
    )
)
def drop_unseen_op(x: Tensor, outer: Node) -> Tensor:
    """|-x| is |x|."""
    return like(outer.op, x)


@rule(pat.op(versions_of("Add", "Sub"), _FLOAT, pat.op("Neg", pat.any("y")), bind="node"))
def absorb_negation(x: Tensor, y: Tensor, node: Node) -> Tensor:
    """x + (-y) is x - y."""
    return ops.AddV2(x, y) if node.type == "Sub" else ops.Sub(x, y)


@rule(pat.op("Pow", _FLOAT, pat.any("constant", where=lambda tensor: holds(tensor, 2))))
def square_for_power(x: Tensor, constant: Tensor) -> Tensor:
    """x ** 2 is x * x."""
    check_no_broadcast(x, constant)
    return ops.Square(x)


@rule(pat.op(DIVIDE, _FLOAT, pat.any("number", where=lambda t: t.shape.size == 1)))
def multiply_for_division(x: Tensor, number: Tensor) -> Tensor:
    """The reciprocal of a power of two is exact."""
    if (divisor := number.known.value) is None:
        raise decline("the divisor is not a constant")
    fraction, exponent = np.frexp(divisor.astype(np.float64))
    if abs(fraction) != 0.5 or abs(exponent) > 13:
        raise decline("the divisor is not a modest power of two")
    return ops.Mul(x, (1 / divisor).astype(divisor.dtype))


@rule(with_two_constants(_INTEGER))
def regroup_integer_constants(x: Tensor, a: Array, b: Array, node: Node) -> Tensor:
    """(x + 1) + 2 is x + 3, even where it wraps around."""
    if min(a.size, b.size) != 1:
        raise decline("the constants might broadcast to a larger one")
    return join_constants(x, a, b, node)


@rule(pat.op(("Equal", "NotEqual"), _X, pat.any("y"), bind="test", incompatible_shape_error=False))
def compare_only_elements(x: Tensor, y: Tensor, test: Node) -> Tensor:
    """TensorFlow's == also compares shapes, which keeps it from being fused."""
    from graphrt.ops.elementwise.logic import surely_broadcast  # loaded for this node already

    if not surely_broadcast(x.shape, y.shape):
        raise decline("the shapes may not broadcast")
    return dispatch.call(test.type, x, y)


@rule(pat.op("LogicalNot", pat.op(lambda op: op.opposite, _X, pat.any("y"), bind="test")))
def negate_comparison(x: Tensor, y: Tensor, test: Node) -> Tensor:
    """not x < y is x >= y, where neither can be NaN."""
    if test.type not in ("Equal", "NotEqual") and not x.dtype.is_integer:
        raise decline("NaN is neither less nor greater")
    if not test.op.attrs.get("incompatible_shape_error", True):
        raise decline("it also compares shapes")
    return dispatch.call(test.traits.opposite, x, y)


@rule(pat.op(versions_of("Select"), pat.const("condition"), pat.any("a"), pat.any("b")))
def resolve_select(condition: Array, a: Tensor, b: Tensor) -> Tensor:
    """A constant condition picks one side."""
    taken, other = (a, b) if condition.all() else (b, a)
    if condition.ndim or not fits_within(other.shape, taken.shape):
        raise decline("the condition is not a scalar, or the other side may broadcast this one")
    return taken


@rule(pat.op("Cast", _X, bind="cast"))
def drop_idle_cast(x: Tensor, cast: Node) -> Tensor:
    """A cast to the same dtype does nothing."""
    if cast.DstT is not x.dtype:
        raise decline("the dtypes differ")
    return x


@rule(pat.op("Cast", pat.op("Cast", _X, bind="first"), bind="second", Truncate=False))
def merge_casts(x: Tensor, first: Node, second: Node) -> Tensor:
    """A cast that keeps every value can be skipped on the way to another."""
    middle, target = first.DstT, second.DstT
    if not _holds_all_values(middle, x.dtype) or target not in (*dtypes.REAL, dtypes.bool_):
        raise decline(f"{middle} does not hold every {x.dtype}")
    if target is x.dtype:
        return x
    if middle.is_floating and target.is_integer:
        raise decline("floats and integers that are out of range convert differently")
    return ops.Cast(x, DstT=target)


def _holds_all_values(wide: DType, narrow: DType) -> bool:
    if wide not in dtypes.REAL or narrow not in (*dtypes.REAL, dtypes.bool_):
        return False
    if narrow is dtypes.bool_:
        return True
    is_as_general = "uif".index(wide.kind) >= "uif".index(narrow.kind)
    return is_as_general and wide.itemsize > narrow.itemsize


ARITHMETIC = Rules(
    "arithmetic",
    [
        drop_neutral_operand,
        drop_neutral_truth,
        cancel_involution,
        drop_repeated_op,
        drop_unseen_op,
        absorb_negation,
        square_for_power,
        multiply_for_division,
        regroup_integer_constants,
        compare_only_elements,
        negate_comparison,
        resolve_select,
        drop_idle_cast,
        merge_casts,
    ],
)
