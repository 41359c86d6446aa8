"""Calls one op's reference evaluation or shape rule, with no Session in between."""

import random

import numpy as np
import pytest

from graphrt import Graph, op_def, ops
from graphrt.errors import InvalidArgumentError
from graphrt.ir.context import Context
from graphrt.ir.conversion import to_array
from graphrt.ir.dtypes import INDEX, as_dtype, float32
from graphrt.ir.evaluate import apply_shape_rule, evaluate_op
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import frozen

INF, NAN = np.inf, np.nan


def long(values):
    return np.array(values, np.int64)


def counting(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def slope(function, at, direction, step=1e-2):
    """The derivative of a scalar function along `direction`, by central differences."""
    return float(function(at + step * direction) - function(at - step * direction)) / (2 * step)


def unknown(dims=None, dtype=float32):
    """A tensor of which only the dtype and perhaps some of the shape are known."""
    return Known(dtype, Shape(dims))


def _known(value):
    return value if isinstance(value, Known) else Known.of(frozen(to_array(value)))


def _node(op_type, inputs, attrs):
    """The node, and what is known of its flat inputs."""
    graph, flat = Graph(), []

    def placeholder(value):
        flat.append(_known(value))
        return graph.add_placeholder(Known(flat[-1].dtype), graph.unique_name("x"))

    with graph:
        pairs = zip(op_def(op_type).inputs, inputs, strict=True)
        tensors = [[*map(placeholder, v)] if arg.is_list else placeholder(v) for arg, v in pairs]
        getattr(ops, op_type)(*tensors, name="op", **attrs)
    return graph.operation("op"), flat


def _partly_known(value, chance):
    dtype, choice = as_dtype(value.dtype), chance.random()
    if choice < 0.4:
        return Known.of(value)
    if choice < 0.6 and dtype in INDEX and value.ndim == 1:
        return Known.of_ints(dtype, [chance.choice([None, n]) for n in value.tolist()])
    if choice < 0.85:
        return Known(dtype, Shape([chance.choice([None, n]) for n in value.shape]))
    return Known(dtype)


def _check_shape_rule(node, given, results):
    """However little the rule is told, what it says must be true."""
    chance = random.Random(0)
    blurs = (lambda s: s, lambda s: Shape.of_rank(s.rank), lambda s: Shape(None))
    views = [given, *([Known(k.dtype, blur(k.shape)) for k in given] for blur in blurs)]
    views += [[_partly_known(known.value, chance) for known in given] for _ in range(12)]
    for view in views:
        for claim, result in zip(apply_shape_rule(node, view), results, strict=True):
            assert claim.shape.is_compatible_with(result.shape)
            assert claim.dtype is as_dtype(result.dtype)
            if claim.partial is not None or claim.constant is not None:
                assert all(a in (None, b) for a, b in zip(claim.ints(), result.flat, strict=True))


def evaluate(op_type, *inputs, context=None, exact=False, **attrs):
    """The op's outputs, from read-only inputs. With `exact`, the rule must know their shapes."""
    node, given = _node(op_type, inputs, attrs)
    results = evaluate_op(node, [known.value for known in given], context or Context())
    _check_shape_rule(node, given, results)
    if exact:
        assert [k.shape for k in apply_shape_rule(node, given)] == [r.shape for r in results]
    return results


def run(op_type, *inputs, exact=True, **attrs):
    """The op's output, or a list of several."""
    results = evaluate(op_type, *inputs, exact=exact, **attrs)
    return results[0] if len(results) == 1 else results


def gives(op_type, arguments, *expected, **attrs):
    for result, wanted in zip(evaluate(op_type, *arguments, **attrs), expected, strict=True):
        assert result.shape == np.shape(wanted)
        np.testing.assert_array_equal(result, np.asarray(wanted, result.dtype))


def refuses(op_type, arguments, message, **attrs):
    with pytest.raises(InvalidArgumentError, match=message):
        evaluate(op_type, *arguments, **attrs)


def infer(op_type, *inputs, **attrs):
    """What the shape rule says of the first output."""
    return apply_shape_rule(*_node(op_type, inputs, attrs))[0]


def inferred(op_type, *shapes, **attrs):
    """The first output's shape, for float32 inputs of `shapes`."""
    return infer(op_type, *map(unknown, shapes), **attrs).shape


def assert_same(actual, expected):
    """Equal in shape and value, NaN and the sign of zero included."""
    expected = np.asarray(expected).astype(actual.dtype)
    np.testing.assert_array_equal(actual, expected, strict=True)
    if actual.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))
