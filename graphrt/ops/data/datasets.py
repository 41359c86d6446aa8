"""Datasets of tensors, ranges and lines, and those that regroup the elements of others."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from graphrt.fs import files
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.declare import Op, at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import block, check_at_least, filled
from graphrt.ops.data._dataset import (
    INFINITE,
    UNKNOWN_SIZE,
    Dataset,
    Element,
    GivesScalar,
    Named,
    Typed,
    as_dataset,
    scalar,
    slices,
    stacked,
)

_INPUT, _HANDLE = "input_dataset: variant", "handle: variant"
_WINDOW_BITS = {b"ZLIB": 15, b"GZIP": 31}


class _OfComponents(GivesScalar, Named):
    Toutput_types: list[DType] = at_least(1)
    output_shapes: list[Shape] = at_least(1)


class _Plain(GivesScalar, Named, Typed):
    pass


@op("TensorDataset", "components: Toutput_types", _HANDLE, stateful=True)
class TensorDataset(_OfComponents):
    """A dataset of one element."""

    def execute(self, context: Context, components: list[Any]) -> Dataset:
        return Dataset(self.Toutput_types, lambda: [components], 1)


@op("TensorSliceDataset", "components: Toutput_types", _HANDLE, stateful=True)
class TensorSliceDataset(_OfComponents):
    """The rows of the components."""

    is_files: bool = False
    replicate_on_split: bool = False

    def execute(self, context: Context, components: list[Any]) -> Dataset:
        return slices(components, self.Toutput_types)


@op("RangeDataset", "start: int64, stop: int64, step: int64", _HANDLE, stateful=True)
class RangeDataset(_Plain):
    """The numbers of a range."""

    replicate_on_split: bool = False

    def execute(self, context: Context, *bounds: Array) -> Dataset:
        start, stop, step = (scalar(bound, "each of start, stop and step") for bound in bounds)
        if step == 0:
            raise InvalidArgumentError("step is 0.", "give another step.")
        size = max(-((start - stop) // step), 0)
        is_endless = stop == sys.maxsize or size > sys.maxsize  # `enumerate` spells it so
        return Dataset(
            [dtypes.int64],
            lambda: ([np.array(number, np.int64)] for number in range(start, stop, step)),
            INFINITE if is_endless else size,
        )


@op(
    "TextLineDataset",
    "filenames: string, compression_type: string, buffer_size: int64",
    _HANDLE,
    stateful=True,
)
class TextLineDataset(GivesScalar, Named):
    """The lines of files that the Session may read."""

    def execute(self, context: Context, names: Array, compression: Array, _: Array) -> Dataset:
        kind = scalar(compression, "compression_type")
        if names.ndim > 1 or kind not in (b"", *_WINDOW_BITS):
            raise InvalidArgumentError(
                f"it is given names of the shape {Shape(names.shape)}, and the compression {kind}.",
                'give a name or a vector of them, and "", "ZLIB" or "GZIP".',
            )

        def start() -> Iterator[Element]:
            for name in names.flat:
                text = files.read_bytes(context.checked_path(name), sys.maxsize)
                text = (_inflated(text, kind) if kind else text).replace(b"\r", b"")
                for line in text.removesuffix(b"\n").split(b"\n") if text else ():
                    yield [np.array(line, object)]

        return Dataset([dtypes.string], start)


def _inflated(data: bytes, kind: bytes) -> bytes:
    import zlib

    text = b""
    while data:  # a gzip file may have several members
        stream = zlib.decompressobj(_WINDOW_BITS[kind])
        try:
            text += stream.decompress(data, limits.current().tensor_bytes - len(text) + 1)
        except zlib.error:
            raise DataLossError(
                f"the file is not whole {kind.decode()} data.", "check it, and compression_type."
            ) from None
        limits.check_text(len(text))
        data = stream.unused_data
    return text


def _batches(
    source: Dataset, size: Array, drops: Any, join: Callable[[list[Element]], Element]
) -> Dataset:
    count, least = scalar(size, "batch_size"), 1
    check_at_least(1, count, "batch_size")
    if drops is not None and scalar(drops, "drop_remainder"):
        least = count

    def start() -> Iterator[Element]:
        elements = iter(source)
        while len(batch := _gathered(itertools.islice(elements, count))) >= least:
            yield join(batch)

    total = source.size
    return Dataset(source.types, start, total if total < 0 else (total + count - least) // count)


def _gathered(elements: Iterator[Element]) -> list[Element]:
    found = []
    for element in elements:
        found.append(element)
        limits.check_list(len(found))
    return found


@op("BatchDataset", f"{_INPUT}, batch_size: int64", _HANDLE)
class BatchDataset(_Plain):
    """Runs of elements, stacked."""

    def execute(self, context: Context, handle: Any, size: Array, *rest: Array) -> Dataset:
        source, drops = as_dataset(handle), rest[-1] if rest else None
        return _batches(source, size, drops, lambda batch: stacked(batch, source.types))


@op("BatchDatasetV2", f"{_INPUT}, batch_size: int64, drop_remainder: bool", _HANDLE)
class BatchDatasetV2(BatchDataset):
    """Runs of elements, stacked; perhaps without a short last one."""

    parallel_copy: bool = False


@op(
    "ParallelBatchDataset",
    f"{_INPUT}, batch_size: int64, num_parallel_calls: int64, drop_remainder: bool",
    _HANDLE,
)
class ParallelBatchDataset(BatchDatasetV2):
    """BatchDatasetV2."""

    deterministic: str = "default"


_PADDED = f"{_INPUT}, batch_size: int64, padded_shapes: N * int64, padding_values: Toutput_types"


@op("PaddedBatchDataset", _PADDED, _HANDLE)
class PaddedBatchDataset(_OfComponents):
    """Runs of elements, padded to the given sizes or, for -1, to the largest, and stacked."""

    takes_handles = False
    N: int = at_least(1)

    def execute(
        self,
        context: Context,
        handle: Any,
        size: Array,
        shapes: list[Array],
        fillers: list[Array],
        drops: Any = None,
    ) -> Dataset:
        source = as_dataset(handle)
        source.check_types(self.Toutput_types)
        merge_dims(len(shapes), len(fillers), "numbers of padded shapes and of components")
        for shape, filler in zip(shapes, fillers, strict=True):
            Shape(shape.shape).with_rank(1, "each padded shape")
            scalar(filler, "each padding value")

        def join(batch: list[Element]) -> Element:
            return list(map(_padded, zip(*batch, strict=True), shapes, fillers))

        return _batches(source, size, drops, join)


def _padded(values: Sequence[Array], shape: Array, filler: Array) -> Array:
    wanted = shape.tolist()
    for dims in {value.shape for value in values}:
        if len(dims) != len(wanted):
            raise InvalidArgumentError(
                f"an element of shape {Shape(dims)} cannot be padded to {wanted}.",
                "give one size for each of its axes.",
            )
        if any(0 <= most < size for size, most in zip(dims, wanted, strict=True)):
            raise DataLossError(
                f"an element of shape {Shape(dims)} is larger than {wanted}.", "pad to -1 there."
            )
    sizes = [max(most, *(v.shape[axis] for v in values)) for axis, most in enumerate(wanted)]
    result = filled(np, [len(values), *sizes], filler, filler.dtype)
    for index, value in enumerate(values):
        block(result[index, ...], map(slice, value.shape))[...] = value
    return result


@op("PaddedBatchDatasetV2", f"{_PADDED}, drop_remainder: bool", _HANDLE)
class PaddedBatchDatasetV2(PaddedBatchDataset):
    """PaddedBatchDataset, perhaps without a short last batch."""

    parallel_copy: bool = False


@op("UnbatchDataset", _INPUT, _HANDLE)
class UnbatchDataset(_Plain):
    """The rows of each element."""

    def execute(self, context: Context, handle: Any) -> Dataset:
        source = as_dataset(handle)
        types = source.types
        return Dataset(types, lambda: (row for each in source for row in slices(each, types)))


@op("ZipDataset", "input_datasets: N * variant", _HANDLE)
class ZipDataset(_Plain):
    """The elements of several datasets side by side, until one ends."""

    N: int = at_least(1)

    def execute(self, context: Context, handles: list[Any]) -> Dataset:
        sources = list(map(as_dataset, handles))
        types = [dtype for source in sources for dtype in source.types]
        limits.check_list(len(types))
        return Dataset(
            types,
            lambda: ([*itertools.chain(*parts)] for parts in zip(*sources, strict=False)),
            min((source.size for source in sources if source.size != INFINITE), default=INFINITE),
        )


@op("ConcatenateDataset", f"{_INPUT}, another_dataset: variant", _HANDLE)
class ConcatenateDataset(_Plain):
    """The elements of one dataset, and then those of another."""

    def execute(self, context: Context, *handles: Any) -> Dataset:
        first, second = map(as_dataset, handles)
        second.check_types(first.types)
        sizes = first.size, second.size
        size = INFINITE if INFINITE in sizes else UNKNOWN_SIZE if min(sizes) < 0 else sum(sizes)
        return Dataset(first.types, lambda: itertools.chain(first, second), size)


def _sliced(source: Dataset, *bounds: int | None) -> Dataset:
    """As `itertools.islice`, given a start, a stop and a step."""
    size, is_bounded = source.size, bounds[1] is not None
    if size >= 0 or (size == INFINITE and is_bounded):
        size = len(range(size if size >= 0 else sys.maxsize)[slice(*bounds)])
    return Dataset(source.types, lambda: itertools.islice(source, *bounds), size)


@op("TakeDataset", f"{_INPUT}, count: int64", _HANDLE)
class TakeDataset(_Plain):
    """The first `count` elements, or all if that is negative."""

    def execute(self, context: Context, handle: Any, count: Array) -> Dataset:
        stop = scalar(count, "count")
        return _sliced(as_dataset(handle), 0, None if stop < 0 else stop, 1)


@op("SkipDataset", f"{_INPUT}, count: int64", _HANDLE)
class SkipDataset(_Plain):
    """The elements after the first `count`, or none if that is negative."""

    def execute(self, context: Context, handle: Any, count: Array) -> Dataset:
        start = scalar(count, "count")
        return _sliced(as_dataset(handle), max(start, 0), 0 if start < 0 else None, 1)


@op("RepeatDataset", f"{_INPUT}, count: int64", _HANDLE)
class RepeatDataset(_Plain):
    """The elements `count` times over, or for ever if that is negative."""

    def execute(self, context: Context, handle: Any, count: Array) -> Dataset:
        source, times = as_dataset(handle), scalar(count, "count")

        def start() -> Iterator[Element]:
            for _ in itertools.count() if times < 0 else range(times):
                element = None
                for element in source:
                    yield element
                if element is None:
                    return

        size = source.size
        if times == 0 or size == 0:
            size = 0
        elif times < 0:
            size = INFINITE
        elif size > 0:
            size = size * times if size * times <= sys.maxsize else UNKNOWN_SIZE
        return Dataset(source.types, start, size)


@op("AssertCardinalityDataset", f"{_INPUT}, cardinality: int64", _HANDLE)
class AssertCardinalityDataset(GivesScalar, Typed):
    """The same elements, of which there must be so many."""

    def execute(self, context: Context, handle: Any, cardinality: Array) -> Dataset:
        source, size = as_dataset(handle), scalar(cardinality, "cardinality")

        def start() -> Iterator[Element]:
            count = 0
            for element in source:
                if 0 <= size < (count := count + 1):
                    break
                yield element
            if count != size:
                raise FailedPreconditionError(
                    f"the dataset does not have {size} elements.", "assert the right number."
                )

        return Dataset(source.types, start, size)


def _declare_hint(name: str, inputs: str, *bases: type[Op], **attrs: Any) -> None:
    """An op that only says how to compute its input. `attrs` has an annotation and a default."""
    members = {field: default for field, (_, default) in attrs.items()} | {
        "__doc__": "The same dataset.",
        "__module__": __name__,
        "__annotations__": {field: kind for field, (kind, _) in attrs.items()},
        "execute": lambda self, context, handle, *_: as_dataset(handle),
    }
    op(name, _INPUT + inputs, _HANDLE)(type(name, (GivesScalar, *bases, Typed), members))


_ZERO, _NO_NAMES = ("int", 0), ("list[str]", list[str]())
_declare_hint(
    "PrefetchDataset",
    ", buffer_size: int64",
    Named,
    slack_period=_ZERO,
    legacy_autotune=("bool", True),
    buffer_size_min=_ZERO,
)
_declare_hint("OptionsDataset", "", Named, serialized_options=("str", None))
_declare_hint("ModelDataset", "", algorithm=_ZERO, cpu_budget=_ZERO, ram_budget=_ZERO)
_declare_hint("OptimizeDataset", ", optimizations: string", optimization_configs=_NO_NAMES)
_declare_hint(
    "OptimizeDatasetV2",
    "".join(f", optimizations_{which}: string" for which in ("enabled", "disabled", "default")),
    optimization_configs=_NO_NAMES,
)
_declare_hint("RewriteDataset", ", rewrite_name: string")
_declare_hint("FinalizeDataset", "", has_captured_ref=("bool", False))
_declare_hint("MaxIntraOpParallelismDataset", ", max_intra_op_parallelism: int64")
_declare_hint("PrivateThreadPoolDataset", ", num_threads: int64")
