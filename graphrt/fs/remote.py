"""Any fsspec filesystem, made to behave like a disk.

Filesystems differ in what they check, so the checks are made here. Only their methods for single
files are used, since the others read a name such as "a[0]" as a pattern.
"""

from __future__ import annotations

import contextlib
import datetime
import errno
import functools
import io
import tempfile
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import fsspec

from graphrt import forking
from graphrt.errors import Error
from graphrt.fs import cache, decoding, schemes
from graphrt.fs.disk import Disk, ReopeningFile
from graphrt.fs.failures import as_os_error
from graphrt.fs.paths import Url
from graphrt.fs.places import Place, Stat, failure
from graphrt.fs.remote_file import RemoteFile

_OBJECT_STORES = {"s3", "gs", "abfs"}
# What filesystems call the facts that change when a file does.
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "modify", "created")
_TAG_KEYS = ("ETag", "etag")
_VERSION_KEYS = ("generation", "Last-Modified", "Content-MD5", *_TIME_KEYS)


def place_at(url: Url) -> Remote:
    return Remote(url) if url.archive is None else ArchiveMember(url.absolute())


@contextlib.contextmanager
def _as_posix() -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as fault:
        raise as_os_error(fault) from None


class Remote:
    def __init__(self, url: Url) -> None:
        self.url = url
        with _as_posix():
            self._filesystem, self._name = self._connect()
        protocols = self._filesystem.protocol
        protocols = [protocols] if isinstance(protocols, str) else protocols
        self.writes_whole = self._has_buckets = not _OBJECT_STORES.isdisjoint(protocols)
        # Another thread's listing may arrive, outdated, just after we have emptied the cache.
        self._afresh = {"refresh": True} if self._has_buckets else {}

    def _connect(self) -> tuple[Any, str]:
        return schemes.connect(self.url)

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        with _as_posix():
            return getattr(self._filesystem, method)(*arguments, **options)

    def _change(self, method: str, *arguments: Any, **options: Any) -> None:
        try:
            self._call(method, *arguments, **options)
        finally:
            cache.shared.forget(self.identity())

    def _lacks(self, method: str) -> bool:
        """Whether the filesystem has only fsspec's stand-in for `method`."""
        inherited = getattr(fsspec.AbstractFileSystem, method)
        return getattr(getattr(self._filesystem, method), "__func__", None) is inherited

    def _find(self) -> dict[str, Any] | None:
        self._call("invalidate_cache")  # listings are otherwise kept for good
        try:
            return self._call("info", self._name, **self._afresh)
        except FileNotFoundError:
            return None if self.url.parts or self.url.is_web else {"type": "directory"}

    def _info(self) -> dict[str, Any]:
        if info := self._find():
            return info
        self._check_way()
        raise failure(errno.ENOENT)

    def _check_way(self) -> None:
        """Fail if a file stands where a folder above this path should be."""
        url = self.url
        while not url.is_web and (url := url.parent).parts:
            with contextlib.suppress(PermissionError):  # access is often granted by prefix
                if info := type(self)(url)._find():
                    if not _is_folder(info):
                        raise failure(errno.ENOTDIR)
                    return

    def _check_not_folder(self, info: dict[str, Any] | None) -> None:
        if info and _is_folder(info):
            raise failure(errno.EISDIR)

    def _check_writable(self) -> bool:
        """Fail unless a file can be here, and tell whether one is."""
        if self.url.is_web:
            raise failure(errno.EROFS)
        info = self._find()
        self._check_not_folder(info)
        if info is None:
            self._check_way()
        return info is not None

    def stat(self) -> Stat:
        return _as_stat(self._info())

    def find(self) -> Stat | None:
        info = self._find()
        return _as_stat(info) if info else None

    def is_link(self) -> bool:
        return bool((self._find() or {}).get("islink"))

    def identity(self) -> Hashable:
        filesystem = self._filesystem
        return id(type(filesystem)), repr(filesystem.storage_options), self._name

    def version(self) -> tuple[int | None, Hashable]:
        """The file's size, if the store tells it, and a value that changes when the file does."""
        info = self._info()
        self._check_not_folder(info)
        # A store may give one time in several zones and precisions, so a tag goes before it.
        tag = next(filter(None, map(info.get, _TAG_KEYS)), None)
        facts = tag or [_as_number(info.get(key)) for key in _VERSION_KEYS]
        return info.get("size"), repr((info.get("size"), facts))

    def fetch(self, start: int | None = None, stop: int | None = None) -> bytes:
        return self._call("cat_file", self._name, start=start, end=stop)

    def entries(self) -> dict[str, bool]:
        if not _is_folder(self._info()):
            raise failure(errno.ENOTDIR)
        own = self._name.strip("/")
        listed = {
            info["name"].strip("/"): info
            for info in self._call("ls", self._name, detail=True, **self._afresh)
        }
        return {
            name.rpartition("/")[2]: _is_folder(info) and not info.get("islink")
            for name, info in listed.items()
            if name != own  # the marker of an empty folder
        }

    def make_folder(self) -> None:
        if self._find():
            raise failure(errno.EEXIST)
        if not self._has_buckets and self._lacks("mkdir"):
            return self._check_way()  # its folders are only the beginnings of its files' names
        if len(self.url.parts) > 1 and not type(self)(self.url.parent).stat().is_directory:
            raise failure(errno.ENOTDIR)
        with contextlib.suppress(FileExistsError):
            self._change("mkdir", self._name, create_parents=False)
        if self._has_buckets and not self._find():  # an empty object marks a folder there
            self._change("pipe_file", f"{self._name}/", b"")

    def make_folders(self) -> None:
        missing, place = [], self
        while not (info := place._find()):
            if not place.url.parts:
                raise failure(errno.ENOENT)
            missing.append(place)
            place = type(self)(place.url.parent)
        if not _is_folder(info):
            raise failure(errno.ENOTDIR)
        if self._has_buckets and not place.url.parts and missing:
            raise OSError(errno.ENOENT, "There is no such bucket")  # a slip must not create one
        for place in reversed(missing):
            with contextlib.suppress(FileExistsError):
                place.make_folder()

    def remove_file(self) -> None:
        info = self._info()
        self._check_not_folder(None if info.get("islink") else info)
        self._change("rm_file", self._name)

    def remove_folder(self) -> None:
        if self.entries():
            raise failure(errno.ENOTEMPTY)
        if self._has_buckets and len(self.url.parts) > 1:
            self._change("rm_file", f"{self._name}/")  # its marker
        else:
            self._change("rmdir", self._name)

    def open_to_read(self, *, afresh: bool = False) -> RemoteFile:
        if afresh and not self._has_buckets:  # whose tags follow the content
            cache.shared.forget(self.identity())
        return RemoteFile(self)

    def open_to_write(self, mode: str) -> BinaryIO:
        """A local file that `publish` uploads, since few stores can add to what they hold."""
        exists = self._check_writable()
        file = tempfile.TemporaryFile()  # noqa: SIM115 (nameless, so it goes with its process)
        if exists and mode == "ab":
            self._call("get_file", self._name, _name_of(file))
            file.seek(0, 2)
        return cast(BinaryIO, file)

    def publish(self, file: BinaryIO) -> None:
        file.flush()
        self._prepare_folder()
        self._change("put_file", _name_of(file), self._name)

    def _prepare_folder(self) -> None:
        if not self._has_buckets and not (parent := type(self)(self.url.parent))._find():
            self._call("makedirs", parent._name, exist_ok=True)

    def move_here(self, source: Place) -> None:
        origin = self._neighbour(source)
        if self._lacks("mv"):
            self.link_here(source)
            origin.remove_file()
        else:
            self._prepare_folder()
            self._change("mv", origin._name, self._name)

    def link_here(self, source: Place) -> None:
        origin = self._neighbour(source)
        if origin.stat().is_directory:
            raise failure(errno.EXDEV)
        self._check_writable()
        self._prepare_folder()
        try:
            self._change("cp_file", origin._name, self._name)
        except OSError as fault:
            raise failure(errno.EXDEV) if fault.errno == errno.ENOSYS else fault from None

    def _neighbour(self, source: Place) -> Remote:
        if not isinstance(source, Remote) or source._filesystem is not self._filesystem:
            raise failure(errno.EXDEV)
        return source


