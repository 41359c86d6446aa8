import numpy as np
import pytest

from tests.ops.direct import counting, gives, refuses

NAN = float("nan")


def test_gather():
    gives("Gather", [["a", "b"], 1], b"b")
    gives("GatherV2", [counting(2, 3), [[2], [0]], -1], [[[2], [0]], [[5], [3]]])
    gives("GatherV2", [counting(2, 3), [[2], [0]], 1], [[2], [3]], batch_dims=-1)
    gives("GatherV2", [counting(2, 2, 3), [2, 0], 2], [[2, 5], [6, 9]], batch_dims=1)
    refuses("GatherV2", [[1, 2], [0, -1], 0], r"indices\[1\] is -1")
    refuses("GatherV2", [[1, 2], 2, 0], "indices is 2")


def test_gather_nd():
    x = counting(2, 3)
    gives("GatherNd", [x, [[1, 2], [0, 1]]], [5, 1])
    gives("GatherNd", [x, [[[1]]]], [[[3, 4, 5]]])
    gives("GatherNd", [x, np.zeros((2, 0), np.int32)], [x, x])
    gives("GatherNd", [x, [[0, 3], [1, 1]]], [0, 4], bad_indices_policy="IGNORE")
    refuses("GatherNd", [x, [[0, 3]]], "outside")


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("Update", [7, 5, 2]),
        ("Add", [12, 5, 15]),
        ("Sub", [-2, 5, -5]),
        ("Min", [5, 5, 2]),
        ("Max", [7, 5, 8]),
    ],
)
def test_tensor_scatter_with_a_repeated_index(suffix, expected):
    gives(f"TensorScatter{suffix}", [[5, 5, 5], [[2], [0], [2]], [8, 7, 2]], expected)


def test_scatter_nd():
    gives("ScatterNd", [[[1], [1]], [[1, 2], [3, 4]], [2, 2]], [[0, 0], [4, 6]])
    gives("ScatterNd", [[[5], [1]], [1, 2], [2]], [0, 2], bad_indices_policy="IGNORE")
    gives("ScatterNd", [counting(0, 1), counting(0), [2]], [0, 0])
    refuses("ScatterNd", [[[-1]], [1], [2]], "outside")
    refuses("ScatterNd", [[[0]], [1, 2], [2]], "must be equal")
    refuses("ScatterNd", [[0, 1], [1, 2], [2]], "one row for each")


def test_partition_and_stitch():
    gives("DynamicPartition", [[5, 6, 7], [2, 0, 2]], [6], [], [5, 7], num_partitions=3)
    gives("DynamicStitch", [([2, 0], 2, [1]), ([5, 6], 7, [8])], [6, 8, 7])
    refuses("DynamicPartition", [[5], [1]], "partitions", num_partitions=1)
    refuses("ParallelDynamicStitch", [([-1, 1],), ([5, 6],)], "is -1")


def test_where():
    gives("Where", [[[0.0, NAN], [2.0, -0.0]]], [[0, 1], [1, 0]])


def test_top_k_puts_the_first_of_equals_first():
    gives("TopKV2", [np.uint8([[0, 9, 3, 9]]), 3], [[9, 9, 3]], [[1, 3, 2]])
    gives("TopK", [[1.0, 2.0]], [], [], k=0)
    refuses("TopKV2", [[1, 2], 3], "needs 3")


def test_order_statistics():
    gives("NthElement", [[[3, 1, 2]], 0], [3], reverse=True)
    refuses("NthElement", [[3, 1], 2], "needs 3")
    scores = [[1.0, 1.0, 0.0], [1.0, 2.0, 0.0], [NAN, 2.0, 0.0], [0.0, 0.0, 0.0]]
    gives("InTopKV2", [scores, [1, 0, 1, 3], 1], [True, False, False, False])
    gives("InTopK", [scores, [1, 0, 1, 3]], [True, True, False, False], k=2)


@pytest.mark.parametrize("length", [0, 1, 4, 7])
@pytest.mark.parametrize(("op_type", "side"), [("LowerBound", "left"), ("UpperBound", "right")])
def test_bounds(op_type, side, length):
    rows = np.sort(np.random.default_rng(0).integers(0, 5, (2, length)))
    values = np.tile(np.arange(-1, 6), (2, 1))
    gives(op_type, [rows, values], [np.searchsorted(row, values[0], side) for row in rows])


def test_unique_keeps_the_order_of_appearance():
    gives("UniqueWithCounts", [["b", "a", "b"]], [b"b", b"a"], [0, 1, 0], [2, 1])
    gives("Unique", [[NAN, 0.0, NAN, -0.0]], [NAN, 0.0, NAN], [0, 1, 2, 1])
    gives("UniqueV2", [[[3, 1, 3], [0, 0, 0]], [1]], [[3, 1], [0, 0]], [0, 1, 0])
    refuses("Unique", [[[1]]], "rank 1")


def test_list_diff_and_unravel():
    gives("ListDiff", [[4, 1, 4, 2], [1, 9]], [4, 4, 2], [0, 2, 3])
    gives("UnravelIndex", [[5, 1], [2, 3]], [[1, 0], [2, 1]])
    refuses("UnravelIndex", [6, [2, 3]], "is 6")


def test_rows_change_in_a_copy():
    gives("InplaceUpdate", [[1, 2, 3], [-1, 0], [7, 8]], [8, 2, 7])
    gives("InplaceAdd", [[1, 2, 3], [1, 1], [7, 8]], [1, 17, 3])
    gives("InplaceSub", [[[1, 2]], [0], [[7, 9]]], [[-6, -7]])
    refuses("InplaceAdd", [[1, 2, 3], [1], [7, 8]], "shapes of v")


def test_scatter_nd_joins_strings():
    rows = np.array([[b"a", b"b\0"], [b"c", b"d"], [b"e", b""]], object)
    joined = np.array([[b"e", b""], [b"", b""], [b"ac", b"b\0d"]], object)
    gives("ScatterNd", ([[2], [2], [0]], rows, [3, 2]), joined)
    gives("ScatterNd", ([[2], [2], [0]], rows[:, 0], [3]), joined[:, 0])


@pytest.mark.parametrize(("name", "best"), [("TensorScatterMax", 3), ("TensorScatterMin", 1)])
def test_scattered_extremes_pass_over_updates_of_nan(name, best):
    gives(name, ([1, np.nan], [[0], [0], [1]], [np.nan, 3, 2]), [best, np.nan])


def test_top_k_puts_nan_last():
    gives("TopKV2", ([1, np.nan, 3, 2], 1), [3], [2])
    gives("TopKV2", ([np.nan, -np.inf, 3, 3], 4), [3, 3, -np.inf, np.nan], [2, 3, 1, 0])
