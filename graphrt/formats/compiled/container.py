"""A compiled model's file as numbered sections and an index, each with a checksum."""

from __future__ import annotations

import contextlib
import json
import struct
import sys
from collections.abc import Hashable, Iterator
from typing import Any, BinaryIO

import numpy as np

from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.fs import files, kinds
from graphrt.fs.failures import corrupt
from graphrt.ir.values import Array

VERSION = 1
HEADER = struct.Struct("<8sI52x")  # the magic and the version
TRAILER = struct.Struct("<QI")  # the size of the index; the checksum of the header and the index
ALIGNMENT = 64
_MOST_HELD_BYTES = 1 << 19  # a smaller file is read whole, which is quicker

# What Python and Cython raise on plain data that is not as it was written.
_MISFITS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError)


@contextlib.contextmanager
def decoding(what: str) -> Iterator[None]:
    """For a block that takes `what` apart, and counts on its form."""
    try:
        yield
    except _MISFITS as fault:
        raise corrupt(f"{what} is malformed") from fault


def checksum(*parts: bytes | Array) -> int:
    import google_crc32c

    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return crc


def to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _padding(size: int) -> int:
    return -size % ALIGNMENT


class Writer:
    """Writes the file from start to end. Equal sections are stored once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._header = file, HEADER.pack(kinds.COMPILED_MAGIC, VERSION)
        self._numbers: dict[bytes, int] = {}
        self._checksums: list[int] = []
        self.ranges: list[tuple[int, int]] = []
        self.size = HEADER.size
        file.write(self._header)

    def has(self, data: bytes | Array) -> bool:
        return digest(data) in self._numbers

    def add(self, data: bytes | Array) -> int:
        """The number of the section with these bytes."""
        if (key := digest(data)) not in self._numbers:
            padding = bytes(_padding(len(data)))
            self._file.writelines([memoryview(data), padding])  # type: ignore[arg-type]
            self._numbers[key] = len(self.ranges)
            self._checksums.append(checksum(data, padding))
            self.ranges.append((self.size, self.size + len(data)))
            self.size += len(data) + len(padding)
        return self._numbers[key]

    def finish(self, index: dict[str, Any]) -> None:
        sizes = (stop - start for start, stop in self.ranges)
        text = to_json({**index, "sections": list(zip(sizes, self._checksums, strict=True))})
        self._file.write(text + TRAILER.pack(len(text), checksum(self._header, text)))


def digest(data: bytes | Array) -> bytes:
    import hashlib

    return hashlib.sha256(memoryview(data)).digest()  # type: ignore[arg-type]


class CompiledFile:
    """A section is checked each time it is read. A large local file stays on the disk."""

    is_lazy = True

    def __init__(self, path: files.Location) -> None:
        self.path, self._parts = path, _open(path)
        self.constants: dict[Hashable, Any] = {}  # so that all who name one get the same object
        self._checksums: dict[tuple[int, int], int] = {}
        self._ranges: list[tuple[int, int]] = []
        text, index_start = self._read_index()
        with decoding("its index"):
            self.index: dict[str, Any] = json.loads(text)
            start = HEADER.size
            for size, crc in self.index["sections"]:
                if type(size) is not int or size < 0:
                    raise corrupt("a section has no size")
                self._ranges.append((start, start + size))
                self._checksums[start, start + size] = crc
                start += size + _padding(size)
        if start != index_start:
            raise corrupt("its sections do not fill it")

    def _read_index(self) -> tuple[bytes, int]:
        read, size = self._parts.read_array, self._parts.size
        head = read(0, min(size, kinds.HEAD_BYTES)).tobytes()
        start = stop = size - TRAILER.size
        text, crc = b"", None
        if stop >= HEADER.size:
            length, crc = TRAILER.unpack(read(stop, size).tobytes())
            start -= length
            text = read(start, stop).tobytes() if start >= HEADER.size else b""
        if not head.startswith(kinds.COMPILED_MAGIC) and not text.startswith(b'{"'):
            kind = kinds.of_file(head)
            raise InvalidArgumentError(
                f"it is {f'{kind.what}, ' if kind else ''}not a compiled model.",
                kind.fix if kind else "make one with `graph-dump MODEL -o model.grt`.",
            )
        if checksum(head[: HEADER.size], text) != crc:
            raise corrupt("its index does not match its checksum")
        if (version := HEADER.unpack_from(head)[1]) > VERSION:
            raise UnimplementedError(
                f"it is a compiled model of version {version}, and graphrt reads up to {VERSION}.",
                "upgrade graphrt, or compile the model again with this release.",
            )
        return text, start

    def size_of(self, number: int) -> int:
        start, stop = self._ranges[number]
        return stop - start

    def section(self, number: int) -> Array:
        return self.read(*self._ranges[number])

    def read(self, start: int, stop: int) -> Array:
        """The bytes of the section that lies there, in memory of their own."""
        if (start, stop) in self._checksums:
            data = self._parts.read_array(start, stop + _padding(stop - start))
            if checksum(data) == self._checksums[start, stop]:
                return data[: stop - start]
        error = corrupt(f"the bytes from {start:,} to {stop:,} do not match their checksum")
        error.details.append(f"in {str(self.path)!r}")
        raise error


def _open(path: files.Location) -> files.FileParts:
    if not isinstance(path, files.Url) and files.is_file(path):
        file = files.OpenFile(path)
        if file.size > _MOST_HELD_BYTES:
            return file.without_descriptor()
    elif files.is_folder(path):
        raise InvalidArgumentError(
            "it is a folder, not a compiled model.",
            "make one with `graph-dump MODEL -o model.grt`, or use load_saved_model.",
        )
    # A remote file is read whole, since nothing keeps it from being replaced.
    data = np.frombuffer(files.read_bytes(path, sys.maxsize), np.uint8)

    def read_into(buffer: memoryview, start: int) -> bool:
        buffer[:] = data[start : start + len(buffer)].data
        return True

    return files.FileParts(path, len(data), read_into)
