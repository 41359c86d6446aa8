"""Ops on ragged tensors, each held as flat values and the splits that cut them into rows."""

from __future__ import annotations

from graphrt import limits, ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Shape, as_shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import (
    INDEX_TYPE,
    INDEX_TYPE_64,
    check_at_least,
    check_indices,
    filled,
    single_int,
    sum_dims,
)
from graphrt.ops.sparse.components import row_lengths, rows_and_places, splits_of


def _coordinates(xp: ArrayModule, nested_lengths: list[Array], value_count: int) -> list[Array]:
    """For each ragged axis and the one before them, the coordinate of every value."""
    counts = [*map(len, nested_lengths), value_count]
    coordinates = [xp.arange(counts[0])]
    for lengths, inner_count in zip(nested_lengths, counts[1:], strict=True):
        merge_dims(int(lengths.sum()), inner_count, "rows' total length and the number of items")
        rows, places = rows_and_places(xp, lengths)
        coordinates = [*(outer[rows] for outer in coordinates), places]
    return coordinates


def _bounding_dims(nested_lengths: list[Array]) -> list[int]:
    return [len(nested_lengths[0]), *(int(lengths.max(initial=0)) for lengths in nested_lengths)]


@op(
    "RaggedRange",
    inputs="starts: T, limits: T, deltas: T",
    outputs="rt_nested_splits: Tsplits, rt_dense_values: T",
)
class RaggedRange:
    """A row of evenly spaced numbers for each start, limit and delta."""

    T: DType = one_of(
        dtypes.bfloat16, dtypes.float32, dtypes.float64, dtypes.INDEX, default=dtypes.int32
    )
    Tsplits: DType = INDEX_TYPE_64

    widen_half = True

    def shape(self, *bounds: Known) -> tuple[Shape, Shape]:
        rows = None if any(known.shape.rank != 0 for known in bounds) else 1
        for known in bounds:
            if known.shape.with_rank_at_most(1).rank == 1:
                rows = merge_dims(rows, known.shape[0], "lengths of starts, limits and deltas")
        return Shape((sum_dims(rows, 1),)), Shape.of_rank(1)

    def evaluate(self, xp: ArrayModule, *bounds: Array) -> tuple[Array, Array]:
        starts, limits, deltas = xp.broadcast_arrays(*map(xp.atleast_1d, bounds))
        if not deltas.all():
            raise InvalidArgumentError("a delta is 0.", "use a step other than 0.")
        if self.T.is_integer:
            lengths = -((starts.astype(xp.int64) - limits) // deltas)
        else:
            lengths = xp.ceil((limits - starts) / deltas)
        lengths = xp.maximum(lengths, 0)
        if not lengths.sum(dtype=xp.float64) <= xp.iinfo(self.Tsplits.numpy).max:
            raise InvalidArgumentError(
                f"the ranges are too long for {self.Tsplits} splits.", "use finite, nearer limits."
            )
        lengths = lengths.astype(xp.int64)
        rows, places = rows_and_places(xp, lengths)
        return splits_of(xp, lengths), starts[rows] + places * deltas[rows]


@op(
    "RaggedTensorToTensor",
    inputs="shape: Tshape, values: T, default_value: T, "
    "row_partition_tensors: num_row_partition_tensors * Tindex",
    outputs="result: T",
)
class RaggedTensorToTensor:
    """Pads and cuts the rows to a dense shape, in which -1 takes the longest row's length."""

    T: DType
    Tindex: DType = INDEX_TYPE
    Tshape: DType = INDEX_TYPE
    num_row_partition_tensors: int = at_least(1)
    row_partition_types: list[str]

    def shape(self, sizes: Known, values: Known, default: Known, partitions: list[Known]) -> Shape:
        kinds = self.row_partition_types
        merge_dims(len(kinds), len(partitions), "numbers of partition types and tensors")
        counted = kinds[0] == "FIRST_DIM_SIZE"
        levels = kinds[counted:]
        if not levels or kinds[0] == "VALUE_ROWIDS" or set(levels) - {"ROW_SPLITS", "VALUE_ROWIDS"}:
            raise InvalidArgumentError(
                f"row_partition_types is {kinds}.",
                "use ROW_SPLITS, or VALUE_ROWIDS after a FIRST_DIM_SIZE.",
            )
        if counted:
            check_at_least(0, single_int(partitions[0], "FIRST_DIM_SIZE"), "FIRST_DIM_SIZE")
        for partition in partitions[counted:]:
            partition.shape.with_rank(1, "a row partition")
        element = values.shape.with_rank_at_least(1, "values")[1:]
        if element.rank is not None:
            spread = default.shape.with_rank_at_most(element.rank, "default_value").broadcast(
                element
            )
            element.merge(spread, "shapes of a value and of default_value, broadcast,")
        if sizes.shape.with_rank_at_most(1, "shape").rank == 0 and sizes.as_int() not in (-1, None):
            raise InvalidArgumentError(f"shape is {sizes.as_int()}.", "give a vector, or -1.")
        wanted = as_shape(sizes.ints()) if sizes.shape.rank == 1 else UNKNOWN
        return wanted.merge((None,) * (len(levels) + 1) + element, "given and actual shapes")

    def evaluate(
        self, xp: ArrayModule, sizes: Array, values: Array, default: Array, partitions: list[Array]
    ) -> Array:
        nested_lengths = self.nested_lengths(xp, partitions)
        dims = _bounding_dims(nested_lengths)
        if sizes.ndim:
            dims = [dim if n < 0 else n for dim, n in zip(dims, sizes.tolist(), strict=False)]
        coordinates = _coordinates(xp, nested_lengths, len(values))
        kept = (xp.stack(coordinates, 1) < xp.asarray(dims)).all(1)
        dense = filled(xp, (*dims, *values.shape[1:]), default, values.dtype)
        dense[tuple(axis[kept] for axis in coordinates)] = values[kept]
        return dense

    def gradient(self, forward: Call, grad: Value) -> Value:
        """The same op on the values' numbers tells where each went, and where the default did."""
        _, values, default, partitions = forward.inputs
        kinds, count = self.row_partition_types, ops.Shape(values)[0]
        outer = ops.Shape(grad)[: len(kinds) + (kinds[0] != "FIRST_DIM_SIZE")]
        owners = ops.RaggedTensorToTensor(outer, ops.Range(0, count, 1), count, partitions, kinds)
        sums = ops.UnsortedSegmentSum(grad, owners, count + 1)
        by_default = forward.unbroadcast(sums[-1], default, [UNKNOWN]) if forward.needs[2] else None
        return None, sums[:-1], by_default, [None] * len(partitions)

    def nested_lengths(self, xp: ArrayModule, partitions: list[Array]) -> list[Array]:
        levels, row_count = [], 0
        for kind, partition in zip(self.row_partition_types, partitions, strict=True):
            if kind == "FIRST_DIM_SIZE":
                row_count = partition.item()
                continue
            if kind == "ROW_SPLITS":
                levels.append(row_lengths(xp, partition))
            elif (partition[1:] < partition[:-1]).any():
                raise InvalidArgumentError("the row ids are not in order.", "sort them by row.")
            else:
                check_indices(xp, partition, row_count, "value_rowids")
                limits.check_tensor([row_count], 8)
                levels.append(xp.bincount(partition, minlength=row_count))
            row_count = int(levels[-1].sum())
        return levels


@op(
    "RaggedTensorToSparse",
    inputs="rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: T",
    outputs="sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
)
class RaggedTensorToSparse:
    """The same values as a sparse tensor."""

    RAGGED_RANK: int = at_least(1)
    T: DType
    Tsplits: DType = INDEX_TYPE_64

    def shape(self, nested_splits: list[Known], values: Known) -> tuple[Shape, ...]:
        for splits in nested_splits:
            splits.shape.with_rank(1, "the row splits")
        rank = sum_dims(self.RAGGED_RANK, values.shape.with_rank_at_least(1, "the values").rank)
        return Shape((values.shape.size, rank)), Shape((values.shape.size,)), Shape((rank,))

    def evaluate(
        self, xp: ArrayModule, nested_splits: list[Array], values: Array
    ) -> tuple[Array, ...]:
        nested_lengths = [row_lengths(xp, splits) for splits in nested_splits]
        rows, *inner = xp.indices(values.shape).reshape(values.ndim, values.size)
        outer = [axis[rows] for axis in _coordinates(xp, nested_lengths, len(values))]
        dims = [*_bounding_dims(nested_lengths), *values.shape[1:]]
        return xp.stack([*outer, *inner], 1), values.reshape(-1), xp.asarray(dims)

    def gradient(self, forward: Call, _: Value, grad: Value, __: Value) -> Value:
        return [None] * self.RAGGED_RANK, forward.reshaped_like(grad, forward.inputs[1])


@op(
    "RaggedGather",
    inputs="params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, "
    "params_dense_values: Tvalues, indices: Tindices",
    outputs="output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, output_dense_values: Tvalues",
)
class RaggedGather:
    """The outermost rows at `indices`."""

    Tvalues: DType
    Tindices: DType = INDEX_TYPE
    Tsplits: DType = INDEX_TYPE_64
    PARAMS_RAGGED_RANK: int = at_least(1)
    OUTPUT_RAGGED_RANK: int = at_least(0)

    def shape(
        self, nested_splits: list[Known], values: Known, indices: Known
    ) -> tuple[list[Shape], Shape]:
        for splits in nested_splits:
            splits.shape.with_rank(1, "the row splits")
        indices.shape.with_rank(self.OUTPUT_RAGGED_RANK - self.PARAMS_RAGGED_RANK + 1, "indices")
        picked = values.shape.with_rank_at_least(1, "the values").with_dim(0, None)
        return [Shape.of_rank(1)] * self.OUTPUT_RAGGED_RANK, picked

    def evaluate(
        self, xp: ArrayModule, nested_splits: list[Array], values: Array, indices: Array
    ) -> tuple[list[Array], Array]:
        outputs, row_count = [], 1
        for size in indices.shape:
            outputs.append(xp.arange(row_count + 1) * size)
            row_count *= size
        picked = indices.reshape(-1)
        for splits, inner in zip(nested_splits, [*nested_splits[1:], None], strict=True):
            lengths = row_lengths(xp, splits)
            count = len(values) if inner is None else len(inner) - 1
            check_indices(xp, splits[-1:], count + 1, "the last row split")
            check_indices(xp, picked, len(lengths))
            lengths = lengths[picked]
            outputs.append(splits_of(xp, lengths))
            rows, places = rows_and_places(xp, lengths)
            picked = splits[picked][rows] + places
        limits.check_tensor([len(picked), *values.shape[1:]], values.itemsize)
        return outputs[1:], values[picked]  # the outermost axis needs no splits

    def gradient(self, forward: Call, _: Value, grad: Value) -> Value:
        splits, values, indices = forward.inputs
        count = ops.Shape(values)[0]
        _, picked = ops.RaggedGather(
            splits, ops.Range(0, count, 1), indices, self.OUTPUT_RAGGED_RANK
        )
        return [None] * len(splits), ops.UnsortedSegmentSum(grad, picked, count), None
