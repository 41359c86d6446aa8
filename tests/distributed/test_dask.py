"""What Dask does of its own accord: closing idle clusters, scaling down, pooling, and TLS."""

import contextlib
import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, Security

import graphrt as rt
from graphrt import errors, ops
from tests.distributed.helpers import TASKS, endless_loop, eventually, on


@contextlib.contextmanager
def dask_cluster(workers, **options):
    settings = {"distributed.nanny.pre-spawn-environ": {}}
    with dask.config.set(settings):
        processes = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            **{"protocol": "tcp://", **options},
        )
    with processes:
        yield processes


@pytest.fixture(scope="module")
def processes():
    """Two workers behind TLS, with a certificate that is made for them."""
    with dask_cluster(2, protocol="tls://", security=Security.temporary()) as started:
        yield started


@pytest.fixture
def secure(processes):
    address, security = processes.scheduler_address, processes.security
    with rt.distributed.connect(address, security=security, timeout=60) as cluster:
        yield cluster


def test_tls_carries_sessions_and_transfers(secure, tmp_path):
    assert all(secure._peer(task).endpoint.address.startswith("tls://") for task in secure.tasks)
    values = np.arange(3_000_000, dtype=np.float32)
    with rt.Graph() as graph:
        with on(0):
            weights = rt.Variable(1.0)
            x = rt.placeholder(rt.float32, values.shape)
            first = x * weights
        with on(1):
            second = first + 1
        sums = rt.distributed.all_reduce([first, second])
    session = rt.Session(graph, cluster=secure)
    session.run(weights.initializer)
    session.restore(session.save(tmp_path / "model"))
    for result in session.run(sums, {x: values}):
        np.testing.assert_array_equal(result, 2 * values + 1)
    assert secure.statistics(TASKS[1])["tensors_received"]


def test_tls_carries_eager_ops_and_predictions(secure):
    with on(0):
        x = rt.constant([1.0, 2.0])
    with on(1):
        assert (x * x).numpy().tolist() == [1, 4]
    with rt.Graph() as graph:
        ops.Neg(rt.placeholder(rt.float32, [None]))
    assert [y.tolist() for y in secure.predict(graph, [[1], [2]])] == [[-1], [-2]]
    assert secure.predict(graph, da.ones(4, chunks=2, dtype="f4")).compute().tolist() == [-1] * 4


def test_tls_carries_coordination(secure):
    def meet(coordinator, task):
        coordinator.insert_key_value(f"met/{task[-1]}", task)
        coordinator.barrier("all", task, timeout=60)
        return len(coordinator.get_key_value_dir("met"))

    remote = secure.client.submit(meet, secure.coordinator, TASKS[1])
    assert meet(secure.coordinator, TASKS[0]) == remote.result() == 2
    assert secure.coordinator.is_alive(TASKS[1])


def test_tls_needs_the_clusters_certificates(processes):
    address = processes.scheduler_address
    with pytest.raises(errors.PermissionDeniedError, match="certificate"):
        rt.distributed.connect(address, security=Security.temporary(), timeout=10)
    with pytest.raises(errors.InvalidArgumentError, match="security="):
        rt.distributed.connect(address, timeout=10)
    with pytest.raises(errors.InvalidArgumentError, match="tls://"):
        rt.distributed.connect(address.replace("tls", "tcp"), security=processes.security)


def spare(cluster):
    """The indexes of the tasks that adaptive scaling would retire."""
    client = cluster.client
    return sorted(client.sync(client.scheduler.workers_to_close, target=0, attribute="name"))


def idle_since(cluster):
    return cluster.client.sync(cluster.client.scheduler.check_idle)


def settle(cluster):
    """Wait until no worker counts as busy, after which Dask's idle time runs on."""

    def stays_idle():
        before = idle_since(cluster)
        time.sleep(0.6)
        return before is not None and before == idle_since(cluster)

    eventually(stays_idle)


def session_with(make_state, cluster):
    with rt.Graph() as graph, on(1):
        target = make_state()
    session = rt.Session(graph, cluster=cluster)
    session.run(target)
    return session


