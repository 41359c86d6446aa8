"""Locks between writers. The kernel releases those of a process that dies, however it dies."""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from graphrt import forking
from graphrt.errors import FailedPreconditionError
from graphrt.fs.access import reporting
from graphrt.fs.disk import names_file
from graphrt.fs.paths import Location

_LOCK_FILE = ".graphrt.lock"
_folders: weakref.WeakValueDictionary[Location, threading.RLock] = weakref.WeakValueDictionary()
_looking_up = forking.lock()
_descriptors: set[int] = set()  # of the lock files that are open


class _Held(threading.local):
    def __init__(self) -> None:
        self.folders: dict[Location, tuple[str, ...]] = {}  # and the names being written there


_held = _Held()


def hold(descriptor: int, *, wait: bool) -> None:
    """Lock a file until it is closed, if its filesystem has locks."""
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def remove_unless_held(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.unlink(path)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def locking(path: Location) -> Iterator[None]:
    """Keep other threads and, if it is local, other processes from writing in `path`'s folder.

    A signal's handler may write under another name, within the turn that it has interrupted.
    """
    folder = path.parent
    with _looking_up:
        among_threads = _folders.setdefault(key := folder.resolve(), forking.lock())
    if path.name in (names := _held.folders.get(key, ())):
        raise FailedPreconditionError(
            f"this save of {str(path)!r} has interrupted another.",
            "in a signal's handler, save under a prefix of its own.",
        )
    with among_threads, contextlib.ExitStack() as held:
        held.callback(setattr, _held, "folders", _held.folders)
        _held.folders = _held.folders | {key: (*names, path.name)}
        if isinstance(folder, Path) and not names:
            with reporting("write in", folder):
                while not held.enter_context(_lock_file(folder / _LOCK_FILE)):
                    held.close()
        yield


@contextlib.contextmanager
def _lock_file(path: Path) -> Iterator[bool]:
    """False if the last holder removed the file while we waited for it."""
    flags = os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_RDWR, 0o666)  # NFS locks only what it may write
    except PermissionError:
        descriptor = os.open(path, flags | os.O_RDONLY, 0o666)  # it is another user's
    _descriptors.add(descriptor)
    is_ours = False
    try:
        hold(descriptor, wait=True)
        yield (is_ours := names_file(path, os.fstat(descriptor)))
    finally:
        try:
            with contextlib.suppress(OSError):
                if is_ours:
                    os.unlink(path)
        finally:  # even after Ctrl-C, or the next save would wait for good
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            _descriptors.discard(descriptor)
            os.close(descriptor)


def _close_in_child() -> None:
    """A child that outlived its parent would otherwise keep the parent's locks."""
    while _descriptors:
        os.close(_descriptors.pop())


os.register_at_fork(after_in_child=_close_in_child)
