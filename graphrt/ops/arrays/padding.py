"""Ops that add a border to a tensor."""

from __future__ import annotations

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import INDEX_TYPE_32, blank, int_pairs, pad_with, sum_dims

_Border = tuple[Dim, Dim, Dim]  # an axis's size, and the padding before and after it


class _Padding:
    T: DType
    Tpaddings: DType = INDEX_TYPE_32

    def inside(self, grad: Value, value: Value, paddings: Value) -> Value:
        return ops.Slice(grad, paddings[:, 0], Call.shape_of(value, self.Tpaddings))


def _borders(value: Known, paddings: Known) -> list[_Border] | None:
    pairs = int_pairs(paddings, value.shape.rank, "paddings")
    if pairs is None:
        return None
    return [(value.shape[axis], before, after) for axis, (before, after) in enumerate(pairs)]


def _padded(borders: list[_Border] | None) -> Shape:
    return UNKNOWN if borders is None else Shape([sum_dims(*border) for border in borders])


@op("Pad", inputs="input: T, paddings: Tpaddings", outputs="output: T")
class Pad(_Padding):
    """Adds zeros before and after each axis."""

    fails_on = traits.UNEQUAL_SIZES
    moves_data = True
    host_inputs = sized_by = ("paddings",)
    view_operation = "pad"

    def shape(self, value: Known, paddings: Known) -> Shape:
        return _padded(_borders(value, paddings))

    def evaluate(self, xp: ArrayModule, value: Array, paddings: Array) -> Array:
        return pad_with(xp, value, paddings, blank(xp, (), value.dtype))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return self.inside(grad, *forward.inputs), None


@op("PadV2", inputs="input: T, paddings: Tpaddings, constant_values: T", outputs="output: T")
class PadV2(_Padding):
    """Adds a given value before and after each axis."""

    family = "Pad"
    moves_data = True
    host_inputs = sized_by = ("paddings",)
    view_operation = "pad"

    def shape(self, value: Known, paddings: Known, filler: Known) -> Shape:
        filler.shape.with_rank(0, "constant_values")
        return _padded(_borders(value, paddings))

    def evaluate(self, xp: ArrayModule, value: Array, paddings: Array, filler: Array) -> Array:
        return pad_with(xp, value, paddings, filler)

    def gradient(self, forward: Call, grad: Value) -> Value:
        value, paddings, _ = forward.inputs
        by_filler = None
        if forward.needs[2]:
            by_filler = forward.total(grad * ops.PadV2(forward.filled_like(value, 0), paddings, 1))
        return self.inside(grad, value, paddings), None, by_filler


class _Mirror(_Padding):
    mode: str = one_of("REFLECT", "SYMMETRIC")

    @property
    def skipped(self) -> int:
        """How many elements at the edge are not mirrored."""
        return int(self.mode == "REFLECT")

    def check(self, borders: list[_Border] | None) -> None:
        for axis, (size, before, after) in enumerate(borders or ()):
            if size is not None and max(before or 0, after or 0) > size - self.skipped:
                raise InvalidArgumentError(
                    f"axis {axis}, of size {size}, is too short to mirror {[before, after]}.",
                    f"in {self.mode} mode, pad by at most {size - self.skipped}.",
                )


@op("MirrorPad", inputs="input: T, paddings: Tpaddings", outputs="output: T")
class MirrorPad(_Mirror):
    """Adds the input's mirror image before and after each axis; SYMMETRIC repeats the edge."""

    moves_data = True
    host_inputs = ("paddings",)

    def shape(self, value: Known, paddings: Known) -> Shape:
        borders = _borders(value, paddings)
        self.check(borders)
        return _padded(borders)

    def evaluate(self, xp: ArrayModule, value: Array, paddings: Array) -> Array:
        return xp.pad(value, paddings.tolist(), self.mode.lower()) if value.ndim else value

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.MirrorPadGrad(grad, forward.inputs[1], self.mode), None


@op("MirrorPadGrad", inputs="input: T, paddings: Tpaddings", outputs="output: T")
class MirrorPadGrad(_Mirror):
    """Removes a mirrored border, adding it onto the elements that it mirrors."""

    def shape(self, value: Known, paddings: Known) -> Shape:
        outer = _borders(value, paddings)
        if outer is None:
            return UNKNOWN
        inner = [(sum_dims(size, a and -a, b and -b), a, b) for size, a, b in outer]
        self.check(inner)
        return Shape([size for size, _, _ in inner])

    def evaluate(self, xp: ArrayModule, value: Array, paddings: Array) -> Array:
        for axis, (before, after) in enumerate(paddings.tolist()):
            rows = xp.moveaxis(value, axis, 0)
            stop = len(rows) - after
            inner = rows[before:stop].copy()
            inner[self.skipped :][:before] += rows[:before][::-1]
            inner[::-1][self.skipped :][:after] += rows[stop:]
            value = xp.moveaxis(inner, 0, axis)
        return value

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.MirrorPad(grad, forward.inputs[1], self.mode), None
