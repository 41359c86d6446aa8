"""Writes and merges bundles, so that a whole one lies under the prefix at every moment."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from graphrt.errors import DataLossError, Error, InvalidArgumentError, UnimplementedError
from graphrt.formats.checkpoint import layout
from graphrt.formats.checkpoint.layout import BUNDLE
from graphrt.formats.checkpoint.reader import BundleReader, shard_count
from graphrt.formats.checkpoint.slices import Part
from graphrt.formats.checkpoint.table import encode_table
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import Message, parse
from graphrt.fs import files
from graphrt.fs.files import Location
from graphrt.ir import dtypes
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, LazyArray

Entries = dict[bytes, Message]
Put = Callable[[Location], None]  # gives a finished file that name


class Verbatim(NamedTuple):
    """A tensor as another bundle holds it, since we cannot read it."""

    entry: Message
    data: Array


class Item(NamedTuple):
    """A tensor to save, or a `part` of one."""

    key: str
    value: Array | LazyArray | Verbatim
    part: Part | None = None


def write_bundle(prefix: Location, items: Iterable[Item]) -> None:
    files.clear_leftovers(prefix.parent)  # first, since they may fill the disk
    entries: Entries = {}
    with files.creating(layout.shard_path(prefix, 0, 1)) as shard:
        for item in items:
            _append(shard.file, item, entries)
        shard.seal()
        _commit(prefix, [shard.put_at], entries)


def write_shard(file: BinaryIO, items: Iterable[Item]) -> bytes:
    """The only shard of a bundle. Gives its index."""
    entries: Entries = {}
    for item in items:
        _append(file, item, entries)
    return _encode_index(1, entries)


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
    _commit(prefix, _second_names(shards), entries)
    for source in set(sources) - {prefix}:
        for path in (layout.index_path(source), *_shards_under(source)):
            files.discard(path)


def _append(file: BinaryIO, item: Item, entries: Entries) -> None:
    key, value, part = layout.encode_key(item.key), item.value, item.part
    if key == layout.HEADER_KEY:
        raise InvalidArgumentError("a tensor to save has an empty name.", "give it one.")
    if isinstance(value, Verbatim):
        value.entry.shard_id, value.entry.offset = 0, file.tell()
        _add_entry(entries, key, value.entry)
        file.write(value.data.data)
        return
    if isinstance(value, LazyArray):
        value = np.asarray(value)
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


def _second_names(paths: Iterable[Location]) -> list[Put]:
    return [functools.partial(files.duplicate, path) for path in paths]


def _commit(prefix: Location, shards: list[Put], entries: Entries) -> None:
    """Make `shards` the bundle at `prefix`.

    Renaming the index is the one step that changes which bundle is there, so the shards that the
    old index names must outlast it. Their names hold the shard count. If the new shards need the
    same names, we pass through a bundle that claims one shard more, and never refers to it.
    """
    folder = prefix.parent
    with files.preparing(folder), files.locking(prefix), contextlib.ExitStack() as drafts:
        counts = [len(shards) + 1] * (_shard_count(prefix) == len(shards)) + [len(shards)]
        indexes = {}
        for count in counts:  # first, so that a full disk changes nothing
            index = indexes[count] = drafts.enter_context(files.creating(layout.index_path(prefix)))
            index.file.write(_encode_index(count, entries))
            index.seal()
        for count, index in indexes.items():
            named = _publish(prefix, shards, count, index.put_at)
            shards = _second_names(named)
        for path in set(_shards_under(prefix)) - set(named):
            files.discard(path)


def _shard_count(prefix: Location) -> int | None:
    """None if there is no bundle to protect."""
    with contextlib.suppress(DataLossError, UnimplementedError):
        if files.is_file(path := layout.index_path(prefix)):
            return shard_count(files.OpenFile(path))
    return None


def _encode_index(count: int, entries: Entries) -> bytes:
    header = BUNDLE.Header(num_shards=count, version={"producer": layout.FORMAT_VERSION})
    messages = {layout.HEADER_KEY: header, **entries}
    return encode_table({key: message.SerializeToString() for key, message in messages.items()})


def _publish(prefix: Location, shards: list[Put], count: int, put_index: Put) -> list[Location]:
    """Give the shards their names among `count`, which are returned, and then the index its own."""
    named = [layout.shard_path(prefix, number, count) for number in range(len(shards))]
    try:
        for put, name in zip(shards, named, strict=True):
            put(name)
        put_index(layout.index_path(prefix))
    except BaseException:
        with contextlib.suppress(Error):  # if the index cannot be read, it may name these shards
            if _shard_count(prefix) != count:
                for name in named:
                    files.discard(name)
        raise
    return named


def _shards_under(prefix: Location) -> list[Location]:
    pattern = re.compile(re.escape(prefix.name) + r"\.data-\d{5,}-of-\d{5,}")
    return [
        prefix.parent / name for name in filter(pattern.fullmatch, files.names_in(prefix.parent))
    ]
