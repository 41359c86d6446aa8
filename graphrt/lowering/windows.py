"""Makes a Window of a convolution or a pool."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.shape import UNKNOWN
from graphrt.lowering.primitives import POOLS, Window
from graphrt.ops.nn import windows


def window_of(op: Operation) -> tuple[Window, list[Tensor]] | None:
    """And its inputs. None if the node's attributes are not valid, or not known."""
    operation = str(op.traits.window_operation)
    is_pool = operation in POOLS
    geometry = pool_geometry(op, op.inputs[1:]) if is_pool else convolution_geometry(op)
    if geometry is None:
        return None
    inputs = op.inputs[::-1] if operation == "transposed" else op.inputs[: 1 if is_pool else 2]
    shapes = tuple(tensor.shape for tensor in inputs)
    weights = None if is_pool else inputs[1].known.constant
    if weights is not None:
        del inputs[1]
    result, is_first = op.outputs[0], geometry.layout.channels_first
    window = Window(operation, result.dtype, geometry.axes, is_first, shapes, result.shape, weights)
    return window, inputs


def convolution_geometry(op: Operation) -> windows.Window | None:
    """Of a backprop too. The sizes of its axes are left to the filter."""
    declared: Any = op.declared
    try:
        return declared.window(UNKNOWN)
    except InvalidArgumentError:
        return None


def pool_geometry(op: Operation, size_inputs: Sequence[Tensor]) -> windows.Window | None:
    """Of a gradient too. `size_inputs` are a V2 op's ksize and strides."""
    from graphrt.ops.nn.pools import pool_window

    sizes: list[Any] = [tensor.known.value for tensor in size_inputs]
    if any(vector is None or vector.ndim != 1 for vector in sizes):
        return None
    declared: Any = op.declared
    try:
        if sizes:
            ksize, strides = (vector.tolist() for vector in sizes)
            return pool_window(declared.data_format, ksize, strides, declared.padding)
        return declared.window()
    except InvalidArgumentError:
        return None
