"""Ops that take the elements out of a dataset."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError
from graphrt.ir import traits
from graphrt.ir.context import Context
from graphrt.ir.declare import op
from graphrt.ir.dtypes import DType
from graphrt.ir.lists import Optional
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ops.data._dataset import (
    Dataset,
    Element,
    GivesElement,
    GivesScalar,
    Named,
    Typed,
    as_dataset,
    scalar,
)
from graphrt.ops.stateful.table_storage import as_table


class Cursor:
    """What an iterator's handle is at run time."""

    def __init__(self, types: list[DType]) -> None:
        self.types = types
        self.rest: Iterator[Element] | None = None

    def next(self, types: list[DType]) -> Element | None:
        if self.rest is None:
            raise FailedPreconditionError("the iterator has no dataset.", "run MakeIterator first.")
        Dataset(self.types, list).check_types(types)
        return next(self.rest, None)


def _as_cursor(handle: Any) -> Cursor:
    if not isinstance(handle, Cursor):
        raise InvalidArgumentError(
            "its handle is not an iterator's.", "pass the output of an AnonymousIteratorV3."
        )
    return handle


@op("AnonymousIterator", outputs="handle: resource", stateful=True)
@op("AnonymousIteratorV3", outputs="handle: resource", stateful=True)
class AnonymousIterator(GivesScalar, Typed):
    """A new iterator, for MakeIterator to start."""

    creates = traits.TENSOR_ARRAY

    def execute(self, context: Context) -> Any:
        return Cursor(self.output_types)


@op("AnonymousIteratorV2", outputs="handle: resource, deleter: variant", stateful=True)
class AnonymousIteratorV2(AnonymousIterator):
    """A new iterator, and a token for DeleteIterator."""

    def shape(self, *_: Any) -> Any:
        return SCALAR, SCALAR

    def execute(self, context: Context) -> Any:
        return super().execute(context), Optional((), ())


@op("MakeIterator", "dataset: variant, iterator: resource", stateful=True)
class MakeIterator:
    """Sets an iterator to the start of a dataset."""

    writes = traits.TENSOR_ARRAY

    def execute(self, context: Context, dataset: Any, handle: Any) -> None:
        cursor = _as_cursor(handle)
        as_dataset(dataset).check_types(cursor.types)
        cursor.rest = iter(dataset)


@op("DeleteIterator", "handle: resource, deleter: variant", stateful=True)
class DeleteIterator:
    """Frees what an iterator holds."""

    writes = traits.TENSOR_ARRAY

    def execute(self, context: Context, handle: Any, deleter: Any) -> None:
        _as_cursor(handle).rest = None


@op("IteratorGetNext", "iterator: resource", "components: output_types", stateful=True)
@op("IteratorGetNextSync", "iterator: resource", "components: output_types", stateful=True)
class IteratorGetNext(GivesElement):
    """The next element; past the last, an OutOfRangeError."""

    writes = traits.TENSOR_ARRAY

    def execute(self, context: Context, handle: Any) -> Element:
        if (element := _as_cursor(handle).next(self.output_types)) is None:
            raise OutOfRangeError("the dataset has no more elements.", "take fewer from it.")
        return self.checked(element)


@op("IteratorGetNextAsOptional", "iterator: resource", "optional: variant", stateful=True)
class IteratorGetNextAsOptional(GivesScalar, Typed):
    """An optional that holds the next element, if there is one."""

    writes = traits.TENSOR_ARRAY

    def execute(self, context: Context, handle: Any) -> Optional:
        if (element := _as_cursor(handle).next(self.output_types)) is None:
            return Optional((), ())
        return Optional(tuple(self.output_types), tuple(element))


@op("DatasetToSingleElement", "dataset: variant", "components: output_types", stateful=True)
class DatasetToSingleElement(GivesElement, Named):
    """The only element of a dataset."""

    def execute(self, context: Context, handle: Any) -> Element:
        as_dataset(handle).check_types(self.output_types)
        if len(found := list(itertools.islice(handle, 2))) != 1:
            raise InvalidArgumentError(
                f"the dataset has {'more than one element' if found else 'no elements'}.",
                "batch it, or take one.",
            )
        return self.checked(found[0])


@op("DatasetCardinality", "input_dataset: variant", "cardinality: int64")
class DatasetCardinality:
    """The number of elements: -1 if they never end, and -2 if only taking them would tell."""

    cardinality_options: str = ""

    def shape(self, handle: Any) -> Shape:
        return SCALAR

    def execute(self, context: Context, handle: Any) -> int:
        return min(as_dataset(handle).size, 2**63 - 1)


@op("InitializeTableFromDataset", "table_handle: resource, dataset: variant", stateful=True)
class InitializeTableFromDataset:
    """Fills a table from a dataset of keys and values."""

    writes = traits.TABLE
    overwrites = True

    def execute(self, context: Context, handle: Any, dataset: Any) -> None:
        table = as_table(handle)
        as_dataset(dataset).check_types([table.key_dtype, table.value_dtype])
        if table.is_ready and not table.is_mutable:
            return
        keys, values = [], []
        for key, value in dataset:
            keys.append(scalar(key, "each key"))
            values.append(scalar(value, "each value"))
            limits.check_list(len(keys))
        table.fill(np.array(keys, table.key_dtype.numpy), np.array(values, table.value_dtype.numpy))
