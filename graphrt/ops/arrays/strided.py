"""Turns the vectors and bit masks of a strided slice into a plain range on each axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import block
from graphrt.records import NamedTuple


class AxisRange(NamedTuple):
    """`length` elements of one input axis, `step` apart from `start`; None where unknown."""

    start: Dim
    step: Dim
    length: Dim
    is_whole: bool = False  # every element in order, even if their number is unknown

    def as_slice(self) -> slice:
        assert self.start is not None and self.step is not None and self.length is not None
        if self.length == 0:
            return slice(0, 0)
        stop = self.start + self.step * self.length
        return slice(self.start, stop if stop >= 0 else None, self.step)


class Slicing(NamedTuple):
    """A range for each input axis, and the result's shape once axes are added and dropped."""

    ranges: tuple[AxisRange, ...]
    shape: Shape

    def view(self, array: Array) -> Array:
        """The selected part of `array`, in the result's shape, sharing its memory."""
        part = block(array, [axis.as_slice() for axis in self.ranges])
        return part.reshape(self.shape.concrete or ())


def resolve_slice(
    shape: Shape, begin: Known, end: Known, strides: Known, masks: Mapping[str, Any]
) -> Slicing | None:
    """What a slice selects; None if the rank or the number of entries is unknown.

    `masks` holds the node's attributes, from `begin_mask` to `shrink_axis_mask`.
    """
    what = "shapes of begin, end and strides"
    vector = begin.shape.merge(end.shape, what).merge(strides.shape, what)
    count = vector.with_rank(1, "begin")[0]
    if count is None or shape.dims is None:
        return None
    if count > _MASK_BITS:
        raise InvalidArgumentError(f"a slice has {count} entries.", f"use at most {_MASK_BITS}.")
    starts, stops, steps = (known.ints() or [None] * count for known in (begin, end, strides))
    return _resolve(shape.dims, list(zip(starts, stops, steps, strict=True)), masks)


class Sliced:
    """The attributes of the ops that take `begin`, `end` and `strides`."""

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    def resolve(self, shape: Shape, *bounds: Known) -> Slicing | None:
        begin, end, strides = bounds
        return resolve_slice(shape, begin, end, strides, vars(self))

    def view(self, array: Array, *bounds: Array) -> Array:
        entries = list(zip(*(vector.tolist() for vector in bounds), strict=True))
        return _resolve(array.shape, entries, vars(self)).view(array)

    def check_assigned(self, target: Shape, value: Shape, *bounds: Known) -> None:
        """Check that `value` broadcasts to the slice of `target`."""
        slicing = self.resolve(target, *bounds)
        if slicing is None or value.dims is None:
            return
        wanted = (1,) * (len(value) - len(slicing.shape)) + tuple(slicing.shape)
        for given, size in zip(reversed(value.dims), reversed(wanted), strict=False):
            if size is not None and given not in (1, None, size):
                raise InvalidArgumentError(
                    f"a value of shape {value} cannot fill a slice of shape {slicing.shape}.",
                    "give it the slice's shape, or one that broadcasts to it.",
                )


_MASK_BITS = 32


def _resolve(
    dims: Sequence[Dim], entries: Sequence[tuple[Dim, Dim, Dim]], masks: Mapping[str, Any]
) -> Slicing:
    ellipsis = masks["ellipsis_mask"]
    if ellipsis & (ellipsis - 1):
        raise InvalidArgumentError("a slice has more than one ellipsis.", "keep only one.")
    used = (1 << len(entries)) - 1
    new_axes = masks["new_axis_mask"] & ~ellipsis
    indexed = (used & ~ellipsis & ~new_axes).bit_count()
    if indexed > len(dims):
        raise InvalidArgumentError(
            f"a slice indexes {indexed} axes, but the input's shape is {Shape(dims)}.",
            "drop the extra indices.",
        )
    ranges: list[AxisRange] = []
    result: list[Dim] = []

    def keep_whole(count: int) -> None:
        sizes = dims[len(ranges) : len(ranges) + count]
        ranges.extend([AxisRange(0, 1, size, True) for size in sizes])
        result.extend(sizes)

    for position, (start, stop, step) in enumerate(entries):
        bit = 1 << position
        if ellipsis & bit:
            keep_whole(len(dims) - indexed)
        elif new_axes & bit:
            result.append(1)
        elif step == 0:
            raise InvalidArgumentError(f"strides[{position}] is 0.", "use 1 to take every element.")
        elif masks["shrink_axis_mask"] & bit:
            ranges.append(_one_element(dims[len(ranges)], start, step, len(ranges)))
        else:
            open_ends = bool(masks["begin_mask"] & bit), bool(masks["end_mask"] & bit)
            ranges.append(_span(dims[len(ranges)], start, stop, step, *open_ends))
            result.append(ranges[-1].length)
    keep_whole(len(dims) - len(ranges))
    return Slicing(tuple(ranges), Shape(result))


def _one_element(size: Dim, index: Dim, step: Dim, axis: int) -> AxisRange:
    if step is not None and step < 0:
        raise InvalidArgumentError(f"the single index on axis {axis} has stride {step}.", "use 1.")
    if index is None or size is None:
        return AxisRange(None if index is None or index < 0 else index, 1, 1, size == 1)
    if not -size <= index < size:
        raise InvalidArgumentError(
            f"index {index} is out of range for axis {axis}, of size {size}.",
            f"use an index from {-size} to {size - 1}." if size else "an empty axis has no index.",
        )
    return AxisRange(index % size, 1, 1, size == 1)


def _span(
    size: Dim, start: Dim, stop: Dim, step: Dim, open_start: bool, open_stop: bool
) -> AxisRange:
    if step == 1 and open_stop and (open_start or start == 0):
        return AxisRange(0, 1, size, True)
    if size is None or step is None:
        return AxisRange(None, step, None)
    if (start is None and not open_start) or (stop is None and not open_stop):
        return AxisRange(None, step, None)
    taken = range(size)[None if open_start else start : None if open_stop else stop : step]
    return AxisRange(taken.start, step, len(taken), taken == range(size))
