"""Ops that cut a sparse tensor into parts, or set its rows aside under handles."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, Op, at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.common import check_indices
from graphrt.ops.sparse.components import (
    Sparse,
    part_shapes,
    sparse_shape,
    split_rows,
    stack_sparse,
)

_SPARSE = "sparse_indices: int64, sparse_values: {}, sparse_shape: int64"


@op(
    "SparseSplit",
    "split_dim: int64, indices: int64, values: T, shape: int64",
    "output_indices: num_split * int64, output_values: num_split * T, "
    "output_shape: num_split * int64",
)
class SparseSplit:
    """Cuts along an axis. Where that does not come out even, the first parts are one larger."""

    num_split: int = at_least(1)
    T: DType

    def shape(self, axis: Known, *parts: Known) -> list[list[Shape]]:
        axis.shape.with_rank(0, "split_dim")
        return [[shape] * self.num_split for shape in part_shapes(None, sparse_shape(*parts).rank)]

    def evaluate(
        self, xp: ArrayModule, split_dim: Array, indices: Array, values: Array, dims: Array
    ) -> tuple[list[Array], ...]:
        axis = normalize_axis(split_dim.item(), len(dims), "split_dim")
        size, extra = divmod(int(dims[axis]), self.num_split)
        if not size:
            raise InvalidArgumentError(
                f"an axis of size {dims[axis]} is cut into {self.num_split}.",
                "ask for fewer parts.",
            )
        check_indices(np, indices[:, axis], int(dims[axis]), f"axis {axis} of indices")
        sizes = size + (np.arange(self.num_split) < extra)
        owners = sizes.cumsum().searchsorted(indices[:, axis], "right")
        moved, shapes = indices.copy(), np.tile(dims, (self.num_split, 1))
        moved[:, axis] -= (sizes.cumsum() - sizes)[owners]
        shapes[:, axis] = sizes
        order = owners.argsort(kind="stable")
        cuts = owners[order].searchsorted(np.arange(1, self.num_split))
        return np.split(moved[order], cuts), np.split(values[order], cuts), list(shapes)


class _Shelf:
    """Sparse tensors by handle. Each step is atomic by itself, so it needs no lock."""

    def __init__(self) -> None:
        self.tensors: dict[int, Sparse] = {}
        self._handles = itertools.count()

    def add(self, tensor: Any) -> int:
        self.tensors[handle := next(self._handles)] = tuple(part.copy() for part in tensor)
        return handle


class _UsesShelf(Op):
    def shelf(self, context: Context) -> _Shelf:
        container, name = vars(self)["container"], vars(self)["shared_name"] or self.node_name
        return context.resource(("sparse tensors", container, name), _Shelf)


@op("AddSparseToTensorsMap", _SPARSE.format("T"), "sparse_handle: int64", stateful=True)
class AddSparseToTensorsMap(_UsesShelf):
    """Sets a sparse tensor aside, and gives the number by which to take it back."""

    T: DType
    container: str = ""
    shared_name: str = ""

    def shape(self, *parts: Known) -> Shape:
        sparse_shape(*parts)
        return SCALAR

    def execute(self, context: Context, *parts: Array) -> Any:
        return self.shelf(context).add(parts)


@op("AddManySparseToTensorsMap", _SPARSE.format("T"), "sparse_handles: int64", stateful=True)
class AddManySparseToTensorsMap(AddSparseToTensorsMap):
    """AddSparseToTensorsMap for each row of a sparse tensor."""

    def shape(self, *parts: Known) -> Shape:
        return Shape([sparse_shape(*parts).with_rank_at_least(2, "the sparse tensor")[0]])

    def execute(self, context: Context, *parts: Array) -> Any:
        return [*map(self.shelf(context).add, split_rows(*parts))]


@op("TakeManySparseFromTensorsMap", "sparse_handles: int64", _SPARSE.format("dtype"), stateful=True)
class TakeManySparseFromTensorsMap(_UsesShelf):
    """Takes back the sparse tensors with these numbers, stacked."""

    dtype: DType
    container: str = ""
    shared_name: str = ""

    def shape(self, handles: Known) -> tuple[Shape, ...]:
        handles.shape.with_rank(1, "sparse_handles")
        return part_shapes(None, None)

    def execute(self, context: Context, handles: Array) -> Sparse:
        held, taken = self.shelf(context).tensors, []
        for handle in handles.tolist():
            tensor = held.pop(handle, None)
            if tensor is None or tensor[1].dtype != self.dtype.numpy:
                raise InvalidArgumentError(
                    f"no sparse tensor of {self.dtype} has the number {handle}.",
                    "take each once, under the shared_name with which it was added.",
                )
            taken.append(tensor)
        return stack_sparse(taken, handles.shape)
