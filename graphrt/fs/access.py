"""Looks at folders and reads files."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable, Iterator

import numpy as np

from graphrt import errors
from graphrt.fs import kinds
from graphrt.fs.disk import Disk, DiskFile
from graphrt.fs.failures import as_error
from graphrt.fs.paths import Location, Url
from graphrt.fs.places import Place, Stat

_MOST_NAMES_LISTED = 12


def place_of(path: Location) -> Place:
    if isinstance(path, Url):
        from graphrt.fs.remote import place_at  # and with it fsspec

        return place_at(path)
    return Disk(path)


@contextlib.contextmanager
def reporting(action: str, path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        error = as_error(fault, f"{action} {str(path)!r}")
        if fault.errno == errno.ENOENT:
            error.fix = what_is_in(path.parent)
        raise error from None


def find(path: Location) -> Stat | None:
    """None if nothing is there. Other failures are raised, not taken for a missing file."""
    with reporting("look at", path), contextlib.suppress(FileNotFoundError):  # of its archive
        return place_of(path).find()
    return None


def is_folder(path: Location) -> bool:
    if isinstance(path, Url):
        return (found := find(path)) is not None and found.is_directory
    return os.path.isdir(path)


def is_file(path: Location) -> bool:
    if isinstance(path, Url):
        return (found := find(path)) is not None and not found.is_directory
    return os.path.isfile(path)


def is_same(first: Location, second: Location) -> bool:
    """Whether these are two names of one file or folder."""
    if not (find(first) and find(second)):
        return False
    with reporting("look at", first):
        return place_of(first).identity() == place_of(second).identity()


def names_in(folder: Location) -> list[str]:
    with reporting("list", folder):
        return sorted(place_of(folder).entries())


def listing(names: list[str]) -> str:
    """The first few `names`, for a message."""
    shown = ", ".join(map(repr, names[:_MOST_NAMES_LISTED]))
    more = len(names) - _MOST_NAMES_LISTED
    return f"{shown} and {more} more" if more > 0 else shown or "nothing"


def what_is_in(folder: Location) -> str:
    """The fix for a file that is missing from `folder`."""
    try:
        names = sorted(place_of(folder).entries())
    except OSError:
        return f"check the path; there is no folder {str(folder)!r} to list."
    return f"check the path; {str(folder)!r} holds {listing(names)}."


def read_bytes(path: Location, limit: int) -> bytes:
    """The first `limit` bytes of a file or a pipe."""
    chunks = []
    with reporting("read", path):
        if isinstance(path, Url):
            return place_of(path).open_to_read(afresh=True).read(0, limit)
        with open(path, "rb") as file:
            while limit and (chunk := file.read(min(limit, 1 << 20))):
                chunks.append(chunk)
                limit -= len(chunk)
    return b"".join(chunks)


def refuse_other_kind(path: Location, wanted: str) -> None:
    """Say what a file is that could not be read as `wanted`, if that can be told."""
    if kind := kinds.of_file(read_bytes(path, kinds.HEAD_BYTES)):
        raise errors.DataLossError(
            f"{str(path)!r} is {kind.what}, not {wanted}.", kind.fix
        ) from None


class FileParts:
    """A file whose parts are read long after it was opened.

    Renaming, replacing or removing a local one does not change what is read. Writing into it does,
    whatever its size and times then say, so callers compare checksums or digests.
    """

    def __init__(self, path: Location, size: int, read_into: Callable[[memoryview, int], bool]):
        self.path, self.size, self._read_into = path, size, read_into

    def __reduce__(self) -> tuple[type, tuple[Location]]:
        return OpenFile, (self.path.absolute(),)  # a copy must not share the descriptor

    def check_range(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.size:
            raise errors.DataLossError(
                f"{str(self.path)!r} is truncated: it has {self.size} bytes, but needs {stop}.",
                "copy, download or export it again.",
            )

    def read_array(self, start: int, stop: int) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
        """The bytes from `start` to `stop`, in memory of their own."""
        self.check_range(start, stop)
        data = np.empty(stop - start, np.uint8)
        with reporting("read", self.path):
            if not self._read_into(data.data, start):
                raise self.changed()
        return data

    def changed(self) -> errors.DataLossError:
        return errors.DataLossError(
            f"{str(self.path)!r} was changed after it was opened.",
            "load it again. To update a local file in use, write a new one and rename it.",
        )


class OpenFile(FileParts):
    """If it is local, it holds a descriptor until it is dropped."""

    def __init__(self, path: Location) -> None:
        with reporting("read", path):
            self._source = place_of(path).open_to_read(afresh=True)
        super().__init__(path, self._source.size, self._source.read_into)

    def read(self, start: int, stop: int) -> bytes:
        self.check_range(start, stop)
        with contextlib.suppress(OSError):  # a scan makes many small reads, so try the short way
            data = self._source.read(start, stop)
            if len(data) == stop - start:
                return data
        return self.read_array(start, stop).tobytes()

    def confirm(self, found: object, read_again: Callable[[], object]) -> None:
        """Fail if the file was written while `found` was read from it. A touch is no change."""
        with reporting("read", self.path):
            if not self._source.may_have_changed():
                return
            self._source.refresh()
        self.size = self._source.size
        if read_again() != found:
            raise self.changed()

    def digests(self, ranges: list[tuple[int, int]]) -> list[int]:
        """Of each (start, stop) of a local file."""
        from graphrt.fs.digests import of_ranges

        assert isinstance(self._source, DiskFile)
        with reporting("read", self.path):
            return of_ranges(self._source.descriptor, ranges)

    def was_replaced(self) -> bool:
        with reporting("look at", self.path):
            return self._source.was_replaced()

    def keep(self, count: int) -> bool:
        """Have it outlast being replaced, if that is cheap for `count` such files. Tell if so."""
        with reporting("read", self.path):
            return self._source.keep(count)

    def without_descriptor(self) -> FileParts:
        if not isinstance(self._source, DiskFile):
            return self
        from graphrt.fs.mapping import MappedFile

        with reporting("map", self.path):
            return FileParts(self.path, self.size, MappedFile(self._source).read_into)
