"""Ops that join tensors along an axis, and that take them apart."""

from __future__ import annotations

from itertools import accumulate

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Dim, Shape, merge_dims, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.common import (
    INDEX_TYPE_32,
    divide_evenly,
    followed_ints,
    int_vector,
    single_int,
    sum_dims,
    with_ints,
)
from graphrt.ops.elementwise.broadcasting import common_shape


def _joined_ints(values: list[Known]) -> list[Dim] | None:
    elements: list[Dim] = []
    for value in values:
        part = followed_ints(value)
        if part is None:
            return None
        elements += part
    return elements


@op("Pack", inputs="values: N * T", outputs="output: T")
class Pack:
    """Stacks tensors of one shape along a new axis."""

    fails_on = traits.UNEQUAL_SIZES
    moves_data = True

    N: int = at_least(1)
    T: DType
    axis: int = 0

    def shape(self, values: list[Known]) -> Known | Shape:
        each = common_shape(values)
        if each.dims is None:
            return UNKNOWN
        axis = normalize_axis(self.axis, len(each.dims) + 1)
        if not each.dims and self.T in dtypes.INDEX:
            return Known.of_ints(self.T, [(value.ints() or [None])[0] for value in values])
        return Shape((*each.dims[:axis], len(values), *each.dims[axis:]))

    def evaluate(self, xp: ArrayModule, values: list[Array]) -> Array:
        return xp.stack(values, self.axis)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Unpack(grad, self.N, self.axis)


@op("Unpack", inputs="value: T", outputs="output: num * T")
class Unpack:
    """The slices along an axis, without that axis."""

    moves_data = True
    view_operation = "slice"

    num: int = at_least(0)
    T: DType
    axis: int = 0

    def shape(self, value: Known) -> list[Known | Shape]:
        dims = value.shape.dims
        if dims is None:
            return [UNKNOWN] * self.num
        axis = normalize_axis(self.axis, len(dims))
        merge_dims(dims[axis], self.num, f"size of axis {axis} and num")
        if (elements := followed_ints(value)) is not None:
            return [with_ints(self.T, SCALAR, [element]) for element in elements]
        return [Shape(dims[:axis] + dims[axis + 1 :])] * self.num

    def evaluate(self, xp: ArrayModule, value: Array) -> list[Array]:
        slices = xp.moveaxis(value, self.axis, 0)
        return [slices[index, ...] for index in range(self.num)]

    def gradient(self, forward: Call, grads: list[Value]) -> Value:
        return ops.Pack(grads, self.axis)


def _concatenated(shapes: list[Shape], axis: int | None) -> Shape:
    rank = next((shape.rank for shape in shapes if shape.dims is not None), None)
    if rank == 0:
        raise InvalidArgumentError("scalars have no axis to be joined along.", "use Pack.")
    if rank is None or axis is None:
        return Shape.of_rank(rank)
    axis = normalize_axis(axis, rank)
    others = UNKNOWN
    for shape in shapes:
        across = shape.with_rank(rank, "each input").with_dim(axis, None)
        others = others.merge(across, f"shapes of the inputs, apart from axis {axis},")
    return others.with_dim(axis, sum_dims(*[shape[axis] for shape in shapes]))


class _Concat:
    fails_on = traits.UNEQUAL_SIZES

    N: int = at_least(2)
    T: DType

    def joined(self, values: list[Known], axis: Known) -> Known | Shape:
        along = single_int(axis, "the axis")
        shape = _concatenated([value.shape for value in values], along)
        # Known elements would spare the run, and with it the check of a fed axis.
        return shape if along is None else with_ints(self.T, shape, _joined_ints(values))

    def parts(self, grad: Value, values: list[Value], axis: Value) -> list[Value]:
        axis = Call.scalar(axis)
        return ops.SplitV(grad, [Call.size_along(value, axis) for value in values], axis, self.N)


@op("ConcatV2", inputs="values: N * T, axis: Tidx", outputs="output: T")
class ConcatV2(_Concat):
    """Joins tensors along an axis that they have."""

    moves_data = True
    host_inputs = ("axis",)

    Tidx: DType = INDEX_TYPE_32

    def shape(self, values: list[Known], axis: Known) -> Known | Shape:
        return self.joined(values, axis)

    def evaluate(self, xp: ArrayModule, values: list[Array], axis: Array) -> Array:
        return xp.concatenate(values, axis.item())

    def gradient(self, forward: Call, grad: Value) -> Value:
        return self.parts(grad, *forward.inputs), None


