"""The local disk."""

from __future__ import annotations

import errno
import io
import os
import stat
import weakref
from collections.abc import Hashable
from pathlib import Path
from typing import Any, BinaryIO, cast

from graphrt.fs.places import Place, Stat, failure


def names_file(path: Path, status: os.stat_result) -> bool:
    """Whether `path` leads to the open file that has this `status`."""
    try:
        return os.path.samestat(os.stat(path), status)
    except (FileNotFoundError, NotADirectoryError):
        return False


class DiskFile:
    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hang
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self.path = path.absolute()
        self.refresh()

    def refresh(self) -> None:
        self.status = os.fstat(self.descriptor)
        if stat.S_ISDIR(self.status.st_mode):
            raise failure(errno.EISDIR)
        self.size = self.status.st_size

    def read(self, start: int, stop: int) -> bytes:
        data = os.pread(self.descriptor, stop - start, start)
        while (at := start + len(data)) < stop:
            if not (more := os.pread(self.descriptor, stop - at, at)):
                break
            data += more
        return data

    def read_into(self, buffer: memoryview, start: int) -> bool:
        stop = start + len(buffer)
        while buffer and (count := os.preadv(self.descriptor, [buffer], stop - len(buffer))):
            buffer = buffer[count:]
        return not buffer

    def may_have_changed(self) -> bool:
        return _stamp(os.fstat(self.descriptor)) != _stamp(self.status)

    def was_replaced(self) -> bool:
        return not names_file(self.path, self.status)

    def keep(self, count: int) -> bool:
        return True


class ReopeningFile(io.RawIOBase):
    """Opens its path for each read, and so holds nothing while it lies in a cache."""

    def __init__(self, path: Path) -> None:
        self.name, self._position = str(path), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with open(self.name, "rb", buffering=0) as file:
            file.seek(self._position)
            self._position = file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        with open(self.name, "rb", buffering=0) as file:
            count = os.preadv(file.fileno(), [buffer], self._position)
        self._position += count
        return count


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Disk:
    writes_whole = False

    def __init__(self, path: Path) -> None:
        self.path = path

    def stat(self) -> Stat:
        status = os.stat(self.path)
        return Stat(status.st_size, status.st_mtime_ns, stat.S_ISDIR(status.st_mode))

    def find(self) -> Stat | None:
        try:
            return self.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def is_link(self) -> bool:
        return os.path.islink(self.path)

    def identity(self) -> Hashable:
        status = os.stat(self.path)
        return status.st_dev, status.st_ino

    def version(self) -> Hashable:
        """Unlike its size and time, no writer can keep this as it was."""
        status = os.stat(self.path)
        return status.st_ino, _stamp(status)

    def entries(self) -> dict[str, bool]:
        with os.scandir(self.path) as found:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in found}

    def make_folder(self) -> None:
        os.mkdir(self.path)

    def make_folders(self) -> None:
        os.makedirs(self.path, exist_ok=True)

    def remove_file(self) -> None:
        if stat.S_ISDIR(os.lstat(self.path).st_mode):
            raise failure(errno.EISDIR)  # where macOS would say EPERM
        os.unlink(self.path)

    def remove_folder(self) -> None:
        os.rmdir(self.path)

    def open_to_read(self, *, afresh: bool = False) -> DiskFile:
        return DiskFile(self.path)

    def open_to_write(self, mode: str) -> BinaryIO:
        return cast(BinaryIO, open(self.path, mode))

    def publish(self, file: BinaryIO) -> None:
        file.flush()
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())

    def move_here(self, source: Place) -> None:
        os.replace(_path_of(source), self.path)

    def link_here(self, source: Place) -> None:
        os.link(_path_of(source), self.path)


def _path_of(place: Place) -> Path:
    if not isinstance(place, Disk):
        raise failure(errno.EXDEV)
    return place.path
