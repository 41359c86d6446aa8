"""Reads a remote file through the block cache."""

from __future__ import annotations

import errno
import functools
from collections.abc import Hashable, Iterator
from typing import Protocol

from graphrt.fs import cache


class Source(Protocol):
    def identity(self) -> Hashable: ...
    def version(self) -> tuple[int | None, Hashable]: ...
    def fetch(self, start: int | None = None, stop: int | None = None) -> bytes: ...


class RemoteFile:
    """One version of a file. A read never mixes its bytes with those of another."""

    def __init__(self, place: Source) -> None:
        self._place = place
        self._identity = place.identity()
        self.refresh()

    def refresh(self) -> None:
        size, version = self._place.version()
        cache.shared.forget(self._identity, except_version=version)
        self._whole = self._place.fetch() if size is None else None  # the only way to its size
        self.size = size if size is not None else len(self._whole or b"")
        self._version = version

    def read(self, start: int, stop: int) -> bytes:
        return b"".join(self._pieces(start, min(stop, self.size)))

    def read_into(self, buffer: memoryview, start: int) -> bool:
        try:
            for piece in self._pieces(start, start + len(buffer)):
                buffer[: len(piece)] = piece
                buffer = buffer[len(piece) :]
        except OSError as fault:
            if fault.errno != errno.ESTALE:
                raise
        return not buffer

    def may_have_changed(self) -> bool:
        return False  # each fetch has checked that

    def was_replaced(self) -> bool:
        try:
            return self._place.version()[1] != self._version
        except FileNotFoundError:
            return True

    def keep(self, count: int) -> bool:
        if self._whole is None and self.size * count <= cache.shared.block_size:
            self._whole = self.read(0, self.size)
        return self._whole is not None

    def _pieces(self, start: int, stop: int) -> Iterator[memoryview]:
        blocks, version, size = cache.shared, self._version, self.size
        step = blocks.block_size
        while start < stop:
            if self._whole is not None:
                yield memoryview(self._whole)[start:stop]
                return
            first = start - start % step
            last = min(first + step, size)
            if last - first > blocks.max_bytes:  # it would not be kept, so fetch no more than asked
                first, last = start, min(last, stop)
                block = self._fetch(first, last, version)
            else:
                fetch = functools.partial(self._fetch, first, last, version)
                block = blocks.block(cache.Key(self._identity, version, first // step), fetch)
            yield memoryview(block)[start - first : stop - first]
            start = last

    def _fetch(self, start: int, stop: int, version: Hashable) -> bytes:
        data = self._place.fetch(start, stop)
        if self._place.version()[1] != version:
            raise OSError(errno.ESTALE, "It changed while it was being read")
        if len(data) == self.size > stop - start:  # a web server may ignore the range
            self._whole, data = data, data[start:stop]
        if len(data) != stop - start:
            raise OSError(errno.EBADMSG, f"It gave {len(data)} bytes in place of {stop - start}")
        return data
