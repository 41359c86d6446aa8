"""A task's service in its worker process. It holds objects by key, and runs them on threads."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
import gc
import os
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from graphrt import _kernels
from graphrt.distributed.models import Loaded, Model
from graphrt.distributed.peers import Deadline, Endpoint, ask
from graphrt.distributed.services import Service
from graphrt.distributed.state import Key, Packed, changes_for, pack
from graphrt.distributed.steps import Step
from graphrt.distributed.usage import Reporter
from graphrt.eager import handles
from graphrt.eager.context import PrivateContext, context
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.tensors import EagerTensor
from graphrt.formats.graphdef.graphs import decode_graph
from graphrt.ir import rendezvous
from graphrt.ir.context import Context
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.runtime.restoring import replace_state
from graphrt.runtime.session import Session

# A run that waits for another task keeps its thread, so there must be one for every run.
_MOST_RUNS = 4096
_MOST_ABORTS_RECALLED = 4096
_COLLECTION_DELAY = 2.0


class Stored(NamedTuple):
    """An argument that the task holds already."""

    key: int


class PartSpec(NamedTuple):
    """One task's share of a graph, as it travels."""

    graph_def: bytes
    folder: Any
    fetches: list[str]
    feeds: list[str]


class Folders(NamedTuple):
    """Those that a Session's graph may use."""

    readable: list[Any]
    writable: list[Any]


def install(endpoint: Endpoint, store: Endpoint, threads: int, dask_worker: Any) -> int:
    _kernels.set_cancellation_check(rendezvous.check_current)
    context.threads, context.has_default_threads = threads, False
    TaskService(dask_worker, endpoint, store, threads)
    return os.getpid()


