"""Random ops whose distributions have parameters, and those that draw from a generator's state."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from graphrt import ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes, traits
from graphrt.ir.calls import Call, Value
from graphrt.ir.context import Context
from graphrt.ir.declare import one_of, op
from graphrt.ir.dtypes import FLOAT, INDEX, DType, float16, float32, float64, int32, int64
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ops.stateful import philox, rejection
from graphrt.ops.stateful.philox import Stream
from graphrt.ops.stateful.sampling import (
    _KEY_AND_COUNTER,
    _WIDE_INTEGERS,
    BLOCKS_KEPT_PER_SAMPLE,
    _BoundedIntegers,
    _check_algorithm,
    _Distribution,
    _Fill,
    _Keyed,
    _Seeded,
    _Stateful,
    advance,
)

_FLOATS = (float16, float32, float64)
_NUMBERS = (*_FLOATS, *INDEX)
_SAMPLES_OF_A_SET = 100  # TensorFlow cuts truncated normals that share their parameters so
_WORDS_KEPT_PER_TRUNCATED_SAMPLE = 2000


class _WithParameters(_Distribution):
    """The parameters broadcast, and the shape asked for ends with theirs."""

    sized_by = ("shape",)
    sample: ClassVar[Callable[..., Array]]

    def result_shape(self, *arguments: Known) -> Shape:
        shape = arguments[0].as_shape()
        ending = functools.reduce(Shape.broadcast, (known.shape for known in arguments[1:]))
        if ending.rank and not shape[-ending.rank :].is_compatible_with(ending):
            raise InvalidArgumentError(
                f"the shape {shape} does not end with the parameters' shape {ending}.",
                "append theirs to it.",
            )
        return shape

    def draw(self, stream: Stream, *arguments: Array) -> Array:
        dims = self.result_shape(*map(Known.of, arguments)).concrete or ()
        if 0 in dims:
            return np.zeros(dims)
        parameters = np.broadcast_arrays(*arguments[1:])
        return self.rows(stream, math.prod(dims) // parameters[0].size, parameters).reshape(dims)

    def rows(self, stream: Stream, count: int, parameters: Any) -> Array:
        found = rejection.for_each(type(self).sample, stream, count, *parameters)
        dtype = getattr(self, "dtype", None)
        if dtype is not None and dtype.is_integer:
            top = np.nextafter(np.iinfo(dtype.numpy).max + 1.0, 0)
            return np.clip(np.nan_to_num(found), 0, top)
        return found


class _ForEachParameter(_WithParameters, _Stateful):
    """The parameter's shape is appended to that asked for."""

    S: DType = one_of(INDEX)

    def result_shape(self, *arguments: Known) -> Shape:
        return arguments[0].as_shape() + arguments[1].shape

    def blocks_kept(self, *arguments: Array) -> int:
        return super().blocks_kept(*arguments) * arguments[1].size


class _Gamma(_WithParameters):
    sample = rejection.gamma

    def gradient(self, forward: Call, grad: Value) -> Value:
        """That of the quantile at which each sample lies."""
        *others, alpha = forward.inputs
        wide = float32 if alpha.dtype is float16 else alpha.dtype
        slope = ops.RandomGammaGrad(*(Call.cast(x, wide) for x in (alpha, forward.output)))
        by_sample = grad * Call.cast(slope, alpha.dtype)
        return *[None] * len(others), forward.unbroadcast(by_sample, alpha, [forward.output.shape])


@op("RandomGamma", "shape: S, alpha: T", "output: T", stateful=True)
class RandomGamma(_ForEachParameter, _Gamma):
    """Samples from the gamma distribution of each alpha."""

    T: DType = one_of(_FLOATS)


@op("StatelessRandomGammaV2", "shape: T, seed: Tseed, alpha: dtype", "output: dtype")
class StatelessRandomGammaV2(_Gamma, _Seeded):
    """Samples from gamma distributions, from a seed."""

    dtype: DType = one_of(_FLOATS)
    T: DType = one_of(INDEX)


@op(
    "StatelessRandomGammaV3",
    f"shape: shape_dtype, {_KEY_AND_COUNTER}, alpha: dtype",
    "output: dtype",
)
class StatelessRandomGammaV3(_Gamma, _Keyed):
    """Samples from gamma distributions, from a key and a counter."""

    dtype: DType = one_of(_FLOATS)
    shape_dtype: DType = one_of(INDEX, default=int32)


