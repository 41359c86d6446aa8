"""How a sliding window moves along one axis."""

from __future__ import annotations

from graphrt.errors import InvalidArgumentError
from graphrt.ir.shape import Dim
from graphrt.records import NamedTuple


class Axis(NamedTuple):
    """How a window moves along one axis. `explicit` is the padding, or None for SAME."""

    size: Dim
    stride: int = 1
    dilation: int = 1
    explicit: tuple[int, int] | None = (0, 0)

    @property
    def extent(self) -> int:
        """The length of input that one window spans. Its size must be known."""
        assert self.size is not None
        return (self.size - 1) * self.dilation + 1

    def output_size(self, length: Dim) -> Dim:
        if length is None:
            return None
        if self.explicit is None:
            return -(-length // self.stride)
        if self.size is None:
            return None
        span = length + sum(self.explicit) - self.extent + self.stride
        if span <= -self.stride:  # a smaller shortfall gives an empty result, as in TensorFlow
            raise InvalidArgumentError(
                f"a window of {self.extent} does not fit an input of {length}.",
                "use a larger input, a smaller window or SAME padding.",
            )
        return max(span, 0) // self.stride

    def padding(self, length: int) -> tuple[int, int]:
        """The amounts before and after an input of `length`."""
        if self.explicit is not None:
            return self.explicit
        total = max((self.count(length) - 1) * self.stride + self.extent - length, 0)
        return total // 2, total - total // 2

    def count(self, length: int) -> int:
        """`output_size`, where all is known."""
        return self.output_size(length) or 0

    def overlaps(self, length: int) -> list[tuple[int, slice, slice]]:
        """For each tap that meets the input: it, the outputs where it does, and what they read."""
        before, count, found = self.padding(length)[0], self.count(length), []
        tap = max((before - (count - 1) * self.stride) // self.dilation, 0)
        stop = min(self.size or 0, (before + length) // self.dilation + 1) if count else 0
        while tap < stop:
            shift = tap * self.dilation - before
            first = max(-(shift // self.stride), 0)
            last = min((length - 1 - shift) // self.stride, count - 1)
            if first <= last:
                start, end = first * self.stride + shift, last * self.stride + shift
                found.append((tap, slice(first, last + 1), slice(start, end + 1, self.stride)))
                tap += 1
            else:  # on to where an earlier window reaches the input, which may be far
                tap = max(tap + 1, -(((first - 1) * self.stride - before) // self.dilation))
        return found
