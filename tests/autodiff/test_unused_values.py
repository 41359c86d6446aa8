"""What a target does not use adds nothing to its gradient, even where zero times infinity would."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops


def both(x):
    return x * x * 2.0 + x, ops.Log(x)


def unused_result(x, yes, wrap):
    return wrap(both)(x)[0]


def unused_nested_result(x, yes, wrap):
    return wrap(lambda x: wrap(both)(x * 3.0))(x)[0]


def input_of_an_unused_result(x, yes, wrap):
    return wrap(lambda a, b: (ops.Exp(a), b * 2.0))(x, ops.Log(x))[0]


def result_whose_gradient_fails(x, yes, wrap):
    return wrap(lambda x: (ops.Exp(x), ops.Log(ops.CheckNumerics(x, ""))))(x)[0]


def result_with_a_custom_gradient(x, yes, wrap):
    log = rt.custom_gradient(lambda x: (ops.Log(x), lambda grad: grad / x))
    return wrap(lambda x: (ops.Exp(x), log(x)))(x)[0]


def unused_by_identity_n(x, yes, wrap):
    return wrap(lambda x: ops.IdentityN(both(x)))(x)[0]


def unused_result_of_a_branch(x, yes, wrap):
    return wrap(lambda x: rt.cond(yes, lambda: both(x), lambda: (x, x)))(x)[0]


def input_of_the_other_branch(x, yes, wrap):
    return wrap(lambda a, b: rt.cond(yes, lambda: ops.Exp(a), lambda: b))(x, ops.Log(x))


def unused_loop_value(x, yes, wrap):
    def loop(x):
        return rt.while_loop(lambda i, *_: i < 2, lambda i, a, _: [i + 1, *both(a)], [0, x, x])

    return wrap(loop)(x)[1]


def loop_value_unused_on_the_last_iteration(x, yes, wrap):
    def step(i, total, term):
        return i + 1, total + term, ops.Log(x + ops.Cast(1 - i, rt.float32))

    return wrap(lambda: rt.while_loop(lambda i, *_: i < 2, step, (0, x, x)))()[1]


def loop_value_that_is_replaced(x, yes, wrap):
    def loop(start):
        return rt.while_loop(lambda i, _: i < 2, lambda i, _: [i + 1, ops.Exp(x)], [0, start])

    return wrap(loop)(ops.Log(x))[1]


def invariant_of_no_iterations(x, yes, wrap):
    def loop(factor):
        return rt.while_loop(lambda _: ~yes, lambda v: [v * factor], [ops.Exp(x)])

    return wrap(loop)(ops.Log(x))[0]


def list_of_no_iterations(x, yes, wrap):
    def loop(rows):
        def step(v):
            return [v + ops.TensorListGetItem(rows, 0, -1, rt.float32)]

        return rt.while_loop(lambda _: ~yes, step, [ops.Exp(x)])

    return wrap(loop)(ops.TensorListFromTensor(ops.Log(x)[None], np.int32([])))[0]


PROGRAMS = [
    unused_result, unused_nested_result, input_of_an_unused_result, result_whose_gradient_fails,
    result_with_a_custom_gradient, unused_by_identity_n, unused_result_of_a_branch,
    input_of_the_other_branch, unused_loop_value, loop_value_unused_on_the_last_iteration,
    loop_value_that_is_replaced, invariant_of_no_iterations, list_of_no_iterations,
]  # fmt: skip


def derivatives(program, wrap, x, yes, order):
    with rt.GradientTape() as tape:
        tape.watch(x)
        y = program(x, yes, wrap) if order == 1 else derivatives(program, wrap, x, yes, order - 1)
    return tape.gradient(y, x)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("where", ["tape", "graph"])
def test_as_op_by_op(program, order, where):
    x, yes = rt.constant(0.0), rt.constant(True)
    expected = float(derivatives(program, lambda f: f, x, yes, order))
    assert np.isfinite(expected)
    if where == "tape":
        found = derivatives(program, rt.function, x, yes, order)
    else:
        with rt.Graph() as graph:
            fed, flag = rt.placeholder(rt.float32, []), rt.placeholder(rt.bool, [])
            grad = derivatives(program, rt.function, fed, flag, order)
        found = rt.Session(graph).run(grad, {fed: 0.0, flag: True})
    assert float(found) == pytest.approx(expected)


def test_each_choice_of_results_has_its_own_sources():
    a, b = rt.Variable(0.0), rt.Variable([[2.0], [4.0]])
    inner = rt.function(lambda: (a * 3.0, 1.0 / a, ops.ResourceGather(b, [1], rt.float32)))
    with rt.GradientTape(persistent=True) as tape:
        tripled, inverse, row = rt.function(lambda: inner())()
    assert tape.gradient(tripled, [a, b]) == [3.0, None]
    by_a, by_b = tape.gradient([tripled, row], [a, b])
    assert by_a == 3.0 and by_b.indices.numpy().tolist() == [1]
    assert tape.gradient(row, a) is None
    assert not np.isfinite(tape.gradient([tripled, inverse], a))


def test_a_jacobian_takes_a_few_plans_and_not_one_for_each_result():
    weights = [rt.Variable(0.0) for _ in range(12)]
    table = rt.Variable([[2.0], [4.0]])

    @rt.function
    def results():
        row = ops.ResourceGather(table, [1], rt.float32)
        return [ops.Log(weights[0]), row, *(w * 3.0 + weights[0] for w in weights[1:])]

    with rt.GradientTape(persistent=True) as tape:
        _, row, *ys = results()
    for i, y in enumerate(ys, 1):
        expected = [1.0, *(3.0 if j == i else None for j in range(1, 12)), None]
        assert tape.gradient(y, [*weights, table]) == expected
    assert tape.gradient(row, table).to_dense().numpy().tolist() == [[0.0], [1.0]]
    (trace,) = results._traces.values()
    (halves,) = trace.op.splits.values()
    assert len(halves.choices) <= 4


def test_second_derivatives_of_many_results_in_turn():
    x = rt.constant(0.0)
    f = rt.function(lambda x: [ops.Sqrt(x), *(x * x * float(i) for i in range(6))])
    for i in range(6):
        with rt.GradientTape() as outer:
            outer.watch(x)
            with rt.GradientTape() as tape:
                tape.watch(x)
                y = f(x)[1 + i]
            slope = tape.gradient(y, x)
        assert outer.gradient(slope, x) == 2.0 * i


def test_a_branch_that_is_not_taken_gives_zeros_and_not_none():
    a, b = rt.Variable(0.0), rt.Variable(1.0)
    first = rt.function(lambda: (ops.Log(a), b * 2.0))
    choose = rt.function(lambda yes, u, v: rt.cond(yes, lambda: u, lambda: v))
    with rt.GradientTape() as tape:
        y = choose(rt.constant(False), *first())
    assert tape.gradient(y, [a, b]) == [0.0, 2.0]


def test_a_rule_is_told_which_results_are_unused():
    x = rt.constant(np.eye(2))
    with rt.GradientTape() as tape:
        tape.watch(x)
        values, _ = rt.function(ops.SelfAdjointEigV2)(x)
    np.testing.assert_allclose(tape.gradient(values, x), np.eye(2))


def test_on_a_parallel_device():
    device = rt.eager.ParallelDevice(["/device:CPU:0", "/device:CPU:1"])
    x, is_first = device.pack([0.0, 1.0]), device.device_ids == 0

    @rt.function
    def chosen(x, is_first):
        log, total = ops.Log(x), device.all_reduce(x * 3.0)
        return rt.cond(is_first, lambda: x, lambda: log + total), 1.0 / x

    with device:
        with rt.GradientTape() as tape:
            tape.watch(x)
            y, _ = chosen(x, is_first)
        grad = tape.gradient(y, x)
    # The first component does not use the total, but the second one uses its share of that.
    assert device.unpack(grad) == [1.0 + 3.0, 1.0 + 3.0]
