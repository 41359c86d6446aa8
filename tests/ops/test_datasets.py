"""Datasets inside a graph, and the refusal of input pipelines."""

import gzip

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import run

LONGS = {"output_types": [rt.int64], "output_shapes": [None]}


def function(name, build, *dtypes):
    with rt.Graph() as body:
        inputs = [rt.placeholder(dtype) for dtype in dtypes or [rt.int64]]
        results = build(*inputs)
        outputs = list(map(ops.Identity, results if isinstance(results, list) else [results]))
    return rt.GraphToFunction(body, name, inputs, outputs)


def numbers(stop):
    return ops.RangeDataset(0, stop, 1, **LONGS)


def whole(dataset, kind=LONGS):
    return ops.DatasetToSingleElement(ops.BatchDatasetV2(dataset, 99, False, **kind), **kind)[0]


def padded():
    rows = ops.MapDataset(numbers(3), [], function("rows", lambda n: ops.Range(0, n, 1)), **LONGS)
    batches = ops.PaddedBatchDatasetV2(rows, 3, [[-1]], [np.int64(7)], False, [None])
    return ops.UnbatchDataset(batches, **LONGS)


ODD, SUM = (lambda n: ops.Equal(n % 2, 1)), (lambda total, n: [total + n, total])
CASES = {
    "slices": (lambda: ops.TensorSliceDataset([np.int64([[1], [2]])], [None]), [[1], [2]], 2),
    "skip": (lambda: ops.SkipDataset(numbers(4), 3, **LONGS), [3], 1),
    "cycle": (
        lambda: ops.TakeDataset(ops.RepeatDataset(numbers(2), -1, **LONGS), 3, **LONGS),
        [0, 1, 0],
        3,
    ),
    "join": (lambda: ops.ConcatenateDataset(numbers(1), numbers(2), **LONGS), [0, 0, 1], 3),
    "drop": (lambda: ops.BatchDatasetV2(numbers(5), 2, True, **LONGS), [[0, 1], [2, 3]], 2),
    "filter": (lambda: ops.FilterDataset(numbers(5), [], function("f", ODD), **LONGS), [1, 3], -2),
    "flat": (
        lambda: ops.FlatMapDataset(numbers(3), [], function("f", numbers), **LONGS),
        [0, 0, 1],
        -2,
    ),
    "scan": (
        lambda: ops.ScanDataset(
            numbers(4), [np.int64(5)], [], function("f", SUM, rt.int64, rt.int64), **LONGS
        ),
        [5, 5, 6, 8],
        -2,
    ),
    "padded": (padded, [[7, 7], [0, 7], [0, 1]], -2),
}


@pytest.mark.parametrize("name", CASES)
def test_elements_and_cardinality(name):
    build, elements, size = CASES[name]
    found = run(lambda: [whole(dataset := build()), ops.DatasetCardinality(dataset)])
    assert [value.tolist() for value in found] == [elements, size]


def test_a_function_sees_what_it_captures_as_it_is_now():
    add = function(
        "add", lambda t, n, v: t + n * ops.ReadVariableOp(v, rt.int64), *[rt.int64] * 2, rt.resource
    )
    with rt.Graph() as graph:
        handle, value = ops.VarHandleOp(rt.int64, []), rt.placeholder(rt.int64, [])
        assign = ops.AssignVariableOp(handle, value)
        (total,) = ops.ReduceDataset(numbers(4), [np.int64(0)], [handle], add, **LONGS)
    session = rt.Session(graph)
    for scale in range(5):
        session.run(assign, {value: scale})
        assert session.run(total) == 6 * scale


def test_an_iterator_ends():
    with rt.Graph() as graph:
        iterator = ops.AnonymousIteratorV3(**LONGS)
        with rt.control_dependencies([ops.MakeIterator(numbers(1), iterator)]):
            (first,) = ops.IteratorGetNext(iterator, **LONGS)
        with rt.control_dependencies([first]):
            has_more = ops.OptionalHasValue(ops.IteratorGetNextAsOptional(iterator, **LONGS))
            (second,) = ops.IteratorGetNext(iterator, **LONGS)
    assert rt.Session(graph).run([first, has_more]) == [0, False]
    with pytest.raises(errors.OutOfRangeError):
        rt.Session(graph).run(second)


def test_a_timeout_stops_an_endless_dataset():
    with rt.Graph() as graph:
        last = whole(ops.SkipDataset(numbers(2**62), 2**61, **LONGS))
    with pytest.raises(errors.DeadlineExceededError):
        rt.Session(graph).make_callable(last)(timeout=0.02)


def test_a_table_is_filled_from_lines_that_may_be_read(tmp_path):
    (tmp_path / "words.gz").write_bytes(gzip.compress(b"a\r\nb\n"))
    with rt.Graph() as graph:
        lines = ops.TextLineDataset(str(tmp_path / "words.gz"), "GZIP", 0)
        pairs = ops.ZipDataset([lines, numbers(9)], [rt.string, rt.int64], [[], []])
        table = ops.HashTableV2(rt.string, rt.int64)
        with rt.control_dependencies([ops.InitializeTableFromDataset(table, pairs)]):
            found = ops.LookupTableFindV2(table, ["b", "c", "a"], np.int64(-1))
    assert rt.Session(graph, allow_paths=[tmp_path]).run(found).tolist() == [1, -1, 0]
    with pytest.raises(errors.PermissionDeniedError):
        rt.Session(graph).run(found)


def test_an_input_pipeline_is_refused_with_what_to_feed():
    with rt.Graph() as graph:
        iterator = graph.add("IteratorV2", check=False).output(0)
        following = graph.add(
            "IteratorGetNext",
            [iterator],
            {"output_types": [rt.int64], "output_shapes": [rt.Shape([])]},
            name="next",
            check=False,
        )
        y = following.outputs[0] + 1
    with pytest.raises(errors.UnimplementedError, match=r"(?s)input pipeline.*feed 'next:0'"):
        rt.Session(graph).run(y)
    assert rt.Session(graph).run(y, {"next:0": 2}) == 3
