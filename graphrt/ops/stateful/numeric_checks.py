"""Ops that stop a run when a tensor holds NaN or an infinity."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError, printable
from graphrt.ir.calls import Call, Value
from graphrt.ir.context import Context
from graphrt.ir.declare import one_of, op
from graphrt.ir.dtypes import FLOAT, DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array


@op("CheckNumerics", inputs="tensor: T", outputs="output: T", stateful=True)
class CheckNumerics:
    """Its input, or an error that starts with `message` if a value is NaN or infinite."""

    debugging = "check"

    faults: ClassVar[dict[str, Callable[[Array], Array]]] = {"Inf": np.isinf, "NaN": np.isnan}

    T: DType = one_of(FLOAT)
    message: str

    def shape(self, tensor: Known) -> Shape:
        return tensor.shape

    def execute(self, context: Context, tensor: Array) -> Array:
        if np.isfinite(tensor).all():
            return tensor
        found = " and ".join(name for name, test in self.faults.items() if test(tensor).any())
        raise InvalidArgumentError(
            f"{printable(self.message)} : Tensor had {found} values.",
            "look upstream for an overflow, a division by zero or the logarithm of zero or less.",
        )

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.CheckNumerics(grad, message=f"In the gradient. {self.message}")


@op("CheckNumericsV2", inputs="tensor: T", outputs="output: T", stateful=True)
class CheckNumericsV2(CheckNumerics):
    """CheckNumerics, whose error tells the two infinities apart."""

    faults = {"-Inf": lambda x: x == -np.inf, "+Inf": lambda x: x == np.inf, "NaN": np.isnan}
