"""Ops that read a tensor's shape, or change it and leave the elements in order."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, named, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.common import (
    INDEX_TYPE_32,
    followed_ints,
    fully_known,
    int_vector,
    single_int,
    with_ints,
)

_INT32_MAX = 2**31 - 1


class _Measure:
    reads_only_shapes = True
    takes_handles = True
    T: DType

    def dims_of(self, value: Array) -> tuple[int, ...]:
        is_lone_handle = self.T.is_handle and not isinstance(value, np.ndarray)
        return () if is_lone_handle else value.shape


class _Sizes(_Measure):
    out_type: DType = INDEX_TYPE_32

    def report(self, sizes: Sequence[Dim] | None, *, scalar: bool = False) -> Known | Shape:
        if sizes is None:
            return Shape.of_rank(1)
        if self.out_type is dtypes.int32 and any(size and size > _INT32_MAX for size in sizes):
            raise InvalidArgumentError(
                f"the sizes {list(sizes)} do not fit in int32.", "set out_type to int64."
            )
        return Known.of_ints(self.out_type, sizes, scalar=scalar)


@op("Shape", inputs="input: T", outputs="output: out_type")
class ShapeOf(_Sizes):
    """The size of each axis."""

    fails_on = traits.NOTHING

    def shape(self, value: Known) -> Known | Shape:
        return self.report(value.shape.dims)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return xp.asarray(self.dims_of(value))


@op("ShapeN", inputs="input: N * T", outputs="output: N * out_type")
class ShapeN(_Sizes):
    """The shape of each input."""

    N: int = at_least(1)

    def shape(self, values: list[Known]) -> list[Known | Shape]:
        return [self.report(value.shape.dims) for value in values]

    def evaluate(self, xp: ArrayModule, values: list[Array]) -> list[Array]:
        return [xp.asarray(self.dims_of(value)) for value in values]


@op("Size", inputs="input: T", outputs="output: out_type")
class Size(_Sizes):
    """The number of elements."""

    def shape(self, value: Known) -> Known | Shape:
        return self.report([value.shape.size], scalar=True)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return xp.asarray(math.prod(self.dims_of(value)))


@op("Rank", inputs="input: T", outputs="output: int32")
class Rank(_Measure):
    """The number of axes."""

    fails_on = traits.NOTHING

    def shape(self, value: Known) -> Known:
        return Known.of_ints(dtypes.int32, [value.shape.rank], scalar=True)

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return xp.asarray(len(self.dims_of(value)))


@op("EnsureShape", inputs="input: T", outputs="output: T")
class EnsureShape:
    """Its input, which must have the given shape."""

    moves_data = True
    takes_handles = True
    expected: Shape = named("shape")
    T: DType

    def shape(self, value: Known) -> Shape:
        return value.shape.merge(self.expected, "input's shape and the expected one")

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return value

    def gradient(self, forward: Call, grad: Value) -> Value:
        return grad


@op("Reshape", inputs="tensor: T, shape: Tshape", outputs="output: T")
class Reshape:
    """The same elements in another shape, of which one size may be left as -1."""

    fails_on = traits.SHAPES
    moves_data = True
    host_inputs = ("shape",)
    view_operation = "reshape"

    T: DType
    Tshape: DType = INDEX_TYPE_32

    def shape(self, tensor: Known, sizes: Known) -> Known | Shape:
        sizes.shape.with_rank_at_most(1, "the shape")
        wanted = sizes.ints()
        if wanted is None:
            return UNKNOWN
        elements = None if None in wanted else followed_ints(tensor)  # a run must check fed sizes
        return with_ints(self.T, reshaped(tensor.shape, wanted), elements)

    def evaluate(self, xp: ArrayModule, tensor: Array, sizes: Array) -> Array:
        wanted = sizes.reshape(-1).tolist()
        return tensor.reshape(reshaped(Shape(tensor.shape), wanted).concrete or ())

    def gradient(self, forward: Call, grad: Value) -> Value:
        return forward.reshaped_like(grad, forward.inputs[0]), None


def reshaped(shape: Shape, wanted: list[Dim]) -> Shape:
    """The shape that `wanted` asks for, with its -1 or its one unknown size worked out."""
    if wanted.count(-1) > 1:
        raise InvalidArgumentError(f"the shape {wanted} has more than one -1.", "keep only one.")
    result = Shape([None if dim == -1 else dim for dim in wanted])
    size = shape.size
    if size is None:
        return result
    open_axes = [axis for axis, dim in enumerate(result) if dim is None]
    if len(open_axes) > 1:
        return result
    if open_axes:
        given = math.prod(dim for dim in result if dim)
        if 0 not in wanted:
            result = result.with_dim(open_axes[0], size // given)
        elif -1 in wanted and shape.concrete is not None:
            # Where both shapes are empty, -1 is worked out from the sizes other than 0.
            result = result.with_dim(open_axes[0], math.prod(filter(None, shape.concrete)) // given)
    if result.size != size:
        raise InvalidArgumentError(
            f"the input has {size} elements, which do not fill the shape {wanted}.",
            f"use sizes whose product is {size}.",
        )
    return result


@op("ExpandDims", inputs="input: T, dim: Tdim", outputs="output: T")
class ExpandDims:
    """Inserts an axis of size 1."""

    fails_on = traits.UNEQUAL_SIZES
    moves_data = True
    host_inputs = ("dim",)
    view_operation = "reshape"

    T: DType
    Tdim: DType = INDEX_TYPE_32

    def shape(self, value: Known, dim: Known) -> Known | Shape:
        axis, dims = single_int(dim, "dim"), value.shape.dims
        if dims is None:
            return UNKNOWN
        if axis is None:
            return Shape.of_rank(len(dims) + 1)
        axis = normalize_axis(axis, len(dims) + 1, "dim")
        return with_ints(self.T, Shape((*dims[:axis], 1, *dims[axis:])), followed_ints(value))

    def evaluate(self, xp: ArrayModule, value: Array, dim: Array) -> Array:
        return xp.expand_dims(value, dim.item())

    def gradient(self, forward: Call, grad: Value) -> Value:
        return forward.reshaped_like(grad, forward.inputs[0]), None


@op("Squeeze", inputs="input: T", outputs="output: T")
class Squeeze:
    """Drops the listed axes of size 1, or all such axes if none is listed."""

    fails_on = traits.SHAPES
    moves_data = True
    view_operation = "reshape"

    T: DType
    squeeze_dims: list[int] = at_least(0, default=[])

    def shape(self, value: Known) -> Known | Shape:
        return with_ints(self.T, self.squeezed(value.shape), followed_ints(value))

    def squeezed(self, shape: Shape) -> Shape:
        dims = shape.dims
        if dims is None:
            return UNKNOWN
        if not self.squeeze_dims:
            return UNKNOWN if None in dims else Shape([dim for dim in dims if dim != 1])
        axes = {normalize_axis(axis, len(dims)) for axis in self.squeeze_dims}
        for axis in axes:
            if dims[axis] not in (1, None):
                raise InvalidArgumentError(
                    f"axis {axis} has size {dims[axis]}.", "squeeze only axes of size 1."
                )
        return Shape([dim for axis, dim in enumerate(dims) if axis not in axes])

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return value.reshape(self.squeezed(Shape(value.shape)).concrete or ())

    def gradient(self, forward: Call, grad: Value) -> Value:
        return forward.reshaped_like(grad, forward.inputs[0])


@op("Bitcast", inputs="input: T", outputs="output: type")
class Bitcast:
    """The same bytes read as another dtype; the last axis makes up a change of width."""

    T: DType = one_of(dtypes.NUMERIC, dtypes.QUANTIZED)
    type: DType = one_of(dtypes.NUMERIC, dtypes.QUANTIZED)

    def shape(self, value: Known) -> Shape:
        return self.recast(value.shape)

    def recast(self, shape: Shape) -> Shape:
        before, after = self.T.itemsize, self.type.itemsize
        if before == after:
            return shape
        if before > after:
            return shape + (before // after,)
        what = f"last size and the number of {self.T} in one {self.type}"
        return shape.with_rank_at_least(1).merge_dim(-1, after // before, what)[:-1]

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        flat = xp.ascontiguousarray(value).reshape(-1).view(self.type.numpy)
        return flat.reshape(self.recast(Shape(value.shape)).concrete)


@op("BroadcastArgs", inputs="s0: T, s1: T", outputs="r0: T")
class BroadcastArgs:
    """The shape to which two shapes broadcast."""

    T: DType = INDEX_TYPE_32

    def shape(self, first: Known, second: Known) -> Known | Shape:
        dims = first.as_shape("s0").broadcast(second.as_shape("s1")).dims
        return Shape.of_rank(1) if dims is None else Known.of_ints(self.T, dims)

    def evaluate(self, xp: ArrayModule, first: Array, second: Array) -> Array:
        return xp.asarray(Shape(first.tolist()).broadcast(Shape(second.tolist())).dims)


@op("BroadcastGradientArgs", inputs="s0: T, s1: T", outputs="r0: T, r1: T")
class BroadcastGradientArgs:
    """For each of two broadcast shapes, the axes to sum over to get back to it."""

    T: DType = INDEX_TYPE_32

    def shape(self, first: Known, second: Known) -> tuple[Known | Shape, ...]:
        a, b = fully_known(int_vector(first, "s0")), fully_known(int_vector(second, "s1"))
        if a is None or b is None:
            return Shape.of_rank(1), Shape.of_rank(1)
        return tuple(Known.of_ints(self.T, axes) for axes in _broadcast_axes(a, b))

    def evaluate(self, xp: ArrayModule, first: Array, second: Array) -> tuple[Array, ...]:
        return tuple(xp.asarray(axes) for axes in _broadcast_axes(first.tolist(), second.tolist()))


def _broadcast_axes(first: list[int], second: list[int]) -> list[list[int]]:
    rank = len(Shape(first).broadcast(Shape(second)))
    if first == second:
        return [[], []]
    padded = ([1] * (rank - len(dims)) + dims for dims in (first, second))
    return [[axis for axis, dim in enumerate(dims) if dim == 1] for dims in padded]
