"""Batch normalization and local response normalization, and their gradients."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array

_UP_TO_FLOAT32 = (*dtypes.HALF, dtypes.float32)
_ALL_FORMATS = ("NHWC", "NCHW", "NDHWC", "NCDHW")
_EMPTY = Shape([0])


def _merge_channels(value: Shape, axis: int, **vectors: Known) -> tuple[Shape, Shape]:
    """The shape of `value`, and that of `vectors`, which have one element for each channel."""
    channels = Shape([value[axis]])
    for name, vector in vectors.items():
        given = vector.shape.with_rank(1, name)
        channels = channels.merge(given, f"number of channels and the length of {name}")
    return value.with_dim(axis, channels[0]), channels


def _channel_sums(xp: ArrayModule, value: Array) -> Array:
    """Sums over all but the last axis, in float64, since NumPy adds such rows one by one."""
    return value.sum(tuple(range(value.ndim - 1)), xp.float64).astype(value.dtype)


class _BatchNorm:
    widen_half: ClassVar[bool] = True
    T: DType = one_of(dtypes.float32)
    epsilon: float = 1e-4
    if TYPE_CHECKING:  # declared by subclasses, to come in TensorFlow's order
        data_format: str

    @property
    def axis(self) -> int:
        """That of the channels."""
        return 1 if self.data_format[1] == "C" else -1

    def merge_channels(self, value: Shape, **vectors: Known) -> tuple[Shape, Shape]:
        # Either rank runs under either data_format, as in TensorFlow.
        value.with_rank_at_least(4, "x").with_rank_at_most(5, "x")
        return _merge_channels(value, self.axis, **vectors)


class _MixedPrecision:
    T: DType = one_of(_UP_TO_FLOAT32)
    U: DType = one_of(dtypes.float32)


_INPUTS = "x: T, scale: U, offset: U, mean: U, variance: U"
_OUTPUTS = "y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U"


@op("FusedBatchNorm", _INPUTS.replace("U", "T"), _OUTPUTS.replace("U", "T"))
class FusedBatchNorm(_BatchNorm):
    """Normalizes each channel: in training by the batch's moments, else by the given ones."""

    exponential_avg_factor: float = 1.0
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    is_training: bool = True

    def shape(
        self, x: Known, scale: Known, offset: Known, mean: Known, variance: Known
    ) -> tuple[Shape, ...]:
        vectors = {"scale": scale, "offset": offset}
        mean.shape.with_rank(1, "mean")
        variance.shape.with_rank(1, "variance")
        if not self.is_training or self.exponential_avg_factor != 1:
            vectors.update(mean=mean, variance=variance)
        y, channels = self.merge_channels(x.shape, **vectors)
        return y, channels, channels, channels, channels

    def evaluate(
        self, xp: ArrayModule, x: Array, scale: Array, offset: Array, mean: Array, variance: Array
    ) -> tuple[Array, ...]:
        if x.size == 0:
            return x, *[xp.full(scale.shape, xp.nan)] * 4
        x = xp.moveaxis(x, self.axis, -1)
        running = mean, variance
        if self.is_training:
            count = math.prod(x.shape[:-1])
            mean = _channel_sums(xp, x) / count
            variance = _channel_sums(xp, xp.square(x - mean)) / count
            unbiased = variance * (count / max(count - 1, 1))
            running = self._update(running[0], mean), self._update(running[1], unbiased)
        y = (x - mean) * (scale / xp.sqrt(variance + self.epsilon)) + offset
        return xp.moveaxis(y, -1, self.axis), *running, mean, variance

    def _update(self, old: Array, new: Array) -> Array:
        factor = self.exponential_avg_factor
        return new if factor == 1 else (1 - factor) * old + factor * new


@op("FusedBatchNormV2", _INPUTS, _OUTPUTS)
class FusedBatchNormV2(_MixedPrecision, FusedBatchNorm):
    """FusedBatchNorm whose data may be of half precision."""


@op("FusedBatchNormV3", _INPUTS, f"{_OUTPUTS}, reserve_space_3: U")
class FusedBatchNormV3(FusedBatchNormV2):
    """FusedBatchNormV2 for volumes too, with one more output that holds nothing."""

    U: DType = one_of(dtypes.bfloat16, dtypes.float32)
    data_format: str = one_of(_ALL_FORMATS, default="NHWC")

    def shape(self, *inputs: Known) -> tuple[Shape, ...]:  # type: ignore[override]
        return *super().shape(*inputs), SCALAR

    def evaluate(self, xp: ArrayModule, *inputs: Array) -> tuple[Array, ...]:  # type: ignore[override]
        return *super().evaluate(xp, *inputs), xp.zeros(())


