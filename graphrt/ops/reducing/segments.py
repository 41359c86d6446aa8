"""Ops that reduce the rows of a tensor in groups, which segment ids name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from graphrt import limits, ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import combine_rows
from graphrt.ops.common import (
    INDEX_TYPE,
    INDEX_TYPE_32,
    after_prefix,
    check_indices,
    count_of,
    declare_member,
    filled,
    leading_rows,
)

# Each reduction's ufunc, and its name in a summary.
_REDUCTIONS = {
    "Sum": ("add", "sum"),
    "Prod": ("multiply", "product"),
    "Max": ("maximum", "maximum"),
    "Min": ("minimum", "minimum"),
    "Mean": ("add", "mean"),
    "SqrtN": ("add", "sum, over the square root of the count,"),
}


def _spread(rows: Value, ids: Value) -> Value:
    """The row of each id's segment; zeros for a negative id."""
    blank = ops.Sum(rows[:0], 0, keep_dims=True)
    return ops.GatherV2(ops.ConcatV2([blank, rows], 0), ops.Maximum(ids, -1) + 1, 0)


class _Segments:
    accumulates = True

    T: DType

    widen_half = True
    reduction: ClassVar[str]

    def reduce_sorted(self, xp: ArrayModule, rows: Array, ids: Array, count: int | None) -> Array:
        """One row for each segment; an empty one gives 1 in a product, and otherwise 0."""
        if (ids[1:] < ids[:-1]).any():
            raise InvalidArgumentError(
                "the segment ids are not in increasing order.", "use an UnsortedSegment op."
            )
        count = int(ids.max(initial=-1)) + 1 if count is None else count
        check_indices(xp, ids, count, "segment_ids")
        result = filled(xp, (count, *rows.shape[1:]), self.reduction == "Prod", rows.dtype)
        present, starts, sizes = xp.unique(ids, return_index=True, return_counts=True)
        ufunc = getattr(xp, _REDUCTIONS[self.reduction][0])
        totals = ufunc.reduceat(rows, starts, axis=0, dtype=rows.dtype.type)
        result[present] = self.normalize(xp, totals, sizes)
        return result

    def normalize(self, xp: ArrayModule, rows: Array, sizes: Array) -> Array:
        """`rows`, each scaled as this reduction scales a segment of its size."""
        if self.reduction not in ("Mean", "SqrtN"):
            return rows
        sizes = xp.sqrt(sizes) if self.reduction == "SqrtN" else sizes
        divisors = sizes.reshape(-1, *[1] * (rows.ndim - 1))
        if not self.T.is_integer:
            return rows / divisors.astype(rows.dtype)
        divisors = divisors.astype(f"{self.T.kind}8")
        return (rows - xp.fmod(rows, divisors)) // divisors  # rounds towards zero

    def gradient(self, forward: Call, grad: Value) -> Value:
        data, ids, *count = forward.inputs
        return self.by_data(forward, data, ids, grad), None, *[None] * len(count)

    def by_data(self, forward: Call, data: Value, ids: Value, grad: Value) -> Value:
        count = forward.size_along(grad, 0)

        def total(values: Value) -> Value:
            return ops.UnsortedSegmentSum(values, ids, count)

        if self.reduction == "Sum":
            return _spread(grad, ids)
        if self.reduction == "Mean":
            return _spread(grad / total(forward.filled_like(data, 1)), ids)
        if self.reduction in ("Max", "Min"):  # equal extremes share the gradient
            chosen = ops.Cast(ops.Equal(data, _spread(forward.output, ids)), DstT=self.T)
            return chosen * _spread(ops.DivNoNan(grad, total(chosen)), ids)
        # The product of the others, without dividing by a zero.
        is_zero = ops.Cast(ops.Equal(data, 0), DstT=self.T)
        factors = forward.conj(data) + is_zero
        others = _spread(grad * ops.UnsortedSegmentProd(factors, ids, count), ids) / factors
        return ops.SelectV2(ops.Equal(_spread(total(is_zero), ids), is_zero), others, 0)


