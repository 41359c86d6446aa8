"""Folds batch norms, scales and biases into the product or convolution before them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.float_mode import are_normal, flushing_subnormals
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array, LazyArray
from graphrt.optimizers import pat
from graphrt.optimizers.derived import is_at_chain_end, scale_weights
from graphrt.optimizers.item import Item
from graphrt.optimizers.op_classes import ADD, BATCH_NORM, MATMUL
from graphrt.optimizers.passes.facts import fits_within, is_constant, is_modest_bias
from graphrt.optimizers.patterns import Match, Node
from graphrt.optimizers.rules import Rules, decline, rule
from graphrt.records import NamedTuple

# A scale in the weights scales each term of the sum, which may be far larger than the sum, or far
# smaller. Terms that a small scale flushes to zero do not matter beside a bias.
_LARGEST_SCALE = 2.0**12
_LEAST_SCALE = 2.0**-20
_LEAST_HIDING_BIAS = 2.0**-60


def _channels_last(data_format: str) -> bool:
    return data_format.endswith("C")


_WEIGHTS = pat.any(where=is_constant)
_LINEAR = pat.either(
    pat.op(MATMUL, pat.any(), _WEIGHTS, bind="linear"),
    pat.op(
        lambda op: op.window_operation in ("convolution", "depthwise", "transposed"),
        pat.any(),
        _WEIGHTS,
        ...,
        bind="linear",
        data_format=_channels_last,
    ),
)


def _plus(value: Any, name: str) -> Any:
    bias = pat.any(name, where=is_constant)
    return pat.either(pat.op("BiasAdd", value, bias, data_format="NHWC"), pat.op(ADD, value, bias))


# A convolution of sequences, or a dense layer on them, is a product followed by a reshape.
_PRODUCT = pat.either(_LINEAR, pat.op(("Reshape", "Squeeze"), _LINEAR, ..., bind="reshape"))
_BIASED = _plus(_PRODUCT, "bias")
_AFFINE = pat.either(_PRODUCT, _BIASED)


class _Affine(NamedTuple):
    """A product with constant weights, times `scale` and plus `bias`: one of each to a channel."""

    op: Operation
    last: Operation  # `op`, or a reshape of it that keeps the channels
    scale: Array | None = None
    bias: Array | None = None

    @staticmethod
    def of(linear: Node, reshape: Node | None, bias: Tensor | None) -> _Affine:
        result, weights = linear.op.outputs[0], linear.op.inputs[1]
        if (
            result.dtype not in (dtypes.float32, dtypes.float64)
            or weights.dtype is not result.dtype
        ):
            raise decline(f"{result.dtype} has too few digits to regroup")
        if linear.op.traits.family == "BatchMatMul" and weights.shape.rank != 2:
            raise decline("the weights are a batch of matrices")
        bare = _Affine(linear.op, (reshape or linear).op)
        if reshape and reshape.outputs[0].shape[-1:] != [bare.channels]:
            raise decline("the reshape may not keep the channels")
        if result.shape and result.shape[-1] not in (None, bare.channels):
            raise decline("the weights do not have one slice for each channel")
        return bare if bias is None else bare.plus(bare.per_channel(bias))

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The shape in which one value for each channel lines up with the weights."""
        op, dims = self.op, self.op.inputs[1].shape.concrete
        assert dims is not None
        if op.traits.window_operation == "depthwise":
            return dims[-2:]
        is_transposed = op.attrs.get("transpose_b") or op.attrs.get("adj_y")
        is_transposed = is_transposed or op.traits.window_operation == "transposed"
        return (dims[-2], 1) if is_transposed else dims[-1:]

    @property
    def channels(self) -> int:
        return math.prod(self.channel_shape)

    def per_channel(self, constant: Tensor) -> Array:
        shape, result = constant.shape, self.last.outputs[0].shape or Shape([self.channels])
        if not fits_within(shape, result) or (shape.size != 1 and shape.size != shape[-1]):
            raise decline(f"a constant of shape {shape} is not one value for each channel")
        values = _widened(np.asarray(constant.known.constant)).reshape(-1)
        return values if values.size == self.channels else values.repeat(self.channels)

    def times(self, factor: Array) -> _Affine:
        bias = None if self.bias is None else _movable(self.bias * factor)
        return self._replace(scale=factor if self.scale is None else self.scale * factor, bias=bias)

    def plus(self, term: Array) -> _Affine:
        bias = term if self.bias is None else _movable(self.bias) + _movable(term)
        return self._replace(bias=bias)

    def build(self, item: Item) -> Tensor:
        op, last, result = self.op, self.last, self.last.outputs[0]
        if self.bias is not None and not are_normal(self.bias, result.dtype.numpy):
            raise decline("the bias is not a normal number")
        if self.scale is not None:
            weights = item.graph.add_constant(self._scaled_weights(self.scale, item))
            result = _on_other_values(op, op.inputs[0], weights, *op.inputs[2:])
            result = result if last is op else _on_other_values(last, result, *last.inputs[1:])
        if self.bias is None:
            return result
        bias = self.bias.astype(result.dtype.numpy)
        return ops.AddV2(result, bias) if result.shape.rank == 1 else ops.BiasAdd(result, bias)

    def _scaled_weights(self, factors: Array, item: Item) -> Array | LazyArray:
        weights, earlier = self.op.inputs[1].known.constant, item._root._scales
        assert weights is not None
        if is_at_chain_end(weights):
            raise decline("a long chain of scales would hold many copies of the weights")
        with _within_range():
            total = np.abs(factors) * earlier.get(id(weights), (weights, 1.0))[1]
        is_hidden = self.bias is not None and np.abs(self.bias) >= _LEAST_HIDING_BIAS
        is_large_enough = (total >= _LEAST_SCALE) | (total == 0) | is_hidden
        if not (is_large_enough & (total <= _LARGEST_SCALE)).all():
            raise decline("the scale is so far from 1 that terms of the sum might leave the range")
        if not are_normal(factors, weights.dtype):
            raise decline("the scale is not a normal number")
        if not item.budget.take(weights.nbytes, item._constants_only_for(self.op)):
            raise decline("another copy of the weights would pass the folded_bytes limit")
        scaled = scale_weights(weights, factors.astype(weights.dtype).reshape(self.channel_shape))
        if scaled is None:
            raise decline("a scaled weight would overflow or underflow")
        earlier[id(scaled)] = scaled, total
        return scaled


