"""Runs one piece of work for each component at once, and lets those pieces meet."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from graphrt import _kernels, forking
from graphrt.eager.executors import Executor
from graphrt.errors import CancelledError, Error, InvalidArgumentError
from graphrt.ir import rendezvous


class Lockstep:
    """The caller's thread is the first component's, and each other has an executor."""

    def __init__(self, names: Sequence[str]) -> None:
        _kernels.set_cancellation_check(rendezvous.check_current)
        self._names = names
        self._executors = [Executor(asynchronous=True) for _ in names[1:]]
        self._turn = forking.lock()  # two callers' collectives must not wait for each other

    def run(self, work: Callable[[int], Any]) -> list[Any]:
        """`work(rank)` for each rank. The first error calls off the rest, and is raised."""
        step = _Step(self._names)
        with self._turn:
            try:
                for rank, executor in enumerate(self._executors, 1):
                    executor._submit(functools.partial(step.take_part, work, rank))
                step.take_part(work, 0)
                for executor in self._executors:
                    executor.wait()
            except BaseException as interruption:
                step.fail(interruption)
                raise
        return step.outcome()


class _Step:
    """What the components share during one op."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._results: dict[int, Any] = {}
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._arrivals: dict[int, tuple[str, Any]] = {}
        self._meetings = 0
        self._combined: Any = None

    def take_part(self, work: Callable[[int], Any], rank: int) -> list[Any]:
        outer, rendezvous.current.group = rendezvous.current.group, _Member(self, rank)
        try:
            result = work(rank)
        except BaseException as error:
            if isinstance(error, Error):
                error.details.append(f"in component {rank}, {self.names[rank]}")
            self.fail(error)
        else:
            with self._changed:
                self._results[rank] = result
                self._changed.notify_all()
        finally:
            rendezvous.current.group = outer
        return []

    def fail(self, error: BaseException) -> None:
        with self._changed:
            if self._error is None or not isinstance(error, Exception):  # Ctrl-C is never hidden
                self._error = error
            self._changed.notify_all()

    def check(self) -> None:
        if self._error is not None:
            raise CancelledError("another component has failed.", "see that one's error.")

    def outcome(self) -> list[Any]:
        if self._error is not None:
            raise self._error
        return [self._results[rank] for rank in range(len(self.names))]

    def meet(self, rank: int, what: str, value: Any, combine: Callable[[list[Any]], Any]) -> Any:
        # The last to arrive combines, while the others keep their values alive by waiting.
        with self._changed:
            self.check()
            for other, (expected, _) in self._arrivals.items():
                if what != expected:
                    raise InvalidArgumentError(
                        f"component {rank} gives {what}, but component {other} gives {expected}.",
                        "have all components run the same collectives, on tensors of one shape.",
                    )
            self._arrivals[rank] = (what, value)
            number = self._meetings
            if len(self._arrivals) == len(self.names):
                self._combined = combine([self._arrivals[i][1] for i in sorted(self._arrivals)])
                self._arrivals.clear()
                self._meetings += 1
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._meetings > number or self._error or self._results)
            if self._meetings == number:
                del self._arrivals[rank]
                self.check()
                raise InvalidArgumentError(
                    f"component {min(self._results)} has finished without joining {what}.",
                    "keep collectives out of branches and loops that differ between components.",
                )
            return self._combined


class _Member:
    """A `rendezvous.Group`."""

    def __init__(self, step: _Step, rank: int) -> None:
        self._step, self._rank = step, rank
        self.size = len(step.names)

    def meet(self, what: str, value: Any, combine: Callable[[list[Any]], Any]) -> Any:
        return self._step.meet(self._rank, what, value, combine)

    def check(self) -> None:
        self._step.check()
