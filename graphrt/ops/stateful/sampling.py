"""Random ops. Given the same seeds, they give the values that TensorFlow gives on a CPU.

An op joins a source, which turns seeds into a stream, with a distribution, which draws from it.
"""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, Op, one_of, op
from graphrt.ir.dtypes import FLOAT, INDEX, REAL, DType, float32, int32, int64, uint32, uint64
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.kernels.stateful.sampling import Position
from graphrt.ops.stateful import philox
from graphrt.ops.stateful.philox import Stream
from graphrt.ops.stateful.variables import as_variable

_WIDE_INTEGERS = (*INDEX, uint32, uint64)
_PHILOX, _AUTO_SELECT = 1, 3  # values of the input `alg`
BLOCKS_KEPT_PER_SAMPLE = 256  # how far a stateful op moves on, whatever it used

_STATELESS = "shape: T, seed: Tseed"
_KEY_AND_COUNTER = "key: uint64, counter: uint64, alg: int32"
_KEYED = f"shape: Tshape, {_KEY_AND_COUNTER}"


def _check_algorithm(alg: Known) -> None:
    if (algorithm := alg.as_int("alg")) not in (None, _PHILOX, _AUTO_SELECT):
        raise InvalidArgumentError(
            f"alg is {algorithm}, but Philox is the only algorithm.",
            f"use {_PHILOX} (Philox) or {_AUTO_SELECT} (the device's choice).",
        )


class _Unseeded(Position):
    """A forked child starts each one anew, or all of a server's workers would draw alike."""

    living: ClassVar[weakref.WeakSet[_Unseeded]] = weakref.WeakSet()

    def __init__(self) -> None:
        self.restart()
        self.living.add(self)

    def restart(self) -> None:
        super().__init__(*(int.from_bytes(os.urandom(8)) for _ in range(2)))


def _restart_unseeded() -> None:
    for position in _Unseeded.living:
        position.restart()


os.register_at_fork(after_in_child=_restart_unseeded)


class _Distribution(Op):
    """Its arguments are the op's inputs less the seeds, which follow the first `leading` ones."""

    leading: ClassVar[int] = 1

    def result_shape(self, *arguments: Any) -> Shape:
        return arguments[0].as_shape()

    def blocks_kept(self, *arguments: Any) -> int:
        return math.prod(arguments[0].tolist()) * BLOCKS_KEPT_PER_SAMPLE

    def draw(self, stream: Stream, *arguments: Any) -> Array:
        raise NotImplementedError


class _Stateful(_Distribution):
    """Each run continues the node's stream. With both seeds 0, that starts anywhere."""

    seed: int = 0
    seed2: int = 0

    def shape(self, *inputs: Known) -> Shape:
        return self.result_shape(*inputs)

    def position(self, context: Context) -> Position:
        def start() -> Position:
            if self.seed == self.seed2 == 0:
                return _Unseeded()
            return Position(self.seed % 2**64, self.seed2 % 2**64)

        return context.resource(("random", self.node_name, self.seed, self.seed2), start)

    def execute(self, context: Context, *inputs: Array) -> Array:
        position = self.position(context)
        low = position.reserve(self.blocks_kept(*inputs) % 2**64)
        return self.draw(Stream.from_halves(position.key, low, position.high), *inputs)


def _check_seed(seed: Known) -> None:
    seed.shape.merge(Shape([2]), "shapes of the seed and of a pair")


class _Seeded(_Distribution):
    """The stream follows from one input, a pair of integers."""

    Tseed: DType = one_of(_WIDE_INTEGERS, default=int64)

    def shape(self, *inputs: Known) -> Shape:
        _check_seed(inputs[self.leading])
        return self.result_shape(*inputs[: self.leading], *inputs[self.leading + 1 :])

    def evaluate(self, xp: ArrayModule, *inputs: Array) -> Array:
        stream = Stream.from_seed(*inputs[self.leading].tolist())
        return xp.asarray(self.draw(stream, *inputs[: self.leading], *inputs[self.leading + 1 :]))


class _Keyed(_Distribution):
    """The stream's key, its counter and the algorithm are the second to fourth inputs."""

    def shape(self, first: Known, key: Known, counter: Known, alg: Known, *rest: Known) -> Shape:
        key.shape.merge(Shape([1]), "shapes of the key and of a vector of one")
        (length,) = counter.shape.with_rank(1, "the counter")
        if length is not None and length < 2:
            raise InvalidArgumentError(f"the counter has length {length}.", "give it two values.")
        _check_algorithm(alg)
        return self.result_shape(first, *rest)

    def evaluate(
        self, xp: ArrayModule, first: Array, key: Array, counter: Array, alg: Array, *rest: Array
    ) -> Array:
        stream = Stream.from_halves(int(key[0]), *counter[:2].tolist())
        return xp.asarray(self.draw(stream, first, *rest))


class _StatefulFill(_Stateful):
    sized_by = ("shape",)

    T: DType = one_of(INDEX)


