import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.ops.direct import counting, evaluate, gives, long, refuses

INDICES, VALUES, DIMS = long([[2, 1], [0, 1], [2, 0]]), [5, 6, 7], long([3, 2])
DENSE = np.int32([[0, 6], [0, 0], [7, 5]])


def test_sparse_to_dense():
    gives("SparseToDense", [INDICES, DIMS, VALUES, 0], DENSE, validate_indices=False)
    gives("SparseToDense", [[0, 2], [3], "x", "-"], [b"x", b"-", b"x"])
    refuses("SparseToDense", [INDICES, DIMS, VALUES, 0], "out of order")
    refuses("SparseToDense", [3, [3], 1, 0], "outside")


def test_rearranging_entries():
    gives("SparseReorder", [INDICES, VALUES, DIMS], [[0, 1], [2, 0], [2, 1]], [6, 7, 5])
    gives("SparseReshape", [INDICES, DIMS, long([2, -1])], [[1, 2], [0, 1], [1, 1]], [2, 3])
    gives(
        "SparseFillEmptyRows",
        [INDICES, VALUES, DIMS, 9],
        [[0, 1], [1, 0], [2, 1], [2, 0]],
        [6, 9, 5, 7],
        [False, True, False],
        [2, 0, 3],
    )
    refuses("SparseReorder", [INDICES, [1], DIMS], "must be equal")


def test_sparse_products():
    gives("SparseTensorDenseMatMul", [INDICES, VALUES, DIMS, DENSE.T], DENSE @ DENSE.T)
    adjoints = {"adjoint_a": True, "adjoint_b": True}
    gives("SparseTensorDenseMatMul", [INDICES, VALUES, DIMS, DENSE.T], DENSE.T @ DENSE, **adjoints)
    refuses("SparseTensorDenseMatMul", [INDICES, VALUES, DIMS, DENSE], "inner sizes")


def test_ragged_range():
    gives("RaggedRange", [[0, 5, 4], [5, 5, 0], [2, 1, -3]], [0, 3, 3, 5], [0, 2, 4, 4, 1])
    gives("RaggedRange", [0.0, 1.0, 0.75], [0, 2], [0, 0.75])
    refuses("RaggedRange", [0, 1, 0], "delta is 0")
    refuses("RaggedRange", [0.0, float("inf"), 1.0], "too long")


def test_ragged_to_dense():
    by_splits = {"row_partition_types": ["ROW_SPLITS"]}
    by_ids = {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]}
    dense = [[5, 6], [0, 0], [7, 0]]
    gives("RaggedTensorToTensor", [-1, VALUES, 0, ([0, 2, 2, 3],)], dense, **by_splits)
    gives("RaggedTensorToTensor", [[-1, 1], VALUES, 0, (2, [0, 0, 1])], [[5], [7]], **by_ids)
    refuses("RaggedTensorToTensor", [-1, VALUES, 0, ([0, 4, 3],)], "rise", **by_splits)


def test_ragged_rows():
    splits = ([0, 2, 2, 3],)
    gives("RaggedTensorToSparse", [splits, VALUES], [[0, 0], [0, 1], [2, 0]], VALUES, [3, 2])
    gives("RaggedGather", [splits, VALUES, [2, 0]], [0, 1, 3], [7, 5, 6], OUTPUT_RAGGED_RANK=1)
    refuses("RaggedGather", [splits, VALUES, [3]], "is 3", OUTPUT_RAGGED_RANK=1)


def sparse(dense):
    return np.argwhere(dense), dense[dense != 0], long(dense.shape)


A, B = np.int32([[1, 0, -2], [0, 0, 0], [0, -4, 0]]), np.int32([[-1, 5, 0], [0, 0, 0], [0, 1, 6]])


def test_sparse_sums_drop_only_small_sums_of_two_entries():
    gives("SparseAdd", [*sparse(A), *sparse(B), 3], *sparse(A + B))
    gives("SparseAdd", [*sparse(A * 0), *sparse(A * 0), 0], *sparse(A * 0))
    gives("SparseTensorDenseAdd", [*sparse(A), B], A + B)
    refuses("SparseAdd", [*sparse(A), *sparse(B[1:]), 0], "dense shapes")


