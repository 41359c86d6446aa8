"""Slices, padding, gathers and scatters. Indices are clamped, or their updates dropped."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt import ops
from graphrt.builder.loops import while_loop
from graphrt.ir import dtypes
from graphrt.ir.decomposing import rank_of
from graphrt.ir.dispatch import call
from graphrt.ir.graph import Tensor
from graphrt.ops.xla._computations import SECOND, Computation, Traced
from graphrt.ops.xla._shapes import (
    Size,
    are_same,
    arranged,
    broadcast,
    cast,
    iota,
    is_int,
    larger,
    only_value,
    reshaped,
    sizes_of,
    vector,
    with_units,
)

_SCATTERS = {
    SECOND: "TensorScatterUpdate",
    "add": "TensorScatterAdd",
    "max": "TensorScatterMax",
    "min": "TensorScatterMin",
}


class Indexing(NamedTuple):
    """How a gather's result or a scatter's updates lie. The rest are axes of the operand."""

    window_axes: Sequence[int]  # of those, along which a slice runs
    vector_axis: int  # of the indices, along which each one's coordinates lie
    indexed: Sequence[int]  # for each coordinate
    collapsed: Sequence[int]  # have no window axis
    batching: Sequence[int] = ()  # have none either, and go along `index_batching` of the indices
    index_batching: Sequence[int] = ()


def _as_index(x: Tensor) -> Tensor:
    if x.dtype is dtypes.uint64:
        x = ops.Minimum(x, np.uint64(1 << 62))
    return cast(
        x, dtypes.int32 if x.dtype.itemsize < 4 or x.dtype is dtypes.int32 else dtypes.int64
    )


def _clamped(index: Tensor, most: Any) -> Tensor:
    """As int32."""
    index = _as_index(index)
    most = most if isinstance(most, int | np.ndarray) else cast(most, index.dtype)
    most = most.astype(index.dtype.numpy) if isinstance(most, np.ndarray) else most
    return cast(ops.Maximum(ops.Minimum(index, most), 0), dtypes.int32)


def dynamic_slice(x: Tensor, starts: Tensor, sizes: Any) -> Tensor:
    return ops.Slice(x, _clamped(starts, ops.Shape(x) - sizes), sizes)


def dynamic_update_slice(x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    if x.shape.rank == 0:
        return update
    sizes = ops.Shape(update)
    begin = _clamped(starts, ops.Shape(x) - sizes)
    return ops.TensorStridedSliceUpdate(x, begin, begin + sizes, ops.OnesLike(sizes), update)


def sliced(
    x: Tensor, starts: Sequence[Size], stops: Sequence[Size], steps: Sequence[Size]
) -> Tensor:
    ranges = list(zip(starts, stops, steps, x.shape, strict=True))
    whole = sum(
        1 << axis
        for axis, (start, stop, _, size) in enumerate(ranges)
        if is_int(start, 0) and size is not None and is_int(stop, size)
    )
    if whole == (1 << len(ranges)) - 1 and all(is_int(step, 1) for step in steps):
        return x
    begin, end, strides = map(vector, (starts, stops, steps))
    return ops.StridedSlice(x, begin, end, strides, begin_mask=whole, end_mask=whole)


def pad(
    x: Tensor, fill: Tensor, low: Sequence[Size], high: Sequence[Size], interior: Sequence[Size]
) -> Tensor:
    """Negative amounts cut."""
    high = list(high)
    for axis, gap in enumerate(interior):
        if not is_int(gap, 0):
            sizes, x = sizes_of(x), ops.ExpandDims(x, axis + 1)
            after = [gap if a == axis + 1 else 0 for a in range(len(sizes) + 1)]
            x = _padded(x, fill, [0] * len(after), after)
            high[axis] = high[axis] + gap * larger(-sizes[axis], -1)
            x = reshaped(x, [*sizes[:axis], sizes[axis] * (gap + 1), *sizes[axis + 1 :]])
    x = _padded(x, fill, [larger(n, 0) for n in low], [larger(n, 0) for n in high])
    if all(is_int(n) and n >= 0 for n in (*low, *high)):
        return x
    stops = [size - larger(-n, 0) for size, n in zip(sizes_of(x), high, strict=True)]
    return sliced(x, [larger(-n, 0) for n in low], stops, [1] * len(stops))


def _padded(x: Tensor, fill: Tensor, low: Sequence[Size], high: Sequence[Size]) -> Tensor:
    amounts = [n for pair in zip(low, high, strict=True) for n in pair]
    if all(is_int(n, 0) for n in amounts):
        return x
    pairs = vector(amounts)
    pairs = pairs.reshape(-1, 2) if isinstance(pairs, np.ndarray) else ops.Reshape(pairs, [-1, 2])
    is_zero = (value := only_value(fill)) is not None and not any(value.tobytes())
    return ops.Pad(x, pairs) if is_zero else ops.PadV2(x, pairs, fill)


def _starts(indices: Tensor, how: Indexing) -> tuple[dict[int, Tensor], list[Size]]:
    """Where the slices start along each axis that is indexed; and the shape of their batch."""
    rank, at = rank_of(indices), how.vector_axis
    if at == rank:
        coordinates = [indices]
    elif len(how.indexed) == 1:
        is_added = indices.op.type == "ExpandDims" and only_value(indices.op.inputs[1]) == at
        coordinates = [indices.op.inputs[0] if is_added else ops.Squeeze(indices, axis=[at])]
    else:
        coordinates = ops.Unpack(indices, num=len(how.indexed), axis=at) if how.indexed else []
    batch = [size for axis, size in enumerate(sizes_of(indices)) if axis != at]
    return dict(zip(how.indexed, coordinates, strict=True)), batch


def _positions(
    starts: dict[int, Tensor],
    batch: list[Size],
    axes: Sequence[int],
    sizes: Sequence[Size],
    how: Indexing,
) -> tuple[list[Tensor], list[int]]:
    """The index along each of `axes`, over the batch and then their windows; and those windows."""
    windows = [axis for axis in axes if axis not in (*how.collapsed, *how.batching)]
    rank, positions = len(batch) + len(windows), []
    for axis in axes:
        terms = [with_units(starts[axis], range(len(batch), rank))] if axis in starts else []
        if axis in how.batching:
            along = how.index_batching[how.batching.index(axis)]
            along -= along > how.vector_axis
            terms.append(iota(batch[along], along, rank))
        elif axis in windows and not (terms and is_int(sizes[axis], 1)):
            terms.append(iota(sizes[axis], len(batch) + windows.index(axis), rank))
        positions.append(
            functools.reduce(
                operator.add,
                terms
                or [iota(1, 0, rank) if rank else ops.Const(value=np.int32(0), dtype=dtypes.int32)],
            )
        )
    return positions, windows


def _stacked(positions: Sequence[Tensor], shape: Sequence[Size]) -> Tensor:
    if not positions:
        return ops.Fill(vector([*shape, 0]), 0)
    return ops.Pack([broadcast(position, shape) for position in positions], axis=len(shape))


def _layout(rank: int, batch_rank: int, how: Indexing) -> list[Any]:
    """Labels for the axes of a result or of updates: an operand's axis, or ("batch", n)."""
    kept = (axis for axis in range(rank) if axis not in (*how.collapsed, *how.batching))
    batch = (("batch", n) for n in range(batch_rank))
    count = batch_rank + len(how.window_axes)
    return [next(kept if axis in how.window_axes else batch) for axis in range(count)]


