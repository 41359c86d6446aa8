"""Keeps blocks of remote files in memory."""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, NamedTuple


class Key(NamedTuple):
    file: Hashable
    version: Hashable
    number: int


class _Block(NamedTuple):
    data: bytes
    fetched_at: float


class BlockCache:
    """At most `max_bytes` of blocks, none served more than `max_staleness` seconds after its fetch.

    The least recently used go first. Threads that want the same block share one fetch.
    """

    def __init__(
        self,
        block_size: int = 8 << 20,
        max_bytes: int = 128 << 20,
        max_staleness: float = 60,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.block_size, self.max_bytes, self.max_staleness = block_size, max_bytes, max_staleness
        self._clock = clock
        self._blocks: OrderedDict[Key, _Block] = OrderedDict()
        self._fetches: dict[Key, Future[bytes]] = {}
        self._lock = threading.Lock()
        self.held_bytes = 0

    def block(self, key: Key, fetch: Callable[[], bytes]) -> bytes:
        mine: Future[bytes] = Future()
        with self._lock:
            block = self._blocks.get(key)
            if block and self._is_fresh(block):
                self._blocks.move_to_end(key)
                return block.data
            pending = self._fetches.setdefault(key, mine)
        if pending is mine:
            self._fetch(key, fetch, mine)
        return pending.result()

    def forget(self, file: Hashable, except_version: Hashable = None) -> None:
        """Drop the blocks of `file`, also those that are on their way."""

        def is_outdated(key: Key) -> bool:
            return key.file == file and key.version != except_version

        with self._lock:
            for key in list(filter(is_outdated, self._blocks)):
                self._drop(key)
            for key in list(filter(is_outdated, self._fetches)):
                del self._fetches[key]

    def _fetch(self, key: Key, fetch: Callable[[], bytes], outcome: Future[bytes]) -> None:
        started = self._clock()
        try:
            outcome.set_result(fetch())
        except BaseException as fault:  # whatever it is, the waiting threads must wake
            outcome.set_exception(fault)
        with self._lock:
            if self._fetches.get(key) is outcome:
                del self._fetches[key]
                if outcome.exception() is None:
                    self._keep(key, _Block(outcome.result(), started))

    def _keep(self, key: Key, block: _Block) -> None:
        for old in [k for k, held in self._blocks.items() if k == key or not self._is_fresh(held)]:
            self._drop(old)
        if len(block.data) <= self.max_bytes:
            self._blocks[key] = block
            self.held_bytes += len(block.data)
        while self.held_bytes > self.max_bytes:
            self._drop(next(iter(self._blocks)))

    def _drop(self, key: Key) -> None:
        self.held_bytes -= len(self._blocks.pop(key).data)

    def _is_fresh(self, block: _Block) -> bool:
        return self._clock() - block.fetched_at <= self.max_staleness


shared = BlockCache()


def start_afresh(**limits: Any) -> None:
    """Replace the shared cache with an empty one, whose other limits are the same."""
    global shared
    kept = {name: getattr(shared, name) for name in ("block_size", "max_bytes", "max_staleness")}
    shared = BlockCache(**kept | limits)


os.register_at_fork(after_in_child=start_afresh)  # the threads that were fetching are not there
