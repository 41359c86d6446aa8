"""What a Session needs of a cluster. `graphrt.distributed` fills it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from graphrt.ir.context import Context
from graphrt.ir.graph import Graph, Operation, Tensor


class RemoteSession(Protocol):
    """One Session's variables and plans, on the tasks of a cluster."""

    def make_callable(
        self,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        pack: Callable[[list[Any]], Any] | None,
    ) -> Callable[..., Any]:
        """It gives `pack` of the results, or without `pack` the only one."""

    def save(self, prefix: str | os.PathLike[str]) -> str: ...

    def restore(
        self, prefix: str | os.PathLike[str], allow_partial: bool, timeout: float
    ) -> list[str]: ...

    def copy_state(self) -> Context:
        """The variables and tables as they are now, in this process."""

    def close(self) -> None: ...


class Cluster(Protocol):
    def open_session(self, graph: Graph, options: Mapping[str, Any]) -> RemoteSession:
        """`options` are the arguments of the Sessions that run its parts."""
