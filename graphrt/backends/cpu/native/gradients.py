"""Native kernels for losses, batch statistics and the backward pass, in float32."""

from __future__ import annotations

from graphrt.backends.cpu.native.convolutions import steps_of
from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.movement import routing
from graphrt.kernels.reducing import channels, losses
from graphrt.kernels.windows import conv_grads
from graphrt.lowering.windows import convolution_geometry

_VERSIONS = ("", "V2", "V3")


def _is_served(op: Operation) -> bool:
    """Whether it computes in float32 alone, with its channels last if it has any."""
    is_float32 = all(tensor.dtype is dtypes.float32 for tensor in op.outputs)
    return is_float32 and op.attrs.get("data_format", "NHWC").endswith("C")


@native(
    "Conv2DBackpropFilter",
    "DepthwiseConv2dNativeBackpropFilter",
    "DepthwiseConv2dNativeBackpropInput",
)
def _convolution(op: Operation) -> Kernel | None:
    if not _is_served(op) or (geometry := convolution_geometry(op)) is None:
        return None
    axes = steps_of(geometry.axes)
    if op.type == "Conv2DBackpropFilter":
        return conv_grads.FilterGradient(axes)
    return conv_grads.DepthwiseGradient(
        axes, by_filter=op.type == "DepthwiseConv2dNativeBackpropFilter"
    )


@native("BiasAddGrad")
def _bias(op: Operation) -> Kernel | None:
    return channels.BiasGradient() if _is_served(op) else None


@native(*(f"FusedBatchNorm{version}" for version in _VERSIONS))
def _batch_norm(op: Operation) -> Kernel | None:
    if not _is_served(op) or not op.attrs["is_training"]:
        return None
    return channels.BatchNorm(op.attrs["epsilon"], op.attrs["exponential_avg_factor"])


@native(*(f"FusedBatchNormGrad{version}" for version in _VERSIONS))
def _batch_norm_gradient(op: Operation) -> Kernel | None:
    if not _is_served(op):
        return None
    return channels.BatchNormGradient(op.attrs["epsilon"], op.attrs["is_training"])


@native("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
def _cross_entropy(op: Operation) -> Kernel | None:
    return losses.CrossEntropy("Tlabels" in op.attrs) if _is_served(op) else None


@native("L2Loss")
def _l2_loss(op: Operation) -> Kernel | None:
    return losses.L2Loss() if _is_served(op) else None


@native("BroadcastGradientArgs")
def _broadcast_axes(op: Operation) -> Kernel:
    return routing.BroadcastGradientArgs()


@native("UnsortedSegmentSum")
def _segment_sum(op: Operation) -> Kernel | None:
    is_served = _is_served(op) and op.inputs[1].dtype in dtypes.INDEX
    return routing.UnsortedSegmentSum() if is_served else None
