"""Parsing Examples, and writing Summaries."""

import sys

import numpy as np
import pytest

from graphrt.errors import InvalidArgumentError
from graphrt.formats.protobuf.records import RECORDS
from graphrt.ir import dtypes
from graphrt.ir.conversion import to_array
from tests.ops.direct import evaluate

NONE = to_array([], dtypes.string)
REQUIRED = np.zeros(0, np.int64)


def example(**features):
    message = RECORDS.Example()
    for key, items in features.items():
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(items[0])]
        getattr(message.features.feature[key], kind).value.extend(items)
    return message.SerializeToString()


BATCH = [example(n=[1, 2], s=[b"a\0"]), example(), example(n=[3, 4], s=[b"b", b"c"], x=[0.5])]


def dense(serialized, shape, default, key="n"):
    attrs = {"sparse_types": [], "dense_shapes": [shape]}
    return evaluate("ParseExample", serialized, NONE, (), (key,), (default,), **attrs)[0].tolist()


def test_dense_features_take_their_default_or_are_padded():
    assert dense(BATCH, [2], np.int64([8, 9])) == [[1, 2], [8, 9], [3, 4]]
    assert dense(BATCH, [-1], b"?", "s") == [[b"a\0", b"?"], [b"?", b"?"], [b"b", b"c"]]
    assert dense(BATCH, [-1, 2], np.int64(0)) == [[[1, 2]], [[0, 0]], [[3, 4]]]


@pytest.mark.parametrize(
    ("serialized", "shape", "default", "cause"),
    [
        (BATCH, [2], REQUIRED, "example 1 lacks"),
        (BATCH, [3], REQUIRED, "has 2 values"),
        (BATCH, [-1, 3], np.int64(0), "multiple of 3"),
        (BATCH, [2], np.float32([0, 0]), "kind int64_list"),
        (BATCH, [2], np.int64([0]), "default"),
        ([b"\xff\xff"], [2], REQUIRED, "not an Example"),
    ],
)
def test_examples_that_do_not_fit(serialized, shape, default, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        dense(serialized, shape, default)


def test_sparse_and_ragged_features():
    results = evaluate(
        "ParseExampleV2", BATCH, NONE, ["s"], NONE, ["x"], (),
        num_sparse=1, sparse_types=[dtypes.string], dense_shapes=[],
        ragged_value_types=[dtypes.float32], ragged_split_types=[dtypes.int32],
    )  # fmt: skip
    sparse = [[[0, 0], [2, 0], [2, 1]], [b"a\0", b"b", b"c"], [3, 2]]
    assert [result.tolist() for result in results] == [*sparse, [0.5], [0, 0, 0, 1]]


def test_a_single_example_has_no_batch_axis():
    results = evaluate(
        "ParseSingleExample", BATCH[2], (np.float32(0),), num_sparse=1,
        sparse_keys=["n"], sparse_types=[dtypes.int64], dense_keys=["x"], dense_shapes=[[]],
    )  # fmt: skip
    assert [result.tolist() for result in results] == [[[0], [1]], [3, 4], [2], 0.5]


def test_summaries_merge():
    scalars = evaluate("ScalarSummary", ["a", "b"], [0, 2])
    histogram = evaluate("HistogramSummary", "h", [0.0, 0.0, 1.0])
    a, b, h = RECORDS.Summary.FromString(
        evaluate("MergeSummary", (*scalars, *histogram))[0].item()
    ).value
    assert (a.tag, a.HasField("simple_value"), b.simple_value, h.tag) == ("a", True, 2, "h")
    assert (h.histo.min, h.histo.max, h.histo.num, h.histo.sum) == (0, 1, 3, 1)
    assert h.histo.bucket == [0, 2, 0, 1, 0]
    limits = [0, 1e-12, 0.9172464, 1.0089711, sys.float_info.max]
    np.testing.assert_allclose(h.histo.bucket_limit, limits, rtol=1e-6)


def test_bad_summaries():
    scalar = evaluate("ScalarSummary", "a", 1.0)
    with pytest.raises(InvalidArgumentError, match="twice"):
        evaluate("MergeSummary", (*scalar, *scalar))
    with pytest.raises(InvalidArgumentError, match="not a Summary"):
        evaluate("MergeSummary", (b"\xff",))
    with pytest.raises(InvalidArgumentError, match="NaN"):
        evaluate("HistogramSummary", "h", [np.nan])
