import os
import signal
import time

import pytest

pytest.importorskip("distributed")

import graphrt as rt


@pytest.fixture(scope="package")
def shared_cluster():
    with rt.distributed.local_cluster(workers=3, threads=1, timeout=60) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Three tasks of the job "worker". Those that a test kills are restarted for the next."""
    shared_cluster.update()
    return shared_cluster


@pytest.fixture
def worker_processes(cluster):
    return WorkerProcesses(cluster)


class WorkerProcesses:
    def __init__(self, cluster):
        self._nannies = cluster.client.cluster.workers
        self._names = cluster.jobs["worker"]

    def signal(self, index, number):
        os.kill(self._nannies[self._names[index]].pid, number)

    def kill(self, index):
        self.signal(index, signal.SIGKILL)
        return time.monotonic()
