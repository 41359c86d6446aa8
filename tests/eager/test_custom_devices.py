import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from examples.logging_device import LoggingDevice
from graphrt import errors, ops
from graphrt.eager import register_custom_device
from graphrt.eager.device_table import device_table

NAME = "/job:localhost/replica:0/task:0/device:LOGGER:0"


@pytest.fixture
def log():
    lines = []
    device = register_custom_device("/device:LOGGER:0", LoggingDevice(log=lines.append))
    yield lines
    device_table.remove_device(device)
    assert lines.count("deleted") == 1


def test_ops_follow_the_block_and_then_their_inputs(log):
    with rt.device(NAME):
        x = rt.constant([1.0, 2.0])
    y = x * 3.0
    assert y.device == NAME
    assert NAME in [device.name for device in rt.list_devices()]
    assert y.numpy().tolist() == [3, 6]
    assert log == [
        "copy in float32[2]",
        "Mul(float32[2], float32[]) -> (float32[2])",
        "copy out float32[2]",
    ]
    with rt.device("/cpu:0"):
        assert (y + y).device.endswith("CPU:0")


def test_variables_functions_and_executors(log):
    with rt.device(NAME):
        total = rt.Variable([1.0, 2.0])

    @rt.function
    def add(x):
        return total.assign_add(x)

    with rt.eager.Executor(asynchronous=True):
        result = add(rt.constant([1.0, 1.0]))
    assert (result.device, total.numpy().tolist()) == (NAME, [2, 3])
    assert sum(line.startswith("add(") for line in log) == 1


def test_one_custom_device_over_another(log):
    outer = register_custom_device("/device:LOGGER:1", LoggingDevice(NAME, [].append))
    assert ops.Neg(rt.constant(2).copy_to_device(outer)).numpy() == -2
    assert "Neg(int32[]) -> (int32[])" in log
    with pytest.raises(errors.UnimplementedError, match="cannot pack"):
        outer.pack([])
    device_table.remove_device(outer)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        (NAME, errors.AlreadyExistsError),
        ("/cpu:0", errors.AlreadyExistsError),
        ("/device:CPU:77", errors.AlreadyExistsError),
        ("/device:LOGGER", errors.InvalidArgumentError),
        ("no name", errors.InvalidArgumentError),
    ],
)
def test_a_refused_device_is_deleted(log, name, error):
    lines = []
    with pytest.raises(error):
        register_custom_device(name, LoggingDevice(log=lines.append))
    assert (lines, log) == (["deleted"], [])


def test_a_device_in_use_is_not_deleted(log):
    with pytest.raises(errors.AlreadyExistsError):
        register_custom_device("/device:LOGGER:2", device_table.find_device(NAME))
    assert log == []
    assert rt.constant(1).copy_to_device(NAME).device == NAME


@pytest.mark.parametrize("device", [object(), LoggingDevice, rt.eager.Device()])
def test_what_is_no_device_is_refused(device):
    with pytest.raises(errors.InvalidArgumentError):
        register_custom_device("/device:WRONG:0", device)


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        ("copy_to", lambda tensor: None),
        ("copy_from", lambda tensor: tensor),
        ("copy_from", lambda tensor: np.ones(1)),
        ("execute", lambda op, inputs: []),
    ],
)
def test_a_wrong_answer_is_an_error(log, method, fault):
    setattr(device_table.find_device(NAME), method, fault)
    with pytest.raises(errors.InternalError, match="LOGGER"), rt.device(NAME):
        (-rt.constant([1.0])).numpy()


@pytest.mark.parametrize(
    ("example", "ending"),
    [("logging_device", "gradient [66. 88.]\ndeleted\n"), ("data_parallel", "same weights")],
)
def test_example(example, ending):
    path = Path(__file__).parents[2] / "examples" / f"{example}.py"
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert ending in done.stdout
