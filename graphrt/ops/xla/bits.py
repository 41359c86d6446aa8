"""XLA's generators of random bits."""

from __future__ import annotations

import math

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.stateful import philox

PHILOX, THREE_FRY, DEFAULT = 1, 2, 3

_LONG = 2**64 - 1
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


@op(
    "XlaRngBitGenerator",
    inputs="algorithm: int32, initial_state: uint64, shape: Tshape",
    outputs="output_key: uint64, output: dtype",
)
class XlaRngBitGenerator:
    """Random bits from a key and a counter, and the state after them."""

    host_inputs = sized_by = ("shape",)
    dtype: DType = one_of(dtypes.INTEGER, default=dtypes.uint64)
    Tshape: DType = one_of(dtypes.INDEX, default=dtypes.int32)

    def shape(self, algorithm: Known, state: Known, shape: Known) -> tuple[Shape, Shape]:
        (size,) = state.shape.with_rank(1, "the state")
        if algorithm.as_int("the algorithm") not in (None, PHILOX, THREE_FRY, DEFAULT):
            raise InvalidArgumentError("the algorithm is unknown.", "use 1, 2 or 3.")
        if size not in (None, 2, 3):
            raise InvalidArgumentError(f"the state has {size} words.", "give it 2 or 3.")
        return state.shape, shape.as_shape()

    def evaluate(
        self, xp: ArrayModule, algorithm: Array, state: Array, shape: Array
    ) -> tuple[Array, Array]:
        dims, (key, low, *rest) = shape.tolist(), state.tolist()
        if algorithm == THREE_FRY:
            bits, used = _three_fry_bits(key, low, dims, self.dtype.itemsize == 8)
            after = [key, low + used & _LONG, *rest]
        else:
            stream, count = (
                philox.Stream.from_halves(key, low, rest[0] if rest else key),
                math.prod(dims),
            )
            bits = philox.bits(stream, count, self.dtype).reshape(dims)
            blocks = -(-count * bits.itemsize // (4 * philox.BLOCK_WORDS))
            after = [key, *stream._replace(counter=stream.counter + blocks).halves()][: len(state)]
        return np.array(after, np.uint64), bits.astype(self.dtype.numpy)


def _three_fry_bits(key: int, counter: int, dims: list[int], is_long: bool) -> tuple[Array, int]:
    """And how many counts they took. A count's two words are neighbours along one axis."""
    if is_long:
        low, high = _three_fry(key, counter, math.prod(dims))
        return (high.astype(np.uint64) << np.uint64(32) | low).reshape(dims), low.size
    shape = dims or [1]
    axis = next((a for a, size in enumerate(shape) if size % 2 == 0), shape.index(max(shape)))
    half = [-(-size // 2) if a == axis else size for a, size in enumerate(shape)]
    words = [word.reshape(half) for word in _three_fry(key, counter, math.prod(half))]
    pairs = np.stack(words, axis + 1).reshape([*half[:axis], 2 * half[axis], *half[axis + 1 :]])
    return pairs[tuple(map(slice, shape))].reshape(dims), words[0].size


def _three_fry(key: int, counter: int, count: int) -> tuple[Array, Array]:
    counts = np.arange(count, dtype=np.uint64) + np.uint64(counter)
    keys = np.array(
        [key & 0xFFFFFFFF, key >> 32, (key ^ key >> 32 ^ _PARITY) & 0xFFFFFFFF], np.uint32
    )
    a, b = counts.astype(np.uint32) + keys[0], (counts >> np.uint64(32)).astype(np.uint32) + keys[1]
    for group in range(5):
        for places in _ROTATIONS[group % 2]:
            a = a + b
            b = (b << places | b >> 32 - places) ^ a
        a, b = a + keys[(group + 1) % 3], b + keys[(group + 2) % 3] + np.uint32(group + 1)
    return a, b
