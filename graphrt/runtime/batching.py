"""Queues concurrent calls of a signature, and runs them in batches.

Waking a thread costs as much as a small model's row. So a caller who is about to wait runs the
batch that it has completed, and the Batcher's own thread is for the rest.
"""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Hashable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NoReturn, Self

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


class _Call(Request):
    """A request, and how its caller gets the outcome: on the thread of its `loop`, if any."""

    arrival: float
    loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> bool:
        """Whether it is still wanted, now that it has left the queue."""
        return True

    def settle(self, outcome: Outcome) -> None:
        raise NotImplementedError


class _Blocking(_Call):
    """A Future would cost several times as much.

    A batch's callers wake each other in turn. Woken at once, they would sleep again for the GIL.
    """

    outcome: Outcome
    sleepers: deque[_Blocking] | None = None  # of its batch, once it has its outcome
    is_asleep = True

    def __init__(self) -> None:
        self.pending = threading.Lock()
        self.pending.acquire()


def _wake_one(sleepers: deque[_Blocking] | None) -> None:
    while sleepers:
        try:
            call = sleepers.popleft()
        except IndexError:  # another thread has taken the last
            return
        call.pending.release()
        if call.is_asleep:
            return


class _Awaited(_Call):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self.outcome = loop, loop.create_future()

    def settle(self, outcome: Outcome) -> None:
        if not self.outcome.cancelled():
            self.outcome.set_result(outcome)


class _Future(Future[Arrays], _Call):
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


def _settle(outcomes: list[tuple[_Call, Outcome]]) -> None:
    for call, outcome in outcomes:
        call.settle(outcome)


