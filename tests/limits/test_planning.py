"""Planning keeps to its deadline and its budget, and grows in step with the graph."""

import cProfile
import gc
import itertools
import pstats
import types

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, limits, ops
from graphrt.ir import deadline
from graphrt.ir.values import LazyArray
from graphrt.optimizers import Pass
from tests.limits import hostile

F32 = rt.float32


@pytest.fixture(autouse=True)
def restored_limits():
    before = limits.planning()
    yield
    limits.configure_planning(**before._asdict())


def past(name):
    return pytest.raises(errors.ResourceExhaustedError, match=f"past the {name} limit")


def vectors(count):
    return [rt.placeholder(F32, [4]) for _ in range(count)]


def plan(y, feeds):
    return rt.Session(feeds[0].graph).make_callable(y, feeds)


# The deadline


@pytest.fixture
def ticks(monkeypatch):
    """A clock that moves on by a second each time that the deadline looks at it."""
    clock = itertools.count()
    monkeypatch.setattr(deadline, "time", types.SimpleNamespace(monotonic=clock.__next__))
    return clock


def test_planning_stops_wherever_its_deadline_passes(ticks):
    with rt.Graph():
        x = rt.placeholder(F32, [2, 2])
        weights = ops.Exp(np.ones((2, 2), np.float32))

        def body(i, y):
            return [i + 1, rt.cond(i > 1, lambda: (y @ weights) * 3.0, lambda: ops.Neg(-y))]

        y = rt.while_loop(lambda i, y: i < 3, body, [0, x])[1]
    plan(y, [x])  # the first also records formulas
    before = next(ticks)
    with deadline.after(1e9):
        plan(y, [x])
    checks = next(ticks) - before
    for seconds in range(0, checks - 20, checks // 60):
        start = next(ticks)
        with pytest.raises(errors.DeadlineExceededError) as raised, deadline.after(seconds):
            plan(y, [x])
        assert raised.value.node is None
        assert next(ticks) - start <= seconds + 6  # nothing caught it and went on
    assert plan(y, [x])(np.zeros((2, 2))).tolist() == [[0, 0], [0, 0]]


def test_an_inner_block_does_not_answer_for_an_earlier_deadline(ticks):
    with pytest.raises(errors.DeadlineExceededError), deadline.after(0.5):
        try:
            with deadline.after(100):
                deadline.check()
        except errors.Error:
            pytest.fail("the outer block's deadline was taken for a fault within")


def test_a_product_that_would_outlast_the_deadline_is_left_to_the_run(monkeypatch):
    with rt.Graph() as graph:
        y = ops.MatMul(*np.ones((2, 100, 100), np.float32))
    monkeypatch.setattr(deadline, "seconds_left", lambda: 1e-6)
    assert rt.optimize(graph, y).operation(y.op.name).type == "MatMul"


def test_the_collector_is_left_alone():
    seen = []

    class Look(Pass):
        def run(self, item):
            seen.append((gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()))

    with rt.Graph() as graph:
        y = rt.constant(1.0)
    Look().run(None)
    rt.Session(graph, optimize=[Look()]).run(y)
    rt.optimize(graph, y, passes=[Look()])
    assert seen == seen[:1] * 3


# Calls


def calling(times, function):
    """The ends of a graph that applies `function` so many times."""
    with rt.Graph() as graph:
        y = x = rt.placeholder(F32, [])
        graph.add_function(function)
        for _ in range(times):
            (y,) = ops.PartitionedCall([y], [F32], function)
    return y, [x]


def repeated(levels, times, leaf=lambda x: x + 1.0):
    with rt.Graph():
        feeds = [rt.placeholder(F32, [])]
        y = leaf(*feeds)
    for level in range(levels):
        y, feeds = calling(times, rt.GraphToFunction(y.graph, f"f{level}", feeds, [y]))
    return y, feeds


def test_calls_that_multiply_are_refused_before_they_are_expanded():
    y, feeds = repeated(14, 2)
    for attempt in (plan, lambda y, feeds: rt.optimize(y.graph, y)):
        with past("growth") as raised:
            attempt(y, feeds)
        assert raised.value.op_type == "PartitionedCall"
        assert "configure_planning(growth=" in raised.value.fix


def test_calls_that_multiply_are_not_differentiated():
    function = rt.function(ops.Sin)
    for _ in range(16):
        function = rt.function(lambda x, inner=function: inner(inner(x)))
    with rt.Graph(), past("growth"):
        x = rt.placeholder(rt.float32, [])
        rt.gradients(function(x), x)
    x = rt.constant(1.0)
    with rt.GradientTape() as tape, past("growth"):
        tape.watch(x)
        function(x)


def test_growth_is_measured_against_the_graph_as_written():
    limits.configure_planning(growth=5)
    assert plan(*repeated(1, 100))(0) == 100
    with past("growth"):
        plan(*repeated(6, 2))
    limits.configure_planning(growth=100)
    assert plan(*repeated(6, 2))(0) == 64


def test_added_nodes_count_inputs_too():
    limits.configure_planning(added_nodes=300)
    assert plan(*repeated(1, 20))(0) == 20
    with past("added_nodes"):
        plan(*repeated(1, 20, lambda x: ops.AddN([x] * 100)))


def test_inference_gives_up_on_calls_that_could_not_be_planned(load):
    y = load(hostile.doubling(18)).tensor("y:0")
    assert calls_made(lambda: y.shape) < 1_000_000


def test_a_small_file_cannot_declare_millions_of_outputs(load):
    parts = [hostile.node(f"y{i}", "Unpack", "x", T=F32, num=400_000) for i in range(10)]
    with past("added_nodes"):
        load(hostile.graph(*parts))


def test_a_timeout_stops_the_initializers_of_a_saved_model(tmp_path):
    endless = hostile.function("same", "a")
    data = hostile.graph(
        hostile.const("one", [1]),
        hostile.loop("y", "one", "same"),
        functions=[endless, *hostile.HELPERS],
    )
    model = hostile.BINARY.SavedModel.FromString(hostile.as_saved_model(data))
    model.meta_graphs[0].signature_def["__saved_model_init_op"].outputs[
        "__saved_model_init_op"
    ].name = "y"
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(errors.DeadlineExceededError):
        rt.load_saved_model(tmp_path, timeout=0.05)


# Constants

WEIGHTS = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32) / 8