def test_dense_operands_broadcast_to_the_sparse_one():
    gives("SparseDenseCwiseMul", [*sparse(A), [[2], [3], [4]]], [2, -4, -16])
    gives("SparseDenseCwiseAdd", [*sparse(A), [1, 2, 3]], [2, 1, -2])
    gives("SparseDenseCwiseDiv", [*sparse(A), 3], [0, 0, -1])
    refuses("SparseDenseCwiseDiv", [*sparse(A), 0], "divided by 0")
    refuses("SparseDenseCwiseMul", [*sparse(A[:1]), B], "sparse shape")
    refuses("SparseDenseCwiseMul", [long([[-1]]), [1], long([2]), 3], "outside")


def test_sparse_reductions():
    gives("SparseReduceSum", [*sparse(A), -1], [[-1], [0], [-4]], keep_dims=True)
    gives("SparseReduceSum", [*sparse(A), [0, 1]], -5)
    gives("SparseReduceMax", [*sparse(A), [1]], [1, 0, -4])
    refuses("SparseReduceSum", [*sparse(A), 2], "out of range")


def test_joining_and_slicing_sparse_tensors():
    parts = list(zip(sparse(A), sparse(B[:, 1:]), strict=True))
    gives("SparseConcat", parts, *sparse(np.hstack([A, B[:, 1:]])), concat_dim=-1)
    refuses("SparseConcat", parts, "dense shapes", concat_dim=0)
    gives("SparseSlice", [*sparse(B), long([0, 1]), long([9, 1])], *sparse(B[:, 1:2]))
    gives("SparseSlice", [*sparse(B), long([4, 0]), long([1, 3])], *sparse(B[4:]))


def test_counting_in_rows():
    splits, none = long([0, 3, 3, 4]), np.float32([])
    gives("RaggedBincount", [splits, [1, 7, 1, 0], 2, [1, 2, 3, 4]], [[0, 4], [0, 0], [4, 0]])
    refuses("RaggedBincount", [splits, [1], 2, none], "last row split")
    entries = long([[0, 0], [0, 1], [1, 0]]), [1, 1, 0], long([2, 2])
    gives("SparseBincount", [*entries, 2, none], [[0, 2], [1, 0]])
    gives("SparseBincount", [*entries, 2, none], [[0, 1], [1, 0]], binary_output=True)
    gives("SparseBincount", [long([[4]]), [1], long([5]), 3, none], [0, 1, 0])


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("splits", [[], [[0, 2, 2, 5]], [[0, 2, 2, 3], [0, 1, 4, 5]]])
def test_ragged_variants_round_trip(splits, batched):
    with rt.Graph() as graph:
        values = rt.placeholder(rt.int32)
        packed = ops.RaggedTensorToVariant([*map(long, splits)], values, batched_input=batched)
        outputs = ops.RaggedTensorFromVariant(packed, -1, len(splits), rt.int32)
        mistyped = ops.RaggedTensorFromVariant(packed, -1, len(splits), rt.float32)
    session, feeds = rt.Session(graph), {values: counting(5, 2)}
    new_splits, new_values = session.run(outputs, feeds)
    assert [level.tolist() for level in new_splits] == splits
    np.testing.assert_array_equal(new_values, counting(5, 2))
    with pytest.raises(rt.errors.InvalidArgumentError, match="float32"):
        session.run(mistyped, feeds)


def test_greedy_decoding_merges_repeats_and_drops_blanks():
    logits = np.eye(3, dtype=np.float32)[[[0, 1], [0, 1], [2, 0], [0, 0]]]
    decoded = [[0, 0], [0, 1], [1, 0]], [0, 0, 1], [2, 2], [[-4], [-2]]
    gives("CTCGreedyDecoder", [logits, [4, 2]], *decoded, merge_repeated=True)
    assert evaluate("CTCGreedyDecoder", logits, [4, 2], blank_index=0)[1].tolist() == [2, 1, 1]
    refuses("CTCGreedyDecoder", [logits, [5, 2]], "5 steps")
