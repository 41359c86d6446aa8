"""Ops that read or change part of a variable, in both their ref and resource forms."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError, OutOfRangeError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, named, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import (
    COMBINERS,
    check_nd_updates,
    combine_rows,
    gather,
    gather_gradient,
    gather_nd,
    gather_nd_gradient,
    gathered_nd_shape,
    gathered_shape,
    scatter_nd,
)
from graphrt.ops.arrays.strided import Sliced
from graphrt.ops.common import INDEX_TYPE, check_indices, declare_member, held, leading_rows
from graphrt.ops.stateful.variables import Variable, as_variable


def value_shape(variable: Known) -> Shape:
    """What is known of the shape of the value behind a handle or a reference."""
    return held(variable) if variable.dtype.is_handle else variable.shape


class _Read:
    """A read whose checks need the variable's shape, and so are repeated when it runs."""

    reads = traits.VARIABLE

    dtype: DType
    Tindices: DType = INDEX_TYPE

    def result_shape(self, params: Shape, indices: Shape) -> Shape:
        raise NotImplementedError

    def pick(self, xp: ArrayModule, params: Array, indices: Array) -> Array:
        raise NotImplementedError

    def shape(self, handle: Known, indices: Known) -> Shape:
        return self.result_shape(held(handle), indices.shape)

    def execute(self, context: Context, handle: Any, indices: Array) -> Array:
        params = as_variable(handle).read(self.dtype)
        self.result_shape(Shape(params.shape), Shape(indices.shape))
        return self.pick(np, params, indices)


@op("ResourceGather", "resource: resource, indices: Tindices", "output: dtype", stateful=True)
class ResourceGather(_Read):
    """The variable's slices at `indices`, along the axis after the first `batch_dims`."""

    batch_dims: int = 0
    validate_indices: bool = True

    def result_shape(self, params: Shape, indices: Shape) -> Shape:
        return gathered_shape(params, indices, self.axis(indices.rank or 0), self.batch_dims)

    def pick(self, xp: ArrayModule, params: Array, indices: Array) -> Array:
        return gather(xp, params, indices, self.axis(indices.ndim), self.batch_dims)

    def axis(self, index_rank: int) -> int:
        return self.batch_dims + (index_rank if self.batch_dims < 0 else 0)

    def gradient(self, forward: Call, grad: Value) -> Value:
        handle, indices = forward.inputs
        axis = self.batch_dims if self.batch_dims >= 0 else ops.Rank(indices) + self.batch_dims
        return gather_gradient(
            grad, ops.VariableShape(handle), indices, axis, self.batch_dims
        ), None


@op("ResourceGatherNd", "resource: resource, indices: Tindices", "output: dtype", stateful=True)
class ResourceGatherNd(_Read):
    """The variable's elements or slices at the coordinates along the last axis of `indices`."""

    def result_shape(self, params: Shape, indices: Shape) -> Shape:
        return gathered_nd_shape(params, indices)

    def pick(self, xp: ArrayModule, params: Array, indices: Array) -> Array:
        return gather_nd(xp, params, indices)

    def gradient(self, forward: Call, grad: Value) -> Value:
        handle, indices = forward.inputs
        return gather_nd_gradient(grad, ops.VariableShape(handle, self.Tindices), indices), None


class _Update:
    """Replaces a variable's value with a changed copy. The ref form gives the variable back."""

    writes = traits.VARIABLE

    differentiable: ClassVar[bool] = False

    T: DType

    gives_ref: ClassVar[bool] = False

    def check(self, target: Shape, *inputs: Known) -> None:
        raise NotImplementedError

    def updated(self, xp: ArrayModule, target: Array, *inputs: Array) -> Array:
        raise NotImplementedError

    def shape(self, variable: Known, *inputs: Known) -> Known | None:
        self.check(value_shape(variable), *inputs)
        return variable if self.gives_ref else None

    def execute(self, context: Context, handle: Any, *inputs: Array) -> Variable | None:
        variable = as_variable(handle)
        with variable.lock:
            target = variable.read(self.T)
            self.check(Shape(target.shape), *map(Known.of, inputs))
            variable.assign(self.updated(np, target, *inputs))
        return variable if self.gives_ref else None


