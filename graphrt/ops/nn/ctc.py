"""Connectionist temporal classification: its loss, and decoding what it has trained."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from graphrt import limits, ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType, float32, float64
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape, merge_dims, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.common import check_at_least, check_indices, filled
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.nn._beams import search
from graphrt.ops.sparse.components import rows_and_places


def _sizes(logits: Known, lengths: Known) -> tuple[Dim, Dim, Dim]:
    steps, batch, classes = logits.shape.with_rank(3, "the [time, batch, classes] inputs")
    batch = merge_dims(batch, lengths.shape.with_rank(1, "sequence_length")[0], "batch sizes")
    return steps, batch, classes


def _check_lengths(lengths: Array, steps: int) -> None:
    if (lengths > steps).any():
        raise InvalidArgumentError(
            f"a sequence has {lengths.max()} steps, but the inputs have {steps}.",
            "put time on the first axis, and keep the lengths within it.",
        )


@op(
    "CTCGreedyDecoder",
    inputs="inputs: T, sequence_length: int32",
    outputs="decoded_indices: int64, decoded_values: int64, decoded_shape: int64, "
    "log_probability: T",
)
class CTCGreedyDecoder:
    """Each step's best class, less blanks, as sparse rows; and minus the sum of their logits."""

    merge_repeated: bool = False
    blank_index: int = -1
    T: DType = one_of(float32, float64, default=float32)

    def shape(self, logits: Known, lengths: Known) -> tuple[Shape, ...]:
        _, batch, classes = _sizes(logits, lengths)
        if classes is not None:
            normalize_axis(self.blank_index, classes, "blank_index")
        return Shape([None, 2]), Shape([None]), Shape([2]), Shape([batch, 1])

    def evaluate(self, xp: ArrayModule, logits: Array, lengths: Array) -> tuple[Array, ...]:
        steps, batch, classes = logits.shape
        _check_lengths(lengths, steps)
        best, is_inside = logits.argmax(2).T, xp.arange(steps) < lengths[:, None]
        kept = is_inside & (best != self.blank_index % classes)
        if self.merge_repeated:
            kept[:, 1:] &= best[:, 1:] != best[:, :-1]
        counts = kept.sum(1)
        cost = xp.where(is_inside, -logits.max(2).T, 0).sum(1, keepdims=True)
        dims = xp.asarray([batch, counts.max(initial=0)])
        return xp.stack(rows_and_places(xp, counts), 1), best[kept], dims, cost


@op(
    "CTCBeamSearchDecoder",
    inputs="inputs: T, sequence_length: int32",
    outputs="decoded_indices: top_paths * int64, decoded_values: top_paths * int64, "
    "decoded_shape: top_paths * int64, log_probability: T",
)
class CTCBeamSearchDecoder:
    """The likeliest labellings that a beam search finds, each as sparse rows. Blank is last."""

    beam_width: int = at_least(1)
    top_paths: int = at_least(1)
    merge_repeated: bool = True
    T: DType = one_of(float32, float64, default=float32)

    def shape(self, logits: Known, lengths: Known) -> tuple[list[Shape] | Shape, ...]:
        steps, batch, classes = _sizes(logits, lengths)
        check_at_least(1, steps, "the number of steps")
        check_at_least(1, classes, "the number of classes")
        check_at_least(self.top_paths, self.beam_width, "beam_width")
        parts = ([Shape(dims)] * self.top_paths for dims in ([None, 2], [None], [2]))
        return *parts, Shape([batch, self.top_paths])

    def evaluate(self, xp: ArrayModule, logits: Array, lengths: Array) -> tuple[Value, ...]:
        _check_lengths(lengths, len(logits))
        scores = xp.empty((len(lengths), self.top_paths), logits.dtype)
        ranked: list[list[list[int]]] = [[] for _ in range(self.top_paths)]
        for row, length in enumerate(lengths.tolist()):
            found = search(logits[: max(length, 0), row], self.beam_width)
            if len(found) < self.top_paths:
                raise InvalidArgumentError(
                    f"sequence {row} has only {len(found)} labellings.", "lower top_paths."
                )
            for rank, (paths, prefix) in enumerate(zip(ranked, found, strict=False)):
                scores[row, rank] = prefix.total
                paths.append(prefix.labels(self.merge_repeated))
        counts = [xp.asarray([len(path) for path in paths], xp.int64) for paths in ranked]
        return (
            [xp.stack(rows_and_places(xp, each), 1) for each in counts],
            [[label for path in paths for label in path] for paths in ranked],
            [[len(lengths), each.max(initial=0)] for each in counts],
            scores,
        )


