"""Ops that build, read and replace the diagonals of matrices."""

from __future__ import annotations

import math
from typing import NamedTuple

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import UNKNOWN, Dim, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import INDEX_TYPE_64, blank, fully_known

_DIAG_TYPE = one_of(dtypes.INEXACT, dtypes.INDEX)
_ALIGNMENT = one_of("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT", default="RIGHT_LEFT")


@op("Diag", inputs="diagonal: T", outputs="output: T")
class Diag:
    """A tensor of twice the rank, with the input on its diagonal and zeros elsewhere."""

    T: DType = _DIAG_TYPE

    def shape(self, diagonal: Known) -> Shape:
        return diagonal.shape.with_rank_at_least(1) + diagonal.shape

    def evaluate(self, xp: ArrayModule, diagonal: Array) -> Array:
        return xp.diag(diagonal.reshape(-1)).reshape(diagonal.shape * 2)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.DiagPart(grad)


@op("DiagPart", inputs="input: T", outputs="diagonal: T")
class DiagPart:
    """The elements whose first half of coordinates equals the second half."""

    T: DType = _DIAG_TYPE

    def shape(self, value: Known) -> Shape:
        half = (value.shape.with_rank_at_least(2).rank or 0) // 2
        return value.shape[:half].merge(value.shape[half:], "two halves of the input's shape")

    def evaluate(self, xp: ArrayModule, value: Array) -> Array:
        half = value.shape[: value.ndim // 2]
        return value.reshape(-1)[:: math.prod(half) + 1].reshape(half)

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.Diag(grad)


@op("MatrixBandPart", inputs="input: T, num_lower: Tindex, num_upper: Tindex", outputs="band: T")
class MatrixBandPart:
    """Zeroes each matrix outside a band of diagonals; a negative count keeps that whole side."""

    T: DType
    Tindex: DType = INDEX_TYPE_64

    def shape(self, value: Known, lower: Known, upper: Known) -> Shape:
        shape = value.shape.with_rank_at_least(2)
        for what, known, size in ("num_lower", lower, shape[-2]), ("num_upper", upper, shape[-1]):
            count = known.as_int(what)
            if count is not None and size is not None and count > size:
                raise InvalidArgumentError(
                    f"{what} is {count}, but the matrix has only {size}.", "use -1 to keep all."
                )
        return shape

    def evaluate(self, xp: ArrayModule, value: Array, lower: Array, upper: Array) -> Array:
        above = xp.arange(value.shape[-1]) - xp.arange(value.shape[-2])[:, None]
        kept = ((lower < 0) | (-above <= lower)) & ((upper < 0) | (above <= upper))
        return xp.where(kept, value, blank(xp, (), value.dtype))

    def gradient(self, forward: Call, grad: Value) -> Value:
        return ops.MatrixBandPart(grad, *forward.inputs[1:]), None, None


class _Band(NamedTuple):
    """The diagonals from `lower` to `upper`, where 0 is the main one and 1 lies above it.

    Packed, they are rows of equal length, the uppermost first; a single one is a plain vector.
    """

    lower: int
    upper: int

    @staticmethod
    def of(k: Known | None) -> _Band | None:
        """The band that the input `k` names, or the main diagonal for an op without one."""
        if k is None:
            return _Band(0, 0)
        k.shape.with_rank_at_most(1, "k")
        ends = fully_known(k.ints())
        if ends is None:
            return None
        if len(ends) not in (1, 2) or ends[0] > ends[-1]:
            raise InvalidArgumentError(f"k is {ends}.", "give one diagonal, or [lowest, highest].")
        return _Band(ends[0], ends[-1])

    @staticmethod
    def given(k: Array | None) -> _Band:
        ends = [0] if k is None else k.reshape(-1).tolist()
        return _Band(ends[0], ends[-1])

    @property
    def stacked(self) -> tuple[int, ...]:
        """The size of the axis that runs over the diagonals, if there is one."""
        return () if self.lower == self.upper else (self.upper - self.lower + 1,)

    def longest(self, rows: int, columns: int) -> int:
        return min(rows + min(self.upper, 0), columns - max(self.lower, 0))

    def packed_shape(self, matrices: Shape) -> Shape:
        rows, columns = matrices.with_rank_at_least(2)[-2], matrices[-1]
        if rows is None or columns is None:
            return matrices[:-2] + (*self.stacked, None)
        for k in self:
            if k and not -rows < k < columns:
                raise InvalidArgumentError(
                    f"a {rows} by {columns} matrix has no diagonal {k}.",
                    f"keep k above {-rows} and below {columns}.",
                )
        return matrices[:-2] + (*self.stacked, self.longest(rows, columns))

    def matrix_size(self, length: Dim, rows: Dim, columns: Dim) -> tuple[Dim, Dim]:
        """The size of the matrix for diagonals of this length, where -1 leaves a size open."""
        if length is None or rows is None or columns is None:
            return (None if rows == -1 else rows), (None if columns == -1 else columns)
        least = length - min(self.upper, 0), length + max(self.lower, 0)
        if rows == columns == -1:
            return max(least), max(least)
        size = (least[0] if rows == -1 else rows), (least[1] if columns == -1 else columns)
        if min(size[0] - least[0], size[1] - least[1]) != 0:
            raise InvalidArgumentError(
                f"these diagonals do not span a {size[0]} by {size[1]} matrix.",
                f"use {least[0]} rows or {least[1]} columns, and no fewer of the other.",
            )
        return size

    def layout(self, xp: ArrayModule, matrices: Array, align: str) -> tuple[Array, Array, Array]:
        """Which packed places are more than padding, and the row and column of each of those."""
        rows, columns = matrices.shape[-2:]
        k = xp.arange(self.upper, self.lower - 1, -1)[:, None]
        first_row, first_column = xp.maximum(-k, 0), xp.maximum(k, 0)
        lengths = xp.minimum(rows - first_row, columns - first_column)
        longest = self.longest(rows, columns)
        is_left = ((k >= 0) & align.startswith("LEFT")) | ((k <= 0) & align.endswith("LEFT"))
        along = xp.arange(longest) - xp.where(is_left, 0, longest - lengths)
        used = (along >= 0) & (along < lengths)
        row, column = (first_row + along)[used], (first_column + along)[used]
        return used if self.stacked else used[0], row, column


class _Diagonals:
    T: DType

    @property
    def alignment(self) -> str:
        return vars(self).get("align", "LEFT_LEFT")

    def filler(self, xp: ArrayModule, padding: Array | None) -> Array:
        return blank(xp, (), self.T.numpy) if padding is None else padding

    def band_of(self, matrices: Value, k: Value = 0) -> Value:
        return ops.MatrixDiagPartV3(matrices, k, 0, self.alignment)


@op("MatrixDiag", inputs="diagonal: T", outputs="output: T")
class MatrixDiag(_Diagonals):
    """Matrices with the given diagonals, and zeros elsewhere."""

    def shape(self, diagonal: Known, k: Known | None = None, *options: Known) -> Shape:
        rows, columns = [size.as_int("a matrix size") for size in options[:2]] or (-1, -1)
        for padding in options[2:]:
            padding.shape.with_rank(0, "padding_value")
        band = _Band.of(k)
        return UNKNOWN if band is None else _matrices_shape(diagonal.shape, band, rows, columns)

    def evaluate(
        self, xp: ArrayModule, diagonal: Array, k: Array | None = None, *options: Array
    ) -> Array:
        band = _Band.given(k)
        rows, columns = [int(size) for size in options[:2]] or (-1, -1)
        shape = _matrices_shape(Shape(diagonal.shape), band, rows, columns).concrete
        matrices = xp.full(shape, self.filler(xp, options[2] if options else None), diagonal.dtype)
        used, row, column = band.layout(xp, matrices, self.alignment)
        matrices[..., row, column] = diagonal[..., used]
        return matrices

    def gradient(self, forward: Call, grad: Value) -> Value:
        if len(forward.inputs) == 1:
            return self.band_of(grad)
        band = self.band_of(grad, forward.inputs[1])
        by_padding = forward.total(grad) - forward.total(band) if forward.needs[4] else None
        return band, None, None, None, by_padding


def _matrices_shape(packed: Shape, band: _Band, rows: Dim, columns: Dim) -> Shape:
    own_axes = len(band.stacked) + 1
    packed.with_rank_at_least(own_axes, "the diagonal")
    for count in band.stacked:
        packed.merge_dim(-2, count, "number of diagonals given and the number that k names")
    return packed[:-own_axes] + band.matrix_size(packed[-1], rows, columns)


_BUILD_INPUTS = "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T"


@op("MatrixDiagV2", inputs=_BUILD_INPUTS, outputs="output: T")
class MatrixDiagV2(MatrixDiag):
    """Matrices with the given band of diagonals, and `padding_value` elsewhere."""


@op("MatrixDiagV3", inputs=_BUILD_INPUTS, outputs="output: T")
class MatrixDiagV3(MatrixDiag):
    """MatrixDiagV2; `align` says where short diagonals above and below lie in their rows."""

    align: str = _ALIGNMENT


@op("MatrixDiagPart", inputs="input: T", outputs="diagonal: T")
class MatrixDiagPart(_Diagonals):
    """The main diagonal of each matrix."""

    def shape(self, value: Known, k: Known | None = None, padding: Known | None = None) -> Shape:
        if padding is not None:
            padding.shape.with_rank(0, "padding_value")
        band = _Band.of(k)
        return UNKNOWN if band is None else band.packed_shape(value.shape)

    def evaluate(
        self, xp: ArrayModule, matrices: Array, k: Array | None = None, padding: Array | None = None
    ) -> Array:
        used, row, column = _Band.given(k).layout(xp, matrices, self.alignment)
        packed = xp.full(matrices.shape[:-2] + used.shape, self.filler(xp, padding), matrices.dtype)
        packed[..., used] = matrices[..., row, column]
        return packed

    def gradient(self, forward: Call, grad: Value) -> Value:
        matrices, *options = forward.inputs
        zeros = forward.filled_like(matrices, 0)
        spread = ops.MatrixSetDiagV3(zeros, grad, options[0] if options else 0, self.alignment)
        if not options:
            return spread
        return (
            spread,
            None,
            forward.total(grad) - forward.total(spread) if forward.needs[2] else None,
        )


@op("MatrixDiagPartV2", inputs="input: T, k: int32, padding_value: T", outputs="diagonal: T")
class MatrixDiagPartV2(MatrixDiagPart):
    """A band of diagonals of each matrix, the short ones filled out with `padding_value`."""


@op("MatrixDiagPartV3", inputs="input: T, k: int32, padding_value: T", outputs="diagonal: T")
class MatrixDiagPartV3(MatrixDiagPart):
    """MatrixDiagPartV2; `align` says where short diagonals above and below lie in their rows."""

    align: str = _ALIGNMENT


@op("MatrixSetDiag", inputs="input: T, diagonal: T", outputs="output: T")
class MatrixSetDiag(_Diagonals):
    """Each matrix with its main diagonal replaced."""

    def shape(self, value: Known, diagonal: Known, k: Known | None = None) -> Shape:
        if (band := _Band.of(k)) is not None:
            what = "shapes of the new diagonals and of those they replace"
            diagonal.shape.merge(band.packed_shape(value.shape), what)
        return value.shape

    def evaluate(
        self, xp: ArrayModule, value: Array, diagonal: Array, k: Array | None = None
    ) -> Array:
        matrices = value.copy()
        used, row, column = _Band.given(k).layout(xp, matrices, self.alignment)
        matrices[..., row, column] = diagonal[..., used]
        return matrices

    def gradient(self, forward: Call, grad: Value) -> Value:
        _, diagonals, *k = forward.inputs
        zeros = forward.filled_like(diagonals, 0)
        rest = ops.MatrixSetDiagV3(grad, zeros, k[0] if k else 0, self.alignment)
        return rest, self.band_of(grad, *k), *[None] * len(k)


@op("MatrixSetDiagV2", inputs="input: T, diagonal: T, k: int32", outputs="output: T")
class MatrixSetDiagV2(MatrixSetDiag):
    """Each matrix with a band of diagonals replaced."""


@op("MatrixSetDiagV3", inputs="input: T, diagonal: T, k: int32", outputs="output: T")
class MatrixSetDiagV3(MatrixSetDiag):
    """MatrixSetDiagV2; `align` says where short diagonals above and below lie in their rows."""

    align: str = _ALIGNMENT
