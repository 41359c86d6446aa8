"""The traces that one function keeps, and when it lets them go."""

from __future__ import annotations

import gc
import operator
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from graphrt.eager.context import OwnTables, PrivateContext, context, unnamed_tables
from graphrt.eager.specs import without_tensors
from graphrt.eager.traces import Trace
from graphrt.eager.tracing import Traced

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
        self._mutable_tables = OwnTables()
        # By the hash of a dropped trace's key, so that its random numbers do not start over.
        self._streams: dict[int, dict[Hashable, Any]] = {}
        self._held: dict[int, int] = {}  # the bytes of each constant, by id
        self._checked_at = -1  # the epoch at which no plan was outdated
        self._garbage = 0  # the bytes of those that have been let go since the last collection

    def add(self, key: Hashable, objects: Sequence[Any], traced: Traced, name: str) -> Trace:
        """The trace goes with any of `objects`, since `key` has their ids."""
        state = PrivateContext(shares_resources=True, tables=self._adopt_tables(key, traced))
        state.resources.update(self._streams.pop(hash(key), {}))
        traces, keepers = self.traces, self._keepers
        found = traces[key] = Trace(traced, name, state, weakref.WeakMethod(self._trim))
        keepers[key] = [
            weakly(item, lambda: (traces.pop(key, None), keepers.pop(key, None)))
            for item in objects
        ]
        self._trim()
        return found

    def _adopt_tables(self, key: Hashable, traced: Traced) -> list[OwnTables]:
        """A table that is filled only once holds what the Python arguments made of it."""
        tables = unnamed_tables(traced.function.graph.functions.values())
        self._mutable_tables.adopt(op for op in tables if op.traits.is_mutable)
        if not (fixed := [op for op in tables if not op.traits.is_mutable]):
            return [self._mutable_tables]
        arguments = without_tensors(key)
        alike = (t for k, t in self.traces.copy().items() if without_tensors(k) == arguments)
        owner = next((owner for trace in alike for owner in trace.state.tables[1:]), OwnTables())
        owner.adopt(fixed)
        return [self._mutable_tables, owner]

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
        keys = {trace: key for key, trace in self.traces.copy().items()}
        newest = sorted(keys, key=operator.attrgetter("used_at"), reverse=True)
        if (now := context.epoch.value) != self._checked_at:
            self._checked_at = now
            for trace in newest:
                trace.drop_outdated_plan()
        going = newest[MOST_TRACES:]
        heavy = {trace: sizes for trace in newest[:MOST_TRACES] if (sizes := trace.constants)}
        largest = max((sum(sizes.values()) for sizes in heavy.values()), default=0)
        bytes_left = max(ALLOWED_BYTES, _ALLOWED_MULTIPLE * largest)
        held: dict[int, int] = {}
        for trace, sizes in heavy.items():
            bytes_left -= sum(map(sizes.__getitem__, sizes.keys() - held.keys()))
            if bytes_left >= 0:
                held |= sizes
            else:
                going.append(trace)
        for trace in going:
            self._drop(keys[trace], trace)
        return held

    def _drop(self, key: Hashable, trace: Trace) -> None:
        for quick_key in [k for k, found in self.quick.copy().items() if found is trace]:
            self.quick.pop(quick_key, None)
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