class ArchiveMember(Remote):
    """A path in a zip or tar file, which is only read."""

    _lock = forking.lock()  # the members of an archive share its position
    _stream: BinaryIO | None = None

    def _connect(self) -> tuple[Any, str]:
        archive = self.url.archive
        assert archive is not None
        holder = place_at(archive) if isinstance(archive, Url) else Disk(archive)
        self._edition = holder.version()
        with self._lock:
            filesystem, top = _open_archive(self.url.root, self._edition)
        return filesystem, "/".join((*top, *self.url.parts))

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            return super()._call(method, *arguments, **options)

    def _change(self, method: str, *arguments: Any, **options: Any) -> None:
        raise failure(errno.EROFS)

    def identity(self) -> Hashable:
        return self.url

    def version(self) -> tuple[int | None, Hashable]:
        current = ArchiveMember(self.url)
        if current._filesystem is not self._filesystem:
            self._filesystem, self._stream = current._filesystem, None
        return super().version()[0], current._edition

    def fetch(self, start: int | None = None, stop: int | None = None) -> bytes:
        with self._lock, _as_posix():
            # Kept open, since a compressed member can only be unpacked from its start.
            stream = self._stream = self._stream or self._filesystem.open(self._name, "rb")
            stream.seek(start or 0)
            return stream.read(-1 if stop is None else stop - (start or 0))

    def _check_writable(self) -> bool:
        raise failure(errno.EROFS)


@functools.lru_cache(maxsize=4)
def _open_archive(root: Url, edition: Hashable) -> tuple[Any, tuple[str, ...]]:
    """Its filesystem, and the "." that `tar -C folder .` puts before every name.

    Opening reads the archive's whole index, so it is done once for each `edition`.
    """
    try:
        if isinstance(root.archive, Path) and root.head in ("zip://", "tar://"):
            file = io.BufferedReader(ReopeningFile(root.archive))
            options = {"compression": "gzip"} if decoding.is_gzip(file.peek(4)) else {}
            filesystem = fsspec.filesystem(root.head.removesuffix("://"), fo=file, **options)
        else:
            filesystem = schemes.connect(root)[0]
    except ValueError as fault:  # such as a seek past the start of a truncated file
        raise OSError(errno.EBADMSG, f"The archive is damaged ({fault})") from None
    return filesystem, (".",) if filesystem.ls("", detail=False) == ["."] else ()


def _name_of(file: IO[bytes]) -> str:
    return f"/proc/self/fd/{file.fileno()}"


def _is_folder(info: dict[str, Any]) -> bool:
    return info["type"] == "directory"


def _as_number(fact: Any) -> Any:
    return fact.timestamp() if isinstance(fact, datetime.datetime) else fact


def _as_stat(info: dict[str, Any]) -> Stat:
    time = _as_number(next(filter(None, map(info.get, _TIME_KEYS)), 0))
    nanoseconds = int(time * 1e9) if isinstance(time, int | float) else 0
    return Stat(info.get("size") or 0, nanoseconds, _is_folder(info))
