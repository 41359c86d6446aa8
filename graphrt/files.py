"""Every access to the file system by readers and writers, with failures as graphrt errors."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from graphrt import errors

PathLike = str | bytes | os.PathLike[str]

_MOST_NAMES_LISTED = 12
_FAILURES = {
    errno.ENOENT: (errors.NotFoundError, "check the path."),
    errno.EACCES: (errors.PermissionDeniedError, "change its permissions, or use another path."),
    errno.EPERM: (errors.PermissionDeniedError, "change its permissions, or use another path."),
    errno.EROFS: (errors.PermissionDeniedError, "write to another disk."),
    errno.EISDIR: (errors.FailedPreconditionError, "name a file, not a folder."),
    errno.ENOTDIR: (errors.FailedPreconditionError, "move the file that is in a folder's way."),
    errno.EEXIST: (errors.FailedPreconditionError, "move the file that is in a folder's way."),
    errno.ENOSPC: (errors.ResourceExhaustedError, "free some space, or write to another disk."),
    errno.EDQUOT: (errors.ResourceExhaustedError, "free some space, or write to another disk."),
    errno.EFBIG: (errors.ResourceExhaustedError, "raise the limit on the size of files."),
    errno.EMFILE: (errors.ResourceExhaustedError, "raise the limit on open files (ulimit -n)."),
}


def as_path(path: PathLike) -> Path:
    text = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    if not text or "\0" in text:
        raise errors.InvalidArgumentError(
            f"{path!r:.80} is not a path.", "give a file's name as a str or a pathlib.Path."
        )
    return Path(text)


@contextlib.contextmanager
def _reporting(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        kind, fix = _FAILURES.get(fault.errno or 0, (errors.UnknownError, "check the path."))
        if fault.errno == errno.ENOENT:
            fix = what_is_in(path.parent)
        reason = (fault.strerror or str(fault)).lower()
        raise kind(f"cannot {action} {str(path)!r}: {reason}.", fix) from None


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)


def is_file(path: Path) -> bool:
    return os.path.isfile(path)


def names_in(folder: Path) -> list[str]:
    with _reporting("list", folder):
        return sorted(os.listdir(folder))


def listing(names: list[str]) -> str:
    """The first few `names`, for a message."""
    shown = ", ".join(map(repr, names[:_MOST_NAMES_LISTED]))
    more = len(names) - _MOST_NAMES_LISTED
    return f"{shown} and {more} more" if more > 0 else shown or "nothing"


def what_is_in(folder: Path) -> str:
    """The mend for a file that is missing from `folder`."""
    try:
        return f"check the path; {str(folder)!r} holds {listing(sorted(os.listdir(folder)))}."
    except OSError:
        return f"check the path; there is no folder {str(folder)!r}."


def make_folder(folder: Path) -> None:
    with _reporting("create", folder):
        os.makedirs(folder, exist_ok=True)


def discard(path: Path) -> None:
    """Remove a file or an empty folder, if that can be done."""
    with contextlib.suppress(OSError):
        (os.rmdir if is_folder(path) else os.unlink)(path)


def read_bytes(path: Path, limit: int) -> bytes:
    """The first `limit` bytes of a file or a pipe."""
    chunks = []
    with _reporting("read", path), open(path, "rb") as file:
        while limit and (chunk := file.read(min(limit, 1 << 20))):
            chunks.append(chunk)
            limit -= len(chunk)
    return b"".join(chunks)


class OpenFile:
    """A file to read parts of. Replacing or removing it does not change what is read.

    `read_array`, which is for reads long after opening, also notices a change made in place.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with _reporting("read", path):
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hang
            weakref.finalize(self, os.close, self._descriptor).atexit = False
            self._version = self._current_version()
        self.size = self._version[0]

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return OpenFile, (self.path.absolute(),)  # a copy must not share the descriptor

    def read(self, start: int, stop: int) -> bytes:
        self.check_range(start, stop)
        with contextlib.suppress(OSError):  # a scan makes many small reads, so try the short way
            data = os.pread(self._descriptor, stop - start, start)
            if len(data) == stop - start:
                return data
        return self.read_array(start, stop).tobytes()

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
        rest = data.data
        with _reporting("read", self.path):
            while rest and (count := os.preadv(self._descriptor, [rest], stop - len(rest))):
                rest = rest[count:]
            if rest or self._current_version() != self._version:
                raise errors.DataLossError(
                    f"{str(self.path)!r} was changed after it was opened.",
                    "load it again. To update a file in use, write a new one and rename it.",
                )
        return data

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns


def scratch_name(path: Path) -> Path:
    """An unused name beside `path`."""
    return path.with_name(f"{path.name[:48]}.{os.urandom(6).hex()}.tmp")


@contextlib.contextmanager
def creating(path: Path) -> Iterator[BinaryIO]:
    """A new file, which is on the disk when the block ends and gone if it raises."""
    with _reporting("write", path), open(path, "xb") as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            discard(path)
            raise


@contextlib.contextmanager
def swapping_in(path: Path) -> Iterator[Path]:
    """The name for a file that takes the place of `path` when the block ends, unless it raises."""
    scratch = scratch_name(path)
    with _reporting("write", path):
        os.stat(path.parent)  # so that the error names `path`
        try:
            yield scratch
            os.replace(scratch, path)
        finally:
            discard(scratch)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all. Links, permissions, pipes and devices are kept."""
    with _reporting("write", path):
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        if mode is not None and not stat.S_ISREG(mode):
            with open(path, "wb") as file:
                yield file
            return
    with swapping_in(Path(os.path.realpath(path))) as scratch, creating(scratch) as file:
        if mode is not None:
            os.fchmod(file.fileno(), stat.S_IMODE(mode))
        yield file


def duplicate(source: Path, target: Path) -> None:
    """Replace `target` with a second name for `source`, or with a copy where there are no links."""
    with swapping_in(target) as scratch:
        try:
            os.link(source, scratch)
        except OSError:
            import shutil

            with _reporting("read", source), open(source, "rb") as old, creating(scratch) as new:
                shutil.copyfileobj(old, new)
