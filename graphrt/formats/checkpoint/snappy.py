"""Snappy decompression, for the index blocks of the checkpoints that some builds write."""

from __future__ import annotations

from graphrt.formats.protobuf.schema import corrupt
from graphrt.formats.protobuf.wire import decode_varint

_LITERAL, _NEAR_COPY = 0, 1
_LONGEST_INLINE_LITERAL = 60


def decompress(data: bytes) -> bytes:
    """After the total size, each element is literal bytes or a repeat of earlier output."""
    size, position = decode_varint(data, 0)
    output = bytearray()

    def take(count: int) -> bytes:
        nonlocal position
        position += count
        return data[position - count : position]

    while position < len(data):
        (tag,) = take(1)
        kind, length = tag & 3, (tag >> 2) + 1
        if kind == _LITERAL:
            if length > _LONGEST_INLINE_LITERAL:
                length = int.from_bytes(take(length - _LONGEST_INLINE_LITERAL), "little") + 1
            output += take(length)
            continue
        distance = int.from_bytes(take(1 << kind - 1), "little")
        if kind == _NEAR_COPY:
            length, distance = (tag >> 2 & 7) + 4, distance | tag >> 5 << 8
        if not 0 < distance <= len(output):
            raise corrupt("a compressed block repeats bytes from before its start")
        start = len(output) - distance
        output += (output[start : start + length] * (length // distance + 1))[:length]
    if position != len(data) or len(output) != size:
        raise corrupt("a compressed block does not have its stated size")
    return bytes(output)
