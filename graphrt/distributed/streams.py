"""Deals a stream of batches to tasks, and gives each one's result once, in order."""

from __future__ import annotations

import collections
import concurrent.futures
import itertools
from collections.abc import Generator, Iterator
from typing import Any

from graphrt.distributed.membership import Membership
from graphrt.distributed.models import Model
from graphrt.distributed.peers import TICK, Deadline, Future, Held
from graphrt.distributed.steps import aligned
from graphrt.errors import UnavailableError

_BATCHES_IN_FLIGHT = 2  # on a task: one runs while the next travels
_BATCHES_AHEAD = 4  # for each task, so that the others go on past a slow batch
_SECONDS_BETWEEN_TRIES = 1.0


class _Batch:
    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self.failures = 0
        self.future: Future | None = None
        self.is_done = False


class _Lane:
    """A task. It takes batches once it has the model, which it gets anew after each failure."""

    def __init__(self, task: str) -> None:
        self.task = task
        self.model: Held | None = None
        self.upload: Future | None = None
        self.running: list[_Batch] = []
        self.next_try = Deadline(0)

    @property
    def is_ready(self) -> bool:
        return self.model is not None and self.upload is None


class Stream:
    def __init__(self, cluster: Membership, tasks: list[str], model: Model, retries: int) -> None:
        self._cluster, self._model, self._retries = cluster, model, retries
        self._lanes = [_Lane(task) for task in tasks]
        self._patience: Deadline | None = None  # while no task is up

    def results(self, source: Iterator[list[Any]]) -> Generator[list[Any], None, None]:
        window: collections.deque[_Batch] = collections.deque()
        size = _BATCHES_AHEAD * len(self._lanes)
        try:
            while True:
                window.extend(map(_Batch, itertools.islice(source, size - len(window))))
                if not window:
                    return
                for lane in self._lanes:
                    self._tend(lane)
                self._deal([batch for batch in window if batch.future is None])
                if window[0].is_done and (future := window.popleft().future):
                    yield list(map(aligned, future.result()))
                else:
                    self._wait()
        finally:
            self._lanes.clear()

    def _tend(self, lane: _Lane) -> None:
        for batch in [batch for batch in lane.running if batch.future and batch.future.done()]:
            lane.running.remove(batch)
            self._settle(batch, lane)
        try:
            if lane.model is None and not lane.running and lane.next_try.has_passed:
                lane.model = held = Held(self._cluster._peer(lane.task))
                lane.upload = held.peer.start("hold_model", held.key, self._model)
            if lane.upload is not None and lane.upload.done():
                lane.upload.result()
                lane.upload = self._patience = None
        except UnavailableError as error:
            self._rest(lane, error)

    def _settle(self, batch: _Batch, lane: _Lane) -> None:
        error = batch.future and batch.future.exception()
        if isinstance(error, UnavailableError):
            batch.failures += 1
            self._rest(lane, error)
            if batch.failures <= self._retries:
                batch.future = None
                return
        batch.is_done = True

    def _rest(self, lane: _Lane, error: UnavailableError) -> None:
        lane.model = lane.upload = None
        lane.next_try = Deadline(_SECONDS_BETWEEN_TRIES)
        if not any(other.is_ready for other in self._lanes):
            self._patience = self._patience or Deadline(self._cluster.timeout)
            if self._patience.has_passed:
                raise error

    def _deal(self, batches: list[_Batch]) -> None:
        ready = [lane for lane in self._lanes if lane.is_ready]
        for batch in batches if ready else ():
            lane = min(ready, key=lambda lane: len(lane.running))
            if len(lane.running) == _BATCHES_IN_FLIGHT:
                return
            assert lane.model is not None
            batch.future = lane.model.peer.start("run_model", lane.model.key, batch.values)
            lane.running.append(batch)

    def _wait(self) -> None:
        running = (batch.future for lane in self._lanes for batch in lane.running)
        futures = list(filter(None, (*running, *(lane.upload for lane in self._lanes))))
        concurrent.futures.wait(futures or [Future()], TICK, concurrent.futures.FIRST_COMPLETED)
