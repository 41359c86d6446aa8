"""Tells Dask which workers we are using, since it counts only its own tasks and their results."""

from __future__ import annotations

import asyncio
import contextlib
import enum
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from distributed.diagnostics.plugin import SchedulerPlugin
from tornado.ioloop import PeriodicCallback

from graphrt.distributed.peers import TICK, Endpoint, ask
from graphrt.errors import Error

_MOST_SECONDS_TO_CLAIM = 1.0  # runs go on without a scheduler that is slow


class Use(enum.IntEnum):
    SPARE = 0
    HOLDING = 1  # it has state, so scaling down must pass it over
    BUSY = 2  # it is being called, so the cluster is not idle either


class Reporter:
    """On a worker. It reports only changes, so a steady load sends the scheduler nothing."""

    def __init__(
        self, worker: Any, task: Endpoint, store: Endpoint, holds_state: Callable[[], bool]
    ) -> None:
        self._pool, self._task, self._holds_state = worker.rpc, task, holds_state
        self._store = store._replace(address=worker.scheduler.address)
        self._calls = 0
        self._was_called = self._is_closed = False
        self._reported = Use.SPARE
        self._is_claimed = asyncio.Event()
        self._reporting: asyncio.Future[None] | None = None

    @contextlib.asynccontextmanager
    async def call(self) -> AsyncIterator[None]:
        """The scheduler learns that the worker is in use before the caller gets its reply."""
        self._calls += 1
        self.update()
        try:
            yield
            if not self._is_claimed.is_set():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._is_claimed.wait(), _MOST_SECONDS_TO_CLAIM)
                self._is_claimed.set()
        finally:
            self._calls -= 1
            self._was_called = True

    def update(self) -> None:
        if not self._is_closed and (self._reporting is None or self._reporting.done()):
            self._reporting = asyncio.ensure_future(self._report())

    def close(self) -> None:
        self._is_closed = True
        self._is_claimed.set()
        if self._reporting is not None:
            self._reporting.cancel()

    def _use(self) -> Use:
        if self._calls or self._was_called:
            return Use.BUSY
        return Use.HOLDING if self._holds_state() else Use.SPARE

    async def _report(self) -> None:
        while (use := self._use()) is not self._reported or use is Use.BUSY:
            if use is Use.SPARE:
                self._is_claimed.clear()
            if use is not self._reported:
                with contextlib.suppress(Error):  # it is tried again
                    await ask(self._pool, self._store, "report", self._task, use)
                    self._reported = use
                    if use is not Use.SPARE:
                        self._is_claimed.set()
                    continue
            self._was_called = False
            await asyncio.sleep(TICK)


class Usage(SchedulerPlugin):
    """On the scheduler, for one cluster. `calls` counts its coordinator's, which are use too."""

    def __init__(self, scheduler: Any, name: str) -> None:
        self.calls = 0
        self._scheduler, self._name = scheduler, name
        self._uses: dict[Endpoint, Use] = {}
        self._reminder = PeriodicCallback(self._remind, 1000 * TICK)
        self._reminder.start()
        scheduler.add_plugin(self, name=name)

    def define(self, tasks: Iterable[Endpoint]) -> None:
        handlers = {task.handler for task in tasks}
        self._uses = {task: use for task, use in self._uses.items() if task.handler in handlers}

    def report(self, task: Endpoint, use: Use) -> None:
        if task.address in self._scheduler.workers:
            self._uses[task] = use

    def note_activity(self) -> None:
        self._scheduler.idle_since = None

    def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
        kept = {task.address for task, use in self._uses.items() if use is not Use.SPARE}
        return [worker for worker in workers if worker.address not in kept]

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        self._uses = {task: use for task, use in self._uses.items() if task.address != worker}

    def stop(self) -> None:
        self._reminder.stop()
        self._scheduler.plugins.pop(self._name, None)

    def _remind(self) -> None:
        if self.calls or Use.BUSY in self._uses.values():
            self.note_activity()
