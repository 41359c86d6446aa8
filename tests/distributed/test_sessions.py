import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.optimizers import Pass, pat, rule
from tests.distributed.helpers import TASKS, count, on


def test_parts_are_registered_once_and_tensors_go_between_workers(cluster):
    weights = np.random.default_rng(0).standard_normal((8, 8), np.float32)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 8])
        with on(0):
            hidden = ops.Relu(x @ weights)
        with on(1):
            y = hidden @ weights + hidden
    before = [cluster.statistics(task) for task in TASKS]
    session = rt.Session(graph, cluster=cluster)
    for rows in (1, 5, 0):
        feeds = {x: np.ones((rows, 8))}
        np.testing.assert_allclose(session.run(y, feeds), rt.Session(graph).run(y, feeds), 1e-6)

    def growth(what):
        return [count(cluster, index, what) - before[index][what] for index in range(3)]

    assert growth("parts_registered") == [1, 1, 0]
    assert growth("tensors_received") == [0, 3, 0]


@pytest.mark.parametrize(
    "value",
    [
        np.array([b"a", b"\0b"], object),
        np.array(b"scalar", object),
        np.array(True),
        np.arange(6).reshape(2, 3).astype(np.float16),
        np.array([1 + 2j]),
        np.arange(3_000_000, dtype=np.float32),
    ],
    ids=lambda value: f"{value.dtype}{value.shape}",
)
def test_values_travel_unchanged(cluster, value):
    with rt.Graph() as graph:
        y = x = rt.placeholder(value.dtype)
        for index in (1, 2, 0):
            with on(index):
                y = ops.Identity(y)
    result = rt.Session(graph, cluster=cluster).run({"y": y, "op": y.op, "x": x}, {x: value})
    np.testing.assert_array_equal(result["y"], value)
    np.testing.assert_array_equal(result["x"], value)
    assert result["op"] is None
    assert type(result["y"]) is type(value if value.ndim else value[()])


@pytest.mark.parametrize("seed", range(12))
def test_random_placements_neither_deadlock_nor_change_the_answer(cluster, seed):
    rng = np.random.default_rng(seed)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [4, 4])
        values = [x]
        for _ in range(40):
            a, b, c = (values[i] for i in rng.integers(len(values), size=3))
            with (
                rt.device(rng.choice([*TASKS, ""])),
                rt.control_dependencies([c] * (rng.random() < 0.2)),
            ):
                values.append(ops.Tanh([a @ b, a + b, a * b + 0.5, -a][rng.integers(4)]))
    feeds = {x: rng.standard_normal((4, 4))}
    found = rt.Session(graph, cluster=cluster).run(values[-8:], feeds, timeout=30)
    np.testing.assert_allclose(found, rt.Session(graph).run(values[-8:], feeds), atol=1e-5)


def test_variables_stay_on_their_tasks_and_control_edges_cross(cluster):
    with rt.Graph() as graph:
        with on(1):
            total = rt.Variable(0.0, name="total")
        with on(2):
            step = total.assign_add(rt.constant(1.0) + 1.0, read_value=False)
        with on(0), rt.control_dependencies([step]):
            after = total * 10.0
    session = rt.Session(graph, cluster=cluster)
    with pytest.raises(errors.FailedPreconditionError, match=r"(?s)'total' has no value.*task:1"):
        session.run(after)
    session.run(total.initializer)
    assert [session.run(after) for _ in range(3)] == [20, 40, 60]
    assert session.run(total) == 6
    with pytest.raises(errors.FailedPreconditionError):
        rt.Session(graph, cluster=cluster).run(total)


def test_nested_device_blocks_name_a_task_together():
    with rt.Graph(), rt.device("/job:worker"), rt.device("/task:1"), rt.device("/cpu:0"):
        assert rt.constant(1).op.device == "/job:worker/task:1/device:CPU:0"
        with rt.device(None):
            assert rt.constant(1).op.device == ""