_GRAD_INPUTS = "y_backprop: T, x: T, scale: {0}, reserve_space_1: {1}, reserve_space_2: {1}"
_GRAD_OUTPUTS = (
    "x_backprop: T, scale_backprop: {0}, offset_backprop: {0}, "
    "reserve_space_{1}: {0}, reserve_space_{2}: {0}"
)


@op("FusedBatchNormGrad", _GRAD_INPUTS.format("T", "T"), _GRAD_OUTPUTS.format("T", 3, 4))
class FusedBatchNormGrad(_BatchNorm):
    """The gradients of FusedBatchNorm by x, scale and offset, given the moments that it used."""

    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    is_training: bool = True

    def shape(
        self, grad: Known, x: Known, scale: Known, mean: Known, variance: Known, *_: Known
    ) -> tuple[Shape, ...]:
        data, channels = self.merge_channels(
            x.shape.merge(grad.shape, "shapes of x and y_backprop"),
            scale=scale,
            reserve_space_1=mean,
            reserve_space_2=variance,
        )
        return data, channels, channels, _EMPTY, _EMPTY

    def evaluate(
        self, xp: ArrayModule, grad: Array, x: Array, scale: Array, *moments: Array
    ) -> tuple[Array, ...]:
        grad = xp.moveaxis(grad, self.axis, -1)
        centered = xp.moveaxis(x, self.axis, -1) - moments[0]
        inverse = 1 / xp.sqrt(moments[1] + self.epsilon)
        by_offset = _channel_sums(xp, grad)
        by_scale = _channel_sums(xp, grad * centered * inverse)
        if self.is_training:
            grad = grad - (by_offset + centered * (inverse * by_scale)) / math.prod(grad.shape[:-1])
        by_x = xp.moveaxis(grad * (scale * inverse), -1, self.axis)
        return by_x, by_scale, by_offset, xp.zeros(0), xp.zeros(0)


@op("FusedBatchNormGradV2", _GRAD_INPUTS.format("float32", "U"), _GRAD_OUTPUTS.format("U", 3, 4))
class FusedBatchNormGradV2(_MixedPrecision, FusedBatchNormGrad):
    """The gradients of FusedBatchNormV2."""


@op(
    "FusedBatchNormGradV3",
    _GRAD_INPUTS.format("float32", "U") + ", reserve_space_3: U",
    _GRAD_OUTPUTS.format("U", 4, 5),
)
class FusedBatchNormGradV3(FusedBatchNormGradV2):
    """The gradients of FusedBatchNormV3."""

    data_format: str = one_of(_ALL_FORMATS, default="NHWC")


@op("BatchNormWithGlobalNormalization", "t: T, m: T, v: T, beta: T, gamma: T", "result: T")
class BatchNormWithGlobalNormalization:
    """Normalizes each channel by given moments, as the oldest frozen models do."""

    widen_half: ClassVar[bool] = True
    T: DType = one_of(dtypes.NUMERIC)
    variance_epsilon: float
    scale_after_normalization: bool

    def shape(self, t: Known, m: Known, v: Known, beta: Known, gamma: Known) -> Shape:
        return _merge_channels(t.shape.with_rank(4), -1, m=m, v=v, beta=beta, gamma=gamma)[0]

    def evaluate(
        self, xp: ArrayModule, t: Array, m: Array, v: Array, beta: Array, gamma: Array
    ) -> Array:
        scale = gamma if self.scale_after_normalization else 1
        return (t - m) * (scale / xp.sqrt(v + self.variance_epsilon)) + beta


class _LocalResponse:
    widen_half: ClassVar[bool] = True
    depth_radius: int = 5
    bias: float = 1.0
    alpha: float = 1.0
    beta: float = 0.5
    T: DType = one_of(_UP_TO_FLOAT32, default=dtypes.float32)

    def shape(self, first: Known, *others: Known) -> Shape:
        if self.depth_radius < 0:
            raise InvalidArgumentError(f"depth_radius is {self.depth_radius}.", "use 0 or more.")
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


@op("LRNGrad", "input_grads: T, input_image: T, output_image: T", "output: T")
class LRNGrad(_LocalResponse):
    """The gradient of LRN."""

    def evaluate(self, xp: ArrayModule, grad: Array, value: Array, result: Array) -> Array:
        norm = self.norm(value)
        through_norm = value * self.sum_nearby(grad * result / norm)
        return grad * norm**-self.beta - 2 * self.alpha * self.beta * through_norm
