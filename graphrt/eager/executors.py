"""Executors, which run eager ops in order: at once, or on a thread of their own."""

from __future__ import annotations

import collections
import copy
import numbers
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from graphrt import forking
from graphrt.eager.fastpath import thread_state
from graphrt.eager.handles import Handle
from graphrt.eager.scopes import remove_from
from graphrt.errors import AbortedError, InvalidArgumentError

T = TypeVar("T", bound=Handle)

_IDLE_SECONDS = 1.0  # after which an executor's thread ends, until there is work again
_executors: weakref.WeakSet[Executor] = weakref.WeakSet()


class Executor:
    """Runs the ops that are applied in its `with` block, in order.

    If `asynchronous`, an op returns before it has run, unless `in_flight_limit` ops are waiting.
    After one fails, later ones fail with its error, until `clear_error` is called.
    """

    def __init__(self, asynchronous: bool = False, *, in_flight_limit: int | None = None) -> None:
        limit = 0 if in_flight_limit is None else in_flight_limit
        if not isinstance(limit, numbers.Integral) or limit < 0:
            raise InvalidArgumentError(
                f"in_flight_limit is {limit!r}.", "give a positive whole number, or None."
            )
        self.is_asynchronous: bool = bool(asynchronous)
        self._limit: int = int(limit)
        self._tasks: collections.deque[_Task] = collections.deque()  # the first may be running
        self._changed: threading.Condition = threading.Condition()
        self._worker: threading.Thread | None = None
        self._failure: _Failure | None = None
        _executors.add(self)

    def __enter__(self) -> Self:
        thread_state().executors.append(self)
        return self

    def __exit__(self, kind: Any, *_: object) -> None:
        """Waits, and raises an error that has not been seen yet."""
        remove_from(thread_state().executors, self)
        if kind is None or issubclass(kind, Exception):
            self._drain()
        if kind is None and self._failure and not self._failure.is_reported:
            self._failure.report()

    @property
    def in_flight(self) -> int:
        """The number of ops that have not finished."""
        return len(self._tasks)

    def wait(self) -> None:
        """Block until every op has finished. Raises the first error since `clear_error`."""
        self._drain()
        if failure := self._failure:
            failure.report()

    def clear_error(self) -> None:
        """Let new ops run again. The results of those that failed stay failed."""
        if self._failure:
            self._drain()
            self._failure = None

    def _submit(
        self, work: Callable[[], list[T]], promise: Callable[[_Task], list[T]] = lambda _: []
    ) -> list[T]:
        """The tensors that `work` gives in its turn. Until then, those of `promise` stand in."""
        if not self.is_asynchronous:
            return work()
        task = _Task(work, self._changed)
        outputs = task.outputs = promise(task)
        with self._changed:
            while 0 < self._limit <= len(self._tasks):
                self._changed.wait()
            if self._worker is None:
                worker = threading.Thread(target=self._serve, name="executor", daemon=True)
                worker.start()
                self._worker = worker
            if self._failure:  # this op will be skipped, which the end of the block is to tell
                self._failure.is_reported = False
            self._tasks.append(task)
            self._changed.notify_all()
        return outputs[:]

    def _drain(self, timeout: float | None = None) -> None:
        """Wait for the ops that there are now, whatever other threads add meanwhile."""
        with self._changed:
            if self._tasks and threading.current_thread() is not self._worker:
                last = self._tasks[-1]
                self._changed.wait_for(lambda: last.is_done, timeout)

    def _carry_on_in_child(self) -> None:
        """After a fork. An op that was under way may have had its effects, so none is run."""
        if self._worker is threading.current_thread():
            return
        self._changed, self._worker = threading.Condition(), None
        cause = "the process forked before the op had run."
        while self._tasks:
            error = AbortedError(cause, "wait for the executor before forking.")
            self._tasks.popleft().abandon(_Failure(error))

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._tasks, _IDLE_SECONDS):
                    self._worker = None
                    return
            if failure := self._tasks[0].run(self._failure):
                self._failure = failure
            with self._changed:
                self._tasks[0].is_done = True
                self._tasks.popleft()
                self._changed.notify_all()


class _Failure:
    def __init__(self, error: BaseException) -> None:
        self.error = error
        self.is_reported = False

    def report(self) -> None:
        self.is_reported = True
        try:
            error = copy.copy(self.error)  # so that no two readers share a traceback
        except Exception:
            error = self.error
        raise error.with_traceback(self.error.__traceback__) from self.error.__cause__


class _Task:
    def __init__(self, work: Callable[[], Sequence[Handle]], changed: threading.Condition) -> None:
        self.outputs: Sequence[Handle] = []
        self.is_done = False
        self._work = work
        self._changed = changed
        self._failure: _Failure | None = None

    def run(self, earlier_failure: _Failure | None) -> _Failure | None:
        self._failure = earlier_failure
        try:
            if earlier_failure is None:
                for promised, result in zip(self.outputs, self._work(), strict=True):
                    promised._adopt(result)
        except BaseException as error:
            self._failure = _Failure(error)
        del self._work, self.outputs
        return self._failure

    def abandon(self, failure: _Failure) -> None:
        self._failure, self.is_done = failure, True

    def wait(self) -> None:
        if not self.is_done:
            with self._changed:
                self._changed.wait_for(lambda: self.is_done)
        if self._failure:
            self._failure.report()


def drain_executors(timeout: float | None = None) -> None:
    for executor in list(_executors):
        executor._drain(timeout)


def _in_child() -> None:
    for executor in list(_executors):
        executor._carry_on_in_child()


os.register_at_fork(
    before=lambda: drain_executors(forking.PATIENCE_SECONDS), after_in_child=_in_child
)
