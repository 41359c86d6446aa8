"""Reads tensors from a bundle, each when it is asked for."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import numpy as np

from graphrt import limits
from graphrt.errors import (
    AbortedError,
    DataLossError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
    suggest,
)
from graphrt.formats.checkpoint import layout
from graphrt.formats.checkpoint.layout import BUNDLE
from graphrt.formats.checkpoint.slices import Part, any_overlap, is_part_key
from graphrt.formats.checkpoint.table import read_table, scan_table
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import Message, parse
from graphrt.fs.failures import corrupt
from graphrt.fs.files import FileParts, Location, OpenFile, Url, as_path, listing, refuse_other_kind
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array

_MOST_DESCRIPTORS = 32
_MOST_ATTEMPTS = 100
_SIGNS_OF_A_SAVE = (AbortedError, DataLossError, NotFoundError)

P = ParamSpec("P")
T = TypeVar("T")


class ReplacedError(DataLossError):
    """A save took away what was still to be read."""


def starting_over(read: Callable[P, T]) -> Callable[P, T]:
    """Call `read`, which opens a bundle, again if a save replaces that bundle under it.

    An open local bundle outlasts a save, but a large remote one cannot.
    """

    @functools.wraps(read)
    def repeated(*arguments: P.args, **options: P.kwargs) -> T:
        for _ in range(_MOST_ATTEMPTS - 1):
            with contextlib.suppress(ReplacedError):
                return read(*arguments, **options)
        return read(*arguments, **options)

    return repeated


def shard_count(index: OpenFile) -> int:
    """From the header alone, which is the first entry of any sorted index."""
    key, first = next(scan_table(index), (None, None))
    serialized = first if key == layout.HEADER_KEY else read_table(index).get(layout.HEADER_KEY)
    if serialized is None:
        raise corrupt("it has no header")
    header = parse(BUNDLE.Header, serialized)
    if header.is_big_endian or header.version.min_consumer > layout.FORMAT_VERSION:
        raise UnimplementedError(
            "it is big-endian, or of a later version of the format.",
            "save it again with TensorFlow 2 on a little-endian machine.",
        )
    return header.num_shards


class BundleReader:
    """The bundle at `prefix`. `permit` is shown each file's path, and raises to refuse it."""

    def __init__(self, prefix: Location, permit: Callable[[Location], Location] = as_path) -> None:
        self.prefix = prefix
        self._permit = permit
        self._open()

    @starting_over
    def _open(self) -> None:
        """A save leaves alone the shards of the index that is in place.

        So those opened before the index is replaced belong to it. That has to be quick, and the
        entries are read afterwards.
        """
        self._index = index = OpenFile(self._permit(layout.index_path(self.prefix)))
        self._shards: dict[int, FileParts] = {}
        subject = f"checkpoint index {str(index.path)!r}"
        with about(subject), self._noticing_saves(), _naming_other_kind(index):
            index.keep(1)
            self.shard_count = shard_count(index)
            with contextlib.suppress(Error):  # a shard's faults are those of its tensors
                for number in range(self.shard_count):
                    if not self._open_shard(number)[1]:
                        break
            self._check_not_replaced()
            self.entries = read_table(index)  # serialized, by key
        del self.entries[layout.HEADER_KEY]

    def _open_shard(self, number: int) -> tuple[FileParts, bool]:
        """The shard, and whether it will outlast a save."""
        file = OpenFile(self._permit(layout.shard_path(self.prefix, number, self.shard_count)))
        is_kept = file.keep(self.shard_count)
        shard = file if number < _MOST_DESCRIPTORS else file.without_descriptor()
        self._shards[number] = shard
        return shard, is_kept

    def _check_not_replaced(self) -> None:
        if self._index.was_replaced():
            raise ReplacedError(
                "the checkpoint was changed after it was opened.",
                "open it again, or save each checkpoint under a prefix of its own.",
            ) from None

    @contextlib.contextmanager
    def _noticing_saves(self) -> Iterator[None]:
        try:
            yield
        except ReplacedError:
            raise
        except _SIGNS_OF_A_SAVE:
            self._check_not_replaced()
            raise

    def __iter__(self) -> Iterator[str]:
        return (layout.decode_key(key) for key in self.entries if not is_part_key(key))

    def __contains__(self, key: str) -> bool:
        return layout.encode_key(key) in self.entries

    def describe(self, key: str) -> tuple[DType, tuple[int, ...]]:
        if key not in self:
            raise NotFoundError(
                f"checkpoint {str(self.prefix)!r} has no tensor {key!r}.",
                suggest(key, self, f"check the key; it holds {listing(list(self))}."),
            )
        with self._about(key):
            return _dtype_and_shape(self._entry(layout.encode_key(key)))

    def read(self, key: str, part: Part | None = None, dtype: DType | None = None) -> Array:
        """The tensor under `key`, or a `part` of it. It must be of `dtype`, if one is given."""
        stored_dtype, shape = self.describe(key)
        with self._about(key), self._noticing_saves():
            check_wanted(stored_dtype, shape, dtype, part)
            entry, whole = self._entry(layout.encode_key(key)), Part.whole(shape)
            if entry.slices:
                return self._assemble(layout.encode_key(key), entry, part or whole)
            value = self._load(entry)
            return value if part is None else value[part.within(whole)].copy()

    def read_verbatim(self, key: str) -> tuple[Message, Array]:
        """The entry and the bytes of a tensor of any dtype, unchecked."""
        self.describe(key)
        with self._about(key), self._noticing_saves():
            entry = self._entry(layout.encode_key(key))
            if entry.slices:
                raise UnimplementedError("it is partitioned.", "save the model with TensorFlow.")
            limits.check_tensor([entry.size], 1)
            return entry, self._shard(entry).read_array(entry.offset, entry.offset + entry.size)

    def _about(self, key: str) -> contextlib.AbstractContextManager[None]:
        return about(f"variable {key!r} in checkpoint {str(self.prefix)!r}")

    def _entry(self, key: bytes) -> Message:
        if key not in self.entries:
            raise corrupt("its index lacks one of the slices")
        return parse(BUNDLE.Entry, self.entries[key])

    def _shard(self, entry: Message) -> FileParts:
        """The file that holds all of the entry's bytes."""
        number = entry.shard_id
        if not 0 <= number < self.shard_count:
            raise corrupt(f"its index names shard {number} of {self.shard_count}")
        shard = self._shards.get(number) or self._open_shard(number)[0]
        with _naming_other_kind(shard):
            shard.check_range(entry.offset, entry.offset + entry.size)
        return shard

    def _load(self, entry: Message) -> Array:
        if isinstance(self.prefix, Url):
            with contextlib.suppress(DataLossError):
                return self._load_from_shard(entry)
            # It may have been stored again with the same bytes, which the checksum will tell.
            self._shards.pop(entry.shard_id, None)
        return self._load_from_shard(entry)

    def _load_from_shard(self, entry: Message) -> Array:
        shard, (dtype, shape) = self._shard(entry), _dtype_and_shape(entry)
        if dtype.itemsize:
            tensors.check_byte_count(entry.size, dtype, shape)
        else:
            limits.check_tensor([entry.size], 1)
        limits.check_tensor(shape, dtype.itemsize)
        data = shard.read_array(entry.offset, entry.offset + entry.size)
        with _naming_other_kind(shard):
            return layout.unpack(data, entry.crc32c, dtype, shape)

    def _assemble(self, key: bytes, entry: Message, wanted: Part) -> Array:
        """Put `wanted` together from the stored slices that overlap it."""
        dtype, shape = _dtype_and_shape(entry)
        limits.check_tensor(wanted.shape, dtype.itemsize)
        sources = {}
        for stored in (Part.decode(shape, message) for message in entry.slices):
            if not stored.fits:
                raise corrupt("a slice lies outside its tensor")
            if 0 not in stored.overlap(wanted).shape:
                piece = sources[stored] = self._entry(stored.key(key))
                if _dtype_and_shape(piece) != (dtype, stored.shape):
                    raise corrupt("a slice does not have its stated dtype and shape")
                if piece.size < math.prod(stored.shape):
                    raise corrupt("a slice has too few bytes")
                self._shard(piece)  # before memory is taken on the index's word
        overlaps = [stored.overlap(wanted) for stored in sources]
        found = sum(math.prod(overlap.shape) for overlap in overlaps)
        if found < math.prod(wanted.shape):
            raise InvalidArgumentError(
                f"its slices give {found} of the {math.prod(wanted.shape)} elements wanted.",
                "use a checkpoint in which every partition was saved.",
            )
        if any_overlap(overlaps):
            raise corrupt("two of its slices overlap")
        value = np.full(wanted.shape, 0 if dtype.itemsize else b"", dtype.numpy)
        for stored, piece in sources.items():
            common = stored.overlap(wanted)
            value[common.within(wanted)] = self._load(piece)[common.within(stored)]
        return value


def check_wanted(
    stored: DType, shape: tuple[int, ...], dtype: DType | None, part: Part | None
) -> None:
    if dtype not in (None, stored) or (part and part.full_shape != shape):
        wanted = f"{dtype or stored}{list(part.full_shape) if part else ''}"
        raise InvalidArgumentError(
            f"it is {stored}{list(shape)}, but the graph wants {wanted}.",
            "use a checkpoint that was saved from this model.",
        )
    if not tensors.has_arrays(stored):
        raise tensors.no_arrays(stored)


@contextlib.contextmanager
def about(subject: str) -> Iterator[None]:
    try:
        with limits.reporting_exhaustion():
            yield
    except Error as error:
        error.cause = f"{subject}: {error.cause}"
        raise


@contextlib.contextmanager
def _naming_other_kind(file: FileParts) -> Iterator[None]:
    """What seems corrupt may be a pointer to the real file, or a page about it."""
    try:
        yield
    except DataLossError:
        refuse_other_kind(file.path, "part of a checkpoint")
        raise


def _dtype_and_shape(entry: Message) -> tuple[DType, tuple[int, ...]]:
    return tensors.decode_dtype(entry.dtype), tensors.array_shape(entry.shape)
