"""Slices, splits, pads and rolls, as ways of reading their input that need no copy of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.shape import Dim
from graphrt.lowering.primitives import MAX_RANK, View, ViewAxis

_MOST_PARTS = 256  # of a split, since finding each part's start walks over those before it

_Range = tuple[int, int, int] | None  # start, step and length; None takes the whole axis


_UNIT = ViewAxis(-1, 1, 0, 0, 1)


def whole(tensor: Tensor) -> View | None:
    dims = tensor.shape.dims
    if dims is None or len(dims) > MAX_RANK:
        return None
    axes = tuple(ViewAxis(axis, size, 1, 0, size) for axis, size in enumerate(dims))
    return View(dims, (0,) * len(dims), axes)


def viewed(op: Operation) -> Tensor:
    """The input that a view takes its elements from."""
    return op.inputs[op.traits.viewed_input]


def view_of(tensor: Tensor, inner: View | None) -> View | None:
    """The view of an output of such a node, from that of its input; None if it has none."""
    op, dims = tensor.op, tensor.shape.dims
    settings = [other.known.constant for other in op.inputs if other is not viewed(op)]
    if inner is None or inner.wraps or dims is None or len(dims) > MAX_RANK:
        return None
    if len(settings) != len(op.inputs) - 1 or any(value is None for value in settings):
        return None
    if "num_split" in op.attrs and len(op.outputs) > _MOST_PARTS:
        return None
    if op.traits.view_operation == "roll":
        return _roll(inner, op) if inner == whole(viewed(op)) else None
    if op.traits.view_operation == "pad":
        return _pad(inner, op)
    if op.traits.view_operation == "reshape":
        is_sure = op.type == "ExpandDims" or viewed(op).shape.is_fully_defined()
        return _add_or_drop_units(inner, dims) if is_sure else None
    ranges = _ranges(tensor)
    return None if ranges is None else _add_or_drop_units(_slice(inner, ranges), dims)


def element_of(view: View, axis: int, index: int, keeps_axis: bool) -> View:
    """Its part at `index` of a negative `axis`, along which it may be broadcast. Not if padded."""
    position = len(view.axes) + axis
    ranges: list[_Range] = [None] * len(view.axes)
    ranges[position] = (0 if view.axes[position].size == 1 else index, 1, 1)
    part = _slice(view, ranges)
    others = part.axes[:position] + part.axes[position + 1 :]
    return part if keeps_axis else part._replace(axes=others)


def _ranges(tensor: Tensor) -> list[_Range] | None:
    op, sizes = tensor.op, viewed(tensor.op).shape.as_list()
    spans: list[tuple[Dim, Dim, Dim] | None]
    if op.type == "StridedSlice":
        slicing = op.declared.resolve(viewed(op).shape, *(t.known for t in op.inputs[1:]))  # type: ignore[attr-defined]
        spans = [None if axis.is_whole else axis[:3] for axis in slicing.ranges]
    elif op.type == "Slice":
        blocks = zip(_ints(op.inputs[1]), _ints(op.inputs[2]), tensor.shape, strict=True)
        spans = [None if (at, asked) == (0, -1) else (at, 1, size) for at, asked, size in blocks]
    elif op.type == "ReverseV2":
        flipped = {axis % len(sizes) for axis in _ints(op.inputs[1])}
        spans = [((n or 0) - 1, -1, n) if at in flipped else None for at, n in enumerate(sizes)]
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


def _slice(view: View, ranges: Sequence[_Range]) -> View:
    origin, axes = list(view.origin), list(view.axes)
    for position, (axis, taken) in enumerate(zip(view.axes, ranges, strict=True)):
        if taken is None:
            continue
        assert axis.high is not None
        start, step, length = taken
        step = step if length > 1 else 1
        if axis.source >= 0:
            origin[axis.source] += start * axis.step
        edges = (axis.low, axis.high) if step > 0 else (axis.high - 1, axis.low - 1)
        low, high = (min(max(-((start - edge) // step), 0), length) for edge in edges)
        axes[position] = ViewAxis(axis.source, length, axis.step * step, low, high)
    return view._replace(origin=tuple(origin), axes=tuple(axes))


def _add_or_drop_units(view: View, dims: Sequence[Dim]) -> View | None:
    kept = [axis for axis in view.axes if (axis.size, axis.low, axis.high) != (1, 0, 1)]
    if [axis.size for axis in kept] != [size for size in dims if size != 1]:
        return None
    waiting = iter(kept)
    return view._replace(axes=tuple(_UNIT if size == 1 else next(waiting) for size in dims))


def _pad(view: View, op: Operation) -> View | None:
    dtype = op.outputs[0].dtype
    fill = np.asarray(op.inputs[2].known.constant).tobytes() if op.inputs[2:] else None
    fill = fill or bytes(dtype.itemsize)
    amounts = _ints(op.inputs[1])
    if view.fill not in (None, fill) or len(fill) > 8 or len(amounts) != 2 * len(view.axes):
        return None
    origin, axes = list(view.origin), list(view.axes)
    for position, axis in enumerate(view.axes):
        before, after = amounts[2 * position : 2 * position + 2]
        if not (before or after):
            continue
        if axis.size is None or axis.high is None or not 0 <= before | after < 1 << 31:
            return None
        if axis.source >= 0:
            origin[axis.source] -= before * axis.step
        size = before + axis.size + after
        axes[position] = axis._replace(size=size, low=axis.low + before, high=axis.high + before)
    return View(view.source_dims, tuple(origin), tuple(axes), fill)


def _roll(inner: View, op: Operation) -> View | None:
    shifts, axes, dims = _ints(op.inputs[1]), _ints(op.inputs[2]), op.inputs[0].shape.concrete
    is_single = op.inputs[1].shape == op.inputs[2].shape and op.inputs[1].shape.dims in ((), (1,))
    if not (dims and is_single and -len(dims) <= axes[0] < len(dims)) or 0 in dims:
        return None
    position = axes[0] % len(dims)
    size = dims[position]
    shift = (shifts[0] + size // 2) % size - size // 2  # the short way round
    origin, moved = list(inner.origin), list(inner.axes)
    origin[position] = -shift
    moved[position] = ViewAxis(position, size, 1, max(shift, 0), min(size + shift, size))
    return View(dims, tuple(origin), tuple(moved), wraps=shift != 0)
