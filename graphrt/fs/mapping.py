"""Keeps a local file without a descriptor, for owners that only a full collection frees.

A mapping keeps the file alive when it is renamed, replaced or deleted. We never touch its pages,
since that kills the process if the file has been cut short.
"""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import weakref
from pathlib import Path

from graphrt.fs.disk import DiskFile, names_file
from graphrt.fs.places import failure

_libc = ctypes.CDLL(None, use_errno=True)
_REGION = (ctypes.c_void_p, ctypes.c_size_t)
_libc.mmap.argtypes = [*_REGION, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.mmap.restype = ctypes.c_ssize_t
_libc.munmap.argtypes = _REGION
_libc.madvise.argtypes = [*_REGION, ctypes.c_int]


class MappedFile:
    """Is read by its name for as long as that leads to it, and afterwards from the mapping."""

    def __init__(self, file: DiskFile) -> None:
        self.size, self._path, self._status = file.size, file.path, file.status
        length = max(self.size, 1)
        self._address = _libc.mmap(0, length, mmap.PROT_READ, mmap.MAP_PRIVATE, file.descriptor, 0)
        if self._address == -1:
            raise failure(ctypes.get_errno())
        weakref.finalize(self, _libc.munmap, self._address, length).atexit = False

    def read_into(self, buffer: memoryview, start: int) -> bool:
        if file := _opened_again(self._path, self._status):
            return file.read_into(buffer, start)
        try:
            _copy_through_pipe(self._address + start, buffer)
        except OSError as fault:
            if fault.errno != errno.EFAULT:
                raise
            return False
        finally:
            _libc.madvise(self._address, self.size, mmap.MADV_DONTNEED)  # or they stay resident
        return True


def _opened_again(path: Path, status: os.stat_result) -> DiskFile | None:
    try:
        file = DiskFile(path) if names_file(path, status) else None
    except OSError:
        return None
    return file if file and os.path.samestat(file.status, status) else None


def _copy_through_pipe(address: int, buffer: memoryview) -> None:
    """Have the kernel read the memory, which gives EFAULT where we would get SIGBUS."""
    rest = memoryview((ctypes.c_char * len(buffer)).from_address(address))
    outlet, inlet = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    try:
        while rest:
            count = os.readv(outlet, [buffer[: os.write(inlet, rest)]])
            rest, buffer = rest[count:], buffer[count:]
    finally:
        os.close(outlet)
        os.close(inlet)
