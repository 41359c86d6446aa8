import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from examples.logging_device import LoggingDevice
from graphrt import errors, ops
from graphrt.eager import ParallelDevice
from graphrt.eager.device_table import device_table

CPUS = ["/device:CPU:0", "/device:CPU:1"]


@pytest.fixture(autouse=True)
def _forget_devices():
    before = device_table.devices
    yield
    for device in set(device_table.devices) - set(before):
        device_table.remove_device(device)


@pytest.fixture
def device():
    return ParallelDevice(CPUS)


def values(device, tensor):
    return [np.asarray(part).tolist() for part in device.unpack(tensor)]


def watched(index, on_line):
    """A component that calls `on_line` for each op."""

    def log(line):
        return "->" in line and on_line()

    return rt.eager.register_custom_device(f"/device:WATCHED:{index}", LoggingDevice(log=log))


def test_each_component_computes_its_own_part(device):
    x = device.pack([[1.0, 2.0], [3.0, 4.0]])
    y = x * rt.constant(2.0)
    assert (y.device, y.shape) == (device.name, rt.Shape([2]))
    assert values(device, y) == [[2, 4], [6, 8]]
    assert tuple(part.device for part in device.unpack(y)) == device.components
    with device:
        assert values(device, rt.constant(10) + device.device_ids) == [10, 11]
    with pytest.raises(errors.InvalidArgumentError, match="unpack"):
        y.numpy()


def test_shapes_may_differ(device):
    x = device.pack([np.ones((1, 2), "f"), np.ones((3, 2), "f")])
    assert x.shape == rt.Shape([None, 2])
    assert device.pack([1, [1]]).shape.rank is None
    for mean in (lambda x: ops.Mean(x, 0), rt.function(lambda x: ops.Mean(x, 0))):
        with rt.GradientTape() as tape:
            tape.watch(x)
            y = mean(x * x)
        one, three = values(device, tape.gradient(y, x))
        np.testing.assert_allclose(one + three, [[2, 2], *[[2 / 3] * 2] * 3], rtol=1e-6)


def test_nests(device):
    packed = device.pack([{"a": 1, "b": (np.ones(1), "x")}, {"a": 2, "b": (np.zeros(1), "y")}])
    _, second = device.unpack([packed, None])
    assert (int(second[0]["a"]), second[0]["b"][1].numpy(), second[1]) == (2, b"y", None)


def test_variables_functions_and_control_flow(device):
    shared = rt.Variable(10)
    with device:
        total = rt.Variable(device.pack([1, 2]))
        named = ops.VarHandleOp(dtype=rt.int32, shape=[], shared_name="named")
        ops.AssignVariableOp(named, device.device_ids)
    assert values(device, ops.ReadVariableOp(named, dtype=rt.int32)) == [0, 1]

    @rt.function
    def add(count):
        def body(i):
            total.assign_add(shared)
            return [i + 1]

        rt.while_loop(lambda i: i < count, body, [0])

    add(device.pack([1, 3]))
    assert values(device, total) == [11, 32]


def test_a_function_makes_its_variables_on_the_device_of_the_call(device):
    made = []

    @rt.function
    def add():
        if not made:
            made.append(rt.Variable(10))
        return made[0].assign_add(device.device_ids)

    with device:
        assert values(device, rt.function(lambda: add())()) == [10, 11]


def test_a_shared_variable_is_not_written_by_all(device):
    shared = rt.Variable(0)

    @rt.function
    def add(x):
        return rt.cond(x > 0, lambda: shared.assign_add(1), lambda: x)

    with pytest.raises(errors.FailedPreconditionError, match="every component"):
        add(device.pack([1, 1]))
    assert int(shared) == 0


def test_gradients_cross_pack_all_reduce_and_unpack(device):
    a, b = rt.constant(2.0), rt.constant(3.0)
    for reduce in (device.all_reduce, rt.function(lambda x: device.all_reduce(x))):
        with rt.GradientTape() as tape:
            tape.watch([a, b])
            x = device.pack([a, b])
            first, _ = device.unpack(reduce(x * x) * x)  # (a^2 + b^2) a
        assert [float(grad) for grad in tape.gradient(first, [a, b])] == [21, 12]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("reduction", ["sum", "mean", "prod", "min", "max"])