def test_a_pipeline_travels_to_the_tasks(cluster):
    @rule(pat.Neg(pat.any("x")))
    def drop_negation(x):
        return x

    with rt.Graph() as graph, on(1):
        x = rt.placeholder(rt.float32, [1])
        y = -x + 1.0
    result = rt.Session(graph, [drop_negation], cluster=cluster).run(y, {x: [2]})
    assert result.tolist() == [3]
    assert result.flags.writeable


def test_concurrent_runs_keep_their_tensors_apart(cluster):
    with rt.Graph() as graph:
        y = x = rt.placeholder(rt.int32, [])
        for index in (0, 1, 0, 2):
            with on(index):
                y = y + 1
    call = rt.Session(graph, cluster=cluster).make_callable(y, [x])
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(call, range(40))) == list(range(4, 44))


@pytest.mark.parametrize("optimize", [True, False])
def test_dead_tensors_and_control_edges_cross_tasks(cluster, optimize):
    with rt.Graph() as graph:
        x, taken = rt.placeholder(rt.float32, [2]), rt.placeholder(rt.bool, [])
        with on(0):
            if_false, if_true = ops.Switch(x, taken)
            pivot = ops.Identity(if_true)
        with on(1):
            calls = rt.Variable(0)
            doubled = if_true * 2.0
            with rt.control_dependencies([pivot]):
                counted = calls.assign_add(1, read_value=False)
        with on(2):
            y, _ = ops.Merge([-if_false, doubled])
    session = rt.Session(graph, optimize, cluster=cluster)
    session.run(calls.initializer)
    for choice, expected in ((True, [2, 4]), (False, [-1, -2]), (True, [2, 4])):
        assert session.run([y, counted], {x: [1, 2], taken: choice})[0].tolist() == expected
    assert session.run(calls) == 2
    with pytest.raises(errors.InvalidArgumentError, match="branch was not taken"):
        session.run(doubled, {x: [1, 2], taken: False})


def dataflow_loop(start, limit, body_task):
    entered = ops.Enter(start, "loop")
    merged, _ = ops.Merge([entered, entered])
    bound, one = (ops.Enter(value, "loop", is_constant=True) for value in (limit, 1))
    done, going = ops.Switch(merged, ops.LoopCond(merged < bound))
    with on(body_task):
        following = going + one
    merged.op.set_input(1, ops.NextIteration(following))
    return ops.Exit(done)


def test_loops_and_branches_run_on_one_task_among_others(cluster):
    with rt.Graph() as graph:
        with on(0):
            x = rt.placeholder(rt.int32, []) + 1
        with on(1):
            (y,) = rt.while_loop(lambda v: v < 100, lambda v: [v * x], [x])
        with on(2):
            z = dataflow_loop(x, y, 2)
        with on(0):
            result = rt.cond(z > 200, lambda: z, lambda: -z)
    session = rt.Session(graph, cluster=cluster)
    assert [session.run(result, {x.op.inputs[0]: start}) for start in (1, 2)] == [-128, 243]


def test_bodies_on_several_tasks_are_refused(cluster):
    def body(value):
        with on(1):
            return [value + 1]

    with rt.Graph() as graph, on(0):
        loops = [*rt.while_loop(lambda v: v < 9, body, [0]), dataflow_loop(0, 9, 1)]
    for loop in loops:
        with pytest.raises(errors.UnimplementedError, match=r"(?s)share a loop.*task:0.*task:1"):
            rt.Session(graph, cluster=cluster).run(loop)


def test_a_function_placed_on_several_tasks_is_cut_too(cluster):
    with rt.Graph() as inner:
        x = rt.placeholder(rt.float32, [])
        with on(2):
            squared = x * x
        with rt.device("/cpu:0"):
            y = squared + 1.0
    function = rt.GraphToFunction(inner, "f", inputs=[x], outputs=[y])
    with rt.Graph() as graph, on(1):
        x = rt.placeholder(rt.float32, [])
        (y,) = ops.PartitionedCall([x], [rt.float32], function)
    before = count(cluster, 1, "tensors_received")
    assert rt.Session(graph, cluster=cluster).run(y, {x: 3}) == 10
    assert count(cluster, 1, "tensors_received") == before + 1


