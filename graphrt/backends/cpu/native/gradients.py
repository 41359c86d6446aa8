"""Native kernels for losses, batch statistics and the backward pass."""

from __future__ import annotations

from graphrt.backends.cpu.native._widening import NARROW, widened
from graphrt.backends.cpu.native.convolutions import steps_of
from graphrt.backends.cpu.selection import Native, native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.ir.scalars import computed_dtype
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.movement import routing
from graphrt.kernels.reducing import channels, losses
from graphrt.lowering.windows import convolution_geometry

_VERSIONS = ("", "V2", "V3")


def _in_float32(kernel: Kernel, op: Operation) -> Native | None:
    """If the node computes in float32 alone, with its channels last if it has any."""
    is_float32 = all(tensor.dtype in (dtypes.float32, *NARROW) for tensor in op.outputs)
    is_served = is_float32 and op.attrs.get("data_format", "NHWC").endswith("C")
    return widened(kernel, op, op.inputs) if is_served else None


@native(
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
    "DepthwiseConv2dNativeBackpropInput",
)
def _convolution(op: Operation) -> Native | None:
    from graphrt.kernels.windows import conv_grads, winograd_grads

    geometry, dtype = convolution_geometry(op), computed_dtype(op.outputs[0].dtype)
    if geometry is None or geometry.layout.channels_first:
        return None
    axes = steps_of(geometry.axes)
    kernel: Kernel
    if op.type.startswith("Depthwise"):
        kernel = conv_grads.DepthwiseGradient(axes, dtype, by_filter=op.type.endswith("Filter"))
    elif op.outputs[0].dtype is dtypes.float32:
        kernel = winograd_grads.WinogradGradient(axes, dtype)
    else:
        kernel = conv_grads.FilterGradient(axes, dtype)
    return widened(kernel, op, op.inputs)


@native("BiasAddGrad")
def _bias(op: Operation) -> Native | None:
    return _in_float32(channels.BiasGradient(), op)


@native(*(f"FusedBatchNorm{version}" for version in _VERSIONS))
def _batch_norm(op: Operation) -> Native | None:
    kernel = channels.BatchNorm(op.attrs["epsilon"], op.attrs["exponential_avg_factor"])
    return _in_float32(kernel, op) if op.attrs["is_training"] else None


@native(*(f"FusedBatchNormGrad{version}" for version in _VERSIONS))
def _batch_norm_gradient(op: Operation) -> Native | None:
    return _in_float32(channels.BatchNormGradient(op.attrs["epsilon"], op.attrs["is_training"]), op)


@native("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
def _cross_entropy(op: Operation) -> Native | None:
    return _in_float32(losses.CrossEntropy("Tlabels" in op.attrs), op)


@native("L2Loss")
def _l2_loss(op: Operation) -> Native | None:
    return _in_float32(losses.L2Loss(), op)


@native("BroadcastGradientArgs")
def _broadcast_axes(op: Operation) -> Kernel:
    return routing.BroadcastGradientArgs()
