import ctypes
import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.backends import registry
from graphrt.eager.device_table import device_table
from tests.support import assert_same

ROOT = Path(__file__).parents[2]
SAMPLE = (ROOT / "examples/plugin/sample_device.c").read_text()
WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4) / 10 - 0.5


@pytest.fixture(autouse=True)
def own_registry():
    before = device_table.devices
    with mock.patch.dict(registry._found, clear=True), mock.patch.dict(registry._libraries):
        yield
    for device in set(device_table.devices) - set(before):
        device_table.remove_device(device)


def compiled(source, folder):
    compiler = shutil.which(os.environ.get("CC", "cc")) or pytest.skip("there is no C compiler")
    library = folder / "plugin.so"
    flags = ["-std=c11", "-Wall", "-Werror", "-shared", "-fPIC", "-I", rt.plugin_include_dir()]
    subprocess.run([compiler, *flags, "-xc", "-", "-o", library], input=source.encode(), check=True)
    return library


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compiled(SAMPLE, tmp_path_factory.mktemp("plugin"))


def test_a_graph_runs_on_the_plugin_and_falls_back_for_the_rest(library):
    names = ["/device:SAMPLE:0", "/device:SAMPLE:1"]
    assert rt.load_pluggable_device_library(library) == names
    assert rt.load_pluggable_device_library(str(library)) == names
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 4])
        y = ops.LeakyRelu(ops.MatMul(x, WEIGHTS, transpose_b=True), alpha=0.25)
        y = ops.Tanh(y + ops.LeakyRelu(y), name="tanh")
        y = ops.Reshape(y @ WEIGHTS + WEIGHTS[:1], [-1, 2])  # the kernel declines to broadcast
    session = rt.Session(graph, device="sample:1")
    for rows in (5, 1, 0):
        feeds = {x: np.linspace(-2, 2, rows * 4, dtype=np.float32).reshape(rows, 4)}
        assert_same(session.run(y, feeds), rt.Session(graph).run(y, feeds), 1e-6)
    plan = session.plan(y, [x])
    on_device = [step.label for step in plan.steps if step.kind == "device"]
    types = ["MatMul", "LeakyRelu", "LeakyRelu", "AddV2", "MatMul", "AddV2", "Reshape"]
    assert on_device == [f"{name} on SAMPLE:1" for name in types]
    assert plan.fallbacks == {"tanh": "Tanh"}
    assert sum(step.kind == "copy" for step in plan.steps) == 4
    blocks_in_use = ctypes.CDLL(str(library)).sample_blocks_in_use
    assert blocks_in_use() > 0
    del session, plan
    gc.collect()
    assert blocks_in_use() == 0


def test_a_full_plugin_memory_is_an_error_that_the_session_survives(library):
    rt.load_pluggable_device_library(library)
    with rt.Graph() as graph, rt.device("/device:SAMPLE:0"):
        x = rt.placeholder(rt.float32, [None, 1])
        y = ops.MatMul(x, x, transpose_b=True, name="outer")
    session = rt.Session(graph)
    with pytest.raises(errors.ResourceExhaustedError, match=r"'outer'.*the memory is full"):
        session.run(y, {x: np.ones((5000, 1))})
    assert session.run(y, {x: [[3]]}) == [[9]]


def test_eager_code_sees_the_plugin(library):
    rt.load_pluggable_device_library(library)
    assert [device.device_type for device in rt.list_devices()].count("SAMPLE") == 2
    with rt.device("/device:SAMPLE:0"):
        x = rt.constant([-1.0, 2.0])
        total = ops.LeakyRelu(x + x, alpha=0.5)
        assert total.device.endswith("SAMPLE:0")
        assert ops.Abs(total).numpy().tolist() == [1, 4]


@pytest.mark.parametrize(
    ("old", "new", "kind", "message"),
    [
        ("* graphrt_plugin(", "* other(", errors.NotFoundError, "symbol graphrt_plugin"),
        ("= GRAPHRT_DEVICE_ABI_VERSION", "= 99", errors.FailedPreconditionError, "version 99"),
        ("return &plugin", "(void)plugin; return 0", errors.FailedPreconditionError, "not start"),
        (".copy_to_host = copy,", "", errors.InvalidArgumentError, "lacks copy_to_host"),
        ('{"MatMul"', "{0", errors.InvalidArgumentError, r"kernels\[2\]"),
        ('"SAMPLE"', '"my/type"', errors.InvalidArgumentError, "not a device type"),
        ('"SAMPLE"', '"GPU"', errors.AlreadyExistsError, "taken"),
        (".device_count = 2", ".device_count = 0", errors.NotFoundError, "finds no device"),
    ],
)
def test_a_faulty_library_is_explained(tmp_path, old, new, kind, message):
    assert old in SAMPLE
    with pytest.raises(kind, match=message):
        rt.load_pluggable_device_library(compiled(SAMPLE.replace(old, new), tmp_path))


def test_a_wrong_file_is_explained(library, tmp_path):
    with pytest.raises(errors.NotFoundError, match="no file"):
        rt.load_pluggable_device_library(tmp_path / "absent.so")
    with pytest.raises(errors.InvalidArgumentError, match="cannot be loaded"):
        rt.load_pluggable_device_library(__file__)
    with pytest.raises(errors.InvalidArgumentError, match="not a path"):
        rt.load_pluggable_device_library(None)
    rt.load_pluggable_device_library(library)
    with pytest.raises(errors.AlreadyExistsError, match="SAMPLE"):
        rt.load_pluggable_device_library(shutil.copy(library, tmp_path / "twin.so"))


def test_a_python_package_adds_a_device_by_entry_point(tmp_path, monkeypatch):
    metadata = tmp_path / "lists-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lists\nVersion: 1.0\n")
    points = "[graphrt.devices]\nlist = list_device:devices\nbroken = list_device:absent\n"
    (metadata / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples/plugin")
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None])
        y = ops.Sqrt(ops.Square(x))
    session = rt.Session(graph, device="list")
    assert session.run(y, {x: [-3, 4]}).tolist() == [3, 4]
    assert "Square on LIST:0" in [step.label for step in session.plan(y, [x]).steps]
    assert "LIST" in [device.device_type for device in rt.list_devices()]
    with pytest.raises(errors.FailedPreconditionError, match="list_device:absent"):
        rt.Session(graph, device="broken")


def test_a_plan_for_the_host_imports_no_device_code():
    script = """
import re, sys, graphrt as rt
with rt.Graph() as graph, rt.device("/job:localhost/device:CPU:0"):
    x = rt.placeholder(rt.float32, [2])
assert rt.Session(graph).run(x + x, {x: [1, 2]}).tolist() == [2, 4]
print([name for name in sys.modules if re.search("runtime.(devices|cuda)|^cupy", name)])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout == "[]\n", done.stderr
