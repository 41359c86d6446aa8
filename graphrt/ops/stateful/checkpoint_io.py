"""Ops that read and write checkpoints, within the folders that the Session allows."""

from __future__ import annotations

import os

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.formats.checkpoint.layout import decode_key, index_path
from graphrt.formats.checkpoint.reader import BundleReader, starting_over
from graphrt.formats.checkpoint.slices import Part
from graphrt.formats.checkpoint.writer import Item, merge_bundles, write_bundle
from graphrt.fs import files
from graphrt.fs.files import Location
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, at_least, op
from graphrt.ir.dtypes import DType, float32
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape, merge_dims, product
from graphrt.ir.values import Array
from graphrt.ops.common import check_indices

_NAMED_TENSORS = "prefix: string, tensor_names: string, shape_and_slices: string"


def _writable_prefix(context: Context, prefix: bytes) -> Location:
    """A bundle's files lie beside its prefix, so it is their folder that must be allowed."""
    name = os.path.basename(prefix)
    if name in (b"", b".", b"..") or b"\0" in name:
        raise InvalidArgumentError(
            f"the prefix {prefix!r} does not end in a name.", 'give one such as "folder/model".'
        )
    path = files.as_path(prefix)
    target = context.checked_path(str(path.parent), write=True) / path.name
    return context.checked_path(str(target), write=True) if isinstance(path, files.Url) else target


def _reader(context: Context, prefix: bytes) -> BundleReader:
    return BundleReader(files.as_path(prefix), lambda path: context.checked_path(str(path)))


class _NamesTensors:
    dtypes: list[DType] = at_least(1)

    def check_names(self, prefix: Known, names: Known, specs: Known) -> None:
        merge_dims(prefix.shape.size, 1, "number of prefixes and 1")
        for known, what in ((names, "tensor_names"), (specs, "shape_and_slices")):
            (count,) = known.shape.with_rank(1, what)
            merge_dims(count, len(self.dtypes), f"lengths of {what} and dtypes")


@op("SaveV2", inputs=f"{_NAMED_TENSORS}, tensors: dtypes", stateful=True)
class SaveV2(_NamesTensors):
    """Writes tensors, or slices of larger ones, to a checkpoint."""

    def shape(self, prefix: Known, names: Known, specs: Known, tensors: list[Known]) -> None:
        self.check_names(prefix, names, specs)

    def items(self, names: Array, specs: Array, tensors: list[Array]) -> list[Item]:
        named = zip(names, specs, tensors, strict=True)
        return [Item(decode_key(name), value, Part.parse(spec)) for name, spec, value in named]

    def execute(
        self, context: Context, prefix: Array, names: Array, specs: Array, tensors: list[Array]
    ) -> None:
        write_bundle(_writable_prefix(context, prefix.item()), self.items(names, specs, tensors))


@op("RestoreV2", inputs=_NAMED_TENSORS, outputs="tensors: dtypes", stateful=True)
class RestoreV2(_NamesTensors):
    """Reads tensors, or slices of them, from a checkpoint."""

    def shape(self, prefix: Known, names: Known, specs: Known) -> list[Shape]:
        self.check_names(prefix, names, specs)
        if specs.value is None:
            return [UNKNOWN] * len(self.dtypes)
        return [Shape(part.shape) if part else UNKNOWN for part in map(Part.parse, specs.value)]

    def read(self, bundle: BundleReader, names: Array, specs: Array) -> list[Array]:
        named = zip(names, specs, self.dtypes, strict=True)
        return [bundle.read(decode_key(name), Part.parse(s), dtype) for name, s, dtype in named]

    @starting_over
    def execute(self, context: Context, prefix: Array, names: Array, specs: Array) -> list[Array]:
        return self.read(_reader(context, prefix.item()), names, specs)


