"""Greedy selection among overlapping boxes, each given as two opposite corners [y, x, y, x]."""

from __future__ import annotations

import numpy as np

from graphrt.ir.values import Array
from graphrt.ops.linalg.pieces import check_interruptions

_BLOCK = 128  # candidates settled at a time: enough to hide NumPy's overhead, few enough for cache


def _measure(boxes: Array) -> Array:
    """Five rows with a column for each box: top, left, bottom, right and area."""
    measured = np.empty((5, len(boxes)), np.float32)
    first, second = boxes[:, :2].T, boxes[:, 2:].T
    sides = np.maximum(first, second, out=measured[2:4]) - np.minimum(
        first, second, out=measured[:2]
    )
    np.multiply(sides[0], sides[1], out=measured[4])
    return measured


def _overlaps(some: Array, others: Array) -> Array:
    """Intersection over union for each pair of measured boxes; NaN where both have no area."""
    some, others = some[:, :, None], others[:, None, :]
    sides = np.minimum(some[2:4], others[2:4])
    sides -= np.maximum(some[:2], others[:2])
    sides.clip(0, np.inf, out=sides)
    shared, union = sides
    shared *= union
    np.add(some[4], others[4], out=union)
    union -= shared
    shared /= union
    return shared


def _keep_greedily(clashes: Array) -> list[int]:
    """The rows that clash with no earlier kept row. Sets of rows are the bits of an int."""
    packed = np.packbits(clashes, axis=1, bitorder="little")
    rows, width = packed.tobytes(), packed.shape[1]
    waiting, kept = (1 << len(clashes)) - 1, []
    while waiting:
        bit = waiting & -waiting
        row = bit.bit_length() - 1
        kept.append(row)
        waiting &= ~(int.from_bytes(rows[row * width : (row + 1) * width], "little") | bit)
    return kept


def suppress(boxes: Array, scores: Array, limit: int, overlap: float, floor: float) -> Array:
    """Up to `limit` indices, best first, of boxes that score above `floor`.

    A box is dropped if it overlaps one chosen before it by more than `overlap`.
    """
    order = (-scores).argsort(kind="stable")[: np.count_nonzero(scores > floor)]
    chosen, chosen_boxes = order[:0], np.empty((5, 0), np.float32)
    for start in range(0, len(order), _BLOCK):
        check_interruptions()
        if len(chosen) >= limit:
            break
        block = order[start : start + _BLOCK]
        measured = _measure(boxes[block])
        if len(chosen):
            free = ~(_overlaps(chosen_boxes, measured) > overlap).any(0)
            block, measured = block[free], measured.compress(free, 1)
        kept = np.array(_keep_greedily(_overlaps(measured, measured) > overlap), np.intp)
        chosen = np.concatenate([chosen, block[kept]])
        chosen_boxes = np.concatenate([chosen_boxes, measured.take(kept, 1)], 1)
    return chosen[:limit]


def suppress_softly(
    boxes: Array, scores: Array, limit: int, sigma: float, floor: float
) -> tuple[Array, Array]:
    """Indices and final scores, where each chosen box lowers the scores of those it overlaps."""
    measured, current = _measure(boxes), scores.copy()
    waiting = np.flatnonzero(scores > floor)
    chosen: list[int] = []
    while len(waiting) and len(chosen) < limit:
        check_interruptions()
        # Decay raises a negative score, but in TensorFlow it does not move that box forward.
        at = np.minimum(current[waiting], scores[waiting]).argmax()
        chosen.append(waiting[at])
        waiting = np.delete(waiting, at)
        overlaps = np.fmax(_overlaps(measured[:, chosen[-1:]], measured[:, waiting])[0], 0)
        current[waiting] *= np.exp(-0.5 / sigma * overlaps * overlaps)
        waiting = waiting[current[waiting] > floor]
    return np.array(chosen, np.intp), current[chosen]
