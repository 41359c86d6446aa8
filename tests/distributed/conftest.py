import contextlib
import os
import signal
import time

import pytest

pytest.importorskip("distributed")

import graphrt as rt


class SharedCluster(contextlib.ExitStack):
    cluster = None

    def whole(self):
        """Dask may give up on a worker that is killed again while it restarts."""
        if self.cluster is not None:
            with contextlib.suppress(rt.errors.UnavailableError):
                self.cluster.update()
                return self.cluster
        self.close()
        self.cluster = self.enter_context(
            rt.distributed.local_cluster(workers=3, threads=1, timeout=60)
        )
        return self.cluster


@pytest.fixture(scope="package")
def shared_cluster():
    with SharedCluster() as shared:
        yield shared


@pytest.fixture
def cluster(shared_cluster):
    """Three tasks of the job "worker". Those that a test kills are restarted for the next."""
    return shared_cluster.whole()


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
