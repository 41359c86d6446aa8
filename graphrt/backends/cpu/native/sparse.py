"""Native kernels for sparse and ragged tensors, and for counting into bins.

Each module is imported only for a node that needs it.
"""

from __future__ import annotations

import numpy as np

from graphrt.backends.cpu.selection import Native, native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import MAX_RANK

_REAL = (dtypes.float32, dtypes.float64)
_SIGNS = {"SparseDenseCwiseAdd": "+", "SparseDenseCwiseMul": "*", "SparseDenseCwiseDiv": "/"}
# The order in which a Bincount kernel takes the node's inputs.
_BINCOUNTS = {
    "Bincount": (0, 1, 2),
    "DenseBincount": (0, 1, 2),
    "RaggedBincount": (1, 2, 3, 0),
    "SparseBincount": (1, 3, 4, 0, 2),
}


@native("SparseReshape", "SparseFillEmptyRows", "SparseSlice")
def _rearrange(op: Operation) -> Kernel:
    from graphrt.kernels.sparse import coordinates

    return getattr(coordinates, op.type)()


@native("SparseToDense")
def _sparse_to_dense(op: Operation) -> Kernel:
    from graphrt.kernels.sparse import coordinates

    return coordinates.SparseToDense(op.attrs["validate_indices"])


@native("SparseConcat", "SparseReorder")
def _sparse_concat(op: Operation) -> Native:
    from graphrt.kernels.sparse import coordinates

    count = len(op.inputs) // 3
    in_turn = [tensor for part in range(count) for tensor in op.inputs[part::count]]
    return Native(coordinates.SparseConcat(op.attrs.get("concat_dim", 0)), in_turn)


@native("SparseReduceSum", *_SIGNS)
def _arithmetic(op: Operation) -> Kernel | None:
    from graphrt.kernels.sparse import arithmetic

    if op.attrs["T"] not in _REAL:
        return None
    if op.type in _SIGNS:
        return arithmetic.WithDense(_SIGNS[op.type])
    return arithmetic.SparseSum(op.attrs["keep_dims"])


@native("RaggedTensorToTensor")
def _ragged_to_tensor(op: Operation) -> Kernel | None:
    from graphrt.kernels.sparse import ragged

    first, *_ = kinds = op.attrs["row_partition_types"] or [""]
    levels = kinds[first == "FIRST_DIM_SIZE" :]
    if first == "VALUE_ROWIDS" or set(levels) - {"ROW_SPLITS", "VALUE_ROWIDS"}:
        return None
    if len(kinds) != len(op.inputs) - 3 or not 0 < len(levels) < MAX_RANK:
        return None
    by_ids = sum((kind == "VALUE_ROWIDS") << level for level, kind in enumerate(levels))
    return ragged.ToTensor(first == "FIRST_DIM_SIZE", by_ids)


@native("RaggedTensorToSparse")
def _ragged_to_sparse(op: Operation) -> Native:
    from graphrt.kernels.sparse import ragged

    return Native(ragged.ToSparse(), [op.inputs[-1], *op.inputs[:-1]])


@native("RaggedGather")
def _ragged_gather(op: Operation) -> Native:
    from graphrt.kernels.sparse import ragged

    return Native(ragged.GatherRows(), [*op.inputs[-2:], *op.inputs[:-2]])


@native("RaggedRange")
def _ragged_range(op: Operation) -> Kernel | None:
    from graphrt.kernels.sparse import ragged

    return ragged.Ranges() if op.attrs["T"] in (*_REAL, *dtypes.INDEX) else None


@native(*_BINCOUNTS)
def _bincount(op: Operation) -> Native:
    from graphrt.kernels.sparse import histograms

    kernel = getattr(histograms, op.type)(op.attrs.get("binary_output", False))
    return Native(kernel, [op.inputs[position] for position in _BINCOUNTS[op.type]])


@native("Bucketize")
def _bucketize(op: Operation) -> Kernel | None:
    from graphrt.kernels.sparse import histograms

    given = np.array(op.attrs["boundaries"], np.float64)
    if np.isnan(given).any() or (given[1:] < given[:-1]).any():
        return None
    with np.errstate(over="ignore"):
        boundaries = given if op.attrs["T"] is dtypes.float64 else given.astype(np.float32)
    return histograms.Bucketize(boundaries.tobytes(), len(given))
