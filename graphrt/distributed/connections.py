"""Borrows connections from the pool of a Dask client, worker or scheduler, on its event loop.

A pool opens only so many, 512 by default, and then makes callers wait. Our calls may last for
hours and wait for each other, so the pool is given a further place for each.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import errno
import weakref
from collections.abc import AsyncIterator
from typing import Any

from graphrt.errors import ResourceExhaustedError

_CONNECT_SECONDS = 2.0
_MOST_OPENING = 8  # to one address; the rest of a burst mostly reuses what these have opened
_MOST_IDLE = 64  # to one address


class _Share:
    """Our part of one pool."""

    def __init__(self) -> None:
        self.in_use = self.places = 0
        self.gates: dict[str, asyncio.Semaphore] = collections.defaultdict(
            lambda: asyncio.Semaphore(_MOST_OPENING)
        )


_shares: weakref.WeakKeyDictionary[Any, _Share] = weakref.WeakKeyDictionary()


@contextlib.asynccontextmanager
async def borrowed(pool: Any, address: str, *, is_urgent: bool = False) -> AsyncIterator[Any]:
    """A connection. ConnectionRefusedError if there can be none; a silent server is waited for."""
    share = _shares.get(pool) or _shares.setdefault(pool, _Share())
    share.in_use += 1
    try:
        if share.in_use > share.places:
            share.places += 1
            pool.limit += 1
            pool.semaphore.release()
        async with contextlib.nullcontext() if is_urgent else share.gates[address]:
            comm = await _connect(pool, address)
        try:
            yield comm
        except BaseException:
            comm.abort()  # or its next user would get this reply
            raise
        finally:
            if len(pool.available[address]) >= _MOST_IDLE:
                comm.abort()
            pool.reuse(address, comm)
    finally:
        share.in_use -= 1


async def _connect(pool: Any, address: str) -> Any:
    while True:
        try:
            return await pool.connect(address, timeout=_CONNECT_SECONDS)
        except (OSError, RuntimeError) as fault:  # the latter from a closed pool
            cause = fault.__cause__ or fault
        if isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE):
            raise ResourceExhaustedError(
                f"there is no file descriptor left for a connection to {address}.",
                "raise the limit with `ulimit -n`, or make fewer calls at once.",
            )
        if not isinstance(cause, TimeoutError):
            raise ConnectionRefusedError(str(cause.__cause__ or cause))
