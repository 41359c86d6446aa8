"""Placement, copies, fallback and errors, on the double of CuPy."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.cli import dump, run
from graphrt.eager.device_table import device_table
from tests.backends.cuda import cupy_double
from tests.backends.cuda.cases import floats
from tests.support import assert_same

WEIGHTS = floats(4, 4)


class Model:
    """`build(x)` on a GPU, checked against the CPU. Then the double has the second run's copies."""

    def __init__(self, cupy, build, shape=(None, 4), **options):
        with rt.Graph() as self.graph:
            self.x = rt.placeholder(rt.float32, shape, name="x")
            self.y = build(self.x)
        self.session = rt.Session(self.graph, **{"device": "gpu", **options})
        self.plan = self.session.plan(self.y, [self.x])
        self.call = self.session.make_callable(self.y, [self.x])
        self.value = floats(3, 4)
        self.expected = rt.Session(self.graph, device="cpu").run(self.y, {self.x: self.value})
        if not options.get("keep_on_device"):
            assert_same(self.call(self.value), self.expected, 1e-5)
            cupy.uploads.clear(), cupy.downloads.clear(), cupy.launches.clear()
            self.call(self.value)

    def labels(self, kind):
        return [step.label for step in self.plan.steps if step.kind == kind]


def layers(x):
    return ops.Softmax(ops.Relu(x @ WEIGHTS + WEIGHTS[0]) @ WEIGHTS)


@pytest.mark.parametrize("optimize", [True, False])
def test_only_the_feed_and_the_result_are_copied(cupy, optimize):
    model = Model(cupy, layers, optimize=optimize)
    assert (cupy.uploads, cupy.downloads) == ([(3, 4)], [(3, 4)])
    assert model.labels("copy") == ["CPU to GPU:0", "GPU:0 to CPU"]
    assert model.labels("native") == model.labels("reference") == []


def test_plans_share_one_upload_of_a_weight_which_goes_with_them(cupy):
    with rt.Graph() as graph:
        x, weights = rt.placeholder(rt.float32, [None, 20]), rt.Variable(floats(20, 20))
        first = x @ weights
        second = ops.Tanh(first) @ rt.constant(floats(20, 30))
        third = ops.Exp(second)
    with rt.Session(graph, device="gpu") as session:
        session.run(weights.initializer)
        for fetch in (second, third, second):
            session.run(fetch, {x: floats(1, 20)})
        assert cupy.uploads.count((20, 30)) == 1
        assert cupy.uploads.count((20, 20)) <= 2  # a variable is folded into each plan
    gc.collect()
    assert cupy.bytes_in_use == 0


