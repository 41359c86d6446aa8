"""The state of one run of a pipeline, which its passes reach through their Item."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from graphrt.ir.traits import Traits


class Listener(Protocol):
    """An `Observer`, whose methods name the events."""

    wants_misses: bool


class ObserverStop(Exception):
    """Carries an observer's error out through the pass that was running."""


class RunState:
    """A rewrite is one application of a rule, or one change of one graph by any other pass."""

    def __init__(self, observers: Sequence[Listener] = (), limit: int | None = None) -> None:
        self.observers = observers
        self.wants_misses = any(observer.wants_misses for observer in observers)
        self.limit = limit
        self.rewrites = 0
        self.history: list[str] = []  # the passes that have changed something, in order
        self.present: set[type[Traits]] | None = None  # of the nodes, until a pass changes some

    @property
    def is_stopped(self) -> bool:
        return self.limit is not None and self.rewrites >= self.limit

    def tell(self, event: str, *arguments: object) -> None:
        for observer in self.observers:
            getattr(observer, event)(*arguments)
