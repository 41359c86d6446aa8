"""Ops that put elements or slices in place by index."""

from __future__ import annotations

from typing import ClassVar

from graphrt import ops
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import COMBINERS, check_nd_updates, combine_rows, scatter_nd
from graphrt.ops.common import (
    INDEX_TYPE,
    after_prefix,
    blank,
    check_indices,
    declare_member,
    leading_rows,
)


def _at_updates(source: Value, indices: Value, policy: str) -> Value:
    """What `source` holds where each of the updates goes."""
    if indices.shape.rank not in (None, 1):
        return ops.GatherNd(source, indices, policy)
    # To a scatter, a vector is a column of coordinates.
    sizes = ops.ConcatV2([ops.Shape(indices), [1]], 0)[: ops.Maximum(ops.Rank(indices), 2)]
    return ops.GatherNd(source, ops.Reshape(indices, sizes), policy)


@op("ScatterNd", inputs="indices: Tindices, updates: T, shape: Tindices", outputs="output: T")
class ScatterNd:
    """Zeros of the given shape, with `updates` added (strings: joined) at the coordinates given."""

    segment_operation, grouping = "sum", traits.SCATTER
    widen_half = True

    T: DType
    Tindices: DType = one_of(dtypes.int16, dtypes.INDEX)
    bad_indices_policy: str = ""

    def shape(self, indices: Known, updates: Known, sizes: Known) -> Shape:
        shape = sizes.as_shape()
        check_nd_updates(shape, indices.shape, updates.shape)
        return shape

    def evaluate(self, xp: ArrayModule, indices: Array, updates: Array, sizes: Array) -> Array:
        zeros = blank(xp, sizes.tolist(), updates.dtype)
        how = "join" if self.T is dtypes.string else "add"
        return scatter_nd(xp, zeros, indices, updates, how, self.bad_indices_policy, copy=False)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return None, _at_updates(grad, forward.inputs[0], self.bad_indices_policy), None


class _TensorScatter:
    grouping = traits.UPDATE

    T: DType
    Tindices: DType = INDEX_TYPE
    bad_indices_policy: str = ""

    how: ClassVar[str]

    def shape(self, tensor: Known, indices: Known, updates: Known) -> Shape:
        check_nd_updates(tensor.shape, indices.shape, updates.shape)
        return tensor.shape

    def evaluate(self, xp: ArrayModule, tensor: Array, indices: Array, updates: Array) -> Array:
        return scatter_nd(xp, tensor, indices, updates, self.how, self.bad_indices_policy)

    def gradient(self, forward: Call, grad: Value) -> Value:
        tensor, indices, updates = forward.inputs
        policy = self.bad_indices_policy
        if self.how in ("maximum", "minimum"):  # equal extremes share the gradient
            kept = ops.Cast(ops.Equal(tensor, forward.output), DstT=self.T)
            taken = ops.Equal(updates, _at_updates(forward.output, indices, policy))
            taken = ops.Cast(taken, DstT=self.T)
            share = grad / ops.TensorScatterAdd(kept, indices, taken, policy)
            return kept * share, None, taken * _at_updates(share, indices, policy)
        picked = _at_updates(grad, indices, policy)
        if self.how == "assign":
            grad = ops.TensorScatterUpdate(grad, indices, forward.filled_like(picked, 0), policy)
        return grad, None, -picked if self.how == "subtract" else picked


for _suffix, _how in COMBINERS.items():
    declare_member(
        _TensorScatter,
        f"TensorScatter{_suffix}",
        "tensor: T, indices: Tindices, updates: T",
        "output: T",
        f"A copy of the tensor, with `updates` combined in ({_how}) at the given coordinates.",
        how=_how,
        segment_operation={"add": "sum", "minimum": "min", "maximum": "max"}.get(_how, _how),
        Tindices=one_of(dtypes.INDEX, (dtypes.int16, dtypes.uint16) if _how == "assign" else ()),
    )


