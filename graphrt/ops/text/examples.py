"""Reads one feature of a batch of Examples or SequenceExamples as a tensor."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import DataLossError, InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import blank
from graphrt.ops.text.string_arrays import (
    as_text,
    elements,
    row_splits,
    shown,
    sparse_layout,
    vector,
)

_KINDS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}
FEATURE_TYPES = tuple(_KINDS)


class Examples:
    """Parsed messages. `names`, if there are any, say which is meant in errors."""

    message, features, kind = "Example", "features", "an Example"

    def __init__(self, serialized: Array, names: Sequence[bytes] = ()) -> None:
        from graphrt.formats.protobuf.records import RECORDS
        from graphrt.formats.protobuf.schema import parse

        self._names = names
        self._messages: list[Any] = []
        for index, string in enumerate(elements(serialized)):
            try:
                self._messages.append(parse(getattr(RECORDS, self.message), string))
            except DataLossError:
                raise InvalidArgumentError(
                    f"{self._label(index)} is not {self.kind}: {shown(string)}.",
                    "feed the result of its SerializeToString().",
                ) from None
        self._features = [getattr(message, self.features).feature for message in self._messages]

    def _label(self, index: int) -> str:
        return f"example {shown(self._names[index]) if self._names else index}"

    def _rows(self, key: bytes, dtype: DType) -> list[list[Any] | None]:
        """The feature's values in each example, or None where it is missing."""
        rows: list[list[Any] | None] = []
        name, wanted = as_text(key), _KINDS[dtype]
        is_utf8 = name == key.decode(errors="replace")  # no other name can be in a message
        for index, features in enumerate(self._features):
            feature = features.get(name) if is_utf8 else None
            kind = None if feature is None else feature.WhichOneof("kind")
            if kind not in (None, wanted):
                raise InvalidArgumentError(
                    f"feature {name!r} of {self._label(index)} has the kind {kind}, not {wanted}.",
                    f"store it as {dtype}, or parse it as what it is.",
                )
            rows.append(getattr(feature, kind).value[:] if kind else None)
        return rows

    def _flat(self, key: bytes, dtype: DType) -> tuple[Array, list[int]]:
        rows = [row or [] for row in self._rows(key, dtype)]
        return vector(list(itertools.chain(*rows)), dtype.numpy), [len(row) for row in rows]

    def ragged(self, key: bytes, dtype: DType) -> tuple[Array, Array]:
        values, lengths = self._flat(key, dtype)
        return values, row_splits(lengths)

    def sparse(self, key: bytes, dtype: DType) -> tuple[Array, Array, Array]:
        values, lengths = self._flat(key, dtype)
        indices, shape = sparse_layout(lengths)
        return indices, values, shape

    def dense(self, key: bytes, dtype: DType, shape: Shape, default: Array) -> Array:
        """Where the first size of `shape` is unknown, rows are padded with the one `default`."""
        if shape.concrete is None:
            return self._padded(key, dtype, shape[1:].concrete or (), default)
        limits.check_tensor([len(self._features), *shape.concrete], dtype.itemsize)
        values: list[Any] = []
        for index, row in enumerate(self._rows(key, dtype)):
            if row is None and default.size == 0:
                raise InvalidArgumentError(
                    f"{self._label(index)} lacks the required feature {as_text(key)!r}.",
                    "add it, or give it a default.",
                )
            if row is not None and len(row) != shape.size:
                raise self._wrong_length(key, index, len(row), f"give it {shape.size}.")
            values += elements(default) if row is None else row
        return vector(values, dtype.numpy).reshape(len(self._features), *shape.concrete)

    def _padded(self, key: bytes, dtype: DType, item: tuple[int, ...], default: Array) -> Array:
        values, lengths = self._flat(key, dtype)
        size, longest = math.prod(item), max(lengths, default=0)
        for index, length in enumerate(lengths):
            if length % size if size else length:
                raise self._wrong_length(key, index, length, f"give it a multiple of {size}.")
        limits.check_tensor(
            [max(len(lengths), 1), max(longest, math.prod(filter(None, item)))], dtype.itemsize
        )
        padded = np.full((len(lengths), longest), default.reshape(1))
        padded[np.arange(longest) < np.array(lengths)[:, None]] = values
        return padded.reshape(len(lengths), longest // max(size, 1), *item)

    def _wrong_length(self, key: bytes, index: int, length: int, fix: str) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"feature {as_text(key)!r} of {self._label(index)} has {length} values.", fix
        )


class SequenceExamples(Examples):
    """The features are those of the context. Each step of a feature list is read as an example."""

    message, features, kind = "SequenceExample", "context", "a SequenceExample"

    def _steps(self, key: bytes, is_required: bool = False) -> tuple[Examples, list[int]]:
        """The steps of all examples, and how many each has."""
        name, steps, lengths = as_text(key), Examples(vector([])), []
        is_utf8 = name == key.decode(errors="replace")
        for index, message in enumerate(self._messages):
            found = message.feature_lists.feature_list.get(name) if is_utf8 else None
            if found is None and is_required:
                raise InvalidArgumentError(
                    f"{self._label(index)} lacks the required feature list {name!r}.",
                    "add it, or allow it to be missing.",
                )
            lengths.append(0 if found is None else len(found.feature))
            steps._features += ({name: step} for step in (() if found is None else found.feature))
        steps._label = functools.partial(self._step_label, row_splits(lengths))  # type: ignore[method-assign]
        return steps, lengths

    def _step_label(self, splits: Array, step: int) -> str:
        index = int(splits.searchsorted(step, "right")) - 1
        return f"step {step - splits[index]} of {self._label(index)}"

    def ragged_list(self, key: bytes, dtype: DType) -> tuple[Array, Array, Array]:
        steps, lengths = self._steps(key)
        values, inner_splits = steps.ragged(key, dtype)
        return values, row_splits(lengths), inner_splits

    def sparse_list(self, key: bytes, dtype: DType) -> tuple[Array, Array, Array]:
        steps, lengths = self._steps(key)
        (outer, outer_shape), (inner, values, shape) = (
            sparse_layout(lengths),
            steps.sparse(key, dtype),
        )
        return np.hstack([outer[inner[:, 0]], inner[:, 1:]]), values, np.r_[outer_shape, shape[1]]

    def dense_list(
        self, key: bytes, dtype: DType, shape: Shape, may_be_missing: bool
    ) -> tuple[Array, Array]:
        """The steps, padded with zeros, and their numbers."""
        steps, lengths = self._steps(key, not may_be_missing)
        values, sizes = steps._flat(key, dtype)
        for index, size in enumerate(sizes):
            if size != shape.size:
                raise steps._wrong_length(key, index, size, f"give it {shape.size}.")
        places, outer_shape = sparse_layout(lengths)
        padded = blank(np, (*outer_shape.tolist(), *(shape.concrete or ())), values.dtype)
        padded[tuple(places.T)] = values.reshape(len(places), *padded.shape[2:])
        return padded, np.array(lengths, np.int64)
