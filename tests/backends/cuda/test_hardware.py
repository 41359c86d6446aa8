"""What the double of CuPy cannot show: streams, memory and other libraries, on a real GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.backends.cuda.cases import floats
from tests.support import assert_same, run

WEIGHTS = floats(64, 64) / 8


def layers(x):
    return ops.Softmax(ops.Relu(x @ WEIGHTS + WEIGHTS[0]) @ WEIGHTS)


def loop(x):
    return rt.while_loop(
        lambda i, v: i < 20, lambda i, v: [i + 1, ops.Tanh(v @ WEIGHTS + x)], [0, x]
    )[1]


def on_gpu(build, dtype=rt.float32, shape=(None, 64), **options):
    with rt.Graph() as graph:
        x = rt.placeholder(dtype, shape)
        y = build(x)
    return rt.Session(graph, device="gpu", **options).make_callable(y, [x])


def keep_busy(cupy):
    """Queues some milliseconds of work, which what follows on this stream must wait for."""
    square = cupy.ones((4096, 4096), np.float32)
    for _ in range(10):
        square @ square


def test_threads_with_streams_of_their_own_share_a_session(real_cupy):
    call, values = on_gpu(loop), [floats(1 + i % 5, 64) for i in range(64)]

    def serve(value):
        with real_cupy.cuda.Stream(non_blocking=True):
            return call(value)

    with ThreadPoolExecutor(8) as pool:
        for value, result in zip(values, pool.map(serve, values), strict=True):
            assert_same(result, run(loop, value), 1e-4)


def test_weights_uploaded_on_a_busy_stream_are_ready_for_another(real_cupy):
    weights, value = floats(64, 1000), floats(3, 64)
    call = on_gpu(lambda x: x @ weights, keep_on_device=True)
    fed = real_cupy.asarray(value)
    busy, idle = (real_cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    with idle:
        on_gpu(lambda x: x @ (weights + 1))(value)  # so that cuBLAS has started
    real_cupy.cuda.runtime.deviceSynchronize()
    with busy:
        keep_busy(real_cupy)
        call(fed)
    with idle:
        assert_same(real_cupy.asnumpy(call(fed)), value @ weights, 1e-5)


def test_a_feed_may_be_overwritten_once_the_call_returns(real_cupy):
    call = on_gpu(lambda x: x + x, keep_on_device=True)
    memory = real_cupy.cuda.alloc_pinned_memory(4 * 64 * 1000)
    value = np.frombuffer(memory, np.float32, 64 * 1000).reshape(-1, 64)
    call(value)
    value[...] = 1
    keep_busy(real_cupy)
    result = call(value)
    value[...] = 5
    assert (real_cupy.asnumpy(result) == 2).all()


def test_the_session_survives_a_full_memory(real_cupy):
    call, value = on_gpu(layers), floats(3, 64)
    pool = real_cupy.get_default_memory_pool()
    call(value)
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + (8 << 20))
    try:
        for rows in (1 << 16, 20_000):  # too many for the feed, and then for the product
            with pytest.raises(errors.ResourceExhaustedError, match="GPU:0 is out of memory"):
                call(floats(rows, 64))
            assert_same(call(value), run(layers, value), 1e-5)
    finally:
        pool.set_limit(size=0)


def test_runs_leave_no_memory_in_use(real_cupy):
    call, pool = on_gpu(lambda x: layers(loop(x))), real_cupy.get_default_memory_pool()
    call(floats(3, 64))
    before = pool.used_bytes()
    for rows in range(1, 50):
        call(floats(rows, 64))
    assert pool.used_bytes() <= before


def test_more_elements_than_32_bits_count(real_cupy):
    size = 2**31 + 1000
    if real_cupy.cuda.runtime.memGetInfo()[0] < 5 * size:
        pytest.skip("this needs 11 GB of free GPU memory")
    fed = real_cupy.zeros(size, np.int8)
    fed[size - 2] = 3
    call = on_gpu(lambda x: [ops.ArgMax(x * x, 0), ops.Max(x[::-1] + x, 0)], rt.int8, [None])
    assert call(fed) == [size - 2, 3]


@pytest.mark.parametrize(
    "view", [lambda a: a[::-1], lambda a: a.T, lambda a: a[::3], lambda a: a[1:2], lambda a: a[:0]]
)
def test_device_feeds_of_any_strides(real_cupy, view):
    value = floats(64, 64)
    call = on_gpu(lambda x: [layers(x), x * x[:, ::-1], ops.Sum(x, 0)])
    assert_same(call(view(real_cupy.asarray(value))), call(view(value)), 1e-5)


def test_pytorch_feeds_and_takes_arrays_without_a_copy(real_cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    value = floats(3, 64)
    fed = torch.from_numpy(value).cuda()
    result = on_gpu(layers, keep_on_device=True)(fed)
    taken = torch.from_dlpack(result)
    assert taken.data_ptr() == result.data.ptr
    assert_same(taken.cpu().numpy(), run(layers, value), 1e-5)
    shared = rt.from_dlpack(fed)
    assert torch.from_dlpack(shared).data_ptr() == fed.data_ptr()
    assert_same(torch.from_dlpack(shared * shared).cpu().numpy(), value * value)


def test_eager_training_gives_the_hosts_weights(real_cupy):
    images, start = floats(4, 8, 8, 2), floats(3, 3, 2, 4)

    def loss(weights):
        features = ops.Relu(ops.Conv2D(images, weights, [1, 1, 1, 1], "SAME"))
        pooled = ops.MaxPool(features, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
        return ops.Mean(ops.Square(pooled - 1.0), [0, 1, 2, 3])

    def train(device, function):
        with rt.device(device):
            weights = rt.Variable(start)
            for _ in range(5):
                with rt.GradientTape() as tape:
                    value = function(weights)
                weights.assign_sub(0.1 * tape.gradient(value, weights))
        assert value.device.endswith(device[1:].upper())
        return weights.numpy()

    for function in (loss, rt.function(loss)):
        assert_same(train("/gpu:0", function), train("/cpu:0", loss), 1e-4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: ops.FloorDiv(x * x, x - 4, name="bad") + x, "divided by zero"),
        (lambda x: ops.GatherV2(x * x, x, 0, name="bad") * x, "4"),
    ],
)
def test_bad_input_is_an_error_about_the_users_node(real_cupy, build, message):
    with pytest.raises(errors.InvalidArgumentError, match=message) as caught:
        on_gpu(build, rt.int64, [None])([1, 4])
    assert caught.value.node == "bad"


def test_a_timeout_ends_an_endless_loop(real_cupy):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 64])
        _, y = rt.while_loop(lambda i, v: i >= 0, lambda i, v: [i % 7 + 1, v @ WEIGHTS], [0, x])
    with pytest.raises(errors.DeadlineExceededError):
        rt.Session(graph, device="gpu").run(y, {x: floats(3, 64)}, timeout=0.2)
