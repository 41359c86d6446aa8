"""Writes and merges bundles, so that a whole one lies under the prefix at every moment."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO, NamedTuple

from graphrt import files, forking
from graphrt.bundles import layout
from graphrt.bundles.layout import BUNDLE
from graphrt.bundles.reader import BundleReader
from graphrt.bundles.slices import Part
from graphrt.bundles.table import encode_table
from graphrt.errors import Error, InvalidArgumentError, UnimplementedError
from graphrt.files import Location
from graphrt.ir import dtypes
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.protos import tensors
from graphrt.protos.schema import Message, parse

Entries = dict[bytes, Message]
_committing = forking.lock()


class Item(NamedTuple):
    """A tensor to save, or a `part` of one."""

    key: str
    value: Array
    part: Part | None = None


def write_bundle(prefix: Location, items: Iterable[Item]) -> None:
    files.prepare_folder(prefix.parent)
    entries: Entries = {}
    shard = files.scratch_name(prefix)
    try:
        with files.creating(shard, prefix) as file:
            for item in items:
                _append(file, item, entries)
        _commit(prefix, [shard], entries)
    finally:
        files.discard(shard)


def merge_bundles(
    sources: Sequence[Location], prefix: Location, permit: Callable[[Location], Location]
) -> None:
    """Move the shards of the bundles at `sources` into one bundle. `permit` may refuse a file."""
    entries: Entries = {}
    shards: dict[Location, int] = {}
    for source in sources:
        reader = BundleReader(source, permit)
        for key, serialized in reader.entries.items():
            entry = parse(BUNDLE.Entry, serialized)
            if not entry.slices:
                path = permit(layout.shard_path(source, entry.shard_id, reader.shard_count))
                entry.shard_id = shards.setdefault(path, len(shards))
            _add_entry(entries, key, entry)
    files.prepare_folder(prefix.parent)
    _commit(prefix, list(shards), entries)
    for source in set(sources) - {prefix}:
        for path in (layout.index_path(source), *_shards_under(source)):
            files.discard(path)


def _append(file: BinaryIO, item: Item, entries: Entries) -> None:
    key, value, part = layout.encode_key(item.key), item.value, item.part
    if key == layout.HEADER_KEY:
        raise InvalidArgumentError("a tensor to save has an empty name.", "give it one.")
    if not hasattr(value, "dtype"):
        raise UnimplementedError(
            f"{item.key!r} holds a handle or a list, which cannot be saved.", "save its tensors."
        )
    if part and part.shape != value.shape:
        raise InvalidArgumentError(
            f"the slice of {item.key!r} has the shape {Shape(part.shape)}, "
            f"but its value has {Shape(value.shape)}.",
            "make the two agree.",
        )
    if part and part.shape != part.full_shape:
        whole = _new_entry(value, part.full_shape)
        part.encode(whole.slices.add())
        _add_entry(entries, key, whole)
        key = part.key(key)
    entry = _new_entry(value, value.shape)
    data, entry.crc32c = layout.pack(value)
    entry.offset, entry.size = file.tell(), len(data)
    _add_entry(entries, key, entry)
    file.write(data)


def _new_entry(value: Array, shape: tuple[int, ...]) -> Message:
    entry = BUNDLE.Entry(dtype=dtypes.as_dtype(value.dtype).number)
    tensors.encode_shape(Shape(shape), entry.shape)
    return entry


def _add_entry(entries: Entries, key: bytes, entry: Message) -> None:
    """Only the slices of one tensor may share a key."""
    first: Message = entries.setdefault(key, entry)
    if first is entry:
        return
    if not (
        first.slices and entry.slices and first.dtype == entry.dtype and first.shape == entry.shape
    ):
        raise InvalidArgumentError(
            f"two tensors would be saved as {layout.decode_key(key)!r}.", "rename one of them."
        )
    first.slices.extend(entry.slices)


def _commit(prefix: Location, shards: list[Location], entries: Entries) -> None:
    """Make `shards` the bundle at `prefix`.

    Renaming the index is the one step that changes which bundle is there, so the shards that the
    old index names must outlast it. Their names hold the shard count. If the new shards need the
    same names, we pass through a bundle that claims one shard more, and never refers to it.
    """
    with _committing, contextlib.ExitStack() as cleanup:
        counts = [len(shards) + 1] * (_shard_count(prefix) == len(shards)) + [len(shards)]
        indexes = {count: files.scratch_name(prefix) for count in counts}
        for count, index in indexes.items():  # first, so that a full disk changes nothing
            cleanup.callback(files.discard, index)
            with files.creating(index, layout.index_path(prefix)) as file:
                file.write(_encode_index(count, entries))
        for count, index in indexes.items():
            shards = _publish(prefix, shards, count, index)
        for path in set(_shards_under(prefix)) - set(shards):
            files.discard(path)


def _shard_count(prefix: Location) -> int | None:
    try:
        return BundleReader(prefix).shard_count
    except Error:
        return None  # there is no whole bundle to protect


def _encode_index(shard_count: int, entries: Entries) -> bytes:
    header = BUNDLE.Header(num_shards=shard_count, version={"producer": layout.FORMAT_VERSION})
    messages = {layout.HEADER_KEY: header, **entries}
    return encode_table({key: message.SerializeToString() for key, message in messages.items()})


def _publish(
    prefix: Location, shards: list[Location], count: int, index: Location
) -> list[Location]:
    """Give the shards their names among `count`, which are returned, and then the index its own."""
    named = [layout.shard_path(prefix, number, count) for number in range(len(shards))]
    try:
        for shard, name in zip(shards, named, strict=True):
            files.duplicate(shard, name)
        files.duplicate(index, layout.index_path(prefix))
    except BaseException:
        with contextlib.suppress(Error):  # if the index cannot be read, it may name these shards
            has_index = files.is_file(layout.index_path(prefix))
            if not has_index or BundleReader(prefix).shard_count != count:
                for name in named:
                    files.discard(name)
        raise
    return named


def _shards_under(prefix: Location) -> list[Location]:
    pattern = re.compile(re.escape(prefix.name) + r"\.data-\d{5,}-of-\d{5,}")
    return [
        prefix.parent / name for name in filter(pattern.fullmatch, files.names_in(prefix.parent))
    ]
