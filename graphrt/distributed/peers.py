"""Calls to a service on a Dask worker or scheduler, over Dask's connections and event loop.

Dask takes minutes to give up on a silent worker, so a peer is pinged for as long as a call lasts.
"""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import contextlib
import itertools
import math
import time
from collections.abc import Coroutine, Iterable
from typing import Any, NamedTuple

import cloudpickle
import psutil
from distributed.protocol.serialize import ToPickle

from graphrt.distributed.connections import borrowed
from graphrt.errors import (
    DeadlineExceededError,
    Error,
    InternalError,
    ResourceExhaustedError,
    UnavailableError,
)
from graphrt.runtime.refusals import checked_timeout

Future = concurrent.futures.Future[Any]

TICK = 0.25
_SILENT_TICKS = 14  # counted rather than timed, so that a stall of our own blames nobody
_TICKS_BEFORE_NANNY = 4
_FREEING_DELAY = 0.02  # in which further dropped handles join the same message

new_key = itertools.count(1).__next__


class Endpoint(NamedTuple):
    """One life of a service. A restarted worker has another `handler`, even at the same address."""

    name: str
    address: str
    handler: str
    nanny: str | None = None  # the address of the process that watches the worker's
    pid: int | None = None


_checks: dict[tuple[Any, Endpoint], asyncio.Task[None]] = {}


def unavailable(name: str, reason: str) -> UnavailableError:
    return UnavailableError(
        f"{name} is unavailable: {reason}.",
        "once its worker is back, or cluster.update has named another, restore a checkpoint "
        "and run again.",
    )


async def ask(pool: Any, endpoint: Endpoint, method: str, *arguments: Any) -> Any:
    """What the service's `method` returns or raises."""
    if method == "ping":
        return await _check_alive(pool, endpoint)
    request = _begin(_exchange(pool, endpoint, method, arguments))
    try:
        while not (await asyncio.wait([request], timeout=TICK))[0]:
            check = _shared_check(pool, endpoint)
            await asyncio.wait([request, check], return_when=asyncio.FIRST_COMPLETED)
            if request.done():
                break
            check.result()
        return request.result()
    finally:
        request.cancel()


def _shared_check(pool: Any, endpoint: Endpoint) -> asyncio.Task[None]:
    """However many calls wait for a peer, it is pinged once a tick."""
    key = pool, endpoint

    async def check() -> None:
        try:
            with contextlib.suppress(ResourceExhaustedError):  # which says nothing of the peer
                await _check_alive(pool, endpoint)
        except BaseException:
            del _checks[key]
            raise
        asyncio.get_running_loop().call_later(TICK, _checks.pop, key)

    if key not in _checks:
        _checks[key] = _begin(check())
    return _checks[key]


async def _check_alive(pool: Any, endpoint: Endpoint) -> None:
    """A worker cannot answer while a call holds its GIL, so its nanny may answer for it."""
    signs = [ping := _begin(_exchange(pool, endpoint, "ping", ()))]
    try:
        for tick in range(_SILENT_TICKS):
            if tick == _TICKS_BEFORE_NANNY and endpoint.nanny is not None:
                signs.append(_begin(_until_seen_running(pool, endpoint.nanny, endpoint.pid)))
            if (await asyncio.wait(signs, timeout=TICK, return_when=asyncio.FIRST_COMPLETED))[0]:
                if ping.done():
                    ping.result()
                return
        raise unavailable(endpoint.name, f"it has not answered for {_SILENT_TICKS * TICK:g} s")
    finally:
        for sign in signs:
            sign.cancel()


async def _until_seen_running(pool: Any, nanny: str, pid: int | None) -> None:
    def is_running(dask_worker: Any) -> bool:  # local, so that the nanny need not import graphrt
        halted = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)
        return dask_worker.pid == pid and psutil.Process(pid).status() not in halted

    while True:
        with contextlib.suppress(OSError, Error):
            async with borrowed(pool, nanny) as comm:
                await comm.write({"op": "run", "function": cloudpickle.dumps(is_running)})
                reply = await comm.read()
            if reply.get("result") is True:
                return
        await asyncio.sleep(2 * TICK)