@flushing_subnormals
def _widened(constant: Array) -> Array:
    """As a run reads it, with zero for a subnormal."""
    with np.errstate(all="ignore"):
        return np.multiply(constant, 1.0, dtype=np.float64)


def _on_other_values(op: Operation, *inputs: Tensor) -> Tensor:
    """A node like `op`, whose inputs have the same types and shapes, and need no second check."""
    assert op.definition is not None
    attrs = {name: op.attrs[name] for name in op.definition.attrs}
    twin = op.graph.add(op.type, inputs, attrs, check=False)
    twin.inferred = [op.outputs[0].known.without_value()]
    return twin.outputs[0]


def _check_unshared(product: Node, scaling: Node, item: Item) -> None:
    """The engine would decline too, but only after the weights had been scaled."""
    op = product.op
    while op is not scaling.op:
        user, _ = next(iter(op.outputs[0].uses))
        if item.is_used_outside(op, [user]):
            raise decline(f"{op.name!r} is fetched or used elsewhere")
        op = user


def _movable(bias: Array) -> Array:
    if not is_modest_bias(bias):
        raise decline("a bias is so large that adding it rounds the product")
    return bias


@contextlib.contextmanager
def _within_range() -> Iterator[None]:
    """Constants are joined in float64, which for those of float64 may overflow too."""
    try:
        with np.errstate(all="raise"):
            yield
    except FloatingPointError as fault:
        raise decline(f"the constants cannot be joined: {fault}") from None


@rule(
    pat.op(
        BATCH_NORM,
        _AFFINE,
        *(pat.const(name) for name in ("scale", "offset", "mean", "variance")),
        bind="norm",
        is_training=False,
        data_format=_channels_last,
    )
)
def fold_batch_norm(
    linear: Node,
    reshape: Node | None,
    bias: Tensor | None,
    norm: Node,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    item: Item,
) -> Tensor:
    """At inference, a batch norm is a scale and a bias for each channel."""
    _check_unshared(linear, norm, item)
    affine = _Affine.of(linear, reshape, bias)
    with _within_range():
        factor = _widened(scale) / np.sqrt(_widened(variance) + norm.epsilon)
        affine = affine.plus(-_widened(mean)).times(factor).plus(_widened(offset))
    return affine.build(item)


@rule(pat.op(("Mul", "RealDiv"), _AFFINE, pat.any("factor", where=is_constant), bind="scaling"))
def fold_scale(
    linear: Node,
    reshape: Node | None,
    bias: Tensor | None,
    factor: Tensor,
    scaling: Node,
    item: Item,
) -> Tensor:
    """(x w + b) c is x (w c) + b c."""
    _check_unshared(linear, scaling, item)
    affine = _Affine.of(linear, reshape, bias)
    values = affine.per_channel(factor)
    with _within_range():
        affine = affine.times(values if scaling.type == "Mul" else 1 / values)
    return affine.build(item)


@rule(
    pat.either(
        _plus(_BIASED, "term"),
        pat.op("Sub", _AFFINE, pat.any("term", where=is_constant), bind="subtraction"),
    )
)
def fold_bias(
    linear: Node,
    reshape: Node | None,
    bias: Tensor | None,
    term: Tensor,
    subtraction: Node | None,
    item: Item,
) -> Tensor:
    """(x w + b) + c is x w + (b + c)."""
    affine = _Affine.of(linear, reshape, bias)
    values = affine.per_channel(term)
    return affine.plus(-values if subtraction else values).build(item)


def _is_product(tensor: Tensor) -> bool:
    return any(_AFFINE.matches(tensor, Match(), lambda *_: None))


_VALUE = pat.any("value", where=_is_product)
_NEGATIVE_PART = pat.op("Sub", _VALUE, pat.op("Abs", _VALUE), bind="part")


@rule(pat.op("Mul", pat.op("Mul", _NEGATIVE_PART, pat.const("slopes")), 0.5))
def fold_half_into_slopes(part: Node, slopes: Array) -> Tensor:
    """A product's PReLU is often relu(y) + (y - |y|) a / 2, and runs as a part of the product.

    Like a folded scale, this stays finite where only the step before the halving overflows.
    """
    if slopes.dtype not in (np.float32, np.float64):
        raise decline(f"{slopes.dtype} has too narrow a range to regroup")
    if (np.abs(slopes[slopes != 0]) < 2 * np.finfo(slopes.dtype).tiny).any():
        raise decline("half of a slope is subnormal, and would be flushed to zero")
    return ops.Mul(part.outputs[0], np.asarray(slopes / 2))


FOLD_SCALES = Rules("fold_scales", [fold_batch_norm, fold_scale, fold_bias, fold_half_into_slopes])
