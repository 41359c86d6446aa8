"""Gathering and scattering by index, for the ops on tensors and those on variables."""

from __future__ import annotations

import math
from collections import defaultdict

from graphrt import ops
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule
from graphrt.ir.dtypes import int32
from graphrt.ir.shape import UNKNOWN, Shape, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.common import blank, check_indices


def gathered_shape(params: Shape, indices: Shape, axis: int | None, batch_dims: int = 0) -> Shape:
    params.with_rank_at_least(1, "params")
    if params.rank is None or indices.rank is None:
        return UNKNOWN
    if abs(batch_dims) > indices.rank:
        raise InvalidArgumentError(
            f"batch_dims is {batch_dims}, but the indices have rank {indices.rank}.",
            "count only axes that params and indices share.",
        )
    batch_dims += indices.rank if batch_dims < 0 else 0
    if axis is None:
        return Shape.of_rank(params.rank - 1 + indices.rank - batch_dims)
    axis = normalize_axis(axis, params.rank)
    if axis < batch_dims:
        raise InvalidArgumentError(
            f"axis {axis} is one of the {batch_dims} batch axes.", "gather along a later axis."
        )
    batch = params[:batch_dims].merge(indices[:batch_dims], "batch shapes of params and indices")
    return batch + params[batch_dims:axis] + indices[batch_dims:] + params[axis + 1 :]


def gather(xp: ArrayModule, params: Array, indices: Array, axis: int, batch_dims: int = 0) -> Array:
    axis %= params.ndim
    batch_dims += indices.ndim if batch_dims < 0 else 0
    before, size, after = params.shape[:axis], params.shape[axis], params.shape[axis + 1 :]
    shape = before + indices.shape[batch_dims:] + after
    if 0 in shape:
        return blank(xp, shape, params.dtype)
    check_indices(xp, indices, size)
    if not batch_dims:
        return xp.take(params, indices.reshape(-1), axis).reshape(shape)
    batch = math.prod(before[:batch_dims])
    blocks = params.reshape(batch, -1, size, math.prod(after))
    picked = blocks[xp.arange(batch)[:, None], :, indices.reshape(batch, -1)]
    return picked.swapaxes(1, 2).reshape(shape)


def gathered_nd_shape(params: Shape, indices: Shape) -> Shape:
    depth = indices.with_rank_at_least(1, "indices")[-1]
    if depth is None:
        return UNKNOWN
    return indices[:-1] + params.with_rank_at_least(max(depth, 1), "the indexed tensor")[depth:]


def gather_nd(xp: ArrayModule, params: Array, indices: Array, policy: str = "") -> Array:
    depth = indices.shape[-1]
    shape = indices.shape[:-1] + params.shape[depth:]
    rows, inside = flat_rows(xp, indices, params.shape[:depth], policy)
    slices = params.reshape(math.prod(params.shape[:depth]), math.prod(params.shape[depth:]))
    if inside is None:
        return slices[rows].reshape(shape)
    result = blank(xp, (len(rows), slices.shape[1]), params.dtype)
    result[inside] = slices[rows[inside]]
    return result.reshape(shape)


def flat_rows(
    xp: ArrayModule, indices: Array, dims: tuple[int, ...], policy: str = ""
) -> tuple[Array, Array | None]:
    """The row-major position in `dims` of each coordinate along the last axis of `indices`.

    Coordinates outside `dims` are refused. With the policy "IGNORE" they are let through, and the
    second result says which are inside; it is None if all are.
    """
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise InvalidArgumentError(
            f"bad_indices_policy is {policy!r}.", 'use "DEFAULT", "ERROR" or "IGNORE".'
        )
    if math.prod(filter(None, dims)) >= 2**63:
        raise InvalidArgumentError(
            f"the shape {list(dims)} has more elements than an int64 counts.", "use smaller sizes."
        )
    coordinates = indices.reshape(math.prod(indices.shape[:-1]), len(dims))
    coordinates = coordinates.astype(xp.int64, copy=False)
    inside = ((coordinates >= 0) & (coordinates < xp.asarray(dims, xp.int64))).all(1)
    strides = xp.asarray([math.prod(dims[axis + 1 :]) for axis in range(len(dims))], xp.int64)
    rows = (coordinates * strides).sum(1)
    if inside.all():
        return rows, None
    if policy == "IGNORE":
        return rows, inside
    first = int(inside.argmin())
    raise InvalidArgumentError(
        f"index number {first} is {coordinates[first].tolist()}, which is outside {list(dims)}.",
        "keep each coordinate at 0 or more, and below the size of its axis.",
    )


def check_nd_updates(target: Shape, indices: Shape, updates: Shape) -> None:
    """Check that there is one element or slice of `updates` for each coordinate."""
    target.with_rank_at_least(1, "the updated tensor")
    updates.with_rank_at_least(1, "updates")
    if indices.rank == 1:
        if indices[0] not in (0, 1, None):
            raise InvalidArgumentError(
                f"indices has the shape {indices}.", "give it one row for each coordinate."
            )
        indices += (1,)
    updates.merge(gathered_nd_shape(target, indices), "shapes of updates and of what they update")


