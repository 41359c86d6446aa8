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
from graphrt.fs import locks
from graphrt.fs.access import OpenFile, find, is_folder, place_of, reporting
from graphrt.fs.drafts import Draft, clear_leftovers, drafting, named_draft, scratch_name
from graphrt.fs.paths import Location, Url
from graphrt.fs.places import failure

_COPY_BYTES = 8 << 20


def make_folder(folder: Location) -> None:
    with reporting("create", folder):
        place_of(folder).make_folders()


@contextlib.contextmanager
def preparing(folder: Location) -> Iterator[None]:
    """A folder to write in. If the block raises, the folders made for it go again."""
    missing = []
    with contextlib.suppress(Error):  # access is often granted by prefix
        above = folder
        while above != above.parent and not place_of(above).writes_whole and not find(above):
            missing.append(above)
            above = above.parent
    try:
        if isinstance(folder, Path):  # at a URL, writing a file makes its folders
            make_folder(folder)
        yield
    except BaseException:
        for made in missing:
            with contextlib.suppress(OSError, Error):
                place_of(made).remove_folder()
        raise


def discard(path: Location) -> None:
    """Remove a file or an empty folder, if that can be done."""
    with contextlib.suppress(OSError, Error):
        place = place_of(path)
        try:
            place.remove_file()
        except IsADirectoryError:
            place.remove_folder()


class NewFile:
    """Is written through `file`, then sealed, and then put in a place once."""

    def __init__(self, draft: Draft, is_local: bool) -> None:
        self.file = draft.file
        self._name = draft.name
        self._is_local = is_local

    def seal(self) -> None:
        """A full disk shows here at the latest."""
        self.file.flush()
        if self._is_local:
            os.fsync(self.file.fileno())

    def put_at(self, path: Location) -> None:
        with reporting("write", path):
            if isinstance(path, Url):
                with preparing(path.parent), _swapping_in(path) as scratch:
                    place_of(scratch).publish(self.file)
            elif self._name:
                os.replace(self._name, path)
            elif not _link_over(self.file.fileno(), path):
                with named_draft(path) as draft:
                    self.file.seek(0)
                    draft.file.writelines(iter(lambda: self.file.read(_COPY_BYTES), b""))
                    os.fchmod(draft.file.fileno(), os.fstat(self.file.fileno()).st_mode)
                    (copy := NewFile(draft, is_local=True)).seal()
                    copy.put_at(path)


@contextlib.contextmanager
def creating(path: Location) -> Iterator[NewFile]:
    """A file for `path` or a name beside it, which is gone after the block unless it was put."""
    with reporting("write", path), drafting(path) as draft:
        yield NewFile(draft, isinstance(path, Path))


def _link_over(descriptor: int, path: Path) -> bool:
    """Give an open file the name `path`, unless there are no links."""
    scratch = Path(str(scratch_name(path)))
    try:
        try:
            # Given a descriptor, Python calls linkat, which alone follows the link in /proc.
            os.link(f"/proc/self/fd/{descriptor}", scratch, src_dir_fd=descriptor)
        except OSError:
            return False
        os.replace(scratch, path)
        return True
    finally:
        discard(scratch)


@contextlib.contextmanager
def _swapping_in(url: Url) -> Iterator[Location]:
    """The name for a file that takes the place of `url` when the block ends, unless it raises."""
    if place_of(url).writes_whole:
        yield url
        return
    if is_folder(url):
        raise failure(errno.EISDIR)
    scratch = scratch_name(url)
    try:
        yield scratch
        _move(scratch, url)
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
def replacing(path: Location, *, tidy: bool = True) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all. Links, permissions, pipes and devices are kept.

    With `tidy` the folder is first cleared of what killed writers left, which takes a listing.
    """
    mode = None
    if isinstance(path, Path):
        with reporting("write", path):
            mode = os.stat(path).st_mode if os.path.exists(path) else None
            if mode is not None and not stat.S_ISREG(mode):
                with open(path, "wb") as file:
                    yield file
                return
            path = Path(os.path.realpath(path))
            os.stat(path.parent)  # a missing folder is an error before the work, not after
    if tidy:
        clear_leftovers(path.parent)
    with creating(path) as new:
        if mode is not None:
            os.fchmod(new.file.fileno(), stat.S_IMODE(mode))
        yield new.file
        new.seal()
        new.put_at(path)


def duplicate(source: Location, target: Location) -> None:
    """Replace `target` with a second name for `source`, or with a copy where there are no links."""
    with reporting("write", target):
        if _link(source, target):
            return
    with creating(target) as new:
        copy_contents(source, new.file)
        new.seal()
        new.put_at(target)


def _link(source: Location, target: Location) -> bool:
    if isinstance(source, Path) and isinstance(target, Path):
        with reporting("read", source):
            descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK)
        try:
            locks.hold(descriptor, wait=False)  # for as long as it has a scratch name
            return _link_over(descriptor, target)
        finally:
            os.close(descriptor)
    if isinstance(source, Url) and isinstance(target, Url):
        with (
            contextlib.suppress(OSError),
            preparing(target.parent),
            _swapping_in(target) as scratch,
        ):
            place_of(scratch).link_here(place_of(source))
            return True
    return False


def copy_contents(source: Location, file: BinaryIO) -> None:
    from graphrt.fs.digests import of_bytes

    old, written = OpenFile(source), 0
    for start in range(0, old.size, _COPY_BYTES):
        piece = old.read_array(start, min(start + _COPY_BYTES, old.size))
        written = of_bytes(piece, written)
        file.write(piece.data)
    old.confirm([written], lambda: old.digests([(0, old.size)]))
