import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrt as rt
from graphrt import errors, ops

# From [1, 2, 3], after STEPS: what Keras 3.16 gives for the dense gradients.
KERAS = {
    "plain": (lambda: rt.train.SGD(0.1), [0.7, 2.2, 2.95]),
    "momentum": (lambda: rt.train.SGD(0.1, 0.9), [0.01600006, 2.542, 2.905]),
    "nesterov": (lambda: rt.train.SGD(0.1, 0.9, True), [-0.1855999, 2.6878, 2.8645]),
    "adam": (lambda: rt.train.Adam(0.1), [0.79825765, 2.2187998, 2.8680663]),
    "adamw": (lambda: rt.train.AdamW(0.1, 0.5), [0.6687328, 1.9204496, 2.443912]),
}
STEPS = [([1.0, -2.0, 3.0], [0, 1, 0]), ([0.5], [2]), ([-1.0], [0])]
each_optimizer = pytest.mark.parametrize(("make", "expected"), KERAS.values(), ids=KERAS)


def slices(values, indices, dtype=rt.float32):
    return rt.IndexedSlices(rt.constant(values, dtype), rt.constant(indices), rt.constant([3]))


@each_optimizer
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("wrap", [lambda step: step, rt.function], ids=["eager", "traced"])
def test_steps_are_those_of_keras_on_the_dense_gradient(make, expected, is_sparse, wrap):
    optimizer = make()
    variables = [rt.Variable([1.0, 2.0, 3.0], dtype=dtype) for dtype in (rt.float32, rt.float64)]
    idle = [rt.Variable(5.0), rt.Variable(5)]
    step = wrap(lambda grad: optimizer.apply([grad, grad, None, None], variables + idle))
    for rows in STEPS:
        step(slices(*rows) if is_sparse else slices(*rows).to_dense())
    for variable in variables:
        assert_allclose(variable, expected, rtol=0, atol=1e-5)
    assert [variable.numpy() for variable in (*idle, optimizer.iterations)] == [5, 5, 3]


@each_optimizer
def test_a_new_optimizer_goes_on_from_a_checkpoint(make, expected, tmp_path):
    def start():
        weights, optimizer = {"w": rt.Variable([1.0, 2.0, 3.0])}, make()
        return weights, optimizer, {"model": weights, "optimizer": optimizer.state(weights)}

    weights, optimizer, state = start()
    optimizer.apply({"w": slices(*STEPS[0])}, weights)
    prefix = rt.eager.save_variables(tmp_path / "step", state)
    weights, optimizer, state = start()
    rt.eager.restore_variables(prefix, state)
    for rows in STEPS[1:]:
        optimizer.apply({"w": slices(*rows)}, weights)
    assert_allclose(weights["w"], expected, rtol=0, atol=1e-5)


def test_a_traced_step_follows_the_learning_rate():
    weight, sgd = rt.Variable(0.0), rt.train.SGD(1)
    step = rt.function(lambda: sgd.apply(1.0, weight))
    for rate in (1, 2, 4, 8, 16):
        sgd.learning_rate = rate
        step()
    assert weight.numpy() == -31


@each_optimizer
def test_a_traced_step_is_native(make, expected):
    weight, optimizer = rt.Variable(np.ones((3, 40), np.float32)), make()
    step = rt.function(lambda: optimizer.apply(ops.Square(weight), weight))
    traced = step.as_signature()
    assert all(time.is_native for time in traced.session.profile(traced.node, runs=1).steps)


def test_state_lies_with_its_variable():
    adam = rt.train.Adam()
    with rt.device("/device:CPU:1"):
        weight = rt.Variable([1.0])
    adam.apply(rt.constant([2.0]), weight)
    assert adam.state(weight)["velocity"].device == weight.device


@pytest.mark.parametrize(
    ("gradients", "cause"),
    [
        ([1.0], "1 gradients and 2 variables"),
        ([None, None], "no variable has a gradient"),
        ([1.0, np.ones(3, np.float32)], "its gradient is float32.3."),
        ([1.0, np.ones(2, np.int32)], "its gradient is int32"),
    ],
)
def test_bad_gradients_change_nothing(gradients, cause):
    variables, adam = [rt.Variable(1.0), rt.Variable([1.0, 1.0])], rt.train.Adam()
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        adam.apply(gradients, variables)
    assert_array_equal([variables[0].numpy(), adam.iterations.numpy()], [1, 0])


def test_bad_settings_and_variables_are_refused():
    with rt.Graph():
        of_graph = rt.Variable(1.0)
    for misuse in (
        lambda: rt.train.SGD(-1),
        lambda: rt.train.SGD(momentum=1.5),
        lambda: rt.train.Adam(beta_2=1),
        lambda: rt.train.AdamW(weight_decay=float("nan")),
        lambda: rt.train.Adam("fast"),
        lambda: rt.train.Adam().apply(1.0, of_graph),
    ):
        with pytest.raises(errors.InvalidArgumentError):
            misuse()


@pytest.mark.parametrize(("dtype", "cause"), [(rt.bfloat16, "rounds"), (rt.complex64, "cannot")])
def test_a_variable_that_would_not_learn_is_refused(dtype, cause):
    weight = rt.Variable(np.ones(2).astype(dtype.numpy))
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        rt.train.Adam().apply(weight.read_value(), weight)


def test_a_first_step_is_traced_once():
    weight, adam, traces = rt.Variable([1.0]), rt.train.Adam(0.5), []
    rt.function(lambda: traces.append(adam.apply(weight * 2.0, weight)))()
    assert len(traces) == 1
    assert_allclose(weight.numpy(), [0.5], rtol=1e-4)
