"""Files that are being written, and what is left of those whose writer was killed.

A draft has no name where the filesystem allows, so it goes with its process. While it has one, its
writer holds a lock on it, which tells it from a leftover.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from graphrt.errors import Error
from graphrt.fs import locks
from graphrt.fs.access import place_of
from graphrt.fs.disk import names_file
from graphrt.fs.paths import Location, Url

_SCRATCH_NAME = r"(?s).*\.[0-9a-f]{12}\.graphrt\.tmp"
_LONGEST_UPLOAD_SECONDS = 24 * 3600  # remote stores have no locks


class Draft(NamedTuple):
    file: BinaryIO
    name: Path | None = None


def scratch_name(path: Location) -> Location:
    """An unused name beside `path`."""
    return path.parent / f"{path.name[:48]}.{os.urandom(6).hex()}.graphrt.tmp"


@contextlib.contextmanager
def drafting(path: Location) -> Iterator[Draft]:
    """An empty draft of `path`, whose folder need not be there yet."""
    if isinstance(path, Url):
        with place_of(path).open_to_write("xb") as file:
            yield Draft(file)
        return
    folder = next(filter(os.path.lexists, path.parents), path.parent)
    try:
        descriptor = os.open(folder, os.O_RDWR | getattr(os, "O_TMPFILE", 0), 0o666)
    except OSError:  # as on NFS
        descriptor = None
    if descriptor is None:
        clear_leftovers(folder)
        with named_draft(folder / path.name) as draft:
            yield draft
    else:
        with open(descriptor, "r+b") as file:
            locks.hold(descriptor, wait=False)
            yield Draft(file)


@contextlib.contextmanager
def named_draft(path: Path) -> Iterator[Draft]:
    while True:
        name = Path(str(scratch_name(path)))
        with open(name, "x+b") as file:
            try:
                locks.hold(file.fileno(), wait=True)
                if names_file(name, os.fstat(file.fileno())):  # or it was taken for a leftover
                    yield Draft(file, name)
                    return
            finally:
                with contextlib.suppress(OSError):
                    os.unlink(name)


def clear_leftovers(folder: Location) -> None:
    """Remove the drafts of dead writers, as far as that can be done."""
    names: list[str] = []
    with contextlib.suppress(OSError, Error):
        if not (place := place_of(folder)).writes_whole:
            names = [name for name in place.entries() if re.fullmatch(_SCRATCH_NAME, name)]
    for path in (folder / name for name in names):
        with contextlib.suppress(OSError, Error):
            if isinstance(path, Path):
                locks.remove_unless_held(path)
            elif 0 < place_of(path).stat().mtime_nsec / 1e9 < time.time() - _LONGEST_UPLOAD_SECONDS:
                place_of(path).remove_file()
