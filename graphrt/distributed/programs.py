"""The parts for one set of fetches and feeds, each registered once with its task."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from graphrt.distributed.membership import Membership
from graphrt.distributed.partition import Part, partition
from graphrt.distributed.peers import Deadline, Future, Held, results_of
from graphrt.distributed.worker import PartSpec
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.ir.graph import Graph, Operation, Tensor


class Program:
    def __init__(
        self,
        cluster: Membership,
        graph: Graph,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        options: Mapping[str, Any],
    ) -> None:
        self.parts = partition(graph, fetches, feeds, cluster)
        self._options = options
        self._registered: dict[str, tuple[Held, Future]] = {}
        self._lock = threading.Lock()

    def register(self, states: Mapping[str, Held], deadline: Deadline) -> dict[str, Held]:
        """Each task's planned part. `states` holds the variables that each is to use."""
        with self._lock:
            for part in self.parts:
                if not self._is_registered(part.task, state := states[part.task]):
                    held = Held(state.peer)
                    request = (held.key, state.key, _spec(part), self._options)
                    self._registered[part.task] = held, state.peer.start("register", *request)
            registered = dict(self._registered)
        results_of({task: future for task, (_, future) in registered.items()}, deadline)
        return {task: held for task, (held, _) in registered.items()}

    def release(self) -> None:
        with self._lock:
            self._registered.clear()

    def _is_registered(self, task: str, state: Held) -> bool:
        if task not in self._registered:
            return False
        held, future = self._registered[task]
        return held.peer is state.peer and not (future.done() and future.exception())


def _spec(part: Part) -> PartSpec:
    graph_def = b"".join(serialize_graph(part.graph))
    fetches = [*part.fetches.values(), *part.targets]
    return PartSpec(graph_def, part.graph.folder, fetches, list(part.feeds.values()))