class _SeededFill(_Seeded):
    sized_by = ("shape",)

    T: DType = one_of(INDEX, default=int32)


class _KeyedFill(_Keyed):
    sized_by = ("shape",)

    Tshape: DType = one_of(INDEX, default=int32)


class _Fill(_Distribution):
    """Fills a shape with independent samples."""

    sample: ClassVar[Callable[[Stream, int, DType], Array]]

    dtype: DType

    def draw(self, stream: Stream, *arguments: Array) -> Array:
        dims = arguments[0].tolist()
        return type(self).sample(stream, math.prod(dims), self.dtype).reshape(dims)


def _declare_fill(
    name: str,
    source: type[_Distribution],
    doc: str,
    sample: Callable[[Stream, int, DType], Array],
    dtype: DType,
) -> None:
    inputs = {_StatefulFill: "shape: T", _SeededFill: _STATELESS, _KeyedFill: _KEYED}[source]
    members = {"__doc__": doc, "__module__": __name__, "sample": sample, "dtype": dtype}
    declare = op(name, inputs, "output: dtype", stateful=source is _StatefulFill)
    declare(type(name, (source, _Fill), members))


def _declare_stateless_fills(
    name: str, what: str, sample: Callable[[Stream, int, DType], Array], dtype: DType
) -> None:
    _declare_fill(name, _SeededFill, f"{what}, from a seed.", sample, dtype)
    _declare_fill(f"{name}V2", _KeyedFill, f"{what}, from a key and a counter.", sample, dtype)


for _name, _stateless_name, _what, _sample in (
    ("RandomUniform", "StatelessRandomUniform", "Uniform samples from [0, 1)", philox.uniform),
    ("RandomStandardNormal", "StatelessRandomNormal", "Standard normal samples", philox.normal),
    (
        "TruncatedNormal",
        "StatelessTruncatedNormal",
        "Standard normal samples between -2 and 2",
        philox.truncated_normal,
    ),
):
    _declare_fill(_name, _StatefulFill, f"{_what}.", _sample, one_of(FLOAT))
    _declare_stateless_fills(_stateless_name, _what, _sample, one_of(FLOAT, default=float32))

_declare_stateless_fills(
    "StatelessRandomUniformFullInt",
    "Uniform integers over the dtype's whole range",
    philox.bits,
    one_of(_WIDE_INTEGERS, default=uint64),
)


class _BoundedIntegers(_Distribution):
    def result_shape(self, *arguments: Known) -> Shape:
        dims, minval, maxval = arguments
        shape, low, high = dims.as_shape(), minval.as_int("minval"), maxval.as_int("maxval")
        if shape.size and low is not None and high is not None and low >= high:
            raise InvalidArgumentError(
                f"there is no integer from {low} up to {high}.", "make minval less than maxval."
            )
        return shape

    def draw(self, stream: Stream, *arguments: Array) -> Array:
        dims, minval, maxval = arguments
        bits = philox.bits(stream, math.prod(dims.tolist()), dtypes.as_dtype(minval.dtype))
        low, high = minval.astype(bits.dtype), maxval.astype(bits.dtype)  # these wrap around
        return (low + bits % (high - low)).reshape(dims.tolist())


@op("RandomUniformInt", "shape: T, minval: Tout, maxval: Tout", "output: Tout", stateful=True)
class RandomUniformInt(_StatefulFill, _BoundedIntegers):
    """Uniform integers from [minval, maxval)."""

    Tout: DType = one_of(INDEX)


@op("StatelessRandomUniformInt", f"{_STATELESS}, minval: dtype, maxval: dtype", "output: dtype")
class StatelessRandomUniformInt(_Seeded, _BoundedIntegers):
    """Uniform integers from [minval, maxval), from a seed."""

    dtype: DType = one_of(INDEX)
    T: DType = one_of(INDEX)


@op("StatelessRandomUniformIntV2", f"{_KEYED}, minval: dtype, maxval: dtype", "output: dtype")
class StatelessRandomUniformIntV2(_KeyedFill, _BoundedIntegers):
    """Uniform integers from [minval, maxval), from a key and a counter."""

    dtype: DType = one_of(_WIDE_INTEGERS)