@op("RandomPoisson", "shape: S, rate: dtype", "output: dtype", stateful=True)
class RandomPoisson(_ForEachParameter):
    """Samples from the Poisson distribution of each rate."""

    sample = rejection.poisson

    dtype: DType = one_of(_FLOATS)


@op("RandomPoissonV2", "shape: S, rate: R", "output: dtype", stateful=True)
class RandomPoissonV2(RandomPoisson):
    """Samples from the Poisson distribution of each rate, of any dtype."""

    R: DType = one_of(_NUMBERS, default=float64)
    dtype: DType = one_of(_NUMBERS, default=int64)


@op("StatelessRandomPoisson", "shape: T, seed: Tseed, lam: Rtype", "output: dtype")
class StatelessRandomPoisson(_WithParameters, _Seeded):
    """Samples from Poisson distributions, from a seed."""

    sample = rejection.poisson

    Rtype: DType = one_of(_NUMBERS)
    dtype: DType = one_of(_NUMBERS)
    T: DType = one_of(INDEX)


class _Binomial(_WithParameters):
    sample = rejection.binomial

    S: DType = one_of(INDEX)
    T: DType = one_of(_NUMBERS, default=float64)
    dtype: DType = one_of(_NUMBERS, default=int64)


@op("StatelessRandomBinomial", "shape: S, seed: Tseed, counts: T, probs: T", "output: dtype")
class StatelessRandomBinomial(_Binomial, _Seeded):
    """Samples from binomial distributions, from a seed."""


class _TruncatedNormal(_WithParameters):
    widen_half = True

    dtype: DType

    def rows(self, stream: Stream, count: int, parameters: Any) -> Array:
        source = rejection.TruncatedNormals(stream, self.dtype)
        result = np.empty((parameters[0].size, count), parameters[0].dtype)
        for row, *each in zip(result, *(parameter.flat for parameter in parameters), strict=True):
            row[:] = source.draw(count, *each)
        return result.T


_BOUNDS = "minvals: dtype, maxvals: dtype"


