"""Non-maximum suppression: keeping the best of boxes that overlap."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Dim, Shape, merge_dims, product
from graphrt.ir.values import Array
from graphrt.ops.common import check_at_least, count_of
from graphrt.ops.media.boxes import suppress, suppress_softly

_SCORE_TYPES = (dtypes.float16, dtypes.float32)
_ANY_LENGTH = Shape([None])
_LOWEST_SCORE = -3.4028234663852886e38  # that of float32, which is itself too low to be chosen


def _scalar(known: Known, name: str) -> float | None:
    known.shape.with_rank(0, name)
    return None if known.value is None else float(known.value)


def _check_overlap(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InvalidArgumentError(f"iou_threshold is {threshold}.", "use a value from 0 to 1.")


def _check_inputs(boxes: Known, scores: Known, limit: Known, *thresholds: Known) -> Dim:
    """The most boxes that may be chosen, if known."""
    corners = boxes.shape.with_rank(2, "boxes").merge_dim(1, 4, "coordinates of a box")
    merge_dims(corners[0], scores.shape.with_rank(1, "scores")[0], "numbers of boxes and scores")
    if thresholds:
        _check_overlap(_scalar(thresholds[0], "iou_threshold"))
    for threshold in thresholds[1:]:
        threshold.shape.with_rank(0, "score_threshold")
    return count_of(limit, "max_output_size", 0)


@op(
    "NonMaxSuppression",
    "boxes: float32, scores: float32, max_output_size: int32",
    "selected_indices: int32",
)
class NonMaxSuppression:
    """Indices of boxes by falling score, less those that overlap a chosen one too much."""

    iou_threshold: float = 0.5

    def shape(self, boxes: Known, scores: Known, limit: Known) -> Shape:
        _check_overlap(self.iou_threshold)
        _check_inputs(boxes, scores, limit)
        return _ANY_LENGTH

    def evaluate(self, xp: ArrayModule, boxes: Array, scores: Array, limit: Array) -> Array:
        return suppress(boxes, scores, int(limit), self.iou_threshold, _LOWEST_SCORE)


_BOXES = "boxes: T, scores: T, max_output_size: int32"
_THRESHOLDS = "iou_threshold: T_threshold, score_threshold: T_threshold"


class _Scored:
    widen_half: ClassVar[bool] = True
    T: DType = one_of(_SCORE_TYPES, default=dtypes.float32)


class _Thresholded(_Scored):
    T_threshold: DType = one_of(_SCORE_TYPES, default=dtypes.float32)


@op("NonMaxSuppressionV2", f"{_BOXES}, iou_threshold: T_threshold", "selected_indices: int32")
class NonMaxSuppressionV2(_Thresholded):
    """NonMaxSuppression whose greatest allowed overlap is an input."""

    def shape(self, *inputs: Known) -> Shape:
        _check_inputs(*inputs)
        return _ANY_LENGTH

    def evaluate(
        self,
        xp: ArrayModule,
        boxes: Array,
        scores: Array,
        limit: Array,
        overlap: Array,
        floor: Array | float = _LOWEST_SCORE,
    ) -> Array:
        return suppress(boxes, scores, int(limit), float(overlap), float(floor))


@op("NonMaxSuppressionV3", f"{_BOXES}, {_THRESHOLDS}", "selected_indices: int32")
class NonMaxSuppressionV3(NonMaxSuppressionV2):
    """NonMaxSuppressionV2 among the boxes that score above a threshold."""


class _Padded:
    pad_to_max_output_size: bool = False

    def chosen_shape(self, *inputs: Known) -> Shape:
        limit = _check_inputs(*inputs)
        return Shape([limit]) if self.pad_to_max_output_size else _ANY_LENGTH

    def pad(self, values: Array, limit: Array) -> Array:
        missing = int(limit) - len(values)
        return np.pad(values, (0, missing)) if self.pad_to_max_output_size else values


@op(
    "NonMaxSuppressionV4",
    f"{_BOXES}, {_THRESHOLDS}",
    "selected_indices: int32, valid_outputs: int32",
)
class NonMaxSuppressionV4(_Padded, _Thresholded):
    """NonMaxSuppressionV3 that can pad its result with zeros, and says how much of it counts."""

    def shape(self, *inputs: Known) -> tuple[Shape, Shape]:
        return self.chosen_shape(*inputs), SCALAR

    def evaluate(
        self, xp: ArrayModule, boxes: Array, scores: Array, limit: Array, *thresholds: Array
    ) -> tuple[Array, int]:
        chosen = suppress(boxes, scores, int(limit), *map(float, thresholds))
        return self.pad(chosen, limit), len(chosen)


@op(
    "NonMaxSuppressionV5",
    f"{_BOXES}, iou_threshold: T, score_threshold: T, soft_nms_sigma: T",
    "selected_indices: int32, selected_scores: T, valid_outputs: int32",
)
class NonMaxSuppressionV5(_Padded, _Scored):
    """NonMaxSuppressionV4 that, for a positive sigma, lowers scores instead of dropping boxes."""

    def shape(self, *inputs: Known) -> tuple[Shape, Shape, Shape]:
        check_at_least(0, _scalar(inputs[-1], "soft_nms_sigma"), "soft_nms_sigma")
        chosen = self.chosen_shape(*inputs[:-1])
        return chosen, chosen, SCALAR

    def evaluate(
        self, xp: ArrayModule, boxes: Array, scores: Array, limit: Array, *settings: Array
    ) -> tuple[Array, Array, int]:
        overlap, floor, sigma = map(float, settings)
        if sigma > 0:
            chosen, final = suppress_softly(boxes, scores, int(limit), sigma, floor)
        else:
            chosen = suppress(boxes, scores, int(limit), overlap, floor)
            final = scores[chosen]
        return self.pad(chosen, limit), self.pad(final, limit), len(chosen)


@op(
    "CombinedNonMaxSuppression",
    "boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32, "
    "iou_threshold: float32, score_threshold: float32",
    "nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32",
)
class CombinedNonMaxSuppression:
    """Suppresses within each class of each image, and keeps the image's best across classes."""

    pad_per_class: bool = False
    clip_boxes: bool = True

    def _length(self, per_class: Dim, total: Dim, classes: Dim) -> Dim:
        most = product([per_class, classes]) if self.pad_per_class else total
        return None if most is None or total is None else min(most, total)

    def shape(
        self, boxes: Known, scores: Known, per_class: Known, total: Known, *thresholds: Known
    ) -> tuple[Shape, ...]:
        corners = boxes.shape.with_rank(4, "boxes").merge_dim(3, 4, "coordinates of a box")
        classes = scores.shape.with_rank(3, "scores")[2]
        batch = corners[:2].merge(scores.shape[:2], "first two sizes of boxes and scores")[0]
        if corners[2] != 1:
            merge_dims(corners[2], classes, "classes of boxes (unless 1) and of scores")
        _check_overlap(_scalar(thresholds[0], "iou_threshold"))
        thresholds[1].shape.with_rank(0, "score_threshold")
        limits = (
            count_of(per_class, "max_output_size_per_class", 1),
            count_of(total, "max_total_size", 1),
        )
        chosen = Shape([batch, self._length(*limits, classes)])
        return chosen + (4,), chosen, chosen, Shape([batch])

    def evaluate(
        self,
        xp: ArrayModule,
        boxes: Array,
        scores: Array,
        per_class: Array,
        total: Array,
        *thresholds: Array,
    ) -> tuple[Array, ...]:
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))
        length = self._length(int(per_class), int(total), scores.shape[2]) or 0
        best_boxes = np.zeros((len(scores), length, 4), np.float32)
        best_scores, classes = np.zeros((2, len(scores), length), np.float32)
        counts = np.zeros(len(scores), np.int32)
        for image in range(len(scores)):
            rows, labels = _best_of_classes(
                boxes[image], scores[image], int(per_class), *thresholds
            )
            rows, labels = rows[:length], labels[:length]
            counts[image] = count = len(rows)
            best_boxes[image, :count] = boxes[image, rows, labels]
            best_scores[image, :count] = scores[image, rows, labels]
            classes[image, :count] = labels
        return (
            best_boxes.clip(0, 1) if self.clip_boxes else best_boxes,
            best_scores,
            classes,
            counts,
        )