def summed(term):
    return lambda x, w: sum((term(x, w, i + 2.0) for i in range(40)), x)


def doubled(x, value):
    for _ in range(7):
        value = ops.ConcatV2([value, value], 0)
    return ops.MatMul(x, value, transpose_b=True)


MULTIPLYING = {
    "fills": summed(lambda x, w, c: ops.Fill([64, 64], c)),
    "lazy multiples": summed(lambda x, w, c: w * c),
    "scaled copies": summed(lambda x, w, c: ((x + c) @ w) * c),
    "doubling": doubled,
}


def constant_bytes(graph):
    values = (op.attrs["value"] for op in graph if op.type == "Const")
    return sum({id(value): value.nbytes for value in values}.values())


@pytest.mark.parametrize("kind", MULTIPLYING)
def test_folding_stops_at_its_budget(kind):
    with rt.Graph() as graph:
        x = rt.placeholder(F32, [64, 64])
        y = MULTIPLYING[kind](x, rt.constant(WEIGHTS))
    assert constant_bytes(rt.optimize(graph, y)) > 30 * WEIGHTS.nbytes
    limits.configure_planning(folded_bytes=4 * WEIGHTS.nbytes)
    assert constant_bytes(rt.optimize(graph, y)) < 11 * WEIGHTS.nbytes
    expected = rt.Session(graph, optimize=False).run(y, {x: WEIGHTS})
    np.testing.assert_allclose(plan(y, [x])(WEIGHTS), expected, rtol=1e-4, atol=1e-3)


def test_folded_text_counts_at_its_length():
    with rt.Graph() as graph:
        y = rt.constant("ab")
        for _ in range(20):
            y = ops.StringJoin([y, y])
    limits.configure_planning(folded_bytes=10_000)
    values = (op.attrs["value"] for op in rt.optimize(graph, y) if op.type == "Const")
    assert 1000 < max(len(value.item()) for value in values) < 20_000


def test_weights_that_replace_others_need_no_budget():
    limits.configure_planning(folded_bytes=1)
    with rt.Graph() as graph:
        y = rt.placeholder(F32, [1, 64])
        for layer in range(10):
            weights = ops.Cast(np.full((64, 64), layer, np.int8), DstT=F32)
            for _ in range(3):
                weights = ops.Transpose(weights * 0.3 + 1.0, [1, 0])
            y = ops.Relu((y @ weights) * 0.7)
    assert {op.type for op in rt.optimize(graph, y)} == {"Placeholder", "Const", "MatMul", "Relu"}


def test_kernels_share_a_constant_that_has_to_be_made():
    loads = []
    lazy = LazyArray(np.float32, WEIGHTS.shape, lambda: loads.append(1) or WEIGHTS.copy())
    with rt.Graph() as graph:
        y = x = rt.placeholder(F32, [64, 64])
        mask = graph.add_constant(lazy)
        for _ in range(5):
            y = ops.Cumsum(ops.Sin(y * mask), 0)
    plan(y, [x])
    assert len(loads) == 1


