import asyncio
import functools
import gc
import http.client
import json
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from concurrent import futures
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.cli import dump
from graphrt.formats.graphdef.messages import BINARY
from graphrt.runtime import batching
from tests.embedding.helpers import eventually
from tests.embedding.scripts import ROOT, on_linux, run_script

MODEL = ROOT / "tests" / "data" / "tensorflow" / "module"
NEVER = 1000  # seconds
TABLE = np.arange(20, dtype=np.float32).reshape(10, 2)


def signature_of(function, **specs):
    with rt.Graph() as graph:
        y = function(**{key: rt.placeholder(*spec, name=key) for key, spec in specs.items()})
    with tempfile.TemporaryDirectory() as folder:
        rt.save_graph(graph, path := Path(folder, "saved_model.pb"))
        meta = BINARY.MetaGraph(graph_def=path.read_bytes())
        for key in specs:
            meta.signature_def["test"].inputs[key].name = f"{key}:0"
        meta.signature_def["test"].outputs["y"].name = y.name
        model = BINARY.SavedModel(saved_model_schema_version=1, meta_graphs=[meta])
        path.write_bytes(model.SerializeToString())
        return rt.load_saved_model(folder).signatures["test"]


def look_up():
    return signature_of(lambda ids: ops.GatherV2(TABLE, ids, 0), ids=(rt.int32, [None]))


def metric(kind, request, *labels):
    return kind.cell(request.node.name, *labels).value


def test_calls_from_many_threads_get_their_own_rows_and_errors(request):
    def call(n):
        ids = [n % 10] * (n % 4) + [10] * (n % 17 == 0)
        try:
            return np.array_equal(batcher(ids)["y"], TABLE[ids]) and n % 17 != 0
        except errors.InvalidArgumentError as error:
            return n % 17 == 0 and error.op_type == "GatherV2"

    batcher = rt.Batcher(look_up(), max_batch=8, name=request.node.name)
    with batcher, futures.ThreadPoolExecutor(12) as pool:
        assert all(pool.map(call, range(340)))
    assert [metric(batching._CALLS, request, end) for end in ("answered", "failed")] == [320, 20]
    rows = metric(batching._ROWS, request)
    assert rows.num < 340 and not any(count for most, count in rows.buckets.items() if most > 8)


def test_only_calls_that_agree_are_joined(request, monkeypatch):
    monkeypatch.setattr("graphrt.runtime.rows._TRIALS", 0)
    signature = signature_of(lambda x, k: x * k, x=(rt.float32, [None, None]), k=(rt.float32, []))
    with rt.Batcher(signature, 100, NEVER, name=request.node.name) as batcher:
        calls = [
            {"x": np.full((1 + n % 2, width), n, [np.float32, np.float64][n % 2]), "k": k}
            for n in range(3)
            for width in (1, 3)
            for k in (2, 5)
        ]
        calls[0] = dict(reversed(calls[0].items()))
        answers = [batcher.submit(**call) for call in calls]
    for call, answer in zip(calls, answers, strict=True):
        y = answer.result(0)["y"]
        assert np.array_equal(y, call["x"] * call["k"]) and y.base is None
    assert metric(batching._ROWS, request)[:2] == (4, 16)


def test_a_batch_starts_when_it_is_full_or_late_or_as_large_as_the_last():
    assert rt.Batcher(look_up(), 2, NEVER)([1, 2, 3])["y"].shape == (3, 2)
    batcher = rt.Batcher(look_up(), 32, 0.01)
    assert batcher([1])["y"].tolist() == [[2, 3]]
    batcher._max_wait = NEVER
    assert batcher.submit([2]).result(30)["y"].tolist() == [[4, 5]]


def test_a_full_queue_refuses_and_cancelling_makes_room(request):
    with rt.Batcher(look_up(), 32, NEVER, 2, name=request.node.name) as batcher:
        first, second = batcher.submit([1]), batcher.submit([2])
        with pytest.raises(errors.ResourceExhaustedError, match="max_queue"):
            batcher([3])
        assert first.cancel() and futures.wait([first], 0).done
        third = batcher.submit([3])
    assert [call.result(0)["y"][0, 0] for call in (second, third)] == [4, 6]
    assert [metric(batching._CALLS, request, end) for end in ("refused", "cancelled")] == [1, 1]
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        batcher([1])


