"""Reductions by any function, along axes or over windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.builder.branches import cond
from graphrt.builder.loops import while_loop
from graphrt.ir import dtypes
from graphrt.ir.decomposing import NeedsMore, rank_of
from graphrt.ir.dispatch import call
from graphrt.ir.graph import Tensor
from graphrt.ops.xla import _indexing as indexing
from graphrt.ops.xla._computations import Computation, Traced
from graphrt.ops.xla._scalars import compare
from graphrt.ops.xla._shapes import (
    Size,
    broadcast,
    cast,
    constant,
    iota,
    is_int,
    is_iota,
    larger,
    only_value,
    reshaped,
    sizes_of,
    transposed,
    vector,
)

_REDUCTIONS = {
    "add": "Sum",
    "multiply": "Prod",
    "max": "Max",
    "min": "Min",
    "or": "Any",
    "and": "All",
}
_SCANS = {"add": "Cumsum", "multiply": "Cumprod"}


def _is_identity(start: Tensor, operation: str) -> bool:
    value, dtype = only_value(start), start.dtype
    if operation in ("max", "min"):
        bounds = np.iinfo(dtype.numpy) if dtype.is_integer else None
        lowest, highest = (bounds.min, bounds.max) if bounds else (-np.inf, np.inf)
        return bool(value == (lowest if operation == "max" else highest))
    return bool(value == (operation in ("multiply", "and")))


def reduce(
    xs: Sequence[Tensor], starts: Sequence[Tensor], axes: Sequence[int], combine: Computation
) -> list[Tensor]:
    xs, axes = [cast(x, start.dtype) for x, start in zip(xs, starts, strict=True)], sorted(axes)
    traced = Traced(combine, [start.dtype for start in starts] * 2)
    if (operation := traced.operation) in _REDUCTIONS:
        found = call(_REDUCTIONS[operation], xs[0], vector(axes))
        return [found] if _is_identity(starts[0], operation) else combine([starts[0], found])
    if len(xs) == 2 and len(axes) == 1 and is_iota(xs[1], axes[0]) and xs[0].shape[axes[0]] != 0:
        for direction, extreme in (("GT", "max"), ("LT", "min")):
            if traced.equals(_choosing(direction)) and _is_identity(starts[0], extreme):
                return _extreme_and_place(xs[0], axes[0], _REDUCTIONS[extreme], xs[1])
    sizes = sizes_of(xs[0])
    others = [axis for axis in range(len(sizes)) if axis not in axes]
    count, shape = math.prod(sizes[axis] for axis in axes), [sizes[axis] for axis in others]
    rows = [reshaped(transposed(x, [*axes, *others]), [count, *shape]) for x in xs]
    return _by_halves(rows, [broadcast(start, [1, *shape]) for start in starts], combine)


def _choosing(direction: str) -> Computation:
    """How JAX spells argmax and argmin: NaN wins, and of equal values the first."""

    def choose(arguments: list[Tensor]) -> list[Tensor]:
        a, i, b, j = arguments
        wins = compare(a, b, direction) | compare(a, a, "NE")
        goes_first = wins | (compare(a, b, "EQ") & compare(i, j, "LT"))
        return [ops.SelectV2(wins, a, b), ops.SelectV2(goes_first, i, j)]

    return choose


def _extreme_and_place(x: Tensor, axis: int, op_type: str, places: Tensor) -> list[Tensor]:
    extreme = call(op_type, x, [axis], keep_dims=True)
    is_it = ops.Equal(x, extreme) | ops.NotEqual(x, x)
    found = ops.ArgMax(is_it, axis, output_type=dtypes.int32)
    return [ops.Squeeze(extreme, axis=[axis]), cast(found, places.dtype)]


def _by_halves(rows: list[Tensor], neutral: list[Tensor], combine: Computation) -> list[Tensor]:
    """Combines neighbours along the first axis, until one is left."""

    def halve(*current: Tensor) -> list[Tensor]:
        stop = (ops.Shape(current[0])[0] + 1) // 2 * 2
        even = [ops.ConcatV2([x, extra], 0) for x, extra in zip(current, neutral, strict=True)]
        firsts = [x[0:stop:2] for x in even]
        joined = combine([*firsts, *(x[1:stop:2] for x in even)])
        return [ops.BroadcastTo(x, ops.Shape(firsts[0])) for x in joined]

    started = [ops.ConcatV2([first, x], 0) for first, x in zip(neutral, rows, strict=True)]
    return [x[0] for x in while_loop(lambda x, *_: ops.Shape(x)[0] > 1, halve, started)]


class Window(NamedTuple):
    sizes: Sequence[Size]
    strides: Sequence[Size]
    padding: Sequence[Sequence[Size]]
    base_dilation: Sequence[Size]
    dilation: Sequence[Size]

    @property
    def axes(self) -> list[int]:
        """Those along which it does anything."""
        pairs = enumerate(zip(self.sizes, self.strides, strict=True))
        return [axis for axis, pair in pairs if not all(is_int(n, 1) for n in pair)]

    def padded(self, x: Tensor, fill: Tensor) -> Tensor:
        low, high = ([pair[side] for pair in self.padding] for side in (0, 1))
        return indexing.pad(x, fill, low, high, [step - 1 for step in self.base_dilation])

    def spread(self, x: Tensor, axis: int) -> Tensor:
        """The windows along one axis of a padded tensor, each along a new axis after that."""
        size, stride, step = self.sizes[axis], self.strides[axis], self.dilation[axis]
        count = larger((sizes_of(x)[axis] - (size - 1) * step - 1) // stride + 1, 0)
        return ops.GatherV2(x, iota(count, 0, 2) * stride + iota(size, 1, 2) * step, axis)

    def contents(self, x: Tensor, fill: Tensor) -> Tensor:
        """Each window's elements, in order along a new last axis."""
        x = ops.ExpandDims(self.padded(x, fill), -1)
        for axis in self.axes:
            x = self.spread(x, axis)
            x = transposed(x, [*(a for a in range(rank_of(x)) if a != axis + 1), axis + 1])
            *kept, before, added = sizes_of(x)
            x = reshaped(x, [*kept, before * added])
        return x


