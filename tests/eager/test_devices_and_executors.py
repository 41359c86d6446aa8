import threading

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.eager import Device, Executor
from graphrt.eager.device_table import device_table
from graphrt.eager.devices import HOST
from graphrt.ir.devices import DeviceSpec, parse_device


class Wrapping(Device):
    """Keeps host tensors as payloads, and notes its ops. Those in `gates` wait for an event."""

    def __init__(self, name):
        super().__init__(name)
        self.log, self.gates, self.deletions = [], {}, 0

    def copy_to(self, tensor):
        return self.new_tensor(tensor, tensor.dtype, tensor.shape)

    def copy_from(self, tensor):
        return tensor.payload

    def execute(self, op, inputs):
        if op.type in self.gates:
            assert self.gates[op.type].wait(10)
        self.log.append(op.type)
        return [self.copy_to(tensor) for tensor in HOST.execute(op, inputs)]

    def delete(self):
        self.deletions += 1


@pytest.fixture
def device():
    made = Wrapping("/device:WRAP:0")
    device_table.add_device(made)
    yield made
    device_table.remove_device(made)
    assert made.deletions == 1


def test_device_names():
    assert parse_device("/gpu:1") == parse_device("GPU:1") == DeviceSpec(None, None, None, "GPU", 1)
    name = "/job:worker/replica:0/task:1/device:XLA_CPU:2"
    assert str(parse_device(name)) == name and str(parse_device("")) == ""
    assert str(parse_device("/job:a/cpu:0").merged(parse_device("/gpu:*"))) == "/job:a/device:GPU:0"
    assert parse_device("/task:1").matches(parse_device(name))
    assert not parse_device("/task:2").matches(parse_device(name))
    for bad in "/job", "/task:x", "/cpu:-1", "/cpu:0/gpu:0", "/device:CPU:0:0", 3:
        with pytest.raises(errors.InvalidArgumentError, match="not a device name"):
            parse_device(bad)


def test_logical_cpus():
    with rt.device("/device:CPU:1"):
        x, v = rt.constant(2.0), rt.Variable(1.0)
        with rt.device(None):
            assert rt.constant(1).device.endswith("CPU:0")
    for tensor in x, x * 2, v, v.assign_add(1.0), rt.function(lambda: v * 2)():
        assert tensor.device.endswith("CPU:1")
    moved = x.copy_to_device("/cpu:0")
    assert moved.device.endswith("CPU:0") and moved.numpy() == 2
    assert {x.device, moved.device} <= {each.name for each in rt.list_devices()}
    with rt.device("/device:ABSENT:0"), pytest.raises(errors.NotFoundError, match="CPU:0"):
        x * 2


def test_a_device_runs_ops_variables_functions_and_gradients(device):
    with rt.device(device.name):
        x, v = rt.constant([1.0, 2]), rt.Variable(3.0)
    scaled = rt.function(lambda x: x * v)
    device.log.clear()
    with rt.GradientTape() as tape:
        y = ops.Square(scaled(x)).copy_to_device("/cpu:0")
    assert device.log == ["StatefulPartitionedCall", "Square"]
    assert (x.device, x.shape, y.payload) == (device.name, (2,), None)
    assert tape.gradient(y, v).numpy() == 30


def test_a_name_is_taken_once(device):
    second = Wrapping("/job:localhost/device:WRAP:0")
    with pytest.raises(errors.AlreadyExistsError):
        device_table.add_device(second)
    assert second.deletions == 1


def test_wrong_results_of_a_device_are_refused(device):
    device.execute = lambda op, inputs: [rt.constant(1)]
    with rt.device(device.name), pytest.raises(errors.InternalError, match=r"Neg.*WRAP"):
        ops.Neg(1.0)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_ops_run_in_order(asynchronous):
    v, seen = rt.Variable(0), []
    double = rt.function(lambda: v.assign(v * 2))
    with Executor(asynchronous=asynchronous) as executor, rt.GradientTape():
        for _ in range(10):
            v.assign_add(1)
            double()
            seen.append(v + 0)
    assert executor.in_flight == 0
    assert [int(value) for value in seen] == [2 ** (i + 2) - 2 for i in range(10)]


def test_an_op_returns_before_it_has_run(device):
    gate = device.gates["Neg"] = threading.Event()
    with Executor(asynchronous=True) as executor, rt.device(device.name):
        y = ops.Neg(1.0) * 2
        assert (y.dtype, y.debug_info().is_ready, executor.in_flight) == (rt.float32, False, 2)
        gate.set()
        assert y.numpy() == -2


def test_executors_run_in_parallel_and_may_wait_for_each_other(device):
    gate = device.gates["Neg"] = threading.Event()
    with Executor(asynchronous=True):
        with rt.device(device.name):
            slow = ops.Neg(1.0)
        with Executor(asynchronous=True):
            assert ops.Square(3.0).numpy() == 9
            later = slow + 1
            assert not later.debug_info().is_ready
            gate.set()
    assert later.numpy() == 0


def test_the_limit_holds_the_caller_back(device):
    gate = device.gates["Neg"] = threading.Event()
    executor, applied, is_full = (
        Executor(asynchronous=True, in_flight_limit=2),
        [],
        threading.Event(),
    )

    def apply_five():
        with executor, rt.device(device.name):
            for _ in range(5):
                applied.append(ops.Neg(1.0))
                if len(applied) == 2:
                    is_full.set()

    thread = threading.Thread(target=apply_five)
    thread.start()
    assert is_full.wait(10)
    thread.join(0.05)
    assert len(applied) == executor.in_flight == 2
    gate.set()
    thread.join()
    assert [float(y) for y in applied] == [-1] * 5


def test_an_error_surfaces_later_and_can_be_cleared():
    v = rt.Variable(0)
    with Executor(asynchronous=True) as executor:
        good = ops.Square(2.0)
        bad = ops.MatMul(np.ones((2, 3)), np.ones((2, 3)))
        skipped = v.assign(1)
        for wait in executor.wait, bad.numpy, skipped.numpy, lambda: bad.shape:
            with pytest.raises(errors.InvalidArgumentError, match="MatMul"):
                wait()
        executor.clear_error()
        executor.wait()
        assert (good.numpy(), v.numpy()) == (4, 0)
    with pytest.raises(errors.InvalidArgumentError, match="MatMul"):
        bad + 1


def test_an_unseen_error_is_raised_at_the_end_of_the_block():
    with pytest.raises(errors.InvalidArgumentError, match="Reshape"), Executor(asynchronous=True):
        ops.Reshape([1, 2], [3])


def test_release_waits_for_ops_in_flight():
    with Executor(asynchronous=True):
        x = ops.Fill([300, 300], 1.0)
        y = ops.Sum(x @ x @ x + x, [0, 1])
        x.release()
    assert y.numpy() == pytest.approx(90001 * 90000, rel=1e-3)


def test_an_update_that_is_skipped_after_a_caught_error_is_reported():
    v, executor = rt.Variable(0), rt.eager.Executor(asynchronous=True)
    with executor, pytest.raises(errors.InvalidArgumentError):
        ops.MatMul(np.ones((2, 3)), np.ones((2, 3))).numpy()
    with pytest.raises(errors.InvalidArgumentError, match="MatMul"), executor:
        v.assign_add(1)
    assert v.numpy() == 0