def test_send_and_recv_wired_by_hand(cluster):
    ends = {"send_device": TASKS[0], "send_device_incarnation": 1, "recv_device": TASKS[1]}
    with rt.Graph() as graph:
        received = ops.Recv(rt.int32, tensor_name="t", **ends)
        send = ops.Send(rt.constant(7), tensor_name="t", **ends)
    session = rt.Session(graph, cluster=cluster)
    assert session.run([received, send]) == [7, None]
    with pytest.raises(errors.InvalidArgumentError, match="no Send"):
        session.run(received)
    with pytest.raises(errors.FailedPreconditionError, match="cluster="):
        rt.Session(graph).run(received)


def test_an_error_on_one_task_ends_the_run_on_all(cluster):
    with rt.Graph() as graph:
        index = rt.placeholder(rt.int32, [], name="index")
        with on(1):
            picked = ops.GatherV2([1.0, 2.0], index, 0, name="pick")
        with on(0):
            y = picked + 1.0
    session = rt.Session(graph, cluster=cluster)
    with pytest.raises(errors.InvalidArgumentError, match=r"(?s)'pick'.*on /job:worker/task:1"):
        session.run(y, {index: 5})
    with pytest.raises(errors.InvalidArgumentError, match="not fed"):
        session.run(y)
    with pytest.raises(errors.InvalidArgumentError, match="has the shape"):
        session.run(y, {index: [1]})
    assert session.run(y, {index: 1}) == 3
    assert count(cluster, 0, "runs_in_progress") == 0


def test_what_a_cluster_cannot_do_is_refused(cluster):
    with rt.Graph() as graph:
        variable = rt.Variable(1.0)
        with rt.device("/job:ps/task:0"):
            y = ops.Neg(1.0, name="far")
    session = rt.Session(graph, cluster=cluster)
    with pytest.raises(errors.NotFoundError, match=r"'far'.*no task /job:ps/task:0"):
        session.run(y)
    with pytest.raises(errors.InvalidArgumentError, match="cannot leave its task"):
        session.run(variable.handle)
    with pytest.raises(errors.UnimplementedError):
        session.plan(variable)
    with pytest.raises(errors.InvalidArgumentError, match="local_cluster"):
        rt.Session(graph, cluster=cluster.client)
    local_pass = Pass()
    local_pass.lock = threading.Lock()
    with pytest.raises(errors.InvalidArgumentError, match="cannot be sent"):
        rt.Session(graph, [local_pass], cluster=cluster)
    call = session.make_callable(variable.initializer)
    session.close()
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        call()


def test_checkpoints_move_between_a_cluster_and_one_process(cluster, tmp_path):
    with rt.Graph() as graph:
        with on(1):
            weights = rt.Variable([1.0, 2.0], name="weights")
            table = ops.MutableHashTableV2(rt.string, rt.int64, shared_name="words")
        with on(2):
            old = ops.VariableV2(shape=[], dtype=rt.int32, name="old")
        fill = [
            weights.initializer,
            ops.Assign(old, 5),
            ops.LookupTableInsertV2(table, ["a"], np.array([3], np.int64)),
        ]
        state = [weights, old, ops.LookupTableFindV2(table, "a", np.int64(-1))]
    remote, local = rt.Session(graph, cluster=cluster), rt.Session(graph)
    remote.run(fill)
    local.restore(remote.save(tmp_path / "first"))
    again = rt.Session(graph, cluster=cluster)
    again.restore(local.save(tmp_path / "second"))
    for session in (local, again):
        assert [np.asarray(value).tolist() for value in session.run(state)] == [[1, 2], 5, 3]


def test_a_saved_model_runs_on_a_cluster(cluster):
    path = Path(__file__).parent.parent / "data/tensorflow/module"
    local, remote = rt.load_saved_model(path), rt.load_saved_model(path, cluster=cluster)
    for key, signature in local.signatures.items():
        feeds = {k: example_for(tensor) for k, tensor in signature.inputs.items()}
        np.testing.assert_equal(remote.signatures[key](**feeds), signature(**feeds))


def example_for(tensor):
    shape = [dim or 2 for dim in tensor.shape.dims]
    return np.full(shape, b"a" if tensor.dtype is rt.string else 1, tensor.dtype.numpy)
