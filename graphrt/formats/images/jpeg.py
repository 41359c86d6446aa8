"""JPEG, through libjpeg-turbo as in TensorFlow.

simplejpeg lets the inverse DCT be chosen, and so gives the same pixels. Pillow, which ties it to
the upsampling, takes the files that simplejpeg refuses, and all if that is not installed.
"""

from __future__ import annotations

import contextlib
import functools
import io
import struct
from typing import Any, NamedTuple

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.formats.images.pixels import check_channels, check_size, reading
from graphrt.ir.values import Array

_END = b"\xff\xd9"
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_WITHOUT_LENGTH = frozenset({0, 1, *range(0xD0, 0xD9)})
_SCAN, _ADOBE = 0xDA, 0xEE
_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_LONGEST_SIDE = 65500
_DENSITY = slice(13, 18)  # in the JFIF segment, which comes first and ends at 20
_XMP = b"http://ns.adobe.com/xap/1.0/\0"


class Header(NamedTuple):
    height: int
    width: int
    components: int
    is_adobe: bool  # then CMYK is stored inverted
    scan: int  # where the first one starts


class Options(NamedTuple):
    ratio: int = 1
    is_fast: bool = True
    is_fancy: bool = True
    recovers: bool = False
    least_share: float = 1.0  # of the rows, for a file that ends too soon to be taken all the same


def read_header(data: bytes) -> Header:
    with reading("JPEG"):
        if not data.startswith(b"\xff\xd8"):
            raise ValueError("it does not start as one")
        at, frame, is_adobe = 2, None, False
        while (at := data.find(b"\xff", at) + 1) and (marker := data[at]) != _SCAN:
            if marker == 0xFF or marker in _WITHOUT_LENGTH:
                continue
            if marker in _FRAMES:
                if frame:
                    raise ValueError("it has two frames")
                frame = struct.unpack_from(">BHHB", data, at + 3)
            is_adobe |= marker == _ADOBE and data.startswith(b"Adobe", at + 3)
            at += 1 + (data[at + 1] << 8 | data[at + 2])
        if not at or not frame or 0 in frame:
            raise ValueError("it has no pixels")
        bits, height, width, components = frame
        if bits != 8 or components not in _SPACES:
            raise ValueError(f"it has {components} components of {bits} bits")
        return Header(height, width, components, is_adobe, at)


def decode(data: bytes, channels: int, options: Options) -> Array:
    check_channels("JPEG", channels, 1, 3)
    header = read_header(data)
    channels = channels or min(header.components, 3)
    with reading("JPEG"):
        check_size(header.height, header.width)
        if data.rfind(_END) > header.scan:
            return _pixels(data, header, channels, options)
        if options.recovers:
            return _pixels(data + _END, header, channels, options)
        if options.least_share < 1:  # the rows that were read are those that no ending changes
            image, other = (
                _pixels(data + ending + _END, header, channels, options)
                for ending in (b"", b"\xa5" * 1024)
            )
            is_read = np.logical_and.accumulate((image == other).all((1, 2)))
            if is_read.mean() >= options.least_share:
                return image * is_read[:, None, None]
        raise ValueError("it ends too soon")


def _pixels(data: bytes, header: Header, channels: int, options: Options) -> Array:
    if header.components < 4:
        return _decompress(data, header, channels, options)
    if channels == 1:
        raise ValueError("CMYK cannot be made grey")
    inks = _decompress(data, header, 4, options)
    light = inks if header.is_adobe else ~inks
    return (light[..., :3] * light[..., 3:].astype(np.uint16) // 255).astype(np.uint8)


@functools.cache
def _simplejpeg() -> Any:
    try:
        import simplejpeg
    except ImportError:
        return None
    return simplejpeg


def _decompress(data: bytes, header: Header, channels: int, options: Options) -> Array:
    height, width = -(-header.height // options.ratio), -(-header.width // options.ratio)
    if library := _simplejpeg():
        least = (height, width) if options.ratio > 1 else (0, 0)
        with contextlib.suppress(ValueError):
            image = library.decode_jpeg(
                data, _SPACES[channels], options.is_fast, not options.is_fancy, *least, strict=False
            )
            if image.shape == (height, width, channels):
                return image
    from PIL import Image

    mode = _MODES[channels]
    settings = mode, "", options.ratio, not options.is_fancy
    image = np.asarray(Image.frombytes(mode, (width, height), data, "jpeg", settings))
    return image.reshape(height, width, channels)


def encode(
    image: Array,
    quality: int,
    *,
    progressive: bool = False,
    optimize: bool = False,
    downsamples: bool = True,
    density: tuple[int, int, int] = (1, 300, 300),
    xmp: bytes = b"",
) -> bytes:
    """`density` is the unit (1 for inches, 2 for centimetres), and the pixels in one each way."""
    from PIL import Image

    height, width, channels = image.shape
    if not 0 < min(height, width) <= max(height, width) <= _LONGEST_SIDE or len(xmp) > 65504:
        raise InvalidArgumentError(
            f"a JPEG cannot hold {width} by {height} pixels and {len(xmp)} bytes of metadata.",
            f"keep each of those below {_LONGEST_SIDE}, and give it a pixel.",
        )
    picture = Image.fromarray(image if channels == 3 else image[..., 0])
    settings = {"quality": max(quality, 1), "subsampling": 2 * (downsamples and channels == 3)}
    try:
        picture.save(
            file := io.BytesIO(), "JPEG", progressive=progressive, optimize=optimize, **settings
        )
    except OSError:  # noise outgrows Pillow's buffer for those two, which change no pixel
        picture.save(file := io.BytesIO(), "JPEG", **settings)
    data = bytearray(file.getbuffer())
    data[_DENSITY] = struct.pack(">BHH", *(number & 0xFFFF for number in density))
    if xmp:
        data[20:20] = struct.pack(">HH", 0xFFE1, 2 + len(_XMP + xmp)) + _XMP + xmp
    return bytes(data)
