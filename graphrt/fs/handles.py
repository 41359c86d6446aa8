"""Open files: writable, appendable and random-access."""

from __future__ import annotations

from typing import Self

from graphrt import forking
from graphrt.errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError
from graphrt.fs.access import place_of, reporting
from graphrt.fs.files import PathLike, as_path
from graphrt.fs.places import Source


class _File:
    def __init__(self, path: PathLike) -> None:
        self._path = as_path(path)
        self.name = str(self._path)

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _closed(self) -> FailedPreconditionError:
        return FailedPreconditionError(f"{self.name!r} is closed.", "open it again.")


class WritableFile(_File):
    """A remote one is gathered in a temporary file, and uploaded by `flush` and `close`."""

    _is_open = _was_told_to_close = False

    def __init__(self, path: PathLike, *, append: bool) -> None:
        super().__init__(path)
        self._lock = forking.lock()
        with reporting("write", self._path):
            self._place = place_of(self._path)
            self._file = self._place.open_to_write("ab" if append else "wb")
        self._is_open = self._has_news = True

    def append(self, data: bytes | bytearray | memoryview | str) -> None:
        """Add bytes, or text as UTF-8."""
        if not isinstance(data, bytes | bytearray | memoryview | str):
            raise InvalidArgumentError(
                f"a {type(data).__name__} cannot be written to a file.", "give bytes or a str."
            )
        with self._lock, reporting("write", self._path):
            self._check_open()
            self._has_news = True
            self._file.write(data.encode() if isinstance(data, str) else data)

    def tell(self) -> int:
        """The length of the file, with all that has been appended."""
        with self._lock, reporting("look at", self._path):
            self._check_open()
            return self._file.tell()

    def flush(self) -> None:
        """Put what has been appended on the disk or in the store."""
        with self._lock, reporting("write", self._path):
            self._check_open()
            if self._has_news:
                self._place.publish(self._file)
                self._has_news = False

    def close(self) -> None:
        """If this fails, the file stays open with its data, and it can be tried again."""
        with self._lock:
            self._was_told_to_close = True
            if self._is_open:
                self.flush()
                self._file.close()
                self._is_open = False

    def __del__(self) -> None:
        if self._is_open and not self._was_told_to_close:
            self.close()

    def _check_open(self) -> None:
        if not self._is_open:
            raise self._closed()


class RandomAccessFile(_File):
    """Any number of threads may read at once. Each read sees the file as it is then."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        with reporting("read", self._path):
            self._source: Source | None = place_of(self._path).open_to_read()

    def read(self, offset: int = 0, count: int | None = None) -> bytes:
        """`count` bytes from `offset`, or by default all the rest.

        If the file ends sooner, the `partial` of the `OutOfRangeError` has what there was.
        """
        if offset < 0 or (count or 0) < 0:
            raise InvalidArgumentError(
                f"cannot read {count} bytes at offset {offset}.", "give no negative number."
            )
        if (source := self._source) is None:
            raise self._closed()
        with reporting("read", self._path):
            source.refresh()
            stop = source.size if count is None else min(offset + count, source.size)
            data = source.read(offset, stop) if offset < stop else b""
        if len(data) < (count or 0):
            error = OutOfRangeError(
                f"{self.name!r} has only {len(data)} of the {count} bytes at offset {offset}.",
                "ask for fewer, or leave the count out.",
            )
            vars(error).update(partial=data)
            raise error
        return data

    def close(self) -> None:
        self._source = None


def new_writable_file(path: PathLike) -> WritableFile:
    """An empty file, in place of any that is there."""
    return WritableFile(path, append=False)


def new_appendable_file(path: PathLike) -> WritableFile:
    """The file, to be continued; an empty one if it is missing."""
    return WritableFile(path, append=True)


def new_random_access_file(path: PathLike) -> RandomAccessFile:
    return RandomAccessFile(path)
