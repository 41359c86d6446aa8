"""WAV files of 16-bit PCM samples."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.values import Array

_FILE = "<4sI4s"  # RIFF, size, WAVE
_CHUNK = "<4sI"  # name, size
_FORMAT = "<HHIIHH"  # encoding, channels, frames a second, bytes a second, bytes a frame, bits
_PCM = 1


def _bad_file(cause: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"the WAV data {cause}.", "give a whole file of 16-bit PCM.")


def _unpack(layout: str, contents: bytes, offset: int) -> tuple[Any, ...]:
    if offset + struct.calcsize(layout) > len(contents):
        raise _bad_file(f"is cut short at {len(contents)} bytes")
    return struct.unpack_from(layout, contents, offset)


def _chunks(contents: bytes) -> dict[bytes, tuple[int, int]]:
    """The offset and the size of each chunk's body, by name."""
    riff, _, wave = _unpack(_FILE, contents, 0)
    if (riff, wave) != (b"RIFF", b"WAVE"):
        raise _bad_file(f"starts with {contents[:12]!r}, not with RIFF and WAVE")
    chunks: dict[bytes, tuple[int, int]] = {}
    offset = struct.calcsize(_FILE)
    while offset < len(contents):
        name, size = _unpack(_CHUNK, contents, offset)
        if name == b"data" and name in chunks:
            raise _bad_file("has two data chunks")
        offset += struct.calcsize(_CHUNK)
        chunks[name] = offset, size
        offset += size
        if size % 2 and contents[offset : offset + 1] == b"\0":  # not all writers add this padding
            offset += 1
    return chunks


def read_wav(contents: bytes) -> tuple[Array, int]:
    """The int16 samples as [frames, channels], and the frames a second."""
    chunks = _chunks(contents)
    for name in (b"fmt ", b"data"):
        if name not in chunks:
            raise _bad_file(f"has no {name.decode()!r} chunk")
    offset, size = chunks[b"fmt "]
    encoding, channels, rate, byte_rate, frame_size, bits = _unpack(_FORMAT, contents, offset)
    if encoding != _PCM or bits != 16:
        raise _bad_file(f"has {bits}-bit samples in encoding {encoding}")
    if size not in (16, 18) or not channels or (frame_size, byte_rate) != _sizes(channels, rate):
        raise _bad_file("has a format chunk whose sizes disagree")
    offset, size = chunks[b"data"]
    frames = size // frame_size
    if offset + frames * frame_size > len(contents):
        raise _bad_file(f"is cut short at {len(contents)} of {offset + size} bytes")
    return np.frombuffer(contents, "<i2", frames * channels, offset).reshape(-1, channels), rate


def write_wav(samples: Array, rate: int) -> bytes:
    """The file for int16 samples of [frames, channels]."""
    data, channels = samples.astype("<i2").tobytes(), samples.shape[1]
    frame_size, byte_rate = _sizes(channels, rate)
    try:
        form = struct.pack(_FORMAT, _PCM, channels, rate, byte_rate, frame_size, 16)
        chunks = struct.pack(_CHUNK, b"fmt ", len(form)) + form
        chunks += struct.pack(_CHUNK, b"data", len(data))
        return struct.pack(_FILE, b"RIFF", 4 + len(chunks) + len(data), b"WAVE") + chunks + data
    except struct.error:
        raise InvalidArgumentError(
            f"a WAV file cannot hold {list(samples.shape)} samples at the rate {rate}.",
            "use fewer channels or frames, or a lower rate.",
        ) from None


def _sizes(channels: int, rate: int) -> tuple[int, int]:
    """The bytes in a frame, and in a second."""
    return 2 * channels, 2 * channels * rate
