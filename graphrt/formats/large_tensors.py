"""Leaves the large tensors of a large file where they are, so that weights are held once.

A scan copies the file's other bytes, and puts a `file_range` in place of each large
`tensor_content`. protobuf parses that copy, and the tensors are read when they are needed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from graphrt.files import OpenFile
from graphrt.formats.schema import BINARY
from graphrt.protos import scanning, wire

LARGE_FILE_BYTES = 4 << 20
_LARGE_TENSOR_BYTES = 16 << 10
_WINDOW_BYTES = 2 * _LARGE_TENSOR_BYTES

# The ways down to a `tensor_content`, by field number.
_CONTENT: dict[int, Any] = {}
_NODE = {5: {2: {8: {4: _CONTENT}}}}  # attr, value, tensor, tensor_content
_GRAPH = {1: _NODE, 2: {1: {3: _NODE}}}  # node; library, function, node_def
_ROUTES = {"Graph": _GRAPH, "MetaGraph": {2: _GRAPH}, "SavedModel": {2: {2: _GRAPH}}}


def read_without_large_tensors(file: OpenFile, message_name: str) -> bytes:
    return _copy(file, 0, file.size, _ROUTES[message_name])


def _copy(file: OpenFile, start: int, stop: int, routes: dict[int, Any]) -> bytes:
    pieces = []
    for field in _large_fields(file, start, stop):
        if field.number not in routes:
            continue
        pieces.append(file.read(start, field.head))
        onward = routes[field.number]
        if onward is _CONTENT:
            pieces.append(BINARY.Tensor(file_range=(field.start, field.stop)).SerializeToString())
        else:
            inner = _copy(file, field.start, field.stop, onward)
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