def test_shape_arithmetic_stays_on_the_host(cupy):
    def build(x):
        with rt.device("/gpu:0"):
            y = ops.Exp(x)
            sizes = ops.Shape(y)
            flat = ops.Reshape(y, ops.Pack([sizes[0] * 2, sizes[1] // 2]))
            return flat / ops.Cast(ops.Size(y), DstT=rt.float32)

    Model(cupy, build, shape=[None, None])
    assert (cupy.uploads, cupy.downloads) == ([(3, 4)], [(6, 2)])


def functional_loop(x):
    return rt.while_loop(
        lambda i, v: i < 5, lambda i, v: [i + 1, ops.Tanh(v @ WEIGHTS + x)], [0, x]
    )


def dataflow_loop(x):
    def variable(initial):
        entered = ops.Enter(initial, "loop")
        return ops.Merge([entered, entered])[0]

    def fixed(value):
        return ops.Enter(value, "loop", is_constant=True)

    merges = variable(rt.constant(0)), variable(x)
    going = ops.LoopCond(merges[0] < fixed(rt.constant(5)))
    (_, i), (done, v) = (ops.Switch(merge, going) for merge in merges)
    nexts = i + fixed(rt.constant(1)), ops.Tanh(v * fixed(x))
    for merge, value in zip(merges, nexts, strict=True):
        merge.op.set_input(1, ops.NextIteration(value))
    return ops.Exit(done)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("loop", [functional_loop, dataflow_loop])
def test_a_loop_carries_its_values_on_the_device(cupy, loop, optimize):
    model = Model(cupy, loop, optimize=optimize)
    assert (cupy.uploads, cupy.downloads) == ([(3, 4)], [(3, 4)])
    assert len(cupy.launches) >= 5
    assert model.labels("scalar")


def test_a_loops_constant_start_is_uploaded_once(cupy):
    zeros = np.zeros((3, 4), np.float32)
    Model(
        cupy,
        lambda x: rt.while_loop(lambda i, v: i < 9, lambda i, v: [i + 1, v * x + x], [0, zeros]),
    )
    assert cupy.uploads == [(3, 4)]


def test_a_constant_from_outside_a_dataflow_loop_may_start_an_inner_one(cupy):
    def build(x):
        v, zeros = ops.Enter(x, "outer"), np.zeros((3, 4), np.float32)
        _, w = rt.while_loop(lambda i, w: i < 2, lambda i, w: [i + 1, w * v + v], [0, zeros])
        return ops.Exit(w)

    assert Model(cupy, build, optimize=False).labels("device")


def test_a_predicate_on_data_costs_one_scalar_an_iteration(cupy):
    def build(x):
        return rt.while_loop(
            lambda v: ops.Max(v, [0, 1]) > 1.0, lambda v: [v * 0.5], [x * 0.0 + 8.0]
        )

    Model(cupy, build)
    assert (cupy.uploads, cupy.downloads) == ([(3, 4)], [()] * 4 + [(3, 4)])


def test_branches_and_scalars_between_kernels_stay_on_the_device(cupy):
    def build(x):
        y = x / ops.Sqrt(ops.Sum(x * x, [0, 1]))
        return ops.Exp(rt.cond(ops.Shape(x)[0] > 2, lambda: y @ WEIGHTS, lambda: y))

    Model(cupy, build)
    assert (cupy.uploads, cupy.downloads) == ([(3, 4)], [(3, 4)])


def test_an_op_without_a_gpu_form_falls_back_with_the_fewest_copies(cupy):
    def build(x):
        y = ops.Exp(x)
        best, _ = ops.TopKV2(y, 2, name="top")
        parts = ops.Unpack(ops.Transpose(best, [1, 0]), 2)  # one upload before, not two after
        return [ops.Tanh(parts[0]) * ops.Cumsum(parts[1], 0), ops.AsString(y, 2, name="text")]

    model = Model(cupy, build)
    assert model.plan.fallbacks == {"top": "sort(TopKV2)", "text": "AsString"}
    assert (len(cupy.uploads), len(cupy.downloads)) == (2, 2)


def test_nodes_go_where_they_say(cupy):
    def build(x):
        for name in ("/job:worker/task:1/device:GPU:1", "/cpu:0", "/gpu:7", "", "/device:TPU:0"):
            with rt.device(name):
                x = x @ floats(4, 4)
        return x

    placed = ["MatMul on GPU:1", "MatMul on GPU:0"]
    assert Model(cupy, build, device=None).labels("device") == placed
    assert Model(cupy, build, device="auto").labels("device") == placed + placed[1:] * 2
    assert Model(cupy, build, device="cpu").labels("device") == []


def test_a_loop_passes_its_device_inward_and_gpus_exchange_values(cupy):
    def build(x):
        y = ops.Exp(x)
        _, result = functional_loop(y)
        result.op.device = "/gpu:1"
        return result * y

    model = Model(cupy, build)
    assert "product(MatMul+AddV2+Tanh) on GPU:1" in model.labels("device")
    assert model.labels("copy") == [
        "CPU to GPU:0",
        "GPU:0 to GPU:1",
        "GPU:1 to GPU:0",
        "GPU:0 to CPU",
    ]


@pytest.mark.parametrize("module", [None, cupy_double.CuPyDouble(gpus=0)])
def test_a_model_with_gpu_placements_runs_where_there_is_none(module):
    with rt.Graph() as graph, rt.device("/device:GPU:0"):
        x = rt.placeholder(rt.float32, [2])
        y = x * x
    with cupy_double.installed(module):
        for device in (None, "auto"):
            assert rt.Session(graph, device=device).run(y, {x: [2, 3]}).tolist() == [4, 9]


def test_asking_for_a_gpu_says_what_is_missing(cupy):
    missing = pytest.raises(
        errors.FailedPreconditionError, match=r"(?s)not installed.*graphrt\[cuda\]"
    )
    with cupy_double.installed(None), missing:
        rt.Session(rt.Graph(), device="gpu")
    absent = pytest.raises(errors.NotFoundError, match=r"(?s)no GPU.*driver")
    with cupy_double.installed(cupy_double.CuPyDouble(gpus=0)), absent:
        rt.Session(rt.Graph(), device="/gpu:0")
    with cupy_double.installed(None), missing, rt.device("/gpu:5"):
        rt.constant(1.0)
    with pytest.raises(errors.NotFoundError, match="GPU:1"):
        rt.Session(rt.Graph(), device="gpu:2")
    with pytest.raises(errors.InvalidArgumentError, match="not a device name"):
        rt.Session(rt.Graph(), device=3)


@pytest.mark.parametrize("wrap", [lambda array: array, cupy_double.Foreign])
def test_device_arrays_are_fed_and_fetched_without_a_copy(cupy, wrap):
    model = Model(cupy, lambda x: layers(ops.Reshape(x, [-1, 4])[::-1]), keep_on_device=True)
    fed = cupy.asarray(model.value)
    model.call(fed)
    cupy.uploads.clear()
    result = model.call(wrap(fed))
    assert cupy.uploads == cupy.downloads == []
    assert_same(cupy.asnumpy(result), model.expected, 1e-5)


def test_results_on_the_device_are_the_callers_alone(cupy):
    def build(x):
        y = ops.Exp(x)
        return [x, x[1:], y, y, ops.Identity(y), rt.constant(WEIGHTS), ops.Einsum([x], "ij->ij")]

    model = Model(cupy, build, keep_on_device=True, optimize=False)
    fed = cupy.asarray(model.value)
    results = [*model.call(fed), *model.call(fed)]
    assert len({array.data.mem for array in (fed, *results)}) == len(results) + 1
    assert_same(list(map(cupy.asnumpy, results)), model.expected * 2, 1e-6)


def test_device_feeds_are_checked(cupy):
    model = Model(cupy, layers)
    with pytest.raises(errors.InvalidArgumentError, match=r"'x:0' has the shape \[\?, 4\]"):
        model.call(cupy.asarray(floats(3, 5)))
    with pytest.raises(errors.InvalidArgumentError, match="float64"):
        model.call(cupy.asarray(np.zeros((3, 4))))
    with pytest.raises(
        errors.InvalidArgumentError, match="on a GPU that this Session does not use"
    ):
        rt.Session(model.graph).run(model.y, {model.x: cupy.asarray(floats(3, 4))})
    host_only = Model(cupy, lambda x: ops.TopKV2(x, 2))
    assert_same(host_only.call(cupy.asarray(host_only.value)), host_only.expected)


def test_the_session_survives_a_full_memory(cupy):
    model = Model(cupy, layers)
    before = cupy.bytes_in_use
    for spare in (1000, 20_000):  # too little for the feed, and then for the product
        cupy.capacity = before + spare
        with pytest.raises(
            errors.ResourceExhaustedError, match=r"node '\w+' .*GPU:0 is out of memory"
        ):
            model.call(floats(1000, 4))
        gc.collect()
        assert cupy.bytes_in_use == before
        assert_same(model.call(model.value), model.expected, 1e-5)


@pytest.mark.parametrize(
    ("build", "second", "message"),
    [
        (lambda a, b: ops.FloorDiv(a * a, b, name="bad") + a, [1, 0], "divided by zero"),
        (lambda a, b: ops.Pow(a * a, b, name="bad") + a, [1, -1], "negative power"),
        (lambda a, b: ops.AddV2(a * a, b, name="bad") * a, [1, 2, 3], "do not broadcast"),
        (lambda a, b: ops.AddN([a * a, b], name="bad") * a, [1], "shapes of the inputs"),
        (lambda a, b: ops.GatherV2(a * a, b, 0, name="bad") * a, [0, 2], "2"),
        (lambda a, b: ops.GatherV2(a * a, b, 0, name="bad") * a, [0, -1], "-1"),
        (lambda a, b: ops.GatherNd(a * a, b[:, None], name="bad") * a, [0, 5], "outside"),
        (lambda a, b: ops.Reshape(a * a, b, name="bad") * a, [3], "do not fill"),
    ],
)
def test_bad_input_is_an_error_about_the_users_node(cupy, build, second, message):
    with rt.Graph() as graph:
        a, b = rt.placeholder(rt.int64, [None]), rt.placeholder(rt.int64, [None])
        result = build(a, b)
    with pytest.raises(errors.InvalidArgumentError, match=message) as caught:
        rt.Session(graph, device="gpu").run(result, {a: [4, 5], b: second})
    assert caught.value.node == "bad"
    assert "copy" not in str(caught.value)


def test_the_limit_on_a_tensor_holds_on_the_device(cupy):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 1])
        y = ops.Mul(x, ops.Transpose(x, [1, 0]), name="outer")
    with pytest.raises(errors.ResourceExhaustedError, match=r"'outer'.*tensor_bytes"):
        rt.Session(graph, device="gpu").run(y, {x: floats(1 << 19, 1)})


def test_threads_share_a_session(cupy):
    model = Model(cupy, functional_loop)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.call, [model.value] * 12):
            assert_same(result, model.expected, 1e-5)