@op(
    "LoadAndRemapMatrix",
    inputs="ckpt_path: string, old_tensor_name: string, row_remapping: int64, "
    "col_remapping: int64, initializing_values: float32",
    outputs="output_matrix: float32",
    stateful=True,
)
class LoadAndRemapMatrix:
    """Rows and columns of a checkpoint's matrix. For -1, elements come from the given values."""

    num_rows: int = at_least(0)
    num_cols: int = at_least(1)
    max_rows_in_memory: int = -1

    def shape(self, prefix: Known, name: Known, rows: Known, columns: Known, _: Known) -> Shape:
        merge_dims(product([prefix.shape.size, name.shape.size]), 1, "number of names and 1")
        merge_dims(
            rows.shape.with_rank(1)[0], self.num_rows, "length of row_remapping and num_rows"
        )
        merge_dims(columns.shape.with_rank(1)[0] or None, self.num_cols, "numbers of columns")
        return Shape([self.num_rows, self.num_cols])

    @starting_over
    def execute(
        self, context: Context, prefix: Array, name: Array, rows: Array, columns: Array, new: Array
    ) -> Array:
        old = _reader(context, prefix.item()).read(decode_key(name.item()), None, float32)
        Shape(old.shape).with_rank(2, "the stored tensor")
        if not columns.size:
            merge_dims(old.shape[1], self.num_cols, "stored and wanted numbers of columns")
            columns = np.arange(self.num_cols)
        check_indices(np, rows[rows >= 0], old.shape[0], "row_remapping")
        check_indices(np, columns[columns >= 0], old.shape[1], "col_remapping")
        is_old = (rows >= 0)[:, None] & (columns >= 0)
        merge_dims(new.size, int((~is_old).sum()), "numbers of given and of missing values")
        matrix = np.empty(is_old.shape, np.float32)
        matrix[is_old] = old[np.ix_(rows[rows >= 0], columns[columns >= 0])].ravel()
        matrix[~is_old] = new.ravel()
        return matrix


@op(
    "MergeV2Checkpoints",
    inputs="checkpoint_prefixes: string, destination_prefix: string",
    stateful=True,
)
class MergeV2Checkpoints:
    """Makes one checkpoint out of several, whose files it takes over."""

    delete_old_dirs: bool = True
    allow_missing_files: bool = False

    def shape(self, sources: Known, destination: Known) -> None:
        sources.shape.with_rank(1, "checkpoint_prefixes")
        destination.shape.with_rank(0, "destination_prefix")

    def execute(self, context: Context, sources: Array, destination: Array) -> None:
        target = _writable_prefix(context, destination.item())
        prefixes = [_writable_prefix(context, source) for source in sources]
        if self.allow_missing_files:
            prefixes = [prefix for prefix in prefixes if files.is_file(index_path(prefix))]
        if not prefixes:
            raise InvalidArgumentError("there is no checkpoint to merge.", "save one first.")
        merge_bundles(prefixes, target, lambda path: context.checked_path(str(path), write=True))
        for prefix in prefixes if self.delete_old_dirs else ():
            files.discard(prefix.parent)  # only if it is empty


@op(
    "ShardedFilename",
    inputs="basename: string, shard: int32, num_shards: int32",
    outputs="filename: string",
)
class ShardedFilename:
    """The name of one shard, such as "model-00001-of-00004"."""

    def shape(self, *inputs: Known) -> Shape:
        for known in inputs:
            known.shape.with_rank(0, "each input")
        return SCALAR

    def evaluate(self, xp: ArrayModule, basename: Array, shard: Array, count: Array) -> Array:
        return np.array(b"%b-%05d-of-%05d" % (basename.item(), shard.item(), count.item()), object)


@op("ShardedFilespec", inputs="basename: string, num_shards: int32", outputs="filename: string")
class ShardedFilespec(ShardedFilename):
    """The pattern that matches the names of all shards."""

    def evaluate(self, xp: ArrayModule, basename: Array, count: Array) -> Array:  # type: ignore[override]
        return np.array(b"%b-?????-of-%05d" % (basename.item(), count.item()), object)