def _begin(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    """A task whose failure asyncio does not log, since nobody may be left to want it."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return task


async def _exchange(pool: Any, endpoint: Endpoint, method: str, arguments: tuple[Any, ...]) -> Any:
    try:
        async with borrowed(pool, endpoint.address, is_urgent=method == "ping") as comm:
            await comm.write({"op": endpoint.handler, "request": ToPickle((method, arguments))})
            reply = await comm.read()
    except ConnectionRefusedError as fault:
        reason = f"no connection can be made to {endpoint.address} ({fault})"
        raise unavailable(endpoint.name, reason) from None
    except OSError:
        raise unavailable(endpoint.name, "its connection has closed") from None
    if reply is None:
        raise unavailable(endpoint.name, "it has been restarted or closed")
    if isinstance(reply, dict):
        raise InternalError(
            f"{endpoint.name} could not read the request: {reply.get('exception_text')}",
            "install the same packages there as here.",
        )
    result, error = reply
    if error is not None:
        raise error
    return result


class Peer:
    """The client's side of a service, for use from any thread but the event loop's.

    A call that never returns ties the two together. When its connection closes, the service frees
    all that it holds, and the peer is lost for good.
    """

    def __init__(self, client: Any, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._client = client
        self._dropped: collections.deque[int] = collections.deque()
        self._is_freeing = False
        self._tether = self._schedule(_exchange(client.rpc, endpoint, "tether", ()))

    @property
    def is_lost(self) -> bool:
        return self._tether.done()

    def start(self, method: str, *arguments: Any) -> Future:
        if self.is_lost:
            failed = Future()
            failed.set_exception(unavailable(self.endpoint.name, "its connection has closed"))
            return failed
        return self._schedule(ask(self._client.rpc, self.endpoint, method, *arguments))

    def call(self, method: str, *arguments: Any) -> Any:
        return self.start(method, *arguments).result()

    def free(self, key: int) -> None:
        """It takes no lock, because the garbage collector may call it anywhere."""
        self._dropped.append(key)
        if not self._is_freeing and not self.is_lost:
            self._is_freeing = True
            loop = self._client.loop.asyncio_loop
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(loop.call_later, _FREEING_DELAY, self.free_dropped)

    def free_dropped(self) -> Future:
        self._is_freeing = False
        keys = []
        with contextlib.suppress(IndexError):
            while True:
                keys.append(self._dropped.popleft())
        return self.start("free", keys)

    def close(self) -> None:
        self._tether.cancel()

    def _schedule(self, work: Coroutine[Any, Any, Any]) -> Future:
        return asyncio.run_coroutine_threadsafe(work, self._client.loop.asyncio_loop)


class Held:
    """Something that a service keeps under `key` for as long as this object lives."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.key = new_key()

    def __del__(self) -> None:
        self.peer.free(self.key)


class Deadline:
    """Travels as the seconds that are left, since machines' clocks differ."""

    def __init__(self, timeout: Any = None) -> None:
        self._at = math.inf if timeout is None else time.monotonic() + checked_timeout(timeout)

    @property
    def seconds_left(self) -> float | None:
        return None if self._at == math.inf else min(max(self._at - time.monotonic(), 0.0), 1e9)

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self._at

    def __reduce__(self) -> tuple[Any, ...]:
        return Deadline, (self.seconds_left,)


def late(awaited: Iterable[str]) -> Error:
    return DeadlineExceededError(
        f"the run did not finish within its timeout; it was waiting for {', '.join(awaited)}.",
        "allow it longer, or check that its loops end.",
    )


def results_of(futures: dict[str, Future], deadline: Deadline) -> dict[str, Any]:
    """The result of each task's call, or the first failure as soon as there is one."""
    done, waiting = concurrent.futures.wait(
        futures.values(), deadline.seconds_left, concurrent.futures.FIRST_EXCEPTION
    )
    results = {task: future.result() for task, future in futures.items() if future in done}
    if waiting:
        raise late(task for task in futures if task not in results)
    return results