def test_the_caller_who_completes_a_batch_runs_it_and_may_close_the_batcher():
    def note(_):
        runners.append(threading.current_thread())
        batcher.close()

    runners, batcher = [], rt.Batcher(look_up(), 2, NEVER)
    batcher.submit([1]).add_done_callback(note)
    caller = threading.Thread(target=batcher, args=[[2]], daemon=True)
    caller.start()
    caller.join(30)
    assert runners == [caller] and not caller.is_alive()


def test_a_caller_who_is_interrupted_in_a_batch_strands_no_other(monkeypatch):
    def interrupt(*_):
        signal.signal(signal.SIGUSR1, lambda *_: None)
        raise KeyboardInterrupt

    def run_once_interrupted(requests):
        send = functools.partial(signal.pthread_kill, threading.main_thread().ident, signal.SIGUSR1)
        assert eventually(lambda: not requests[0].is_asleep or send())
        return run(requests)

    def call_later(n):
        assert eventually(lambda: batcher._queue)
        return batcher([n])["y"][0, 0]

    batcher = rt.Batcher(look_up(), 4, NEVER)
    run, before = batcher._joiner.run, signal.signal(signal.SIGUSR1, interrupt)
    monkeypatch.setattr(batcher._joiner, "run", run_once_interrupted)
    try:
        with futures.ThreadPoolExecutor(3) as pool:
            others = pool.map(call_later, range(3))
            with pytest.raises(KeyboardInterrupt):
                batcher([9])
            assert list(others) == [0, 2, 4]
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_inputs_of_a_known_form_are_still_told_apart():
    signature = signature_of(lambda x, k: x * k, x=(rt.float32, [None]), k=(rt.float32, None))
    with rt.Batcher(signature, 4, NEVER) as batcher:
        calls = [batcher.submit(k=np.array(k, np.float32), x=TABLE[1, 1:]) for k in range(4)]
        calls += [batcher.submit(k=TABLE[k, :1], x=TABLE[1, 1:]) for k in range(4)]
    assert [call.result(0)["y"][0] for call in calls] == [0, 3, 6, 9, 0, 6, 12, 18]


def test_awaiting_leaves_the_loop_free():
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(batcher.call_async([1]), 0.01)
        calls = [batcher.call_async(ids=[n]) for n in (3, 77, 4)]
        return await asyncio.gather(*calls, return_exceptions=True)

    with rt.Batcher(look_up(), 3, NEVER) as batcher:
        first, bad, last = asyncio.run(main())
    assert (first["y"].tolist(), last["y"].tolist()) == ([[6, 7]], [[8, 9]])
    assert isinstance(bad, errors.InvalidArgumentError)


def test_an_input_that_never_ends_times_out_alone():
    def count_down(n):
        return rt.while_loop(lambda n: ops.Min(n, 0) < 0, lambda n: [n * 1], [n])[0]

    signature = signature_of(count_down, n=(rt.int32, [None]))
    signature(n=[1])
    with rt.Batcher(signature, 2, NEVER, timeout=0.2) as batcher:
        endless, good = batcher.submit([-1]), batcher.submit([1])
    assert isinstance(endless.exception(0), errors.DeadlineExceededError)
    assert good.result(0)["y"].tolist() == [1]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": [1], "b": [1, 2]}, "numbers of rows"),
        ({"a": [1], "c": [1]}, "no input 'c'"),
        ({"a": [1]}, "needs the input 'b'"),
        ({}, "needs the input"),
        ({"a": [1], "b": ["one"]}, "'b"),
        ({"a": np.int32([[1]]), "b": [1]}, "shape"),
    ],
)
def test_wrong_inputs_are_explained(inputs, message):
    signature = signature_of(lambda a, b: a + b, a=(rt.int32, [None]), b=(rt.int32, [None]))
    with pytest.raises(errors.InvalidArgumentError, match=message):
        rt.Batcher(signature, max_wait=0)(**inputs)


def counting(x):
    with rt.control_dependencies([rt.Variable(0).assign_add(1)]):
        return x + 1


