"""Array ops that few graphs hold, spelt in the common ones."""

from __future__ import annotations

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.declare import at_least, named, op
from graphrt.ir.decomposing import Decomposed
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.shape import Shape


@op("ParallelConcat", "values: N * T", "output: T")
class ParallelConcat(Decomposed):
    """Joins tensors of one row each."""

    differentiable = False

    N: int = at_least(1)
    T: DType
    declared_shape: Shape = named("shape")

    def decompose(self, values: list[Tensor]) -> Tensor:
        for value in values:
            value.shape.with_rank_at_least(1, "each value").merge_dim(0, 1, "number of rows and 1")
        return ops.EnsureShape(
            ops.ConcatV2(values, 0) if values[1:] else values[0], self.declared_shape
        )


@op(
    "NearestNeighbors",
    "points: float32, centers: float32, k: int64",
    "nearest_center_indices: int64, nearest_center_distances: float32",
)
class NearestNeighbors(Decomposed):
    """The `k` nearest centers of each point, and its squared distances from them."""

    differentiable = False

    def decompose(self, points: Tensor, centers: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        products = ops.MatMul(points, centers, transpose_b=True)
        count = ops.Cast(ops.Minimum(k, ops.Shape(centers, dtypes.int64)[0]), DstT=dtypes.int32)
        nearness, indices = ops.TopKV2(products - ops.Sum(centers * centers, 1) / 2, count)
        lengths = ops.Sum(points * points, 1, keep_dims=True)
        return ops.Cast(indices, DstT=dtypes.int64), lengths - 2 * nearness
