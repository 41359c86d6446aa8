"""GIF. Pillow expands each frame's codes. As in TensorFlow, and unlike in a viewer, each frame is
painted over the last whatever its disposal says, on a canvas as large as the largest frame."""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from graphrt.formats.images.pixels import check_channels, check_size, reading
from graphrt.ir.values import Array

_EXTENSION, _IMAGE, _END = b"!,;"
_CONTROL = b"\xf9\x04"


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    is_interlaced: bool
    palette: bytes
    transparent: int  # an index, or -1
    codes: slice  # of the file: their width in a byte, then their blocks


def _palette(data: bytes, at: int, flags: int) -> tuple[bytes, int]:
    end = at + (6 << (flags & 7) if flags & 0x80 else 0)
    return data[at:end], end


def _after_blocks(data: bytes, at: int) -> int:
    while size := data[at]:
        at += 1 + size
    return at + 1


def _frames(data: bytes) -> Iterator[_Frame]:
    shared, at = _palette(data, 13, data[10])
    transparent = -1
    while (kind := data[at]) != _END:
        if kind == _EXTENSION:
            if data.startswith(_CONTROL, at + 1) and data[at + 3] & 1:
                transparent = data[at + 6]
            at = _after_blocks(data, at + 2)
        elif kind == _IMAGE:
            left, top, width, height, flags = struct.unpack_from("<4HB", data, at + 1)
            own, start = _palette(data, at + 10, flags)
            at = _after_blocks(data, start + 1)
            if not (width and height and (own or shared)) or data[start] > 8:
                raise ValueError("a frame is damaged")
            place = left, top, width, height
            yield _Frame(*place, bool(flags & 0x40), own or shared, transparent, slice(start, at))
            transparent = -1
        else:
            raise ValueError(f"it has a block of the unknown kind {kind}")


def _intact_frames(data: bytes) -> Iterator[_Frame]:
    """Damage after the first frame only ends the animation."""
    frames = _frames(data)
    yield from itertools.islice(frames, 1)
    with contextlib.suppress(ValueError, IndexError, struct.error):
        yield from frames


def _paint(image: Array, frame: _Frame, indices: Array) -> None:
    canvas = image[frame.top :, frame.left :][: frame.height, : frame.width]
    indices = indices[: canvas.shape[0], : canvas.shape[1]]
    is_shown = indices != frame.transparent
    palette = np.frombuffer(frame.palette, np.uint8).reshape(-1, 3)
    if len(palette) < 256 and (is_shown & (indices >= len(palette))).any():
        raise ValueError("a colour is not in its palette")
    colors = palette.take(indices, 0, mode="clip")
    np.copyto(canvas, colors, where=frame.transparent < 0 or is_shown[..., None])


def decode(data: bytes, channels: int, is_animated: bool, poll: Callable[[], None]) -> Array:
    """All frames if `is_animated`, or else the first. `poll` is called before each."""
    from PIL import Image

    check_channels("GIF", channels, 3)
    with reading("GIF"):
        frames = list(itertools.islice(_intact_frames(data), None if is_animated else 1))
        height = max((frame.height for frame in frames), default=0)
        width = max((frame.width for frame in frames), default=0)
        check_size(height, width, len(frames))
        images = np.zeros((len(frames), height, width, 3), np.uint8)
        for number, frame in enumerate(frames):
            poll()
            codes = data[frame.codes]
            settings = codes[0], frame.is_interlaced, -1
            try:
                indices = Image.frombytes("L", frame[2:4], codes[1:], "gif", settings)
            except ValueError:
                if number:
                    return images[:number]
                raise
            if number:
                images[number] = images[number - 1]
            _paint(images[number], frame, np.asarray(indices))
        return images
