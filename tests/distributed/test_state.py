"""On a cluster too, a save holds all state, a restore sets all or none, and edits are seen."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.distributed.peers import Peer, unavailable
from tests.distributed.helpers import TASKS, count, endless_loop, eventually, on
from tests.runtime.test_whole_state import (
    COUNTERS,
    KEY,
    TYPES,
    add_saver,
    checkpoint_of,
    counted,
    counted_in_call,
    pair_and_table,
)


@pytest.mark.parametrize("has_saver", [True, False])
@pytest.mark.parametrize("kind", COUNTERS)
def test_every_table_is_saved_and_restored(cluster, tmp_path, kind, has_saver):
    with rt.Graph() as graph:
        v = rt.Variable(1.0)
        if has_saver:
            add_saver(v)
        with on(1):
            total = COUNTERS[kind](graph)
    first, second = (rt.Session(graph, cluster=cluster) for _ in range(2))
    first.run([v.initializer, total])
    assert first.run(total) == 2
    second.restore(prefix := first.save(tmp_path / "first"))
    local = rt.Session(graph)
    local.restore(second.save(tmp_path / "second"))  # before any run has used the table
    assert second.run(total) == local.run(total) == first.run(total) == 3
    first.restore(prefix)
    assert first.run(total) == 3


def test_a_table_that_was_filled_from_a_feed_is_replaced(cluster, tmp_path):
    with rt.Graph() as graph, on(2):
        table, values = ops.HashTableV2(**TYPES), rt.placeholder(rt.int64, [1])
        fill = ops.InitializeTableV2(table, KEY, values)
        found = ops.LookupTableFindV2(table, KEY, np.int64(0))
    first, second = (rt.Session(graph, cluster=cluster) for _ in range(2))
    first.run(fill, {values: [5]})
    second.run(fill, {values: [6]})
    second.restore(first.save(tmp_path / "model"))
    assert second.run(found) == 5


def test_freezing_takes_the_state_from_the_tasks(cluster):
    with rt.Graph() as graph, on(1):
        table, scale = ops.MutableHashTableV2(**TYPES), rt.Variable(np.int64(2))
        y = ops.LookupTableFindV2(table, KEY, np.int64(0)) * scale
        fill = [scale.initializer, ops.LookupTableInsertV2(table, KEY, KEY)]
    session = rt.Session(graph, cluster=cluster)
    session.run(fill)
    assert rt.Session(rt.freeze(session, y)).run(y.name) == 14


@pytest.fixture
def spread(cluster):
    return pair_and_table(False, on, cluster=cluster)


def test_a_restore_sets_all_or_what_is_asked_for(spread, tmp_path):
    session, state = spread
    with pytest.raises(errors.InvalidArgumentError):
        session.restore(checkpoint_of(tmp_path / "bad", 5, b=np.ones(2, np.float32)))
    with pytest.raises(errors.NotFoundError):
        session.restore(partial := checkpoint_of(tmp_path / "partial", 5, a=None))
    assert session.run(state) == [0, 0, 0]
    assert session.restore(partial, allow_partial=True) == ["a"]
    assert session.run(state) == [0, 5, 5]


@pytest.mark.parametrize("phase", ["stage", "commit"])
def test_a_task_that_fails_in_a_restore_leaves_no_mixture(spread, tmp_path, monkeypatch, phase):
    (session, state), start = spread, Peer.start
    prefix = checkpoint_of(tmp_path / "model", 5)

    def fail_on_last_task(peer, method, *arguments):
        if (peer.endpoint.name, method) == (TASKS[2], phase):
            raise unavailable(TASKS[2], "its connection has closed")
        return start(peer, method, *arguments)

    with monkeypatch.context() as patch, pytest.raises(errors.UnavailableError):
        patch.setattr(Peer, "start", fail_on_last_task)
        session.restore(prefix)
    if phase == "stage":
        assert session.run(state) == [0, 0, 0]
    else:
        for use in (lambda: session.run(state[0]), lambda: session.save(tmp_path / "mixed")):
            with pytest.raises(errors.FailedPreconditionError, match="cut short"):
                use()
    session.restore(prefix)
    assert session.run(state) == [5, 5, 5]


def test_runs_and_saves_see_a_restore_whole(spread, tmp_path):
    session, state = spread
    prefixes = [checkpoint_of(tmp_path / f"model-{number}", number) for number in (1, 2)]
    session.restore(prefixes[0])
    is_over = threading.Event()

    def saved():
        reader = rt.CheckpointReader(session.save(tmp_path / "copy"))
        return [reader.get_tensor(key).item() for key in ("a", "b", "table-values")]

    def seen_by(look):
        seen = {tuple(look())}
        while not is_over.is_set():
            seen.add(tuple(look()))
        return seen

    with ThreadPoolExecutor(3) as pool:
        looks = [pool.submit(seen_by, f) for f in (saved, *[lambda: session.run(state)] * 2)]
        try:
            for turn in range(30):
                session.restore(prefixes[turn % 2])
        finally:
            is_over.set()
    assert set().union(*(look.result() for look in looks)) <= {(1, 1, 1), (2, 2, 2)}


def test_a_restore_gives_up_on_a_run_that_goes_on(cluster, spread, tmp_path):
    session, state = spread
    with session.graph, on(0):
        never = [state[0], endless_loop()]
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(session.run, never, timeout=3)
        eventually(lambda: count(cluster, 0, "runs_in_progress") or run.done())
        with pytest.raises(errors.DeadlineExceededError, match="nothing was restored"):
            session.restore(checkpoint_of(tmp_path / "model", 5), timeout=0.05)
    assert session.run(state) == [0, 0, 0]


def test_state_is_not_silently_made_anew_on_another_task(cluster, tmp_path):
    with rt.Graph() as graph, on(0):
        total = counted(table := ops.MutableHashTableV2(**TYPES, name="table"))
    session = rt.Session(graph, cluster=cluster)
    assert session.run(total) == 1
    table.op.device = TASKS[1]
    with pytest.raises(errors.FailedPreconditionError, match=r"'table' on .*task:1, but"):
        session.run(total)
    for expected in (2, 3):
        session.restore(session.save(tmp_path / "model"))
        assert session.run(total) == expected


def test_a_save_is_refused_if_two_tasks_have_the_same_table(cluster, tmp_path):
    with rt.Graph() as graph:
        counted_in_call(graph)
        calls = []
        for index in (0, 1):
            with on(index):
                calls += ops.StatefulPartitionedCall([], [rt.int64], graph.functions["count"])
    session = rt.Session(graph, cluster=cluster)
    session.run(calls)
    with pytest.raises(errors.FailedPreconditionError, match="each have their own"):
        session.save(tmp_path / "model")


def test_edits_to_planned_nodes_are_seen(cluster):
    with rt.Graph() as graph:
        with on(0):
            v = rt.Variable(2.0)
            x = rt.placeholder(rt.float32, [])
            first = x * v
        with on(1):
            y, ten = ops.AddV2(first, 1.0), rt.constant(10.0)
    session = rt.Session(graph, cluster=cluster)
    session.run(v.initializer)
    call = session.make_callable(y, [x])
    assert call(3) == session.run(y, {x: 3}) == 7
    y.op.set_input(1, ten)
    assert call(3) == session.run(y, {x: 3}) == 16
    graph.remove(y.op)
    with pytest.raises(errors.FailedPreconditionError, match="removed"):
        call(3)
