"""Snappy decompression, for the index blocks of the checkpoints that some builds write."""

from __future__ import annotations

from graphrt.formats.protobuf.wire import decode_varint
from graphrt.fs.failures import corrupt

_MOST_GROWTH = 22  # the format can do no better than 64 bytes from 3


def decompress(data: bytes) -> bytes:
    size, _ = decode_varint(data, 0)
    if size > _MOST_GROWTH * len(data):  # cramjam would take that much memory before reading on
        raise corrupt(f"a compressed block of {len(data)} bytes claims to hold {size:,}")
    import cramjam

    try:
        return bytes(cramjam.snappy.decompress_raw(data))
    except cramjam.DecompressionError as fault:
        raise corrupt(f"a compressed block does not unpack ({fault})") from None
