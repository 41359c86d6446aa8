"""One trace of a Python function, and the ways to run it."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from graphrt import forking
from graphrt.builder.apply import find_graph, to_tensor
from graphrt.eager.context import PrivateContext
from graphrt.eager.execution import execute, to_eager
from graphrt.eager.fastpath import Runner, runs_directly
from graphrt.eager.prepared import EagerSession, PreparedOp
from graphrt.eager.scopes import detached
from graphrt.eager.specs import TensorSpec, known_of, map_tensors
from graphrt.eager.tensors import EagerTensor
from graphrt.eager.tracing import Traced, valid_name
from graphrt.errors import UnimplementedError
from graphrt.ir.dispatch import note_variable
from graphrt.ir.graph import Graph
from graphrt.ir.known import Known
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.values import frozen
from graphrt.ops.variables import Variable as Storage


class Signature(NamedTuple):
    """A graph that calls the trace, with what it captured built in as far as that can be."""

    session: EagerSession
    inputs: list[Tensor]
    outputs: list[Tensor]
    node: Operation
    fed: list[Any]  # the captured tensors that are further inputs


class Trace:
    def __init__(self, traced: Traced, name: str) -> None:
        self.specs, self.results = traced.specs, traced.results
        self._captured = traced.captured
        self._variables = [weakref.ref(variable) for variable in traced.variables]
        self._state = PrivateContext(shares_resources=True)
        arguments = [known_of(tensor) for tensor in (*self.specs, *self._captured)]
        self.op = PreparedOp.call_of(traced.function, arguments, valid_name(name), self._state)
        self._is_local = all(isinstance(t, EagerTensor) and not t._placed for t in self._captured)
        self._is_local &= self.op.named_task is None
        is_flat = type(self.results) in (tuple, list) and all(
            isinstance(item, TensorSpec) for item in self.results
        )
        self._sequence = type(self.results) if is_flat else None

    def run(self, tensors: list[Any]) -> Any:
        """The results for one tensor for each of `specs`, nested as the Python function's were."""
        if self._is_local and runs_directly(tensors):
            outputs = self._runner.run(tensors + self.signature.fed)
        else:
            outputs = self._apply([*tensors, *self._captured])
        if type(self.results) is TensorSpec:
            return outputs[0]
        if self._sequence is not None:
            return self._sequence(outputs)
        rest = iter(outputs)
        return map_tensors(self.results, lambda _: next(rest))

    def _apply(self, inputs: list[Any]) -> list[Any]:
        """Apply the call as an op, which a graph, a device, an executor or a tape can take."""
        for reference in self._variables:
            if (variable := reference()) is not None:
                note_variable(variable)
        graph = find_graph(inputs[: len(self.specs)])
        if graph is None:
            return execute(self.op, [to_eager(tensor) for tensor in inputs])
        with graph, graph._all_or_nothing():
            return self.op.add_to(graph, [to_tensor(graph, tensor) for tensor in inputs]).outputs[:]

    @forking.cached_property
    def _runner(self) -> Runner:
        session, inputs, outputs, node, _ = self.signature
        return session.runner(inputs, outputs, node)

    @forking.cached_property
    def signature(self) -> Signature:
        graph, fed = Graph(), []
        inputs = [graph.add_placeholder(spec.known, spec.name or "input") for spec in self.specs]
        arguments = inputs[:]
        for tensor in self._captured:
            built_in = self._built_in(graph, tensor)
            if built_in is None:
                built_in = graph.add_placeholder(known_of(tensor), "captured")
                inputs.append(built_in)
                fed.append(tensor)
            arguments.append(built_in)
        with detached():
            node = self.op.add_to(graph, arguments)
        outputs = [graph.add("Identity", [y], {"T": y.dtype}).outputs[0] for y in node.outputs]
        return Signature(
            EagerSession(graph, self._state, optimize=True), inputs, outputs, node, fed
        )

    def _built_in(self, graph: Graph, tensor: Any) -> Tensor | None:
        """A constant or a variable's node, so that the plan can fold and pack weights."""
        if not isinstance(tensor, EagerTensor):
            return None
        if not tensor.dtype.is_handle:
            return graph.add_constant(frozen(tensor._array()), "captured")
        if tensor.payload is not None or not isinstance(storage := tensor._contents(), Storage):
            return None
        item = tensor._item or Known(storage.dtype)
        attrs = {"dtype": item.dtype, "shape": item.shape, "shared_name": f"captured_{id(storage)}"}
        name = graph.unique_name(valid_name(storage.name))
        handle = graph.add("VarHandleOp", (), attrs, name=name).outputs[0]
        self._state.resources[handle.known._resource] = storage
        return handle

    def _as_signature(self) -> Signature:
        """What `graphrt.freeze` takes."""
        if self.signature.fed:
            raise UnimplementedError(
                f"the function uses {self.signature.fed[0]!r}, which cannot be made a constant.",
                "make tables inside the function, and keep its variables on a CPU.",
            )
        return self.signature
