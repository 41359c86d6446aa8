"""A model for batch inference: frozen by the client, and loaded once in each worker process."""

from __future__ import annotations

import os
import threading
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from graphrt.errors import InvalidArgumentError, suggest
from graphrt.formats.graphdef.graphs import decode_graph
from graphrt.formats.graphdef.saving import serialize_graph
from graphrt.formats.models import read_model
from graphrt.fs.files import listing
from graphrt.ir.graph import Graph, Tensor
from graphrt.ir.subgraph import find_tensor
from graphrt.ir.walk import ancestors
from graphrt.runtime.freezing import freeze
from graphrt.runtime.saved_model import SavedModel
from graphrt.runtime.session import Session

Tensors = dict[Any, Tensor]  # by the key that batches and results use


class Loaded:
    """A process has one for each model, for as long as something refers to it."""

    count: ClassVar[int] = 0  # of the models that this process has loaded
    _by_token: ClassVar[weakref.WeakValueDictionary[str, Loaded]] = weakref.WeakValueDictionary()
    _finding: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self) -> None:
        self.call: Callable[..., Any] | None = None
        self.lock = threading.Lock()

    @classmethod
    def of(cls, token: str) -> Loaded:
        with cls._finding:
            return cls._by_token.setdefault(token, cls())


class Model:
    """It has no state, so a batch may be run again anywhere."""

    def __init__(self, token: str, graph_def: bytes, feeds: list[str], fetches: list[str]) -> None:
        self.token = token
        self._graph_def, self._feeds, self._fetches = graph_def, feeds, fetches
        self._loaded = Loaded.of(token)

    def run(self, batch: Sequence[Any], threads: int) -> list[Any]:
        """One batch at a time, since each takes all of the worker's threads."""
        with self._loaded.lock:
            if self._loaded.call is None:
                session = Session(decode_graph(self._graph_def), threads=threads)
                self._loaded.call = session.make_callable(self._fetches, self._feeds)
                Loaded.count += 1
            return self._loaded.call(*batch)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.token, self._graph_def, self._feeds, self._fetches)


def freeze_model(source: Any, inputs: Any, outputs: Any) -> tuple[Model, Tensors, Tensors]:
    """The model, and its inputs and outputs."""
    session, offered_inputs, offered_outputs = _open(source)
    graph = session.graph
    fetches = _chosen(graph, outputs, offered_outputs) or _only_result(graph)
    needed = ancestors(tensor.op for tensor in fetches.values())
    feeds = _chosen(graph, inputs, offered_inputs) or {
        op.name: op.outputs[0] for op in graph if op in needed and op.traits.is_placeholder
    }
    names = [[tensor.name for tensor in tensors.values()] for tensors in (feeds, fetches)]
    graph_def = b"".join(serialize_graph(freeze(session, names[1], names[0])))
    return Model(uuid.uuid4().hex, graph_def, *names), feeds, fetches


def _open(source: Any) -> tuple[Session, Tensors, Tensors]:
    """A Session with the model's state, and the inputs and outputs of its signature if any."""
    if isinstance(source, str | os.PathLike):
        found = read_model(source)
        source = SavedModel(found) if found.format == "SavedModel" else found.graph
        if isinstance(source, Graph) and found.checkpoint:
            source = Session(source)
            source.restore(found.checkpoint)
    if isinstance(source, SavedModel):
        names = list(source.signatures)
        source = source.signatures[names[0] if len(names) == 1 else "serving_default"]
    if hasattr(source, "as_signature"):
        source = source.as_signature()
    if isinstance(source, Graph | Session):
        return source if isinstance(source, Session) else Session(source), {}, {}
    if not isinstance(getattr(source, "session", None), Session):
        raise InvalidArgumentError(
            f"{source!r} is not a model.",
            "give a path, a SavedModel, a signature, a traced function, a Session or a Graph.",
        )
    return source.session, _keyed(source.inputs), _keyed(source.outputs)


def _keyed(tensors: Mapping[str, Tensor] | Sequence[Tensor]) -> Tensors:
    return dict(tensors if isinstance(tensors, Mapping) else enumerate(tensors))


def _chosen(graph: Graph, wanted: Any, offered: Tensors) -> Tensors:
    if wanted is None:
        return offered
    chosen = {}
    for item in wanted if isinstance(wanted, list | tuple) else [wanted]:
        if offered and isinstance(item, str) and item not in offered and ":" not in item:
            keys = list(map(str, offered))
            fix = suggest(item, keys, f"use one of {listing(keys)}.")
            raise InvalidArgumentError(f"the signature has no {item!r}.", fix)
        tensor = offered[item] if item in offered else find_tensor(graph, item)
        chosen[getattr(item, "name", item)] = tensor
    return chosen


def _only_result(graph: Graph) -> Tensors:
    ends = [op for op in graph if op.inputs and op.outputs and not any(t.uses for t in op.outputs)]
    if len(ends) != 1:
        raise InvalidArgumentError(
            f"the graph's output is not clear: {len(ends)} nodes could be it.",
            f"name it with outputs=, perhaps among {listing([op.name for op in ends])}.",
        )
    return {ends[0].name: ends[0].outputs[0]}