@op("Concat", inputs="concat_dim: int32, values: N * T", outputs="output: T")
class Concat(_Concat):
    """ConcatV2, with the axis first."""

    moves_data = True
    host_inputs = ("concat_dim",)

    def shape(self, axis: Known, values: list[Known]) -> Known | Shape:
        return self.joined(values, axis)

    def evaluate(self, xp: ArrayModule, axis: Array, values: list[Array]) -> Array:
        return xp.concatenate(values, axis.item())

    def gradient(self, forward: Call, grad: Value) -> Value:
        return None, self.parts(grad, *reversed(forward.inputs))


@op(
    "ConcatOffset",
    inputs="concat_dim: int32, shape: N * shape_type",
    outputs="offset: N * shape_type",
)
class ConcatOffset:
    """Where tensors of these shapes start in their concatenation."""

    N: int = at_least(2)
    shape_type: DType = INDEX_TYPE_32

    def shape(self, axis: Known, shapes: list[Known]) -> list[Shape]:
        joined = _concatenated([shape.as_shape() for shape in shapes], axis.as_int("concat_dim"))
        return [Shape((joined.rank,))] * self.N

    def evaluate(self, xp: ArrayModule, axis: Array, shapes: list[Array]) -> list[Array]:
        sizes = xp.stack(shapes)
        offsets = xp.zeros_like(sizes)
        offsets[1:, int(axis)] = xp.cumsum(sizes[:-1, int(axis)])
        return list(offsets)


def _rejoined(parts: list[Value], axis: Value) -> Value:
    return ops.ConcatV2(parts, Call.scalar(axis)) if len(parts) > 1 else parts[0]


@op("Split", inputs="split_dim: int32, value: T", outputs="output: num_split * T")
class Split:
    """Cuts an axis into equal parts."""

    moves_data = True
    host_inputs = ("split_dim",)
    view_operation = "slice"
    viewed_input = 1

    num_split: int = at_least(1)
    T: DType

    def shape(self, split_dim: Known, value: Known) -> list[Shape]:
        axis = split_dim.as_int("split_dim")
        if axis is None:
            return [Shape.of_rank(value.shape.rank)] * self.num_split
        size = divide_evenly(value.shape[axis], self.num_split, f"the size of axis {axis}")
        return [value.shape.with_dim(axis, size)] * self.num_split

    def evaluate(self, xp: ArrayModule, axis: Array, value: Array) -> list[Array]:
        return xp.split(value, self.num_split, int(axis))

    def gradient(self, forward: Call, grads: list[Value]) -> Value:
        return None, _rejoined(grads, forward.inputs[0])


@op(
    "SplitV",
    inputs="value: T, size_splits: Tlen, split_dim: int32",
    outputs="output: num_split * T",
)
class SplitV:
    """Cuts an axis into parts of the given sizes, of which one may be left as -1."""

    family = "Split"
    moves_data = True
    host_inputs = ("size_splits", "split_dim")
    view_operation = "slice"

    num_split: int = at_least(1)
    T: DType
    Tlen: DType = one_of(dtypes.int8, dtypes.INDEX, default=dtypes.int64)

    def shape(self, value: Known, size_splits: Known, split_dim: Known) -> list[Shape]:
        axis = single_int(split_dim, "split_dim")
        sizes = int_vector(size_splits, "size_splits") or [None] * self.num_split
        merge_dims(size_splits.shape[0], self.num_split, "number of sizes and num_split")
        if axis is None:
            return [Shape.of_rank(value.shape.rank)] * self.num_split
        return [value.shape.with_dim(axis, size) for size in _part_sizes(sizes, value.shape[axis])]

    def evaluate(self, xp: ArrayModule, value: Array, sizes: Array, axis: Array) -> list[Array]:
        parts = _part_sizes(sizes.tolist(), value.shape[axis.item()])
        return xp.split(value, list(accumulate(parts[:-1])), axis.item())

    def gradient(self, forward: Call, grads: list[Value]) -> Value:
        return _rejoined(grads, forward.inputs[2]), None, None


def _part_sizes(given: list[Dim], total: Dim) -> list[Dim]:
    sizes = [None if size == -1 else size for size in given]
    if given.count(-1) > 1 or any(size is not None and size < 0 for size in sizes):
        raise InvalidArgumentError(
            f"size_splits is {given}.", "use sizes of 0 or more, and at most one -1."
        )
    if total is None:
        return sizes
    rest = total - sum(filter(None, sizes))
    if rest < 0 or (rest and None not in sizes):
        raise InvalidArgumentError(
            f"size_splits is {given}, but the axis has size {total}.",
            f"use sizes that add up to {total}.",
        )
    return [rest if size is None else size for size in sizes] if sizes.count(None) == 1 else sizes
