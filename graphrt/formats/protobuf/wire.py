"""The protobuf wire format, for finding fields in a file without reading all of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from graphrt.fs.failures import corrupt
from graphrt.records import NamedTuple

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
MAX_MESSAGE_BYTES = 2**31 - 1
_MAX_VARINT_BYTES = 10

Read = Callable[[int, int], bytes]  # the bytes from a start to a stop


class Field(NamedTuple):
    """Where a field lies: its tag begins at `head`, and its value fills `start` to `stop`."""

    number: int
    wire_type: int
    head: int
    start: int
    stop: int


def encode_varint(value: int) -> bytes:
    if 0 <= value < 0x80:
        return value.to_bytes()
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def decode_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for count, byte in enumerate(data[position : position + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise corrupt("a number in it does not end")


def head(number: int, size: int) -> bytes:
    """What comes before a string or a message of that size."""
    return encode_varint(number << 3 | DELIMITED) + encode_varint(size)


def delimited(number: int, value: bytes) -> bytes:
    """A field that holds a string or a message."""
    return head(number, len(value)) + value


def fields(read: Read, start: int, stop: int) -> Iterator[Field]:
    """The fields of the message that lies from `start` to `stop`."""
    while start < stop:
        header = read(start, min(start + 2 * _MAX_VARINT_BYTES, stop))
        tag, used = decode_varint(header, 0)
        number, wire_type = tag >> 3, tag & 7
        if number == 0 or wire_type not in (VARINT, FIXED64, DELIMITED, FIXED32):
            raise corrupt(f"byte {start} does not begin a field")
        if wire_type == DELIMITED:
            size, used = decode_varint(header, used)
        elif wire_type == VARINT:
            size = decode_varint(header, used)[1] - used
        else:
            size = 8 if wire_type == FIXED64 else 4
        field = Field(number, wire_type, start, start + used, start + used + size)
        if field.stop > stop:
            raise corrupt(f"the field at byte {start} lacks its last {field.stop - stop} bytes")
        yield field
        start = field.stop
