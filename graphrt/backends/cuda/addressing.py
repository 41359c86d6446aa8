"""The index arithmetic by which element `i` of a result finds that of each operand."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda.device import Dims
from graphrt.backends.cuda.source import by_value, stored_type
from graphrt.ir.dtypes import DType
from graphrt.lowering.primitives import View


class _Axis(NamedTuple):
    size: int
    stride: int = 0  # in elements
    bounds: tuple[int, int] | None = None  # if it is padded, the positions that are not


class Access(NamedTuple):
    """Padding holds `fill`, or without one is read from the other end of its axis."""

    axes: list[_Axis]
    is_scalar: bool  # it is passed by value
    origin: int | None = None
    fill: np.generic | None = None

    def turned(self, added_axes: int) -> Access:
        return self._replace(axes=self.axes + [_Axis(1)] * added_axes)


class Loads(NamedTuple):
    """`text` defines x0, x1 ... from in0, in1 ..., `sizes` and `fills`."""

    text: str
    sizes: dict[str, int]
    fills: dict[str, np.generic]
    reach: int  # no offset passes it


def access_of(value: Any, dtype: DType, view: View | None, is_input: bool) -> Access | None:
    """Of an input, or of a constant that will be uploaded. None if the view is of another shape."""
    shape, is_scalar = value.shape, is_input and isinstance(value, np.ndarray)
    strides = [s // value.itemsize for s in value.strides] if is_input else _dense_strides(shape)
    if view is None:
        return Access(list(map(_Axis, shape, strides)), is_scalar)
    wanted = view.source_dims
    if len(wanted) != len(shape) or any(
        w not in (None, n) for w, n in zip(wanted, shape, strict=True)
    ):
        return None
    axes = []
    for source, size, step, low, high in view.axes:
        size = shape[source] if size is None else size
        bounds = None if high is None or (low, high) == (0, size) else (low, high)
        axes.append(_Axis(size, step * strides[source] if source >= 0 else 0, bounds))
    origin = sum(start * stride for start, stride in zip(view.origin, strides, strict=True))
    fill = None if view.fill is None else by_value(np.frombuffer(view.fill, dtype.numpy)[0])
    return Access(axes, is_scalar, origin, fill)


def loads_of(shape: Dims, accesses: list[Access]) -> Loads:
    dims, walks = _merged_axes(shape, [_stretched(access.axes, shape) for access in accesses])
    dense = list(map(_Axis, dims, _dense_strides(dims)))
    sizes: dict[str, int] = {}
    fills: dict[str, np.generic] = {}
    lines, reach = [], 0

    def argument(value: int) -> str:
        sizes[name := f"s{len(sizes)}"] = value
        return name

    for number, (access, axes) in enumerate(zip(accesses, walks, strict=True)):
        offsets, tests = [] if access.origin is None else [argument(access.origin)], []
        for at, (size, stride, bounds) in enumerate(axes if axes != dense else ()):
            position = f"at{at}"
            if bounds is not None:
                before, after = (
                    f"at{at} < {argument(bounds[0])}",
                    f"at{at} >= {argument(bounds[1])}",
                )
                if access.fill is None:
                    position = f"(at{at} + (({before}) - ({after})) * {argument(size)})"
                else:
                    tests += [before, after]
            offsets += [f"{position} * {argument(stride)}"] if stride else []
        offset = " + ".join(offsets + ["i"] * (axes == dense)) or "0"
        element = f"in{number}" if access.is_scalar else f"in{number}[{offset}]"
        if tests and access.fill is not None:
            fills[f"fill{number}"], kind = access.fill, stored_type(access.fill.dtype)
            element = f"{' || '.join(tests)} ? fill{number} : {kind}({element})"
        lines.append(f"const auto x{number} = {element};")
        span = sum(abs(axis.stride) * axis.size for axis in axes)
        reach = max(reach, abs(access.origin or 0) + span)
    if any(axes != dense and any(a.stride or a.bounds for a in axes) for axes in walks):
        divisors = [(at, argument(dims[at])) for at in range(len(dims) - 1, 0, -1)]
        splits = [f"const index at{at} = at0 % {n}; at0 /= {n};" for at, n in divisors]
        lines = ["index at0 = i;", *splits, *lines]
    return Loads("\n".join(lines) + "\n", sizes, fills, reach)


def _dense_strides(dims: Any) -> list[int]:
    return [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]


def _stretched(axes: list[_Axis], shape: Dims) -> list[_Axis]:
    """An axis of size 1 that is padding stays so along its new length."""
    axes = [_Axis(1)] * (len(shape) - len(axes)) + axes
    return [
        _Axis(size, 0, axis.bounds and (0, 0)) if axis.size == 1 else axis
        for axis, size in zip(axes, shape, strict=True)
    ]


def _merged_axes(shape: Dims, walks: list[list[_Axis]]) -> tuple[list[int], list[list[_Axis]]]:
    """Drops axes of size 1, and joins neighbours that every operand walks as one."""
    dims: list[int] = []
    merged: list[list[_Axis]] = [[] for _ in walks]
    for at, size in enumerate(shape):
        pairs = [(kept, walk[at]) for kept, walk in zip(merged, walks, strict=True)]
        is_padded = any(axis.bounds for _, axis in pairs)
        if size == 1 and not is_padded:
            continue
        if dims and not is_padded and all(k[-1][1:] == (a.stride * size, None) for k, a in pairs):
            size *= dims.pop()
            for kept in merged:
                kept.pop()
        dims.append(size)
        for kept, axis in pairs:
            kept.append(axis._replace(size=size))
    return dims, merged