def test_the_commands_show_and_use_the_device(cupy, tmp_path, capsys):
    path = str(tmp_path / "model.pb")
    rt.save_graph(Model(cupy, lambda x: ops.TopKV2(layers(x), 2, name="top")).graph, path)
    assert dump.main([path, "--plan", "--device", "gpu"]) == 0
    text = capsys.readouterr().out
    assert all(words in text for words in ("MatMul on GPU:0", "GPU:0 to CPU", "On the CPU"))
    assert dump.main([path, "--device", "gpu", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["plan"]["fallbacks"] == {"top": "TopKV2"}
    cupy.launches.clear()
    assert run.main([path, "--random", "--device", "gpu", "--profile"]) == 0
    assert cupy.launches
    assert "device" in capsys.readouterr().out


@pytest.fixture
def eager_gpus(cupy):
    """The eager context forgets the double's devices afterwards."""

    def forget():
        for device in device_table.devices:
            if device.device_type == "GPU":
                device_table.remove_device(device)

    forget()
    yield cupy
    forget()


def test_eager_ops_functions_and_tapes(eager_gpus):
    cupy, value = eager_gpus, floats(3, 4)
    assert [d.name[-5:] for d in rt.list_devices() if d.device_type == "GPU"] == ["GPU:0", "GPU:1"]

    def gradient(function):
        x = rt.constant(value)
        with rt.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
            total = ops.Sum(y * y, [0, 1])
        return y, tape.gradient(total, x), ops.TopKV2(y, 2)[0], ops.Shape(y)

    expected = [tensor.numpy() for tensor in gradient(layers)]
    for function in (layers, rt.function(layers)):
        with rt.device("/gpu:1"):
            results = gradient(function)
        assert results[0].device.endswith("GPU:1")
        assert_same([tensor.numpy() for tensor in results], expected, 1e-4)

    array = cupy.asarray(value)
    cupy.uploads.clear(), cupy.downloads.clear()
    shared = rt.from_dlpack(array)
    squared = cupy.from_dlpack(shared * shared)
    assert cupy.uploads == cupy.downloads == []
    assert_same(cupy.asnumpy(squared), value * value)


def test_eager_variables_and_strings_under_a_gpu(eager_gpus):
    with rt.device("/gpu:0"):
        count = rt.Variable([1.0, 2.0])
        count.assign_add(count * 2.0)
        assert count.numpy().tolist() == [3, 6]
        assert ops.AsString(rt.constant([1, 2]) + 1).numpy().tolist() == [b"2", b"3"]
        assert rt.constant("text").numpy() == b"text"


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("wrap", [lambda array: array, cupy_double.Foreign])
def test_managed_memory_stays_on_its_gpu(eager_gpus, wrap, index):
    cupy = eager_gpus
    model = Model(cupy, ops.Exp, device=f"gpu:{index}", keep_on_device=True)
    with cupy.cuda.Device(index):
        array = cupy_double.managed(cupy.asarray(model.value))
    cupy.uploads.clear()
    shared = rt.from_dlpack(wrap(array))
    assert shared.device.endswith(f"GPU:{index}")
    results = [model.call(wrap(array)), cupy.from_dlpack(ops.Exp(shared))]
    assert cupy.uploads == cupy.downloads == []
    with cupy.cuda.Device(index):
        assert_same(list(map(cupy.asnumpy, results)), [model.expected] * 2, 1e-6)


def test_pinned_memory_is_fed_from_the_host(cupy):
    model = Model(cupy, layers)

    class Pinned:
        __cuda_array_interface__ = model.value.__array_interface__
        __dlpack__ = model.value.__dlpack__

        def __dlpack_device__(self):
            return 3, 0

    assert_same(model.call(Pinned()), model.expected, 1e-5)
    assert_same(rt.Session(model.graph).run(model.y, {model.x: Pinned()}), model.expected)
    assert_same(rt.from_dlpack(Pinned()).numpy(), model.value)


def test_a_misaligned_view_on_a_gpu_is_exported_as_a_copy(eager_gpus):
    whole = rt.from_dlpack(eager_gpus.asarray(np.arange(8, dtype=np.float32)))
    memory, part = eager_gpus.from_dlpack(whole).data.mem, whole[1:]
    assert memory == whole.payload.data.mem == part.payload.data.mem
    exported = eager_gpus.from_dlpack(part)
    assert exported.data.mem != memory and exported.tolist() == list(range(1, 8))


def devices_used(**options):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [3, 4])
        y = x @ WEIGHTS
    plan = rt.Session(graph, **options).plan(y, [x])
    return [step.label for step in plan.steps if step.kind == "device"]


def test_a_gpu_that_cuda_has_dropped_is_passed_over():
    with cupy_double.installed(cupy_double.CuPyDouble(2, capabilities=["70", "86"])):
        assert devices_used(device="auto") == devices_used(device="gpu") == ["MatMul on GPU:1"]
        with pytest.raises(errors.FailedPreconditionError, match=r"(?s)7\.0.*7\.5.*cuda12x"):
            devices_used(device="gpu:0")


def without_nvrtc():
    double = cupy_double.CuPyDouble()
    double.cuda.nvrtc.getSupportedArchs = mock.Mock(side_effect=RuntimeError("libnvrtc.so.13"))
    return double


@pytest.mark.parametrize(
    ("double", "reason"),
    [
        (cupy_double.CuPyDouble(capabilities=["61"]), r"capability 6\.1"),
        (cupy_double.CuPyDouble(capabilities=["130"]), r"(?s)13\.0.*update CuPy"),
        (cupy_double.CuPyDouble(driver=12040), r"(?s)CUDA 12\.4 at most.*update the driver"),
        (without_nvrtc(), "libnvrtc"),
    ],
)
def test_auto_takes_the_cpu_where_no_gpu_is_usable(double, reason):
    with cupy_double.installed(double):
        assert devices_used(device="auto") == []
        with pytest.raises(errors.FailedPreconditionError, match=reason):
            devices_used(device="gpu")
        with pytest.raises(errors.NotFoundError, match=reason):
            rt.from_dlpack(double.asarray(WEIGHTS))