class _Loss:
    blank: ClassVar[int]
    preprocess_collapse_repeated: bool = False
    ctc_merge_repeated: bool = True
    ignore_longer_outputs_than_inputs: bool = False

    def shape(
        self, logits: Known, places: Known, labels: Known, lengths: Known
    ) -> tuple[Shape, ...]:
        steps, batch, classes = _sizes(logits, lengths)
        for size, what in ((steps, "steps"), (batch, "sequences"), (classes, "classes")):
            check_at_least(1, size, f"the number of {what}")
        count = labels.shape.with_rank(1, "labels_values")[0]
        places.shape.merge(Shape([count, 2]), "shape of labels_indices and [labels, 2]")
        return Shape([batch]), Shape([steps, batch, classes])

    def evaluate(
        self, xp: ArrayModule, logits: Array, places: Array, labels: Array, lengths: Array
    ) -> tuple[Array, Array]:
        steps, batch, classes = logits.shape
        _check_lengths(lengths, steps)
        check_at_least(0, lengths.min(), "a sequence's length")
        check_indices(xp, places[:, 0], batch, "the labels' rows")
        if (np.diff(places[:, 0]) < 0).any():
            raise InvalidArgumentError("the labels are out of order.", "sort them by row.")
        losses, grads = xp.zeros(batch), xp.zeros(logits.shape, logits.dtype)
        rows = np.split(labels, np.searchsorted(places[:, 0], np.arange(1, batch)))
        for row, (given, length) in enumerate(zip(rows, lengths.tolist(), strict=True)):
            wanted = self._cleaned(given, classes, row)
            if len(given) <= length:
                found = self._of_one(logits[:length, row].astype(np.float64), wanted)
                losses[row], grads[:length, row] = found
            elif not self.ignore_longer_outputs_than_inputs:
                raise InvalidArgumentError(
                    f"sequence {row} has {length} steps for {len(given)} labels.",
                    "set ignore_longer_outputs_than_inputs to give it no loss.",
                )
        return losses, grads

    def _cleaned(self, labels: Array, classes: int, row: int) -> Array:
        """Less those at the end that are too large, which are padding."""
        check_at_least(1, len(labels), f"the number of labels in sequence {row}")
        if self.preprocess_collapse_repeated:
            labels = labels[np.append(True, labels[1:] != labels[:-1])]
        limit = classes - bool(self.blank)
        labels = labels[: np.count_nonzero(labels < limit)]
        check_indices(np, labels, limit, f"the labels of sequence {row}")
        return labels

    def _of_one(self, logits: Array, labels: Array) -> tuple[float, Array]:
        shifted = logits - logits.max(1, keepdims=True)
        logs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        states = np.full(2 * len(labels) + 1, self.blank)
        states[1::2] = labels
        limits.check_tensor([len(logs), len(states)], 8)
        emitted = logs[:, states]
        before, after = self._paths(emitted, states), self._paths(emitted[::-1, ::-1], states[::-1])
        through = before + emitted + after[::-1, ::-1]
        total, grad = np.logaddexp.reduce(through[0]), np.exp(logs)
        if total != -np.inf:
            np.subtract.at(grad.T, states, np.exp(through - total).T)
        return -total, grad

    def _paths(self, emitted: Array, states: Array) -> Array:
        """The log probability of coming to each state at each step, before that emits."""
        is_label = np.arange(len(states)) % 2 == 1
        may_stay, may_skip = ~is_label | self.ctc_merge_repeated, is_label[2:]
        if self.ctc_merge_repeated:
            may_skip = may_skip & (states[2:] != states[:-2])
        found = filled(np, emitted.shape, -np.inf, emitted.dtype)
        found[0, :2] = 0
        for step, row in enumerate(found[1:]):
            check_interruptions()
            last = found[step] + emitted[step]
            np.copyto(row, last, where=may_stay)
            np.logaddexp(row[1:], last[:-1], out=row[1:])
            np.logaddexp(row[2:], last[:-2], out=row[2:], where=may_skip)
        return found

    def gradient(self, forward: Call, grad: Value, _: Value) -> Value:
        if grad is None:
            return None, None, None, None
        slopes = ops.PreventGradient(forward.outputs[1], message="CTC has no second derivative.")
        return ops.ExpandDims(grad, -1) * slopes, None, None, None


_LABELS = "labels_indices: int64, labels_values: int32, sequence_length: int32"


@op("CTCLoss", f"inputs: T, {_LABELS}", "loss: T, gradient: T")
class CTCLoss(_Loss):
    """Minus the log probability of each sequence's labels, and its gradient. Blank is last."""

    blank: ClassVar[int] = -1
    T: DType = one_of(float32, float64, default=float32)


@op("CTCLossV2", f"inputs: float32, {_LABELS}", "loss: float32, gradient: float32")
class CTCLossV2(_Loss):
    """CTCLoss, with the blank first."""

    blank: ClassVar[int] = 0
