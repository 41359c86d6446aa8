"""WebP, through libwebp as in TensorFlow."""

from __future__ import annotations

import io
import struct
from collections.abc import Callable

import numpy as np

from graphrt.formats.images.pixels import check_channels, check_size, reading, with_channels
from graphrt.ir.values import Array

_ALPHA, _ANIMATION = 0x10, 0x02


def _header(data: bytes) -> tuple[int, int, int]:
    """The width, the height and the flags."""
    kind, body = struct.unpack_from("12x4s4x10s", data)
    if kind == b"VP8X":
        width, height = (int.from_bytes(body[at : at + 3], "little") + 1 for at in (4, 7))
        return width, height, body[0]
    if kind == b"VP8L":
        bits = int.from_bytes(body[1:5], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1, bits >> 24 & _ALPHA
    if kind != b"VP8 ":
        raise ValueError(f"it starts with the chunk {kind!r}")
    width, height = struct.unpack_from("<HH", body, 6)
    return width & 0x3FFF, height & 0x3FFF, 0


def decode(data: bytes, channels: int, is_animated: bool, poll: Callable[[], None]) -> Array:
    """All frames if `is_animated`, or else the first. `poll` is called before each."""
    from PIL.Image import DecompressionBombError
    from PIL.WebPImagePlugin import WebPImageFile

    with reading("WebP", DecompressionBombError):
        width, height, flags = _header(data)
        count = 4 if flags & (_ALPHA | _ANIMATION) else 3
        check_channels("WebP", channels, count)
        check_size(height, width)
        picture = WebPImageFile(io.BytesIO(data))
        frames = picture.n_frames if is_animated else 1
        check_size(height, width, frames)
        images = np.empty((frames, height, width, count), np.uint8)
        for number in range(frames):
            poll()
            picture.seek(number)
            images[number] = with_channels(np.asarray(picture), 255, count)
        return images
