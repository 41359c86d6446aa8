"""Ragged and sparse values, to and from the plain tensors that a graph takes and gives."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.values import Array

if TYPE_CHECKING:
    from graphrt.ir.graph import Tensor

_SPARSE_PARTS = ("indices", "values", "dense_shape")


class RaggedValue(NamedTuple):
    flat_values: Array
    nested_row_splits: tuple[Array, ...]  # the outermost first


class SparseValue(NamedTuple):
    indices: Array
    values: Array
    dense_shape: Array


def keys_of_parts(key: str, inputs: Mapping[str, Tensor], given: Sequence[str]) -> list[str]:
    """Those of the inputs that `key` stands for: several, if it is a composite's own name.

    TF2 names the parts of "x" as x, x_1, x_2. That reads so only if the later ones are not given.
    """
    if f"{key}/{_SPARSE_PARTS[0]}" in inputs:
        return [f"{key}/{part}" for part in _SPARSE_PARTS]
    pattern, first = ("{}_{}", [key]) if key in inputs else ("{}/{}", [])
    names = (pattern.format(key, index) for index in itertools.count(len(first)))
    keys = first + list(itertools.takewhile(lambda n: n in inputs and n not in given, names))
    parts = [inputs[name] for name in keys]
    return keys if _is_sparse(parts) or all(map(_may_be_splits, parts[1:])) else first


def _may_be_splits(tensor: Tensor) -> bool:
    return tensor.dtype.is_integer and tensor.shape.rank == 1


def _is_sparse(parts: Sequence[Tensor]) -> bool:
    shapes = [part.shape for part in parts]
    if [shape.rank for shape in shapes] != [2, 1, 1] or not _may_be_splits(parts[2]):
        return False
    return parts[0].dtype.is_integer and shapes[0][1] == shapes[2][0]


def split(key: str, value: Any, parts: Sequence[Tensor]) -> list[Any]:
    """A value for each of `parts`, which are a sparse or a ragged tensor's."""
    is_sparse = _is_sparse(parts)
    try:
        found = _split_sparse(value) if is_sparse else _split_ragged(value, len(parts) - 1)
    except (TypeError, ValueError):
        found = []
    if len(found) != len(parts):
        wanted = (
            "(indices, values, dense_shape), or TensorFlow's or SciPy's sparse value"
            if is_sparse
            else f"lists nested {len(parts)} deep, or TensorFlow's ragged value"
        )
        raise InvalidArgumentError(
            f"{key!r} is {'sparse' if is_sparse else 'ragged'}, but is given {value!r:.60}.",
            f"give {wanted}; or give each of its {len(parts)} parts by its own key.",
        )
    return found


def _split_sparse(value: Any) -> list[Any]:
    if hasattr(value, "tocoo"):
        entries = value.tocoo()
        indices = np.stack([entries.row, entries.col], 1)
        order = np.lexsort(indices.T[::-1])
        return [indices[order], entries.data[order], entries.shape]
    if hasattr(value, "dense_shape"):
        return [getattr(value, part) for part in _SPARSE_PARTS]
    return list(value) if isinstance(value, tuple | list) else []


def _split_ragged(value: Any, ragged_rank: int) -> list[Any]:
    if hasattr(value, "nested_row_splits"):
        return [value.flat_values, *value.nested_row_splits]
    splits = []
    for _ in range(ragged_rank):
        if any(isinstance(row, str | bytes) for row in value):
            raise TypeError
        splits.append([0, *itertools.accumulate(map(len, value))])
        value = [item for row in value for item in row]
    return [value, *splits]
