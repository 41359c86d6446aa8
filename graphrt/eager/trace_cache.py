"""The traces that one function keeps, and when it lets them go."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from graphrt.eager.context import PrivateContext
from graphrt.eager.traces import Trace
from graphrt.eager.tracing import Traced
from graphrt.ir.context import Context

MOST_TRACES = 256
# Together, their constants may take this much, or that many times those of the largest.
ALLOWED_BYTES = 64 << 20
_ALLOWED_MULTIPLE = 8
_MOST_QUICK_KEYS = 1024  # an input_signature admits any number of shapes
_MOST_STREAMS_KEPT = 4096


class TraceCache:
    """Traces by signature. Past its bounds, those that have gone longest without a call go."""

    def __init__(self) -> None:
        self.traces: dict[Hashable, Trace] = {}
        self.quick: dict[Hashable, Trace] = {}  # the same, for the simplest calls
        self._keepers: dict[Hashable, list[Any]] = {}
        self._tables = Context()  # those that the function makes, which outlast any trace
        # By the hash of a dropped trace's key, so that its random numbers do not start over.
        self._streams: dict[int, dict[Hashable, Any]] = {}
        self._held: dict[int, int] = {}  # the bytes of each constant, by id
        self._garbage = 0  # the bytes of those that have been let go since the last collection

    def add(self, key: Hashable, objects: Sequence[Any], traced: Traced, name: str) -> Trace:
        """The trace goes with any of `objects`, since `key` has their ids."""
        state = PrivateContext(shares_resources=True, tables=self._tables)
        state.resources.update(self._streams.pop(hash(key), {}))
        traces, keepers = self.traces, self._keepers
        found = traces[key] = Trace(traced, name, state, weakref.WeakMethod(self._trim))
        keepers[key] = [
            weakly(item, lambda: (traces.pop(key, None), keepers.pop(key, None)))
            for item in objects
        ]
        self._trim()
        return found

    def add_quick(self, key: Hashable, trace: Trace) -> None:
        if len(self.quick) >= _MOST_QUICK_KEYS:
            self.quick.clear()
        self.quick[key] = trace

    def _trim(self) -> None:
        before, self._held = self._held, self._keep_recent()
        self._garbage += sum(size for at, size in before.items() if at not in self._held)
        if self._garbage > ALLOWED_BYTES:
            self._garbage = 0
            gc.collect()  # graphs have cycles, and Python times collections by objects, not bytes

    def _keep_recent(self) -> dict[int, int]:
        """Gives the constants of the traces that stay. Other threads may add some meanwhile."""
        pairs = sorted(self.traces.copy().items(), key=lambda pair: -pair[1].used_at)
        for _, trace in pairs:
            trace.drop_outdated_plan()
        largest = max((sum(trace.constants.values()) for _, trace in pairs), default=0)
        room = max(ALLOWED_BYTES, _ALLOWED_MULTIPLE * largest)
        held: dict[int, int] = {}
        kept: set[Trace] = set()
        for key, trace in pairs:
            own = {at: size for at, size in trace.constants.items() if at not in held}
            room -= sum(own.values())
            if len(kept) < MOST_TRACES and room >= 0:
                kept.add(trace)
                held |= own
            else:
                self._drop(key, trace)
        for key, trace in self.quick.copy().items():
            if trace not in kept:
                self.quick.pop(key, None)
        return held

    def _drop(self, key: Hashable, trace: Trace) -> None:
        self.traces.pop(key, None)
        self._keepers.pop(key, None)
        if streams := trace.state.random_streams():
            if len(self._streams) >= _MOST_STREAMS_KEPT:
                self._streams.clear()
            self._streams[hash(key)] = streams


def weakly(item: Any, when_gone: Callable[[], Any]) -> Callable[[], Any]:
    """A weak reference to `item`, or if it cannot have one a strong one."""
    try:
        return weakref.ref(item, lambda _: when_gone())
    except TypeError:
        return lambda: item
