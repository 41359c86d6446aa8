"""Where the Send and Recv nodes of a run meet. A cluster's task provides one for each run."""

from __future__ import annotations

import threading
from typing import Any, Protocol

from graphrt.errors import FailedPreconditionError


class Rendezvous(Protocol):
    def send(self, key: str, task: str, value: Any) -> None:
        """Start `value` on its way to `task`, and return."""

    def receive(self, key: str, task: str) -> Any:
        """Wait for the value that `task` sends."""

    def check(self) -> None:
        """Raise if the run has been called off."""


class _Current(threading.local):
    """A plan runs on the thread that called it, and concurrent runs share their Context."""

    rendezvous: Rendezvous | None = None


current = _Current()


def meet() -> Rendezvous:
    if current.rendezvous is None:
        raise needs_cluster()
    return current.rendezvous


def check_current() -> None:
    if current.rendezvous is not None:
        current.rendezvous.check()


def needs_cluster() -> FailedPreconditionError:
    return FailedPreconditionError(
        "it exchanges tensors between tasks, and must run in one graph with its partners.",
        "use Session(graph, cluster=...), and keep it out of loops and branches; in eager code, "
        "use the collectives of graphrt.distributed.",
    )
