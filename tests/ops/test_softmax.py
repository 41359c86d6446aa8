import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from tests.ops.direct import normal, run


def test_extreme_logits():
    logits = [[1e4, 1e4], [-np.inf, 3.0], [np.inf, 0.0], [-500.0, 0.0]]
    assert_allclose(run("Softmax", logits), [[0.5, 0.5], [0, 1], [np.nan, np.nan], [0, 1]])
    assert run("LogSoftmax", logits)[3].tolist() == [-500, 0]


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_logits(shape):
    assert run("Softmax", normal(*shape)).shape == run("LogSoftmax", normal(*shape)).shape == shape


def test_cross_entropies_agree():
    logits, labels = normal(3, 4), [2, 0, 3]
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    for loss, backprop in (
        run("SoftmaxCrossEntropyWithLogits", logits, np.eye(4)[labels]),
        run("SparseSoftmaxCrossEntropyWithLogits", logits, labels),
    ):
        assert_allclose(loss, -np.log(chances[range(3), labels]))
        assert_allclose(backprop, chances - np.eye(4)[labels])


@pytest.mark.parametrize("label", [-1, 4])
def test_a_label_must_be_a_class(label):
    with pytest.raises(InvalidArgumentError, match="from 0 to 3"):
        run("SparseSoftmaxCrossEntropyWithLogits", normal(1, 4), [label])
