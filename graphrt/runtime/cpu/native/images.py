"""Native kernels that pool and resize NHWC images."""

from __future__ import annotations

from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels import pooling, resizing
from graphrt.kernels.base import Kernel
from graphrt.runtime.cpu.selection import Native, native

_SAME = (-1, -1)


@native("MaxPool", "MaxPoolV2", "AvgPool")
def _pool(op: Operation) -> Native | None:
    if op.inputs[0].dtype is not dtypes.float32 or op.attrs["data_format"] != "NHWC":
        return None
    sizes: list[Any] = [tensor.known.value for tensor in op.inputs[1:]]
    if any(vector is None or vector.ndim != 1 for vector in sizes):
        return None
    declared: Any = op.declared
    try:
        window = declared.window_for(*map(list, sizes)) if sizes else declared.window()
    except InvalidArgumentError:
        return None
    y, x = ((axis.size, axis.stride, *(axis.explicit or _SAME)) for axis in window.axes)
    if max(y + x) >= 2**31:
        return None
    return Native(pooling.Pool(y, x, is_average=op.type == "AvgPool"), op.inputs[:1])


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