def gather(x: Tensor, indices: Tensor, sizes: Sequence[Size], how: Indexing) -> Tensor:
    dims, (starts, batch) = sizes_of(x), _starts(indices, how)
    starts = {axis: _clamped(start, dims[axis] - sizes[axis]) for axis, start in starts.items()}
    chosen = sorted([*starts, *how.batching])
    axes = chosen if len(chosen) <= 1 else list(range(chosen[-1] + 1))
    others = [axis for axis in range(len(dims)) if axis not in axes]
    stops = [sizes[axis] if axis in others else dims[axis] for axis in range(len(dims))]
    if not all(map(are_same, stops, dims)):
        x = sliced(x, [0] * len(dims), stops, [1] * len(dims))
    positions, windows = _positions(starts, batch, axes, sizes, how)
    labels: list[Any] = [*(("batch", n) for n in range(len(batch))), *windows]
    shape = [*batch, *(sizes[axis] for axis in windows)]
    if len(axes) == 1:
        found = ops.GatherV2(x, positions[0] if starts else broadcast(positions[0], shape), axes[0])
        labels = [*others[: axes[0]], *labels, *others[axes[0] :]]
    else:
        found, labels = ops.GatherNd(x, _stacked(positions, shape)), [*labels, *others]
    if units := [at for at, label in enumerate(labels) if label in how.collapsed]:
        found = ops.Squeeze(found, axis=units)
    labels = [label for label in labels if label not in how.collapsed]
    return arranged(found, labels, _layout(len(dims), len(batch), how))


