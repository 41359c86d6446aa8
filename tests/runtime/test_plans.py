"""A plan is plain data, which can be printed, compared, and linked again."""

import functools
from unittest import mock

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.backends import registry
from graphrt.backends.cpu import selection
from graphrt.ir.context import Context
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.scalars import Term
from graphrt.ir.shape import Shape
from graphrt.ir.values import LazyArray
from graphrt.runtime.plan.linking import link
from tests.runtime.test_placement import Boxes

WEIGHTS = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)
VALUE = np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)


def layers(x, weights=WEIGHTS):
    return ops.Softmax(ops.Relu(x @ weights + weights[0]))


def loop(x):
    def step(i, value):
        return i + 1, rt.cond(i % 2 > 0, lambda: ops.Tanh(value), lambda: value @ WEIGHTS)

    return rt.while_loop(lambda i, _: i < 3, step, (0, x))[1]


def nested_switches(x):
    taken, others = x, []
    for limit in range(-6, 0):
        other, taken = ops.Switch(taken, ops.Max(x, [0, 1]) > limit)
        others.append(other)
    return ops.Merge([ops.Exp(taken), *others])[0]


def counted(x):
    count = ops.VariableV2(shape=[], dtype=rt.float32)
    return ops.Exp(x) * ops.AssignAdd(ops.Assign(count, 1.0), 2.0)


MODELS = [layers, loop, nested_switches, counted]


def plan_of(build, **options):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 8], name="x")
        y = build(x)
    with mock.patch.dict(registry._found, BOX=[Boxes("BOX")]):
        session = rt.Session(graph, **options)
    return session.plan(y, [x]), lambda value: session.run(y, {x: value})


def leaves(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, Term):
        value = [value.name, value.dtype, value.args, value.payload]
    if isinstance(value, tuple | list | set | frozenset):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


@pytest.mark.parametrize("device", ["cpu", "box"])
@pytest.mark.parametrize("build", MODELS)
def test_the_code_is_plain_data_with_a_stable_text(build, device):
    first, second = (plan_of(build, device=device)[0] for _ in range(2))
    assert str(first) == str(second)
    assert ("on BOX:0" in str(first)) == (device == "box")
    plain = (
        int | float | str | np.ndarray | np.generic | rt.DType | Shape | Operation | Tensor | None
    )
    for leaf in leaves(first.code):
        assert isinstance(leaf, plain) and not callable(leaf)


@pytest.mark.parametrize("optimize", [True, False])
def test_the_text_tells_other_weights(optimize):
    first, _ = plan_of(layers, optimize=optimize)
    second, _ = plan_of(lambda x: layers(x, WEIGHTS[[0, 2, 1, *range(3, 8)]]), optimize=optimize)
    assert str(first) != str(second)


@pytest.mark.parametrize("build", MODELS)
def test_the_code_can_be_linked_to_other_state(build):
    plan, run = plan_of(build)
    context = Context()
    program = link(plan.code, context, {}, {}, threads=1)
    planner = mock.Mock(current_program=lambda _: (program, plan._use))
    call = rt._kernels.Callable(planner, context.epoch, None)
    np.testing.assert_array_equal(call(VALUE), run(VALUE))
    assert len(context.resources) == (build is counted)


def test_weights_that_a_kernel_packs_are_not_loaded_again():
    load = mock.Mock(return_value=WEIGHTS)

    def product(x):
        return x @ x.graph.add_constant(LazyArray(np.float32, (8, 8), load), "weights")

    plan, run = plan_of(product, optimize=False)
    np.testing.assert_allclose(run(VALUE), VALUE @ WEIGHTS, atol=1e-5)
    assert len(plan.code.constants) == load.call_count == 1


@pytest.mark.parametrize("optimize", [True, False])
def test_a_step_holds_its_primitive(optimize):
    plan, _ = plan_of(layers, optimize=optimize)
    kinds = [type(step.primitive).__name__ for step in plan.steps if step.primitive]
    assert kinds == ["Contract", *["Map"] * (0 if optimize else 2), "Normalize"]
    assert "Normalize(operation=softmax, dtype=float32)" in str(plan)


def test_weights_packed_on_several_threads_go_to_their_own_steps():
    def deep(x):
        return functools.reduce(lambda y, shift: y @ np.roll(WEIGHTS, shift, 0), range(8), x)

    expected = plan_of(deep, threads=1)[1](VALUE)
    with (
        mock.patch.object(selection, "_BYTES_WORTH_A_TASK", WEIGHTS.nbytes),
        mock.patch.object(selection, "_in_parallel", wraps=selection._in_parallel) as pool,
    ):
        _, run = plan_of(lambda x: deep(ops.Abs(x) * ops.Sign(x)), threads=2)
    assert pool.call_count == 1
    np.testing.assert_array_equal(run(VALUE), expected)


def test_a_device_that_withdraws_a_kernel_is_reported():
    kernel = rt.DeviceKernel(lambda inputs, _: inputs)
    with (
        mock.patch.object(Boxes, "kernel", side_effect=[kernel, None]),
        pytest.raises(errors.UnimplementedError, match=r"'Exp'.*now has no kernel"),
    ):
        plan_of(ops.Exp, device="box", optimize=False)
