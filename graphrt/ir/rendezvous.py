"""Where the Send and Recv nodes of a run meet. A cluster's task provides one for each run."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Protocol

from graphrt.errors import FailedPreconditionError


class Rendezvous(Protocol):
    def send(self, key: str, task: str, value: Any) -> None:
        """Start `value` on its way to `task`, and return."""

    def receive(self, key: str, task: str) -> Any:
        """Wait for the value that `task` sends."""

    def check(self) -> None:
        """Raise if the run has been called off."""


class Group(Protocol):
    """The components of a ParallelDevice, which run one op together, as one of them sees them."""

    size: int

    def meet(self, what: str, value: Any, combine: Callable[[list[Any]], Any]) -> Any:
        """Wait for all, who must agree on `what`, and give `combine` of their values in order."""

    def check(self) -> None:
        """Raise if another has failed."""


class _Current(threading.local):
    """A plan runs on the thread that called it, and concurrent runs share their Context."""

    rendezvous: Rendezvous | None = None
    group: Group | None = None


current = _Current()


def meet() -> Rendezvous:
    if current.rendezvous is None:
        raise needs_cluster()
    return current.rendezvous


def check_current() -> None:
    if current.rendezvous is not None:
        current.rendezvous.check()
    if current.group is not None:
        current.group.check()


def needs_cluster() -> FailedPreconditionError:
    return FailedPreconditionError(
        "it exchanges tensors between tasks, and must run in one graph with its partners.",
        "use Session(graph, cluster=...), and keep it out of loops and branches; in eager code, "
        "use the collectives of graphrt.distributed, or run it on a ParallelDevice.",
    )
