"""Ops that make a tensor by repeating values."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.lists import Optional, TensorList
from graphrt.ir.shape import UNKNOWN, Shape, merge_dims, normalize_axis, product
from graphrt.ir.values import Array
from graphrt.ops.common import INDEX_TYPE_32, blank, count_of, int_vector


@op("Fill", inputs="dims: index_type, value: T", outputs="output: T")
class Fill:
    """A tensor with one value everywhere."""

    moves_data = True
    host_inputs = sized_by = ("dims",)

    T: DType
    index_type: DType = INDEX_TYPE_32

    def shape(self, dims: Known, value: Known) -> Shape:
        # Old graphs give a scalar for a one-element vector, and the other way round.
        if not value.shape.is_compatible_with((1,)):
            value.shape.with_rank(0, "the value")
        dims.shape.with_rank_at_most(1, "dims")
        return Shape(dims.ints())

    def evaluate(self, xp: ArrayModule, dims: Array, value: Array) -> Array:
        return xp.full(dims.reshape(-1).tolist(), value.reshape(()), value.dtype)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return None, forward.reshaped_like(forward.total(grad), forward.inputs[1])


@op("Empty", inputs="shape: int32", outputs="output: dtype", stateful=True)
class Empty:
    """A tensor to be written later. It holds zeros, whatever `init` says."""

    sized_by = ("shape",)

    dtype: DType
    init: bool = False

    def shape(self, dims: Known) -> Shape:
        return dims.as_shape()

    def evaluate(self, xp: ArrayModule, dims: Array) -> Array:
        return blank(xp, dims.tolist(), self.dtype.numpy)


@op("ZerosLike", inputs="x: T", outputs="y: T")
class ZerosLike:
    """Zeros in the shape of the input; for a list, a list of zeros."""

    fails_on = traits.NOTHING
    elementwise = traits.BROADCAST
    takes_handles = True
    differentiable: ClassVar[bool] = False

    T: DType

    def shape(self, x: Known) -> Known:
        return Known(self.T, x.shape, item=x.item and x.item.without_value())

    def evaluate(self, xp: ArrayModule, x: Any) -> Any:
        return _zeros_like(xp, x)

    def formula(self, xp: ArrayModule, x: Any) -> Any:
        return xp.zeros_like(x)


def _zeros_like(xp: ArrayModule, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, TensorList | Optional):
        return value._replace(items=tuple(_zeros_like(xp, item) for item in value.items))
    if not isinstance(value, xp.ndarray | xp.generic):
        raise InvalidArgumentError("this kind of handle has no zeros.", "give a tensor or a list.")
    return blank(xp, value.shape, value.dtype)


@op("OnesLike", inputs="x: T", outputs="y: T")
class OnesLike:
    """Ones in the shape of the input."""

    fails_on = traits.NOTHING
    elementwise = traits.BROADCAST
    differentiable: ClassVar[bool] = False

    T: DType = one_of(dtypes.NUMERIC, dtypes.bool_)

    def shape(self, x: Known) -> Shape:
        return x.shape

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        return xp.ones_like(x)

    formula = evaluate


@op("BroadcastTo", inputs="input: T, shape: Tidx", outputs="output: T")
class BroadcastTo:
    """Repeats the input along new leading axes and axes of size 1."""

    moves_data = True
    host_inputs = sized_by = ("shape",)

    T: DType
    Tidx: DType = INDEX_TYPE_32

    def shape(self, value: Known, sizes: Known) -> Shape:
        target = sizes.as_shape()
        if target.dims is None or value.shape.dims is None:
            return target
        stretched = Shape([None if dim == 1 else dim for dim in value.shape])
        stretched = (None,) * (len(target) - len(stretched)) + stretched
        if not target.is_compatible_with(stretched):
            raise InvalidArgumentError(
                f"the shape {value.shape} does not broadcast to {target}.",
                "counted from the last axis, each of the input's sizes must be 1 or the new size.",
            )
        return target.merge(stretched)

    def evaluate(self, xp: ArrayModule, value: Array, sizes: Array) -> Array:
        return xp.broadcast_to(value, sizes.tolist())

    def gradient(self, forward: Call, grad: Value) -> Value:
        return forward.unbroadcast(grad, forward.inputs[0], [forward.output.shape]), None


@op("Tile", inputs="input: T, multiples: Tmultiples", outputs="output: T")
class Tile:
    """Repeats the input a number of times along each axis."""

    fails_on = traits.SHAPES
    moves_data = True
    host_inputs = sized_by = ("multiples",)

    T: DType
    Tmultiples: DType = INDEX_TYPE_32

    def shape(self, value: Known, multiples: Known) -> Shape:
        times = int_vector(multiples, "multiples")
        if times is None:
            return Shape.of_rank(value.shape.rank)
        merge_dims(value.shape.rank, len(times), "input's rank and the number of multiples")
        if any(count is not None and count < 0 for count in times):
            raise InvalidArgumentError(f"multiples is {times}.", "make each 0 or more.")
        return Shape(map(product, zip(value.shape.with_rank(len(times)), times, strict=True)))

    def evaluate(self, xp: ArrayModule, value: Array, multiples: Array) -> Array:
        pairs = list(zip(multiples.tolist(), value.shape, strict=True))
        sizes = [count * size for count, size in pairs]
        if 0 in sizes:
            return blank(xp, sizes, value.dtype)
        # Broadcasting checks the size for overflow, on which `np.tile` can crash.
        spread = value.reshape([size for _, old in pairs for size in (1, old)])
        repeated = xp.broadcast_to(spread, [size for pair in pairs for size in pair])
        return repeated.reshape(sizes)

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, multiples = forward.inputs
        times, dims = forward.ints(multiples), value.shape.concrete
        if times is not None and dims is not None:  # with fewer axes, which kernels can then take
            sizes = [size for pair in zip(times, dims, strict=True) for size in pair]
            kept = [axis for axis, size in enumerate(sizes) if size != 1]
            by_tile = ops.Reshape(grad, np.array([sizes[axis] for axis in kept], np.int64))
            tiles = np.flatnonzero([axis % 2 == 0 for axis in kept])
            return forward.reshaped_like(ops.Sum(by_tile, tiles), value), None
        paired = ops.Reshape(
            ops.Pack([multiples, forward.shape_of(value, self.Tmultiples)], 1), [-1]
        )
        return ops.Sum(ops.Reshape(grad, paired), ops.Range(0, ops.Size(paired), 2)), None


@op("OneHot", inputs="indices: TI, depth: int32, on_value: T, off_value: T", outputs="output: T")
class OneHot:
    """Adds an axis that holds `on_value` at each index, and `off_value` elsewhere."""

    moves_data = True
    host_inputs = sized_by = ("depth",)

    differentiable: ClassVar[bool] = False

    axis: int = -1
    T: DType
    TI: DType = one_of(dtypes.uint8, dtypes.int8, dtypes.INDEX, default=dtypes.int64)

    def shape(self, indices: Known, depth: Known, on_value: Known, off_value: Known) -> Shape:
        size, dims = count_of(depth, "depth"), indices.shape.dims
        on_value.shape.with_rank(0, "on_value")
        off_value.shape.with_rank(0, "off_value")
        if self.axis < -1:
            raise InvalidArgumentError(f"axis is {self.axis}.", "use -1, or count from the front.")
        if dims is None:
            return UNKNOWN
        axis = normalize_axis(self.axis, len(dims) + 1)
        return Shape((*dims[:axis], size, *dims[axis:]))

    def evaluate(
        self, xp: ArrayModule, indices: Array, depth: Array, on_value: Array, off_value: Array
    ) -> Array:
        is_on = indices[..., None] == xp.arange(int(depth))
        return xp.where(xp.moveaxis(is_on, -1, self.axis), on_value, off_value)
