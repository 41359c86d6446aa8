"""BMP as TensorFlow reads it: uncompressed rows of 1, 3 or 4 bytes a pixel, and no palette."""

from __future__ import annotations

import struct

import numpy as np

from graphrt.formats.images.pixels import check_channels, check_size, reading, with_channels
from graphrt.ir.values import Array


def decode(data: bytes, channels: int) -> Array:
    check_channels("BMP", channels, 3, 4)
    with reading("BMP"):
        start, width, height, bits = struct.unpack_from("<10xi4xii2xh2x", data)
        if (count := bits // 8) not in (1, 3, 4):
            raise ValueError(f"its pixels have {bits} bits")
        stride = (count * width + 3) // 4 * 4
        if start < 0 or len(data) != start + stride * abs(height):
            raise ValueError("its size is not what its header says")
        check_size(abs(height), width)
        rows = np.frombuffer(data, np.uint8, offset=start).reshape(-1, stride)
    image = rows[:: -1 if height > 0 else 1, : width * count].reshape(-1, width, count)
    return with_channels(image[..., 2::-1], image[..., 3] if count == 4 else 255, channels or count)
