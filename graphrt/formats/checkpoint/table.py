"""The sorted table that is a checkpoint's index, in LevelDB's format.

file    data blocks, an empty block, a block of the data blocks' places, the footer
block   entries, the offsets of some of them, their count, a compression byte, a checksum
entry   bytes shared with the last key, other bytes of the key, size of the value, key, value
footer  the places (offset and size) of those last two blocks, padding, a magic number
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import Any

from graphrt.formats.checkpoint import snappy
from graphrt.formats.protobuf.wire import decode_varint, encode_varint
from graphrt.fs.failures import corrupt
from graphrt.fs.files import OpenFile
from graphrt.fs.kinds import TABLE_END

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_ENTRIES_PER_BLOCK = 1024
_MOST_KEY_GROWTH = 256  # TensorFlow spells out every 16th key, so its keys grow 16 times at most
_UNCOMPRESSED, _SNAPPY = b"\0", b"\1"


def checksum(*parts: Any) -> int:
    """The CRC-32C of bytes or byte arrays, scrambled as stored checksums are."""
    import google_crc32c

    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_table(file: OpenFile) -> bool:
    return (
        file.size >= _FOOTER_BYTES and file.read(file.size - len(TABLE_END), file.size) == TABLE_END
    )


def read_table(file: OpenFile) -> dict[bytes, bytes]:
    table: dict[bytes, bytes] = {}
    for key, value in scan_table(file):
        if key in table:
            raise corrupt(f"it has the key {key[:100]!r} twice")
        table[key] = value
    return table


def scan_table(file: OpenFile) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values in order, each block read when it is reached."""
    if not is_table(file):
        raise corrupt("it does not end as a checkpoint's index does")
    footer = file.read(file.size - _FOOTER_BYTES, file.size)
    blocks_end = 0
    for _, place in _entries(file, *_decode_place(footer, skip=2)):
        offset, size = _decode_place(place)
        if offset < blocks_end:
            raise corrupt("its blocks overlap")
        yield from _entries(file, offset, size)
        blocks_end = offset + size


def _decode_place(data: bytes, skip: int = 0) -> tuple[int, int]:
    numbers, position = [], 0
    for _ in range(skip + 2):
        number, position = decode_varint(data, position)
        numbers.append(number)
    return numbers[-2], numbers[-1]


def _read_block(file: OpenFile, offset: int, size: int) -> bytes:
    stored = file.read(offset, offset + size + _TRAILER_BYTES)
    block, compression = stored[:size], stored[size : size + 1]
    if checksum(block, compression) != int.from_bytes(stored[-4:], "little"):
        raise corrupt(f"the block at byte {offset} does not match its checksum")
    if compression not in (_UNCOMPRESSED, _SNAPPY):
        raise corrupt(f"the block at byte {offset} has an unknown compression")
    return snappy.decompress(block) if compression == _SNAPPY else block


def _entries(file: OpenFile, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    block = _read_block(file, offset, size)
    stop = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
    if stop < 0:
        raise corrupt(f"the block at byte {offset} is shorter than its list of offsets")
    key, position, key_bytes = b"", 0, 0
    while position < stop:
        shared, position = decode_varint(block, position)
        own, position = decode_varint(block, position)
        value_size, position = decode_varint(block, position)
        value_start = position + own
        if shared > len(key) or value_start + value_size > stop:
            raise corrupt(f"an entry overruns the block at byte {offset}")
        if (key_bytes := key_bytes + shared) > _MOST_KEY_GROWTH * stop:
            raise corrupt(f"the keys of the block at byte {offset} are far larger than it")
        key, position = key[:shared] + block[position:value_start], value_start + value_size
        yield key, block[value_start:position]


def encode_table(table: Mapping[bytes, bytes]) -> bytes:
    file, entries = bytearray(), sorted(table.items())
    places = []
    for start in range(0, len(entries), _ENTRIES_PER_BLOCK):
        block = entries[start : start + _ENTRIES_PER_BLOCK]
        places.append((block[-1][0], _append_block(file, block)))
    footer = _append_block(file, []) + _append_block(file, places)
    return bytes(file) + footer.ljust(_FOOTER_BYTES - len(TABLE_END), b"\0") + TABLE_END


def _append_block(file: bytearray, entries: list[tuple[bytes, bytes]]) -> bytes:
    """Add a block whose keys share nothing, and return its encoded place."""
    block, offsets = bytearray(), []
    for key, value in entries:
        offsets.append(len(block))
        block += b"".join(map(encode_varint, (0, len(key), len(value)))) + key + value
    offsets = offsets or [0]
    block += struct.pack(f"<{len(offsets) + 1}I", *offsets, len(offsets))
    place = encode_varint(len(file)) + encode_varint(len(block))
    file += block + _UNCOMPRESSED + struct.pack("<I", checksum(bytes(block), _UNCOMPRESSED))
    return place