def filled_table():
    return ops.LookupTableInsertV2(ops.MutableHashTableV2(rt.int32, rt.int32), [1], [2])


def eager(make):
    with on(1):
        return make([1.0])


@pytest.mark.parametrize(
    "make",
    [
        lambda cluster: session_with(lambda: rt.Variable(1.0).initializer, cluster),
        lambda cluster: session_with(filled_table, cluster),
        lambda _: eager(ops.Neg),
        lambda _: eager(rt.Variable),
    ],
    ids=["variable", "table", "eager tensor", "eager variable"],
)
def test_a_worker_is_spare_only_without_state(secure, make):
    eventually(lambda: spare(secure) == [0, 1])
    state = make(secure)
    assert spare(secure) == [0]
    settle(secure)
    assert spare(secure) == [0]
    assert secure.client.sync(secure.client.scheduler.adaptive_target) == 1
    if isinstance(state, rt.Session):
        state.close()
    del state
    eventually(lambda: spare(secure) == [0, 1])


def test_closing_gives_the_workers_back(processes):
    with Client(processes, set_as_default=False) as client:
        with rt.distributed.connect(client) as cluster:
            _kept = eager(ops.Neg)
        eventually(lambda: spare(cluster) == [0, 1])


def test_many_transfers_share_few_connections(secure):
    with rt.Graph() as graph:
        with on(0):
            x = rt.placeholder(rt.int32, [])
            terms = [x + n for n in range(600)]
        with on(1):
            total = ops.AddN(terms)
    assert rt.Session(graph, cluster=secure).run(total, {x: 0}) == sum(range(600))
    assert max(secure.client.run(lambda dask_worker: dask_worker.rpc.open).values()) < 100


def test_a_cluster_is_idle_only_between_calls(secure):
    def assert_goes_busy(call):
        settle(secure)
        with ThreadPoolExecutor(1) as thread:
            running, seen = thread.submit(call), set()
            while not running.done():
                seen.add(idle_since(secure))
                time.sleep(0.05)
        assert isinstance(running.exception(), errors.DeadlineExceededError)
        assert len(seen - {None}) > 2  # the idle time began anew again and again

    with rt.Graph() as graph, on(0):
        never = endless_loop()
    session = rt.Session(graph, cluster=secure)
    assert_goes_busy(lambda: session.run(never, timeout=2))
    assert_goes_busy(lambda: secure.coordinator.get_key_value("absent", timeout=2))
    settle(secure)
    assert spare(secure) == [0, 1]


def test_more_calls_wait_than_dasks_pool_has_connections(processes):
    with (
        Client(processes, set_as_default=False, connection_limit=4) as client,
        rt.distributed.connect(client) as cluster,
        ThreadPoolExecutor(30) as threads,
    ):
        waits = [threads.submit(cluster.coordinator.get_key_value, "key", 60) for _ in range(30)]
        eventually(lambda: client.rpc.active >= 30)
        assert cluster.is_alive(TASKS[0]) and client.nthreads()
        cluster.coordinator.insert_key_value("key", "value")
        assert [wait.result() for wait in waits] == ["value"] * 30


def test_a_worker_whose_gil_is_held_is_waited_for(secure):
    with rt.Graph() as graph:
        with on(0):
            x = rt.placeholder(rt.float32, [])
            first = x + 1
        with on(1):
            y = first * 2
    call = rt.Session(graph, cluster=secure).make_callable(y, [x])
    call(0)
    held = secure.client.submit(lambda: ctypes.PyDLL(None).sleep(5), workers=[1], pure=False)
    while not held.done():
        assert call(1) == 4 and secure.is_alive(TASKS[1])
    assert held.result() == 0


def test_a_counted_task_moves_on_from_a_retired_worker(processes, secure):
    with rt.distributed.connect(secure.client, {"worker": 1}) as cluster:
        assert cluster.jobs == {"worker": {0: 0}}
        secure.client.retire_workers(names=[0], close_workers=True)  # so this test comes last
        cluster.update({"worker": 1})
        assert cluster.jobs == {"worker": {0: 1}} and cluster.is_alive(TASKS[0])