class _Sorted(_Segments):
    grouping = traits.SORTED

    Tindices: DType = INDEX_TYPE

    def shape(self, data: Known, ids: Known) -> Shape:
        return (None,) + after_prefix(data.shape, ids.shape.with_rank(1, "segment_ids"), "data")

    def evaluate(self, xp: ArrayModule, data: Array, ids: Array) -> Array:
        return self.reduce_sorted(xp, data, ids, None)


class _Unsorted(_Segments):
    grouping = traits.UNSORTED

    Tindices: DType = one_of(dtypes.int16, dtypes.INDEX)
    Tnumsegments: DType = INDEX_TYPE_32

    def shape(self, data: Known, ids: Known, count: Known) -> Shape:
        return (count_of(count, "num_segments"),) + after_prefix(data.shape, ids.shape, "data")

    def evaluate(self, xp: ArrayModule, data: Array, ids: Array, count: Array) -> Array:
        rows, ids = leading_rows(data, ids), ids.reshape(-1)
        if (ids < 0).any():
            rows, ids = rows[ids >= 0], ids[ids >= 0]
        check_indices(xp, ids, int(count), "segment_ids")
        result = xp.full((int(count), *rows.shape[1:]), self.identity(), rows.dtype)
        combine_rows(xp, result, ids, rows, _REDUCTIONS[self.reduction][0], skip_nan=False)
        return result

    def identity(self) -> Any:
        if self.reduction in ("Sum", "Prod"):
            return self.reduction == "Prod"
        bounds = dtypes.number_range(self.T.numpy)
        return bounds.min if self.reduction == "Max" else bounds.max


class _Selected(_Segments):
    """Segments of the rows that `indices` picks."""

    Tidx: DType = INDEX_TYPE_32
    Tsegmentids: DType = INDEX_TYPE_32

    def result_shape(self, data: Known, indices: Known, ids: Known, count: int | None) -> Shape:
        vector = indices.shape.with_rank(1, "indices")
        vector.merge(ids.shape, "shapes of indices and segment_ids")
        return data.shape.with_rank_at_least(1).with_dim(0, count)


class _Sparse(_Selected):
    grouping = traits.SORTED
    widen_half = False  # only the rows that are picked
    sparse_gradient: bool = False

    def shape(self, data: Known, indices: Known, ids: Known, count: Known | None = None) -> Shape:
        rows = None if count is None else count_of(count, "num_segments")
        return self.result_shape(data, indices, ids, rows)

    def evaluate(
        self, xp: ArrayModule, data: Array, indices: Array, ids: Array, count: Array | None = None
    ) -> Array:
        check_indices(xp, indices, len(data))
        limits.check_tensor([len(indices), *data.shape[1:]], data.itemsize)
        rows = data[indices].astype(xp.float32) if self.T in dtypes.HALF else data[indices]
        return self.reduce_sorted(xp, rows, ids, None if count is None else int(count))

    def gradient(self, forward: Call, grad: Value) -> Value:
        data, indices, ids, *count = forward.inputs
        name = f"SparseSegment{self.reduction}Grad{'V2' * self.sparse_gradient}"
        found = getattr(ops, name)(grad, indices, ids, forward.size_along(data, 0))
        if self.sparse_gradient:
            found = forward.slices(found[0], found[1], forward.shape_of(data))
        return found, None, None, *[None] * len(count)


class _SparseWithCount(_Sparse):
    Tnumsegments: DType = INDEX_TYPE_32


