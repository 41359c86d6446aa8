"""Ops that pick elements or slices by index."""

from __future__ import annotations

from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import (
    gather,
    gather_gradient,
    gather_nd,
    gather_nd_gradient,
    gathered_nd_shape,
    gathered_shape,
)
from graphrt.ops.common import INDEX_TYPE, followed_ints, with_ints


def _gathered(params: Known, indices: Known, axis: int | None, batch_dims: int) -> Known | Shape:
    shape = gathered_shape(params.shape, indices.shape, axis, batch_dims)
    elements = followed_ints(params)
    places = None if elements is None else followed_ints(indices)
    if elements is None or places is None:
        return shape
    # A bad index gives an unknown element: its error is raised when the node runs.
    picked = [elements[at] if at is not None and 0 <= at < len(elements) else None for at in places]
    return with_ints(params.dtype, shape, picked)


@op("GatherV2", inputs="params: Tparams, indices: Tindices, axis: Taxis", outputs="output: Tparams")
class GatherV2:
    """The slices at `indices` along an axis; the first `batch_dims` axes are paired."""

    moves_data = gathers = True
    host_inputs = ("axis",)

    batch_dims: int = 0
    Tparams: DType
    Tindices: DType = one_of(dtypes.int16, dtypes.INDEX)
    Taxis: DType = INDEX_TYPE

    def shape(self, params: Known, indices: Known, axis: Known) -> Known | Shape:
        return _gathered(params, indices, axis.as_int("axis"), self.batch_dims)

    def evaluate(self, xp: ArrayModule, params: Array, indices: Array, axis: Array) -> Array:
        return gather(xp, params, indices, int(axis), self.batch_dims)

    def gradient(self, forward: Call, grad: Value) -> Value:
        params, indices, axis = forward.inputs
        sizes, axis = forward.shape_of(params), forward.scalar(axis)
        return gather_gradient(grad, sizes, indices, axis, self.batch_dims), None, None


@op("Gather", inputs="params: Tparams, indices: Tindices", outputs="output: Tparams")
class Gather:
    """The slices at `indices` along the first axis."""

    moves_data = gathers = True

    validate_indices: bool = True
    Tparams: DType
    Tindices: DType = INDEX_TYPE

    def shape(self, params: Known, indices: Known) -> Known | Shape:
        return _gathered(params, indices, 0, 0)

    def evaluate(self, xp: ArrayModule, params: Array, indices: Array) -> Array:
        return gather(xp, params, indices, 0)

    def gradient(self, forward: Call, grad: Value) -> Value:
        params, indices = forward.inputs
        return gather_gradient(grad, forward.shape_of(params), indices, 0, 0), None


@op("GatherNd", inputs="params: Tparams, indices: Tindices", outputs="output: Tparams")
class GatherNd:
    """The elements or slices at the coordinates along the last axis of `indices`."""

    moves_data = True

    Tparams: DType
    Tindices: DType = one_of(dtypes.int16, dtypes.INDEX)
    bad_indices_policy: str = ""

    def shape(self, params: Known, indices: Known) -> Shape:
        return gathered_nd_shape(params.shape, indices.shape)

    def evaluate(self, xp: ArrayModule, params: Array, indices: Array) -> Array:
        return gather_nd(xp, params, indices, self.bad_indices_policy)

    def gradient(self, forward: Call, grad: Value) -> Value:
        params, indices = forward.inputs
        sizes = forward.shape_of(params, self.Tindices)
        return gather_nd_gradient(grad, sizes, indices, self.bad_indices_policy), None