@op(
    "ParameterizedTruncatedNormal",
    f"shape: T, means: dtype, stdevs: dtype, {_BOUNDS}",
    "output: dtype",
    stateful=True,
)
class ParameterizedTruncatedNormal(_TruncatedNormal, _Stateful):
    """Normal samples between bounds. A parameter is one number, or one for each row."""

    dtype: DType = one_of(FLOAT)
    T: DType = one_of(INDEX)

    def result_shape(self, *arguments: Known) -> Shape:
        shape = arguments[0].as_shape().with_rank_at_least(1, "the result")
        for known in arguments[1:]:
            if known.shape.rank and known.shape.dims not in ((1,), (None,)):
                known.shape.merge(shape[:1], "shapes of a parameter and of the rows")
        return shape

    def _sets(self, dims: Array, *parameters: Array) -> tuple[int, int]:
        """Their number, and that of the samples of each."""
        means, deviations, lows, highs = parameters
        if means.size == deviations.size == 1 and lows.ndim == highs.ndim == 0:
            return -(-math.prod(dims.tolist()) // _SAMPLES_OF_A_SET), _SAMPLES_OF_A_SET
        return int(dims[0]), math.prod(dims[1:].tolist())

    def blocks_kept(self, *arguments: Array) -> int:
        sets, count = self._sets(*arguments)
        return sets * _WORDS_KEPT_PER_TRUNCATED_SAMPLE * (count + 3) // philox.BLOCK_WORDS

    def draw(self, stream: Stream, *arguments: Array) -> Array:
        (sets, count), dims = self._sets(*arguments), arguments[0].tolist()
        if 0 in dims:
            return np.zeros(dims)
        found = self.rows(stream, count, [np.broadcast_to(each, sets) for each in arguments[1:]])
        return found.T.reshape(-1)[: math.prod(dims)].reshape(dims)


@op(
    "StatelessParameterizedTruncatedNormal",
    f"shape: S, seed: Tseed, means: dtype, stddevs: dtype, {_BOUNDS}",
    "output: dtype",
)
class StatelessParameterizedTruncatedNormal(_TruncatedNormal, _Seeded):
    """Normal samples between bounds, from a seed."""

    S: DType = one_of(INDEX)
    dtype: DType = one_of(_FLOATS)

    def gradient(self, forward: Call, grad: Value) -> Value:
        """That of the quantile at which each sample lies."""
        parameters = mean, scale, *bounds = forward.inputs[2:]
        z, low, high = ((x - mean) / scale for x in (forward.output, *bounds))
        below, start, end = (ops.Erfc(-x * 0.5**0.5) for x in (z, low, high))
        share = (below - start) / (end - start)
        by_low = ops.MulNoNan(ops.Exp((z * z - low * low) / 2), 1 - share)
        by_high = ops.MulNoNan(ops.Exp((z * z - high * high) / 2), share)
        by_scale = z - ops.MulNoNan(low, by_low) - ops.MulNoNan(high, by_high)
        slopes = 1 - by_low - by_high, by_scale, by_low, by_high
        pairs, shapes = zip(slopes, parameters, strict=True), [forward.output.shape]
        return None, None, *(forward.unbroadcast(grad * slope, x, shapes) for slope, x in pairs)


class _FromGenerator(_Distribution):
    """The stream is in a variable, which moves on. It and the algorithm are the first inputs."""

    writes = traits.VARIABLE
    sized_by = ("shape",)

    def shape(self, handle: Known, algorithm: Known, *arguments: Known) -> Shape:
        _check_algorithm(algorithm)
        return self.result_shape(*arguments)

    def execute(self, context: Context, handle: Any, algorithm: Array, *arguments: Array) -> Array:
        low, high, key = advance(handle, self.blocks_kept(*arguments)).tolist()
        return self.draw(Stream.from_halves(key, low, high), *arguments)


class _GeneratorFill(_FromGenerator):
    dtype: DType
    shape_dtype: DType = one_of(INDEX, default=int64)


_GENERATOR = "resource: resource, algorithm: int64"

for _name, _what, _sample, _dtype in (
    ("Uniform", "Uniform samples from [0, 1)", philox.uniform, one_of(FLOAT, default=float32)),
    ("StandardNormalV2", "Standard normal samples", philox.normal, one_of(FLOAT, default=float32)),
    (
        "TruncatedNormal",
        "Standard normal samples between -2 and 2",
        philox.truncated_normal,
        one_of(FLOAT, default=float32),
    ),
    (
        "UniformFullInt",
        "Uniform integers over the dtype's whole range",
        philox.bits,
        one_of(_WIDE_INTEGERS, default=dtypes.uint64),
    ),
):
    _members = {"__doc__": f"{_what}, from a generator.", "__module__": __name__}
    op(f"Stateful{_name}", f"{_GENERATOR}, shape: shape_dtype", "output: dtype", stateful=True)(
        type(_name, (_GeneratorFill, _Fill), {**_members, "sample": _sample, "dtype": _dtype})
    )


@op(
    "StatefulUniformInt",
    f"{_GENERATOR}, shape: shape_dtype, minval: dtype, maxval: dtype",
    "output: dtype",
    stateful=True,
)
class StatefulUniformInt(_GeneratorFill, _BoundedIntegers):
    """Uniform integers from [minval, maxval), from a generator."""

    dtype: DType = one_of(_WIDE_INTEGERS, default=int64)


@op(
    "StatefulRandomBinomial",
    f"{_GENERATOR}, shape: S, counts: T, probs: T",
    "output: dtype",
    stateful=True,
)
class StatefulRandomBinomial(_Binomial, _FromGenerator):
    """Samples from binomial distributions, from a generator."""

    def blocks_kept(self, *arguments: Array) -> int:
        sets = np.broadcast(*arguments[1:]).size
        return (math.prod(arguments[0].tolist()) + 3 * sets) * 50 * BLOCKS_KEPT_PER_SAMPLE


@op("RngSkip", f"{_GENERATOR}, delta: int64", stateful=True)
class RngSkip:
    """Moves a generator's variable on past `delta` samples."""

    writes = traits.VARIABLE

    def shape(self, handle: Known, algorithm: Known, delta: Known) -> None:
        _check_algorithm(algorithm)
        delta.shape.with_rank(0, "delta")

    def execute(self, context: Context, handle: Any, algorithm: Array, delta: Array) -> None:
        advance(handle, int(delta) * BLOCKS_KEPT_PER_SAMPLE)