def reduce_window(
    xs: Sequence[Tensor], starts: Sequence[Tensor], window: Window, combine: Computation
) -> list[Tensor]:
    xs = [cast(x, start.dtype) for x, start in zip(xs, starts, strict=True)]
    operation = Traced(combine, [start.dtype for start in starts] * 2).operation
    is_plain = operation in _REDUCTIONS and _is_identity(starts[0], operation)
    if (is_reversed := _scan_direction(xs[0], window)) is not None:
        if is_plain and operation in _SCANS:
            return [call(_SCANS[operation], xs[0], window.axes[0], reverse=is_reversed)]
        return _by_doubling(xs, starts, window.axes[0], is_reversed, combine)
    if not is_plain:
        contents = [window.contents(x, start) for x, start in zip(xs, starts, strict=True)]
        return reduce(contents, starts, [len(window.sizes)], combine)
    (x,), (start,) = xs, starts

    def axis_by_axis() -> Tensor:
        found = window.padded(x, start)
        for axis in window.axes:
            found = call(_REDUCTIONS[str(operation)], window.spread(found, axis), [axis + 1])
        return found

    if not _is_pool(x, window, str(operation)):
        return [axis_by_axis()]
    if operation == "add":
        return [_pool("AvgPool", x, start, window) * constant(math.prod(window.sizes), x.dtype)]
    # MaxPool passes over NaN and -inf.
    is_finite = ops.IsFinite(ops.Min(x, vector(range(len(window.sizes)))))
    return [cond(is_finite, lambda: _pool("MaxPool", x, start, window), axis_by_axis)]


