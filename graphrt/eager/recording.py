"""What a tape holds: the eager ops that ran, or the nodes that were added to a graph."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from graphrt.autodiff import custom
from graphrt.autodiff.engine import Record, backpropagate, identity_record, influenced, zeros_for
from graphrt.autodiff.guarded import masked
from graphrt.autodiff.records import UNRECORDED_BY, current_tape
from graphrt.builder.apply import Readable, tensors_in, to_tensor
from graphrt.eager.fastpath import thread_state
from graphrt.eager.scopes import remove_from
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import UnimplementedError
from graphrt.ir import dispatch
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph, Operation, Tensor, note_variable, scopes
from graphrt.ir.indexed_slices import dense
from graphrt.ir.operators import Concrete

if TYPE_CHECKING:
    from graphrt.eager.prepared import PreparedOp


class _Exit(NamedTuple):
    """A tracked tensor that went into a graph, after `position` ops had been recorded."""

    tensor: EagerTensor
    position: int
    where: str


class Recording:
    """The eager ops that have read a watched tensor, or the result of another such op."""

    graph = None

    def __init__(self) -> None:
        self._tracked: dict[int, EagerTensor] = {}
        self._records: list[Record] = []
        self._exits: dict[int, _Exit] = {}  # each tensor's first

    def start(self) -> None:
        thread_state().tapes.append(self)

    def stop(self) -> None:
        remove_from(thread_state().tapes, self)

    def convert(self, value: Any, dtype: DType | None = None) -> EagerTensor:
        return dispatch.load_eager().to_eager(value, dtype)

    def watch(self, tensors: Sequence[EagerTensor]) -> None:
        self._tracked.update((id(tensor), tensor) for tensor in tensors)

    def watch_handle(self, handle: EagerTensor) -> None:
        self._tracked[id(handle)] = handle

    def tracks(self, tensor: EagerTensor) -> bool:
        return id(tensor) in self._tracked

    def record(self, op: PreparedOp, inputs: list[EagerTensor], outputs: list[EagerTensor]) -> None:
        is_reached = not self._tracked.keys().isdisjoint(map(id, inputs))
        if is_reached and outputs and op.definition.declaration.differentiable:
            self.add(Record(op.type, op.definition, op.attrs, inputs, outputs[:], None, op.name))

    def add(self, record: Record) -> None:
        self._records.append(record)
        for tensor in record.outputs:
            self._tracked[id(tensor)] = tensor

    def record_copy(self, original: EagerTensor, copy: EagerTensor) -> None:
        if self.tracks(original):
            self.add(identity_record(original, copy))

    def record_exit(self, value: Any, where: str) -> None:
        given: Any
        for given in tensors_in(value):
            if not isinstance(given, Concrete):
                continue
            if isinstance(given, Readable):
                note_variable(given)
                given = given._eager_handle  # type: ignore[attr-defined]
            if self.tracks(given):
                self._exits.setdefault(id(given), _Exit(given, len(self._records), where))

    @contextlib.contextmanager
    def ignoring_exits(self) -> Iterator[None]:
        before, self._exits = self._exits, {}
        try:
            yield
        finally:
            self._exits = before

    def check_exits(self, targets: Sequence[Any], sources: Sequence[Any]) -> None:
        """Refuse a gradient that may lack a part, because the part leads through a graph.

        What comes back from there is NumPy's, so only a target that is older cannot depend on it.
        """
        if not self._exits or not targets:
            return
        records = self._records
        made_at = {id(y): i for i, record in enumerate(records) for y in record.outputs}
        latest = max(made_at.get(id(target), len(records)) for target in targets)
        reached = influenced(records, filter(self.tracks, sources))
        for tensor, position, where in self._exits.values():
            if id(tensor) in reached and position <= latest:
                raise UnimplementedError(
                    f"a value that depends on a source was {where}. A tape cannot "
                    "differentiate through that, so the gradient would lack that part.",
                    "to treat the results as constants, do that under tape.stop_recording() or "
                    "give ops.StopGradient(value); else use graphrt.gradients in the graph.",
                )

    def gradients(self, seeds: Sequence[tuple[Any, Any]], sources: Sequence[Any]) -> list[Any]:
        """For each source, from pairs of a target and its gradient or None."""
        watched = list(dict.fromkeys(filter(self.tracks, sources)))
        found = map(masked, backpropagate(self._records[:], seeds, watched))
        return list(map(dict(zip(watched, found, strict=True)).get, sources))


class GraphRecording:
    """The same for a graph. Nodes are looked at only when the tape is next used."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._watched: set[Tensor] = set()
        self._recorded: set[Operation] = set()
        self._seen: set[Operation] | None = None  # None while it is stopped
        self._number = int.from_bytes(os.urandom(7)) + 1  # that no loaded graph has either
        self._stopped_in: tuple[Graph, set[Operation]] | None = None  # a body, and its nodes then

    def start(self) -> None:
        self._seen = set(self.graph.operations)
        if self._stopped_in is not None:
            (body, earlier), self._stopped_in = self._stopped_in, None
            for op in body:
                if op not in earlier and op.inputs:
                    op.set_attr(UNRECORDED_BY, [*op.attrs.get(UNRECORDED_BY, ()), self._number])

    def stop(self) -> None:
        self._catch_up()
        self._seen = None
        body = scopes.graphs[-1] if scopes.graphs else self.graph
        if body is not self.graph and body.lies_in(self.graph):
            self._stopped_in = body, set(body.operations)

    def convert(self, value: Any, dtype: DType | None = None) -> Tensor:
        with self.graph as graph:
            return graph.capture(to_tensor(graph, value, dtype))

    def watch(self, tensors: Sequence[Tensor]) -> None:
        self._catch_up()
        self._watched.update(tensors)

    def watch_handle(self, handle: Any) -> None:
        self._watched.add(self.convert(handle))

    def tracks(self, tensor: Tensor) -> bool:
        return tensor in self._watched or tensor.op in self._recorded

    def gradients(self, seeds: Sequence[tuple[Any, Any]], sources: Sequence[Any]) -> list[Any]:
        from graphrt.autodiff.graphs import gradients

        self._catch_up()
        watched = list(dict.fromkeys(filter(self.tracks, sources)))
        if not watched or not seeds:
            return [None] * len(sources)
        unrecorded = [t for op in self.graph if op not in self._recorded for t in op.outputs]
        targets, weights = zip(*seeds, strict=True)
        with self.graph, contextlib.ExitStack() as stack:
            stack.callback(current_tape.reset, current_tape.set(self._number))
            found = gradients(targets, watched, weights, stop_gradients=unrecorded)
        return list(map(dict(zip(watched, found, strict=True)).get, sources))

    def _catch_up(self) -> None:
        if self._seen is not None:
            for op in self.graph:
                if op not in self._seen and any(map(self.tracks, op.inputs)):
                    self._recorded.add(op)
                self._seen.add(op)


def attach_gradient(results: list[Any], sources: list[Any], gradient: custom.Gradient) -> list[Any]:
    outputs = [result._alias(result._placed) for result in results]
    to_eager = dispatch.load_eager().to_eager

    def backward(grads: list[Any], needs: list[bool]) -> list[Any]:
        pairs = zip(outputs, grads, strict=True)
        found = gradient([zeros_for(y) if grad is None else dense(grad) for y, grad in pairs])
        return [
            to_eager(grad, x.known_item.dtype if x.known_item else x.dtype)
            if needed and grad is not None
            else None
            for x, grad, needed in zip(sources, found, needs, strict=True)
        ]

    for tape in thread_state().tapes:
        if any(map(tape.tracks, sources)):
            tape.add(Record("IdentityN", None, {}, sources, outputs, backward, "custom_gradient"))
    return outputs
