"""Writes files so that each appears whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from graphrt.errors import Error
from graphrt.files.access import OpenFile, is_folder, place_of, reporting
from graphrt.files.paths import Location, Url
from graphrt.files.places import failure

_COPY_BYTES = 8 << 20


def make_folder(folder: Location) -> None:
    with reporting("create", folder):
        place_of(folder).make_folders()


def prepare_folder(folder: Location) -> None:
    """Make a folder to write in. At a URL, writing a file does that."""
    if isinstance(folder, Path):
        make_folder(folder)


def discard(path: Location) -> None:
    """Remove a file or an empty folder, if that can be done."""
    with contextlib.suppress(OSError, Error):
        place = place_of(path)
        try:
            place.remove_file()
        except IsADirectoryError:
            place.remove_folder()


def scratch_name(path: Location) -> Location:
    """An unused name beside `path`."""
    return path.parent / f"{path.name[:48]}.{os.urandom(6).hex()}.tmp"


@contextlib.contextmanager
def creating(path: Location, purpose: Location) -> Iterator[BinaryIO]:
    """A new file, stored when the block ends and gone if it raises. Errors name its `purpose`."""
    with reporting("write", purpose), (place := place_of(path)).open_to_write("xb") as file:
        try:
            yield file
            place.publish(file)
        except BaseException:
            if not place.writes_whole:
                discard(path)
            raise


@contextlib.contextmanager
def _swapping_in(path: Location) -> Iterator[Location]:
    """The name for a file that takes the place of `path` when the block ends, unless it raises."""
    scratch = scratch_name(path)
    with reporting("write", path):
        if place_of(path).writes_whole:
            yield path
            return
        if is_folder(path):
            raise failure(errno.EISDIR)
        if isinstance(path, Path):
            os.stat(path.parent)  # so that the error names `path`
        try:
            yield scratch
            _move(scratch, path)
        finally:
            discard(scratch)


def _move(source: Location, target: Location) -> None:
    place = place_of(target)
    try:
        place.move_here(place_of(source))
    except OSError as fault:
        if fault.errno != errno.EXDEV:
            raise
        with place.open_to_write("wb") as file:  # the store can neither rename nor copy
            copy_contents(source, file)
            place.publish(file)


@contextlib.contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all. Links, permissions, pipes and devices are kept."""
    if isinstance(path, Url):
        with _swapping_in(path) as scratch, creating(scratch, path) as file:
            yield file
        return
    with reporting("write", path):
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        if mode is not None and not stat.S_ISREG(mode):
            with open(path, "wb") as file:
                yield file
            return
    with _swapping_in(Path(os.path.realpath(path))) as scratch, creating(scratch, path) as file:
        if mode is not None:
            os.fchmod(file.fileno(), stat.S_IMODE(mode))
        yield file


def duplicate(source: Location, target: Location) -> None:
    """Replace `target` with a second name for `source`, or with a copy where there are no links."""
    with _swapping_in(target) as scratch:
        try:
            place_of(scratch).link_here(place_of(source))
        except OSError:
            with creating(scratch, target) as file:
                copy_contents(source, file)


def copy_contents(source: Location, file: BinaryIO) -> None:
    old = OpenFile(source)
    for start in range(0, old.size, _COPY_BYTES):
        file.write(old.read_array(start, min(start + _COPY_BYTES, old.size)).data)
