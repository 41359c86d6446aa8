"""Runs one op's reference, and checks its shape rule against the result on the way."""

import random

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.evaluate import apply_shape_rule, evaluate_op
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import frozen, to_array


class Each(tuple):
    """The tensors of a list argument."""

    def __new__(cls, *values):
        return super().__new__(cls, values)


def long(values):
    return np.array(values, np.int64)


def counting(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)


def evaluate(op_type, *arguments, **attrs):
    """The op's outputs. Its inputs are read-only, and its rule must hold on any part of them."""
    values = []

    def feed(argument):
        if isinstance(argument, Each):
            return [feed(item) for item in argument]
        values.append(frozen(to_array(argument)))
        return ops.Placeholder(dtype=dtypes.as_dtype(values[-1].dtype))

    with rt.Graph() as graph:
        getattr(ops, op_type)(*map(feed, arguments), **attrs)
    node = graph.operations[-1]
    results = evaluate_op(node, values, Context())
    chance = random.Random(0)
    for _ in range(12):
        claims = apply_shape_rule(node, [_partly_known(value, chance) for value in values])
        for claim, result in zip(claims, results, strict=True):
            assert claim.shape.is_compatible_with(result.shape)
            if claim.partial is not None or claim.constant is not None:
                assert all(a in (None, b) for a, b in zip(claim.ints(), result.flat, strict=True))
    return results


def _partly_known(value, chance):
    dtype, choice = dtypes.as_dtype(value.dtype), chance.random()
    if choice < 0.4:
        return Known.of(value)
    if choice < 0.6 and dtype in dtypes.INDEX and value.ndim == 1:
        return Known.of_ints(dtype, [chance.choice([None, n]) for n in value.tolist()])
    if choice < 0.85:
        return Known(dtype, Shape([chance.choice([None, n]) for n in value.shape]))
    return Known(dtype)


def gives(op_type, arguments, *expected, **attrs):
    for result, wanted in zip(evaluate(op_type, *arguments, **attrs), expected, strict=True):
        assert result.shape == np.shape(wanted)
        np.testing.assert_array_equal(result, np.asarray(wanted, result.dtype))


def refuses(op_type, arguments, message, **attrs):
    with pytest.raises(rt.errors.InvalidArgumentError, match=message):
        evaluate(op_type, *arguments, **attrs)
