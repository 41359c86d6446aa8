import numpy as np

from tests.ops.array_support import Each, gives, long, refuses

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
    gives("RaggedTensorToTensor", [-1, VALUES, 0, Each([0, 2, 2, 3])], dense, **by_splits)
    gives("RaggedTensorToTensor", [[-1, 1], VALUES, 0, Each(2, [0, 0, 1])], [[5], [7]], **by_ids)
    refuses("RaggedTensorToTensor", [-1, VALUES, 0, Each([0, 4, 3])], "rise", **by_splits)


def test_ragged_rows():
    splits = Each([0, 2, 2, 3])
    gives("RaggedTensorToSparse", [splits, VALUES], [[0, 0], [0, 1], [2, 0]], VALUES, [3, 2])
    gives("RaggedGather", [splits, VALUES, [2, 0]], [0, 1, 3], [7, 5, 6], OUTPUT_RAGGED_RANK=1)
    refuses("RaggedGather", [splits, VALUES, [3]], "is 3", OUTPUT_RAGGED_RANK=1)
