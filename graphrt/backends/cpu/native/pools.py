"""Chooses and sets up the kernel of a pool, or of its gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphrt.backends.cpu.native._widening import widened
from graphrt.backends.cpu.selection import Native, native, native_primitive
from graphrt.ir import dtypes
from graphrt.ir.dtypes import lowest
from graphrt.ir.scalars import computed_dtype
from graphrt.ir.window_axes import Axis
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.windows import pooling
from graphrt.lowering.primitives import POOLS, Window

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation

_SAME = (-1, -1)
_Axis = tuple[int, ...]  # a window's size, stride and paddings


@native_primitive(Window)
def _pool(window: Window) -> Kernel | None:
    if window.operation not in POOLS or (axes := _pool_axes(window.axes)) is None:
        return None
    least = math.nan if len(axes) == 3 else lowest(window.dtype.numpy)  # as TensorFlow's ops differ
    return pooling.Pool(axes, window.operation == "average", window.dtype, least)


@native("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad", "AvgPoolGrad", "AvgPool3DGrad")
def _pool_gradient(op: Operation) -> Native | None:
    from graphrt.kernels.windows.pool_grads import PoolGradient
    from graphrt.lowering.windows import pool_geometry

    dtype, geometry = op.outputs[0].dtype, pool_geometry(op, op.inputs[3:])
    if dtype not in dtypes.FLOAT or geometry is None or geometry.layout.channels_first:
        return None
    if (axes := _pool_axes(geometry.axes)) is None:
        return None
    return widened(
        PoolGradient(axes, op.type.startswith("Avg"), computed_dtype(dtype)), op, op.inputs[:3]
    )


def _pool_axes(axes: Sequence[Axis]) -> list[_Axis] | None:
    found: list[_Axis] = [(axis.size or 0, axis.stride, *(axis.explicit or _SAME)) for axis in axes]
    return found if max(map(max, found)) < 2**31 else None
