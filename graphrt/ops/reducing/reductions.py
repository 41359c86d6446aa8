"""Ops that reduce axes to one value, or to the position of one."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import FLOAT, INDEX, NUMERIC, REAL, DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape, normalize_axis, product
from graphrt.ir.values import Array
from graphrt.ops.common import distinct_axes, reduced_shape

Axes = tuple[int, ...]

_INPUTS = "input: T, reduction_indices: Tidx"
_BOOL_INPUTS = "input: bool, reduction_indices: Tidx"


def accurate_sum(xp: ArrayModule, x: Array, axes: Axes | None) -> Array:
    """Floats are added in double precision: along outer axes, NumPy's error grows with length."""
    wide = xp.result_type(x.dtype, xp.float64) if x.dtype.kind in "fc" else x.dtype
    return xp.sum(x, axes, dtype=wide).astype(x.dtype)


def _known_axes(forward: Call) -> list[int] | None:
    """The reduced axes, counted from the front and in order."""
    listed, rank = forward.ints(forward.inputs[1]), forward.inputs[0].shape.rank
    return None if listed is None or rank is None else sorted(distinct_axes(listed, rank))


def _is_reduced(x: Value, indices: Value) -> Value:
    """A bool for each axis of `x`."""
    rank, listed = ops.Rank(x), ops.Reshape(Call.cast(indices, dtypes.int32), [-1, 1])
    axes = ops.Range(0, rank, 1)
    return ops.Any(ops.Equal(axes, listed) | ops.Equal(axes - rank, listed), 0)


def _product_of_others(x: Value, axis: int) -> Value:
    """Not the whole product over each element, which fails at zeros."""
    before = ops.Cumprod(x, axis, exclusive=True)
    return before * ops.Cumprod(x, axis, exclusive=True, reverse=True)


class Reduction:
    """A subclass gives `reduce`, which drops the axes."""

    may_keep_subnormals = True
    accumulates = True
    fails_on = traits.UNEQUAL_SIZES
    host_inputs = ("reduction_indices",)

    widen_half: ClassVar[bool] = True

    keep_dims: bool = False
    Tidx: DType = one_of(INDEX, default=dtypes.int32)

    def shape(self, x: Known, indices: Known) -> Shape:
        listed = indices.ints()
        if x.shape.dims is None:
            return UNKNOWN
        dims = x.shape.dims
        axes = distinct_axes(listed or (), len(dims))
        if listed is not None and len(axes) == len(listed):
            return reduced_shape(x.shape, axes, self.keep_dims)
        if self.keep_dims:
            return Shape(1 if axis in axes or dim == 1 else None for axis, dim in enumerate(dims))
        if listed is None:
            return UNKNOWN if dims else SCALAR
        x.shape.with_rank_at_least(len(listed))
        return Shape.of_rank(len(dims) - len(listed))

    def evaluate(self, xp: ArrayModule, x: Array, indices: Array) -> Array:
        axes = distinct_axes(indices.reshape(-1).tolist(), x.ndim)
        reduced = self.reduce(xp, x, axes)
        return xp.expand_dims(reduced, axes) if self.keep_dims else reduced

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        raise NotImplementedError

    def with_axes(self, forward: Call, reduced: Value) -> Value:
        """`reduced`, which is like the result, made to broadcast against the input."""
        x, indices = forward.inputs
        if self.keep_dims or reduced.shape.rank == 0:
            return reduced
        if (axes := _known_axes(forward)) is None:
            return ops.Reshape(reduced, ops.SelectV2(_is_reduced(x, indices), 1, ops.Shape(x)))
        for axis in axes if axes != list(range(len(axes))) else ():
            reduced = ops.ExpandDims(reduced, axis)
        return reduced


@op("Sum", inputs=_INPUTS, outputs="output: T")
class Sum(Reduction):
    """The sum over some axes."""

    reduction_operation = "sum"

    T: DType = one_of(NUMERIC)

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        if all(x.shape[axis] == 1 for axis in axes):
            return x.squeeze(axes)  # adding to zero would lose the sign of -0
        return accurate_sum(xp, x, axes)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.BroadcastTo(
            self.with_axes(forward, grad), forward.shape_of(forward.inputs[0])
        ), None


