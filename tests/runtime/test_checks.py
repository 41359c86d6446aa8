"""A plan keeps the checks of nodes that compute nothing."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import assert_native, run

pytestmark = pytest.mark.parametrize("optimize", [True, False])


@pytest.mark.parametrize(
    ("build", "good", "bad"),
    [
        (lambda x: ops.PlaceholderWithDefault(x, [], name="it") + 1, 1.0, [1.0, 2.0]),
        (lambda x: ops.PlaceholderWithDefault(x, [None, 1], name="it"), [[1.0]], [[1.0, 2.0]]),
        (lambda x: ops.LogicalNot(ops.LoopCond(x, name="it")), True, [True, False]),
        (lambda x: ops.ConcatV2(ops.Split(0, x, 2, name="it"), 0), [1.0, 2.0], [1.0, 2.0, 3.0]),
    ],
)
def test_wrong_shape_is_refused(build, good, bad, optimize):
    with rt.Graph() as graph:
        x = rt.placeholder(np.asarray(good).dtype)
        y = build(x)
    session = rt.Session(graph, optimize)
    assert np.shape(session.run(y, {x: good})) == np.shape(good)
    assert_native(session, y, {x: good})
    with pytest.raises(errors.InvalidArgumentError, match="'it'"):
        session.run(y, {x: bad})


def branch(x):
    y = rt.cond(x > 0, lambda: x, lambda: -x)
    y.op.set_input(0, x > 0)  # without the builder's own check
    return y


def loop(x):
    return rt.while_loop(lambda y: y < 3, lambda y: [y + 1], [x])[0]


@pytest.mark.parametrize("build", [branch, loop])
def test_lowered_condition_must_be_a_scalar(build, optimize):
    def lowered(x):
        y = build(x)
        y.op.set_attr("_lower_using_switch_merge", True)
        return y

    assert run(lowered, np.float32(3), static=False, optimize=optimize) == 3
    with pytest.raises(errors.InvalidArgumentError, match="must be a scalar"):
        run(lowered, np.float32([-1, 5]), static=False, optimize=optimize)


@pytest.mark.parametrize(
    ("build", "good", "bad"),
    [
        (lambda axis: ops.ConcatV2([[1], np.int32([])], axis, name="it"), 0, 1),
        (lambda shape: ops.Reshape(1, shape, name="it"), [1], [3]),
    ],
)
def test_a_fed_setting_is_checked_where_the_elements_are_known(build, good, bad, optimize):
    with rt.Graph() as graph:
        setting = rt.placeholder(rt.int32, np.shape(good))
        y = build(setting)
    session = rt.Session(graph, optimize)
    assert session.run(y, {setting: good}).tolist() == [1]
    with pytest.raises(errors.InvalidArgumentError, match="'it'"):
        session.run(y, {setting: bad})
