"""Convolutions that are spelled by the plain ones, and the ops that translate data formats."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call
from graphrt.ir.declare import one_of, op
from graphrt.ir.decomposing import Decomposed, NeedsMore, rank_of
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.shape import Shape
from graphrt.ops.common import INDEX_TYPE_32, check_at_least
from graphrt.ops.nn.windows import Layout, Window


@op("Conv", "input: T, filter: T", "output: T")
class Conv(Decomposed):
    """A convolution along one, two or three axes, after any number of batch axes."""

    T: DType = one_of(dtypes.FLOAT, dtypes.int32)
    strides: list[int]
    padding: str = one_of("SAME", "VALID", "EXPLICIT")
    explicit_paddings: list[int] = []
    data_format: str = one_of("CHANNELS_FIRST", "CHANNELS_LAST", default="CHANNELS_LAST")
    dilations: list[int] = []
    batch_dims: int = 1
    groups: int = 1

    def decompose(self, x: Tensor, weights: Tensor) -> Tensor:
        check_at_least(0, self.batch_dims, "batch_dims")
        check_at_least(1, self.groups, "groups")  # the shapes tell how many there are
        if not 3 <= (rank := len(self.strides)) <= 5:
            raise InvalidArgumentError(
                f"strides is {self.strides}.", "give 1, a step for each of 1 to 3 axes, and 1."
            )
        x.shape.with_rank(self.batch_dims + rank - 1, "the input")
        if self.batch_dims == 1:
            return self._convolved(x, weights)
        shape, at = Call.shape_of(x), self.batch_dims
        flat = ops.Reshape(x, ops.ConcatV2([ops.Prod(shape[:at], 0, True), shape[at:]], 0))
        y = self._convolved(flat, weights)
        return ops.Reshape(y, ops.ConcatV2([shape[:at], Call.shape_of(y)[1:]], 0))

    def _convolved(self, x: Tensor, weights: Tensor) -> Tensor:
        rank = len(self.strides)
        *sizes, _, _ = weights.shape.with_rank(rank, "the filter")
        layout = Layout(rank, self.data_format == "CHANNELS_FIRST")
        settings = self.strides, self.padding, self.explicit_paddings, self.dilations or None
        axes = Window.of(layout, sizes, *settings).axes
        if layout.channels_first:
            x = ops.Transpose(x, [0, *range(2, rank), 1])
        if self.padding == "EXPLICIT":
            x = ops.Pad(x, [(0, 0), *(axis.explicit for axis in axes), (0, 0)])
        ones, padding = [1] * (2 if rank == 3 else 1), "SAME" if self.padding == "SAME" else "VALID"
        strides = [*ones, *(axis.stride for axis in axes), 1]
        dilations = [*ones, *(axis.dilation for axis in axes), 1]
        if rank == 3:
            x, weights = ops.ExpandDims(x, 1), ops.ExpandDims(weights, 0)
        convolve = ops.Conv3D if rank == 5 else ops.Conv2D
        y = convolve(x, weights, strides, padding, dilations=dilations)
        y = ops.Squeeze(y, [1]) if rank == 3 else y
        return ops.Transpose(y, [0, rank - 1, *range(1, rank - 1)]) if layout.channels_first else y


class _BackpropLike(Decomposed):
    differentiable = False

    T: DType = one_of(dtypes.FLOAT)
    strides: list[int]
    use_cudnn_on_gpu: bool = True
    padding: str = one_of("SAME", "VALID", "EXPLICIT")
    explicit_paddings: list[int] = []
    data_format: str = one_of("NHWC", "NCHW", default="NHWC")
    dilations: list[int] = [1, 1, 1, 1]

    def settings(self) -> dict[str, Any]:
        names = "strides", "padding", "explicit_paddings", "data_format", "dilations"
        return {name: getattr(self, name) for name in names}


@op("Conv2DBackpropInputV2", "input: T, filter: T, out_backprop: T", "output: T")
class Conv2DBackpropInputV2(_BackpropLike):
    """Conv2DBackpropInput that is given the input in place of its shape."""

    T: DType = one_of(dtypes.FLOAT, dtypes.int32)

    def decompose(self, x: Tensor, weights: Tensor, grad: Tensor) -> Tensor:
        return ops.Conv2DBackpropInput(Call.shape_of(x), weights, grad, **self.settings())


@op("Conv2DBackpropFilterV2", "input: T, filter: T, out_backprop: T", "output: T")
class Conv2DBackpropFilterV2(_BackpropLike):
    """Conv2DBackpropFilter that is given the filter in place of its shape."""

    def decompose(self, x: Tensor, weights: Tensor, grad: Tensor) -> Tensor:
        return ops.Conv2DBackpropFilter(x, Call.shape_of(weights), grad, **self.settings())


class _Mirrored(Decomposed):
    differentiable = False

    mode: str = one_of("REFLECT", "SYMMETRIC")
    strides: list[int]
    padding: str = one_of("SAME", "VALID")

    def convolved(self, x: Tensor, paddings: Tensor, weights: Tensor) -> Tensor:
        return ops.Conv2D(
            ops.MirrorPad(x, paddings, self.mode), weights, self.strides, self.padding
        )


@op("FusedPadConv2D", "input: T, paddings: int32, filter: T", "output: T")
class FusedPadConv2D(_Mirrored):
    """MirrorPad, then Conv2D."""

    host_inputs: ClassVar[tuple[str, ...]] = ("paddings",)
    T: DType = one_of(dtypes.FLOAT)

    def decompose(self, x: Tensor, paddings: Tensor, weights: Tensor) -> Tensor:
        return self.convolved(x, paddings, weights)


@op("FusedResizeAndPadConv2D", "input: T, size: int32, paddings: int32, filter: T", "output: T")
class FusedResizeAndPadConv2D(_Mirrored):
    """ResizeBilinear, then MirrorPad and Conv2D."""

    host_inputs = ("size", "paddings")
    T: DType = one_of(dtypes.float16, dtypes.float32, dtypes.float64)
    resize_align_corners: bool = False

    def decompose(self, x: Tensor, size: Tensor, paddings: Tensor, weights: Tensor) -> Tensor:
        resized = ops.ResizeBilinear(x, size, self.resize_align_corners)
        return self.convolved(Call.cast(resized, self.T), paddings, weights)


class _Formats(Decomposed):
    differentiable = False

    T: DType = INDEX_TYPE_32
    src_format: str = "NHWC"
    dst_format: str = "NCHW"

    def formats(self) -> tuple[str, str]:
        source, target = self.src_format, self.dst_format
        if (
            len(source) not in (4, 5)
            or sorted(set(source)) != sorted(target)
            or len(target) != len(source)
        ):
            raise InvalidArgumentError(
                f"the formats are {source!r} and {target!r}.",
                "give two orders of the same four or five letters.",
            )
        return source, target


@op("DataFormatDimMap", "x: T", "y: T")
class DataFormatDimMap(_Formats):
    """Where axes of one data format lie in another."""

    def decompose(self, x: Tensor) -> Tensor:
        source, target = self.formats()
        places = np.array([target.index(letter) for letter in source], self.T.numpy)
        return ops.GatherV2(places, x % len(source), 0)


@op("DataFormatVecPermute", "x: T", "y: T")
class DataFormatVecPermute(_Formats):
    """Reorders a value or a pair for each axis, or each spatial one, to another data format."""

    def decompose(self, x: Tensor) -> Tensor:
        source, target = self.formats()
        if rank_of(x) and x.shape[0] is None:
            raise NeedsMore
        if rank_of(x) and x.shape[0] == len(source) - 2:
            spatial = "DHW"[5 - len(source) :]
            source, target = ("".join(filter(spatial.count, name)) for name in (source, target))
        if not any(
            x.shape.is_compatible_with(s) for s in (Shape([len(source)]), Shape([len(source), 2]))
        ):
            raise InvalidArgumentError(
                f"the input has shape {x.shape}.", f"give a value or a pair for each of {source}."
            )
        return ops.GatherV2(x, np.array([source.index(letter) for letter in target], np.int32), 0)
