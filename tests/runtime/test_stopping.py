"""A timeout, a signal or a cancellation stops a run in the middle of one long step."""

import signal

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt._kernels import TOTALS
from graphrt.ops.linalg import pieces
from tests.embedding.scripts import needs_teams, run_script
from tests.support import assert_same, placeholders_for, run

SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
WINDOW = {"ksize": [1, 1, 400_000, 1], **SAME}
# A step, and the shapes of its inputs. One core would need from many seconds to hours for it.
LONG_STEPS = {
    "matmul": (ops.MatMul, [(12_000, 12_000)] * 2),
    "einsum": (lambda *xs: ops.Einsum(xs, "iab,baj->ij"), [(2000, 300, 300), (300, 300, 2000)]),
    "convolution": (
        lambda x, w: ops.Conv2D(x, w, **SAME),
        [(1, 600, 600, 32), (80, 80, 32, 32)],
    ),
    "winograd": (
        lambda x, w: ops.Conv2D(x, w, **SAME),
        [(1, 450, 450, 1024), (3, 3, 1024, 1024)],
    ),
    "transposed": (
        lambda w, x: ops.Conv2DBackpropInput([1, 600, 600, 32], w, x, **SAME),
        [(80, 80, 32, 32), (1, 600, 600, 32)],
    ),
    "filter gradient": (
        lambda x, y: ops.Conv2DBackpropFilter(x, [80, 80, 32, 32], y, **SAME),
        [(1, 600, 600, 32)] * 2,
    ),
    "depthwise": (
        lambda x, w: ops.DepthwiseConv2dNative(x, w, **SAME),
        [(1, 1000, 1000, 16), (300, 300, 16, 1)],
    ),
    "depthwise gradient": (
        lambda x, y: ops.DepthwiseConv2dNativeBackpropFilter(x, [300, 300, 16, 1], y, **SAME),
        [(1, 1000, 1000, 16)] * 2,
    ),
    "inverse": (
        lambda x: ops.MatrixInverse(ops.MatrixSetDiag(x, ops.Fill([3000], 1.0))),
        [(3000, 3000)],
    ),
    "attention": (lambda x: ops.Softmax(ops.MatMul(x, x, transpose_b=True)) @ x, [(200_000, 32)]),
    "suppression": (
        lambda boxes, scores: ops.NonMaxSuppressionV3(boxes, scores, 1_000_000, 0.5, -1.0),
        [(1_000_000, 4), (1_000_000,)],
    ),
    "transform": (lambda x: ops.RFFT(x, [20_000_003]), [(20_000_003,)]),
    "sort": (lambda x: ops.TopKV2(x, 10_000_000)[1], [(4, 10_000_000)]),
    "pool": (lambda x: ops.MaxPool(x, **WINDOW), [(1, 1, 1_000_000, 16)]),
    "pool gradient": (
        lambda x: ops.AvgPoolGrad([1, 1, 1_000_000, 16], x, **WINDOW),
        [(1, 1, 1_000_000, 16)],
    ),
}


class Interrupt(Exception):
    pass


@pytest.fixture
def alarm():
    """Sets off a handler soon, which raises unless another is given."""

    def interrupt(*_):
        raise Interrupt

    def start(handler=interrupt, seconds=0.05):
        signal.signal(signal.SIGVTALRM, handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)

    before = signal.getsignal(signal.SIGVTALRM)
    yield start
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


def callable_for(build, arrays, threads):
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays)
        output = build(*inputs)
    return rt.Session(graph, threads=threads).make_callable(output, inputs)


def failed_runs():
    return TOTALS.read("failed_runs")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", LONG_STEPS)
def test_a_signal_stops_a_long_kernel(name, threads, alarm):
    build, shapes = LONG_STEPS[name]
    arrays = [np.zeros(shape, np.float32) for shape in shapes]
    call, before = callable_for(build, arrays, threads), failed_runs()
    alarm()
    with pytest.raises(Interrupt):
        call(*arrays)
    assert failed_runs() == before + 1  # so the handler did not wait for the run's end


def test_a_signal_stops_an_eager_op(alarm):
    x, w = (rt.constant(np.zeros(shape, np.float32)) for shape in LONG_STEPS["convolution"][1])
    ops.Conv2D(x[:, :1, :1], w, **SAME)
    before = failed_runs()
    alarm(seconds=0.2)
    with pytest.raises(Interrupt):
        ops.Conv2D(x, w, **SAME)
    assert failed_runs() == before + 1


@pytest.mark.parametrize("threads", [1, 3])
def test_a_run_that_timed_out_in_a_kernel_leaves_the_plan_usable(threads):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, None])
        y = x @ x
    call = rt.Session(graph, threads=threads).make_callable(y, [x])
    with pytest.raises(rt.errors.DeadlineExceededError):
        call(np.zeros((12_000, 12_000), np.float32), timeout=0.02)
    assert (call(np.ones((700, 700), np.float32), timeout=100) == 700).all()


