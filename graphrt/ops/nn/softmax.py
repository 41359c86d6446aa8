"""Softmax over the last axis, and the cross-entropy losses built on it."""

from __future__ import annotations

from typing import ClassVar

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array


def _shifted(logits: Array) -> Array:
    """`logits` less each row's greatest, so that exponentials cannot overflow."""
    return logits - logits.max(-1, keepdims=True) if logits.size else logits


def _softmax(xp: ArrayModule, logits: Array) -> Array:
    powers = xp.exp(_shifted(logits))
    return powers / powers.sum(-1, keepdims=True)


def _log_softmax(xp: ArrayModule, logits: Array) -> Array:
    shifted = _shifted(logits)
    return shifted - xp.log(xp.exp(shifted).sum(-1, keepdims=True))


def _through_softmax(probabilities: Value, grad: Value) -> Value:
    return (grad - ops.Sum(grad * probabilities, -1, keep_dims=True)) * probabilities


def _whole_logits(forward: Call) -> Value:
    """The logits of a cross entropy, as they were broadcast against its labels."""
    logits, like = forward.inputs[0], forward.outputs[1]
    is_whole = logits.shape == like.shape and like.shape.is_fully_defined()
    return logits if is_whole else ops.BroadcastTo(logits, forward.shape_of(like))


def _by_logits(forward: Call, of_loss: Value, of_backprop: Value) -> Value:
    """The gradient of a cross entropy, whose second result has a gradient only at second order."""
    terms = [] if of_loss is None else [ops.ExpandDims(of_loss, -1) * forward.outputs[1]]
    if of_backprop is not None:
        terms.append(_through_softmax(ops.Softmax(_whole_logits(forward)), of_backprop))
    return sum(terms[1:], terms[0])


class _OnLogits:
    accumulates = True

    widen_half: ClassVar[bool] = True
    T: DType = one_of(dtypes.FLOAT)


@op("Softmax", "logits: T", "softmax: T")
class Softmax(_OnLogits):
    """Exponentials, scaled to sum to 1 along the last axis."""

    fails_on = traits.UNEQUAL_SIZES
    normalization = "softmax"

    def shape(self, logits: Known) -> Shape:
        return logits.shape.with_rank_at_least(1, "logits")

    def evaluate(self, xp: ArrayModule, logits: Array) -> Array:
        return _softmax(xp, logits)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return _through_softmax(forward.output, grad)


@op("LogSoftmax", "logits: T", "logsoftmax: T")
class LogSoftmax(Softmax):
    """The logarithm of Softmax, computed without underflow."""

    normalization = "log_softmax"

    def evaluate(self, xp: ArrayModule, logits: Array) -> Array:
        return _log_softmax(xp, logits)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return grad - ops.Sum(grad, -1, keep_dims=True) * ops.Exp(forward.output)


@op("SoftmaxCrossEntropyWithLogits", "features: T, labels: T", "loss: T, backprop: T")
class SoftmaxCrossEntropyWithLogits(_OnLogits):
    """Each row's cross entropy between `labels` and the softmax of `features`, and its gradient."""

    optional_gradients: ClassVar[bool] = True

    def shape(self, logits: Known, labels: Known) -> tuple[Shape, Shape]:
        both = logits.shape.broadcast(labels.shape).with_rank(2, "features, broadcast with labels,")
        return both[:1], both

    def evaluate(self, xp: ArrayModule, logits: Array, labels: Array) -> tuple[Array, Array]:
        logits, labels = xp.broadcast_arrays(logits, labels)
        return (labels * -_log_softmax(xp, logits)).sum(-1), _softmax(xp, logits) - labels

    def gradient(self, forward: Call, of_loss: Value, of_backprop: Value) -> Value:
        logits, labels = forward.inputs
        by_logits = forward.unbroadcast(_by_logits(forward, of_loss, of_backprop), logits)
        if not forward.needs[1]:
            return by_logits, None
        terms = [] if of_backprop is None else [of_backprop]
        if of_loss is not None:
            terms.append(ops.ExpandDims(of_loss, -1) * ops.LogSoftmax(_whole_logits(forward)))
        return by_logits, forward.unbroadcast(-sum(terms[1:], terms[0]), labels)


@op("SparseSoftmaxCrossEntropyWithLogits", "features: T, labels: Tlabels", "loss: T, backprop: T")
class SparseSoftmaxCrossEntropyWithLogits(_OnLogits):
    """SoftmaxCrossEntropyWithLogits where each label is the number of a class."""

    optional_gradients: ClassVar[bool] = True

    Tlabels: DType = one_of(dtypes.INDEX, default=dtypes.int64)

    def shape(self, logits: Known, labels: Known) -> tuple[Shape, Shape]:
        (batch,) = labels.shape.with_rank(1, "labels")
        both = logits.shape.with_rank(2, "features").merge_dim(0, batch, "batch sizes")
        if both[1] == 0:
            raise InvalidArgumentError("there are no classes.", "give features one column or more.")
        return both[:1], both

    def evaluate(self, xp: ArrayModule, logits: Array, labels: Array) -> tuple[Array, Array]:
        classes = logits.shape[1]
        if (wrong := labels[(labels < 0) | (labels >= classes)]).size:
            raise InvalidArgumentError(
                f"the label {wrong[0]} is not a class.", f"use labels from 0 to {classes - 1}."
            )
        chosen = xp.arange(len(labels)), labels
        backprop = _softmax(xp, logits)
        backprop[chosen] -= 1
        return 0 - _log_softmax(xp, logits)[chosen], backprop

    def gradient(self, forward: Call, of_loss: Value, of_backprop: Value) -> Value:
        return _by_logits(forward, of_loss, of_backprop), None
