"""Pooling by a ratio that need not be whole, over cells whose sizes are drawn at random."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, at_least, one_of, op
from graphrt.ir.dtypes import DType, lowest
from graphrt.ir.known import Known
from graphrt.ir.shape import Dim, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import sum_dims
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.stateful import philox
from graphrt.ops.stateful.philox import Stream

_TYPES = one_of(dtypes.float32, dtypes.float64, dtypes.INDEX)
_EDGES = "row_pooling_sequence: int64, col_pooling_sequence: int64"


class _Cells:
    """The cells between rows' and columns' edges. `overlapping` ones take in their far edge."""

    def __init__(self, shape: tuple[int, ...], edges: tuple[Array, ...], overlapping: bool) -> None:
        self.starts, self.sizes = [at[:-1] for at in edges], []
        for at, length in zip(edges, shape[1:3], strict=True):
            if at[0] < 0 or at[-1] > length or (at[1:] <= at[:-1]).any():
                raise InvalidArgumentError(
                    f"a pooling sequence does not rise within [0, {length}].",
                    "give the pool's own.",
                )
            self.sizes.append(np.minimum(at[1:] + overlapping, length) - at[:-1])
        self.shape = shape[0], *map(len, self.starts), shape[3]

    def taps(self) -> Iterator[tuple[Any, Any]]:
        """For each place in a cell: the cells that have it, and what they read there."""
        for tap in itertools.product(*(range(sizes.max(initial=0)) for sizes in self.sizes)):
            check_interruptions()
            cells = [np.flatnonzero(sizes > at) for sizes, at in zip(self.sizes, tap, strict=True)]
            read = [self.starts[axis][cells[axis]] + tap[axis] for axis in (0, 1)]
            yield (slice(None), *np.ix_(*cells)), (slice(None), *np.ix_(*read))

    def areas(self) -> Array:
        return np.outer(*self.sizes)[..., None]


class _Pool:
    accumulates = True

    pooling_ratio: list[float] = at_least(4)
    pseudo_random: bool = False
    overlapping: bool = False
    deterministic: bool = False
    seed: int = 0
    seed2: int = 0
    T: DType = _TYPES

    def _count(self, length: Dim, ratio: float) -> Dim:
        if length is not None and length < ratio:
            raise InvalidArgumentError(f"a size of {length} is pooled by {ratio}.", "pool by less.")
        return length and int(np.float32(length) / np.float32(ratio))

    def shape(self, value: Known) -> tuple[Shape, ...]:
        ratios = self.pooling_ratio
        if len(ratios) != 4 or not all(ratio >= 1 for ratio in ratios):
            raise InvalidArgumentError(f"pooling_ratio is {ratios}.", "give four of 1 or more.")
        if ratios[0] != 1 or ratios[3] != 1:
            raise UnimplementedError("the batch and channels cannot be pooled.", "pool them by 1.")
        if (self.seed or self.seed2) and not self.deterministic:
            raise InvalidArgumentError("a seed is given, but not used.", "set deterministic.")
        counts = list(map(self._count, value.shape.with_rank(4), ratios))
        return Shape(counts), *(Shape([sum_dims(count, 1)]) for count in counts[1:3])

    def _edges(self, stream: Stream, length: int, count: int) -> tuple[Array, int]:
        """And the number of words that were set aside for them."""
        size, extra = divmod(length, count)
        if not self.pseudo_random:
            return np.r_[0, np.cumsum(size + (philox.permutation(stream, count) < extra))], count
        step = length / count
        most = min((size + 2) / step - 1, (length + 1 - size) / step - (count - 1))
        shift = philox.uniform(stream, 1, dtypes.float64) * most
        return np.r_[0, np.ceil(step * (np.arange(1, count) + shift)).astype(int) - 1, length], 2

    def pool(self, value: Array, cells: _Cells) -> Array:
        raise NotImplementedError

    def execute(self, context: Context, value: Array) -> tuple[Array, ...]:
        key = self.seed if self.deterministic else int.from_bytes(os.urandom(8))
        block, edges = 0, []
        for length, ratio in zip(value.shape[1:3], self.pooling_ratio[1:3], strict=True):
            stream = Stream.from_halves(key, block, self.seed2)
            found, words = self._edges(stream, length, min(self._count(length, ratio) or 1, length))
            edges.append(found)
            block += -(-words // philox.BLOCK_WORDS)
        return self.pool(value, _Cells(value.shape, tuple(edges), self.overlapping)), *edges


@op("FractionalMaxPool", "value: T", f"output: T, {_EDGES}", stateful=True)
class FractionalMaxPool(_Pool):
    """The greatest value in each cell of a random grid, and the grid's edges."""

    def pool(self, value: Array, cells: _Cells) -> Array:
        best = np.full(cells.shape, lowest(value.dtype), value.dtype)
        for outputs, inputs in cells.taps():
            best[outputs] = np.fmax(best[outputs], value[inputs])
        return best

    def gradient(self, forward: Call, grad: Value, *_: None) -> Value:
        (value,), (pooled, rows, columns) = forward.inputs, forward.outputs
        return ops.FractionalMaxPoolGrad(value, pooled, grad, rows, columns, self.overlapping)


