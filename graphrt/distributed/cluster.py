"""A Dask cluster whose workers have device names."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from graphrt.distributed import coordination
from graphrt.distributed.devices import RemoteDevice
from graphrt.distributed.inference import Inference
from graphrt.distributed.peers import TICK, Deadline, Peer
from graphrt.distributed.services import start_service
from graphrt.distributed.sessions import ClusterSession
from graphrt.distributed.tasks import Jobs, Task, Workers, read_jobs
from graphrt.eager.context import context
from graphrt.errors import FailedPreconditionError, NotFoundError, UnavailableError
from graphrt.ir.devices import DeviceSpec, parse_device
from graphrt.ir.graph import Graph

_open_clusters: list[Cluster] = []


class Cluster:
    """What `local_cluster` and `connect` return. `client` is the Dask client."""

    def __init__(
        self, workers: Workers, jobs: Jobs | None, timeout: float, owned: contextlib.ExitStack
    ) -> None:
        """Once it is up, it takes over `owned`, which closes what was started for it alone."""
        self.client = client = workers.client
        self.timeout = timeout
        self._workers = workers
        self._tasks: dict[str, Task] = {}
        self._devices: list[RemoteDevice] = []
        self._updating = threading.Lock()
        self._is_closed = False
        self._store = start_service(
            client,
            "the scheduler",
            client.scheduler.address,
            lambda endpoint: client.run_on_scheduler(coordination.install, endpoint),
            max(timeout, 10.0),
        )
        owned.callback(self._store.close)
        self.coordinator = coordination.Coordinator(self._store.endpoint, client)
        self.update({"worker": len(workers.listed()) or 1} if jobs is None else jobs)
        self._owned = owned.pop_all()
        context.device_factories.insert(0, self._make_device)  # the newest cluster has a name first
        _open_clusters.append(self)
        for device in context.devices:
            if isinstance(device, RemoteDevice) and self._matching_tasks([device.device_spec]):
                context.remove_device(device)
        _list_devices()

    @property
    def tasks(self) -> list[str]:
        """Their names, such as "/job:worker/task:0". Nodes that have no place go to the first."""
        return list(self._tasks)

    @property
    def jobs(self) -> dict[str, dict[int, Any]]:
        """The server definition: the Dask name of each task's worker, by job and index."""
        jobs: dict[Any, dict[Any, Any]] = {}
        for task in self._tasks.values():
            jobs.setdefault(task.spec.job, {})[task.spec.task] = task.worker_name
        return jobs

    def update(self, jobs: Jobs | None = None, timeout: float | None = None) -> None:
        """Take a new server definition, and wait until all its tasks are up, or change nothing.

        A task that keeps its worker keeps its state. Without `jobs`, wait for restarted workers.
        """
        self._check_open()
        deadline = Deadline(self.timeout if timeout is None else timeout)
        with self._updating:
            old = self._tasks
            new = old if jobs is None else self._choose_workers(read_jobs(jobs), deadline)
            try:
                with ThreadPoolExecutor(32) as threads:
                    list(threads.map(lambda task: task.wait_for_peer(deadline), new.values()))
                self._tasks = new
            finally:
                for task in {*old.values(), *new.values()} - {*self._tasks.values()}:
                    task.close()
                self._publish().result()

    def is_alive(self, task: str) -> bool:
        """Whether the task answers. It takes 4 s to be sure that a silent one does not."""
        try:
            self._peer(self._find_task(parse_device(task))).call("ping")
        except UnavailableError:
            return False
        return True

    def statistics(self, task: str) -> dict[str, int]:
        """Counts of what the task holds, has received, has planned and is running."""
        peer = self._peer(self._find_task(parse_device(task)))
        peer.free_dropped().result()
        return peer.call("statistics")

    def predict(
        self,
        model: Any,
        data: Any,
        *,
        inputs: Any = None,
        outputs: Any = None,
        job: str | None = None,
        retries: int = 3,
        progress: bool | None = None,
    ) -> Any:
        """Map `model` over a Dask array, which gives one, or over batches, which gives an iterator.

        `model` is a path, a SavedModel, a signature, a traced function, a Session or a Graph.
        There is a progress bar if standard error is a terminal, unless `progress` says otherwise.
        """
        self._find_task(DeviceSpec(job))
        tasks = self._matching_tasks([DeviceSpec(job)])
        return Inference(self, tasks, model, inputs, outputs).over(data, retries, progress)

    def close(self) -> None:
        """Free all state on the workers, and stop those that `local_cluster` started."""
        if not self._is_closed:
            self._is_closed = True
            context.device_factories.remove(self._make_device)
            for device in self._devices:
                context.remove_device(device)
            _open_clusters.remove(self)
            _list_devices()
            for task in self._tasks.values():
                task.close()
            self._owned.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Cluster {self.jobs}{' (closed)' * self._is_closed}>"

    # For the rest of graphrt

    def open_session(self, graph: Graph, options: Mapping[str, Any]) -> ClusterSession:
        self._check_open()
        return ClusterSession(self, graph, options)

    def _matching_tasks(self, specs: Iterable[DeviceSpec]) -> list[str]:
        """The tasks that fit all of `specs`, whatever device within the task those name."""
        wanted = [DeviceSpec(*spec[:3]) for spec in specs]
        return [n for n, task in self._tasks.items() if all(s.matches(task.spec) for s in wanted)]

    def _find_task(self, spec: DeviceSpec) -> str:
        self._check_open()
        if found := self._matching_tasks([spec]):
            return found[0]
        raise self._no_such_task(str(spec))

    def _peer(self, name: str, deadline: Deadline | None = None) -> Peer:
        """The task's living service. With a `deadline`, it waits for a worker to be restarted."""
        self._check_open()
        if (task := self._tasks.get(name)) is None:
            raise self._no_such_task(name)
        before = task.current
        peer = task.peer() if deadline is None else task.wait_for_peer(deadline)
        if peer is not before:
            self._publish().result()
        return peer

    def _device_of(self, task: str) -> RemoteDevice:
        """The task's first eager device."""
        found = next((device for device in self._devices if device.task == task), None)
        return found or self._new_device(task, task)

    def _no_such_task(self, name: str) -> NotFoundError:
        return NotFoundError(
            f"the cluster has no task {name}.",
            f"use one of {', '.join(self._tasks)}, or add it with cluster.update.",
        )

    def _check_open(self) -> None:
        if self._is_closed or self.client.status == "closed":
            raise FailedPreconditionError("the cluster is closed.", "start another.")

    def _publish(self) -> Any:
        tasks = {name: task.current.endpoint for name, task in self._tasks.items() if task.current}
        return self._store.start("define", tasks)

    def _choose_workers(self, wanted: dict[DeviceSpec, Any], deadline: Deadline) -> dict[str, Task]:
        present = {task.spec: task for task in self._tasks.values()}
        for spec, name in wanted.items():
            if name is None and spec in present:  # it keeps its worker, unless that has left
                name = present[spec].worker_name
            if name is not None and (found := self._workers.find(name)):
                wanted[spec] = found["name"]
        for spec in [spec for spec, name in wanted.items() if name is None]:
            wanted[spec] = self._spare_worker(spec, list(wanted.values()), deadline)
        tasks = [
            present[spec]
            if spec in present and present[spec].worker_name == name
            else Task(spec, name, self._workers, self._store.endpoint)
            for spec, name in wanted.items()
        ]
        return {task.name: task for task in tasks}

    def _spare_worker(self, spec: DeviceSpec, taken: list[Any], deadline: Deadline) -> Any:
        while not (spare := [w["name"] for w in self._workers.listed() if w["name"] not in taken]):
            if deadline.has_passed:
                raise UnavailableError(
                    f"/job:{spec.job}/task:{spec.task} is not up: no worker is left for it.",
                    "start more Dask workers, or give the job fewer tasks.",
                )
            time.sleep(TICK)
        return spare[0]

    def _make_device(self, spec: DeviceSpec) -> RemoteDevice | None:
        found = self._matching_tasks([spec]) if spec.device_type == "CPU" else []
        return self._new_device(str(spec), found[0]) if found else None

    def _new_device(self, name: str, task: str) -> RemoteDevice:
        self._devices.append(device := RemoteDevice(name, self, task))
        return device


def _list_devices() -> None:
    """Make each task's first device, under a name that may have come free."""
    for cluster in _open_clusters:
        for name in cluster.tasks:
            context.find_device(name)
