"""Leaves the large tensors of a large file where they are, so that weights are held once.

A scan copies the file's other bytes, and puts a `file_range` in place of each large
`tensor_content`. protobuf parses that copy, and the tensors are read when they are needed. No
size or time can then tell whether they are the same, so each one's digest is taken during the load.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, Protocol

from graphrt.errors import Error
from graphrt.formats.protobuf import scanning, wire
from graphrt.fs.files import OpenFile
from graphrt.ir.values import Array

Range = tuple[int, int]

LARGE_FILE_BYTES = 4 << 20
_LARGE_TENSOR_BYTES = 16 << 10
_WINDOW_BYTES = 2 * _LARGE_TENSOR_BYTES
_FILE_RANGE = 500000000  # its field in a Tensor

# The ways down to a `tensor_content`, by field number.
_CONTENT: dict[int, Any] = {}
_NODE = {5: {2: {8: {4: _CONTENT}}}}  # attr, value, tensor, tensor_content
_GRAPH = {1: _NODE, 2: {1: {3: _NODE}}}  # node; library, function, node_def
_ROUTES = {"Graph": _GRAPH, "MetaGraph": {2: _GRAPH}, "SavedModel": {2: {2: _GRAPH}}}


class LeftOut(Protocol):
    """Reads the content that a `file_range` names."""

    def read(self, start: int, stop: int) -> Array: ...


class LargeTensors:
    """Those of one file. It outlives the load, and holds no descriptor."""

    def __init__(self, file: OpenFile, ranges: list[Range]) -> None:
        from graphrt.fs.digests import of_bytes  # here, or the thread would wait for the GIL

        self._parts, self._digest_of = file.without_descriptor(), of_bytes
        self._digests: dict[Range, int] = {}
        self._fault: Error | None = None
        # Beside the decoding of the graph, which holds the GIL, this adds nothing to a cold start.
        self._digesting = threading.Thread(target=self._digest, args=(file, ranges))
        try:
            self._digesting.start()
        except RuntimeError:  # the process may have no more threads
            self._digesting.run()

    def _digest(self, file: OpenFile, ranges: list[Range]) -> None:
        try:
            self._digests = dict(zip(ranges, file.digests(ranges), strict=True))
        except Error as error:
            self._fault = error

    def digests(self) -> dict[Range, int]:
        if self._digesting.is_alive():
            self._digesting.join()
        if self._fault:
            raise self._fault
        return self._digests

    def read(self, start: int, stop: int) -> Array:
        data = self._parts.read_array(start, stop)
        if self._digest_of(data) != self.digests().get((start, stop)):
            raise self._parts.changed()
        return data


@contextlib.contextmanager
def leaving_out(file: OpenFile, message_name: str) -> Iterator[tuple[bytes, LargeTensors]]:
    """The message without its large tensors, and those. Decode it within the block."""

    def scan() -> tuple[bytes, LargeTensors]:
        ranges: list[Range] = []
        data = _copy(file, 0, file.size, _ROUTES[message_name], ranges)
        return data, LargeTensors(file, ranges)

    def contents(data: bytes, tensors: LargeTensors) -> object:
        return data, tensors.digests()

    found = scan()
    try:
        yield found
    finally:
        file.confirm(contents(*found), lambda: contents(*scan()))


def _copy(
    file: OpenFile, start: int, stop: int, routes: dict[int, Any], left: list[Range]
) -> bytes:
    pieces = []
    for field in _large_fields(file, start, stop):
        if field.number not in routes:
            continue
        pieces.append(file.read(start, field.head))
        onward = routes[field.number]
        if onward is _CONTENT:
            left.append(place := (field.start, field.stop))
            pieces.append(wire.delimited(_FILE_RANGE, b"".join(map(wire.encode_varint, place))))
        else:
            inner = _copy(file, field.start, field.stop, onward, left)
            pieces.append(wire.delimited(field.number, inner))
        start = field.stop
    pieces.append(file.read(start, stop))
    return b"".join(pieces)


def _large_fields(file: OpenFile, start: int, stop: int) -> Iterator[wire.Field]:
    while start < stop:
        window = file.read(start, min(start + _WINDOW_BYTES, stop))
        start += scanning.skip_small_fields(window, _LARGE_TENSOR_BYTES)
        if (field := next(wire.fields(file.read, start, stop), None)) is not None:
            if field.stop - field.start >= _LARGE_TENSOR_BYTES:
                yield field
            start = field.stop