class _Shuffle(_Distribution):
    T: DType

    def result_shape(self, *arguments: Known) -> Shape:
        return arguments[0].shape

    def blocks_kept(self, *arguments: Array) -> int:
        swaps = len(arguments[0]) - 1 if arguments[0].size > 1 else 0
        return -(-swaps // philox.BLOCK_WORDS)

    def draw(self, stream: Stream, *arguments: Array) -> Array:
        (value,) = arguments
        return value[philox.permutation(stream, len(value))] if value.size > 1 else value


@op("RandomShuffle", inputs="value: T", outputs="output: T", stateful=True)
class RandomShuffle(_Stateful, _Shuffle):
    """Its input, in a random order along the first axis."""


@op("StatelessShuffle", inputs=f"value: T, {_KEY_AND_COUNTER}", outputs="output: T")
class StatelessShuffle(_Keyed, _Shuffle):
    """Its input, in an order along the first axis that follows from a key and a counter."""


class _Categorical(_Distribution):
    leading = 2

    T: DType = one_of(REAL)
    output_dtype: DType = one_of(INDEX, default=int64)

    def result_shape(self, *arguments: Known) -> Shape:
        logits, num_samples = arguments
        rows, classes = logits.shape.with_rank(2, "the logits")
        if classes == 0:
            raise InvalidArgumentError("there is no class to draw.", "give the logits a column.")
        return Shape([rows, num_samples.as_int("num_samples")])

    def blocks_kept(self, *arguments: Array) -> int:
        logits, num_samples = arguments
        padded = -(-int(num_samples) // philox.BLOCK_WORDS) * philox.BLOCK_WORDS
        return len(logits) * 2 * padded * BLOCKS_KEPT_PER_SAMPLE  # a float64 takes two words

    def draw(self, stream: Stream, *arguments: Array) -> Array:
        logits, count = arguments[0].astype(np.float64), int(arguments[1])
        finite = np.isfinite(logits)  # the others are never drawn
        top = logits.max(axis=1, keepdims=True, where=finite, initial=-np.inf)
        totals = np.where(finite, np.exp(logits - top), 0).cumsum(axis=1)
        shares = philox.uniform(stream, len(logits) * count, dtypes.float64)
        targets = shares.reshape(len(logits), count) * totals[:, -1:]
        drawn = [row.searchsorted(t, "right") for row, t in zip(totals, targets, strict=True)]
        return np.array(drawn).reshape(targets.shape)


@op("Multinomial", "logits: T, num_samples: int32", "output: output_dtype", stateful=True)
class Multinomial(_Categorical, _Stateful):
    """For each row of logits, classes drawn with the probabilities of its softmax."""


@op("StatelessMultinomial", "logits: T, num_samples: int32, seed: Tseed", "output: output_dtype")
class StatelessMultinomial(_Seeded, _Categorical):
    """Multinomial, from a seed."""


@op("StatelessRandomGetKeyCounter", inputs="seed: Tseed", outputs="key: uint64, counter: uint64")
class StatelessRandomGetKeyCounter:
    """The key and the counter that a seed stands for."""

    Tseed: DType = one_of(INDEX, default=int64)

    def shape(self, seed: Known) -> tuple[Shape, ...]:
        _check_seed(seed)
        return Shape([1]), Shape([2])

    def evaluate(self, xp: ArrayModule, seed: Array) -> tuple[Array, ...]:
        stream = Stream.from_seed(*seed.tolist())
        return xp.array([stream.key], xp.uint64), xp.array(stream.halves(), xp.uint64)


@op("StatelessRandomGetKeyCounterAlg", "seed: Tseed", "key: uint64, counter: uint64, alg: int32")
class StatelessRandomGetKeyCounterAlg(StatelessRandomGetKeyCounter):
    """The key and the counter that a seed stands for, and the number of the algorithm."""

    def shape(self, seed: Known) -> tuple[Shape, ...]:
        return (*super().shape(seed), SCALAR)

    def evaluate(self, xp: ArrayModule, seed: Array) -> tuple[Array, ...]:
        return (*super().evaluate(xp, seed), xp.asarray(_PHILOX))


@op("StatelessRandomGetAlg", outputs="alg: int32", stateful=True)
class StatelessRandomGetAlg:
    """The number of the algorithm that suits the device: always Philox."""

    def shape(self) -> Shape:
        return SCALAR

    def execute(self, context: Context) -> Array:
        return np.asarray(_PHILOX)


@op(
    "RngReadAndSkip", "resource: resource, alg: int32, delta: uint64", "value: int64", stateful=True
)
class RngReadAndSkip:
    """A generator's counter and key. Its variable then moves on past `delta` samples."""

    writes = traits.VARIABLE

    def shape(self, handle: Known, alg: Known, delta: Known) -> Shape:
        _check_algorithm(alg)
        delta.shape.with_rank(0, "delta")
        return Shape([3])

    def execute(self, context: Context, handle: object, alg: Array, delta: Array) -> Array:
        return advance(handle, int(delta) * BLOCKS_KEPT_PER_SAMPLE)


def advance(handle: object, blocks: int) -> Array:
    """A generator's counter and key, before its variable moves on."""
    variable = as_variable(handle)
    with variable.lock:
        state = variable.read(int64)
        if state.ndim != 1 or len(state) < 3:
            raise InvalidArgumentError(
                f"the generator's state has the shape {Shape(state.shape)}.",
                "make it a vector of the counter's two halves and the key.",
            )
        low, high, key = state[:3].tolist()
        moved = Stream(key, Stream.from_halves(key, low, high).counter + blocks % 2**64)
        halves = np.array(moved.halves(), np.uint64).view(np.int64)
        variable.assign(np.concatenate([halves, state[2:]]))
    return state[:3]