def _scan_direction(x: Tensor, window: Window) -> bool | None:
    """Whether it gives running totals from the end or from the start; None if neither."""
    steps = (*window.strides, *window.base_dilation, *window.dilation)
    amounts = [n for pair in window.padding for n in pair]
    if (
        len(window.axes) != 1
        or not all(is_int(n, 1) for n in steps)
        or not all(map(is_int, amounts))
    ):
        return None
    (axis,) = window.axes
    length = x.shape[axis]
    if not length or not is_int(window.sizes[axis], length) or sum(map(abs, amounts)) != length - 1:
        return None
    return {(length - 1, 0): False, (0, length - 1): True}.get(tuple(window.padding[axis]))


def _by_doubling(
    xs: list[Tensor], starts: Sequence[Tensor], axis: int, is_reversed: bool, combine: Computation
) -> list[Tensor]:
    sizes = sizes_of(xs[0])
    for power in range((sizes[axis] - 1).bit_length()):
        low = [(-1 if is_reversed else 1) * (a == axis) << power for a in range(len(sizes))]
        amounts = low, [-n for n in low], [0] * len(low)
        moved = [indexing.pad(x, start, *amounts) for x, start in zip(xs, starts, strict=True)]
        xs = [broadcast(x, sizes) for x in combine([*xs, *moved] if is_reversed else [*moved, *xs])]
    return xs


def _is_pool(x: Tensor, window: Window, operation: str) -> bool:
    rank, amounts = len(window.sizes), [n for pair in window.padding for n in pair]
    if operation not in ("add", "max") or x.dtype not in dtypes.FLOAT or not 3 <= rank <= 5:
        return False
    if not all(is_int(step, 1) for step in (*window.dilation, *window.base_dilation)):
        return False
    if not all(map(is_int, (*window.sizes, *window.strides, *amounts))):
        return False
    each = zip(x.shape, window.sizes, window.padding, strict=True)
    are_filled = all(max(pair) < k <= (k if n is None else n + sum(pair)) for n, k, pair in each)
    return are_filled and not {0, rank - 1} & set(window.axes)


def _pool(op_type: str, x: Tensor, start: Tensor, window: Window) -> Tensor:
    padding = "SAME" if op_type == "MaxPool" and _pads_as_same(x, window) else "VALID"
    x, rank = x if padding == "SAME" else window.padded(x, start), len(window.sizes)
    units = [1] * (rank == 3)
    ksize, strides = [*units, *window.sizes], [*units, *window.strides]
    x = ops.ExpandDims(x, 1) if units else x
    found = call(op_type + "3D" * (rank == 5), x, padding=padding, ksize=ksize, strides=strides)
    return ops.Squeeze(found, axis=[1]) if units else found


def _pads_as_same(x: Tensor, window: Window) -> bool:
    for size, k, stride, pair in zip(
        x.shape, window.sizes, window.strides, window.padding, strict=True
    ):
        if size is None and stride > 1:
            return False
        total = max(k - ((size or 1) - 1) % stride - 1, 0)
        if tuple(pair) != (total // 2, total - total // 2):
            return False
    return True


def select_and_scatter(
    x: Tensor,
    source: Tensor,
    start: Tensor,
    window: Window,
    keeps: Computation,
    combine: Computation,
) -> Tensor:
    if not all(map(is_int, window.sizes)):
        raise NeedsMore
    sizes = sizes_of(x)
    total = math.prod(sizes)
    values = window.contents(x, constant(0, x.dtype))
    places = window.contents(reshaped(ops.Range(0, total, 1), sizes), constant(-1, dtypes.int32))

    def consider(k: Tensor, best: Tensor, at: Tensor) -> list[Tensor]:
        value, place = (ops.GatherV2(array, k, len(sizes)) for array in (values, places))
        stays = (place < 0) | ((at >= 0) & keeps([best, value])[0])
        return [k + 1, ops.SelectV2(stays, best, value), ops.SelectV2(stays, at, place)]

    first = [1, values[..., 0], places[..., 0]]
    chosen = while_loop(lambda k, *_: k < math.prod(window.sizes), consider, first)[2]
    how = indexing.Indexing([], len(sizes), [0], [0])
    (flat,) = indexing.scatter([broadcast(start, [total])], chosen, [source], how, combine)
    return reshaped(flat, sizes)
