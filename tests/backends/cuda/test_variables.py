"""Variables that stay on the GPU: on the double of CuPy, and on a GPU where there is one."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.backends.cuda.cases import floats
from tests.support import assert_same

START = floats(4, 4)


def adam(weights, gradient):
    m, v = (rt.Variable(np.zeros_like(START)) for _ in range(2))
    handles = weights.handle, m.handle, v.handle
    return ops.ResourceApplyAdam(*handles, 0.9, 0.99, 0.01, 0.9, 0.99, 1e-3, gradient), [m, v]


def spelled_out(weights, gradient):
    speed = rt.Variable(np.zeros_like(START))
    return weights.assign_sub(0.1 * speed.assign(speed * 0.9 + gradient)).op, [speed]


class Training:
    def __init__(self, optimizer=adam, device="gpu", **options):
        with rt.Graph() as self.graph:
            self.x, self.weights = rt.placeholder(rt.float32, [None, 4]), rt.Variable(START)
            read = self.weights.read_value()
            self.y = ops.Tanh(self.x @ read)
            self.loss = ops.Mean(ops.Square(self.y - 0.5), [0, 1])
            self.update, slots = optimizer(self.weights, rt.gradients([self.loss], [read])[0])
            self.reset = self.weights.assign(START * 2).op
        self.session = rt.Session(self.graph, device=device, **options)
        self.session.run([variable.initializer for variable in (self.weights, *slots)])

    def steps(self, count):
        feeds = [{self.x: START[1:] + number} for number in range(count)]
        return [self.session.run([self.loss, self.update], each)[0] for each in feeds]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("optimizer", [adam, spelled_out])
def test_a_step_copies_only_its_feed_and_its_loss(cupy, optimizer, optimize):
    training = Training(optimizer, optimize=optimize)
    training.steps(1)
    cupy.uploads.clear(), cupy.downloads.clear()
    training.steps(1)
    assert (cupy.uploads, cupy.downloads) == ([(3, 4), ()], [()])  # with 1 / the batch's size


@pytest.mark.parametrize("optimizer", [adam, spelled_out])
def test_the_host_sees_and_changes_what_lies_on_the_device(either_cupy, optimizer, tmp_path):
    def history(device):
        training, seen = Training(optimizer, device), []
        session, prefix = training.session, tmp_path / device
        for act in (
            lambda: session.run(training.weights),
            lambda: session.save(prefix) and None,
            lambda: session.run(training.reset),
            lambda: session.restore(prefix),
            lambda: rt.freeze(session, training.y, [training.x]) and None,
        ):
            seen += training.steps(3)
            seen += [found] if isinstance(found := act(), np.ndarray) else []
            seen.append(session.run(training.y, {training.x: START}))
        return seen

    assert_same(history("gpu"), history("cpu"), 1e-4)


def test_ref_variables_stay_too(cupy):
    with rt.Graph() as graph:
        x, ref = rt.placeholder(rt.float32, [4, 4]), ops.VariableV2(rt.float32, [4, 4])
        start, y = ops.Assign(ref, START), x @ ops.Identity(ref)
        step = ops.ApplyGradientDescent(ref, 0.1, y)
    sessions = [rt.Session(graph, device=device) for device in ("gpu", "cpu")]
    for session in sessions:
        session.run(start.op)
        for _ in range(2):
            session.run(step.op, {x: START})
    assert (cupy.uploads, cupy.downloads) == ([(4, 4)] * 3, [])
    assert_same(*(session.run([step, y], {x: START}) for session in sessions), 1e-5)


def test_a_read_is_a_snapshot_and_a_feed_is_not_kept(either_cupy):
    with rt.Graph() as graph:
        x, total = rt.placeholder(rt.float32, [4, 4]), rt.Variable(START)
        assign, before = total.assign(x).op, total.read_value()
        with rt.control_dependencies([before]):
            after = total.assign_add(x * x)
    session, fed = rt.Session(graph, device="gpu", keep_on_device=True), either_cupy.asarray(START)
    session.run(assign, {x: fed})
    fed[...] = 2
    results = session.run([before, after], {x: fed})
    assert_same(list(map(either_cupy.asnumpy, results)), [START, START + 4])
    results[1][...] = 0
    assert_same(either_cupy.asnumpy(session.run(total)), START + 4)


def test_concurrent_updates_on_several_streams_lose_nothing(either_cupy):
    with rt.Graph() as graph:
        x, total = rt.placeholder(rt.float32, [1000]), rt.Variable(np.zeros(1000, np.float32))
        least = ops.Min(total.assign_add(x * x), 0)
    session = rt.Session(graph, device="gpu")
    session.run(total.initializer)

    def serve(_):
        with either_cupy.cuda.Stream(non_blocking=True):
            return session.run(least, {x: np.ones(1000)})

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(serve, range(60))) == 60
    assert (session.run(total) == 60).all()


def test_errors_are_the_hosts(either_cupy):
    with rt.Graph() as graph:
        x, total = rt.placeholder(rt.float32, None), rt.Variable(START, name="total")
        add = ops.AssignAddVariableOp(total.handle, x * x, name="bad")
        checked = ops.AssignVariableOp(total.handle, x * x, validate_shape=True, name="bad_too")
        constant = ops.AssignVariableOp(total.handle, np.float32([1]), validate_shape=True)
    session = rt.Session(graph, device="gpu")
    with pytest.raises(errors.FailedPreconditionError, match="'total' has no value"):
        session.run(add, {x: START})
    session.run(total.initializer)
    for node in (add, checked, constant):
        session.run(add, {x: START})
        with pytest.raises(errors.InvalidArgumentError, match="shape") as caught:
            session.run(node, {x: START[0]})
        assert caught.value.node == node.name
    assert_same(session.run(total), START + 3 * START * START, 1e-6)


def test_a_variable_with_sparse_updates_stays_on_the_host(cupy):
    with rt.Graph() as graph:
        table, rows = rt.Variable(floats(50, 4)), rt.placeholder(rt.int64, [2])
        found = ops.ResourceGather(table.handle, rows, rt.float32)
        step = ops.ResourceScatterAdd(table.handle, rows, found @ START)
    session = rt.Session(graph, device="gpu")
    session.run(table.initializer)
    session.run(step, {rows: [1, 7]})
    assert (50, 4) not in cupy.uploads + cupy.downloads


def test_a_traced_step_keeps_a_loaded_models_variables_on_the_device(either_cupy, tmp_path):
    def trained(device):
        model = rt.load_saved_model(Path(__file__).parents[2] / "data/objects/keras_3")
        serve, optimizer, x = model.signatures["serving_default"], rt.train.Adam(0.1), START[:3, :2]

        @rt.function
        def step(x):
            with rt.GradientTape() as tape:
                loss = ops.Square(*serve(x).values())
            weights = model.trainable_variables
            optimizer.apply(tape.gradient(loss, weights), weights)

        seen = []
        for _ in range(2):
            with rt.device(device):
                step(x)
                (copies := getattr(either_cupy, "downloads", [])).clear()
                step(x)
                assert not any(copies)
            step(x)
            seen += [*serve(x).values(), model.variables[0].numpy()]
        with rt.device(device):
            step(x)
        rt.save_saved_model(model, tmp_path)
        return [*seen, rt.load_saved_model(tmp_path).variables[0].numpy()]

    for found, expected in zip(trained("gpu"), trained("cpu"), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
