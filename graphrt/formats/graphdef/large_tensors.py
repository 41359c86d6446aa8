"""Leaves the large tensors of a large file where they are, so that weights are held once.

A scan copies the file's other bytes, and puts a `file_range` in place of each large
`tensor_content`. protobuf parses that copy, and the tensors are read when they are needed. No
size or time can then tell whether they are the same, so each one's digest is taken during the load.
In a middling file they are read at once, which still spares them the copies that parsing makes.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, Protocol

from graphrt.errors import Error
from graphrt.formats.protobuf import scanning, wire
from graphrt.fs.failures import corrupt
from graphrt.fs.files import OpenFile
from graphrt.ir.values import Array

Range = tuple[int, int]

LARGE_FILE_BYTES = 4 << 20
MIDDLING_FILE_BYTES = 256 << 10
_LARGE_TENSOR_BYTES = 16 << 10
_BYTES_WORTH_A_SCAN = 128 << 10  # of a tensor in a middling file
_WINDOW_BYTES = 2 * _LARGE_TENSOR_BYTES
_FILE_RANGE = 500000000  # its field in a Tensor

# The ways down to a `tensor_content`, by field number.
_CONTENT: dict[int, Any] = {}
_NODE = {5: {2: {8: {4: _CONTENT}}}}  # attr, value, tensor, tensor_content
_GRAPH = {1: _NODE, 2: {1: {3: _NODE}}}  # node; library, function, node_def
_ROUTES = {"Graph": _GRAPH, "MetaGraph": {2: _GRAPH}, "SavedModel": {2: {2: _GRAPH}}}


class LeftOut(Protocol):
    """Reads the content that a `file_range` names."""

    is_lazy: bool  # whether that can wait until after the load

    def read(self, start: int, stop: int) -> Array: ...


class _HeldTensors:
    is_lazy = False

    def __init__(self, file: OpenFile, ranges: list[Range]) -> None:
        self._held = {place: file.read_array(*place) for place in ranges}

    def contents(self) -> object:
        return [array.data for array in self._held.values()]

    def read(self, start: int, stop: int) -> Array:
        if (start, stop) not in self._held:
            raise corrupt("a tensor in it has no content")
        return self._held[start, stop]


class LargeTensors:
    """Those of one file. It outlives the load, and holds no descriptor."""

    is_lazy = True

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

    def contents(self) -> dict[Range, int]:
        if self._digesting.is_alive():
            self._digesting.join()
        if self._fault:
            raise self._fault
        return self._digests

    def read(self, start: int, stop: int) -> Array:
        data = self._parts.read_array(start, stop)
        if self._digest_of(data) != self.contents().get((start, stop)):
            raise self._parts.changed()
        return data


@contextlib.contextmanager
def leaving_out(file: OpenFile, message_name: str) -> Iterator[tuple[bytes, LeftOut]]:
    """The message without its large tensors, and those. Decode it within the block."""
    is_large = file.size > LARGE_FILE_BYTES
    least = _LARGE_TENSOR_BYTES if is_large else _BYTES_WORTH_A_SCAN

    def scan() -> tuple[bytes, LargeTensors | _HeldTensors]:
        ranges: list[Range] = []
        data = _copy(file, 0, file.size, _ROUTES[message_name], least, ranges)
        return data, (LargeTensors if is_large else _HeldTensors)(file, ranges)

    def contents(data: bytes, tensors: LargeTensors | _HeldTensors) -> object:
        return data, tensors.contents()

    found = scan()
    try:
        yield found
    finally:
        file.confirm(contents(*found), lambda: contents(*scan()))


def _copy(
    file: OpenFile, start: int, stop: int, routes: dict[int, Any], least: int, left: list[Range]
) -> bytes:
    pieces = []
    for field in _large_fields(file, start, stop, least):
        if field.number not in routes:
            continue
        pieces.append(file.read(start, field.head))
        onward = routes[field.number]
        if onward is _CONTENT:
            left.append(place := (field.start, field.stop))
            pieces.append(wire.delimited(_FILE_RANGE, b"".join(map(wire.encode_varint, place))))
        else:
            inner = _copy(file, field.start, field.stop, onward, least, left)
            pieces.append(wire.delimited(field.number, inner))
        start = field.stop
    pieces.append(file.read(start, stop))
    return b"".join(pieces)


def _large_fields(file: OpenFile, start: int, stop: int, least: int) -> Iterator[wire.Field]:
    while start < stop:
        window = file.read(start, min(start + _WINDOW_BYTES, stop))
        start += scanning.skip_small_fields(window, least)
        if (field := next(wire.fields(file.read, start, stop), None)) is not None:
            if field.stop - field.start >= least:
                yield field
            start = field.stop
