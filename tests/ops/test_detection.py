import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from tests.ops.direct import run

run = functools.partial(run, exact=False)  # the data decides the shapes

BOXES = np.float32([[0, 0, 1, 1], [1, 2, 0, 0], [5, 5, 6, 6]])  # the first two overlap by half
SCORES = np.float32([0.9, 0.8, 0.7])


def overlap(a, b):
    spans = [[set(range(*sorted(box[axis::2]))) for axis in (0, 1)] for box in (a, b)]
    shared = len(spans[0][0] & spans[1][0]) * len(spans[0][1] & spans[1][1])
    return shared and shared / (sum(len(y) * len(x) for y, x in spans) - shared)


@pytest.mark.parametrize(("count", "limit"), [(0, 5), (30, 0), (300, 7), (300, 300)])
def test_suppression_is_greedy_and_ties_go_to_the_first(count, limit):
    rng = np.random.default_rng(count)
    boxes, scores = rng.integers(0, 12, (count, 4)).tolist(), rng.integers(0, 50, count)
    expected = []
    for at in sorted(range(count), key=lambda at: -scores[at]):
        if all(overlap(boxes[at], boxes[kept]) <= 0.25 for kept in expected):
            expected.append(at)
    chosen = run(
        "NonMaxSuppressionV2", np.float32(boxes).reshape(-1, 4), np.float32(scores), limit, 0.25
    )
    assert chosen.tolist() == expected[:limit]


def test_thresholds_are_strict():
    assert run("NonMaxSuppression", BOXES, SCORES, 9, iou_threshold=0.5).tolist() == [0, 1, 2]
    assert run("NonMaxSuppressionV3", BOXES, SCORES, 9, 0.4, 0.7).tolist() == [0]
    assert run("NonMaxSuppressionV2", BOXES, [np.nan, 1.0, -np.inf], 9, 1.0).tolist() == [1]


def test_padding():
    chosen, valid = run(
        "NonMaxSuppressionV4", BOXES, SCORES, 4, 0.4, 0.0, pad_to_max_output_size=True
    )
    assert (chosen.tolist(), valid) == ([0, 2, 0, 0], 2)


def test_soft_suppression_lowers_scores():
    chosen, scores, _ = run("NonMaxSuppressionV5", BOXES, SCORES, 9, 0.1, 0.0, 0.5)
    assert chosen.tolist() == [0, 2, 1]
    assert_allclose(scores, [0.9, 0.7, 0.8 * np.exp(-0.25)], rtol=1e-6)


def test_classes_are_suppressed_apart_and_ranked_together():
    scores = np.float32([[[0.75, 0], [0.5, 1], [0.25, 0]]])
    boxes, best, classes, valid = run(
        "CombinedNonMaxSuppression", BOXES[None, :, None], scores, 2, 4, 0.4, 0.0
    )
    assert (best.tolist(), classes.tolist(), valid) == ([[1, 0.75, 0.25, 0]], [[1, 0, 0, 0]], [3])
    assert boxes[0, 0].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((SCORES[:2], 1, 0.5), "boxes and scores"),
        ((SCORES, -1, 0.5), "max_output_size"),
        ((SCORES, 1, 1.5), "iou_threshold"),
    ],
)
def test_bad_input(inputs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run("NonMaxSuppressionV2", BOXES, *inputs)