@op(
    "ScatterNdNonAliasingAdd",
    inputs="input: T, indices: Tindices, updates: T",
    outputs="output: T",
)
class ScatterNdNonAliasingAdd(_TensorScatter):
    """An older name for TensorScatterAdd."""

    T: DType = one_of(dtypes.NUMERIC, dtypes.bool_)

    how, segment_operation = "add", "sum"


@op("DynamicPartition", inputs="data: T, partitions: int32", outputs="outputs: num_partitions * T")
class DynamicPartition:
    """Deals the slices of `data` out to the outputs that `partitions` names."""

    num_partitions: int = at_least(1)
    T: DType

    def shape(self, data: Known, partitions: Known) -> list[Shape]:
        return [(None,) + after_prefix(data.shape, partitions.shape, "data")] * self.num_partitions

    def evaluate(self, xp: ArrayModule, data: Array, partitions: Array) -> list[Array]:
        check_indices(xp, partitions, self.num_partitions, "partitions")
        numbers = partitions.reshape(-1)
        grouped = leading_rows(data, partitions)[xp.argsort(numbers, kind="stable")]
        sizes = xp.bincount(numbers, minlength=self.num_partitions)
        return xp.split(grouped, xp.cumsum(sizes)[:-1].tolist())

    def gradient(self, forward: Call, grads: list[Value]) -> Value:
        data, partitions = forward.inputs
        numbers = forward.reshaped_like(ops.Range(0, ops.Size(partitions), 1), partitions)
        places = ops.DynamicPartition(numbers, partitions, self.num_partitions)
        return forward.reshaped_like(ops.DynamicStitch(places, grads), data), None


@op("DynamicStitch", inputs="indices: N * int32, data: N * T", outputs="merged: T")
class DynamicStitch:
    """Puts each slice of each input in the row that its index names; the last one wins."""

    N: int = at_least(1)
    T: DType

    def shape(self, indices: list[Known], data: list[Known]) -> Shape:
        each = UNKNOWN
        for places, part in zip(indices, data, strict=True):
            each = each.merge(after_prefix(part.shape, places.shape, "data"), "shapes of slices")
        given = [value for places in indices if (value := places.value) is not None]
        return (_row_count(given) if len(given) == self.N else None,) + each

    def evaluate(self, xp: ArrayModule, indices: list[Array], data: list[Array]) -> Array:
        count = _row_count(indices)
        merged = blank(xp, (count, *data[0].shape[indices[0].ndim :]), data[0].dtype)
        for places, part in zip(indices, data, strict=True):
            check_indices(xp, places, count)
            merged[places.reshape(-1)] = leading_rows(part, places)
        return merged

    def gradient(self, forward: Call, grad: Value) -> Value:
        return None, [ops.GatherV2(grad, places, 0) for places in forward.inputs[0]]


def _row_count(indices: list[Array]) -> int:
    return 1 + max(int(places.max(initial=-1)) for places in indices)


@op("ParallelDynamicStitch", inputs="indices: N * int32, data: N * T", outputs="merged: T")
class ParallelDynamicStitch(DynamicStitch):
    """DynamicStitch, for indices that do not repeat."""


class _ChangesRows:
    how: ClassVar[str]
    T: DType

    def shape(self, x: Known, rows: Known, updates: Known) -> Shape:
        row = x.shape.with_rank_at_least(1, "x")[1:]
        updates.shape.merge(rows.shape.with_rank(1, "i") + row, "shapes of v and of the rows")
        return x.shape

    def evaluate(self, xp: ArrayModule, x: Array, rows: Array, updates: Array) -> Array:
        result = x.copy()
        if x.size:  # as in TensorFlow, row numbers wrap around
            combine_rows(xp, result, rows % len(x), updates, self.how)
        return result


for _suffix, _verb in (("Update", "replaced by"), ("Add", "increased by"), ("Sub", "decreased by")):
    declare_member(
        _ChangesRows,
        f"Inplace{_suffix}",
        "x: T, i: int32, v: T",
        "y: T",
        f"A copy of `x` with the rows `i` {_verb} those of `v`.",
        how=COMBINERS[_suffix],
    )
