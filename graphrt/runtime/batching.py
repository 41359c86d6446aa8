"""Queues concurrent calls of a signature, and runs them in batches on a thread of its own."""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import sys
import threading
import time
import weakref
from collections.abc import Hashable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

from graphrt import monitoring
from graphrt.errors import (
    AbortedError,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from graphrt.runtime import refusals
from graphrt.runtime.compiled import CompiledSignature
from graphrt.runtime.rows import Arrays, Joiner, Request
from graphrt.runtime.signatures import Signature

if TYPE_CHECKING:
    import asyncio

Outcome = Arrays | BaseException

_IDLE_SECONDS = 1.0  # after which the thread ends, so that a Batcher that is dropped is freed

_CALLS = monitoring.Counter("graphrt_batcher_calls", "Calls of a Batcher", ["batcher", "outcome"])
_QUEUED = monitoring.Gauge(
    "graphrt_batcher_queued", "Calls that the last batch left waiting", ["batcher"], value_type=int
)
_ROWS = monitoring.Sampler(
    "graphrt_batcher_rows",
    "Rows in a batch",
    ["batcher"],
    buckets=monitoring.exponential_buckets(1, 2, 13),
)
_WAIT = monitoring.Sampler(
    "graphrt_batcher_wait_seconds",
    "The time that a batch's oldest call has waited",
    ["batcher"],
    buckets=monitoring.exponential_buckets(1e-5, 2, 20),
)


class _Reply:
    """How a caller gets its outcome. One with a `loop` is settled on that loop's thread."""

    loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> bool:
        """Whether it is still wanted, now that it has left the queue."""
        return True

    def settle(self, outcome: Outcome) -> None:
        raise NotImplementedError


class _Blocking(_Reply):
    """A Future would cost several times as much."""

    def __init__(self) -> None:
        self._pending = threading.Lock()
        self._pending.acquire()

    def settle(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._pending.release()

    def result(self) -> Arrays:
        self._pending.acquire()
        return _result_of(self._outcome)


class _Awaited(_Reply):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self.outcome = loop, loop.create_future()

    def settle(self, outcome: Outcome) -> None:
        if not self.outcome.cancelled():
            self.outcome.set_result(outcome)


class _Future(Future[Arrays], _Reply):
    def __init__(self) -> None:
        super().__init__()
        self._process = os.getpid()

    def start(self) -> bool:
        return self.set_running_or_notify_cancel()

    def settle(self, outcome: Outcome) -> None:
        if isinstance(outcome, BaseException):
            self.set_exception(outcome)
        else:
            self.set_result(outcome)

    def result(self, timeout: float | None = None) -> Arrays:
        if self._process != os.getpid() and not self.done():
            raise AbortedError("the call was submitted before a fork.", "submit it again.")
        return super().result(timeout)


def _result_of(outcome: Outcome) -> Arrays:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _settle(outcomes: list[tuple[_Reply, Outcome]]) -> None:
    for reply, outcome in outcomes:
        reply.settle(outcome)


def _deliver(outcomes: Iterable[tuple[_Reply, Outcome]]) -> None:
    """Each loop is woken once, since waking it hands over the GIL."""
    by_loop: dict[asyncio.AbstractEventLoop | None, list[tuple[_Reply, Outcome]]] = {}
    for reply, outcome in outcomes:
        by_loop.setdefault(reply.loop, []).append((reply, outcome))
    _settle(by_loop.pop(None, []))
    for loop, share in by_loop.items():
        with contextlib.suppress(RuntimeError):  # it is closed
            loop.call_soon_threadsafe(_settle, share)  # type: ignore[union-attr]


class _Call(NamedTuple):
    reply: _Reply
    request: Request
    arrival: float


class Batcher:
    """Joins concurrent calls of a signature along the first axis, and is called as that is."""

    def __init__(
        self,
        signature: Signature | CompiledSignature,
        max_batch: int = 32,
        max_wait: float = 0.002,
        max_queue: int = 1000,
        *,
        timeout: float | None = None,
        name: str | None = None,
    ) -> None:
        """A batch has up to `max_batch` rows, and waits up to `max_wait` seconds for them.

        Up to `max_queue` calls may be waiting. `timeout` is for each run, and `name` for metrics.
        """
        if not isinstance(signature, Signature | CompiledSignature):
            raise InvalidArgumentError(
                f"a Batcher needs a signature, but is given {signature!r}.",
                'give one such as model.signatures["serving_default"].',
            )
        for option, count in {"max_batch": max_batch, "max_queue": max_queue}.items():
            if not _is_number(count, numbers.Integral, least=1):
                raise InvalidArgumentError(f"{option} is {count!r}.", "give a positive integer.")
        if not _is_number(max_wait, numbers.Real, least=0):
            raise InvalidArgumentError(f"max_wait is {max_wait!r}.", "give a number of seconds.")
        timeout = None if timeout is None else refusals.checked_timeout(timeout)
        # Only a compiled model's portable graph shows what its nodes do.
        portable = signature if isinstance(signature, Signature) else signature._portable
        self._joiner: Joiner = Joiner(portable, timeout)
        self._max_batch: int = max_batch
        self._max_wait: float = float(max_wait)
        self._max_queue: int = max_queue
        self._name: str = signature.name if name is None else name
        self._is_closed: bool = False
        self._start_afresh()
        _batchers.add(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._is_due = threading.Condition(self._lock)
        self._thread: threading.Thread | None = None
        # By the id of the reply, oldest first: all of them, and those of each kind.
        self._queue: dict[int, _Call] = {}
        self._by_kind: dict[Hashable, dict[int, _Call]] = {}
        self._rows = 0
        # Callers that each wait for an answer bring no more rows than they did the last time.
        self._expected_rows = self._max_batch

    def __call__(self, /, *value: Any, **inputs: Any) -> Arrays:
        reply = _Blocking()
        try:
            self._add(reply, self._request(value, inputs))
            return reply.result()
        except BaseException:
            self._withdraw(reply)
            raise

    def submit(self, /, *value: Any, **inputs: Any) -> Future[Arrays]:
        """Queue a call, and return at once. It can be cancelled until its batch starts."""
        future = _Future()
        future.add_done_callback(self._withdraw)  # type: ignore[arg-type]
        self._add(future, self._request(value, inputs))
        return future

    async def call_async(self, /, *value: Any, **inputs: Any) -> Arrays:
        """A call that leaves the event loop free, and leaves the queue if its task is cancelled."""
        import asyncio

        reply = _Awaited(asyncio.get_running_loop())
        try:
            self._add(reply, self._request(value, inputs))
            return _result_of(await reply.outcome)
        except asyncio.CancelledError:
            self._withdraw(reply)
            raise

    def close(self) -> None:
        """Refuse new calls, and wait for those that there are."""
        with self._lock:
            self._is_closed, thread = True, self._thread
            self._is_due.notify()
        if thread not in (None, threading.current_thread()) and not sys.is_finalizing():
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise refusals.not_picklable()

    def _count(self, outcome: str, calls: int = 1) -> None:
        _CALLS.cell(self._name, outcome).increment(calls)

    def _request(self, values: tuple[Any, ...], named: dict[str, Any]) -> Request:
        try:
            return self._joiner.request(values, named)
        except Exception:
            self._count("failed")
            raise

    def _add(self, reply: _Reply, request: Request) -> None:
        if sys.is_finalizing():  # the thread is frozen, perhaps with the lock
            raise FailedPreconditionError("Python is exiting.", "call the signature directly.")
        with self._lock:
            if self._is_closed:
                raise FailedPreconditionError("the Batcher is closed.", "make a new one.")
            if len(self._queue) >= self._max_queue:
                self._count("refused")
                raise ResourceExhaustedError(
                    f"{len(self._queue)} calls are waiting already.",
                    "try again later, or raise max_queue.",
                )
            self._thread = self._thread or self._start_thread()
            call = self._queue[id(reply)] = _Call(reply, request, time.monotonic())
            self._by_kind.setdefault(request.kind, {})[id(reply)] = call
            self._rows += request.rows
            if len(self._queue) == 1 or self._rows >= self._expected_rows:
                self._is_due.notify()

    def _start_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._serve, name="graphrt-batcher", daemon=True)
        try:
            thread.start()
        except RuntimeError as fault:
            raise ResourceExhaustedError(f"{fault}.", "call the signature directly.") from None
        return thread

    def _remove(self, call: _Call) -> None:
        alike = self._by_kind[call.request.kind]
        del self._queue[id(call.reply)], alike[id(call.reply)]
        if not alike:
            del self._by_kind[call.request.kind]
        self._rows -= call.request.rows

    def _withdraw(self, reply: _Reply) -> None:
        if id(reply) not in self._queue:
            return
        with self._lock:
            if call := self._queue.get(id(reply)):
                self._remove(call)
                reply.start()  # which tells those who wait for a Future
                self._count("cancelled")

    def _await_batch(self) -> list[_Call]:
        """The oldest call and those that can join it; or none, if the thread is to end."""
        with self._lock:
            while True:
                if not self._queue and not self._is_closed:
                    self._is_due.wait(_IDLE_SECONDS)
                if not self._queue:
                    self._thread = None
                    return []
                oldest = next(iter(self._queue.values()))
                left = oldest.arrival + self._max_wait - time.monotonic()
                is_worth_waiting = self._rows < self._expected_rows and self._joiner.can_join
                if left <= 0 or self._is_closed or not is_worth_waiting:
                    break
                self._is_due.wait(min(left, _IDLE_SECONDS))
            batch: list[_Call] = []
            rows = 0
            for call in self._by_kind[oldest.request.kind].values():
                rows += max(call.request.rows, 1)
                if batch and (rows > self._max_batch or not self._joiner.can_join):
                    break
                batch.append(call)
            for call in batch:
                self._remove(call)
            return batch

    def _serve(self) -> None:
        while taken := self._await_batch():
            self._answer(taken)
            del taken

    def _answer(self, taken: list[_Call]) -> None:
        batch = [call for call in taken if call.reply.start()]
        if len(batch) < len(taken):
            self._count("cancelled", len(taken) - len(batch))
        if not batch:
            return
        rows = sum(call.request.rows for call in batch)
        _WAIT.cell(self._name).add(time.monotonic() - batch[0].arrival)
        _ROWS.cell(self._name).add(rows)
        self._run(batch, rows)
        _QUEUED.cell(self._name).set(len(self._queue))

    def _run(self, calls: list[_Call], rows_of_batch: int) -> None:
        """A run that fails is halved until the calls at fault stand alone."""
        results: list[Arrays] | BaseException
        try:
            results = self._joiner.run([call.request for call in calls])
        except BaseException as error:
            results = error
        self._expected_rows = min(rows_of_batch + self._rows, self._max_batch)
        if not isinstance(results, BaseException):
            self._count("answered", len(calls))
            _deliver(zip([call.reply for call in calls], results, strict=True))
        elif len(calls) == 1:
            self._count("failed")
            _deliver([(calls[0].reply, results)])
        else:
            self._run(calls[: len(calls) // 2], rows_of_batch)
            self._run(calls[len(calls) // 2 :], rows_of_batch)


def _is_number(value: Any, kind: type, least: int) -> bool:
    return isinstance(value, kind) and least <= value < math.inf  # type: ignore[operator]


_batchers: weakref.WeakSet[Batcher] = weakref.WeakSet()


def _in_child() -> None:
    for batcher in _batchers:
        batcher._start_afresh()


os.register_at_fork(after_in_child=_in_child)
