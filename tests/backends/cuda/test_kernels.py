"""The kernels: compiled for the host and by NVRTC, and run on a GPU where there is one."""

import importlib
import re

import numpy as np
import pytest

import graphrt as rt
from benchmarks import gpu as benchmark
from benchmarks import gpu_workloads
from graphrt import ops
from graphrt.backends import registry
from graphrt.backends.cuda import device, windows
from graphrt.ir import nest
from graphrt.optimizers import op
from tests.backends.cuda import compilers, cupy_double
from tests.backends.cuda.cases import CASES, PACKED, floats
from tests.backends.cuda.forcing import as_if_large
from tests.support import assert_same, placeholders_for, reference
from tools import check_cuda

TOLERANCES = {"bfloat16": 1e-2, "float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


def run_on_gpu(build, arrays, static=True):
    """Gives the results and the reference's. No node may lack a GPU form."""
    with rt.Graph() as graph, rt.device("/gpu:0"):
        inputs = placeholders_for(arrays, static=static)
        outputs = nest.flatten(build(*inputs))
    session, feeds = rt.Session(graph), dict(zip(inputs, arrays, strict=True))
    plan = session.plan(outputs, inputs)
    assert plan.fallbacks == {}
    assert "device" in {step.kind for step in plan.steps}
    return session.run(outputs, feeds), reference(outputs, feeds)


def check(build, arrays, static=True):
    for got, wanted in zip(*run_on_gpu(build, arrays, static), strict=True):
        assert_same(got, wanted, TOLERANCES.get(wanted.dtype.name, 0))


@pytest.mark.parametrize("name", CASES)
def test_kernels_give_the_reference_answers(either_cupy, name):
    check(*CASES[name])


@pytest.mark.parametrize("name", PACKED)
def test_packs_give_the_reference_answers(either_cupy, name):
    with as_if_large():
        check(*PACKED[name])


@pytest.mark.parametrize("name", ["broadcasts", "results of two shapes", "channels", "empty"])
def test_shapes_that_the_plan_does_not_know(either_cupy, name):
    check(*CASES[name], static=False)


def test_each_element_is_accurate_beside_huge_ones(either_cupy):
    for got, wanted in zip(*run_on_gpu(*CASES["float32 ops"]), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-30)


def test_wide_indexes_and_patches_in_several_parts(cupy, monkeypatch):
    monkeypatch.setattr(device, "_MOST_32_BIT_INDEX", 0)
    monkeypatch.setattr(windows, "MOST_PATCH_BYTES", 1000)
    kernel = floats(3, 3, 2, 4)
    check(lambda x: ops.Conv2D(x[:, ::-1] * x, kernel, [1, 1, 1, 1], "SAME"), [floats(2, 5, 5, 2)])
    assert len(cupy.launches) > 2
    assert all("typedef i64 index" in code for code in cupy.launches)


def test_a_fused_group_is_one_kernel_without_the_users_text(cupy):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 6], name="secret_input")
        y = ops.LeakyRelu(ops.Tanh(x[:, 1:] * 0.375 + x[:, :-1]), alpha=0.625, name="secret")
    session = rt.Session(graph, device="gpu")
    for rows in (2, 9):
        session.run(y, {x: floats(rows, 6)})
    first, second = cupy.launches
    assert first == second
    assert not any(text in first for text in ("secret", "375", "625"))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("views", ["elementwise"]),
        ("epilogues", ["product", "product", "Reshape", "product"]),
        ("transformer", ["layer_norm", "product", "attention", "layer_norm"]),
    ],
)
def test_the_hosts_fusions_reach_the_gpu(cupy, name, kinds):
    build, arrays = CASES[name]
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays)
        output = build(*inputs)
    steps = rt.Session(graph, device="gpu").plan(output, inputs).steps
    assert [re.match(r"\w+", step.label)[0] for step in steps if step.kind == "device"] == kinds


