"""Native kernels for sparse and ragged tensors, and for counting into bins.

Each module is imported only for a node that needs it.
"""

from __future__ import annotations

import numpy as np

from graphrt.backends.cpu.selection import Native, native
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import MAX_RANK

_REAL = (dtypes.float32, dtypes.float64)
# The order in which a Bincount kernel takes the node's inputs.
_BINCOUNTS = {
    "Bincount": (0, 1, 2),
    "DenseBincount": (0, 1, 2),
    "RaggedBincount": (1, 2, 3, 0),
    "SparseBincount": (1, 3, 4, 0, 2),
}


@native("SparseReshape", "SparseFillEmptyRows", "SparseReorder")
def _rearrange(op: Operation) -> Kernel:
    from graphrt.kernels.sparse import coordinates

    return getattr(coordinates, op.type)()


@native("SparseToDense")
def _sparse_to_dense(op: Operation) -> Kernel:
    from graphrt.kernels.sparse import coordinates

    return coordinates.SparseToDense(op.attrs["validate_indices"])


@native("SparseTensorDenseMatMul")
def _sparse_product(op: Operation) -> Kernel | None:
    from graphrt.kernels.sparse import coordinates

    is_served = op.attrs["T"] in _REAL and not op.attrs["adjoint_b"]
    return coordinates.SparseMatMul(op.attrs["adjoint_a"]) if is_served else None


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
