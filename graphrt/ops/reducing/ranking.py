"""Approximate top-k, and fitting values to an order."""

from __future__ import annotations

import math

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.decomposing import Decomposed, NeedsMore, rank_of
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.common import UP_TO_FLOAT32
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.xla._shapes import transposed


@op("ApproxTopK", "input: T", "values: T, indices: int32")
class ApproxTopK(Decomposed):
    """The k largest or smallest along an axis, and their places. On a CPU it is exact."""

    k: int = at_least(0)
    reduction_dimension: int = -1
    recall_target: float = 0.95
    is_max_k: bool = True
    reduction_input_size_override: int = -1
    aggregate_to_topk: bool = True
    T: DType = one_of(UP_TO_FLOAT32)

    def decompose(self, x: Tensor) -> list[Tensor]:
        if not 0 < self.recall_target <= 1:
            raise InvalidArgumentError(f"recall_target is {self.recall_target}.", "use (0, 1].")
        order = list(range(rank_of(x)))
        axis = normalize_axis(self.reduction_dimension, len(order), "reduction_dimension")
        order[axis], order[-1] = order[-1], order[axis]
        count = self.k if self.aggregate_to_topk else self._candidates(x.shape[axis], len(order))
        values, places = ops.TopKV2(transposed(x if self.is_max_k else -x, order), count)
        return [transposed(y, order) for y in (values if self.is_max_k else -values, places)]

    def _candidates(self, length: int | None, rank: int) -> int:
        """As many as a TPU keeps to reach the recall: whole tiles, halved while they suffice."""
        if length is None:
            raise NeedsMore
        tile = 1024 if rank == 1 else 128
        if length <= tile or self.k == 1:
            return min(length, tile)
        if self.recall_target == 1:
            return length
        needed = min(max(int((1 - self.k) / math.log(self.recall_target)), tile), length)
        spare = max(self.reduction_input_size_override, length) // needed
        if spare < 2:
            return length
        halvings = min(spare.bit_length() - 1, (length // tile - 1).bit_length())
        return min(-(-length // (tile << halvings)) * tile, length)


@op("IsotonicRegression", "input: T", "output: output_dtype, segments: int32")
class IsotonicRegression:
    """The nearest rows that never rise, in least squares; and each element's pool in its row."""

    T: DType = one_of(dtypes.REAL)
    output_dtype: DType = one_of(dtypes.FLOAT, default=dtypes.float32)

    def shape(self, x: Known) -> tuple[Shape, Shape]:
        return (x.shape.with_rank_at_least(1),) * 2

    def evaluate(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        fitted, pools = np.empty(x.shape), np.empty(x.shape, np.int32)
        for row in np.ndindex(x.shape[:-1]) if x.size else ():
            sums: list[float] = []
            sizes: list[int] = []
            for total in x[row].astype(np.float64).tolist():
                check_interruptions()
                size = 1
                while sums and sums[-1] / sizes[-1] < total / size:
                    total, size = total + sums.pop(), size + sizes.pop()
                sums.append(total)
                sizes.append(size)
            pools[row] = np.repeat(np.arange(len(sizes)), sizes)
            fitted[row] = np.divide(sums, sizes)[pools[row]]
        return fitted, pools

    def gradient(self, forward: Call, grad: Value, _: Value) -> Value:
        """The mean over each pool."""
        flat, count = ops.Reshape(grad, [-1]), ops.Size(grad)
        places = ops.Range(0, count, 1)
        pools = (
            places - places % forward.size_along(grad, -1) + ops.Reshape(forward.outputs[1], [-1])
        )
        sums, sizes = (ops.UnsortedSegmentSum(x, pools, count) for x in (flat, ops.OnesLike(flat)))
        means = ops.GatherV2(ops.DivNoNan(sums, sizes), pools, 0)
        return forward.cast(forward.reshaped_like(means, grad), self.T)