def test_a_residual_of_another_batch_is_broadcast(cupy):
    with rt.Graph() as graph:
        x, residual = (rt.placeholder(rt.float32, [None, 3]) for _ in range(2))
        y = x @ floats(3, 3) + residual
    session = rt.Session(graph, device="gpu")
    for rows in ((4, 1), (1, 4)):
        feeds = {x: floats(rows[0], 3), residual: floats(rows[1], 3)}
        assert_same(session.run([y], feeds), reference([y], feeds), 1e-5)


def test_a_users_formula_is_fused_and_a_new_constant_needs_no_compile(cupy):
    @op("SecretGpuRamp", inputs="x: float32, y: float32", outputs="z: float32")
    class Ramp:
        knee: float = 1.0

        def formula(self, xp, x, y):
            return xp.where(x > self.knee, xp.log1p(x), x * y)

    for knee in (0.375, 0.625):
        check(lambda x, k=knee: ops.SecretGpuRamp(x * x, x[0], knee=k) + x, [floats(3, 4)])
    first, second = cupy.launches
    assert first == second
    assert "Secret" not in first and "knee" not in first


@pytest.fixture(scope="module")
def exercised():
    """Fills the double's records, whichever other tests have run."""
    if compilers.real_nvrtc() is None or compilers.COMPILER is None:
        pytest.skip("this needs a C++ compiler, and CuPy and NVRTC from graphrt[cuda-check]")
    with cupy_double.installed(cupy_double.CuPyDouble()) as cupy:
        for build, arrays in CASES.values():
            run_on_gpu(build, arrays)
        with pytest.raises(rt.errors.InvalidArgumentError):
            run_on_gpu(ops.Gather, [floats(3), np.int32([3])])
        registry.of_type("GPU")[0].adopt(cupy_double.Foreign(cupy.asarray(floats(3))))
        with as_if_large():
            for build, arrays in PACKED.values():
                run_on_gpu(build, arrays)


def test_every_kernel_compiles_with_nvrtc(exercised):
    assert len(cupy_double.KERNELS) > 30
    compilers.compile_with_nvrtc(compilers.real_nvrtc(), cupy_double.KERNELS)
    with pytest.raises(AssertionError, match="undefined"):
        compilers.compile_with_nvrtc(compilers.real_nvrtc(), ["__global__ void k() { absent(); }"])


def test_the_real_cupy_has_each_name_and_argument_that_is_used(exercised):
    real = importlib.import_module("cupy")
    assert {"RawKernel", "matmul", "from_dlpack"} <= {name for name, _, _ in cupy_double.USES}
    assert cupy_double.unsupported_uses(real, cupy_double.USES) == []
    wrong = [
        ("max", 2, ("initial",)),
        ("absent", None, ()),
        ("ndarray.copy", 2, ()),
        ("exp", 0, ()),
    ]
    assert len(cupy_double.unsupported_uses(real, wrong)) == len(wrong)


def test_the_double_refuses_to_mix_memories(cupy):
    on_device = cupy.asarray(floats(3))
    with pytest.raises(cupy_double.Refusal):
        on_device + floats(3)
    with pytest.raises(cupy_double.Refusal), cupy.cuda.Device(1):
        cupy.exp(on_device)
    with pytest.raises(TypeError):
        np.asarray(on_device)


def test_the_gpu_command_skips_with_a_reason(capsys):
    with cupy_double.installed(cupy_double.CuPyDouble(gpus=0)):
        assert check_cuda.main([]) == 0
    assert capsys.readouterr().out.startswith("skipped: CuPy is installed, but there is no GPU")


@pytest.mark.parametrize("trains", [False, True])
def test_the_benchmark_checks_answers(either_cupy, trains):
    workload = gpu_workloads.perceptron(4, 8, trains=trains)
    (runner,) = benchmark.checked(workload, ["graphrt"], in_half=False).values()
    assert not isinstance(runner, str), runner
