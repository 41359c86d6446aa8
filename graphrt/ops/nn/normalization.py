"""Batch normalization, and its gradients."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

from graphrt import ops
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import UP_TO_FLOAT32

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


class _Channels:
    """Moves between a batch and vectors with one element a channel, in gradients."""

    def __init__(self, x: Value, data_format: str) -> None:
        self.others: Value
        self.spread_shape: Value
        is_first = data_format[1] == "C"
        if (rank := x.shape.rank) is not None:
            self.others = [0, *range(2, rank)] if is_first else list(range(rank - 1))
            self.spread_shape = [-1] + [1] * (rank - 2) * is_first
        else:  # either rank runs under either data_format
            inner = ops.Range(2, ops.Rank(x), 1)
            self.others = ops.ConcatV2([[0], inner if is_first else inner - 1], 0)
            self.spread_shape = ops.ConcatV2([[-1], ops.OnesLike(inner)], 0) if is_first else [-1]

    def spread(self, vector: Value) -> Value:
        return ops.Reshape(vector, self.spread_shape)

    def total(self, value: Value) -> Value:
        return ops.Sum(value, self.others)

    def mean(self, value: Value) -> Value:
        return ops.Mean(value, self.others, keep_dims=True)


class _BatchNorm:
    accumulates = True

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
    T: DType = one_of(UP_TO_FLOAT32)
    U: DType = one_of(dtypes.float32)


_INPUTS = "x: T, scale: U, offset: U, mean: U, variance: U"
_OUTPUTS = "y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U"


@op("FusedBatchNorm", _INPUTS.replace("U", "T"), _OUTPUTS.replace("U", "T"))
class FusedBatchNorm(_BatchNorm):
    """Normalizes each channel: in training by the batch's moments, else by the given ones."""

    elementwise = traits.CHANNELS  # in inference
    family = "FusedBatchNorm"
    is_layout_sensitive = True
    normalization = "batch"
    optional_gradients: ClassVar[bool] = True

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
        y = (x - mean) * self.factor(xp, scale, variance) + offset
        return xp.moveaxis(y, -1, self.axis), *running, mean, variance

    def formula(
        self, xp: ArrayModule, x: Any, scale: Any, offset: Any, mean: Any, variance: Any
    ) -> Any:
        return None if self.is_training else (x - mean) * self.factor(xp, scale, variance) + offset

    def factor(self, xp: ArrayModule, scale: Any, variance: Any) -> Any:
        return scale / xp.sqrt(variance + self.epsilon)

    def _update(self, old: Array, new: Array) -> Array:
        factor = self.exponential_avg_factor
        return new if factor == 1 else (1 - factor) * old + factor * new

    def gradient(
        self, forward: Call, grad: Value, of_mean: Value, of_variance: Value, *_: Value
    ) -> Value:
        x, scale, _, mean, variance = forward.inputs
        grad = forward.filled_like(x, 0) if grad is None else grad
        moments = forward.outputs[3:5] if self.is_training else (mean, variance)
        backward = getattr(ops, type(self).__name__.replace("Norm", "NormGrad"))
        settings = self.epsilon, self.data_format, self.is_training
        by_x, by_scale, by_offset, *_ = backward(
            grad, x, scale, *moments, *forward.outputs[5:], *settings
        )
        by_moments = [of_mean, of_variance]
        if self.is_training:
            if of_mean is not None or of_variance is not None:
                by_x += self._through_moments(forward, of_mean, of_variance)
            kept = 1 - self.exponential_avg_factor
            by_moments = [g * kept if kept and g is not None else None for g in by_moments]
        elif any(forward.needs[3:]):
            inverse = ops.Rsqrt(variance + self.epsilon)
            terms = -by_offset * scale * inverse, by_scale * scale * ops.Square(inverse) * -0.5
            by_moments = [t if g is None else t + g for t, g in zip(terms, by_moments, strict=True)]
        return by_x, by_scale, by_offset, *by_moments

    def _through_moments(self, forward: Call, of_mean: Value, of_variance: Value) -> Value:
        """The gradient of x that comes through the running moments."""
        x = forward.cast(forward.inputs[0], dtypes.float32)
        channels = _Channels(x, self.data_format)
        mean = channels.mean(x)  # anew, since no gradient passes through the reserve spaces
        count = ops.Cast(ops.Size(x) // ops.Size(mean), DstT=x.dtype)
        found = 0 if of_mean is None else channels.spread(of_mean / count)
        if of_variance is not None:
            weights = channels.spread(of_variance * 2 / ops.Maximum(count - 1, 1))
            found += weights * (x - mean)
        return forward.cast(found * self.exponential_avg_factor, self.T)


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

    family = "FusedBatchNormGrad"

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
        by_scale = _channel_sums(xp, grad * centered) * inverse
        if self.is_training:
            grad = grad - (by_offset + centered * (inverse * by_scale)) / math.prod(grad.shape[:-1])
        by_x = xp.moveaxis(grad * (scale * inverse), -1, self.axis)
        return by_x, by_scale, by_offset, xp.zeros(0), xp.zeros(0)

    def gradient(
        self, forward: Call, of_x: Value, of_scale: Value, of_offset: Value, *_: Value
    ) -> Value:
        dy, x, of_x = (forward.cast(value, dtypes.float32) for value in (*forward.inputs[:2], of_x))
        channels = _Channels(x, self.data_format)
        scale, mean, variance = map(channels.spread, forward.inputs[2:5])
        of_scale, of_offset = channels.spread(of_scale), channels.spread(of_offset)
        if self.is_training:  # the given moments count as functions of x
            mean = channels.mean(x)
            variance = channels.mean(ops.Square(x - mean))
        inverse = ops.Rsqrt(variance + self.epsilon)
        unit, gain = (x - mean) * inverse, scale * inverse

        def projected(value: Value) -> Value:
            """`value` less what normalizing takes out."""
            if not self.is_training:
                return value
            return value - channels.mean(value) - unit * channels.mean(value * unit)

        by_dy = gain * projected(of_x) + of_scale * unit + of_offset
        by_gain, by_unit = of_x * projected(dy), of_scale * dy
        if self.is_training:
            by_unit -= gain * (of_x * channels.mean(dy * unit) + dy * channels.mean(of_x * unit))
            by_x = inverse * (projected(by_unit) - gain * unit * channels.mean(by_gain))
            by_moments = [None, None]
        else:
            by_x = inverse * by_unit
            by_variance = (gain * by_gain + unit * by_unit) * ops.Square(inverse) * -0.5
            by_moments = [-channels.total(by_x), channels.total(by_variance)]
        by_data = forward.cast(by_dy, self.T), forward.cast(by_x, self.T)
        unused = [None] * len(forward.inputs[5:])
        return *by_data, channels.total(by_gain * inverse), *by_moments, *unused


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

    accumulates = True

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