def scatter_nd(
    xp: ArrayModule,
    target: Array,
    indices: Array,
    updates: Array,
    how: str,
    policy: str,
    *,
    copy: bool = True,
) -> Array:
    """`target`, or a copy, with `updates` combined into it at the coordinates in `indices`."""
    indices = indices[:, None] if indices.ndim == 1 else indices
    indexed, rest = target.shape[: indices.shape[-1]], target.shape[indices.shape[-1] :]
    rows, inside = flat_rows(xp, indices, indexed, policy)
    updates = updates.reshape(len(rows), *rest)
    if inside is not None:
        rows, updates = rows[inside], updates[inside]
    result = (target.copy() if copy else target).reshape(math.prod(indexed), *rest)
    combine_rows(xp, result, rows, updates, how)
    return result.reshape(target.shape)


def combine_rows(
    xp: ArrayModule, target: Array, rows: Array, updates: Array, how: str, *, skip_nan: bool = True
) -> None:
    """Combine each update, in order, into its row of `target`.

    `how` is "assign", "join" for strings, or a ufunc. With `skip_nan`, an update of NaN changes no
    maximum or minimum.
    """
    if target.ndim > 2:  # `ufunc.at` crashes on many axes
        assert target.flags.c_contiguous
        width = math.prod(target.shape[1:])
        target, updates = target.reshape(len(target), width), updates.reshape(len(rows), width)
    if how == "assign":
        target[rows] = updates
    elif how == "join":
        _join_rows(target, rows, updates)
    elif target.dtype.kind == "O" or (target.dtype.kind == "b" and how == "subtract"):
        raise UnimplementedError(f"it cannot {how} values of this dtype.", "give it numbers.")
    elif how in ("maximum", "minimum") and skip_nan:
        was_nan = target != target
        (xp.fmax if how == "maximum" else xp.fmin).at(target, rows, updates)
        if was_nan.any():
            target[was_nan] = xp.nan
    elif how == "divide" and target.dtype.kind in "iu":
        # Quotients round towards zero, so magnitudes and signs are worked out apart.
        unsigned = f"u{target.itemsize}"
        magnitudes, signs = xp.abs(target).view(unsigned), xp.sign(target)
        xp.floor_divide.at(magnitudes, rows, xp.asarray(xp.abs(updates)).view(unsigned))
        xp.multiply.at(signs, rows, xp.sign(updates))
        target[...] = magnitudes.view(target.dtype) * signs
    else:
        getattr(xp, how).at(target, rows, updates)


def _join_rows(target: Array, rows: Array, updates: Array) -> None:
    from graphrt.kernels.text.strings import (
        text_size,  # only now, since most models have no strings
    )
    from graphrt.ops.text.string_arrays import check_text

    check_text(text_size(updates))
    if target.ndim == 1:
        target, updates = target[:, None], updates[:, None]
    parts = defaultdict(list)
    for row, update in zip(rows.tolist(), updates.tolist(), strict=True):
        parts[row].append(update)
    for row, listed in parts.items():
        target[row] = list(map(b"".join, zip(target[row], *listed, strict=True)))


# The suffix of each scatter op's name, and how it combines an update with what is there.
COMBINERS = {
    "Update": "assign",
    "Add": "add",
    "Sub": "subtract",
    "Min": "minimum",
    "Max": "maximum",
}


def gather_nd_gradient(grad: Value, sizes: Value, indices: Value, policy: str = "") -> Value:
    if indices.shape.rank in (None, 1):  # a vector is one coordinate here, but not to ScatterNd
        indices, grad = ops.ExpandDims(indices, 0), ops.ExpandDims(grad, 0)
    return ops.ScatterNd(indices, grad, sizes, policy)


def gather_gradient(
    grad: Value, sizes: Value, indices: Value, axis: Value, batch_dims: int
) -> Value:
    """The gradient of a gather from a tensor of shape `sizes`; sparse along the first axis."""
    if indices.dtype.itemsize < 4:
        indices = Call.cast(indices, int32)
    if isinstance(axis, int) and axis == 0 and batch_dims == 0:
        if indices.shape.rank != 1:
            grad = ops.Reshape(grad, ops.ConcatV2([[ops.Size(indices)], sizes[1:]], 0))
            indices = ops.Reshape(indices, [-1])
        return Call.slices(grad, indices, sizes)
    # Number the slices, and gather the numbers to see where each part of `grad` came from.
    axis = axis if isinstance(axis, int) and axis >= 0 else axis % ops.Size(sizes)
    outer = ops.Identity(sizes)[: axis + 1]
    count = ops.Prod(outer, 0)
    places = ops.GatherV2(ops.Reshape(ops.Range(0, count, 1), outer), indices, axis, batch_dims)
    return ops.Reshape(ops.UnsortedSegmentSum(grad, places, count), sizes)
