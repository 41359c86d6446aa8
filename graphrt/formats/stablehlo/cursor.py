"""The numbers, lists and sections that MLIR's bytecode is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from graphrt.errors import DataLossError

T = TypeVar("T")


def damaged(what: str) -> DataLossError:
    return DataLossError(f"its StableHLO module is corrupt: {what}.", "export the model again.")


def item(table: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(table):
        raise damaged(f"it names {what} {index} of {len(table)}")
    return table[index]


class Cursor:
    """Reads `data` from `position` up to `stop`."""

    def __init__(self, data: bytes, position: int = 0, stop: int | None = None) -> None:
        self.data, self.position = data, position
        self.stop = len(data) if stop is None else stop

    @property
    def left(self) -> int:
        return self.stop - self.position

    def part(self, size: int) -> Cursor:
        if size > self.left:
            raise damaged("it ends too soon")
        self.position += size
        return Cursor(self.data, self.position - size, self.position)

    def copy(self) -> Cursor:
        return Cursor(self.data, self.position, self.stop)

    def take(self, size: int) -> bytes:
        return self.data[self.part(size).position : self.position]

    def byte(self) -> int:
        if self.position >= self.stop:
            raise damaged("it ends too soon")
        self.position += 1
        return self.data[self.position - 1]

    def number(self) -> int:
        """Unsigned. The first byte's trailing zeros count the bytes that follow."""
        first = self.byte()
        if first & 1:
            return first >> 1
        if not first:
            return int.from_bytes(self.take(8), "little")
        size = (first & -first).bit_length()
        return (int.from_bytes(self.take(size - 1), "little") << 8 | first) >> size

    def signed(self) -> int:
        zigzag = self.number()
        return zigzag >> 1 ^ -(zigzag & 1)

    def flagged(self) -> tuple[int, bool]:
        number = self.number()
        return number >> 1, bool(number & 1)

    def checked(self, count: int) -> int:
        """Of things that take a byte at least."""
        if count > self.left:
            raise damaged(f"it promises {count:,} items in {self.left:,} bytes")
        return count

    def listed(self, read: Callable[[], T]) -> list[T]:
        return [read() for _ in range(self.checked(self.number()))]

    def section(self) -> tuple[int, Cursor]:
        code, size = self.byte(), self.number()
        if code & 0x80:
            self.part(-self.position % alignment if (alignment := self.number()) else 0)
        return code & 0x7F, self.part(size)
