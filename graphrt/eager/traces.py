"""One trace of a Python function, and the ways to run it."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from graphrt import forking
from graphrt.builder.apply import find_graph, to_tensor
from graphrt.builder.constants import FEWEST_BYTES_SHARED, interned
from graphrt.eager.context import PrivateContext
from graphrt.eager.execution import execute, to_eager
from graphrt.eager.fastpath import Runner, runs_directly
from graphrt.eager.origins import origins
from graphrt.eager.prepared import EagerSession, PreparedOp
from graphrt.eager.scopes import detached
from graphrt.eager.specs import TensorSpec, known_of, map_tensors
from graphrt.eager.tensors import EagerTensor
from graphrt.eager.tracing import Traced, valid_name
from graphrt.errors import UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.graph import Graph, Operation, Tensor, note_variable
from graphrt.ir.known import Known
from graphrt.ir.subgraph import all_operations, called_functions
from graphrt.ir.values import frozen
from graphrt.ops.stateful.table_storage import Table
from graphrt.ops.stateful.variables import Variable as Storage
from graphrt.runtime.plan.planners import Planner

if TYPE_CHECKING:
    from graphrt.runtime.plan.plans import Plan

Listener = Callable[[], Callable[[], None] | None]
_tick = itertools.count().__next__


class Signature(NamedTuple):
    """A graph that calls the trace, with what it captured built in as far as that can be."""

    session: EagerSession
    inputs: list[Tensor]
    outputs: list[Tensor]
    node: Operation
    fed: list[Any]  # the captured tensors that are further inputs


class _TracePlanner(Planner):
    """Tells when it has planned, and can give up a plan before its next run asks for another."""

    def __init__(self, signature: Signature, on_change: Listener) -> None:
        session, inputs, outputs, node, *_ = signature
        fetches = session.fetches_for(outputs, node)
        super().__init__(session.planning, session.context, fetches, inputs)
        self._on_change = on_change
        self.constants: dict[int, int] = {}

    def _plan_anew(self) -> Plan:
        with detached():
            plan = super()._plan_anew()
        self.constants = _constants_of(all_operations(plan.graph))
        if (listener := self._on_change()) is not None:
            listener()
        return plan

    def drop_if_outdated(self) -> bool:
        if not self._lock.acquire(blocking=False):  # it is planning
            return False
        try:
            changed = self._latest[0].assumptions.changed_values() if self._latest else []
            if changed:
                self._planning.refolds.update(changed)
                self._latest, self.constants = None, {}
            return bool(changed)
        finally:
            self._lock.release()


class Trace:
    """`on_change` gives the function to call after each planning, or None."""

    def __init__(
        self, traced: Traced, name: str, state: PrivateContext, on_change: Listener
    ) -> None:
        self.used_at = _tick()
        self.state, self._on_change = state, on_change
        self._runner: Runner | None = None
        self.specs, self.results, self.keys = traced.specs, traced.results, traced.keys
        self._captured = traced.captured
        self._variables = [weakref.ref(variable) for variable in traced.variables]
        arguments = [known_of(tensor) for tensor in (*self.specs, *self._captured)]
        self.op = PreparedOp.call_of(traced.function, arguments, valid_name(name), self.state)
        self._is_local = all(isinstance(t, EagerTensor) and not t._placed for t in self._captured)
        self._is_local &= self.op.named_task is None
        self.op.trace = weakref.ref(self) if self._is_local else None
        is_flat = type(self.results) in (tuple, list) and all(
            isinstance(item, TensorSpec) for item in self.results
        )
        self._sequence = type(self.results) if is_flat else None
        bodies = [op for function in called_functions([self.op.node]) for op in function.graph]
        self._constants = _constants_of(bodies) | {
            id(tensor): (tensor.shape.size or 0) * tensor.dtype.itemsize
            for tensor in self._captured
            if isinstance(tensor, EagerTensor)
        }

    @property
    def constants(self) -> dict[int, int]:
        """The bytes of each array that it keeps alive, by id."""
        return self._constants | self._planner.constants if self._runner else self._constants

    def drop_outdated_plan(self) -> None:
        """Such a plan holds an old value of each variable that it has folded."""
        if self._runner is not None and self._planner.drop_if_outdated():
            self._runner = None

    def run(self, tensors: list[Any]) -> Any:
        """The results for one tensor for each of `specs`, nested as the Python function's were."""
        self.used_at = _tick()
        if self._is_local and runs_directly(tensors):
            outputs = (self._runner or self._new_runner()).run(tensors + self.signature.fed)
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
        with graph, graph.all_or_nothing():
            return self.op.add_to(graph, [to_tensor(graph, tensor) for tensor in inputs]).outputs[:]

    def _new_runner(self) -> Runner:
        runner = self._runner = Runner(self._planner, self.state.epoch, self.op.output_dtypes)
        return runner

    @forking.cached_property
    def _planner(self) -> _TracePlanner:
        return _TracePlanner(self.signature, self._on_change)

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
        session = EagerSession(graph, self.state, optimize=True)
        return Signature(session, inputs, outputs, node, fed)

    def _built_in(self, graph: Graph, tensor: Any) -> Tensor | None:
        """A constant or a variable's node, so that the plan can fold and pack weights."""
        if not isinstance(tensor, EagerTensor):
            return None
        if not tensor.dtype.is_handle:
            return graph.add_constant(interned(frozen(tensor._array())), "captured")
        if tensor.payload is not None or tensor.dtype is not dtypes.resource:
            return None
        if not isinstance(storage := tensor.contents(), Storage):
            return self._loaded_table(graph, storage) if isinstance(storage, Table) else None
        item = tensor.known_item or Known(storage.dtype)
        attrs = {"dtype": item.dtype, "shape": item.shape, "shared_name": f"captured_{id(storage)}"}
        name = graph.unique_name(valid_name(storage.name))
        handle = graph.add("VarHandleOp", (), attrs, name=name).outputs[0]
        self.state.resources[handle.known.resource] = storage
        return handle

    def _loaded_table(self, graph: Graph, table: Table) -> Tensor | None:
        maker = origins[table].node if table in origins else None
        if maker is None or (maker.inputs and maker.outputs[0].is_ref):
            return None
        op_type = f"{maker.type}V2" if maker.outputs[0].is_ref else maker.type
        settings = [graph.add_constant(tensor.known.constant) for tensor in maker.inputs]  # type: ignore[arg-type]
        attrs = {key: value for key, value in maker.attrs.items() if not key.startswith("_")}
        attrs |= {"container": "", "shared_name": f"captured_{id(table)}"}
        node = graph.add(op_type, settings, attrs, name=graph.unique_name(valid_name(maker.name)))
        self.state.resources[node.declared.key] = table  # type: ignore[attr-defined]
        return node.outputs[0]

    def as_signature(self) -> Signature:
        """What `graphrt.freeze` takes."""
        if self.signature.fed:
            raise UnimplementedError(
                f"the function uses {self.signature.fed[0]!r}, which cannot be made a constant.",
                "make tables inside the function, and keep its variables on a CPU.",
            )
        return self.signature


def _constants_of(ops: Iterable[Operation]) -> dict[int, int]:
    values = (op.attrs["value"] for op in ops if op.type == "Const")
    return {id(value): value.nbytes for value in values if value.nbytes >= FEWEST_BYTES_SHARED}
