"""Slices, splits, pads and rolls, as ways of reading their input that need no copy of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.op_types import RESHAPE
from graphrt.ir.shape import Dim

MAX_RANK = 8  # of a tensor that kernels can read
_SLICES = frozenset({"Slice", "StridedSlice", "Split", "SplitV", "Unpack"})
_PADS = frozenset({"Pad", "PadV2"})
VIEWS = _SLICES | _PADS | {*RESHAPE, "Roll"}
_MOST_PARTS = 256  # of a split, since finding each part's start walks over those before it

_Range = tuple[int, int, int] | None  # start, step and length; None takes the whole axis


class Axis(NamedTuple):
    """Runs along axis `source` by `step`. Positions below `low`, or from `high` on, are padding."""

    source: int  # -1 for an axis that was added
    size: Dim  # None for all of an axis of unknown size, as is `high`
    step: int
    low: int
    high: Dim


_UNIT = Axis(-1, 1, 0, 0, 1)


class Window(NamedTuple):
    """A view of a tensor of the shape `source_dims`, whose first element is at `origin`."""

    source_dims: tuple[Dim, ...]
    origin: tuple[int, ...]
    axes: tuple[Axis, ...]
    fill: bytes | None = None  # the element that padding holds
    wraps: bool = False  # whether padding is read from the other end of its axis instead

    @staticmethod
    def whole(tensor: Tensor) -> Window | None:
        dims = tensor.shape.dims
        if dims is None or len(dims) > MAX_RANK:
            return None
        axes = tuple(Axis(axis, size, 1, 0, size) for axis, size in enumerate(dims))
        return Window(dims, (0,) * len(dims), axes)


def viewed(op: Operation) -> Tensor:
    """The input that a node of `VIEWS` takes its elements from."""
    return op.inputs[op.type == "Split"]


def window_of(tensor: Tensor, inner: Window | None) -> Window | None:
    """The window of an output of a node of `VIEWS`, from that of its input; None if it has none."""
    op, dims = tensor.op, tensor.shape.dims
    settings = [other.known.constant for other in op.inputs if other is not viewed(op)]
    if inner is None or inner.wraps or dims is None or len(dims) > MAX_RANK:
        return None
    if len(settings) != len(op.inputs) - 1 or any(value is None for value in settings):
        return None
    if op.type in ("Split", "SplitV") and len(op.outputs) > _MOST_PARTS:
        return None
    if op.type == "Roll":
        return _roll(inner, op) if inner == Window.whole(viewed(op)) else None
    if op.type in _PADS:
        return _pad(inner, op)
    if op.type in RESHAPE:
        is_sure = op.type == "ExpandDims" or viewed(op).shape.is_fully_defined()
        return _add_or_drop_units(inner, dims) if is_sure else None
    ranges = _ranges(tensor)
    return None if ranges is None else _add_or_drop_units(_slice(inner, ranges), dims)


def _ranges(tensor: Tensor) -> list[_Range] | None:
    op, sizes = tensor.op, viewed(tensor.op).shape.as_list()
    spans: list[tuple[Dim, Dim, Dim] | None]
    if op.type == "StridedSlice":
        slicing = op.declared.resolve(viewed(op).shape, *(t.known for t in op.inputs[1:]))  # type: ignore[attr-defined]
        spans = [None if axis.is_whole else axis[:3] for axis in slicing.ranges]
    elif op.type == "Slice":
        blocks = zip(_ints(op.inputs[1]), _ints(op.inputs[2]), tensor.shape, strict=True)
        spans = [None if (at, asked) == (0, -1) else (at, 1, size) for at, asked, size in blocks]
    else:
        spans = [None] * len(sizes)
        if op.type == "Unpack":
            spans[op.attrs["axis"]] = tensor.index, 1, 1
        else:
            (axis,) = _ints(op.inputs[0 if op.type == "Split" else 2])
            before = sum(earlier.shape[axis] or 0 for earlier in op.outputs[: tensor.index])
            spans[axis] = before, 1, tensor.shape[axis]
    for span, size in zip(spans, sizes, strict=True):
        if span is not None and None in (*span, size):
            return None
    return spans  # type: ignore[return-value]


def _ints(tensor: Tensor) -> list[int]:
    return np.asarray(tensor.known.constant).reshape(-1).tolist()


def _slice(window: Window, ranges: Sequence[_Range]) -> Window:
    origin, axes = list(window.origin), list(window.axes)
    for position, (axis, taken) in enumerate(zip(window.axes, ranges, strict=True)):
        if taken is None:
            continue
        assert axis.high is not None
        start, step, length = taken
        step = step if length > 1 else 1
        if axis.source >= 0:
            origin[axis.source] += start * axis.step
        edges = (axis.low, axis.high) if step > 0 else (axis.high - 1, axis.low - 1)
        low, high = (min(max(-((start - edge) // step), 0), length) for edge in edges)
        axes[position] = Axis(axis.source, length, axis.step * step, low, high)
    return window._replace(origin=tuple(origin), axes=tuple(axes))


def _add_or_drop_units(window: Window, dims: Sequence[Dim]) -> Window | None:
    kept = [axis for axis in window.axes if (axis.size, axis.low, axis.high) != (1, 0, 1)]
    if [axis.size for axis in kept] != [size for size in dims if size != 1]:
        return None
    waiting = iter(kept)
    return window._replace(axes=tuple(_UNIT if size == 1 else next(waiting) for size in dims))


def _pad(window: Window, op: Operation) -> Window | None:
    dtype = op.outputs[0].dtype
    fill = np.asarray(op.inputs[2].known.constant).tobytes() if op.type == "PadV2" else None
    fill = fill or bytes(dtype.itemsize)
    amounts = _ints(op.inputs[1])
    if window.fill not in (None, fill) or len(amounts) != 2 * len(window.axes):
        return None
    origin, axes = list(window.origin), list(window.axes)
    for position, axis in enumerate(window.axes):
        before, after = amounts[2 * position : 2 * position + 2]
        if not (before or after):
            continue
        if axis.size is None or axis.high is None or not 0 <= before | after < 1 << 31:
            return None
        if axis.source >= 0:
            origin[axis.source] -= before * axis.step
        size = before + axis.size + after
        axes[position] = axis._replace(size=size, low=axis.low + before, high=axis.high + before)
    return Window(window.source_dims, tuple(origin), tuple(axes), fill)


def _roll(whole: Window, op: Operation) -> Window | None:
    shifts, axes, dims = _ints(op.inputs[1]), _ints(op.inputs[2]), op.inputs[0].shape.concrete
    is_single = op.inputs[1].shape == op.inputs[2].shape and op.inputs[1].shape.dims in ((), (1,))
    if not (dims and is_single and -len(dims) <= axes[0] < len(dims)) or 0 in dims:
        return None
    position = axes[0] % len(dims)
    size = dims[position]
    shift = (shifts[0] + size // 2) % size - size // 2  # the short way round
    origin, moved = list(whole.origin), list(whole.axes)
    origin[position] = -shift
    moved[position] = Axis(position, size, 1, max(shift, 0), min(size + shift, size))
    return Window(dims, tuple(origin), tuple(moved), wraps=shift != 0)
