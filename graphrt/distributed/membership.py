"""Which of a cluster's workers is which task, and the way to reach each."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from graphrt.distributed import coordination
from graphrt.distributed.peers import TICK, Deadline, Peer
from graphrt.distributed.services import start_service
from graphrt.distributed.tasks import Jobs, Task, Workers, read_jobs
from graphrt.errors import FailedPreconditionError, NotFoundError, UnavailableError
from graphrt.ir.devices import DeviceSpec, parse_device


class Membership:
    """The part of a `Cluster` that its Sessions, devices and predictions stand on."""

    def __init__(
        self, workers: Workers, jobs: Jobs | None, timeout: float, owned: contextlib.ExitStack
    ) -> None:
        """What it starts is added to `owned`."""
        self.client = client = workers.client
        self.timeout = timeout
        self._workers = workers
        self._tasks: dict[str, Task] = {}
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
