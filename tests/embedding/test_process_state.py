import ctypes
import ctypes.util
import importlib.util
import platform
import signal

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.ir.declare import Op, op
from tests.embedding.scripts import run_script

TINY = np.float32(1e-30)
UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}.get(platform.machine())


def mode():
    """Whether this thread flushes subnormals, and whether it rounds up."""
    with np.errstate(all="ignore"):
        return bool(TINY * np.float32(1e-10) == 0), bool(np.float32(1) + TINY > 1)


@pytest.fixture(params=[False, True], ids=["nearest", "upward"])
def own_mode(request):
    if UPWARD is None:
        pytest.skip("the rounding modes' numbers are not known here")
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    libm.fesetround(UPWARD * request.param)
    yield False, request.param
    libm.fesetround(0)


@op("ReportFloatMode", inputs="x: float32", outputs="y: float32")
class ReportFloatMode(Op):
    def shape(self, x):
        return [2]

    def evaluate(self, xp, x):
        return xp.array(mode())


def test_kernels_have_one_mode_and_the_programs_code_has_its_own(own_mode):
    with rt.Graph() as graph:
        x, n = rt.placeholder(rt.float32), rt.placeholder(rt.int32, [])
        results = [x * 1e-10, x + 1.0, ops.Real(ops.Complex(x, x) * 1e-10)]
        reported = graph.add("ReportFloatMode", [x]).outputs[0]
        (endless,) = rt.while_loop(lambda n: n > 0, lambda n: [n * n], [n])
        quotient = ops.FloorDiv(1, n)
    session = rt.Session(graph, threads=2)
    for shape in ([], [300_000]):
        found = session.run(results, {x: np.full(shape, TINY)})
        assert [value.max() for value in found] == [0, 1, 0]
    assert tuple(session.run(reported, {x: 0})) == mode() == own_mode
    assert (rt.constant(TINY) * 1e-10).numpy() == 0 and mode() == own_mode
    with pytest.raises(errors.InvalidArgumentError):
        session.run(quotient, {n: 0})
    session.run(endless, {n: 0})  # so that what follows stops a run, and not its planning
    with pytest.raises(errors.DeadlineExceededError):
        session.run(endless, {n: 1}, timeout=0.001)
    assert mode() == own_mode

    def interrupt(*_):
        raise KeyboardInterrupt(mode())

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            signal.setitimer(signal.ITIMER_REAL, 0.03)
            session.run(endless, {n: 1}, timeout=30)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert caught.value.args[0] == mode() == own_mode


def test_importing_and_running_change_no_setting_of_the_process(tmp_path):
    run_script(
        f"""
        import gc, logging, os, random, signal, sys, threading, warnings
        import numpy as np

        def settings():
            return [
                dict(os.environ), os.getcwd(), sys.path[:], sys.meta_path[:],
                sys.getrecursionlimit(), sys.getswitchinterval(), sys.excepthook,
                [signal.getsignal(number) for number in signal.valid_signals()],
                signal.pthread_sigmask(signal.SIG_BLOCK, []), threading.enumerate(),
                gc.isenabled(), gc.get_threshold(), warnings.filters[:],
                logging.root.handlers[:], logging.root.level,
                random.getstate(), str(np.random.get_state()), np.geterr(), np.get_printoptions(),
                float.fromhex("0x1p-1022") / 4 > 0,
            ]

        np.seterr(all="raise"), np.random.seed(0), warnings.simplefilter("error")
        before = settings()
        import graphrt as rt
        from graphrt import ops
        from tests.embedding.helpers import is_right, parallel_graph
        rt.save_graph(parallel_graph(), {str(tmp_path / "graph.pbtxt")!r})
        with rt.load_graph({str(tmp_path / "graph.pbtxt")!r}) as graph:
            noise = ops.RandomUniform([9], dtype=rt.float32)
            extremes = [ops.Log(noise * 0.0), ops.Exp(rt.constant([1e3, -1e3])) / 0.0]
        session = rt.Session(graph, threads=2)
        assert is_right(session.make_callable("y:0", ["x:0"]))
        assert np.isinf(session.run(extremes)[0]).all()
        assert rt.function(lambda x: x / 0.0)(rt.constant(1.0)).numpy() == np.inf
        assert [(a, b) for a, b in zip(before, settings()) if a != b] == []
        """,
        prelude="",
    )


WORK = {
    "graphrt": """
from tests.embedding.helpers import is_right, parallel_call
assert is_right(parallel_call(threads=3))
import graphrt as rt, pickle
assert rt.Session(pickle.loads(pickle.dumps(rt.Graph()))).run([]) == []  # with protobuf
""",
    "sklearn": """
from sklearn.cluster import KMeans
assert KMeans(2, n_init=1).fit(np.repeat([[0.0], [1.0]], 2000, 0)).inertia_ == 0
""",
    "torch": """
import torch
assert (torch.ones(300, 300) @ torch.ones(300, 300)).relu().sum() == 300**3
""",
    "tensorflow": """
import tensorflow as tf
assert tf.function(lambda x: tf.reduce_sum(x @ x))(tf.ones([300, 300], tf.float64)) == 300**3
""",
}


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize("library", ["sklearn", "torch", "tensorflow"])
def test_importing_beside_another_library(library, is_first):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    order = ["graphrt", library] if is_first else [library, "graphrt"]
    in_child = """
from tests.embedding.helpers import works_in_child
assert works_in_child(lambda: is_right(parallel_call(threads=3)))
"""
    code = "".join(WORK[name] for name in order * 2) + in_child
    run_script(code, prelude="import numpy as np\n", timeout=300)
