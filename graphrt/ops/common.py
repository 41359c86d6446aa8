"""What the array ops share: reading small integer inputs, checking indices, making blanks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape, normalize_axis
from graphrt.ir.values import Array

COMPARABLE = (*dtypes.NUMERIC, *dtypes.QUANTIZED, dtypes.bool_, dtypes.string)
UP_TO_FLOAT32 = (*dtypes.HALF, dtypes.float32)
INDEX_TYPE = one_of(dtypes.INDEX)
INDEX_TYPE_32 = one_of(dtypes.INDEX, default=dtypes.int32)
INDEX_TYPE_64 = one_of(dtypes.INDEX, default=dtypes.int64)

# Integer vectors up to this length may spell shapes, so rules follow their elements.
_LONGEST_FOLLOWED = 64


def single_int(known: Known, what: str) -> int | None:
    """The value of an input that holds one integer; old graphs wrap it in a vector."""
    if known.shape.size not in (1, None):
        raise InvalidArgumentError(
            f"{what} must be one number, but its shape is {known.shape}.", "give a scalar."
        )
    return None if known.constant is None else (known.ints() or [None])[0]


def check_at_least(least: float, value: float | None, what: str) -> None:
    if value is not None and not value >= least:
        raise InvalidArgumentError(f"{what} is {value}.", f"make it {least} or more.")


def count_of(known: Known, what: str, least: int = 0) -> int | None:
    """The value of an integer scalar, which may not be below `least`."""
    count = known.as_int(what)
    check_at_least(least, count, what)
    return count


def held(handle: Known) -> Shape:
    """What is known of the shape of a variable's value, or of a list's elements."""
    return handle.item.shape if handle.item else UNKNOWN


def distinct_axes(listed: Sequence[Dim], rank: int) -> tuple[int, ...]:
    """Those of the listed axes that are known, counted from the front."""
    axes = tuple(normalize_axis(axis, rank) for axis in listed if axis is not None)
    if len(set(axes)) < len(axes):
        raise InvalidArgumentError(
            f"the axes {list(listed)} name one axis twice.", "list each once."
        )
    return axes


def reduced_shape(shape: Shape, axes: Sequence[int], keep_dims: bool) -> Shape:
    """`shape` without `axes`, which are counted from the front, or with 1 in their place."""
    if keep_dims:
        return Shape(1 if axis in axes else dim for axis, dim in enumerate(shape))
    return Shape(dim for axis, dim in enumerate(shape) if axis not in axes)


def int_vector(known: Known, what: str) -> list[Dim] | None:
    known.shape.with_rank(1, what)
    return known.ints()


def int_pairs(known: Known, rows: int | None, what: str) -> list[tuple[Dim, Dim]] | None:
    """The (before, after) rows of a table of paddings or crops, none of them negative."""
    table = known.shape.merge(Shape((rows, 2)), f"shape of {what} and [axes, 2]")
    flat = (known if known.constant is not None else Known(known.dtype, table)).ints()
    if flat is None:
        return None
    if any(amount is not None and amount < 0 for amount in flat):
        raise InvalidArgumentError(f"{what} has a negative entry: {flat}.", "use 0 or more.")
    return list(zip(flat[::2], flat[1::2], strict=True))


def fully_known(values: Sequence[Dim] | None) -> list[int] | None:
    return None if values is None or None in values else list(values)  # type: ignore[arg-type]


def followed_ints(known: Known) -> list[Dim] | None:
    """The elements of a short integer scalar or vector; None for any other tensor."""
    dims = known.shape.dims
    if known.dtype not in dtypes.INDEX or dims is None or len(dims) > 1:
        return None
    if dims and (dims[0] is None or dims[0] > _LONGEST_FOLLOWED):
        return None
    return known.ints()


def with_ints(dtype: DType, shape: Shape, elements: Sequence[Dim] | None) -> Known | Shape:
    """A result of this shape, with its elements too if it is a scalar or vector of them."""
    if elements is None or shape.rank not in (0, 1):
        return shape
    if shape.size not in (None, len(elements)):
        return shape
    return Known.of_ints(dtype, elements, scalar=shape.rank == 0)


def sum_dims(*dims: Dim) -> Dim:
    return None if None in dims else sum(dims)  # type: ignore[arg-type]


def divide_evenly(size: Dim, parts: Dim, what: str) -> Dim:
    if size is None or parts is None:
        return None
    if size % parts:
        raise InvalidArgumentError(
            f"{what} is {size}, which {parts} does not divide.", f"make it a multiple of {parts}."
        )
    return size // parts


def after_prefix(shape: Shape, prefix: Shape, what: str) -> Shape:
    """The rest of `shape`, which must start with `prefix`."""
    if prefix.rank is None:
        return prefix
    if not shape[: prefix.rank].is_compatible_with(prefix):
        raise InvalidArgumentError(f"the shape of {what} is {shape}, but must start with {prefix}.")
    return shape[prefix.rank :]


def check_indices(xp: ArrayModule, indices: Array, limit: int, what: str = "indices") -> None:
    """Refuse any index outside [0, limit), rather than let a negative one count from the end."""
    if indices.size and (indices.min() < 0 or int(indices.max()) >= limit):
        place = xp.argwhere((indices < 0) | (indices >= limit))[0].tolist()
        raise InvalidArgumentError(
            f"{what}{place or ''} is {indices[tuple(place)]}, which is not in [0, {limit}).",
            f"keep {what} at 0 or more, and below {limit}.",
        )


def filled(xp: ArrayModule, shape: Sequence[int], value: Any, dtype: Any) -> Array:
    """`xp.full` within the limits, for a size that the shape rule cannot tell."""
    limits.check_tensor(shape, dtype.itemsize)
    return xp.full(shape, value, dtype)


def blank(xp: ArrayModule, shape: Sequence[int], dtype: Any) -> Array:
    """Zeros, or empty strings, of an array's dtype, within the limits."""
    limits.check_tensor(shape, dtype.itemsize)
    return xp.full(shape, b"", dtype) if dtype.kind == "O" else xp.zeros(shape, dtype)


def block(array: Array, slices: Iterable[slice]) -> Array:
    """A view with a slice on each axis, which is an array even at rank 0."""
    index: Any = (*slices, ...)
    return array[index]


def pad_with(xp: ArrayModule, value: Array, paddings: Array, filler: Array) -> Array:
    borders = list(zip(value.shape, paddings.tolist(), strict=True))
    result = xp.full([size + sum(pair) for size, pair in borders], filler, value.dtype)
    block(result, [slice(before, before + size) for size, (before, _) in borders])[...] = value
    return result


def leading_rows(data: Array, indices: Array) -> Array:
    """`data`, whose shape starts with that of `indices`, with one row for each index."""
    return data.reshape(indices.size, *data.shape[indices.ndim :])


def declare_member(
    family: type, name: str, inputs: str, outputs: str, summary: str, **members: Any
) -> None:
    """Declare an op that differs from the rest of its family only in `members`.

    As in TensorFlow, it is stateful if it takes a resource.
    """
    member = type(name, (family,), {"__doc__": summary, "__module__": family.__module__, **members})
    op(name, inputs, outputs, stateful=": resource" in inputs)(member)
