"""What the formats share. An image is [height, width, channels], and frames are a stack of them."""

from __future__ import annotations

import contextlib
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from graphrt import limits
from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir.values import Array

# What reading past a file's end raises, and what the libraries do.
_FAULTS = ValueError, LookupError, OSError, SyntaxError, EOFError, struct.error, zlib.error


@contextlib.contextmanager
def reading(kind: str, *more_faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except _FAULTS + more_faults as fault:
        cause = "it ends too soon" if isinstance(fault, IndexError | struct.error) else fault
        raise InvalidArgumentError(
            f"the {kind} image cannot be decoded: {cause}.", "check that the file is whole."
        ) from None


def check_size(height: int, width: int, frames: int = 1, pixel_bytes: int = 4) -> None:
    """Call it with what a header says, before anything is decoded."""
    if min(height, width, frames) < 1:
        raise ValueError("it has no pixels")
    if (count := frames * height * width) > limits.images().pixels:
        raise limits.exceeded("pixels", f"an image of {width} by {height} has {count:,} pixels")
    limits.check_tensor([frames, height, width], pixel_bytes)


def check_channels(kind: str, channels: int, *allowed: int) -> None:
    if channels and channels not in allowed:
        raise InvalidArgumentError(
            f"this {kind} image cannot be decoded to {channels} channels.",
            f"set channels to 0 or {' or '.join(map(str, allowed))}.",
        )


def with_channels(colors: Array, alpha: Array | int, channels: int) -> Array:
    """Grey or RGB `colors` as grey, grey and alpha, RGB or RGBA."""
    if colors.shape[-1] == channels and colors.flags.c_contiguous:  # else planes copy faster
        return colors
    image = np.empty((*colors.shape[:-1], channels), colors.dtype)
    for channel in range(3 if channels > 2 else 1):
        image[..., channel] = colors[..., channel % colors.shape[-1]]
    if channels % 2 == 0:
        image[..., -1] = alpha
    return image
