"""Algebra that holds for real numbers. It may change rounding, overflow, NaN and the sign of 0."""

from __future__ import annotations

import numpy as np

from graphrt import ops
from graphrt.ir.graph import Tensor
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.op_classes import ADD, DIVIDE, versions_of
from graphrt.optimizers.passes.arithmetic import (
    check_no_broadcast,
    join_constants,
    with_two_constants,
)
from graphrt.optimizers.passes.facts import is_constant, like
from graphrt.optimizers.patterns import Node, holds
from graphrt.optimizers.rules import Rules, decline, rule

_X = pat.any("x", where=lambda tensor: tensor.dtype.is_floating)
_POWERS = {
    0.5: lambda x: ops.Sqrt(x),
    -0.5: lambda x: ops.Rsqrt(x),
    -1.0: lambda x: ops.Reciprocal(x),
    3.0: lambda x: ops.Square(x) * x,
}


@rule(pat.op(ADD, _X, pat.any("zeros", where=lambda tensor: holds(tensor, 0.0))), exact=False)
def drop_added_zero(x: Tensor, zeros: Tensor) -> Tensor:
    """x + 0 is x."""
    check_no_broadcast(x, zeros)
    return x


@rule(
    pat.either(
        pat.op("Log", pat.op("Exp", _X)),
        pat.op("Exp", pat.op("Log", _X)),
        pat.op("Square", pat.op("Sqrt", _X)),
        pat.op("Reciprocal", pat.op("Reciprocal", _X)),
    ),
    exact=False,
)
def cancel_inverse_functions(x: Tensor) -> Tensor:
    """log(exp(x)) is x."""
    return x


@rule(pat.op(DIVIDE, _X, pat.const("divisor")), exact=False)
def multiply_by_reciprocal(x: Tensor, divisor: Array) -> Tensor:
    """x / c is x * (1 / c)."""
    with np.errstate(all="ignore"):
        return ops.Mul(x, (1 / divisor).astype(divisor.dtype))


@rule(pat.op(DIVIDE, _X, pat.op("Sqrt", pat.any("y"))), exact=False)
def multiply_by_rsqrt(x: Tensor, y: Tensor) -> Tensor:
    """x / sqrt(y) is x * rsqrt(y)."""
    return ops.Mul(x, ops.Rsqrt(y))


@rule(pat.op("Pow", _X, pat.any("exponent", where=is_constant)), exact=False)
def spell_out_power(x: Tensor, exponent: Tensor) -> Tensor:
    """x ** 0.5 is sqrt(x)."""
    check_no_broadcast(x, exponent)
    for value, build in _POWERS.items():
        if holds(exponent, value):
            return build(x)
    raise decline(f"the exponent is none of {list(_POWERS)}")


@rule(with_two_constants(_X), exact=False)
def regroup_constants(x: Tensor, a: Array, b: Array, node: Node) -> Tensor:
    """(x * 2) * 3 is x * 6."""
    if min(a.size, b.size) != 1 and a.shape != b.shape:
        raise decline("the constants might broadcast to a larger one")
    return join_constants(x, a, b, node)


@rule(
    pat.op(
        versions_of("Add", "Sub"),
        pat.op("Mul", _X, pat.any("a")),
        pat.op("Mul", _X, pat.any("b")),
        bind="node",
    ),
    exact=False,
)
def take_out_common_factor(x: Tensor, a: Tensor, b: Tensor, node: Node) -> Tensor:
    """x * a + x * b is x * (a + b)."""
    return ops.Mul(x, like(node.op, a, b))


@rule(pat.op("Log", pat.op(ADD, _X, 1)), exact=False)
def use_log1p(x: Tensor) -> Tensor:
    """log(x + 1), without losing a small x."""
    return ops.Log1p(x)


@rule(pat.op("Sub", pat.op("Exp", _X), 1), exact=False)
def use_expm1(x: Tensor) -> Tensor:
    """exp(x) - 1, without losing a small x."""
    return ops.Expm1(x)


@rule(pat.op("Log", pat.op("Softmax", _X)), exact=False)
def use_log_softmax(x: Tensor) -> Tensor:
    """log(softmax(x)), without underflow."""
    return ops.LogSoftmax(x)


INEXACT_ALGEBRA = Rules(
    "inexact_algebra",
    [
        drop_added_zero,
        cancel_inverse_functions,
        multiply_by_reciprocal,
        multiply_by_rsqrt,
        spell_out_power,
        regroup_constants,
        take_out_common_factor,
        use_log1p,
        use_expm1,
        use_log_softmax,
    ],
)