def _threaded(method: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    """Keeps a method off the event loop, which must go on answering pings."""

    @functools.wraps(method)
    def start(self: TaskService, *arguments: Any) -> Awaitable[Any]:
        return asyncio.get_running_loop().run_in_executor(self.executor, method, self, *arguments)

    return start


class TaskService(Service):
    def __init__(self, worker: Any, endpoint: Endpoint, store: Endpoint, threads: int) -> None:
        super().__init__(worker, endpoint)
        self.executor = ThreadPoolExecutor(_MOST_RUNS, "graphrt")
        self._threads = threads
        self._next_collection = 0.0
        self._held: dict[int, Any] = {}
        self._steps: dict[int, Step] = {}
        self._aborted: collections.deque[int] = collections.deque()
        self._counts: collections.Counter[str] = collections.Counter()
        self._reporter = Reporter(worker, endpoint, store, self._holds_state)

    def close(self) -> None:
        super().close()
        self._reporter.close()
        for step in self._steps.values():
            step.abort()
        self.free(list(self._held))
        self.executor.shutdown(wait=False, cancel_futures=True)

    def free(self, keys: Sequence[int]) -> None:
        for key in keys:
            item = self._held.pop(key, None)
            if isinstance(item, Context):
                item.resources.clear()
            if item is not None and not isinstance(item, EagerTensor):
                self._collect_soon()
        self._reporter.update()

    def _in_use(self, method: str) -> contextlib.AbstractAsyncContextManager[None]:
        is_upkeep = method in ("ping", "free", "statistics", "abort")
        return contextlib.nullcontext() if is_upkeep else self._reporter.call()

    def _holds_state(self) -> bool:
        """Plans are none, since they can be made again."""
        return any(
            item.resources
            if isinstance(item, Context)
            else isinstance(item, EagerTensor | Model | Loaded)
            for item in (context, *self._held.copy().values())
        )

    def _collect_soon(self) -> None:
        """Graphs and plans lie in cycles, whose weights a quiet worker would keep for long."""
        loop = asyncio.get_running_loop()
        if self._next_collection < loop.time():
            self._next_collection = loop.call_later(_COLLECTION_DELAY, gc.collect).when()

    def statistics(self) -> dict[str, int]:
        counted = ("parts_registered", "tensors_received", "runs_in_progress")
        tensors = sum(isinstance(item, EagerTensor) for item in list(self._held.values()))
        counts = {name: self._counts[name] for name in counted}
        return {"tensors_held": tensors, "models_loaded": Loaded.count, **counts}

    def deliver(self, step: int, key: str, value: Any) -> None:
        self._counts["tensors_received"] += 1
        self._step(step).deliver(key, value)

    def abort(self, step: int) -> None:
        """The step stays for a while, to turn away what is still on its way to it."""
        self._step(step).abort()
        self._aborted.append(step)
        if len(self._aborted) > _MOST_ABORTS_RECALLED:
            self._steps.pop(self._aborted.popleft(), None)

    async def step(
        self, key: int, deadline: Deadline, endpoints: Mapping[str, Endpoint], *call: Any
    ) -> Any:
        """Make `call`, a method's name and its arguments, in a way that can be aborted."""
        step = self._step(key)
        step.deadline, step.endpoints = deadline, endpoints
        self._counts["runs_in_progress"] += 1
        try:
            result = await self._run_step(step, *call)
        finally:
            self._counts["runs_in_progress"] -= 1
        self._steps.pop(key, None)  # the client aborts one that has failed
        return result

    @_threaded
    def _run_step(self, step: Step, method: str, *arguments: Any) -> Any:
        step.check()
        rendezvous.current.rendezvous = step
        try:
            result = getattr(self, method)(step, *arguments)
            step.await_sends()
            return result
        finally:
            rendezvous.current.rendezvous = None

    def _step(self, key: int) -> Step:
        if key not in self._steps:
            self._steps[key] = Step(key, self.server)
        return self._steps[key]

    # Graphs

    async def register(self, *arguments: Any) -> None:
        await self._plan(*arguments)
        self._counts["parts_registered"] += 1

    @_threaded
    def _plan(self, key: int, state: int, part: PartSpec, options: Mapping[str, Any]) -> None:
        graph = decode_graph(part.graph_def)
        graph.folder = part.folder
        session = Session(graph, **{**options, "threads": options.get("threads") or self._threads})
        session.context = self._held.setdefault(state, session.context)
        self._held[key] = session.make_callable(part.fetches, part.feeds)

    def run_part(self, step: Step, part: int, values: Sequence[Any]) -> list[Any]:
        return self._held[part](*values, timeout=step.deadline.seconds_left)

    def run_part_eagerly(
        self, step: Step, part: int, inputs: Sequence[Any], outputs: Sequence[tuple[int, DType]]
    ) -> list[Known]:
        """The part's first results stay here."""
        results = self.run_part(step, part, [self._tensor(x).contents() for x in inputs])
        tensors = [as_eager(y, dtype) for y, (_, dtype) in zip(results, outputs, strict=False)]
        return self._keep(step, [key for key, _ in outputs], tensors)

    # Saving and restoring

    @_threaded
    def pack(self, state: int, left_out: Collection[Key]) -> dict[Key, Packed]:
        return pack(self._held[state], left_out) if state in self._held else {}

    def stage(self, key: int, state: int, folders: Folders, packed: Mapping[Key, Packed]) -> None:
        target = self._held.setdefault(state, Context(*folders))
        self._held[key] = target.epoch, *changes_for(target, packed)

    @_threaded
    def commit(self, key: int) -> None:
        replace_state(*self._held.pop(key))

    # Eager tensors and ops

    @_threaded
    def prepare(self, key: int, graph_def: bytes, name: str, known: list[Known] | None) -> None:
        node = decode_graph(graph_def).operation(name)
        assert node.definition is not None
        self._held[key] = PreparedOp(
            node.definition,
            node.attrs,
            [tensor.dtype for tensor in node.inputs],
            {function.name: function for function in node.functions},
            name=name,
            arguments=known,
            state=PrivateContext(shares_resources=True),
        )

    def run_op(self, step: Step, op: int, inputs: Sequence[Any], keys: list[int]) -> list[Known]:
        return self._keep(step, keys, self._held[op].compute([self._tensor(x) for x in inputs]))

    def store(self, key: int, value: tuple[Any, DType]) -> None:
        self._held[key] = self._tensor(value)

    def load(self, key: int) -> tuple[Any, DType]:
        tensor = self._held[key]
        return tensor.contents(), tensor.dtype

    async def mirror(self, key: int, source: Endpoint, source_key: int) -> None:
        self.store(key, await ask(self.server.rpc, source, "load", source_key))
        self._counts["tensors_received"] += 1

    def _tensor(self, argument: Any) -> EagerTensor:
        return self._held[argument.key] if isinstance(argument, Stored) else as_eager(*argument)

    def _keep(self, step: Step, keys: Sequence[int], tensors: list[EagerTensor]) -> list[Known]:
        step.check()  # else nobody is left to free them
        self._held.update(zip(keys, tensors, strict=True))
        return [tensor.known for tensor in tensors]

    # Batch inference

    def hold_model(self, key: int, model: Model) -> None:
        self._held[key] = model

    def pin_model(self, key: int, token: str) -> None:
        self._held[key] = Loaded.of(token)

    @_threaded
    def run_model(self, model: int, batch: Sequence[Any]) -> list[Any]:
        return self._held[model].run(batch, self._threads)


def as_eager(value: Any, dtype: DType) -> EagerTensor:
    if dtype.is_handle:
        return handles.holding(value, dtype)
    return handles.from_array(np.asarray(value, dtype.numpy), dtype)
