"""PNG. Pillow inflates and unfilters; the chunks and the conversions are libpng's, done here."""

from __future__ import annotations

import struct
import zlib
from typing import NamedTuple

import numpy as np

from graphrt.formats.images.pixels import check_size, reading, with_channels
from graphrt.ir.values import Array

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_GREY, _PALETTE = 0, 3
_SAMPLES = {_GREY: 1, 4: 2, 2: 3, 6: 4, _PALETTE: 1}  # by colour type
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the bytes in a pixel
# The first row and column of each pass of an interlaced image, and its steps.
_PASSES = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
_LUMA = 9797, 19234, 3737  # of 2 ** 15
_SRGB_GAMMA = 45455  # of 100,000
_UNWRITTEN = 0x5B
_CHUNK_BYTES = 8192
_FILTERED_AT_ONCE = 1 << 16


class _Header(NamedTuple):
    width: int
    height: int
    depth: int
    color_type: int
    compression: int
    filtering: int
    interlacing: int

    def filtered_size(self) -> int:
        total, bits = 0, self.depth * _SAMPLES[self.color_type]
        for top, left, down, across in _PASSES if self.interlacing else [(0, 0, 1, 1)]:
            if columns := len(range(left, self.width, across)):
                total += len(range(top, self.height, down)) * (1 + (columns * bits + 7) // 8)
        return total


def _chunks(data: bytes) -> tuple[dict[bytes, bytes], bytes]:
    """The chunks ahead of the pixels, by name, and the compressed pixels."""
    view, at, name = memoryview(data), len(_SIGNATURE), b""
    found: dict[bytes, bytes] = {}
    parts: list[memoryview] = []
    while name != b"IEND":
        size, name = struct.unpack_from(">I4s", data, at)
        start, at = at + 8, at + 12 + size
        is_intact = struct.unpack_from(">I", data, at - 4)[0] == zlib.crc32(
            view[start - 4 : at - 4]
        )
        is_known = name in (b"IHDR", b"PLTE", b"IDAT", b"IEND")
        if not name.isalpha() or (name[:1].isupper() and not (is_intact and is_known)):
            raise ValueError(f"its chunk {name!r} is damaged")
        if name == b"IDAT":
            parts.append(view[start : at - 4])
        elif is_intact and not parts:
            found.setdefault(name, data[start : at - 4])
    if b"IHDR" not in found:
        raise ValueError("it has no header")
    return found, b"".join(parts)


def _samples(header: _Header, compressed: bytes) -> Array:
    """As they are stored, each in a uint8 or a uint16."""
    from PIL import Image

    def unfiltered(count: int, layout: str = "") -> Array:
        mode = "P" if header.depth < 8 else _MODES[count]
        picture = Image.new(mode, header[:2], (_UNWRITTEN,) * count if count > 1 else _UNWRITTEN)
        picture.frombytes(compressed, "zip", mode + layout, header.interlacing)
        image = np.asarray(picture).reshape(header.height, header.width, count)
        if [_UNWRITTEN] * count in image[-2:, -1].tolist():  # Pillow lets rows be missing
            size = header.filtered_size()
            if len(zlib.decompressobj().decompress(compressed, size)) < size:
                raise ValueError("it ends too soon")
        return image

    count = _SAMPLES[header.color_type]
    if header.depth <= 8:
        return unfiltered(count, f";{header.depth}" * (header.depth < 8))
    if count <= 2:
        return unfiltered(2 * count).view(">u2").astype(np.uint16)
    # Pillow keeps one byte of each sample: the one that it is told is the higher.
    return unfiltered(count, ";16B").astype(np.uint16) << 8 | unfiltered(count, ";16L")


def _grey(colors: Array, chunks: dict[bytes, bytes]) -> Array:
    """Light is mixed on a linear scale, if the file says what its own is."""
    gamma = (_SRGB_GAMMA if b"sRGB" in chunks else int.from_bytes(chunks.get(b"gAMA", b""))) / 1e5
    most = np.iinfo(colors.dtype).max

    def mixed(values: Array, rounding: int) -> Array:
        return (values @ np.array(_LUMA, np.uint32))[..., None] + rounding >> 15

    def curve(power: float) -> Array:
        return (most * (np.arange(most + 1) / most) ** power + 0.5).astype(colors.dtype)

    if not gamma or abs(gamma - 1) <= 0.05:
        return mixed(colors, 1 << 14 if most > 255 else 0).astype(colors.dtype)
    is_grey = (colors[..., :1] == colors[..., 1:2]) & (colors[..., :1] == colors[..., 2:])
    return np.where(
        is_grey, colors[..., :1], curve(gamma)[mixed(curve(1 / gamma)[colors], 1 << 14)]
    )


def _from_palette(header: _Header, chunks: dict[bytes, bytes], channels: int) -> Array:
    """The pixel of each index."""
    entries, opacities = chunks.get(b"PLTE", b""), chunks.get(b"tRNS", b"")
    if not entries or len(entries) % 3 or len(entries) > 3 * 256:
        raise ValueError("it has no palette")
    colors = np.frombuffer(entries.ljust(3 * 256, b"\0"), np.uint8).reshape(256, 3)
    if channels == 1:
        return _grey(colors, chunks)
    if not 0 < len(opacities) <= min(len(entries) // 3, 2**header.depth):
        return with_channels(colors, 2**header.depth - 1, channels or 3)
    return with_channels(
        colors, np.frombuffer(opacities.ljust(256, b"\xff"), np.uint8), channels or 4
    )


def _converted(samples: Array, header: _Header, chunks: dict[bytes, bytes], channels: int) -> Array:
    count, most = samples.shape[2], 2**header.depth - 1
    if channels == count and header.depth >= 8:
        return samples
    colors, clear = samples[..., : 3 if count > 2 else 1], chunks.get(b"tRNS", b"")
    alpha: Array | int = samples[..., -1] if count % 2 == 0 else most  # unscaled, as TensorFlow's
    if channels == 4 and count % 2 and len(clear) == 2 * count:
        alpha = (colors != np.frombuffer(clear, ">u2") & most).any(-1) * max(most, 255)
    if header.depth < 8:
        colors = colors * np.uint8(255 // most)
    if channels < 3 <= count:
        colors = _grey(colors, chunks)
    return with_channels(colors, alpha, channels)


def decode(data: bytes, channels: int, is_wide: bool) -> Array:
    """In uint16 if `is_wide`, or else in uint8."""
    with reading("PNG"):
        chunks, compressed = _chunks(data)
        header = _Header(*_HEADER.unpack(chunks[b"IHDR"]))
        is_known = header.depth in _DEPTHS.get(header.color_type, (8, 16))
        if not is_known or header.color_type not in _SAMPLES or header[4:] > (0, 0, 1):
            raise ValueError("its header is damaged")
        check_size(header.height, header.width, pixel_bytes=8 if header.depth > 8 else 4)
        samples = _samples(header, compressed)
        if header.color_type == _PALETTE:
            image = _from_palette(header, chunks, channels).take(samples[..., 0], 0)
        else:
            image = _converted(samples, header, chunks, channels or samples.shape[2])
    if is_wide == (header.depth > 8):
        return image
    return image * np.uint16(257) if is_wide else (image >> 8).astype(np.uint8)


def _filtered(rows: Array, step: int, kinds: list[int]) -> bytes:
    """Each row after the first, by whichever of the filters `kinds` leaves the least."""
    padded = np.pad(rows, ((0, 0), (step, 0))).astype(np.int16)
    left, above, corner = padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]
    a, b, c = abs(above - corner), abs(left - corner), abs(left + above - 2 * corner)
    paeth = np.where((a <= b) & (a <= c), left, np.where(b <= c, above, corner))
    guesses = 0, left, above, left + above >> 1, paeth
    rests = np.stack([(padded[1:, step:] - guesses[kind]).astype(np.int8) for kind in kinds])
    best = abs(rests).view(np.uint8).sum(2).argmin(0)
    return np.column_stack(
        [np.array(kinds, np.int8)[best], rests[best, np.arange(len(best))]]
    ).tobytes()


def _chunk(name: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)


def encode(image: Array, level: int) -> bytes:
    height, width, channels = image.shape
    header = _Header(width, height, 8 * image.itemsize, list(_SAMPLES)[channels - 1], 0, 0, 0)
    stored = np.ascontiguousarray(image, image.dtype.newbyteorder(">"))
    rows = np.pad(stored.reshape(height, -1).view(np.uint8), ((1, 0), (0, 0)))
    kinds = [0, *[1] * (width > 1), *[2] * (height > 1), *[3, 4] * (min(height, width) > 1)]
    window = min(max((header.filtered_size() + 261).bit_length(), 9), 15)
    deflater = zlib.compressobj(level, zlib.DEFLATED, window, 9, zlib.Z_FILTERED)
    count = 1 + _FILTERED_AT_ONCE // rows.shape[1]
    data = bytearray()
    for top in range(0, height, count):
        part = rows[top : top + count + 1]
        data += deflater.compress(_filtered(part, channels * image.itemsize, kinds))
    data += deflater.flush()
    # The stream's first two bytes state the least window that will do.
    data[0] = min(max((header.filtered_size() - 1).bit_length() - 8, 0), 7) << 4 | zlib.DEFLATED
    data[1] = (data[1] & 0xE0) + 31 - (data[0] << 8 | data[1] & 0xE0) % 31
    parts = (bytes(data[at : at + _CHUNK_BYTES]) for at in range(0, len(data), _CHUNK_BYTES))
    body = b"".join(_chunk(b"IDAT", part) for part in parts)
    return _SIGNATURE + _chunk(b"IHDR", _HEADER.pack(*header)) + body + _chunk(b"IEND", b"")
