"""Ops that find elements by their value or their rank in order."""

from __future__ import annotations

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.arrays.indexing import gather_gradient
from graphrt.ops.common import COMPARABLE, INDEX_TYPE_32, count_of

_SMALL_INDEX_TYPE = one_of(dtypes.int16, dtypes.INDEX, default=dtypes.int32)


@op("Where", inputs="input: T", outputs="index: int64")
class Where:
    """The coordinates of the elements that are true or not zero, one to a row."""

    T: DType = one_of(dtypes.NUMERIC, dtypes.bool_, default=dtypes.bool_)

    def shape(self, value: Known) -> Shape:
        return Shape((None, value.shape.rank))

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        return xp.argwhere(value != 0)


def _check_row_length(shape: Shape, needed: Dim, what: str) -> None:
    length = shape.with_rank_at_least(1)[-1]
    if length is not None and needed is not None and length < needed:
        raise InvalidArgumentError(
            f"{what} needs {needed} elements on the last axis, which has {length}.",
            f"make {what} smaller.",
        )


def _by_ranked(forward: Call, grad: Value) -> Value:
    """The gradient of the input from which a TopK took its values."""
    value, places = forward.inputs[0], forward.cast(forward.outputs[1], dtypes.int32)
    return gather_gradient(grad, forward.shape_of(value), places, -1, -1)


class _TopK:
    may_keep_subnormals = True

    sorted: bool = True
    T: DType = one_of(dtypes.REAL)

    widen_half = True

    def shapes(self, shape: Shape, k: Dim) -> tuple[Shape, Shape]:
        _check_row_length(shape, k, "k")
        return shape.with_dim(-1, k), shape.with_dim(-1, k)

    def largest(self, xp: ArrayModule, value: Array, k: int) -> tuple[Array, Array]:
        """The first of equals comes first. NaN comes last, as in ArgMax."""
        falling = ~value if self.T.is_integer else -value
        places = xp.argsort(falling, axis=-1, kind="stable")[..., :k]
        return xp.take_along_axis(value, places, -1), places


@op("TopKV2", inputs="input: T, k: Tk", outputs="values: T, indices: index_type")
class TopKV2(_TopK):
    """The `k` largest elements along the last axis, largest first, and where they are."""

    Tk: DType = _SMALL_INDEX_TYPE
    index_type: DType = _SMALL_INDEX_TYPE

    def shape(self, value: Known, k: Known) -> tuple[Shape, Shape]:
        length = value.shape.with_rank_at_least(1)[-1]
        if length is not None and length > 2 ** (8 * self.index_type.itemsize - 1):
            raise InvalidArgumentError(
                f"{self.index_type} cannot index {length} elements.", "use a wider index_type."
            )
        return self.shapes(value.shape, count_of(k, "k"))

    def evaluate(self, xp: ArrayModule, value: Array, k: Array) -> tuple[Array, Array]:
        return self.largest(xp, value, int(k))

    def gradient(self, forward: Call, grad: Value, _: None) -> Value:
        return _by_ranked(forward, grad), None


@op("TopK", inputs="input: T", outputs="values: T, indices: int32")
class TopK(_TopK):
    """TopKV2, with `k` as an attribute."""

    k: int = at_least(0)

    def shape(self, value: Known) -> tuple[Shape, Shape]:
        return self.shapes(value.shape, self.k)

    def evaluate(self, xp: ArrayModule, value: Array) -> tuple[Array, Array]:
        return self.largest(xp, value, self.k)

    def gradient(self, forward: Call, grad: Value, _: None) -> Value:
        return _by_ranked(forward, grad)


