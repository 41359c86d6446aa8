"""An eager op whose attributes and dtypes are settled. It runs as the plan of a one-node graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from graphrt import forking
from graphrt.builder.apply import add_in_scope, group_results
from graphrt.eager import handles
from graphrt.eager.context import PrivateContext, context
from graphrt.eager.fastpath import Prepared, Runner
from graphrt.eager.scopes import detached
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import FailedPreconditionError
from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef
from graphrt.ir.blame import name_node
from graphrt.ir.context import Context
from graphrt.ir.devices import DeviceSpec, parse_device
from graphrt.ir.dtypes import DType
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.opdef import OpDef
from graphrt.ir.registry import op_def
from graphrt.ir.resources import ANONYMOUS
from graphrt.ir.shape import Shape
from graphrt.ir.subgraph import called_functions
from graphrt.runtime.session import Session


class EagerSession(Session):
    """A Session whose state is the eager context's."""

    def __init__(self, graph: Graph, state: Context, *, optimize: bool, **options: Any) -> None:
        super().__init__(graph, optimize, context.threads, **options)
        self.context = state
        self.planning.has_default_threads = context.has_default_threads

    def runner(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], target: Operation | None = None
    ) -> Runner:
        """What computes `outputs`, and runs `target` if that has effects, from eager tensors."""
        with detached():
            planner = self._planner(self.fetches_for(outputs, target), inputs)
            planner.current_plan()
        return Runner(planner, self.context.epoch, [tensor.dtype for tensor in outputs])

    def fetches_for(
        self, outputs: Sequence[Tensor], target: Operation | None
    ) -> list[Tensor | Operation]:
        if target is None or not target.has_effects:
            return [*outputs]
        return [*outputs, self.graph.add("NoOp", control_inputs=[target])]


class PreparedOp(Prepared):
    """What a device is asked to execute: `type` with `attrs`, on flat inputs.

    `functions` are those that the type or the attributes name. `arguments`, if given, hold of
    every input that it will ever get.
    """

    def __init__(
        self,
        definition: OpDef,
        attrs: Mapping[str, Any],
        input_dtypes: Sequence[DType],
        functions: Mapping[str, Function],
        *,
        name: str | None = None,
        arguments: Sequence[Known] | None = None,
        state: Context = context,
    ) -> None:
        self.type, self.definition = definition.name, definition
        self.name = name or self.type.lstrip("_")
        self.attrs = dict(attrs)
        self.functions = functions
        self.arguments = arguments
        self.state = state
        self.input_dtypes = list(input_dtypes)
        self.takes_list = [arg.is_list for arg in definition.inputs]
        self.has_one_result = [arg.is_list for arg in definition.outputs] == [False]
        self.splits: dict[Hashable, Any] = {}  # see calls.py
        self.trace: Callable[[], Any] | None = None  # a weak reference to the one that it calls
        self._refuse_if_graph_only()
        definition.complete_attrs(self.attrs)
        self.node = self.as_node(arguments or [Known(dtype) for dtype in input_dtypes])
        self.output_dtypes = [tensor.dtype for tensor in self.node.outputs]
        self._makes_resource = (
            self.output_dtypes == [dtypes.resource] and "shared_name" in self.attrs
        )
        self.is_special = bool(functions) or self._makes_resource

    @classmethod
    def call_of(
        cls, function: Function, arguments: Sequence[Known], name: str, state: Context
    ) -> PreparedOp:
        taken = [tensor.dtype for tensor in function.inputs]
        attrs = {
            "Tin": taken,
            "Tout": [tensor.dtype for tensor in function.outputs],
            "f": FuncRef(function.name),
        }
        definition = op_def("Stateful" * function.has_effects + "PartitionedCall")
        functions = {function.name: function}
        return cls(definition, attrs, taken, functions, name=name, arguments=arguments, state=state)

    @forking.cached_property
    def named_task(self) -> DeviceSpec | None:
        """The first task of a cluster that a node in its functions is placed on."""
        nodes = (op for function in called_functions([self.node]) for op in function.graph)
        specs = (parse_device(op.device) for op in nodes if "job:" in op.device)
        return next((DeviceSpec(*s[:3]) for s in specs if s.job not in (None, "localhost")), None)

    def add_to(self, graph: Graph, inputs: Sequence[Tensor]) -> Operation:
        """Add a node that does what this op does."""
        for function in self.functions.values():
            graph.add_function(function)
        return add_in_scope(graph, self.type, inputs, self.attrs, self.name)

    def as_node(self, arguments: Sequence[Known]) -> Operation:
        """The op in a graph of its own, with a Placeholder for each input."""
        graph = Graph()
        names = [arg.name for arg, _ in self.definition.flat_inputs(self.attrs)]
        if self.definition.traits.family == "PartitionedCall":
            names = [tensor.op.name for tensor in self.functions[self.attrs["f"].name].inputs]
        names += ["extra"] * (len(arguments) - len(names))
        pairs = zip(arguments, names, strict=False)
        with detached():
            return self.add_to(graph, [graph.add_placeholder(*pair) for pair in pairs])

    def compute(self, inputs: list[EagerTensor]) -> list[EagerTensor]:
        """Run on this thread, from tensors that are on a CPU."""
        if not self._makes_resource:
            return self.run_kernels(inputs)
        is_shared = self.attrs["shared_name"] not in ("", ANONYMOUS)
        state = PrivateContext(shares_resources=is_shared)  # else the handle alone keeps it alive
        (resource,) = evaluate_op(self.node, [tensor.contents() for tensor in inputs], state)
        handle = handles.holding(resource, dtypes.resource)
        handle.known_item = self.node.outputs[0].known.item
        return [handle]

    def make_runner(self, ranks: Sequence[int | None]) -> Runner:
        node = self.as_node(self.arguments or [Known(dtype) for dtype in self.input_dtypes])
        if self.arguments is None:
            # Told only now, so that a wrong rank is reported by a run, with the whole shapes.
            for tensor, rank in zip(node.inputs, ranks, strict=False):
                tensor.op.assumed = None
                tensor.op.set_attr("shape", Shape.of_rank(rank))
        session = EagerSession(node.graph, self.state, optimize=bool(self.functions))
        return session.runner(node.inputs, node.outputs, node)

    def grouped(self, outputs: list[EagerTensor]) -> Any:
        return group_results(self.definition, self.attrs, outputs, None)

    def _refuse_if_graph_only(self) -> None:
        has_refs = any(arg.is_ref for arg in (*self.definition.inputs, *self.definition.outputs))
        if has_refs or self.definition.traits.is_placeholder or self.definition.traits.dataflow:
            error = FailedPreconditionError(
                "it has a meaning only in a graph, and there is no graph to add it to.",
                "build it inside `with graphrt.Graph() as g:`.",
            )
            raise name_node(error, self.name, self.type)

    def __repr__(self) -> str:
        return f"<PreparedOp {self.type} {self.input_dtypes} -> {self.output_dtypes}>"
