"""Native kernels that resize NHWC images."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.windows import resizing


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