class _Scatter(_Update):
    Tindices: DType = INDEX_TYPE

    how: ClassVar[str]

    def check(self, target: Shape, *inputs: Known) -> None:
        indices, updates = inputs
        rows = indices.shape + target.with_rank_at_least(1, "the variable")[1:]
        if updates.shape.rank != 0:
            updates.shape.merge(rows, "shapes of updates and of the rows they update")

    def updated(self, xp: ArrayModule, target: Array, *inputs: Array) -> Array:
        indices, updates = inputs
        check_indices(xp, indices, len(target))
        allows_zero = self.how != "divide" or (self.gives_ref and not self.T.is_integer)
        if not allows_zero and not updates.all():
            raise InvalidArgumentError("the variable is divided by 0.", "keep 0 out of updates.")
        result = target.copy()
        rows = leading_rows(xp.broadcast_to(updates, indices.shape + target.shape[1:]), indices)
        combine_rows(xp, result, indices.reshape(-1), rows, self.how)
        return result


class _RefScatter(_Scatter):
    use_locking: bool


class _ScatterNd(_Update):
    Tindices: DType = INDEX_TYPE
    use_locking: bool = True
    bad_indices_policy: str = ""

    how: ClassVar[str]

    def check(self, target: Shape, *inputs: Known) -> None:
        indices, updates = inputs
        check_nd_updates(target, indices.shape, updates.shape)

    def updated(self, xp: ArrayModule, target: Array, *inputs: Array) -> Array:
        indices, updates = inputs
        return scatter_nd(xp, target, indices, updates, self.how, self.bad_indices_policy)


def _declare_scatters(suffix: str, how: str) -> None:
    inputs, output = "indices: Tindices, updates: T", "output_ref: Ref(T)"
    is_assignment = how == "assign"
    allowed = () if is_assignment else dtypes.NUMERIC
    ref_form = {"how": how, "T": one_of(allowed), "use_locking": is_assignment, "gives_ref": True}

    summary = f"Combines `updates` ({how}) into the variable's rows at `indices`."
    declare_member(
        _RefScatter, f"Scatter{suffix}", f"ref: Ref(T), {inputs}", output, summary, **ref_form
    )
    declare_member(
        _Scatter,
        f"ResourceScatter{suffix}",
        "resource: resource, indices: Tindices, updates: dtype",
        "",
        summary,
        how=how,
        T=named("dtype")._replace(allowed=allowed),
    )
    if suffix not in COMBINERS:
        return
    summary = f"Combines `updates` ({how}) into the variable at the coordinates in `indices`."
    declare_member(
        _ScatterNd, f"ScatterNd{suffix}", f"ref: Ref(T), {inputs}", output, summary, **ref_form
    )
    declare_member(
        _ScatterNd, f"ResourceScatterNd{suffix}", f"ref: resource, {inputs}", "", summary, how=how
    )


for _suffix, _how in {**COMBINERS, "Mul": "multiply", "Div": "divide"}.items():
    _declare_scatters(_suffix, _how)

_SLICE_INPUTS = "begin: Index, end: Index, strides: Index, value: T"


@op("ResourceStridedSliceAssign", f"ref: resource, {_SLICE_INPUTS}", stateful=True)
class ResourceStridedSliceAssign(Sliced, _Update):
    """Puts `value` in a strided slice of the variable."""

    Index: DType = INDEX_TYPE

    def check(self, target: Shape, *inputs: Known) -> None:
        self.check_assigned(target, inputs[-1].shape, *inputs[:-1])

    def updated(self, xp: ArrayModule, target: Array, *inputs: Array) -> Array:
        result = target.copy()
        self.view(result, *inputs[:-1])[...] = inputs[-1]
        return result


@op("StridedSliceAssign", f"ref: Ref(T), {_SLICE_INPUTS}", "output_ref: Ref(T)")
class StridedSliceAssign(ResourceStridedSliceAssign):
    """Puts `value` in a strided slice of the variable, and gives the variable."""

    gives_ref = True


@op("CountUpTo", "ref: Ref(T)", "output: T")
@op("ResourceCountUpTo", "resource: resource", "output: T", stateful=True)
class CountUpTo:
    """Adds 1 to a scalar variable that is below `limit`, and gives its value from before."""

    writes = traits.VARIABLE

    limit: int
    T: DType = INDEX_TYPE

    def shape(self, variable: Known) -> Shape:
        value_shape(variable).with_rank(0, "the variable")
        return SCALAR

    def execute(self, context: Context, handle: Any) -> Array:
        variable = as_variable(handle)
        with variable.lock:
            count = variable.read(self.T)
            self.shape(Known.of(count))
            if int(count) >= self.limit:
                raise OutOfRangeError(
                    f"variable {variable.name!r} has reached the limit of {self.limit}.",
                    "reset it to count again.",
                )
            variable.assign(count + 1)
        return count