def _best_of_classes(
    boxes: Array, scores: Array, limit: int, overlap: Array, floor: Array
) -> tuple[Array, Array]:
    """The boxes and the classes that survive suppression within each class, best first."""
    survives = np.zeros(scores.shape, bool)
    for label in np.flatnonzero((scores > floor).any(0)):
        chosen = suppress(boxes[:, label], scores[:, label], limit, float(overlap), float(floor))
        survives[chosen, label] = True
    labels, rows = survives.T.nonzero()
    order = (-scores[rows, labels]).argsort(kind="stable")
    return rows[order], labels[order]


@op(
    "NonMaxSuppressionWithOverlaps",
    "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32, "
    "score_threshold: float32",
    "selected_indices: int32",
)
class NonMaxSuppressionWithOverlaps:
    """NonMaxSuppressionV3 from a matrix of how much each box overlaps each other."""

    def shape(self, overlaps: Known, scores: Known, limit: Known, *thresholds: Known) -> Shape:
        rows, columns = overlaps.shape.with_rank(2, "overlaps")
        count = merge_dims(rows, columns, "rows and columns of overlaps")
        merge_dims(count, scores.shape.with_rank(1, "scores")[0], "numbers of boxes and scores")
        for scalar in limit, *thresholds:
            scalar.shape.with_rank(0, "max_output_size or a threshold")
        count_of(limit, "max_output_size")
        return _ANY_LENGTH

    def evaluate(
        self, xp: ArrayModule, overlaps: Array, scores: Array, limit: Array, *thresholds: Array
    ) -> Array:
        waiting = (-scores).argsort(kind="stable")[: np.count_nonzero(scores > thresholds[1])]
        chosen: list[int] = []
        while len(waiting) and len(chosen) < limit:
            chosen.append(waiting[0])
            waiting = waiting[1:][~(overlaps[waiting[1:], waiting[0]] > thresholds[0])]
        return np.array(chosen, np.int32)
