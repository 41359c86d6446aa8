"""The Philox 4x32-10 generator, and TensorFlow's ways of turning its words into samples."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array
from graphrt.ops.elementwise.casts import fraction_bits

BLOCK_WORDS = 4

_WORD = 2**32 - 1
_LONG = 2**64 - 1
_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_SEED_SCRAMBLING_KEY = 0x02461E29_3EC8F720
_BLOCKS_AT_ONCE = 8192  # keeps the rounds' temporaries in cache
_SMALLEST_RADIUS_SAMPLE = 1e-7
_TRUNCATION = 2
_WORDS_KEPT_PER_TRUNCATED_SAMPLE = 256


class Stream(NamedTuple):
    """A 64-bit key and a 128-bit counter. Each value of the counter gives a block of words."""

    key: int
    counter: int

    @staticmethod
    def from_halves(key: int, low: int, high: int) -> Stream:
        return Stream(key & _LONG, (high & _LONG) << 64 | low & _LONG)

    @staticmethod
    def from_seed(first: int, second: int) -> Stream:
        """The stream of a stateless op. Scrambling keeps those of similar seeds apart."""
        mixed = Stream.from_halves(_SEED_SCRAMBLING_KEY, first, second).words(BLOCK_WORDS)
        key, high = _join(mixed[0::2], mixed[1::2]).tolist()
        return Stream.from_halves(key, 0, high)

    def halves(self) -> list[int]:
        return [self.counter & _LONG, self.counter >> 64 & _LONG]

    def words(self, count: int) -> Array:
        """The first `count` 32-bit words."""
        offsets = np.arange(-(-count // BLOCK_WORDS), dtype=np.uint64)
        return self.blocks(offsets).reshape(-1)[:count]

    def blocks(self, offsets: Array) -> Array:
        """One row of words for each uint64 offset from the counter."""
        result = np.empty((len(offsets), BLOCK_WORDS), np.uint32)
        for start in range(0, len(offsets), _BLOCKS_AT_ONCE):
            part = slice(start, start + _BLOCKS_AT_ONCE)
            result[part] = self._encrypt(offsets[part])
        return result

    def _encrypt(self, offsets: Array) -> Array:
        first_low, first_high = map(np.uint64, self.halves())
        low = offsets + first_low
        high = (low < offsets).astype(np.uint64) + first_high
        a, b, c, d = low & _WORD, low >> 32, high & _WORD, high >> 32
        for step in range(_ROUNDS):
            key_low = (self.key + step * _KEY_STEPS[0]) & _WORD
            key_high = ((self.key >> 32) + step * _KEY_STEPS[1]) & _WORD
            p, q = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
            a, b, c, d = (q >> 32) ^ b ^ key_low, q & _WORD, (p >> 32) ^ d ^ key_high, p & _WORD
        return np.stack([a, b, c, d], axis=1)


def _join(low: Array, high: Array) -> Array:
    return high.astype(np.uint64) << 32 | low


def _words_per_sample(dtype: DType) -> int:
    return 2 if dtype.itemsize == 8 else 1


def bits(stream: Stream, count: int, dtype: DType) -> Array:
    """Unsigned integers as wide as `dtype`, over their whole range."""
    words = stream.words(count * _words_per_sample(dtype))
    return _join(words[0::2], words[1::2]) if dtype.itemsize == 8 else words


def uniform(stream: Stream, count: int, dtype: DType) -> Array:
    return fractions(stream.words(count * _words_per_sample(dtype)), dtype)


def fractions(words: Array, dtype: DType) -> Array:
    """Numbers in [0, 1) whose fraction bits are the low bits of a word, or of two for float64."""
    if dtype is dtypes.float64:
        return (_join(words[..., 1::2], words[..., 0::2]) & 2**52 - 1) * 2.0**-52
    width = fraction_bits(dtype)
    return (words & 2**width - 1).astype(np.float32) * 2.0**-width


def normal(stream: Stream, count: int, dtype: DType) -> Array:
    return box_muller(stream.words((count + count % 2) * _words_per_sample(dtype)), dtype)[:count]


def box_muller(words: Array, dtype: DType) -> Array:
    """Two normal samples from each two uniform ones. Half types are made in float32."""
    samples = fractions(words, dtypes.float32 if dtype in dtypes.HALF else dtype)
    radius = np.sqrt(-2 * np.log(np.maximum(samples[..., 0::2], _SMALLEST_RADIUS_SAMPLE)))
    angle = (math.tau * samples[..., 1::2].astype(np.float64)).astype(samples.dtype)
    samples[..., 0::2], samples[..., 1::2] = radius * np.sin(angle), radius * np.cos(angle)
    return samples


def truncated_normal(stream: Stream, count: int, dtype: DType) -> Array:
    """Samples come in groups, each drawn by rejection from its own stretch of the stream."""
    group_size = BLOCK_WORDS // _words_per_sample(dtype)
    group_count = -(-count // group_size)
    stretch = group_size * _WORDS_KEPT_PER_TRUNCATED_SAMPLE // BLOCK_WORDS
    groups = np.empty((group_count, group_size), np.result_type(dtype.numpy, np.float32))
    filled = np.zeros(group_count, np.intp)
    pending, attempt = np.arange(group_count), 0
    while len(pending):
        drawn = box_muller(stream.blocks((pending * stretch + attempt).astype(np.uint64)), dtype)
        accepted = np.abs(drawn) < _TRUNCATION
        place = filled[pending, None] + accepted.cumsum(axis=1) - 1
        row, column = np.nonzero(accepted & (place < group_size))
        groups[pending[row], place[row, column]] = drawn[row, column]
        filled[pending] = place[:, -1] + 1
        pending, attempt = pending[filled[pending] < group_size], attempt + 1
    return groups.reshape(-1)[:count]


def permutation(stream: Stream, size: int) -> Array:
    """A shuffle of range(size), by Fisher and Yates. Each swap depends on those before it."""
    order = list(range(size))
    distances = stream.words(size - 1) % np.arange(size, 1, -1)
    for i, distance in enumerate(distances.tolist()):
        order[i], order[i + distance] = order[i + distance], order[i]
    return np.array(order, np.intp)