@op("Mean", inputs=_INPUTS, outputs="output: T")
class Mean(Sum):
    """The mean over some axes; that of integers is rounded toward zero."""

    fails_on_integers = True
    reduction_operation = "mean"

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        count = math.prod(x.shape[axis] for axis in axes)
        if count == 0 and not self.T.is_floating:
            count = 1  # the mean of nothing is NaN for floats, and 0 otherwise
        if not self.T.is_integer:
            return super().reduce(xp, x, axes) / count
        total = xp.sum(x, axes, dtype=f"{self.T.kind}8")
        return (total - xp.fmod(total, count)) // count

    def gradient(self, forward: Call, grad: Value) -> Value:
        x, axes = forward.inputs[0], _known_axes(forward)
        count: Value = None if axes is None else product(x.shape[axis] for axis in axes)
        if count is None and axes is not None and len(axes) == 1:
            count = ops.Cast(forward.size_along(x, axes[0]), DstT=self.T)
        elif count is None:
            count = ops.Cast(ops.Size(x) // ops.Maximum(ops.Size(grad), 1), DstT=self.T)
        return super().gradient(forward, grad / count)


@op("Prod", inputs=_INPUTS, outputs="output: T")
class Prod(Reduction):
    """The product over some axes."""

    reduction_operation = "prod"

    T: DType = one_of(NUMERIC)

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        return xp.prod(x, axes, dtype=x.dtype)

    def gradient(self, forward: Call, grad: Value) -> Value:
        x, indices = forward.inputs
        grad, axes = self.with_axes(forward, grad), _known_axes(forward)
        if axes is not None and len(axes) == 1:
            return grad * forward.conj(_product_of_others(x, axes[0])), None
        is_reduced = _is_reduced(x, indices)
        order = ops.ConcatV2([ops.Where(is_reduced), ops.Where(~is_reduced)], 0)[:, 0]
        moved = ops.Transpose(x, order)
        count = ops.Prod(ops.SelectV2(is_reduced, ops.Shape(x), 1), 0)
        others = _product_of_others(ops.Reshape(moved, [count, ops.Size(forward.output)]), 0)
        others = ops.Transpose(forward.reshaped_like(others, moved), ops.InvertPermutation(order))
        return grad * forward.conj(others), None


@op("EuclideanNorm", inputs=_INPUTS, outputs="output: T")
class EuclideanNorm(Reduction):
    """The square root of the sum of squared magnitudes over some axes."""

    T: DType = one_of(NUMERIC)

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        total = accurate_sum(xp, x * xp.conj(x), axes).real
        return xp.sqrt(total.astype(xp.float64))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return forward.inputs[0] * self.with_axes(forward, grad / forward.output), None


class _Extreme(Reduction):
    def gradient(self, forward: Call, grad: Value) -> Value:
        """Equal extremes share the gradient."""
        x, indices = forward.inputs
        chosen = ops.Cast(ops.Equal(x, self.with_axes(forward, forward.output)), DstT=x.dtype)
        return chosen / ops.Sum(chosen, indices, keep_dims=True) * self.with_axes(
            forward, grad
        ), None


@op("Max", inputs=_INPUTS, outputs="output: T")
class Max(_Extreme):
    """The largest value over some axes; NaN if there is one."""

    reduction_operation = "max"

    T: DType = one_of(REAL)

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        return xp.max(x, axes, initial=np.iinfo(x.dtype).min if self.T.is_integer else -np.inf)


@op("Min", inputs=_INPUTS, outputs="output: T")
class Min(_Extreme):
    """The smallest value over some axes; NaN if there is one."""

    reduction_operation = "min"

    T: DType = one_of(REAL)

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        return xp.min(x, axes, initial=np.iinfo(x.dtype).max if self.T.is_integer else np.inf)


@op("All", inputs=_BOOL_INPUTS, outputs="output: bool")
class All(Reduction):
    """Whether every value along some axes is true."""

    reduction_operation = "min"

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        return xp.all(x, axes)


@op("Any", inputs=_BOOL_INPUTS, outputs="output: bool")
class Any(Reduction):
    """Whether a value along some axes is true."""

    reduction_operation = "max"

    def reduce(self, xp: ArrayModule, x: Array, axes: Axes) -> Array:
        return xp.any(x, axes)


@op("L2Loss", inputs="t: T", outputs="output: T")
class L2Loss:
    """Half the sum of the squares."""

    accumulates = True

    widen_half: ClassVar[bool] = True

    T: DType = one_of(FLOAT)

    def shape(self, t: Known) -> Shape:
        return SCALAR

    def evaluate(self, xp: ArrayModule, t: Array) -> Array:
        return accurate_sum(xp, t * t * 0.5, None)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return forward.inputs[0] * grad


def _without_nan(xp: ArrayModule, x: Array, stand_in: float) -> Array:
    """NumPy can look first, which spares a copy. A GPU would have to be waited for."""
    if x.dtype.kind != "f" or (xp is np and not np.isnan(x.max(initial=0))):
        return x
    return xp.fmax(x, stand_in) if stand_in < 0 else xp.fmin(x, stand_in)


class _Position:
    host_inputs = ("dimension",)

    widen_half: ClassVar[bool] = True

    T: DType = one_of(REAL, dtypes.bool_)
    Tidx: DType = one_of(INDEX, dtypes.int16, default=dtypes.int32)
    output_type: DType = one_of(INDEX, dtypes.int16, dtypes.uint16, default=dtypes.int64)

    def shape(self, x: Known, dimension: Known) -> Shape:
        index = dimension.as_int("the dimension")
        rank = x.shape.with_rank_at_least(1).rank
        if rank is None:
            return UNKNOWN
        if index is None:
            return Shape.of_rank(rank - 1)
        axis = normalize_axis(index, rank)
        if x.shape[axis] == 0:
            raise InvalidArgumentError(
                f"axis {index} is empty, so it has no position to give.", "reduce another axis."
            )
        return x.shape[:axis] + x.shape[axis + 1 :]


@op("ArgMax", inputs="input: T, dimension: Tidx", outputs="output: output_type")
class ArgMax(_Position):
    """The first position of the largest value along an axis. NaN is passed over."""

    reduction_operation = "argmax"

    def evaluate(self, xp: ArrayModule, x: Array, dimension: Array) -> Array:
        return xp.argmax(_without_nan(xp, x, -np.inf), int(dimension))


@op("ArgMin", inputs="input: T, dimension: Tidx", outputs="output: output_type")
class ArgMin(_Position):
    """The first position of the smallest value along an axis. NaN is passed over."""

    reduction_operation = "argmin"

    def evaluate(self, xp: ArrayModule, x: Array, dimension: Array) -> Array:
        return xp.argmin(_without_nan(xp, x, np.inf), int(dimension))
