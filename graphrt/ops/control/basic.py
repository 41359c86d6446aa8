"""Sources, and ops that pass their input on."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError, NotFoundError, UnimplementedError, printable
from graphrt.ir import traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, named, op
from graphrt.ir.dtypes import DType, as_dtype
from graphrt.ir.graph import Operation
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array


@op("Const", outputs="output: dtype")
class Const:
    """A constant tensor."""

    fails_on = traits.NOTHING

    value: Array
    dtype: DType

    def shape(self) -> Known:
        if not self.dtype.itemsize and self.dtype.kind != "S":
            raise UnimplementedError(
                f"graphrt cannot compute on constants of type {self.dtype}.",
                "export the model with ordinary numeric or string tensors.",
            )
        if (held := as_dtype(self.value.dtype)) is not self.dtype:
            raise InvalidArgumentError(
                f"its value is {held}, but its dtype is {self.dtype}.", "make the two agree."
            )
        return Known.of(self.value)

    def evaluate(self, xp: ArrayModule) -> Array:
        return xp.asarray(np.asarray(self.value))


@op("Placeholder", outputs="output: dtype")
class Placeholder:
    """A value that must be fed."""

    is_placeholder = is_feedable = True

    dtype: DType
    declared_shape: Shape = named("shape", default=UNKNOWN)

    def shape(self) -> Shape:
        return self.declared_shape


@op("PlaceholderV2", outputs="output: dtype")
class PlaceholderV2(Placeholder):
    """A value that must be fed, with a required shape."""

    declared_shape: Shape = named("shape")


@op("PlaceholderWithDefault", inputs="input: dtype", outputs="output: dtype")
class PlaceholderWithDefault:
    """Its input, unless a value is fed."""

    is_feedable = True
    takes_handles = True
    dtype: DType
    declared_shape: Shape = named("shape")

    def shape(self, default: Known) -> Shape:
        self.declared_shape.merge(default.shape, "declared shape and the default's")
        return self.declared_shape

    def execute(self, context: object, default: Array) -> Array:
        return default  # not `evaluate`, which would let a saved graph lose this input to folding

    def gradient(self, forward: Call, grad: Value) -> Value:
        return grad


def is_proven(node: Operation) -> bool:
    """Whether the input of a PlaceholderWithDefault or LoopCond surely has the shape it must."""
    promised = SCALAR if node.type == "LoopCond" else node.attrs.get("shape", UNKNOWN)
    return promised.relax(node.inputs[0].shape) == promised


@op("NoOp")
class NoOp:
    """Does nothing; it gathers control edges."""

    def evaluate(self, xp: ArrayModule) -> None:
        return None


@op("Identity", inputs="input: T", outputs="output: T")
class Identity:
    """Its input."""

    fails_on = traits.NOTHING
    passes_on = True
    takes_handles = True
    passes_gradients: ClassVar[bool] = True

    T: DType

    def shape(self, value: Known) -> Known:
        return value

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return value

    def gradient(self, forward: Call, grad: Value) -> Value:
        return grad


@op("StopGradient", inputs="input: T", outputs="output: T")
class StopGradient(Identity):
    """Its input, through which no gradient flows."""

    differentiable: ClassVar[bool] = False


@op("Snapshot", inputs="input: T", outputs="output: T")
@op("DeepCopy", inputs="x: T", outputs="y: T")
class Snapshot(Identity):
    """A copy of its input."""

    family = "Snapshot"


@op("GuaranteeConst", inputs="input: T", outputs="output: T")
class GuaranteeConst(Identity):
    """Its input, which is promised not to change."""


@op("PreventGradient", inputs="input: T", outputs="output: T")
class PreventGradient(Identity):
    """Its input; asking for a gradient through it is an error."""

    message: str = ""

    def gradient(self, forward: Call, grad: Value) -> Value:
        raise NotFoundError(
            f"no gradient may pass through it: {printable(self.message) or 'no reason is given'}",
            "differentiate another tensor, or put ops.StopGradient after it.",
        )


@op("IdentityN", inputs="input: T", outputs="output: T")
class IdentityN:
    """Its inputs."""

    passes_on = True
    takes_handles = True
    passes_gradients: ClassVar[bool] = True

    T: list[DType] = at_least(1)

    def shape(self, values: list[Known]) -> list[Known]:
        return values

    def evaluate(self, xp: ArrayModule, values: list[Array]) -> list[Array]:
        return values

    def gradient(self, forward: Call, grads: list[Value]) -> Value:
        return grads