def test_inference_does_not_hold_a_vector_that_doubles():
    with rt.Graph():
        sizes = ops.Shape(rt.placeholder(F32, [None, 2]))
        for _ in range(4):
            sizes = ops.ConcatV2([sizes, sizes], 0)
        joined = ops.ConcatV2([sizes] * 100, 0)
    assert sizes.known.ints()[-1] == 2
    assert (joined.shape, joined.known.ints()) == ([3200], None)


# Width


def calls_made(action):
    profile = cProfile.Profile()
    profile.runcall(action)
    return pstats.Stats(profile).total_calls


def loop(xs, body):
    return rt.while_loop(lambda i, *_: i < 3, lambda i, *ys: [i + 1, *body(ys)], [0, *xs])


def call_with_effects(xs):
    with rt.Graph() as body:
        inputs = vectors(len(xs))
        checks = [ops.CheckNumerics(x, message="").op for x in inputs]
    function = rt.GraphToFunction(body, "f", inputs, inputs, control_outputs=checks)
    xs[0].graph.add_function(function)
    return ops.StatefulPartitionedCall(xs, [F32] * len(xs), function)


def awaited_by_many(xs):
    together = ops.IdentityN([ops.Sin(x) for x in xs])
    with rt.control_dependencies([together[0].op]):
        return [ops.Cos(x) for x in together]


def constant_switches(xs):
    pairs = [ops.Switch(x, rt.constant(i) % 2 > 0) for i, x in enumerate(xs)]
    return [ops.Merge([ops.Sin(no), ops.Cos(yes)])[0] for no, yes in pairs]


def under_many_conditions(xs):
    total = ops.AddN([ops.Switch(x, x[0] > 0.0)[1] for x in xs])
    return [ops.Merge([ops.Switch(total, x[1] > 0.0)[1] * x, x])[0] for x in xs]


WIDE = {
    "sum of products": lambda xs: ops.AddN([x[None] @ WEIGHTS[:4] for x in xs]),
    "join": lambda xs: ops.ConcatV2([ops.Neg(-x) for x in xs], 0),
    "unpack": lambda xs: [x * 2.0 for x in ops.Unpack(ops.Pack(xs), num=len(xs))],
    "loop variables": lambda xs: loop(xs, lambda ys: [ops.Sin(ops.Cos(y)) for y in ys]),
    "passed through": lambda xs: loop(xs, lambda ys: map(ops.Identity, ys)),
    "invariants": lambda xs: loop(xs[:1], lambda ys: [ops.AddN([*ys, *map(ops.Sin, xs)])]),
    "branches": lambda xs: rt.cond(xs[0][0] > 0.0, lambda: [ops.Neg(-x) for x in xs], lambda: xs),
    "call": call_with_effects,
    "waiters": awaited_by_many,
    "constant switches": constant_switches,
    "conditions": under_many_conditions,
}


@pytest.mark.parametrize("kind", WIDE)
def test_planning_takes_as_many_calls_for_each_input_however_many_there_are(kind):
    def calls_for_each(count):
        with rt.Graph():
            feeds = vectors(count)
            y = WIDE[kind](feeds)
        return calls_made(lambda: plan(y, feeds)) / count

    calls_for_each(2)
    assert calls_for_each(150) < 1.05 * calls_for_each(30)


def test_control_inputs_can_be_removed_in_any_order():
    with rt.Graph() as graph:
        waits = [ops.NoOp() for _ in range(200)]
    waiter = graph.add("NoOp", control_inputs=waits)
    for position in np.random.default_rng(0).integers(np.arange(200, 0, -1)):
        waiter.remove_control_input(waits.pop(position))
        assert sorted(map(id, waiter.control_inputs)) == sorted(map(id, waits))


@pytest.mark.parametrize("optimize", [False, True])
def test_a_node_under_many_conditions_is_alive_only_if_all_hold(optimize):
    with rt.Graph() as graph:
        x, tests = rt.placeholder(F32, [2]), [rt.placeholder(rt.bool, []) for _ in range(40)]
        deep = x
        for test in tests[20:]:
            deep = ops.Switch(deep, test)[1] + 1.0
        total = ops.AddN([deep, *(ops.Switch(x, test)[1] for test in tests[:20])])
        refusals = [ops.Switch(-x, test)[0] for test in tests]
        y = ops.Merge([ops.Square(total), *refusals])[0]
    call = rt.Session(graph, optimize=optimize).make_callable(y, [x, *tests])
    for failing in (None, 0, 19, None, 20, 39):
        found = call([1, 1], *(i != failing for i in range(40)))
        assert found.tolist() == [41**2 if failing is None else -1] * 2
