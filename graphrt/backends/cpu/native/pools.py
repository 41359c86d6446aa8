"""Chooses and sets up the kernel of a pool, or of its gradient."""

from __future__ import annotations

from collections.abc import Sequence

from graphrt.backends.cpu.selection import Native, native, native_primitive
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.windows import pooling
from graphrt.kernels.windows.pool_grads import PoolGradient
from graphrt.lowering.primitives import Window
from graphrt.lowering.windows import POOLS, pool_geometry
from graphrt.ops.nn.windows import Axis, lowest

_SAME = (-1, -1)
_Axis = tuple[int, ...]  # a window's size, stride and paddings


@native_primitive(Window)
def _pool(window: Window) -> Kernel | None:
    axes = _pool_axes(window.axes) if window.operation in POOLS else None
    is_average, least = window.operation == "average", lowest(window.dtype.numpy)
    return axes and pooling.Pool(*axes, is_average, window.dtype, least)


@native("MaxPoolGrad", "MaxPoolGradV2", "AvgPoolGrad")
def _pool_gradient(op: Operation) -> Native | None:
    is_served = op.outputs[0].dtype is dtypes.float32 and op.attrs["data_format"] == "NHWC"
    geometry = pool_geometry(op, op.inputs[3:]) if is_served else None
    if geometry is None or (axes := _pool_axes(geometry.axes)) is None:
        return None
    return Native(PoolGradient(*axes, is_average=op.type == "AvgPoolGrad"), op.inputs[:3])


def _pool_axes(axes: Sequence[Axis]) -> tuple[_Axis, _Axis] | None:
    y, x = ((axis.size or 0, axis.stride, *(axis.explicit or _SAME)) for axis in axes)
    return (y, x) if max(y + x) < 2**31 else None