@pytest.mark.parametrize("count", [1, 3])
def test_all_reduce(dtype, reduction, count):
    device = ParallelDevice([f"/cpu:{i}" for i in range(count)])
    data = np.random.default_rng(0).integers(-5, 5, (count, 40)).astype(dtype)
    for parts in (data, data[:, 0], data[:, :0]):
        wanted = getattr(parts, reduction)(0).astype(dtype).tolist()
        assert values(device, device.all_reduce(device.pack(parts), reduction)) == [wanted] * count


def test_components_run_at_once():
    barrier = threading.Barrier(2, timeout=30)
    device = ParallelDevice([watched(i, barrier.wait) for i in range(2)])
    assert values(device, -device.pack([1, 2])) == [-1, -2]


def test_parallel_devices_nest(device):
    outer = ParallelDevice([device, "/cpu:2"])
    inner, last = outer.unpack(outer.pack([device.pack([1, 2]), 3]) * 2)
    assert (values(device, inner), int(last)) == ([2, 4], 6)


def test_threads_share_a_device(device):
    def work(i):
        return [values(device, device.all_reduce(device.pack([i, j]))) for j in range(10)]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(4)))
    assert found == [[[i + j] * 2 for j in range(10)] for i in range(4)]


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("stuck_in", ["all_reduce", "loop"])
def test_an_error_cancels_the_others(device, failing, stuck_in):
    @rt.function
    def run(index):
        x = ops.GatherV2([1.0], index, 0)
        if stuck_in == "loop":
            return rt.while_loop(lambda v: v > 0.0, lambda v: [v + 1.0], [x])
        return device.all_reduce(x)

    with pytest.raises(errors.InvalidArgumentError, match=f"(?s)GatherV2.*component {failing}"):
        run(device.pack([5 * (rank == failing) for rank in range(2)]))
    assert values(device, device.all_reduce(device.pack([1, 2]))) == [3, 3]


def test_collectives_that_do_not_match(device):
    with pytest.raises(errors.InvalidArgumentError, match="one shape"):
        device.all_reduce(device.pack([[1.0], [1.0, 2.0]]))
    only_one = rt.function(lambda x: rt.cond(x > 0, lambda: device.all_reduce(x), lambda: x))
    with pytest.raises(errors.InvalidArgumentError, match="without joining"):
        only_one(device.pack([0, 1]))
    with pytest.raises(errors.FailedPreconditionError, match="ParallelDevice"):
        only_one(rt.constant(1))


def test_asynchronous_with_a_limit():
    gate, counts = threading.Event(), []
    slow = watched(0, lambda: (gate.wait(30), counts.append(device.executor.in_flight)))
    device = ParallelDevice([slow, "/cpu:1"], asynchronous=True, in_flight_limit=2)
    x = device.pack([1, 2])
    with device:
        x = device.all_reduce(x + 1)
        assert not x.debug_info().is_ready
        gate.set()
        for _ in range(10):
            x = device.all_reduce(x, "max")
    assert (values(device, x), max(counts)) == ([5, 5], 2)


def test_an_asynchronous_error_stays_until_it_is_cleared():
    device = ParallelDevice(CPUS, asynchronous=True)
    with pytest.raises(errors.InvalidArgumentError, match="component 1"), device:
        ops.GatherV2([1.0], device.device_ids, 0)
    device.executor.clear_error()
    with device:
        assert values(device, rt.Variable(device.device_ids).assign_add(1)) == [1, 2]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda _: ParallelDevice([]),
        lambda _: ParallelDevice("/cpu:0"),
        lambda _: ParallelDevice(["/cpu:0", "/device:CPU:0"]),
        lambda _: ParallelDevice(CPUS, in_flight_limit=-1),
        lambda device: device.pack([1]),
        lambda device: device.pack(np.array(1)),
        lambda device: device.pack([1, 2.0]),
        lambda device: device.pack([{"a": 1}, {"b": 1}]),
        lambda device: device.pack([device.device_ids] * 2),
        lambda device: device.all_reduce(1.0, "median"),
    ],
)
def test_misuse(device, misuse):
    with pytest.raises(errors.InvalidArgumentError):
        misuse(device)