@pytest.mark.parametrize(
    ("function", "shape", "message"),
    [
        (lambda x: ops.Sum(x, 0), [None, 2], "output 'y' has the shape"),
        (lambda x: ops.Sum(x, 0), [None], "output 'y' has the shape"),
        (lambda x: x + 1, [1, 2], "no input has a first axis"),
        (counting, [None], "once a call"),
    ],
)
def test_signatures_that_cannot_be_joined_are_refused(function, shape, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        rt.Batcher(signature_of(function, x=(rt.float32, shape)))


def test_an_output_with_other_rows_is_refused_when_it_shows():
    signature = signature_of(lambda x: ops.Tile(x, [2]), x=(rt.float32, [None]))
    with rt.Batcher(signature, 2, NEVER) as batcher:
        calls = [batcher.submit([n]) for n in range(2)]
    assert all("cannot be joined" in str(call.exception(0)) for call in calls)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - ops.Mean(x, 0),
        lambda x: ops.MatMul(x, x, transpose_b=True),
        lambda x: ops.Cast(ops.Cumsum(x, 0), rt.int32),
    ],
)
def test_rows_that_depend_on_each_other_run_alone(function, caplog):
    signature = signature_of(function, x=(rt.float32, [None, 2]))
    with rt.Batcher(signature, 2, NEVER) as batcher:
        calls = [batcher.submit([row]) for row in [*TABLE, *TABLE]]
    for row, call in zip([*TABLE, *TABLE], calls, strict=True):
        assert np.array_equal(call.result(0)["y"], signature([row])["y"])
    assert caplog.text.count("one by one") == 1


def test_random_results_are_still_joined(caplog):
    signature = signature_of(
        lambda x: x + ops.RandomUniform(ops.Shape(x), dtype=rt.float32), x=(rt.float32, [None])
    )
    with rt.Batcher(signature, 4, NEVER) as batcher:
        calls = [batcher.submit([0]) for _ in range(4)]
    assert all(0 <= call.result(0)["y"][0] < 1 for call in calls) and not caplog.text


@pytest.mark.parametrize(
    "options", [{"max_batch": 0}, {"max_queue": 1.5}, {"max_wait": np.nan}, {"timeout": -1}]
)
def test_wrong_options(options):
    with pytest.raises(errors.InvalidArgumentError, match=next(iter(options))):
        rt.Batcher(look_up(), **options)


def test_an_idle_batcher_has_no_thread_and_can_be_dropped(monkeypatch):
    monkeypatch.setattr(batching, "_IDLE_SECONDS", 0.001)
    before, batcher = set(threading.enumerate()), rt.Batcher(look_up(), max_wait=0)
    for n in range(3):
        assert batcher([n])["y"][0, 0] == 2 * n
        assert eventually(lambda: set(threading.enumerate()) <= before)
    with pytest.raises(errors.UnimplementedError):
        pickle.dumps(batcher)
    reference, batcher = weakref.ref(batcher), None
    gc.collect()
    assert reference() is None


def test_a_compiled_signature(tmp_path):
    dump.main([str(MODEL), "-o", str(tmp_path / "model.grt")])
    with rt.Batcher(rt.load_compiled(tmp_path / "model.grt").signatures["look_up"]) as batcher:
        assert batcher(["bee", "ant"])["ids"].tolist() == [1, 0]


@on_linux
def test_forks_and_exit_with_calls_waiting():
    run_script("""
        signature = rt.load_saved_model("tests/data/tensorflow/module").signatures["look_up"]
        batcher = rt.Batcher(signature, 2, 1000)
        waiting = batcher.submit(["bee"])

        def in_child():
            try:
                waiting.result()
            except rt.errors.AbortedError:
                return batcher(["ant", "bee"])["ids"].tolist() == [0, 1]

        assert works_in_child(in_child)
        assert batcher(["ant"])["ids"] == 0 and waiting.result()["ids"] == 1
        batcher.submit(["cat"])
    """)


def test_the_example_serves_calls_and_metrics():
    pytest.importorskip("uvicorn")
    command = [sys.executable, "examples/server.py", MODEL, "--signature=look_up", "--port=0"]
    (key,) = rt.load_saved_model(MODEL).signatures["look_up"].inputs

    def ask(path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST" if body else "GET", path, body)
        with connection.getresponse() as response:
            answer = response.status, response.read().decode()
        connection.close()
        return answer

    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])
            bodies = [json.dumps({key: [word]}) for word in ["ant", "bee", "cat"] * 4]
            with futures.ThreadPoolExecutor(6) as pool:
                answers = list(pool.map(lambda body: ask("/predict", body), bodies))
            assert [json.loads(text)["ids"] for _, text in answers] == [[0], [1], [-1]] * 4
            assert [ask("/predict", body)[0] for body in ("[", '{"other": [1]}')] == [400, 400]
            assert ask("/other")[0] == 404
            assert 'calls_total{batcher="look_up",outcome="answered"} 12' in ask("/metrics")[1]
        finally:
            server.terminate()