class _SparseGrad(_Selected):
    def shape(self, grad: Known, indices: Known, ids: Known, count: Known) -> Any:
        return self.result_shape(grad, indices, ids, count_of(count, "output_dim0"))

    def evaluate(
        self, xp: ArrayModule, grad: Array, indices: Array, ids: Array, count: Array
    ) -> Any:
        check_indices(xp, indices, int(count))
        check_indices(xp, ids, len(grad), "segment_ids")
        limits.check_tensor([len(ids), *grad.shape[1:]], grad.itemsize)
        result = xp.zeros((int(count), *grad.shape[1:]), grad.dtype)
        combine_rows(
            xp, result, indices, self.normalize(xp, grad[ids], xp.bincount(ids)[ids]), "add"
        )
        return result

    def gradient(self, forward: Call, grad: Value) -> Value:
        source, indices, ids, _ = forward.inputs
        reduce = getattr(ops, f"SparseSegment{self.reduction}WithNumSegments")
        return reduce(grad, indices, ids, forward.size_along(source, 0)), None, None, None


class _SparseGradV2(_SparseGrad):
    def shape(self, grad: Known, indices: Known, ids: Known, count: Known) -> Any:
        return super().shape(grad, indices, ids, count).with_dim(0, None), Shape.of_rank(1)

    def evaluate(
        self, xp: ArrayModule, grad: Array, indices: Array, ids: Array, count: Array
    ) -> Any:
        check_indices(xp, indices, int(count))
        used, places = xp.unique(indices, return_inverse=True)
        return super().evaluate(xp, grad, places, ids, xp.asarray(len(used))), used

    def gradient(self, forward: Call, grad: Value, *_: None) -> Value:
        return super().gradient(
            forward, ops.UnsortedSegmentSum(grad, forward.outputs[1], forward.inputs[3])
        )


_Allowed = Mapping[str, tuple[DType, ...]]


def _declare(
    family: type,
    name: str,
    inputs: str,
    summary: str,
    allowed: _Allowed,
    outputs: str = "output: T",
) -> None:
    """Declare one op for each reduction in `allowed`, which gives its dtypes."""
    for reduction, types in allowed.items():
        declare_member(
            family,
            name.format(reduction),
            inputs,
            outputs,
            summary.format(_REDUCTIONS[reduction][1]),
            reduction=reduction,
            segment_operation=reduction.lower() if hasattr(family, "grouping") else None,
            T=one_of(types),
        )


_PLAIN = {"Sum": dtypes.NUMERIC, "Prod": dtypes.NUMERIC, "Max": dtypes.REAL, "Min": dtypes.REAL}
_FLOATING = dict.fromkeys(("Sum", "Mean", "SqrtN"), dtypes.FLOAT)
_SELECTION = "indices: Tidx, segment_ids: Tsegmentids"

_declare(
    _Sorted,
    "Segment{}",
    "data: T, segment_ids: Tindices",
    "The {} of each run of rows that share an id; the ids are sorted.",
    {**_PLAIN, "Mean": dtypes.NUMERIC},
)
for _name in "UnsortedSegment{}", "Segment{}V2":
    _declare(
        _Unsorted,
        _name,
        "data: T, segment_ids: Tindices, num_segments: Tnumsegments",
        "The {} of the slices with each id below `num_segments`; negative ids are left out.",
        _PLAIN,
    )
_declare(
    _Sparse,
    "SparseSegment{}",
    f"data: T, {_SELECTION}",
    "The {} of each segment of the rows that `indices` picks.",
    {**_FLOATING, "Sum": dtypes.REAL},
)
_declare(
    _SparseWithCount,
    "SparseSegment{}WithNumSegments",
    f"data: T, {_SELECTION}, num_segments: Tnumsegments",
    "The {} of each of `num_segments` segments of the rows that `indices` picks.",
    {**_FLOATING, "Sum": dtypes.REAL},
)
_declare(
    _SparseGrad,
    "SparseSegment{}Grad",
    f"grad: T, {_SELECTION}, output_dim0: int32",
    "The gradient of the {} of segments of picked rows.",
    _FLOATING,
)
_declare(
    _SparseGradV2,
    "SparseSegment{}GradV2",
    f"grad: T, {_SELECTION}, dense_output_dim0: int32",
    "The gradient of the {} of segments of picked rows, for those rows alone.",
    _FLOATING,
    "output: T, sorted_unique_indices: Tidx",
)
