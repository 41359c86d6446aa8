"""Cuts long computations into pieces, between which a timeout or a signal can stop the run."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt._kernels import check_run
from graphrt.ir import deadline
from graphrt.ir.declare import ArrayModule
from graphrt.ir.values import Array

Labels = Sequence[Hashable]  # one for each axis

# Costs, in multiply-adds of float32.
_LONGEST_PIECE = 1 << 34  # about a quarter of a second on one core; shorter ones cost BLAS more
_ELEMENT_COST = 128  # reading or writing one
_BLAS_TERM_COSTS = {"f": 1, "d": 2, "F": 4, "D": 8}
_OTHER_TERM_COST = 256
_DEPTH_PREFERENCE = 2  # pieces are deeper than wide, since each further one adds to the result
_ELEMENTS_OF_A_PIECE = 1 << 15  # of a formula, whose intermediates then stay in the cache


def check_interruptions() -> None:
    """Raise if the run, or the planning that is folding this op, must stop."""
    deadline.check()
    check_run()


def map_elements(xp: ArrayModule, formula: Callable[..., Array], *arrays: Array) -> Array:
    """`formula(xp, *arrays)`, which is elementwise, broadcasts, and gives float64."""
    if xp is not np or np.broadcast(*arrays).size <= _ELEMENTS_OF_A_PIECE:
        return formula(xp, *arrays)
    with np.nditer(
        [*arrays, None],
        ["external_loop", "buffered"],
        op_dtypes=[*(array.dtype for array in arrays), np.float64],
        order="C",
        buffersize=_ELEMENTS_OF_A_PIECE,
    ) as pieces:
        for *inputs, result in pieces:
            check_interruptions()
            result[...] = formula(xp, *inputs)
        return pieces.operands[-1]


def matmul(xp: ArrayModule, a: Array, b: Array) -> Array:
    """`a @ b`, of matrices or batches of them."""
    depth = a.shape[-1] or 1
    results = a.size * b.size // depth**2  # at most
    cost = results * depth * _BLAS_TERM_COSTS.get(a.dtype.char, _OTHER_TERM_COST)
    if cost + _ELEMENT_COST * (a.size + b.size + results) <= _LONGEST_PIECE:
        return a @ b
    labels = [(*range(2 - a.ndim, 0), "row", "depth"), (*range(2 - b.ndim, 0), "depth", "column")]
    output = (*range(2 - max(a.ndim, b.ndim), 0), "row", "column")
    return contract(xp, xp.matmul, [a, b], labels, output)


def contract(
    xp: ArrayModule,
    compute: Callable[..., Array],
    operands: Sequence[Array],
    labels: Sequence[Labels],
    output: Labels,
) -> Array:
    """`compute(*operands)`, which sums their products over the labels that `output` lacks.

    It must also take an `out` array.
    """
    if xp is not np or len(operands) < 2 or not all(array.size for array in operands):
        return compute(*operands)
    sizes: dict[Hashable, int] = {}
    for array, own in zip(operands, labels, strict=True):
        for label, size in zip(own, array.shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 1))
    dtype = np.result_type(*operands)
    steps = _piece_sizes(sizes, labels, output, _BLAS_TERM_COSTS.get(dtype.char, _OTHER_TERM_COST))
    if steps == sizes:
        return compute(*operands)
    result = np.empty([sizes[label] for label in output], dtype)
    for starts in itertools.product(*(range(0, sizes[label], steps[label]) for label in sizes)):
        check_interruptions()
        cuts = {
            label: slice(start, start + steps[label])
            for label, start in zip(sizes, starts, strict=True)
        }
        pieces = [_piece(array, own, cuts) for array, own in zip(operands, labels, strict=True)]
        total = _piece(result, output, cuts)
        if any(cut.start for label, cut in cuts.items() if label not in output):
            total += compute(*pieces)
        else:
            compute(*pieces, out=total)
    return result


def _piece(array: Array, labels: Labels, cuts: Mapping[Hashable, slice]) -> Array:
    """A view. An axis of size 1 may be broadcast, and so is left whole."""
    axes = zip(labels, array.shape, strict=True)
    index: list[Any] = [cuts[label] if size > 1 else slice(None) for label, size in axes]
    return array[(*index, ...)]


def _piece_sizes(
    sizes: Mapping[Hashable, int], labels: Sequence[Labels], output: Labels, term_cost: int
) -> dict[Hashable, int]:
    steps = dict(sizes)
    shared = set(labels[0]).intersection(*labels[1:])

    def count(own: Labels) -> int:
        return math.prod(steps[label] for label in dict.fromkeys(own))

    def cost() -> int:
        elements = sum(map(count, [*labels, output]))
        return term_cost * count([*shared, *output]) + _ELEMENT_COST * elements

    def preference(label: Hashable) -> float:
        if steps[label] == 1:
            return 0
        if label not in output:
            return steps[label] / _DEPTH_PREFERENCE
        return math.inf if label in shared else steps[label]  # a batch is cut at no cost

    while cost() > _LONGEST_PIECE:
        label = max(steps, key=preference)
        parts = -(-sizes[label] // steps[label]) * 9 // 8 + 1
        steps[label] = min(-(-sizes[label] // parts), steps[label] - 1)
    return steps
