"""Samplers that draw until they accept, and use the stream's words just as TensorFlow does.

Each sample has a stretch of the stream to itself, its lane, so that all are drawn side by side.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array
from graphrt.ops.elementwise.gamma import lgamma
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.stateful import philox
from graphrt.ops.stateful.philox import Stream

_BLOCKS_OF_A_LANE, _BLOCKS_OF_A_SHORT_LANE = 256, 42
_LANES_AT_ONCE = 1 << 14
_LEAST_MEAN_TO_REJECT = 10  # below it, counting events one by one is quicker
_WIDE_BOUND = 1.3  # in standard deviations: with a bound past it, plain normal samples will do
_BLOCKS_READ_AHEAD = 256


class _Variates:
    """The float64 samples of each lane. A block gives two, of which the second is taken first."""

    def __init__(self, stream: Stream, offsets: Array, convert: Callable[..., Array]) -> None:
        self._stream, self._offsets, self._convert = stream, offsets, convert
        self._pairs, self._left = np.empty((len(offsets), 2)), np.zeros(len(offsets), np.intp)

    def __call__(self, lanes: Array) -> Array:
        check_interruptions()
        if len(empty := lanes[self._left[lanes] == 0]):
            words = self._stream.blocks(self._offsets[empty])
            self._pairs[empty], self._left[empty] = self._convert(words, dtypes.float64), 2
            self._offsets[empty] += 1
        self._left[lanes] -= 1
        return self._pairs[lanes, self._left[lanes]]


def for_each(sample: Callable[..., Array], stream: Stream, count: int, *parameters: Array) -> Array:
    """[count, sets]: so many samples for each set of parameters, which have one shape."""
    flat = [parameter.reshape(-1) for parameter in parameters]
    result = np.empty(count * len(flat[0]))
    for start in range(0, len(result), _LANES_AT_ONCE):
        numbers = np.arange(start, min(start + _LANES_AT_ONCE, len(result)))
        chosen = [parameter[numbers // count] for parameter in flat]
        result[numbers] = sample(stream, numbers.astype(np.uint64), *chosen)
    return result.reshape(len(flat[0]), count).T


def gamma(stream: Stream, numbers: Array, alpha: Array) -> Array:
    """By Marsaglia and Tsang. An alpha below 1 is raised by 1, and the sample then scaled down."""
    alpha, offsets = alpha.astype(np.float64), numbers * _BLOCKS_OF_A_LANE
    uniform = _Variates(stream, offsets, philox.fractions)
    normal = _Variates(stream, offsets, philox.box_muller)
    result, lanes = np.empty(len(alpha)), np.flatnonzero(alpha == 1)
    result[lanes] = -np.log1p(-uniform(lanes))
    shifted, lanes = alpha + np.where(alpha < 1, 2 / 3, -1 / 3), np.flatnonzero(alpha != 1)
    while len(lanes):
        x = normal(lanes)
        root = 1 + 1 / 3 / np.sqrt(shifted[lanes]) * x
        is_tried = ~(root <= 0)
        tried, x, v = lanes[is_tried], x[is_tried], root[is_tried] ** 3
        u, d = uniform(tried), shifted[tried]
        result[tried] = d * v
        is_taken = (u < 1 - 0.0331 * x**4) | (np.log(u) < x * x / 2 + d * (1 - v + np.log(v)))
        lanes = np.concatenate([lanes[~is_tried], tried[~is_taken]])
    lanes = np.flatnonzero(alpha < 1)
    result[lanes] *= uniform(lanes) ** (1 / alpha[lanes])
    return result


def poisson(stream: Stream, numbers: Array, rate: Array) -> Array:
    """By Knuth's product for a low rate, and else by Hörmann's transformed rejection."""
    rate = rate.astype(np.float64)
    uniform = _Variates(stream, numbers * _BLOCKS_OF_A_LANE, philox.fractions)
    is_low = rate < _LEAST_MEAN_TO_REJECT
    result, product, lanes = np.where(is_low, 0, rate), np.ones(len(rate)), np.flatnonzero(is_low)
    while len(lanes):
        product[lanes] *= uniform(lanes)
        lanes = lanes[product[lanes] > np.exp(-rate[lanes])]
        result[lanes] += 1
    lanes = np.flatnonzero(~is_low & np.isfinite(rate))
    while len(lanes):
        mean, u, v = rate[lanes], uniform(lanes) - 0.5, uniform(lanes)
        b = 0.931 + 2.53 * np.sqrt(mean)
        a, edge = -0.059 + 0.02483 * b, 0.5 - np.abs(u)
        k = result[lanes] = np.floor((2 * a / edge + b) * u + mean + 0.43)
        is_inside = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        is_outside = (k < 0) | ((edge < 0.013) & (v > edge))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b))
        is_under = height <= k * np.log(mean) - mean - lgamma(np, k + 1)
        lanes = lanes[~(is_inside | (is_under & ~is_outside))]
    return result


def binomial(stream: Stream, numbers: Array, count: Array, chance: Array) -> Array:
    """Of the rarer outcome: by its waiting times if it is rare, else by transformed rejection."""
    is_flipped = chance > 0.5
    rarer = np.where(is_flipped, 1 - chance, chance)
    is_common = count * rarer >= _LEAST_MEAN_TO_REJECT
    strides = np.where(is_common, _BLOCKS_OF_A_LANE, _BLOCKS_OF_A_SHORT_LANE).astype(np.uint64)
    uniform = _Variates(stream, numbers * strides, philox.fractions)
    count, rarer = count.astype(np.float64), rarer.astype(np.float64)
    is_drawn = (count > 0) & (rarer > 0) & np.isfinite(count)
    found = np.where(is_drawn | (rarer <= 0), 0, count * rarer)
    waited, lanes = np.zeros(len(count)), np.flatnonzero(is_drawn & ~is_common)
    while len(lanes):
        waited[lanes] += np.ceil(np.log(uniform(lanes)) / np.log1p(-rarer[lanes]))
        lanes = lanes[waited[lanes] <= count[lanes]]
        found[lanes] += 1
    lanes = np.flatnonzero(is_drawn & is_common)
    while len(lanes):
        n, p, u, v = count[lanes], rarer[lanes], uniform(lanes) - 0.5, uniform(lanes)
        spread, edge, mode = np.sqrt(n * p * (1 - p)), 0.5 - np.abs(u), np.floor((n + 1) * p)
        b = 1.15 + 2.53 * spread
        a = -0.0873 + 0.0248 * b + 0.01 * p
        k = found[lanes] = np.floor((2 * a / edge + b) * u + (n * p + 0.5))
        height = np.log(v * (2.83 + 5.1 / b) * spread / (a / edge**2 + b))
        at_mode, at_k = (lgamma(np, j + 1) + lgamma(np, n - j + 1) for j in (mode, k))
        is_under = height <= at_mode - at_k + (k - mode) * np.log(p / (1 - p))
        is_inside = (edge >= 0.07) & (v <= 0.92 - 4.2 / b)
        lanes = lanes[~(is_inside | (is_under & (k >= 0) & (k <= n)))]
    return np.where(count <= 0, 0, np.where(is_flipped, count - found, found))


class TruncatedNormals:
    """Draws for one set of parameters after another from one stream, as one thread would."""

    def __init__(self, stream: Stream, dtype: DType) -> None:
        self._stream, self._dtype = stream, dtype
        self._ahead, self._end = np.empty((0, philox.BLOCK_WORDS), np.uint32), 0

    def draw(self, count: int, mean: Array, scale: Array, low: Array, high: Array) -> Array:
        if not (scale > 0 and low < high and np.isfinite([low, high]).any() and np.isfinite(mean)):
            raise InvalidArgumentError(
                f"a normal distribution of mean {mean} and deviation {scale} cannot be cut to "
                f"[{low}, {high}].",
                "give a deviation above 0, and rising bounds of which one is finite.",
            )
        if low == -np.inf or high < mean:
            low, high, scale = high, low, -scale
        propose, blocks = self._method((low - mean) / scale, (high - mean) / scale)
        found: list[Array] = []
        while count:
            check_interruptions()
            tries = min(count + 8, _LANES_AT_ONCE)
            z, is_taken = propose(self._peek(tries * blocks).reshape(tries, -1))
            if not is_taken.any() and not np.isfinite(z).any():
                return np.full(
                    count + sum(len(part) for part in found), low
                )  # the bounds are that far out
            used = min(int(is_taken.sum(1).cumsum().searchsorted(count)) + 1, tries)
            self._ahead = self._ahead[used * blocks :]
            found.append(z[is_taken][:count])
            count -= len(found[-1])
        return np.concatenate(found) * scale + mean

    def _peek(self, blocks: int) -> Array:
        if len(self._ahead) < blocks:
            offsets = np.arange(self._end, self._end + blocks + _BLOCKS_READ_AHEAD, dtype=np.uint64)
            self._ahead = np.concatenate([self._ahead, self._stream.blocks(offsets)])
            self._end += len(offsets)
        return self._ahead[:blocks]

    def _method(
        self, low: Array, high: Array
    ) -> tuple[Callable[[Array], tuple[Array, Array]], int]:
        """From rows of words to proposals and which are accepted; and the blocks in a row."""
        fractions = functools.partial(philox.fractions, dtype=self._dtype)
        root = np.hypot(low, 2)

        def normal(words: Array) -> tuple[Array, Array]:
            z = philox.box_muller(words, self._dtype)
            return z, (z >= low) & (z <= high)

        def uniform(words: Array) -> tuple[Array, Array]:
            shares, u = np.split(fractions(words), 2, axis=1)
            z, nearest = shares * (high - low) + low, max(low, 0)
            return z, u <= np.exp((nearest - z) * (nearest + z) / 2)

        def exponential(words: Array) -> tuple[Array, Array]:
            shares, rate = fractions(words), low / 2 + root / 2
            z = low - np.log(shares[:, 0::2]) / rate
            return z, (shares[:, 1::2] <= np.exp(-((rate - z) ** 2) / 2)) & (z <= high)

        if (low < -_WIDE_BOUND and high >= 0) or (high > _WIDE_BOUND and low <= 0):
            return normal, 1
        if high - low < 2 * np.exp(0.5 - low / (low + root)) / (low + root):
            return uniform, 2
        return exponential, 1
