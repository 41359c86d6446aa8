"""The local disk."""

from __future__ import annotations

import errno
import os
import stat
import weakref
from collections.abc import Hashable
from pathlib import Path
from typing import BinaryIO, cast

from graphrt.files.places import Place, Stat, failure


class DiskFile:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hang
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self.refresh()

    def refresh(self) -> None:
        self._version = self._current_version()
        self.size = self._version[0]

    def read(self, start: int, stop: int) -> bytes:
        data = os.pread(self._descriptor, stop - start, start)
        while (at := start + len(data)) < stop:
            if not (more := os.pread(self._descriptor, stop - at, at)):
                break
            data += more
        return data

    def read_into(self, buffer: memoryview, start: int) -> bool:
        stop = start + len(buffer)
        while buffer and (count := os.preadv(self._descriptor, [buffer], stop - len(buffer))):
            buffer = buffer[count:]
        return not buffer and self._current_version() == self._version

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise failure(errno.EISDIR)
        return status.st_size, status.st_mtime_ns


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

    def open_to_read(self) -> DiskFile:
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