@pytest.fixture
def in_numpy(monkeypatch):
    monkeypatch.setenv("GRAPHRT_REFERENCE", "1")


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int32])
def test_a_timeout_stops_a_product_that_numpy_computes(dtype, in_numpy):
    x = np.zeros((3000, 3000), dtype)
    with pytest.raises(rt.errors.DeadlineExceededError) as caught:
        callable_for(ops.MatMul, [x, x], 1)(x, x, timeout=0.01)
    assert caught.value.op_type == "MatMul"  # which a run that ended late would not name


@pytest.mark.parametrize(
    ("op_type", "build", "shape"),
    [
        ("Lu", lambda x: ops.Lu(x)[0], (2000, 2000)),
        ("MatrixTriangularSolve", lambda x: ops.MatrixTriangularSolve(x, x), (2000, 2000)),
        ("Igamma", lambda x: ops.Igamma(x, x), (10_000_000,)),
        (
            "NonMaxSuppressionV5",
            lambda x: ops.NonMaxSuppressionV5(x, x[:, 0], 20_000, 0.5, 0.0, 100.0)[0],
            (20_000, 4),
        ),
    ],
)
def test_a_timeout_stops_a_loop_in_numpy(op_type, build, shape, in_numpy):
    x = np.random.default_rng(0).random(shape, np.float32)
    with pytest.raises(rt.errors.DeadlineExceededError) as caught:
        callable_for(build, [x], 1)(x, timeout=0.01)
    assert caught.value.op_type == op_type


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_special_function_in_pieces_is_the_whole(dtype, monkeypatch):
    rng = np.random.default_rng(0)
    a, x = (rng.uniform(0.1, 9, shape).astype(dtype) for shape in [(37, 1), (23,)])
    whole = run(ops.Igamma, a, x)
    monkeypatch.setattr(pieces, "_ELEMENTS_OF_A_PIECE", 100)
    np.testing.assert_allclose(run(ops.Igamma, a, x), whole, rtol=20 * np.finfo(dtype).eps)


def test_a_timeout_stops_a_convolution_that_numpy_computes(in_numpy):
    arrays = np.zeros((1, 200, 200, 8)), np.zeros((60, 60, 8, 8))
    with pytest.raises(rt.errors.DeadlineExceededError) as caught:
        callable_for(lambda x, w: ops.Conv2D(x, w, **SAME), arrays, 1)(*arrays, timeout=0.01)
    assert caught.value.op_type == "Conv2D"


@pytest.mark.parametrize("threads", [1, 3])
def test_an_update_that_ends_late_is_whole_and_the_run_raises(threads):
    grad = np.ones(1 << 24, np.float32)
    with rt.Graph() as graph:
        fed = rt.placeholder(rt.float32, grad.shape)
        weights = rt.Variable(ops.Fill(grad.shape, 1.0))
        step = ops.ResourceApplyGradientDescent(weights.handle, 1.0, fed)
    session = rt.Session(graph, threads=threads)
    session.run(weights.initializer)
    with pytest.raises(rt.errors.DeadlineExceededError):
        session.make_callable(step, [fed])(grad, timeout=1e-4)
    assert not session.run(weights).any()


def test_a_handler_that_returns_leaves_the_result_as_it_was(alarm):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal((2500, 2500), np.float32) for _ in "ab"]
    call, small = callable_for(ops.MatMul, arrays, 2), np.ones((300, 300), np.float32)
    expected, results = call(*arrays), []
    alarm(lambda *_: results.append(run(ops.MatMul, small, small)), 0.02)
    assert_same(call(*arrays), expected)
    assert (results[0] == 300).all()


@needs_teams
def test_a_handler_may_fork_in_the_middle_of_a_kernel():
    run_script("""
        import signal
        children, ones = [], np.ones((3000, 3000), np.float32)
        with rt.Graph() as graph:
            x = rt.placeholder(rt.float32, ones.shape)
            y = x @ x + x * 2.0
        call = rt.Session(graph, threads=2).make_callable(y, [x])
        signal.signal(signal.SIGALRM, lambda *_: children.append(os.fork()))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert (call(ones) == 3002).all()
        assert children == [0] or os.waitpid(children[0], 0)[1] == 0
    """)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(37, 90), (90, 23)]),
        ("...ij,...kj->...ki", [(3, 1, 9, 70), (5, 11, 70)]),
        ("iij,jkl->ki", [(13, 13, 20), (20, 7, 9)]),
        ("i,i->", [(5000,), (5000,)]),
        ("ij,k->kii", [(15, 40), (33,)]),
    ],
)
def test_an_einsum_in_pieces_is_the_whole(equation, shapes, monkeypatch):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-9, 9, shape) for shape in shapes]
    whole = run(lambda *xs: ops.Einsum(xs, equation), *arrays)
    monkeypatch.setattr(pieces, "_LONGEST_PIECE", 1 << 16)
    assert_same(run(lambda *xs: ops.Einsum(xs, equation), *arrays), whole)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.complex128])
@pytest.mark.parametrize(
    "shapes", [[(45, 300), (300, 7)], [(2, 1, 30, 21), (3, 21, 1)], [(9, 40), (4, 40, 50)]]
)
def test_a_product_in_pieces_is_the_whole(shapes, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in shapes)
    monkeypatch.setattr(pieces, "_LONGEST_PIECE", 1 << 16)
    assert_same(run(ops.BatchMatMulV2, a, b), a @ b)
