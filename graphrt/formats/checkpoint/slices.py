"""Parts of a partitioned tensor: how ops spell them, and the keys they are stored under."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.formats.protobuf.schema import Message

_WHOLE_AXIS = (0, -1)
_SPEC = r"((?:\d{1,18} )+)((?:-|\d{1,18},\d{1,18})(?::(?:-|\d{1,18},\d{1,18}))*)"


class Part(NamedTuple):
    """A start and a length along each axis of a tensor of `full_shape`."""

    full_shape: tuple[int, ...]
    extents: tuple[tuple[int, int], ...]

    @staticmethod
    def whole(shape: tuple[int, ...]) -> Part:
        return Part(shape, (_WHOLE_AXIS,) * len(shape))

    @staticmethod
    def parse(spec: bytes) -> Part | None:
        """From a spec such as b"4 3 0,2:-", the first two rows of four. None if it is empty."""
        if not spec:
            return None
        if found := re.fullmatch(_SPEC, spec.decode("latin-1").strip()):
            pairs = (axis.partition(",") for axis in found[2].split(":"))
            extents = [(int(start), int(size)) if size else _WHOLE_AXIS for start, _, size in pairs]
            part = Part(tuple(map(int, found[1].split())), tuple(extents))
            if part.fits:
                return part
        raise InvalidArgumentError(
            f"{spec!r} is not a shape and a slice of it.",
            'write the sizes, then "start,length" or "-" for each axis: "4 3 0,2:-".',
        )

    @staticmethod
    def decode(full_shape: tuple[int, ...], message: Message) -> Part:
        extents = (
            (e.start, e.length) if e.HasField("length") else _WHOLE_AXIS for e in message.extent
        )
        return Part(full_shape, tuple(extents))

    def encode(self, message: Message) -> None:
        for start, length in self.extents:
            message.extent.add(start=start, length=None if length < 0 else length)

    @property
    def ranges(self) -> list[range]:
        return [
            range(size) if extent == _WHOLE_AXIS else range(extent[0], extent[0] + extent[1])
            for size, extent in zip(self.full_shape, self.extents, strict=True)
        ]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ranges))

    @property
    def fits(self) -> bool:
        return len(self.extents) == len(self.full_shape) and all(
            0 <= axis.start <= axis.stop <= size
            for axis, size in zip(self.ranges, self.full_shape, strict=True)
        )

    def overlap(self, other: Part) -> Part:
        pairs = zip(self.ranges, other.ranges, strict=True)
        common = (range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
        return Part(self.full_shape, tuple((axis.start, len(axis)) for axis in common))

    def within(self, outer: Part) -> tuple[slice, ...]:
        """The index of this part in an array that holds `outer`."""
        pairs = zip(self.ranges, outer.ranges, strict=True)
        return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)

    def key(self, tensor_key: bytes) -> bytes:
        """A zero, the name, the rank and the extents, each in a code that sorts as they do."""
        name = b"\0\xff".join(run.replace(b"\xff", b"\xff\0") for run in tensor_key.split(b"\0"))
        rank = bytes([1, len(self.extents)]) if self.extents else b"\0"
        numbers = (_ordered(number) for extent in self.extents for number in extent)
        return b"\0" + name + b"\0\x01" + rank + b"".join(numbers)


def any_overlap(parts: Sequence[Part]) -> bool:
    """Whether two of these parts of one tensor share an element."""
    ranges = [part.ranges for part in parts]
    edges = [
        sorted({end for run in axis for end in (run.start, run.stop)})
        for axis in zip(*ranges, strict=True)
    ]
    taken = np.zeros([len(axis) - 1 for axis in edges], bool)  # a cell between each two edges
    for runs in ranges:
        pairs = zip(edges, runs, strict=True)
        cells = tuple(slice(bisect_left(e, r.start), bisect_left(e, r.stop)) for e, r in pairs)
        if taken[cells].any():
            return True
        taken[cells] = True
    return False


def is_part_key(key: bytes) -> bool:
    return key.startswith(b"\0")


def _ordered(number: int) -> bytes:
    """Two's complement in n bytes, with the first n bits flipped."""
    size = max(number, ~number).bit_length() // 7 + 1
    flipped = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ flipped).to_bytes(size, "big")