@op("NthElement", inputs="input: T, n: int32", outputs="values: T")
class NthElement:
    """The element that sorting the last axis would put at index `n`."""

    reverse: bool = False
    T: DType = one_of(dtypes.REAL)

    widen_half = True

    def shape(self, value: Known, n: Known) -> Shape:
        _check_row_length(value.shape, (count_of(n, "n") or 0) + 1, "n")
        return value.shape[:-1]

    def evaluate(self, xp: ArrayModule, value: Array, n: Array) -> Array:
        place = value.shape[-1] - 1 - int(n) if self.reverse else int(n)
        return xp.partition(value, place, axis=-1)[..., place]

    def gradient(self, forward: Call, grad: Value) -> Value:
        chosen = ops.Cast(
            ops.Equal(forward.inputs[0], ops.ExpandDims(forward.output, -1)), DstT=self.T
        )
        return chosen * ops.ExpandDims(grad / ops.Sum(chosen, -1), -1), None


class _InTopK:
    T: DType = INDEX_TYPE_32

    def batch(self, predictions: Known, targets: Known) -> Shape:
        rows = predictions.shape.with_rank(2, "predictions")[0]
        return targets.shape.with_rank(1, "targets").merge_dim(0, rows, "batch sizes")

    def hits(self, xp: ArrayModule, predictions: Array, targets: Array, k: int) -> Array:
        is_target = targets[:, None] == xp.arange(predictions.shape[1])
        own = xp.where(is_target, predictions, 0).sum(1, keepdims=True)
        is_decided = is_target.any(1) & xp.isfinite(predictions).all(1)
        return is_decided & ((predictions > own).sum(1) < k)


@op("InTopKV2", inputs="predictions: float32, targets: T, k: T", outputs="precision: bool")
class InTopKV2(_InTopK):
    """Whether each target class is among the `k` best of its row; ties count as in."""

    def shape(self, predictions: Known, targets: Known, k: Known) -> Shape:
        k.shape.with_rank(0, "k")
        return self.batch(predictions, targets)

    def evaluate(self, xp: ArrayModule, predictions: Array, targets: Array, k: Array) -> Array:
        return self.hits(xp, predictions, targets, int(k))


@op("InTopK", inputs="predictions: float32, targets: T", outputs="precision: bool")
class InTopK(_InTopK):
    """InTopKV2, with `k` as an attribute."""

    k: int

    def shape(self, predictions: Known, targets: Known) -> Shape:
        return self.batch(predictions, targets)

    def evaluate(self, xp: ArrayModule, predictions: Array, targets: Array) -> Array:
        return self.hits(xp, predictions, targets, self.k)


class _Bound:
    T: DType = one_of(COMPARABLE)
    out_type: DType = INDEX_TYPE_32

    widen_half = True

    def lies_before(self, element: Array, value: Array) -> Array:
        raise NotImplementedError

    def shape(self, rows: Known, values: Known) -> Shape:
        shape = values.shape.with_rank(2, "values")
        batch = rows.shape.with_rank(2, "sorted_inputs")[0]
        return shape.with_dim(0, merge_dims(batch, shape[0], "numbers of rows"))

    def evaluate(self, xp: ArrayModule, rows: Array, values: Array) -> Array:
        """One binary search for every value at once."""
        length = rows.shape[1]
        first, remaining = xp.zeros(values.shape, xp.int64), xp.full(values.shape, length)
        for _ in range(length.bit_length()):
            half = remaining // 2
            middle = xp.take_along_axis(rows, xp.minimum(first + half, length - 1), 1)
            go_right = self.lies_before(middle, values) & (remaining > 0)
            first = xp.where(go_right, first + half + 1, first)
            remaining = xp.where(go_right, remaining - half - 1, half)
        return first


@op("LowerBound", inputs="sorted_inputs: T, values: T", outputs="output: out_type")
class LowerBound(_Bound):
    """For each value, the first place in its sorted row at which it could be inserted."""

    def lies_before(self, element: Array, value: Array) -> Array:
        return element < value


@op("UpperBound", inputs="sorted_inputs: T, values: T", outputs="output: out_type")
class UpperBound(_Bound):
    """For each value, the last place in its sorted row at which it could be inserted."""

    def lies_before(self, element: Array, value: Array) -> Array:
        return ~(value < element)
