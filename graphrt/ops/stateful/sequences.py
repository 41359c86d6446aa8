"""Sequences that only look random: a permutation of indices, and Sobol's points."""

from __future__ import annotations

import functools
import math

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import INDEX, DType, float32, float64, uint32, uint64
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.common import count_of
from graphrt.ops.elementwise.special import scipy_module
from graphrt.ops.linalg.pieces import check_interruptions

_INTEGERS = (*INDEX, uint32, uint64)
_LEAST_WORD_BITS = 8
_SIMON_CONSTANT, _SIMON_SEQUENCE = 0xFFFFFFFC, 0x7369F885192C0EF5
_MOST_ROUNDS = 1024
_MOST_DIMENSIONS = 21200
_SKIPPED_AT_ONCE = 1 << 22  # coordinates


@op("RandomIndexShuffle", "index: dtype, seed: Tseed, max_index: dtype", "output: dtype")
class RandomIndexShuffle:
    """Where a permutation of 0 to `max_index`, which follows from a seed, puts each index."""

    rounds: int = 4
    dtype: DType = one_of(_INTEGERS)
    Tseed: DType = one_of(_INTEGERS)

    def shape(self, index: Known, seed: Known, top: Known) -> Shape:
        if not 4 <= self.rounds <= _MOST_ROUNDS or self.rounds % 2:
            raise InvalidArgumentError(
                f"rounds is {self.rounds}.", f"give an even number from 4 to {_MOST_ROUNDS}."
            )
        seed.shape.with_rank_at_least(1, "the seed").merge_dim(-1, 3, "length of a seed and 3")
        shape = index.shape.broadcast(top.shape).broadcast(seed.shape[:-1])
        return shape.with_rank(1, "the result") if shape.rank else shape

    def evaluate(self, xp: ArrayModule, index: Array, seed: Array, top: Array) -> Array:
        if ((index < 0) | (index > top)).any():
            raise InvalidArgumentError(
                "an index is not between 0 and max_index.", "raise max_index to the last index."
            )
        columns = np.broadcast_arrays(index, top, *np.moveaxis(seed.astype(np.uint32), -1, 0))
        table = np.stack([column.astype(np.uint64).reshape(-1) for column in columns], 1)
        kinds, which = np.unique(table[:, 1:], axis=0, return_inverse=True)
        for number, (last, *key) in enumerate(kinds.tolist()):
            chosen = which.reshape(-1) == number
            table[chosen, 0] = _shuffled(table[chosen, 0], last, key, self.rounds)
        return table[:, 0].reshape(columns[0].shape)


def _shuffled(indices: Array, last: int, key: list[int], rounds: int) -> Array:
    """Encrypts each, with a cipher whose blocks just hold `last`, until it is in range again."""
    bits = max(math.ceil(math.ceil(math.log2(max(last, 1))) / 2), _LEAST_WORD_BITS)
    encrypt = functools.partial(_simon, bits, _round_keys(bits, key, rounds))
    indices = encrypt(indices)
    if (last + 1) * len(indices) < 1 << 20 and last < 1 << 12:  # such walks are long: double them
        leads_to = np.arange(1 << 2 * bits, dtype=np.uint64)
        leads_to[last + 1 :] = encrypt(leads_to[last + 1 :])
        leads_to, indices = leads_to.astype(np.intp), indices.astype(np.intp)
        while (indices > last).any():
            check_interruptions()
            leads_to = leads_to[leads_to]
            indices = leads_to[indices]
    while (is_out := indices > last).any():
        check_interruptions()
        indices[is_out] = encrypt(indices[is_out])
    return indices


def _round_keys(bits: int, key: list[int], rounds: int) -> list[int]:
    mask = (1 << bits) - 1
    keys = [word & mask for word in key]
    for step in range(rounds - len(key)):
        turned = [keys[-1] >> by | keys[-1] << bits - by for by in (3, 4)]
        extra = _SIMON_CONSTANT ^ (_SIMON_SEQUENCE & mask) >> step & 1
        keys.append((extra ^ keys[-3] ^ turned[0] ^ turned[1]) & mask)
    return keys


def _simon(bits: int, keys: list[int], blocks: Array) -> Array:
    mask = (1 << bits) - 1
    left, right = blocks >> bits & mask, blocks & mask
    for key in keys:
        one, eight, two = (right << by | right >> bits - by for by in (1, 8, 2))
        left, right = right, (left ^ one & eight ^ two ^ key) & mask
    return left << bits | right


@op("SobolSample", "dim: int32, num_results: int32, skip: int32", "samples: dtype")
class SobolSample:
    """Points of Sobol's sequence, after the origin and `skip` more. It needs SciPy."""

    sized_by = ("dim", "num_results")

    dtype: DType = one_of(float32, float64, default=float32)

    def shape(self, dim: Known, count: Known, skip: Known) -> Shape:
        axes, points = count_of(dim, "dim", 1), count_of(count, "num_results", 1)
        end = (points or 0) + (count_of(skip, "skip") or 0)
        if (axes or 0) > _MOST_DIMENSIONS or end >= 2**31 - 1:
            raise InvalidArgumentError(
                f"it asks for {end} points in {axes} dimensions.",
                f"keep to 2**31 - 2 points, in at most {_MOST_DIMENSIONS}.",
            )
        return Shape([points, axes])

    def evaluate(self, xp: ArrayModule, dim: Array, count: Array, skip: Array) -> Array:
        points = scipy_module("stats.qmc").Sobol(int(dim), scramble=False, bits=32)
        left, step = int(skip) + 1, _SKIPPED_AT_ONCE // int(dim)
        for done in range(0, left, step):
            check_interruptions()
            points.fast_forward(min(step, left - done))
        return points.random(int(count))
