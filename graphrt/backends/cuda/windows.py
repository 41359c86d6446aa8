"""Convolution and pooling over two axes. Channels-first data is turned around them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cuda.device import CupyDevice
from graphrt.backends.cuda.source import computed_type
from graphrt.backends.interface import Buffer, DeviceKernel, Shapes
from graphrt.ir.nodes import Operation
from graphrt.ir.shape import Shape
from graphrt.ops.nn.windows import Window, lowest

_MOST_PATCH_BYTES = 256 << 20

# Row `first + i / depth` of the patch matrix is one window, as [taps_y, taps_x, channels].
_PATCHES = """
const index depth = taps_y * taps_x * channels, channel = i % channels, tap = i % depth / channels;
const index pixel = first + i / depth, image = pixel / out_x / out_y;
const index y = pixel / out_x % out_y * stride_y - pad_y + tap / taps_x * rate_y;
const index x = pixel % out_x * stride_x - pad_x + tap % taps_x * rate_x;
const bool is_inside = y >= 0 && y < in_y && x >= 0 && x < in_x;
out[i] = is_inside ? {computed}(images[((image * in_y + y) * in_x + x) * channels + channel]) : 0;
"""

# One thread makes one element of the result, from the taps of its window.
_SLIDE = """
typedef {computed} T;
const index depth = channels * multiplier, filter = i % depth, pixel = i / depth;
const index image = pixel / out_x / out_y;
const index top = pixel / out_x % out_y * stride_y - pad_y, left = pixel % out_x * stride_x - pad_x;
T total = T(start);
index area = 0;
for (index tap_y = 0; tap_y < taps_y; ++tap_y) {{
    for (index tap_x = 0; tap_x < taps_x; ++tap_x) {{
        const index y = top + tap_y * rate_y, x = left + tap_x * rate_x;
        if (y < 0 || y >= in_y || x < 0 || x >= in_x) continue;
        const T value = images[((image * in_y + y) * in_x + x) * channels + filter / multiplier];
        {step};
        ++area;
    }}
}}
out[i] = {finish};
"""
_WEIGHTED = "total += value * T(weights[(tap_y * taps_x + tap_x) * depth + filter])"
_POOLS = {
    "MaxPool": ("if (value > total) total = value", "total"),  # it passes over NaN
    "AvgPool": ("total += value", "total / T(area)"),
}

# Fills `out` from dense `images`, both with their channels last.
_Compute = Callable[[CupyDevice, Operation, Window, Buffer, Buffer, Buffer], None]


def kernel_for(gpu: CupyDevice, op: Operation) -> DeviceKernel | None:
    compute = _COMPUTE.get(op.type)
    if compute is None or op.attrs["data_format"] not in ("NHWC", "NCHW"):
        return None
    if op.type == "MaxPool" and _pools_channels(op):
        return None
    if op.type != "MaxPool" and not op.outputs[0].dtype.is_floating:
        return None
    return DeviceKernel(functools.partial(_run, gpu, op, compute))


def _pools_channels(op: Operation) -> bool:
    return op.attrs["ksize"][op.attrs["data_format"].index("C")] != 1


def _run(
    gpu: CupyDevice, op: Operation, compute: _Compute, inputs: list[Any], shapes: Shapes
) -> list[Buffer]:
    images, weights = inputs[0], gpu.dense(inputs[1]) if len(inputs) > 1 else None
    declared: Any = op.declared
    window = declared.window() if weights is None else declared.window(Shape(weights.shape))
    shape = shapes[op.outputs[0]]
    if window.layout.channels_first:
        images, shape = images.transpose(0, 2, 3, 1), (shape[0], *shape[2:], shape[1])
    out = gpu.xp.empty(shape, images.dtype)
    if out.size:
        compute(gpu, op, window, gpu.dense(images), weights, out)
    return [out.transpose(0, 3, 1, 2) if window.layout.channels_first else out]


def _geometry(window: Window, images: Buffer, out: Buffer) -> dict[str, int]:
    found = {"channels": images.shape[3]}
    for number, (name, axis) in enumerate(zip("yx", window.axes, strict=True), 1):
        found |= {
            f"in_{name}": images.shape[number],
            f"out_{name}": out.shape[number],
            f"taps_{name}": axis.size,
            f"stride_{name}": axis.stride,
            f"rate_{name}": axis.dilation,
            f"pad_{name}": axis.padding(images.shape[number])[0],
        }
    return found


def _reach(window: Window, out: Buffer) -> int:
    """No window's coordinate passes this."""
    pairs = zip(window.axes, out.shape[1:], strict=False)
    return max(out.size, *(count * axis.stride + axis.extent for axis, count in pairs))


