"""One run as a task sees it: the rendezvous of its Send and Recv nodes."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphrt.distributed.peers import Deadline, Endpoint, Future, ask, late
from graphrt.errors import CancelledError


class Step:
    """Tensors may arrive, and the step may be aborted, before it has begun."""

    def __init__(self, key: int, worker: Any) -> None:
        self.deadline = Deadline()
        self.endpoints: Mapping[str, Endpoint] = {}
        self._key = key
        self._worker = worker
        self._arrived: dict[str, Any] = {}
        self._in_transit: dict[Future, str] = {}
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def send(self, key: str, task: str, value: Any) -> None:
        self.check()
        delivery = ask(self._worker.rpc, self.endpoints[task], "deliver", self._key, key, value)
        future = asyncio.run_coroutine_threadsafe(delivery, self._worker.loop.asyncio_loop)
        with self._changed:
            self._in_transit[future] = task
        future.add_done_callback(self._delivered)

    def receive(self, key: str, task: str) -> Any:
        with self._changed:
            self._wait(lambda: key in self._arrived, lambda: [task])
            return aligned(self._arrived.pop(key))

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def await_sends(self) -> None:
        """Wait until all that was sent is there, since only the sender can tell that it is not."""
        with self._changed:
            self._wait(lambda: not self._in_transit, lambda: sorted({*self._in_transit.values()}))

    def deliver(self, key: str, value: Any) -> None:
        with self._changed:
            if self._error is None:
                self._arrived[key] = value
                self._changed.notify()

    def abort(self, error: BaseException | None = None) -> None:
        with self._changed:
            self._error = self._error or error or CancelledError("the run was called off.")
            self._arrived.clear()
            self._changed.notify()

    def _delivered(self, future: Future) -> None:
        with self._changed:
            del self._in_transit[future]
            if future.cancelled() or future.exception():
                self.abort(None if future.cancelled() else future.exception())
            self._changed.notify()

    def _wait(self, is_ready: Callable[[], bool], awaited: Callable[[], list[str]]) -> None:
        seconds = self.deadline.seconds_left
        if not self._changed.wait_for(lambda: self._error is not None or is_ready(), seconds):
            raise late(awaited())
        self.check()


def aligned(value: Any) -> Any:
    """An array out of a message may start at any byte."""
    if isinstance(value, np.ndarray) and not (value.flags.aligned and value.flags.c_contiguous):
        return np.array(value, order="C")
    return value
