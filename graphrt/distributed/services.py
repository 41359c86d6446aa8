"""What answers a Peer: an object behind one handler of a Dask worker or scheduler."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import traceback
import uuid
from collections.abc import Callable
from typing import Any

from distributed.core import Status
from distributed.protocol.serialize import ToPickle

from graphrt.distributed.peers import Endpoint, Peer, unavailable
from graphrt.errors import Error, InternalError, ResourceExhaustedError


class Service:
    """Its methods are called on the server's event loop, and may return awaitables."""

    def __init__(self, server: Any, endpoint: Endpoint) -> None:
        self.server = server
        self.endpoint = endpoint
        server.handlers[endpoint.handler] = self._handle

    def ping(self) -> None:
        pass

    def close(self) -> None:
        self.server.handlers.pop(self.endpoint.handler, None)

    def _in_use(self, method: str) -> contextlib.AbstractAsyncContextManager[None]:
        """Encloses each call, so that Dask can be told of it."""
        raise NotImplementedError

    async def _handle(self, comm: Any, request: tuple[str, tuple[Any, ...]]) -> Any:
        method, arguments = request
        if method == "tether":
            with contextlib.suppress(OSError):
                await comm.read()
            self.close()
            return Status.dont_reply
        try:
            async with self._in_use(method):
                result = getattr(self, method)(*arguments)
                return ToPickle((await result if inspect.isawaitable(result) else result, None))
        except Exception as fault:
            return ToPickle((None, self._as_error(fault)))

    def _as_error(self, fault: Exception) -> Error:
        name = self.endpoint.name
        if isinstance(fault, MemoryError):
            return ResourceExhaustedError(f"{name} is out of memory.", "use smaller tensors.")
        if not isinstance(fault, Error):
            lines = "".join(traceback.format_exception(fault)).splitlines()
            return InternalError(f"{name} failed: {fault!r}.", details=lines)
        # A copy, without the frames of its traceback, which Dask would try to send as well.
        error = type(fault)(fault.cause, fault.fix, fault.details)
        error.node, error.op_type = fault.node, fault.op_type
        if error.node:
            error.details.append(f"on {name}")
        return error


def start_service(
    client: Any,
    name: str,
    address: str,
    install: Callable[[Endpoint], Any],
    seconds: float,
    nanny: str | None = None,
) -> Peer:
    """`install` is run on the event loop, and gives what to await until the service is there.

    That in turn gives the id of a worker's process, under its address.
    """
    endpoint = Endpoint(name, address, f"graphrt-{uuid.uuid4().hex}", nanny)

    async def installed() -> Any:
        return await asyncio.wait_for(install(endpoint), seconds)

    try:
        pids = asyncio.run_coroutine_threadsafe(installed(), client.loop.asyncio_loop).result()
    except (OSError, TimeoutError):
        raise unavailable(name, f"it does not answer at {address}") from None
    return Peer(client, endpoint._replace(pid=pids[address]) if nanny else endpoint)
