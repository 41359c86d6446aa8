"""CTC, edit distances, and ranking."""

import collections
import itertools

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.ops.direct import evaluate, gives, long, normal, refuses
from tests.support import check_kernel

LOGITS = normal(4, 1, 3)


def labellings(merges=True):
    """The probability of each, from all of its paths."""
    chances, found = np.exp(LOGITS[:, 0]), collections.Counter()
    chances /= chances.sum(1, keepdims=True)
    for path in itertools.product(range(3), repeat=4):
        kept = [label for label, _ in itertools.groupby(path)] if merges else path
        found[tuple(label for label in kept if label != 2)] += chances[range(4), path].prod()
    return found


def test_a_wide_beam_finds_the_likeliest_labellings():
    settings = {"beam_width": 50, "top_paths": 6, "merge_repeated": False}
    found = evaluate("CTCBeamSearchDecoder", LOGITS, [4], **settings)
    labels, chances = zip(*labellings().most_common(6), strict=True)
    assert tuple(map(tuple, found[6:12])) == labels
    np.testing.assert_allclose(np.exp(found[-1][0]), chances, 1e-6)
    refuses("CTCBeamSearchDecoder", [LOGITS, [0]], "only 1 labellings", **settings)
    refuses("CTCBeamSearchDecoder", [LOGITS, [5]], "5 steps", **settings)


@pytest.mark.parametrize(
    ("shape", "dtype", "width", "paths"),
    [((30, 9, 7), "f", 6, 3), ((9, 2, 40), "d", 20, 1), ((3, 2, 1), "f", 1, 1)],
)
def test_the_native_search_agrees(shape, dtype, width, paths):
    def decoded(logits, lengths):
        *parts, scores = ops.CTCBeamSearchDecoder(logits, lengths, width, paths, dtype == "f")
        return [*itertools.chain(*parts), scores]

    lengths = np.int32(shape[0] - np.arange(shape[1]))
    check_kernel(decoded, normal(*shape, dtype=dtype), lengths, tolerance=1e-5, threads=2)


@pytest.mark.parametrize("merges", [True, False])
@pytest.mark.parametrize("labels", [(0,), (1, 1), (0, 1, 0)])
def test_the_loss_sums_all_paths(labels, merges):
    places, wanted = long([[0, i] for i in range(len(labels))]), labellings(merges)[labels]
    loss, grad = evaluate("CTCLoss", LOGITS, places, labels, [4], ctc_merge_repeated=merges)
    np.testing.assert_allclose(np.exp(-loss), [wanted])
    with rt.Graph() as graph:
        x = rt.constant(np.roll(LOGITS, 1, 2), rt.float32)
        y = ops.CTCLossV2(x, places, np.int32(labels) + 1, [4], ctc_merge_repeated=merges).loss
        slopes = rt.gradients(y, x)[0]
    np.testing.assert_allclose(rt.Session(graph).run(slopes), np.roll(grad, 1, 2), atol=1e-6)


def test_labels_that_do_not_fit():
    places = long([[0, 0], [0, 1]])
    refuses("CTCLoss", [LOGITS, places, [0, 1], [1]], "1 steps for 2 labels")
    refuses("CTCLoss", [LOGITS, places, [2, 1], [4]], "the labels of sequence 0")
    refuses("CTCLoss", [LOGITS, places + 1, [0, 1], [4]], "rows")
    assert evaluate("CTCLoss", LOGITS, places, [1, 1], [2])[0] == np.inf


def test_edit_distance():
    def sparse(*words):
        places = [(row, at) for row, word in enumerate(words) for at in range(len(word))]
        return long(places), list("".join(words)), long([len(words), 9])

    parts = [*sparse("kitten", "ab", "", ""), *sparse("sitting", "", "abc")]
    gives("EditDistance", parts, [3, 2, 3, 0], normalize=False)
    gives("EditDistance", parts, [3 / 7, np.inf, 1, 0])
    refuses("EditDistance", [parts[0] - 1, *parts[1:]], "outside")


def test_isotonic_regression():
    fitted, pools = [[3, 3, 2, 2, 2, 0]], [[0, 1, 2, 2, 2, 3]]
    gives("IsotonicRegression", [[[3.0, 3, 1, 1, 4, 0]]], fitted, pools)


def test_approximate_top_k():
    x = np.float32([[3, 1], [0, 5], [2, 4]])
    gives("ApproxTopK", [x], [[3], [5], [4]], [[0], [1], [1]], k=1)
    settings = {"k": 2, "reduction_dimension": 0, "is_max_k": False}
    gives("ApproxTopK", [x], [[0, 1], [2, 4]], [[1, 0], [2, 2]], **settings)
    with rt.Graph() as graph:
        wide = rt.placeholder(rt.float32, [2, 3000])
        assert ops.ApproxTopK(wide, 10, aggregate_to_topk=False).values.shape == (2, 256)
        fixed = rt.constant(x)
        (grad,) = rt.gradients(ops.ApproxTopK(fixed, 1).values, fixed)
    assert rt.Session(graph).run(grad).tolist() == [[1, 0], [0, 1], [0, 1]]
