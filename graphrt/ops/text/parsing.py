"""Ops that parse serialized Example messages into tensors."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import TYPE_CHECKING, Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.text.examples import FEATURE_TYPES, Examples
from graphrt.ops.text.string_arrays import as_bytes, elements

_FEATURE_TYPES = one_of(FEATURE_TYPES)._replace(minimum=0)
_Shapes = tuple[list[Shape], ...]
_Arrays = tuple[list[Array], ...]


def _outputs(count: str) -> str:
    return (
        f"sparse_indices: {count} * int64, sparse_values: sparse_types,"
        f" sparse_shapes: {count} * int64, dense_values: Tdense"
    )


def check_count(count: int | None, types: Sized, what: str) -> None:
    merge_dims(count, len(types), f"numbers of {what} and of their types")


def check_default(shape: Shape, default: Shape) -> None:
    if shape.rank is None or not shape[1:].is_fully_defined():
        raise InvalidArgumentError(
            f"dense_shapes holds {shape}.", "leave only the first size of a shape unknown."
        )
    if not shape.is_fully_defined():
        merge_dims(default.size, 1, "sizes of a padded feature's default and of one element")
    elif default.size not in (0, None):
        shape.merge(default, "shapes of a dense feature and of its default")


def check_names(serialized: Known, names: Known) -> None:
    if names.shape.with_rank_at_most(1, "names").size not in (0, None):
        merge_dims(names.shape.size, serialized.shape.size, "numbers of names and of examples")


class _Parser:
    if TYPE_CHECKING:
        sparse_types: list[DType]
        Tdense: list[DType]
        dense_shapes: list[Shape]

    def shapes(self, batch: Shape, n_sparse: int, defaults: list[Known]) -> _Shapes:
        """Of the sparse and the dense outputs, for a scalar or a vector of examples."""
        check_count(n_sparse, self.sparse_types, "sparse features")
        check_count(len(self.dense_shapes), self.Tdense, "dense shapes")
        for shape, default in zip(self.dense_shapes, defaults, strict=True):
            check_default(shape, default.shape)
        rank = None if batch.rank is None else batch.rank + 1
        sparse = [[Shape(dims)] * n_sparse for dims in ((None, rank), (None,), (rank,))]
        return *sparse, [batch + shape for shape in self.dense_shapes]

    def read(
        self,
        examples: Examples,
        is_batch: bool,
        sparse_keys: Sequence[bytes],
        dense_keys: Sequence[bytes],
        defaults: list[Array],
    ) -> _Arrays:
        sparse = list(map(examples.sparse, sparse_keys, self.sparse_types))
        dense = list(map(examples.dense, dense_keys, self.Tdense, self.dense_shapes, defaults))
        if not is_batch:
            sparse = [(indices[:, 1:], values, shape[1:]) for indices, values, shape in sparse]
            dense = [values[0, ...] for values in dense]
        return *columns(sparse, 3), dense


def columns(rows: Sequence[tuple[Any, ...]], count: int) -> list[list[Any]]:
    return [[row[column] for row in rows] for column in range(count)]


@op(
    "ParseExample",
    "serialized: string, names: string, sparse_keys: Nsparse * string,"
    " dense_keys: Ndense * string, dense_defaults: Tdense",
    _outputs("Nsparse"),
)
class ParseExample(_Parser):
    """The sparse and dense features of a vector of Examples. An empty default requires one."""

    Nsparse: int = at_least(0)
    Ndense: int = at_least(0)
    sparse_types: list[DType] = _FEATURE_TYPES
    Tdense: list[DType] = _FEATURE_TYPES
    dense_shapes: list[Shape] = at_least(0)

    def shape(
        self,
        serialized: Known,
        names: Known,
        sparse_keys: list[Known],
        dense_keys: list[Known],
        defaults: list[Known],
    ) -> _Shapes:
        check_names(serialized, names)
        check_count(self.Ndense, self.Tdense, "dense keys")
        for key in sparse_keys + dense_keys:
            key.shape.with_rank(0, "a key")
        return self.shapes(serialized.shape.with_rank(1, "serialized"), self.Nsparse, defaults)

    def evaluate(
        self,
        xp: ArrayModule,
        serialized: Array,
        names: Array,
        sparse_keys: list[Array],
        dense_keys: list[Array],
        defaults: list[Array],
    ) -> _Arrays:
        sparse, dense = ([key.item() for key in keys] for keys in (sparse_keys, dense_keys))
        return self.read(Examples(serialized, elements(names)), True, sparse, dense, defaults)


@op(
    "ParseExampleV2",
    "serialized: string, names: string, sparse_keys: string, dense_keys: string,"
    " ragged_keys: string, dense_defaults: Tdense",
    _outputs("num_sparse")
    + ", ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types",
)
class ParseExampleV2(_Parser):
    """ParseExample with ragged features too, for one Example or a vector of them."""

    Tdense: list[DType] = _FEATURE_TYPES
    num_sparse: int = at_least(0)
    sparse_types: list[DType] = _FEATURE_TYPES
    ragged_value_types: list[DType] = _FEATURE_TYPES
    ragged_split_types: list[DType] = one_of(dtypes.INDEX)._replace(minimum=0)
    dense_shapes: list[Shape] = at_least(0)

    def shape(
        self,
        serialized: Known,
        names: Known,
        sparse_keys: Known,
        dense_keys: Known,
        ragged_keys: Known,
        defaults: list[Known],
    ) -> _Shapes:
        check_names(serialized, names)
        n_ragged, count = len(self.ragged_split_types), serialized.shape.size
        check_count(sparse_keys.shape.size, self.sparse_types, "sparse keys")
        check_count(dense_keys.shape.size, self.Tdense, "dense keys")
        check_count(ragged_keys.shape.size, self.ragged_value_types, "ragged keys")
        check_count(n_ragged, self.ragged_value_types, "ragged features")
        batch = serialized.shape.with_rank_at_most(1, "serialized")
        n_splits = 0 if batch.rank == 0 else None if count is None else count + 1
        ragged = [[Shape([size])] * n_ragged for size in (None, n_splits)]
        return *self.shapes(batch, self.num_sparse, defaults), *ragged

    def evaluate(
        self,
        xp: ArrayModule,
        serialized: Array,
        names: Array,
        sparse_keys: Array,
        dense_keys: Array,
        ragged_keys: Array,
        defaults: list[Array],
    ) -> _Arrays:
        examples = Examples(serialized, elements(names))
        keys = elements(sparse_keys), elements(dense_keys)
        ragged = list(map(examples.ragged, elements(ragged_keys), self.ragged_value_types))
        if serialized.ndim == 0:  # TensorFlow gives no row splits for a single example
            ragged = [(values, splits[:0]) for values, splits in ragged]
        return *self.read(examples, serialized.ndim == 1, *keys, defaults), *columns(ragged, 2)


@op("ParseSingleExample", "serialized: string, dense_defaults: Tdense", _outputs("num_sparse"))
class ParseSingleExample(_Parser):
    """The sparse and dense features of one Example."""

    num_sparse: int = at_least(0)
    sparse_keys: list[str] = at_least(0)
    dense_keys: list[str] = at_least(0)
    sparse_types: list[DType] = _FEATURE_TYPES
    Tdense: list[DType] = _FEATURE_TYPES
    dense_shapes: list[Shape] = at_least(0)

    def shape(self, serialized: Known, defaults: list[Known]) -> _Shapes:
        serialized.shape.with_rank(0, "serialized")
        check_count(len(self.sparse_keys), self.sparse_types, "sparse keys")
        check_count(len(self.dense_keys), self.Tdense, "dense keys")
        return self.shapes(SCALAR, self.num_sparse, defaults)

    def evaluate(self, xp: ArrayModule, serialized: Array, defaults: list[Array]) -> _Arrays:
        sparse, dense = (list(map(as_bytes, keys)) for keys in (self.sparse_keys, self.dense_keys))
        return self.read(Examples(serialized), False, sparse, dense, defaults)