def scatter(
    xs: Sequence[Tensor],
    indices: Tensor,
    updates: Sequence[Tensor],
    how: Indexing,
    combine: Computation,
) -> list[Tensor]:
    dims, (starts, batch) = sizes_of(xs[0]), _starts(indices, how)
    layout = _layout(len(dims), len(batch), how)
    extents = dict(zip(layout, sizes_of(updates[0]), strict=True))
    sizes = [extents.get(axis, 1) for axis in range(len(dims))]
    is_whole = [
        a in extents and a not in starts and are_same(sizes[a], dims[a]) for a in range(len(dims))
    ]
    count = max((axis + 1 for axis, whole in enumerate(is_whole) if not whole), default=0)
    if not count:  # each update is all of the operand, which an axis in front lets indices name
        shifted = how._replace(collapsed=[0], indexed=[0], vector_axis=len(batch))
        results = scatter(
            [x[None] for x in xs], ops.Fill(vector(batch), 0), updates, shifted, combine
        )
        return [result[0] for result in results]
    clamped = {axis: _clamped(start, dims[axis] - sizes[axis]) for axis, start in starts.items()}
    positions, windows = _positions(clamped, batch, range(count), sizes, how)
    shape = [*batch, *(sizes[axis] for axis in windows)]
    order = [*(("batch", n) for n in range(len(batch))), *windows, *range(count, len(dims))]
    total = math.prod(shape)
    rows = [reshaped(arranged(u, layout, order), [total, *dims[count:]]) for u in updates]
    places = reshaped(_stacked(positions, shape), [total, count])
    if starts:
        wide = {axis: _as_index(start) for axis, start in starts.items()}
        fits = (ops.Equal(cast(clamped[axis], start.dtype), start) for axis, start in wide.items())
        is_inside = with_units(functools.reduce(operator.and_, fits), range(len(batch), len(shape)))
        kept = ops.Where(reshaped(broadcast(is_inside, shape), [total]))[:, 0]
        places, *rows = (ops.GatherV2(array, kept, 0) for array in (places, *rows))
    operation = Traced(combine, [x.dtype for x in (*xs, *updates)]).operation
    if operation in _SCATTERS:
        return [call(_SCATTERS[operation], xs[0], places, rows[0])]

    def update_one(step: Tensor, *current: Tensor) -> list[Tensor]:
        place = places[step][None]
        old = [ops.GatherNd(x, place) for x in current]
        new = combine([*old, *(row[step][None] for row in rows)])
        spread = [ops.BroadcastTo(value, ops.Shape(old[0])) for value in new]
        return [
            step + 1,
            *(ops.TensorScatterUpdate(x, place, v) for x, v in zip(current, spread, strict=True)),
        ]

    steps = ops.Shape(places)[0]
    return list(while_loop(lambda step, *_: step < steps, update_one, [0, *xs])[1:])
