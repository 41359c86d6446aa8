"""Ragged tensors packed as variants, which is how loops such as `tf.map_fn` pass their rows."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import INDEX_TYPE_64
from graphrt.ops.control.list_elements import concatenate, stack
from graphrt.ops.sparse.components import row_lengths, splits_of
from graphrt.ops.text.string_arrays import elements, vector


class _Ragged:
    """Not a tuple, which NumPy would take apart."""

    def __init__(self, nested_splits: list[Array], values: Array) -> None:
        self.nested_splits = nested_splits
        self.values = values

    def __len__(self) -> int:
        return len(self.nested_splits[0]) - 1 if self.nested_splits else len(self.values)

    def rows(self, start: int, end: int) -> _Ragged:
        parts = []
        for splits in self.nested_splits:
            parts.append(splits[start : end + 1] - splits[start])
            start, end = splits[start], splits[end]
        return _Ragged(parts, self.values[start:end])


@op(
    "RaggedTensorToVariant",
    inputs="rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: Tvalues",
    outputs="encoded_ragged: variant",
)
class RaggedTensorToVariant:
    """A ragged tensor as one variant, or with `batched_input` as a vector of one for each row."""

    RAGGED_RANK: int = at_least(0)
    Tvalues: DType
    Tsplits: DType = INDEX_TYPE_64
    batched_input: bool

    def shape(self, nested_splits: list[Known], values: Known) -> Shape:
        ends = [splits.shape.with_rank(1, "the row splits")[0] for splits in nested_splits]
        if ends or self.batched_input:
            values.shape.with_rank_at_least(1, "the values")
        if not self.batched_input:
            return SCALAR
        rows = values.shape[0]
        return Shape([(ends[0] - 1 if ends[0] else None) if ends else rows])

    def evaluate(self, xp: ArrayModule, nested_splits: list[Array], values: Array) -> Array:
        count = len(values) if nested_splits else 0
        for splits in reversed(nested_splits):
            count = len(row_lengths(np, splits, count))
        if not self.batched_input:
            return vector([_Ragged(nested_splits, values)]).reshape(())
        if not nested_splits:
            return vector([_Ragged([], values[row, ...]) for row in range(len(values))])
        inner = _Ragged(nested_splits[1:], values)
        return vector([inner.rows(*ends) for ends in itertools.pairwise(nested_splits[0].tolist())])


@op(
    "RaggedTensorFromVariant",
    inputs="encoded_ragged: variant",
    outputs="output_nested_splits: output_ragged_rank * Tsplits, output_dense_values: Tvalues",
)
class RaggedTensorFromVariant:
    """The ragged tensors in a tensor of variants, stacked along its axes."""

    input_ragged_rank: int = at_least(-1)
    output_ragged_rank: int = at_least(0)
    Tvalues: DType
    Tsplits: DType = INDEX_TYPE_64

    def shape(self, encoded: Known) -> tuple[list[Shape], Shape]:
        return [Shape([None])] * self.output_ragged_rank, UNKNOWN

    def evaluate(self, xp: ArrayModule, encoded: Any) -> tuple[list[Array], Array]:
        encoded = encoded if isinstance(encoded, np.ndarray) else vector([encoded]).reshape(())
        rank = self.inner_rank(encoded.ndim)
        items = [self.checked(item, rank) for item in elements(encoded)]
        if encoded.ndim == 0:
            return items[0].nested_splits, items[0].values
        parts = [item.values for item in items]
        if self.output_ragged_rank == 0:
            return [], stack(parts, self.Tvalues, UNKNOWN if parts else SCALAR)
        if any(part.ndim == 0 for part in parts):
            raise InvalidArgumentError("a scalar cannot be a ragged row.", "encode vectors.")
        dims = encoded.shape
        lengths = [np.full(np.prod(dims[:axis]), dims[axis]) for axis in range(1, len(dims))]
        lengths.append(vector([*map(len, items)], np.int64))
        for level in range(rank):
            steps = [np.diff(item.nested_splits[level]) for item in items]
            lengths.append(np.concatenate(steps or [np.zeros(0, np.int64)]))
        values, _ = concatenate(parts, self.Tvalues, UNKNOWN if parts else SCALAR)
        return [splits_of(np, level) for level in lengths], values

    def inner_rank(self, axes: int) -> int:
        """The ragged rank of each item. A vector of dense items may be stacked densely."""
        if self.output_ragged_rank == 0 and axes == 1 and self.input_ragged_rank <= 0:
            return 0
        given = None if self.input_ragged_rank < 0 else self.input_ragged_rank
        merge_dims(given, self.output_ragged_rank - axes, "given and needed input ragged ranks")
        if self.output_ragged_rank < axes:
            raise InvalidArgumentError(
                f"the input has {axes} axes.", "make output_ragged_rank at least as large."
            )
        return self.output_ragged_rank - axes

    def checked(self, item: Any, rank: int) -> _Ragged:
        if not isinstance(item, _Ragged) or item.values.dtype != self.Tvalues.numpy:
            raise InvalidArgumentError(
                f"the input does not hold ragged tensors of {self.Tvalues}.",
                "pass the output of a RaggedTensorToVariant of the same dtype.",
            )
        merge_dims(rank, len(item.nested_splits), "expected and encoded ragged ranks")
        return item
