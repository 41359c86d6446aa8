import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.distributed.helpers import TASKS, count, endless_loop, eventually, on

PROMISED_SECONDS = 5


@pytest.fixture
def stuck(cluster):
    """An all-reduce in which task 0 waits for task 1, and task 1 computes for ever."""
    with rt.Graph() as graph:
        with on(0):
            ready = ops.Identity(1)
        with on(1):
            never = endless_loop()
        results = rt.distributed.all_reduce([ready, never])
    return rt.Session(graph, cluster=cluster).make_callable(results)


def running(cluster):
    return [count(cluster, index, "runs_in_progress") for index in (0, 1)]


def test_a_deadline_stops_every_task(cluster, stuck):
    for _ in range(2):  # the first may pass while the parts are planned
        with pytest.raises(errors.DeadlineExceededError):
            stuck(timeout=0.5)
    eventually(lambda: running(cluster) == [0, 0])


def test_ctrl_c_stops_every_task(cluster, stuck):
    def interrupt():
        eventually(lambda: running(cluster) == [1, 1])
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor(1) as thread, pytest.raises(KeyboardInterrupt):
        thread.submit(interrupt)
        stuck(timeout=60)
    eventually(lambda: running(cluster) == [0, 0])


def test_workers_stop_the_runs_of_a_client_that_has_gone(cluster):
    def is_busy():
        frames = sys._current_frames().values()
        return any(frame.f_code.co_name == "run_part" for frame in frames)

    with rt.Graph() as graph, on(0):
        never = endless_loop()
    with ThreadPoolExecutor(1) as thread:
        with rt.distributed.connect(cluster.client) as other:
            run = thread.submit(rt.Session(graph, cluster=other).run, never, timeout=60)
            eventually(lambda: any(cluster.client.run(is_busy).values()))
        with pytest.raises(errors.CancelledError):
            run.result()
    eventually(lambda: not any(cluster.client.run(is_busy).values()))


def test_a_silent_worker_is_reported_and_keeps_its_variables(cluster, worker_processes):
    with on(1):
        variable = rt.Variable(3.0)
    with rt.Graph() as graph, on(1):
        y = ops.Neg(1.0)
    session = rt.Session(graph, cluster=cluster)
    worker_processes.signal(1, signal.SIGSTOP)
    try:
        with pytest.raises(errors.DeadlineExceededError, match=TASKS[1]):
            session.run(y, timeout=0.1)
        with pytest.raises(errors.UnavailableError, match=TASKS[1]):
            session.run(y, timeout=PROMISED_SECONDS)
    finally:
        worker_processes.signal(1, signal.SIGCONT)
    assert (session.run(y), float(variable)) == (-1, 3)


def test_a_worker_dies_in_a_collective_and_a_checkpoint_resumes(
    cluster, worker_processes, stuck, tmp_path
):
    with rt.Graph() as graph:
        with on(0):
            kept = rt.Variable(0, name="kept")
        with on(1):
            lost = rt.Variable(0, name="lost")
        step = [kept.assign_add(1), lost.assign_add(10)]
    session, other = rt.Session(graph, cluster=cluster), rt.Session(graph, cluster=cluster)
    for each in (session, other):
        each.run([kept.initializer, lost.initializer])
        each.run(step)
    session.save(tmp_path / "model")
    assert session.run(step) == [2, 20]
    with on(1):
        eager = rt.Variable(1.0)

    with ThreadPoolExecutor(2) as threads:
        waits = [threads.submit(stuck), threads.submit(cluster.coordinator.barrier, "b", TASKS[0])]
        eventually(lambda: running(cluster) == [1, 1])
        killed_at = worker_processes.kill(1)
        for wait in waits:
            with pytest.raises(errors.UnavailableError, match=TASKS[1]):
                wait.result(killed_at + PROMISED_SECONDS - time.monotonic())
            if wait is waits[0]:
                assert [cluster.is_alive(task) for task in TASKS] == [True, False, True]
    assert session.run(kept) == 2
    assert count(cluster, 0, "runs_in_progress") == 0

    session.restore(tmp_path / "model")  # which waits for the worker to be restarted
    assert session.run(step) == [2, 20]
    assert cluster.coordinator.is_alive(TASKS[1])
    for use in (lambda: other.run(step), lambda: other.save(tmp_path / "partial")):
        with pytest.raises(errors.FailedPreconditionError, match=r"task:1 .* values of 'lost'"):
            use()
    other.run(lost.initializer)
    assert other.run(step) == [2, 10]
    with pytest.raises(errors.UnavailableError, match=r"task:1, and is lost"):
        eager.numpy()


def slow_model():
    """Doubles its input after a loop of some milliseconds."""
    with rt.Graph() as graph:
        x = rt.placeholder(rt.int32, [None])
        (iterations,) = rt.while_loop(lambda i: i < 3_000_000, lambda i: [i + 1], [ops.Min(x, 0)])
        ops.Add(x * 2, iterations - 3_000_000, name="y")
    return graph


def test_a_stream_loses_and_repeats_no_row(cluster, worker_processes):
    rows, found = np.arange(240, dtype=np.int32), []
    for result in cluster.predict(slow_model(), np.split(rows, 60), outputs="y"):
        found.append(result)
        if len(found) == 12:
            worker_processes.kill(0)
    np.testing.assert_array_equal(np.concatenate(found), rows * 2)


def test_a_dask_array_loses_and_repeats_no_row(cluster, tmp_path):
    def die_once(block):
        if block[0] == 120 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    rows = da.arange(240, dtype=np.int32, chunks=8).map_blocks(die_once, meta=np.int32([]))
    result = cluster.predict(slow_model(), rows, outputs="y")
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(result, np.arange(240) * 2)