def _deliver(outcomes: Iterable[tuple[_Call, Outcome]], own: _Call | None) -> None:
    """Each loop is woken once, since waking it hands over the GIL. `own` is this thread's call."""
    by_loop: dict[asyncio.AbstractEventLoop | None, list[tuple[_Call, Outcome]]] = {}
    sleepers: deque[_Blocking] = deque()
    for call, outcome in outcomes:
        if isinstance(call, _Blocking):
            call.outcome, call.sleepers = outcome, sleepers
            if call is not own:
                sleepers.append(call)
        else:
            by_loop.setdefault(call.loop, []).append((call, outcome))
    _wake_one(sleepers)
    for loop, share in by_loop.items():
        if loop is None:
            _settle(share)
        else:
            with contextlib.suppress(RuntimeError):  # it is closed
                loop.call_soon_threadsafe(_settle, share)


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
        self._answered = _CALLS.cell(self._name, "answered")
        self._waits, self._sizes = _WAIT.cell(self._name), _ROWS.cell(self._name)
        self._queued = _QUEUED.cell(self._name)
        self._is_closed: bool = False
        self._start_afresh()
        _batchers.add(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._is_due = threading.Condition(self._lock)
        self._thread: threading.Thread | None = None
        self._main_thread = threading.main_thread().ident
        # Oldest first: all of them, and those of each kind.
        self._queue: dict[_Call, None] = {}
        self._by_kind: dict[Hashable, dict[_Call, None]] = {}
        self._rows = 0
        # Callers that each wait for an answer bring no more rows than they did the last time.
        self._expected_rows = self._max_batch
        self._last_arrival = 0.0
        self._runner: int | None = None  # the thread that is running a batch
        self._is_idle = False  # the thread, which then does not watch `max_wait`

    def __call__(self, /, *value: Any, **inputs: Any) -> Arrays:
        call = _Blocking()
        # A signal handler's exception must not land in other callers' batch.
        may_run = threading.get_ident() != self._main_thread
        try:
            if batch := self._add(call, value, inputs, may_run):
                self._answer(batch, call)
            if call.sleepers is None:
                call.pending.acquire()
        except BaseException:
            self._withdraw(call)
            raise
        finally:
            call.is_asleep = False
            _wake_one(call.sleepers)
        return _result_of(call.outcome)

    def submit(self, /, *value: Any, **inputs: Any) -> Future[Arrays]:
        """Queue a call, and return at once. It can be cancelled until its batch starts."""
        future = _Future()
        future.add_done_callback(self._withdraw)  # type: ignore[arg-type]
        self._add(future, value, inputs)
        return future

    async def call_async(self, /, *value: Any, **inputs: Any) -> Arrays:
        """A call that leaves the event loop free, and leaves the queue if its task is cancelled."""
        import asyncio

        call = _Awaited(asyncio.get_running_loop())
        try:
            self._add(call, value, inputs)
            return _result_of(await call.outcome)
        except asyncio.CancelledError:
            self._withdraw(call)
            raise

    def close(self) -> None:
        """Refuse new calls, and wait for those that there are."""
        with self._lock:
            self._is_closed, thread = True, self._thread
            self._is_due.notify()
        if thread and self._runner != threading.get_ident() and not sys.is_finalizing():
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise refusals.not_picklable()

    def _count(self, outcome: str, calls: int = 1) -> None:
        _CALLS.cell(self._name, outcome).increment(calls)

    def _add(
        self, call: _Call, values: tuple[Any, ...], named: dict[str, Any], may_run: bool = False
    ) -> list[_Call] | None:
        """Gives a batch that is now due, if the caller `may_run` it."""
        try:
            self._joiner.fill(call, values, named)
        except Exception:
            self._count("failed")
            raise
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
            call.arrival = self._last_arrival = time.monotonic()
            self._queue[call] = self._by_kind.setdefault(call.kind, {})[call] = None
            self._rows += call.rows
            if self._runner is None:
                is_due = self._seconds_until_due() <= 0
                if is_due and may_run:
                    return self._take_batch()
                if is_due or self._is_idle:
                    self._is_idle = False
                    self._is_due.notify()
            return None

    def _start_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._serve, name="graphrt-batcher", daemon=True)
        try:
            thread.start()
        except RuntimeError as fault:
            raise ResourceExhaustedError(f"{fault}.", "call the signature directly.") from None
        return thread

    def _remove(self, call: _Call) -> None:
        alike = self._by_kind[call.kind]
        del self._queue[call], alike[call]
        if not alike:
            del self._by_kind[call.kind]
        self._rows -= call.rows

    def _withdraw(self, call: _Call) -> None:
        if call not in self._queue:
            return
        with self._lock:
            if call in self._queue:
                self._remove(call)
                call.start()  # which tells those who wait for a Future
                self._count("cancelled")

    def _seconds_until_due(self) -> float:
        if self._rows >= self._expected_rows or self._is_closed or not self._joiner.can_join:
            return 0
        return next(iter(self._queue)).arrival + self._max_wait - time.monotonic()

    def _take_batch(self) -> list[_Call]:
        """The oldest call and those that can join it."""
        self._runner = threading.get_ident()
        most = self._max_batch if self._joiner.can_join else 0
        if len(self._by_kind) == 1 and max(self._rows, len(self._queue)) <= most:
            batch, self._queue, self._by_kind, self._rows = list(self._queue), {}, {}, 0
            return batch
        batch, rows = [], 0
        for call in self._by_kind[next(iter(self._queue)).kind]:
            rows += max(call.rows, 1)
            if batch and rows > most:
                break
            batch.append(call)
        for call in batch:
            self._remove(call)
        return batch

    def _await_batch(self) -> list[_Call]:
        """Empty if the thread is to end. While calls keep coming, it looks every `max_wait`."""
        with self._lock:
            while True:
                quiet = time.monotonic() - self._last_arrival
                left = self._seconds_until_due() if self._queue else self._max_wait - quiet
                if self._runner is None:
                    if self._queue and left <= 0:
                        return self._take_batch()
                    if not self._queue and (self._is_closed or quiet >= _IDLE_SECONDS):
                        self._thread = None
                        return []
                self._is_idle = left <= 0
                self._is_due.wait(_IDLE_SECONDS if self._is_idle else min(left, _IDLE_SECONDS))

    def _serve(self) -> None:
        while taken := self._await_batch():
            self._answer(taken, None)
            del taken

    def _answer(self, taken: list[_Call], own: _Call | None) -> None:
        try:
            self._run_wanted(taken, own)
        finally:
            with self._lock:
                self._runner = None
                is_needed = self._queue and (self._is_idle or self._seconds_until_due() <= 0)
                if is_needed or self._is_closed:
                    self._is_due.notify()

    def _run_wanted(self, taken: list[_Call], own: _Call | None) -> None:
        batch = [call for call in taken if call.start()]
        if len(batch) < len(taken):
            self._count("cancelled", len(taken) - len(batch))
        if not batch:
            return
        rows = sum([call.rows for call in batch])
        self._waits.add(time.monotonic() - batch[0].arrival)
        self._sizes.add(rows)
        self._run(batch, rows, own)
        if self._queue or self._queued.value:
            self._queued.set(len(self._queue))

    def _run(self, calls: list[_Call], rows_of_batch: int, own: _Call | None) -> None:
        """A run that fails is halved until the calls at fault stand alone."""
        results: list[Arrays] | BaseException
        try:
            results = self._joiner.run(calls)
        except BaseException as error:
            results = error
        self._expected_rows = min(rows_of_batch + self._rows, self._max_batch)
        if not isinstance(results, BaseException):
            self._answered.increment(len(calls))
            _deliver(zip(calls, results, strict=True), own)
        elif len(calls) == 1:
            self._count("failed")
            _deliver([(calls[0], results)], own)
        else:
            self._run(calls[: len(calls) // 2], rows_of_batch, own)
            self._run(calls[len(calls) // 2 :], rows_of_batch, own)


def _is_number(value: Any, kind: type, least: int) -> bool:
    return isinstance(value, kind) and least <= value < math.inf  # type: ignore[operator]


_batchers: weakref.WeakSet[Batcher] = weakref.WeakSet()


def _in_child() -> None:
    for batcher in _batchers:
        batcher._start_afresh()


os.register_at_fork(after_in_child=_in_child)
