"""Calls one op's reference evaluation or shape rule, with no Session in between."""

import numpy as np

from graphrt import Graph, ops
from graphrt.ir.context import Context
from graphrt.ir.dtypes import as_dtype, float32
from graphrt.ir.evaluate import apply_shape_rule, evaluate_op
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import to_array

INF, NAN = np.inf, np.nan


def unknown(dims=None, dtype=float32):
    """A tensor of which only the dtype and perhaps some of the shape are known."""
    return Known(dtype, Shape(dims))


def _known(value):
    return value if isinstance(value, Known) else Known.of(to_array(value))


def _node(op_type, inputs, attrs):
    """The node, and what is known of its flat inputs. A tuple stands for a list of tensors."""
    graph, flat = Graph(), []

    def placeholder(value):
        flat.append(_known(value))
        return graph.add_placeholder(Known(flat[-1].dtype), graph.unique_name("x"))

    with graph:
        tensors = [[*map(placeholder, v)] if type(v) is tuple else placeholder(v) for v in inputs]
        getattr(ops, op_type)(*tensors, name="op", **attrs)
    return graph.operation("op"), flat


def run(op_type, *inputs, context=None, **attrs):
    """The op's result, once the shape rule has agreed with it, however little it is told."""
    node, given = _node(op_type, inputs, attrs)
    results = evaluate_op(node, [known.value for known in given], context or Context())
    assert [k.shape for k in apply_shape_rule(node, given)] == [r.shape for r in results]
    for blur in (lambda s: s, lambda s: Shape.of_rank(s.rank), lambda s: Shape(None)):
        vague = [Known(known.dtype, blur(known.shape)) for known in given]
        for known, result in zip(apply_shape_rule(node, vague), results, strict=True):
            assert known.shape.is_compatible_with(result.shape)
            assert known.dtype is as_dtype(result.dtype)
    return results[0] if len(results) == 1 else results


def infer(op_type, *inputs, **attrs):
    """What the shape rule says of the first output."""
    return apply_shape_rule(*_node(op_type, inputs, attrs))[0]


def assert_same(actual, expected):
    """Equal in shape and value, NaN and the sign of zero included."""
    expected = np.asarray(expected).astype(actual.dtype)
    np.testing.assert_array_equal(actual, expected, strict=True)
    if actual.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))