@op("FractionalAvgPool", "value: T", f"output: T, {_EDGES}", stateful=True)
class FractionalAvgPool(_Pool):
    """The mean of each cell of a random grid, and the grid's edges."""

    def pool(self, value: Array, cells: _Cells) -> Array:
        total, areas = np.zeros(cells.shape, value.dtype), cells.areas().astype(value.dtype)
        for outputs, inputs in cells.taps():
            total[outputs] += value[inputs]
        return (
            total / areas if total.dtype.kind == "f" else (total - np.fmod(total, areas)) // areas
        )

    def gradient(self, forward: Call, grad: Value, *_: None) -> Value:
        shape = forward.shape_of(forward.inputs[0], dtypes.int64)
        _, rows, columns = forward.outputs
        return ops.FractionalAvgPoolGrad(shape, grad, rows, columns, self.overlapping)


class _Grad:
    accumulates = True

    overlapping: bool = False
    T: DType = _TYPES

    def checked(self, shape: Shape, grad: Shape, edges: tuple[Known, ...]) -> Shape:
        batch, _, _, channels = shape = shape.with_rank(4)
        grad = grad.merge(Shape([batch, None, None, channels]), "pool's shape and its gradient's")
        for count, known in zip(grad[1:3], edges, strict=True):
            known.shape.merge(Shape([sum_dims(count, 1)]), "lengths of a sequence and of the edges")
        return shape


@op(
    "FractionalMaxPoolGrad",
    f"orig_input: T, orig_output: T, out_backprop: T, {_EDGES}",
    "output: T",
)
class FractionalMaxPoolGrad(_Grad):
    """The gradient of FractionalMaxPool. Of equal values in a cell, the first gets it."""

    def shape(self, value: Known, pooled: Known, grad: Known, *edges: Known) -> Shape:
        shape = pooled.shape.merge(grad.shape, "shapes of orig_output and out_backprop")
        return self.checked(value.shape, shape, edges)

    def evaluate(
        self, xp: ArrayModule, value: Array, _: Array, grad: Array, *edges: Array
    ) -> Array:
        places = np.arange(value.size).reshape(value.shape)
        found, best = np.full(grad.shape, -1), np.zeros_like(grad)
        for outputs, inputs in _Cells(value.shape, edges, self.overlapping).taps():
            better = (value[inputs] > best[outputs]) | (found[outputs] < 0)
            best[outputs] = np.where(better, value[inputs], best[outputs])
            found[outputs] = np.where(better, places[inputs], found[outputs])
        total = np.zeros(value.size, value.dtype)
        np.add.at(total, found, grad)
        return total.reshape(value.shape)


@op(
    "FractionalAvgPoolGrad",
    f"orig_input_tensor_shape: int64, out_backprop: T, {_EDGES}",
    "output: T",
)
class FractionalAvgPoolGrad(_Grad):
    """The gradient of FractionalAvgPool."""

    def shape(self, sizes: Known, grad: Known, *edges: Known) -> Shape:
        return self.checked(sizes.as_shape("orig_input_tensor_shape"), grad.shape, edges)

    def evaluate(self, xp: ArrayModule, sizes: Array, grad: Array, *edges: Array) -> Array:
        total = np.zeros(sizes.tolist())
        cells = _Cells(total.shape, edges, self.overlapping)
        shares = grad / cells.areas()
        for outputs, inputs in cells.taps():
            total[inputs] += shares[outputs]
        return total.astype(grad.dtype)
