"""The index arithmetic by which a result's elements from `i` on find those of each operand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda.device import Dims
from graphrt.backends.cuda.source import by_value, lanes_for, stored_type
from graphrt.ir.dtypes import DType
from graphrt.lowering.primitives import View


class _Axis(NamedTuple):
    size: int
    stride: int = 0  # in elements
    bounds: tuple[int, int] | None = None  # if it is padded, the positions that are not


class Access(NamedTuple):
    """Padding holds `fill`, or without one is read from the other end of its axis."""

    axes: list[_Axis]
    dtype: np.dtype[Any]
    address: int | None  # of its memory, or None if it is passed by value
    origin: int = 0
    fill: np.generic | None = None

    def turned(self, added_axes: int) -> Access:
        return self._replace(axes=self.axes + [_Axis(1)] * added_axes)

    def transposed(self, shape: Dims, order: Sequence[int]) -> Access:
        axes = _stretched(self.axes, shape)
        return self._replace(axes=[axes[axis] for axis in order])


class Loads(NamedTuple):
    """`text` defines the packs x0, x1 ..., of `lanes` each, from in0, in1 ... and `arguments`."""

    text: str
    arguments: dict[str, Any]
    lanes: int
    reach: int  # no offset passes it


def access_of(value: Any, dtype: DType, view: View | None, is_input: bool) -> Access | None:
    """Of an input, or of a constant that will be uploaded. None if the view is of another shape."""
    shape, address = value.shape, address_of(value) if is_input else 0
    strides = [s // value.itemsize for s in value.strides] if is_input else _dense_strides(shape)
    if view is None:
        return Access(list(map(_Axis, shape, strides)), dtype.numpy, address)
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
    return Access(axes, dtype.numpy, address, origin, fill)


def address_of(value: Any) -> int | None:
    """As far as it decides what can be read in packs. None for a scalar of the host."""
    return None if isinstance(value, np.ndarray) else value.data.ptr % 16


def loads_of(shape: Dims, accesses: list[Access], itemsize: int, run: int = 0) -> Loads:
    """`itemsize` is the widest result's. No pack straddles a multiple of `run`."""
    dims, walks = _merged_axes(shape, [_stretched(access.axes, shape) for access in accesses])
    dense, last = list(map(_Axis, dims, _dense_strides(dims))), len(dims) - 1
    widest = max([itemsize, *(access.dtype.itemsize for access in accesses)])
    lanes = lanes_for(math.prod(shape), widest, dims[-1] if dims else 1, run)
    arguments: dict[str, Any] = {}
    lines, reach = [], math.prod(shape)

    def argument(value: Any) -> str:
        arguments[name := f"s{len(arguments)}"] = value
        return name

    for number, (access, axes) in enumerate(zip(accesses, walks, strict=True)):
        is_pack = lanes > 1 and _lies_in_packs(access, axes, lanes)
        offsets, tests = [argument(access.origin)] if access.origin else [], []
        for at, (size, stride, bounds) in enumerate(axes if axes != dense else ()):
            position = f"(at{at} + lane)" if at == last and not is_pack else f"at{at}"
            if bounds is not None:
                low, high = map(argument, bounds)
                before, after = f"{position} < {low}", f"{position} >= {high}"
                if access.fill is None:
                    position = f"({position} + (({before}) - ({after})) * {argument(size)})"
                else:
                    tests += [before, after]
            if stride:
                is_next = stride == 1 and at == last
                offsets.append(position if is_next else f"{position} * {argument(stride)}")
        if axes == dense:
            offsets.append("i" if is_pack else "i + lane" if dims else "0")
        x, kind, offset = f"x{number}", stored_type(access.dtype), " + ".join(offsets) or "0"
        element = f"in{number}" if access.address is None else f"in{number}[{offset}]"
        whole = f"{x} = load<LANES>(in{number} + ({offset}));"
        read = whole if is_pack else f"{x}[lane] = {kind}({element});"
        if tests:
            fill = f"{'EACH_LANE ' * is_pack}{x}[lane] = {kind}({argument(access.fill)});"
            read = f"if ({' || '.join(tests)}) {{ {fill} }} else {read}"
        lines.append(f"Pack<{kind}, LANES> {x}; {'' if is_pack else 'EACH_LANE'} {{ {read} }}")
        reach = max(reach, abs(access.origin) + sum(abs(a.stride) * a.size for a in axes))
    if any(axes != dense and any(a.stride or a.bounds for a in axes) for axes in walks):
        divisors = [(at, argument(dims[at])) for at in range(last, 0, -1)]
        splits = [f"const index at{at} = at0 % {n}; at0 = at0 / {n};" for at, n in divisors]
        lines = ["index at0 = i;", *splits, *lines]
    return Loads("\n".join(lines) + "\n", arguments, lanes, reach)


def _lies_in_packs(access: Access, axes: list[_Axis], lanes: int) -> bool:
    if access.address is None or axes[-1][1:] != (1, None):
        return False
    steps = [access.address // access.dtype.itemsize, access.origin, *(a.stride for a in axes[:-1])]
    return not any(step % lanes for step in steps)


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
