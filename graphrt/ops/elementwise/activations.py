"""Activation functions, and the ops that compute their gradients and those of other functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphrt import ops
from graphrt.ir import traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import FLOAT, INEXACT, REAL, DType, float32
from graphrt.ir.formulas import apply
from graphrt.ir.values import Array
from graphrt.ops.elementwise.broadcasting import (
    Elementwise,
    Formula,
    Partial,
    SameShape,
    elementwise,
    unary,
)

_SELU_SCALE = 1.0507009873554805
_SELU_SCALE_TIMES_ALPHA = 1.7580993408473768


def _activation(
    name: str, allowed: tuple[DType, ...], doc: str, reference: Formula, **options: Any
) -> None:
    def partial(grad: Value, x: Value, y: Value) -> Value:
        return getattr(ops, f"{name}Grad")(grad, x if name.startswith("Soft") else y)

    elementwise(name, allowed, doc, reference, "features: T", "activations: T", partial, **options)


def _activation_grad(
    name: str,
    allowed: tuple[DType, ...],
    formula: Formula,
    *curvature: Partial,
    given: str = "features",
) -> None:
    """Declare an op that is linear in its first input; `curvature` is for the second."""
    doc = f"The gradient of {name.removesuffix('Grad')}, given its {given}."
    inputs = f"gradients: T, {given}: T"
    partials = (
        lambda g, dy, x, z: getattr(ops, name)(g, x),
        *(curvature or [lambda g, dy, x, z: Call.filled_like(x, 0)]),
    )
    elementwise(name, allowed, doc, formula, inputs, "backprops: T", *partials, base=SameShape)


def _result_grad(name: str, formula: Formula, by_y: Partial) -> None:
    doc = f"The gradient of {name.removesuffix('Grad')}, given its result y."
    partials = by_y, lambda g, y, dy, z: getattr(ops, name)(y, g)
    elementwise(name, INEXACT, doc, formula, "y: T, dy: T", "z: T", *partials, base=SameShape)


def _power_grad(name: str, formula: Formula, by_y: Callable[..., Value]) -> None:
    """Declare the gradient of a power of x, which is 0 where dy is, even at a pole."""
    _result_grad(
        name,
        lambda xp, y, dy: xp.where(dy == 0, 0, formula(xp.conj(y), dy)),
        lambda g, y, dy, z: by_y(Call.conj(g), y, Call.conj(dy)),  # the op conjugates y
    )


def _sigmoid(xp: ArrayModule, x: Array) -> Array:
    negative = x.real < 0
    decay = xp.exp(xp.where(negative, x, -x))  # never overflows
    return xp.where(negative, decay, 1) / (1 + decay)


def _selu(xp: ArrayModule, x: Array) -> Array:
    return xp.where(x < 0, _SELU_SCALE_TIMES_ALPHA * xp.expm1(x), _SELU_SCALE * x)


def _selu_grad(xp: ArrayModule, grad: Array, y: Array) -> Array:
    return grad * xp.where(y >= 0, _SELU_SCALE, y + _SELU_SCALE_TIMES_ALPHA)


unary(
    "Sigmoid",
    INEXACT,
    "1 / (1 + exp(-x)).",
    _sigmoid,
    lambda g, x, y: ops.SigmoidGrad(y, g),
    formula="sigmoid",
    is_approximate=True,
    is_increasing=True,
)
_activation(
    "Relu", REAL, "max(x, 0).", lambda xp, x: xp.maximum(x, 0), formula="relu", is_idempotent=True
)
_activation(
    "Relu6",
    REAL,
    "x limited to the range from 0 to 6.",
    lambda xp, x: xp.minimum(xp.maximum(x, 0), 6),
    formula="relu6",
    is_idempotent=True,
)
_activation(
    "Elu",
    FLOAT,
    "exp(x) - 1 below 0, else x.",
    lambda xp, x: xp.where(x < 0, xp.expm1(x), x),
    is_approximate=True,
)
_activation(
    "Selu",
    FLOAT,
    "Elu, scaled so that it keeps a mean of 0 and a variance of 1.",
    _selu,
    is_approximate=True,
)
_activation(
    "Softplus",
    FLOAT,
    "log(1 + exp(x)).",
    lambda xp, x: xp.logaddexp(x, 0),
    formula="softplus",
    is_approximate=True,
)
_activation("Softsign", FLOAT, "x / (1 + |x|).", lambda xp, x: x / (1 + xp.abs(x)))

_activation_grad("ReluGrad", REAL, lambda xp, grad, x: grad * (x > 0))
_activation_grad("Relu6Grad", REAL, lambda xp, grad, x: grad * ((x > 0) & (x < 6)))
_activation_grad(
    "EluGrad",
    FLOAT,
    lambda xp, grad, y: xp.where(y < 0, grad * (y + 1), grad),
    lambda g, dy, y, z: ops.SelectV2(y < 0, g * dy, 0),
    given="outputs",
)
_activation_grad(
    "SeluGrad",
    FLOAT,
    _selu_grad,
    lambda g, dy, y, z: ops.SelectV2(y < 0, g * dy, 0),
    given="outputs",
)
_activation_grad(
    "SoftplusGrad",
    FLOAT,
    lambda xp, grad, x: grad / (1 + xp.exp(-x)),
    lambda g, dy, x, z: g * z * ops.Sigmoid(-x),
)
_activation_grad(
    "SoftsignGrad",
    FLOAT,
    lambda xp, grad, x: grad / xp.square(1 + xp.abs(x)),
    lambda g, dy, x, z: g * z * ops.Sign(x) * -2 / (abs(x) + 1),
)

_result_grad(
    "SigmoidGrad", lambda xp, y, dy: dy * y * (1 - y), lambda g, y, dy, z: g * dy * (1 - y * 2)
)
_result_grad("TanhGrad", lambda xp, y, dy: dy * (1 - y * y), lambda g, y, dy, z: g * dy * y * -2)
_power_grad("SqrtGrad", lambda y, dy: 0.5 * dy / y, lambda g, y, dy: g * dy * -0.5 / ops.Square(y))
_power_grad(
    "RsqrtGrad",
    lambda y, dy: -0.5 * (dy * y) * (y * y),
    lambda g, y, dy: g * dy * -1.5 * ops.Square(y),
)
_power_grad("ReciprocalGrad", lambda y, dy: -dy * y * y, lambda g, y, dy: g * dy * y * -2)
_power_grad("InvGrad", lambda y, dy: -dy * y * y, lambda g, y, dy: g * dy * y * -2)


class _Leaky:
    alpha: float = 0.2
    T: DType = one_of(FLOAT, default=float32)


@op("LeakyRelu", inputs="features: T", outputs="activations: T")
class LeakyRelu(_Leaky, Elementwise):
    """x above 0, else alpha * x."""

    fails_on = traits.UNEQUAL_SIZES

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return xp.where(x > 0, x, x * self.alpha)

    def formula(self, xp: ArrayModule, x: Any) -> Any:
        return apply("leaky_relu", x, self.alpha)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.LeakyReluGrad(grad, forward.inputs[0], alpha=self.alpha)


@op("LeakyReluGrad", inputs="gradients: T, features: T", outputs="backprops: T")
class LeakyReluGrad(_Leaky, SameShape):
    """The gradient of LeakyRelu, given its features."""

    def evaluate(self, xp: ArrayModule, grad: Array, x: Array) -> Array:
        return xp.where(x > 0, grad, grad * self.alpha)

    formula = evaluate

    def gradient(self, forward: Call, grad: Value) -> Value:
        x = forward.inputs[1]
        return ops.LeakyReluGrad(grad, x, alpha=self.alpha), forward.filled_like(x, 0)
