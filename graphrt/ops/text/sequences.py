"""Ops that parse serialized SequenceExample messages into tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import sum_dims
from graphrt.ops.text.examples import FEATURE_TYPES, SequenceExamples
from graphrt.ops.text.parsing import check_count, check_default, check_names, columns
from graphrt.ops.text.string_arrays import as_bytes, elements

_TYPES = one_of(FEATURE_TYPES, default=[])._replace(minimum=0)
_SPLIT_TYPES = one_of(dtypes.INDEX, default=[])._replace(minimum=0)
_SHAPES, _COUNT = at_least(0, default=[]), at_least(0, default=0)
_CONTEXT, _LISTS = (
    f"{part}_sparse_indices: N{part}_sparse * int64, {part}_sparse_values: {part}_sparse_types, "
    f"{part}_sparse_shapes: N{part}_sparse * int64, {part}_dense_values: {types}"
    for part, types in (("context", "Tcontext_dense"), ("feature_list", "feature_list_dense_types"))
)
_LENGTHS = "feature_list_dense_lengths: Nfeature_list_dense * int64"


class _Keys(NamedTuple):
    sparse: list[bytes]
    dense: list[bytes]
    sparse_lists: list[bytes]
    dense_lists: list[bytes]
    may_be_missing: list[bool]  # for each of those


class _SequenceParser:
    """`shapes` and `read` give the context's sparse and dense outputs, then the lists'."""

    if TYPE_CHECKING:
        Ncontext_sparse: int
        Nfeature_list_sparse: int
        Nfeature_list_dense: int
        Tcontext_dense: list[DType]
        context_sparse_types: list[DType]
        context_dense_shapes: list[Shape]
        feature_list_sparse_types: list[DType]
        feature_list_dense_types: list[DType]
        feature_list_dense_shapes: list[Shape]

    def shapes(self, batch: Shape, defaults: list[Known], *counts: int | None) -> list[list[Shape]]:
        """`counts` are those of the keys."""
        sparse, dense = self.context_sparse_types, self.Tcontext_dense
        sparse_lists, dense_lists = self.feature_list_sparse_types, self.feature_list_dense_types
        for count, types in zip(counts, (sparse, dense, sparse_lists, dense_lists), strict=True):
            check_count(count, types, "keys")
        check_count(self.Ncontext_sparse, sparse, "sparse features")
        check_count(self.Nfeature_list_sparse, sparse_lists, "sparse feature lists")
        check_count(self.Nfeature_list_dense, dense_lists, "dense feature lists")
        check_count(len(self.context_dense_shapes), dense, "dense shapes")
        check_count(len(self.feature_list_dense_shapes), dense_lists, "dense shapes")
        for shape in (*self.context_dense_shapes, *self.feature_list_dense_shapes):
            if not shape.is_fully_defined():
                raise InvalidArgumentError(f"a dense shape is {shape}.", "give every size.")
        for shape, default in zip(self.context_dense_shapes, defaults, strict=True):
            check_default(shape, default.shape)

        def parts(count: int, axes: int) -> list[list[Shape]]:
            rank = sum_dims(batch.rank, axes)
            return [[Shape(dims)] * count for dims in ((None, rank), (None,), (rank,))]

        return [
            *parts(len(sparse), 1),
            [batch + shape for shape in self.context_dense_shapes],
            *parts(len(sparse_lists), 2),
            [batch + (None,) + shape for shape in self.feature_list_dense_shapes],
            [batch] * len(dense_lists),
        ]

    def read(
        self, examples: SequenceExamples, is_batch: bool, keys: _Keys, defaults: list[Array]
    ) -> list[list[Array]]:
        sparse = map(examples.sparse, keys.sparse, self.context_sparse_types)
        kinds: Any = self.Tcontext_dense, self.context_dense_shapes, defaults
        dense = map(examples.dense, keys.dense, *kinds)
        sparse_lists = map(examples.sparse_list, keys.sparse_lists, self.feature_list_sparse_types)
        kinds = self.feature_list_dense_types, self.feature_list_dense_shapes, keys.may_be_missing
        padded, lengths = columns([*map(examples.dense_list, keys.dense_lists, *kinds)], 2)
        first = int(not is_batch)

        def parts(tensors: Any) -> list[list[Array]]:
            return columns([(i[:, first:], values, dims[first:]) for i, values, dims in tensors], 3)

        def whole(tensors: Any) -> list[Array]:
            return [values if is_batch else values[0, ...] for values in tensors]

        return [*parts(sparse), whole(dense), *parts(sparse_lists), whole(padded), whole(lengths)]


class _Counted(_SequenceParser):
    Ncontext_sparse: int = _COUNT
    Ncontext_dense: int = _COUNT
    Nfeature_list_sparse: int = _COUNT
    Nfeature_list_dense: int = _COUNT
    context_sparse_types: list[DType] = _TYPES
    Tcontext_dense: list[DType] = _TYPES
    feature_list_dense_types: list[DType] = _TYPES
    context_dense_shapes: list[Shape] = _SHAPES
    feature_list_sparse_types: list[DType] = _TYPES
    feature_list_dense_shapes: list[Shape] = _SHAPES


class _KeysInAttributes:
    feature_list_dense_missing_assumed_empty: list[str] = at_least(0)
    context_sparse_keys: list[str] = at_least(0)
    context_dense_keys: list[str] = at_least(0)
    feature_list_sparse_keys: list[str] = at_least(0)
    feature_list_dense_keys: list[str] = at_least(0)

    @property
    def keys(self) -> _Keys:
        context = self.context_sparse_keys, self.context_dense_keys
        lists = self.feature_list_sparse_keys, self.feature_list_dense_keys
        optional = [key in self.feature_list_dense_missing_assumed_empty for key in lists[1]]
        a, b, c, d = ([*map(as_bytes, keys)] for keys in (*context, *lists))
        return _Keys(a, b, c, d, optional)


@op(
    "ParseSequenceExample",
    "serialized: string, debug_name: string, context_dense_defaults: Tcontext_dense",
    f"{_CONTEXT}, {_LISTS}, {_LENGTHS}",
)
class ParseSequenceExample(_Counted, _KeysInAttributes):
    """The context and the feature lists of a vector of SequenceExamples."""

    def shape(self, serialized: Known, names: Known, defaults: list[Known]) -> list[list[Shape]]:
        check_names(serialized, names)
        batch = serialized.shape.with_rank(1, "serialized")
        return self.shapes(batch, defaults, *map(len, self.keys[:4]))

    def evaluate(
        self, xp: ArrayModule, serialized: Array, names: Array, defaults: list[Array]
    ) -> list[list[Array]]:
        return self.read(SequenceExamples(serialized, elements(names)), True, self.keys, defaults)


@op(
    "ParseSingleSequenceExample",
    "serialized: string, feature_list_dense_missing_assumed_empty: string, "
    "context_sparse_keys: Ncontext_sparse * string, context_dense_keys: Ncontext_dense * string, "
    "feature_list_sparse_keys: Nfeature_list_sparse * string, "
    "feature_list_dense_keys: Nfeature_list_dense * string, "
    "context_dense_defaults: Tcontext_dense, debug_name: string",
    f"{_CONTEXT}, {_LISTS}",
)
class ParseSingleSequenceExample(_Counted):
    """The context and the feature lists of one SequenceExample."""

    def shape(self, serialized: Known, optional: Known, *rest: Any) -> list[list[Shape]]:
        *groups, defaults, _ = rest
        for scalar in (serialized, *(key for keys in groups for key in keys)):
            scalar.shape.with_rank(0, "the example, and each key,")
        return self.shapes(SCALAR, defaults, *map(len, groups))[:-1]

    def evaluate(
        self, xp: ArrayModule, serialized: Array, optional: Array, *rest: Any
    ) -> list[list[Array]]:
        a, b, c, d = ([key.item() for key in keys] for keys in rest[:4])
        keys = _Keys(a, b, c, d, [key in elements(optional) for key in d])
        return self.read(SequenceExamples(serialized), False, keys, rest[4])[:-1]


@op(
    "ParseSequenceExampleV2",
    "serialized: string, debug_name: string, context_sparse_keys: string, "
    "context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string, "
    "feature_list_dense_keys: string, feature_list_ragged_keys: string, "
    "feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: Tcontext_dense",
    f"{_CONTEXT}, context_ragged_values: context_ragged_value_types, "
    f"context_ragged_row_splits: context_ragged_split_types, {_LISTS}, {_LENGTHS}, "
    "feature_list_ragged_values: feature_list_ragged_value_types, "
    "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
    "feature_list_ragged_inner_splits: feature_list_ragged_split_types",
)
class ParseSequenceExampleV2(_SequenceParser):
    """ParseSequenceExample with ragged features too, for one SequenceExample or a vector."""

    Ncontext_sparse: int = _COUNT
    Tcontext_dense: list[DType] = _TYPES
    context_sparse_types: list[DType] = _TYPES
    context_ragged_value_types: list[DType] = _TYPES
    context_ragged_split_types: list[DType] = _SPLIT_TYPES
    context_dense_shapes: list[Shape] = _SHAPES
    Nfeature_list_sparse: int = _COUNT
    Nfeature_list_dense: int = _COUNT
    feature_list_dense_types: list[DType] = _TYPES
    feature_list_sparse_types: list[DType] = _TYPES
    feature_list_ragged_value_types: list[DType] = _TYPES
    feature_list_ragged_split_types: list[DType] = _SPLIT_TYPES
    feature_list_dense_shapes: list[Shape] = _SHAPES

    def shape(self, serialized: Known, names: Known, *rest: Any) -> list[list[Shape]]:
        check_names(serialized, names)
        a, b, ragged, c, d, ragged_lists, optional = (known.shape.size for known in rest[:7])
        merge_dims(optional, len(self.feature_list_dense_types), "numbers of flags and of lists")
        types, list_types = self.context_ragged_value_types, self.feature_list_ragged_value_types
        for count in (ragged, len(self.context_ragged_split_types)):
            check_count(count, types, "ragged features")
        for count in (ragged_lists, len(self.feature_list_ragged_split_types)):
            check_count(count, list_types, "ragged feature lists")
        batch = serialized.shape.with_rank_at_most(1, "serialized")
        shapes, flat = self.shapes(batch, rest[7], a, b, c, d), Shape.of_rank(1)
        splits = Shape([sum_dims(batch[0], 1)]) if batch.rank == 1 else batch
        shapes[4:4] = ([shape] * len(types) for shape in (flat, splits))
        return shapes + [[shape] * len(list_types) for shape in (flat, splits, flat)]

    def evaluate(
        self, xp: ArrayModule, serialized: Array, names: Array, *rest: Any
    ) -> list[list[Array]]:
        a, b, ragged, c, d, ragged_lists, optional = map(elements, rest[:7])
        examples, is_batch = SequenceExamples(serialized, elements(names)), serialized.ndim == 1
        results = self.read(examples, is_batch, _Keys(a, b, c, d, optional), rest[7])
        context = columns([*map(examples.ragged, ragged, self.context_ragged_value_types)], 2)
        types = self.feature_list_ragged_value_types
        lists = columns([*map(examples.ragged_list, ragged_lists, types)], 3)
        for parts in () if is_batch else (context, lists):  # one example has no outer splits
            parts[1] = [np.zeros((), np.int64)] * len(parts[1])
        return [*results[:4], *context, *results[4:], *lists]
