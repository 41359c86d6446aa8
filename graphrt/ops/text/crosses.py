"""Feature crosses: for each row, every choice of one value from each column, joined or hashed."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.kernels.text.strings import HashBuckets
from graphrt.ops.common import check_indices, count_of, sum_dims
from graphrt.ops.sparse.components import row_lengths, rows_and_places, sparse_shape, splits_of
from graphrt.ops.text.string_arrays import check_text, elements, map_elements, vector

_VALUE_TYPE = one_of(dtypes.int64, dtypes.string)
_VALUE_TYPES = _VALUE_TYPE._replace(minimum=0)
_COLUMNS = "indices: N * int64, values: sparse_types, shapes: N * int64, dense_inputs: dense_types"
_FACTOR = np.uint64(0xC6A4A7935BD1E995)
_FARM = HashBuckets(0, "farm")


class Column(NamedTuple):
    """Its `layout` is D, S or R, for dense, sparse or ragged. `rows` are indices or splits."""

    layout: str
    values: Any
    rows: Any = None
    shape: Any = None


class Crossing(NamedTuple):
    """Hashes are chained onto `seed`, or onto the first column's.

    An integer stands for its own hash, but in columns of the `hashed_layouts`.
    """

    separator: bytes = b"_X_"
    hasher: HashBuckets = _FARM
    buckets: int = 0
    seed: int | None = None
    hashed_layouts: str = ""

    @property
    def modulus(self) -> int:
        return self.buckets or 2**63 - 1


def _hashes(hasher: HashBuckets, strings: list[bytes]) -> Array:
    check_text(sum(map(len, strings)))
    return np.frombuffer(hasher.of(strings), np.uint64)


def _chained(first: Array, second: Array) -> Array:
    def fold(x: Array) -> Array:
        return x ^ x >> np.uint64(47)

    return fold(fold((first ^ _FACTOR ^ fold(second * _FACTOR) * _FACTOR) * _FACTOR) * _FACTOR)


def _row_count(columns: Sequence[Column]) -> Dim:
    """On which columns of Knowns must agree."""
    count: Dim = None if columns else 0
    for column in columns:
        if column.layout == "R":
            column.values.shape.with_rank(1, "a ragged column's values")
            (ends,) = column.rows.shape.with_rank(1, "the row splits")
            rows = ends - 1 if ends else None
        else:
            is_sparse = column.layout == "S"
            parts = column.rows, column.values, column.shape
            rows = (sparse_shape(*parts) if is_sparse else column.values.shape).with_rank(2)[0]
        count = merge_dims(count, rows, "numbers of rows of two columns")
    return count


def _lengths(column: Column) -> Array:
    if column.layout == "R":
        return row_lengths(np, column.rows, len(column.values)).astype(np.int64)
    if column.layout == "D":
        return np.full(len(column.values), column.values.shape[1])
    rows, count = column.rows[:, 0], int(column.shape[0])
    if (rows[1:] < rows[:-1]).any():
        raise InvalidArgumentError("a column's rows are out of order.", "use SparseReorder first.")
    check_indices(np, rows, count, "the row of indices")
    limits.check_tensor([count], 8)
    return np.bincount(rows, minlength=count)


def _hashed_values(column: Column, how: Crossing) -> Array:
    values = column.values.ravel()
    if values.dtype == object:
        return _hashes(how.hasher, values.tolist())
    if column.layout in how.hashed_layouts:  # TensorFlow leaves out the high half
        return _hashes(how.hasher, values.astype("<u4").view("V4").tolist())
    return values.astype(np.uint64)


def _cross(columns: Sequence[Column], how: Crossing, dtype: DType) -> tuple[Array, Array]:
    """The crosses, and how many each row has."""
    if not columns:
        return np.empty(0, dtype.numpy), np.empty(0, np.int64)
    lengths = np.array([*map(_lengths, columns)])
    total = np.nan_to_num(lengths.prod(0, float)).clip(0, 2.0**62).sum()
    limits.check_tensor([int(total), len(columns)], 8)
    counts = lengths.prod(0)
    rows, rest = rows_and_places(np, counts)
    picks: list[Array] = []
    for length in lengths[::-1]:
        rest, place = np.divmod(rest, length[rows])
        picks.insert(0, splits_of(np, length)[rows] + place)
    if dtype is dtypes.int64:
        hashes = [_hashed_values(c, how)[pick] for c, pick in zip(columns, picks, strict=True)]
        seed = [] if how.seed is None else [np.full(1, how.seed, np.uint64)]
        return functools.reduce(_chained, seed + hashes) % np.uint64(how.modulus), counts
    texts = [
        (c.values if c.values.dtype == object else map_elements(b"%d".__mod__, c.values))
        .ravel()[pick]
        .tolist()
        for c, pick in zip(columns, picks, strict=True)
    ]
    check_text(sum(sum(map(len, text), len(how.separator) * len(text)) for text in texts))
    return vector([*map(how.separator.join, zip(*texts, strict=True))]), counts


class _SparseCross:
    """`columns` takes Knowns, arrays or tensors; `crossing` the values of the inputs after them."""

    N: int = at_least(0)

    @property
    def result_type(self) -> DType:
        return dtypes.string

    def columns(self, *inputs: Any) -> list[Column]:
        indices, values, shapes, dense = inputs[:4]
        merge_dims(len(indices), len(values), "numbers of indices and of values")
        sparse = (Column("S", *parts) for parts in zip(values, indices, shapes, strict=True))
        return [*sparse, *(Column("D", values) for values in dense)]

    def crossing(self, *settings: Array) -> Crossing:
        return Crossing(settings[0].item())

    def check(self, *settings: Known) -> None:
        settings[0].shape.with_rank(0, "sep")

    def shape(self, *inputs: Any) -> tuple[Shape, Shape, Known]:
        self.check(*inputs[4:])
        sizes = Known.of_ints(dtypes.int64, [_row_count(self.columns(*inputs)), None])
        return Shape((None, 2)), Shape.of_rank(1), sizes

    def evaluate(self, xp: ArrayModule, *inputs: Any) -> tuple[Array, Array, list[int]]:
        values, counts = _cross(self.columns(*inputs), self.crossing(*inputs[4:]), self.result_type)
        return (
            np.stack(rows_and_places(np, counts), 1),
            values,
            [len(counts), counts.max(initial=0)],
        )


@op("SparseCross", _COLUMNS, "output_indices: int64, output_values: out_type, output_shape: int64")
class SparseCross(_SparseCross):
    """The crosses of sparse and dense columns, joined by "_X_" or hashed."""

    hashed_output: bool
    num_buckets: int = at_least(0)
    hash_key: int
    sparse_types: list[DType] = _VALUE_TYPES
    dense_types: list[DType] = _VALUE_TYPES
    out_type: DType = _VALUE_TYPE
    internal_type: DType = _VALUE_TYPE

    @property
    def result_type(self) -> DType:
        return self.out_type

    def crossing(self, *settings: Array) -> Crossing:
        return Crossing(buckets=self.num_buckets, seed=self.hash_key % 2**64)

    def check(self, *settings: Known) -> None:
        pass


@op(
    "SparseCrossV2",
    f"{_COLUMNS}, sep: string",
    "output_indices: int64, output_values: string, output_shape: int64",
)
class SparseCrossV2(_SparseCross):
    """The crosses of sparse and dense columns, joined by `sep`."""

    sparse_types: list[DType] = _VALUE_TYPES
    dense_types: list[DType] = _VALUE_TYPES


@op(
    "SparseCrossHashed",
    f"{_COLUMNS}, num_buckets: int64, strong_hash: bool, salt: int64",
    "output_indices: int64, output_values: int64, output_shape: int64",
)
class SparseCrossHashed(SparseCrossV2):
    """The crosses of sparse and dense columns, hashed by FarmHash or by SipHash with `salt`."""

    @property
    def result_type(self) -> DType:
        return dtypes.int64

    def crossing(self, *settings: Array) -> Crossing:
        buckets, is_strong, salt = settings
        hasher = HashBuckets(0, "sip", *elements(salt.astype(np.uint64))) if is_strong else _FARM
        return Crossing(b"", hasher, buckets.item(), None, "SD" if is_strong else "S")

    def check(self, *settings: Known) -> None:
        buckets, is_strong, salt = settings
        count_of(buckets, "num_buckets")
        is_strong.shape.with_rank(0, "strong_hash")
        merge_dims(salt.shape.size, 2, "length of salt and 2")


@op(
    "RaggedCross",
    "ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types, "
    "sparse_indices: Nsparse * int64, sparse_values: sparse_values_types, "
    "sparse_shape: Nsparse * int64, dense_inputs: dense_types",
    "output_values: out_values_type, output_row_splits: out_row_splits_type",
)
class RaggedCross:
    """The crosses of ragged, sparse and dense columns, taken in `input_order`, such as "RDS"."""

    Nsparse: int = at_least(0)
    input_order: str
    hashed_output: bool
    num_buckets: int = at_least(0)
    hash_key: int
    ragged_values_types: list[DType] = _VALUE_TYPES
    ragged_splits_types: list[DType] = one_of(dtypes.INDEX)._replace(minimum=0)
    sparse_values_types: list[DType] = _VALUE_TYPES
    dense_types: list[DType] = _VALUE_TYPES
    out_values_type: DType = _VALUE_TYPE
    out_row_splits_type: DType = one_of(dtypes.INDEX)

    def columns(self, *inputs: Any) -> list[Column]:
        ragged, splits, indices, sparse, shapes, dense = inputs
        groups = {"R": (ragged, splits), "S": (sparse, indices, shapes), "D": (dense,)}
        order = self.input_order
        if set(order) - set(groups) or any(
            len(part) != order.count(layout) for layout, parts in groups.items() for part in parts
        ):
            raise InvalidArgumentError(
                f"input_order is {order!r}, which does not fit the inputs.",
                "give an R, S or D for each ragged, sparse or dense column.",
            )
        waiting = {layout: zip(*parts, strict=True) for layout, parts in groups.items()}
        return [Column(layout, *next(waiting[layout])) for layout in order]

    def crossing(self) -> Crossing:
        return Crossing(buckets=self.num_buckets, seed=self.hash_key % 2**64)

    def shape(self, *inputs: Any) -> tuple[Shape, Shape]:
        return Shape.of_rank(1), Shape([sum_dims(_row_count(self.columns(*inputs)), 1)])

    def evaluate(self, xp: ArrayModule, *inputs: Any) -> tuple[Array, Array]:
        values, counts = _cross(self.columns(*inputs), self.crossing(), self.out_values_type)
        return values, splits_of(np, counts)


@op("Fingerprint", "data: T, method: string", "fingerprint: uint8")
class Fingerprint:
    """Eight bytes of FarmHash for each row."""

    T: DType

    def shape(self, data: Known, method: Known) -> Shape:
        method.shape.with_rank(0, "method")
        if method.value is not None and method.value.item() != b"farmhash64":
            raise InvalidArgumentError(f"method is {method.value.item()!r}.", 'use "farmhash64".')
        return Shape((data.shape.with_rank_at_least(1, "data")[0], 8))

    def evaluate(self, xp: ArrayModule, data: Array, method: Array) -> Array:
        rows = data.reshape(len(data), math.prod(data.shape[1:]))
        if data.dtype == object:
            rows = _hashes(_FARM, elements(rows)).reshape(rows.shape)
        if data.dtype != object or rows.shape[1] != 1:
            rows = _hashes(_FARM, [row.tobytes() for row in rows])
        return rows.ravel().view(np.uint8).reshape(len(data), 8)