def _slide(
    gpu: CupyDevice,
    op: Operation,
    window: Window,
    images: Buffer,
    weights: Buffer | None,
    out: Buffer,
) -> None:
    step, finish = _POOLS.get(op.type, (_WEIGHTED, "total"))
    gpu.launch(
        _SLIDE.format(computed=computed_type(out.dtype), step=step, finish=finish),
        out.size,
        reach=_reach(window, out),
        images=images,
        out=out,
        start=out.dtype.type(lowest(out.dtype) if op.type == "MaxPool" else 0),
        multiplier=out.shape[3] // images.shape[3],
        **({} if weights is None else {"weights": weights}),
        **_geometry(window, images, out),
    )


def _convolve(
    gpu: CupyDevice, op: Operation, window: Window, images: Buffer, weights: Buffer, out: Buffer
) -> None:
    """Gathers windows into rows, a bounded number at a time, and has cuBLAS multiply them."""
    wide = np.dtype(np.float32) if out.dtype == np.float16 else out.dtype
    matrix = _filter_matrices(weights.astype(wide, copy=False), images.shape[3])
    rows = out.reshape(-1, out.shape[3])
    depth = math.prod(weights.shape[:2]) * images.shape[3]
    geometry = _geometry(window, images, out)
    is_unmoved = not any(geometry[f"pad_{name}"] for name in "yx")
    is_unmoved &= all(axis.size == axis.stride == 1 for axis in window.axes)
    if is_unmoved and images.shape[:3] == out.shape[:3]:
        _multiply(gpu, images.reshape(-1, depth).astype(wide, copy=False), matrix, rows)
        return
    most_rows = max(_MOST_PATCH_BYTES // (depth * wide.itemsize), 1)
    for first in range(0, len(rows), most_rows):
        part = rows[first : first + most_rows]
        patches = gpu.xp.empty((len(part), depth), wide)
        body, reach = _PATCHES.format(computed=computed_type(wide)), _reach(window, out)
        gpu.launch(
            body, patches.size, reach=reach, images=images, out=patches, first=first, **geometry
        )
        _multiply(gpu, patches, matrix, part)


def _filter_matrices(weights: Buffer, channels: int) -> Buffer:
    """The filter as [taps, inputs of a group, groups, outputs of a group]."""
    groups = channels // weights.shape[2]
    return weights.reshape(-1, weights.shape[2], groups, weights.shape[3] // groups)


def _multiply(gpu: CupyDevice, patches: Buffer, filters: Buffer, out: Buffer) -> None:
    taps, inputs, groups, outputs = filters.shape
    matrices = filters.reshape(taps * inputs, groups, outputs)
    if groups == 1 and out.dtype == patches.dtype:
        gpu.xp.matmul(patches, matrices[:, 0], out=out)
        return
    by_group = patches.reshape(-1, taps, groups, inputs).transpose(2, 0, 1, 3)
    products = gpu.xp.matmul(by_group.reshape(groups, -1, taps * inputs), matrices.swapaxes(0, 1))
    out.reshape(-1, groups, outputs)[...] = products.swapaxes(0, 1).astype(out.dtype, copy=False)


_COMPUTE: dict[str, _Compute] = {
    "Conv2D": _convolve,
    "DepthwiseConv2dNative": _slide,
    "MaxPool": _slide,
    "AvgPool": _slide,
}
