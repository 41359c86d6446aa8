import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.distributed.addresses import check_address
from tests.distributed.helpers import TASKS


@pytest.mark.parametrize(
    "address",
    [
        "tcp://192.0.2.1:8786",
        "192.0.2.1:8786",
        "tcp://0.0.0.0:8786",
        "tcp://:8786",
        "tcp://[2001:db8::1]:8786",
        "tcp://127.0.0.1.example.invalid:8786",
        "tcp://127.0.0.1:1@example.invalid:8786",
        "ws://example.invalid:8786",
    ],
)
def test_an_address_beyond_loopback_needs_tls_or_trust(address):
    for unclear in (False, "no", 1):
        with pytest.raises(errors.PermissionDeniedError, match="trusted_network=True"):
            check_address(address, trusted_network=unclear)
    check_address(address, trusted_network=True)


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:1", "localhost:1", "tcp://[::1]:1", "tls://example.invalid:1"]
)
def test_loopback_and_tls_are_accepted(address):
    assert check_address(address, trusted_network=False) is None


def test_connect_checks_the_scheduler_and_every_worker_first(monkeypatch):
    def mock_client(scheduler, worker):
        info = {"workers": {worker: {"name": "a", "nthreads": 1}}}
        return SimpleNamespace(
            scheduler=SimpleNamespace(address=scheduler, identity=None), sync=lambda *_, **__: info
        )

    monkeypatch.setattr("graphrt.distributed.starting.Client", lambda *_, **__: pytest.fail())
    near, far = "tcp://127.0.0.1:1", "tcp://192.0.2.1:1"
    for target in (far, mock_client(far, near), mock_client(near, far)):
        with pytest.raises(errors.PermissionDeniedError, match=far):
            rt.distributed.connect(target)


def test_a_local_cluster_listens_on_loopback_only(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert "MALLOC_TRIM_THRESHOLD_" not in os.environ


@pytest.mark.parametrize("workers", [0, -1, 1.5, {}, {"a b": 1}, {"worker": ["name"]}])
def test_bad_definitions_start_nothing(workers):
    with pytest.raises(errors.InvalidArgumentError):
        rt.distributed.local_cluster(workers)


def test_a_definition_maps_workers_and_can_be_updated(cluster):
    addresses = [cluster._peer(task).endpoint.address for task in TASKS]
    with rt.Graph() as graph:
        with rt.device("/job:ps"):
            variable = rt.Variable(2.0)
        with rt.device("/job:gpu_less/task:5"):
            y = variable * 3.0
    with rt.distributed.connect(cluster.client, {"ps": [addresses[2]]}) as other:
        session = rt.Session(graph, cluster=other)
        session.run(variable.initializer)
        with pytest.raises(errors.NotFoundError, match=r"cluster\.update"):
            session.run(y)
        other.update({"ps": 1, "gpu_less": {5: 0}})
        assert other.jobs == {"ps": {0: 2}, "gpu_less": {5: 0}}
        assert session.run(y) == 6
        for jobs, task in (({"ps": [1, "absent"]}, "task:1"), ({"ps": 4}, "task:3")):
            with pytest.raises(errors.UnavailableError, match=f"/job:ps/{task}.* not up"):
                other.update(jobs, timeout=0.1)
        assert session.run(y) == 6
        other.update({"ps": [1], "gpu_less": {5: 0}})
        with pytest.raises(errors.FailedPreconditionError, match="has lost"):
            session.run(y)
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        session.run(y)
    assert all(map(cluster.is_alive, TASKS))


def test_connect_by_address_borrows_the_device_names(cluster):
    address = cluster.client.scheduler.address
    with rt.distributed.connect(address) as other, rt.device(TASKS[1]):
        assert other.tasks == TASKS
        theirs = ops.Neg(1.0)
        assert other.statistics(TASKS[1])["tensors_held"] == 1
    with pytest.raises(errors.UnavailableError, match="closed"):
        theirs.numpy()
    assert any("task:2" in device.name for device in rt.list_devices())
    with rt.device(TASKS[1]):
        assert float(ops.Neg(1.0)) == -1


def test_example():
    example = Path(__file__).parent.parent.parent / "examples/cluster.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert "weights [ 2. -3.]" in done.stdout
    assert "1000 predictions" in done.stdout
