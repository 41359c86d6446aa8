"""The server definition: which Dask worker each task is, and a peer for as long as it lives."""

from __future__ import annotations

import concurrent.futures
import numbers
import re
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from graphrt.distributed import worker
from graphrt.distributed.addresses import check_address
from graphrt.distributed.peers import (
    Deadline,
    Endpoint,
    Future,
    Peer,
    new_key,
    results_of,
    unavailable,
)
from graphrt.distributed.services import start_service
from graphrt.errors import InvalidArgumentError, UnavailableError
from graphrt.ir.devices import DeviceSpec

# A job's workers, by Dask name or address: in order, by task index, or just how many.
Jobs = Mapping[str, Sequence[Any] | Mapping[int, Any] | int]

_LEAST_SECONDS_TO_START = 3.0
_SECONDS_TO_LIST = 4.0
_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 0.5


class Workers:
    """The workers that a scheduler knows."""

    def __init__(self, client: Any, threads: int | None, trusted_network: bool) -> None:
        self.client = client
        self._threads = threads
        self._trusted_network = trusted_network

    def listed(self) -> list[dict[str, Any]]:
        """Each one's "name", "address" and "nthreads", in the order of their names."""
        scheduler = self.client.scheduler
        try:  # not by `scheduler_info`, whose cache a periodic update fills with only a few
            found = self.client.sync(
                scheduler.identity, n_workers=-1, callback_timeout=_SECONDS_TO_LIST
            )["workers"]
        except (OSError, RuntimeError, AttributeError):  # the last two from a client that gave up
            raise unavailable("the scheduler", "it does not answer") from None
        workers = [{**details, "address": address} for address, details in found.items()]
        return sorted(workers, key=lambda w: (len(str(w["name"])), str(w["name"])))

    def find(self, wanted: Any) -> dict[str, Any] | None:
        for details in self.listed():
            address = details["address"]
            if str(wanted) in (str(details["name"]), address, address.partition("://")[2]):
                return details
        return None

    def serve(self, task: str, details: Mapping[str, Any], store: Endpoint, seconds: float) -> Peer:
        address, threads = details["address"], self._threads or details["nthreads"]
        check_address(address, trusted_network=self._trusted_network)
        return start_service(
            self.client,
            task,
            address,
            lambda endpoint: self.client.run(
                worker.install, endpoint, store, threads, workers=[address]
            ),
            seconds,
            details.get("nanny"),
        )


class Task:
    """If its worker is restarted under the same name, the task goes on there, with no state."""

    def __init__(self, spec: DeviceSpec, wanted: Any, workers: Workers, store: Endpoint) -> None:
        self.spec = spec
        self.name = f"/job:{spec.job}/task:{spec.task}"
        self.worker_name = wanted
        self.current: Peer | None = None
        self._workers, self._store = workers, store
        self._lock = threading.Lock()

    def peer(self) -> Peer:
        """The living service, if there is one now."""
        peer = self.current
        return peer if peer is not None and not peer.is_lost else self.wait_for_peer(Deadline(0))

    def wait_for_peer(self, deadline: Deadline) -> Peer:
        while True:
            try:
                return self._attach(deadline.seconds_left)
            except UnavailableError:
                if deadline.has_passed:
                    raise
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        if self.current is not None:
            self.current.close()

    def _attach(self, seconds: float | None) -> Peer:
        with self._lock:
            if self.current is not None and not self.current.is_lost:
                return self.current
            found = self._workers.find(self.worker_name)
            # The scheduler may still list the one that was lost, and trying that takes time.
            is_stale = found and self.current and found["address"] == self.current.endpoint.address
            if found is None or (is_stale and seconds == 0):
                raise unavailable(self.name, f"its worker {self.worker_name!r} is not up")
            seconds = _LEAST_SECONDS_TO_START if is_stale else seconds
            limit = 1e9 if seconds is None else max(seconds, _LEAST_SECONDS_TO_START)
            self.current = self._workers.serve(self.name, found, self._store, limit)
            self.worker_name = found["name"]
            return self.current


def read_jobs(jobs: Jobs) -> dict[DeviceSpec, Any]:
    """The worker of each task, or None where any will do."""
    if not isinstance(jobs, Mapping):
        raise _bad_jobs(f"jobs is {jobs!r}")
    wanted = {}
    for job, members in jobs.items():
        if (
            not isinstance(job, str)
            or job == "localhost"
            or not re.fullmatch(r"(?a)[A-Za-z]\w*", job)
        ):
            raise _bad_jobs(f"{job!r} cannot name a job")
        if isinstance(members, numbers.Integral):
            members = [None] * int(members)
        if isinstance(members, list | tuple | range):
            members = dict(enumerate(members))
        if not isinstance(members, Mapping) or not members:
            raise _bad_jobs(f"job {job!r} has no list of workers")
        if not all(isinstance(index, int) and index >= 0 for index in members):
            raise _bad_jobs(f"the task indexes of job {job!r} are {list(members)}")
        wanted.update({DeviceSpec(job, 0, index): members[index] for index in sorted(members)})
    if not wanted:
        raise _bad_jobs("there is no job")
    return wanted


def _bad_jobs(cause: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{cause}.", 'give names or addresses of workers, or counts: {"ps": ["a"], "worker": 2}.'
    )


def run_step(
    calls: Mapping[Peer, tuple[Any, ...]], deadline: Deadline, unfinished: set[Future] | None = None
) -> dict[str, Any]:
    """Make one call on each task, as one step. If one fails, or the caller stops, all are aborted.

    Calls that take long to notice are added to `unfinished` until they have.
    """
    step = new_key()
    endpoints = {peer.endpoint.name: peer.endpoint for peer in calls}
    futures: dict[str, Future] = {}
    try:
        for peer, call in calls.items():
            futures[peer.endpoint.name] = peer.start("step", step, deadline, endpoints, *call)
        return results_of(futures, deadline)
    except BaseException:
        for peer in calls:
            peer.start("abort", step)
        if unfinished is not None:
            for future in futures.values():
                unfinished.add(future)
                future.add_done_callback(unfinished.discard)
        concurrent.futures.wait(futures.values(), 0.1 if deadline.has_passed else _SECONDS_TO_STOP)
        raise
