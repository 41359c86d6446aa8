"""Native kernels that pool and resize NHWC images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphrt.backends.cpu.selection import Native, native
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation, Tensor
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.windows import pooling, resizing
from graphrt.kernels.windows.pool_grads import PoolGradient
from graphrt.ops.nn.pools import pool_window

_SAME = (-1, -1)
_Axis = tuple[int, ...]  # a window's size, stride and paddings


@native("MaxPool", "MaxPoolV2", "AvgPool")
def _pool(op: Operation) -> Native | None:
    if (axes := _pool_axes(op, op.inputs[1:])) is None:
        return None
    return Native(pooling.Pool(*axes, is_average=op.type == "AvgPool"), op.inputs[:1])


@native("MaxPoolGrad", "MaxPoolGradV2", "AvgPoolGrad")
def _pool_gradient(op: Operation) -> Native | None:
    if (axes := _pool_axes(op, op.inputs[3:])) is None:
        return None
    return Native(PoolGradient(*axes, is_average=op.type == "AvgPoolGrad"), op.inputs[:3])


def _pool_axes(op: Operation, size_inputs: Sequence[Tensor]) -> tuple[_Axis, _Axis] | None:
    """None if no kernel serves. `size_inputs` are a V2 op's ksize and strides."""
    if op.outputs[0].dtype is not dtypes.float32 or op.attrs["data_format"] != "NHWC":
        return None
    sizes: list[Any] = [tensor.known.value for tensor in size_inputs]
    if any(vector is None or vector.ndim != 1 for vector in sizes):
        return None
    declared: Any = op.declared
    try:
        if sizes:
            window = pool_window("NHWC", list(sizes[0]), list(sizes[1]), declared.padding)
        else:
            window = declared.window()
    except InvalidArgumentError:
        return None
    axes: Any = window.axes  # a pool's sizes are always known
    y, x = ((axis.size, axis.stride, *(axis.explicit or _SAME)) for axis in axes)
    return (y, x) if max(y + x) < 2**31 else None


@native("ResizeBilinear", "ResizeNearestNeighbor")
def _resize(op: Operation) -> Kernel | None:
    is_bilinear = op.type == "ResizeBilinear"
    aligns, centers = op.attrs["align_corners"], op.attrs["half_pixel_centers"]
    if (aligns and centers) or (is_bilinear and op.inputs[0].dtype is not dtypes.float32):
        return None
    return resizing.Resize(is_bilinear, aligns, centers)


@native("CropAndResize")
def _crop_and_resize(op: Operation) -> Kernel | None:
    if op.inputs[0].dtype is not dtypes.float32:
        return None
    return resizing.CropAndResize(op.attrs["method"] == "bilinear", op.attrs["extrapolation_value"])
