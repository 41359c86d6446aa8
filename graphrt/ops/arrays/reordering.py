"""Ops that permute axes, or the elements along them."""

from __future__ import annotations

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.common import (
    INDEX_TYPE,
    INDEX_TYPE_32,
    INDEX_TYPE_64,
    check_indices,
    distinct_axes,
    int_vector,
)

_REVERSIBLE = one_of(dtypes.NUMERIC, dtypes.bool_, dtypes.string)


def _inverse(perm: Value) -> Value:
    axes = Call.ints(perm)
    if not axes:
        return ops.InvertPermutation(
            ops.SelectV2(perm < 0, perm + ops.Size(perm, perm.dtype), perm)
        )
    return sorted(range(len(axes)), key=lambda position: axes[position] % len(axes))


@op("Transpose", inputs="x: T, perm: Tperm", outputs="y: T")
class Transpose:
    """Permutes the axes: axis i of the result is axis `perm[i]` of the input."""

    fails_on = traits.UNEQUAL_SIZES
    moves_data = True
    host_inputs = ("perm",)

    T: DType
    Tperm: DType = INDEX_TYPE_32

    def shape(self, x: Known, perm: Known) -> Shape:
        axes = int_vector(perm, "perm")
        if axes is None:
            return Shape.of_rank(x.shape.rank)
        merge_dims(x.shape.rank, len(axes), "input's rank and the length of perm")
        distinct_axes(axes, len(axes))
        return Shape([None if axis is None else x.shape[axis] for axis in axes])

    def evaluate(self, xp: ArrayModule, x: Array, perm: Array) -> Array:
        return x.transpose(perm.tolist())

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Transpose(grad, _inverse(forward.inputs[1])), None


@op("ConjugateTranspose", inputs="x: T, perm: Tperm", outputs="y: T")
class ConjugateTranspose(Transpose):
    """Permutes the axes and takes the complex conjugate."""

    moves_data = False

    def evaluate(self, xp: ArrayModule, x: Array, perm: Array) -> Array:
        return super().evaluate(xp, x.conj() if self.T.is_complex else x, perm)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.ConjugateTranspose(grad, _inverse(forward.inputs[1])), None


@op("InvertPermutation", inputs="x: T", outputs="y: T")
class InvertPermutation:
    """The permutation that undoes `x`."""

    T: DType = INDEX_TYPE_32

    def shape(self, x: Known) -> Shape:
        return x.shape.with_rank(1)

    def evaluate(self, xp: ArrayModule, x: Array) -> Array:
        check_indices(xp, x, x.size, "x")
        inverse = xp.full_like(x, -1)
        inverse[x] = xp.arange(x.size)
        if (inverse < 0).any():
            raise InvalidArgumentError(
                f"x lacks {int(inverse.argmin())}, so it is no permutation.",
                f"list each number below {x.size} once.",
            )
        return inverse


@op("ReverseV2", inputs="tensor: T, axis: Tidx", outputs="output: T")
class ReverseV2:
    """Reverses the listed axes."""

    fails_on = traits.UNEQUAL_SIZES
    moves_data = True
    host_inputs = ("axis",)
    view_operation = "slice"

    Tidx: DType = INDEX_TYPE_32
    T: DType = _REVERSIBLE

    def shape(self, tensor: Known, axis: Known) -> Shape:
        axes = int_vector(axis, "axis")
        if axes is not None and tensor.shape.rank is not None:
            distinct_axes(axes, tensor.shape.rank)
        return tensor.shape

    def evaluate(self, xp: ArrayModule, tensor: Array, axis: Array) -> Array:
        return xp.flip(tensor, tuple(axis.tolist()))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.ReverseV2(grad, forward.inputs[1]), None


@op("Reverse", inputs="tensor: T, dims: bool", outputs="output: T")
class Reverse:
    """Reverses the axes for which `dims` is true."""

    T: DType = _REVERSIBLE

    def shape(self, tensor: Known, dims: Known) -> Shape:
        flags = dims.shape.with_rank(1, "dims")[0]
        merge_dims(tensor.shape.rank, flags, "input's rank and the length of dims")
        return tensor.shape

    def evaluate(self, xp: ArrayModule, tensor: Array, dims: Array) -> Array:
        return xp.flip(tensor, tuple(xp.flatnonzero(dims).tolist()))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Reverse(grad, forward.inputs[1]), None


@op("ReverseSequence", inputs="input: T, seq_lengths: Tlen", outputs="output: T")
class ReverseSequence:
    """Reverses the first `seq_lengths[i]` steps of each sequence i in a batch."""

    seq_dim: int
    batch_dim: int = 0
    T: DType
    Tlen: DType = INDEX_TYPE_64

    def shape(self, value: Known, lengths: Known) -> Shape:
        if self.seq_dim == self.batch_dim or min(self.seq_dim, self.batch_dim) < 0:
            raise InvalidArgumentError(
                f"seq_dim is {self.seq_dim} and batch_dim is {self.batch_dim}.",
                "use two different axes, counted from the front.",
            )
        batch = lengths.shape.with_rank(1, "seq_lengths")[0]
        shape = value.shape.with_rank_at_least(self.seq_dim + 1)
        return shape.merge_dim(self.batch_dim, batch, "batch size and the number of lengths")

    def evaluate(self, xp: ArrayModule, value: Array, lengths: Array) -> Array:
        axes = self.batch_dim, self.seq_dim
        sequences = xp.moveaxis(value, axes, (0, 1))
        check_indices(xp, lengths, sequences.shape[1] + 1, "seq_lengths")
        steps, ends = xp.arange(sequences.shape[1]), lengths[:, None]
        sources = xp.where(steps < ends, ends - 1 - steps, steps)
        return xp.moveaxis(sequences[xp.arange(len(lengths))[:, None], sources], (0, 1), axes)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.ReverseSequence(grad, forward.inputs[1], self.seq_dim, self.batch_dim), None


@op("Roll", inputs="input: T, shift: Tshift, axis: Taxis", outputs="output: T")
class Roll:
    """Shifts elements along axes; those that leave at one end come back at the other."""

    moves_data = True
    host_inputs = ("shift", "axis")
    view_operation = "roll"

    T: DType
    Tshift: DType = INDEX_TYPE
    Taxis: DType = INDEX_TYPE

    def shape(self, value: Known, shift: Known, axis: Known) -> Shape:
        shift.shape.merge(axis.shape, "shapes of shift and axis").with_rank_at_most(1, "shift")
        rank = value.shape.with_rank_at_least(1).rank
        for each in axis.ints() or ():
            if each is not None and rank is not None:
                normalize_axis(each, rank)
        return value.shape

    def evaluate(self, xp: ArrayModule, value: Array, shift: Array, axis: Array) -> Array:
        if not axis.size:
            return value
        return xp.roll(value, shift.reshape(-1).tolist(), axis.reshape(-1).tolist())

    def gradient(self, forward: Call, grad: Value) -> Value:
        _, shift, axis = forward.inputs
        return ops.Roll(grad, -shift, axis), None, None
