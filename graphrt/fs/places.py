"""What every store can do at a path. `Disk` and `Remote` implement it."""

from __future__ import annotations

import os
from collections.abc import Hashable
from typing import BinaryIO, Protocol

from graphrt.records import NamedTuple


class Stat(NamedTuple):
    """`mtime_nsec` counts from 1970, and is 0 where the store keeps no times."""

    length: int
    mtime_nsec: int
    is_directory: bool


class Source(Protocol):
    """An open file."""

    size: int

    def read(self, start: int, stop: int) -> bytes:
        """Fewer bytes than asked for only where the file ends."""

    def read_into(self, buffer: memoryview, start: int) -> bool:
        """False if the bytes that were there when it was opened are known to be gone."""

    def may_have_changed(self) -> bool:
        """Whether reads since it was opened may have mixed two versions."""

    def was_replaced(self) -> bool:
        """Whether its path has ceased to lead to it."""

    def keep(self, count: int) -> bool:
        """Have it outlast being replaced, if that is cheap for `count` such files. Tell if so."""

    def refresh(self) -> None:
        """Take the file as it is now."""


class Place(Protocol):
    """A path in its store. Every method fails with the `OSError` that POSIX would give."""

    writes_whole: bool  # a file that is written or copied here appears in one step

    def stat(self) -> Stat: ...

    def find(self) -> Stat | None:
        """None if nothing is here."""

    def is_link(self) -> bool: ...

    def identity(self) -> Hashable:
        """The same for any two names of one file, which must exist."""

    def entries(self) -> dict[str, bool]:
        """For each name in this folder, whether it is a folder itself, and not a link to one."""

    def make_folder(self) -> None: ...

    def make_folders(self) -> None:
        """Make this folder and those above it, where they are missing."""

    def remove_file(self) -> None: ...

    def remove_folder(self) -> None: ...

    def open_to_read(self, *, afresh: bool = False) -> Source:
        """`afresh` trusts no cache that goes by sizes and times."""

    def open_to_write(self, mode: str) -> BinaryIO:
        """`mode` is "wb", "xb" or "ab". The store may see nothing before `publish`."""

    def publish(self, file: BinaryIO) -> None:
        """Make lasting what has been written to `file`."""

    def move_here(self, source: Place) -> None:
        """Fails with EXDEV if the store cannot do that by itself."""

    def link_here(self, source: Place) -> None:
        """Take the contents of `source` without reading them, or fail."""


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))
