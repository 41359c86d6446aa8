"""The values of a module that is being translated. A broadcast is put off until it is needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from graphrt.ir.graph import Tensor
from graphrt.ops.xla._shapes import Size, broadcast, is_int, transposed, with_units


class Stretched(NamedTuple):
    """`tensor` broadcast along `axes`, to `sizes`. It has their rank, or is a scalar."""

    tensor: Tensor
    sizes: Sequence[Size]
    axes: frozenset[int]


Value = Any  # a Tensor or a Stretched; a list for a tuple; None for a token


def whole(value: Value) -> Any:
    return broadcast(value.tensor, value.sizes) if isinstance(value, Stretched) else value


def stretched(value: Value, sizes: Sequence[Size], places: Sequence[int]) -> Value:
    """Axis i of `value` becomes axis `places[i]` of a result of `sizes`."""
    x, inner = (value.tensor, value.axes) if isinstance(value, Stretched) else (value, ())
    if len(sizes) == len(places) == 0:
        return x  # which a reduction's function may have been given arrays for
    added = [axis for axis in range(len(sizes)) if axis not in places]
    if x.shape.rank == 0:
        return Stretched(x, sizes, frozenset(range(len(sizes))))
    units = [place for axis, place in enumerate(places) if axis in inner or x.shape[axis] == 1]
    x = with_units(transposed(x, sorted(range(len(places)), key=places.__getitem__)), added)
    axes = frozenset(axis for axis in (*added, *units) if not is_int(sizes[axis], 1))
    return Stretched(x, sizes, axes) if axes else x


def mapped(function: Callable[..., Tensor], values: Sequence[Value]) -> Value:
    """An elementwise function, which broadcasts by itself."""
    result = function(*(v.tensor if isinstance(v, Stretched) else v for v in values))
    lazy = [value for value in values if isinstance(value, Stretched)]
    if not lazy:
        return result
    sizes = lazy[0].sizes
    if result.shape.rank == 0:
        return Stretched(result, sizes, frozenset(range(len(sizes))))
    is_full = any(isinstance(value, Tensor) and value.shape.rank != 0 for value in values)
    shared = frozenset.intersection(*(value.axes for value in lazy))
    axes = frozenset(axis for axis in shared if not is_full and not is_int(sizes[axis], 1))
    return Stretched(result, sizes, axes) if axes else result
