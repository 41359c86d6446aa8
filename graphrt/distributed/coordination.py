"""Keys and barriers. They live on the scheduler, so that they outlast any worker."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any

from distributed import get_client, get_worker

from graphrt.distributed.peers import TICK, Deadline, Endpoint, ask
from graphrt.distributed.services import Service
from graphrt.distributed.usage import Usage, Use
from graphrt.errors import (
    AlreadyExistsError,
    CancelledError,
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
)
from graphrt.ir.devices import parse_device

Value = str | bytes


class Coordinator:
    """Can be pickled, and so passed to functions that `cluster.client.submit` runs on workers."""

    def __init__(self, endpoint: Endpoint, client: Any = None) -> None:
        self._endpoint = endpoint
        self._client = client

    def insert_key_value(self, key: str, value: Value, *, allow_overwrite: bool = False) -> None:
        """Keys are paths, so "a/b" lies in the directory "a"."""
        if not isinstance(value, str | bytes):
            raise InvalidArgumentError(
                f"the value is a {type(value).__name__}.", "give a str or bytes."
            )
        self._call("insert", _normalized(key), value, allow_overwrite)

    def get_key_value(self, key: str, timeout: float | None = None) -> Value:
        """The value, once somebody has inserted it."""
        return self._call("get", _normalized(key), Deadline(timeout))

    def get_key_value_dir(self, directory: str) -> dict[str, Value]:
        """All that lies below `directory` now."""
        return self._call("get_directory", _normalized(directory))

    def delete_key_value(self, key: str) -> None:
        """Delete the key, if it is there, and all that lies below it."""
        self._call("delete", _normalized(key))

    def barrier(
        self,
        name: str,
        task: str,
        timeout: float | None = None,
        tasks: Iterable[str] | None = None,
    ) -> None:
        """Arrive as `task`, and wait for `tasks`, by default all. The name is then free again.

        If one caller's timeout passes, or a task that is awaited is lost, it fails for all.
        """
        members = None if tasks is None else frozenset(map(_task_name, tasks))
        self._call("barrier", name, _task_name(task), members, Deadline(timeout))

    def is_alive(self, task: str) -> bool:
        return self._call("is_alive", _task_name(task))

    def _call(self, method: str, *arguments: Any) -> Any:
        caller = self._client or _worker_or_client()
        if caller.status == "closed":
            raise _closed()
        # Workers may know the scheduler by another address than the client does.
        endpoint = self._endpoint._replace(address=caller.scheduler.address)
        request = ask(caller.rpc, endpoint, method, *arguments)
        return asyncio.run_coroutine_threadsafe(request, caller.loop.asyncio_loop).result()

    def __reduce__(self) -> tuple[Any, ...]:
        return Coordinator, (self._endpoint,)


def _worker_or_client() -> Any:
    try:
        return get_worker()
    except ValueError:
        return get_client()


def _closed() -> Error:
    return CancelledError("the cluster is closed.", "start another.")


def _normalized(key: Any) -> str:
    path = "/".join(filter(None, key.split("/"))) if isinstance(key, str) else ""
    if not path:
        raise InvalidArgumentError(f"{key!r} is not a key.", 'give a path such as "job/state".')
    return path


def _task_name(device: str) -> str:
    spec = parse_device(device)
    if spec.job is None or spec.task is None:
        raise InvalidArgumentError(
            f"{device!r} does not name a task.", 'write one such as "/job:worker/task:1".'
        )
    return f"/job:{spec.job}/task:{spec.task}"


class _Barrier:
    def __init__(self, members: frozenset[str]) -> None:
        self.members = members
        self.missing = set(members)
        self.error: Error | None = None
        self.watcher: asyncio.Future[None] | None = None


def install(endpoint: Endpoint, dask_scheduler: Any) -> None:
    _Store(dask_scheduler, endpoint)


class _Store(Service):
    def __init__(self, scheduler: Any, endpoint: Endpoint) -> None:
        super().__init__(scheduler, endpoint)
        self._tasks: Mapping[str, Endpoint] = {}
        self._values: dict[str, Value] = {}
        self._barriers: dict[str, _Barrier] = {}
        self._changed = asyncio.Event()
        self._is_closed = False
        self._usage = Usage(scheduler, endpoint.handler)

    def close(self) -> None:
        super().close()
        self._usage.stop()
        self._is_closed = True
        self._announce()

    def define(self, tasks: Mapping[str, Endpoint]) -> None:
        self._tasks = tasks
        self._usage.define(tasks.values())

    def report(self, task: Endpoint, use: Use) -> None:
        self._usage.report(task, use)

    @contextlib.asynccontextmanager
    async def _in_use(self, method: str) -> AsyncIterator[None]:
        self._usage.calls += 1
        try:
            yield
        finally:
            self._usage.calls -= 1
            self._usage.note_activity()

    def insert(self, key: str, value: Value, allow_overwrite: bool) -> None:
        if key in self._values and not allow_overwrite:
            raise AlreadyExistsError(
                f"the key {key!r} has a value already.", "delete it, or pass allow_overwrite=True."
            )
        self._values[key] = value
        self._announce()

    async def get(self, key: str, deadline: Deadline) -> Value:
        if not await self._wait_until(lambda: key in self._values, deadline):
            raise DeadlineExceededError(
                f"nobody inserted the key {key!r} within the timeout.", "allow it longer."
            )
        return self._values[key]

    def get_directory(self, directory: str) -> dict[str, Value]:
        return {k: v for k, v in sorted(self._values.items()) if k.startswith(f"{directory}/")}

    def delete(self, key: str) -> None:
        for doomed in (key, *self.get_directory(key)):
            self._values.pop(doomed, None)

    async def is_alive(self, task: str) -> bool:
        self._check_known([task])
        return await self._why_unavailable(task) is None

    async def barrier(
        self, name: str, task: str, members: frozenset[str] | None, deadline: Deadline
    ) -> None:
        members = frozenset(self._tasks) if members is None else members
        self._check_known([task, *members])
        barrier = self._barriers.get(name) or _Barrier(members)
        if task not in members or members != barrier.members:
            raise InvalidArgumentError(
                f"barrier {name!r} is for {sorted(barrier.members)}, "
                f"but {task} arrives with {sorted(members)}.",
                "give the same tasks in every call, the caller's own among them.",
            )
        self._barriers[name] = barrier
        barrier.watcher = barrier.watcher or asyncio.ensure_future(self._watch(name, barrier))
        barrier.missing.discard(task)
        if not barrier.missing:
            self._end(name, barrier, None)
        elif not await self._wait_until(lambda: self._barriers.get(name) is not barrier, deadline):
            cause = f"barrier {name!r} timed out waiting for {', '.join(sorted(barrier.missing))}."
            self._end(name, barrier, DeadlineExceededError(cause, "allow it longer."))
        if barrier.error is not None:
            raise barrier.error

    async def _watch(self, name: str, barrier: _Barrier) -> None:
        while self._barriers.get(name) is barrier and not self._is_closed:
            await asyncio.sleep(TICK)
            errors = await asyncio.gather(*map(self._why_unavailable, sorted(barrier.missing)))
            if error := next(filter(None, errors), None):
                self._end(name, barrier, error)

    async def _why_unavailable(self, task: str) -> Error | None:
        try:
            self._check_known([task])
            return await ask(self.server.rpc, self._tasks[task], "ping")
        except (NotFoundError, UnavailableError) as error:
            return error

    def _check_known(self, tasks: Iterable[str]) -> None:
        for task in tasks:
            if task not in self._tasks:
                raise NotFoundError(f"there is no task {task}.", f"use one of {list(self._tasks)}.")

    def _end(self, name: str, barrier: _Barrier, error: Error | None) -> None:
        if self._barriers.get(name) is barrier:
            del self._barriers[name]
            barrier.error = error
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _wait_until(self, is_ready: Callable[[], bool], deadline: Deadline) -> bool:
        while not is_ready() and not deadline.has_passed:
            if self._is_closed:
                raise _closed()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(deadline.seconds_left):
                    await self._changed.wait()
        return is_ready()
