"""Local response normalization, and its gradient."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import UP_TO_FLOAT32, check_at_least


class _LocalResponse:
    accumulates = True

    widen_half: ClassVar[bool] = True
    depth_radius: int = 5
    bias: float = 1.0
    alpha: float = 1.0
    beta: float = 0.5
    T: DType = one_of(UP_TO_FLOAT32, default=dtypes.float32)

    def shape(self, first: Known, *others: Known) -> Shape:
        check_at_least(0, self.depth_radius, "depth_radius")
        shape = first.shape.with_rank(4)
        for other in others:
            shape = shape.merge(other.shape)
        return shape

    def sum_nearby(self, value: Array) -> Array:
        """For each channel, the sum of those within the radius."""
        total = value.copy()
        for step in range(1, min(self.depth_radius + 1, value.shape[-1])):
            total[..., step:] += value[..., :-step]
            total[..., :-step] += value[..., step:]
        return total

    def norm(self, value: Array) -> Array:
        return self.bias + self.alpha * self.sum_nearby(value * value)


@op("LRN", "input: T", "output: T")
class LRN(_LocalResponse):
    """Divides each value by a power of the sum of squares of the channels near it."""

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return value * self.norm(value) ** -self.beta

    def gradient(self, forward: Call, grad: Value) -> Value:
        settings = self.depth_radius, self.bias, self.alpha, self.beta
        return ops.LRNGrad(grad, forward.inputs[0], forward.output, *settings)


@op("LRNGrad", "input_grads: T, input_image: T, output_image: T", "output: T")
class LRNGrad(_LocalResponse):
    """The gradient of LRN."""

    def evaluate(self, xp: ArrayModule, grad: Array, value: Array, result: Array) -> Array:
        norm = self.norm(value)
        through_norm = value * self.sum_nearby(grad * result / norm)
        return grad * norm**-self.beta - 2 * self.alpha * self.beta * through_norm

    def gradient(self, forward: Call, grad: Value) -> Value:
        dy, x, y = forward.inputs
        ones = ops.Fill([forward.size_along(x, 3)] * 2, np.ones((), self.T.numpy))
        reach = ops.Minimum(self.depth_radius, forward.size_along(x, 3))
        nearby = ops.MatrixBandPart(ones, reach, reach)  # times this sums the channels within reach
        norm = ops.Square(x) @ nearby * self.alpha + self.bias
        slope = -2 * self.alpha * self.beta
        direct, shared = grad * norm**-self.beta, (grad * x) @ nearby * slope / norm
        by_norm = dy * (direct * self.beta + shared * y) / -norm
        by_x = grad * ((dy * y / norm) @ nearby) * slope + x * (by_norm @ nearby) * (2 * self.alpha)
        return direct + shared * y, by_x, shared * dy
