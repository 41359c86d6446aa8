"""A loaded model as eager code sees it: its variables, and its signatures as traced functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from graphrt import forking
from graphrt.builder.apply import tensors_in
from graphrt.eager import handles
from graphrt.eager.context import PrivateContext, confine, context
from graphrt.eager.lifting import lift
from graphrt.eager.origins import Origin, origins
from graphrt.eager.scopes import detached
from graphrt.eager.specs import TensorSpec, conform
from graphrt.eager.tensors import EagerTensor
from graphrt.eager.traces import Trace
from graphrt.eager.tracing import Traced, valid_name
from graphrt.eager.variables import EagerVariable
from graphrt.errors import UnimplementedError
from graphrt.formats.saved_model.variables import SavedVariable, list_variables
from graphrt.ir import dtypes
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.shape import UNKNOWN
from graphrt.ir.subgraph import all_operations
from graphrt.ir.traits import VARIABLE
from graphrt.ops.stateful.variables import Variable as Storage
from graphrt.ops.stateful.variables import variable_of
from graphrt.runtime.feeds import check_fed_shape, convert_feed
from graphrt.runtime.plan.support import check_runnable
from graphrt.runtime.session import Session

if TYPE_CHECKING:
    from graphrt.formats.models import Model


class EagerModel:
    """Its variables and tables are the very ones of `session`."""

    def __init__(self, model: Model, session: Session) -> None:
        if session.is_remote:
            raise UnimplementedError(
                "the variables of a model on a cluster are on its tasks.",
                "load the model without a cluster, or use model.session.save.",
            )
        self._model, self._session = model, session
        self._folders = session.context.without_state()
        self._variables: dict[Storage, EagerVariable] = {}
        self._lock = forking.lock()
        with detached():
            listing = list_variables(model.graph, model.objects, model.collections)
        for saved in (*listing.variables, *listing.described):
            self._variable(saved)
        self.variables, self.trainable_variables = (
            list({id(variable): variable for variable in map(self._variable, listed)}.values())
            for listed in (listing.variables, listing.trainable_variables)
        )

    def _variable(self, saved: SavedVariable) -> EagerVariable:
        storage = variable_of(self._session.context, saved.node)
        if storage not in self._variables:
            storage.other_epoch = context.epoch
            origins[storage] = Origin(self._model, saved.node, self._folders)
            known = saved.node.outputs[0].known
            shape = (known.item or known).shape
            shape = shape if shape.is_compatible_with(storage.shape) else UNKNOWN
            self._variables[storage] = EagerVariable.over(
                storage, saved.name, saved.trainable, shape
            )
        return self._variables[storage]

    def _table(self, node: Operation) -> EagerTensor:
        settings = [tensor.known.value for tensor in node.inputs]
        table = node.declared.execute(self._session.context, *settings)  # type: ignore[misc]
        origins[table] = Origin(self._model, node, self._folders)
        handle = handles.holding(table, dtypes.resource)
        handle.known_item = node.outputs[0].known.item
        return handle

    def make_callable(
        self, name: str, fetches: Sequence[Tensor], feeds: Sequence[Tensor]
    ) -> Callable[..., list[Any]]:
        """As a Session's, but it takes and gives tensors, and is one op to a tape or a trace."""
        name, variables, captured = valid_name(name), [], []
        with self._lock, detached():
            function, makers = lift(self._model.graph, name, feeds, fetches, self._prepare)
            for node in makers:
                if node.traits.creates == VARIABLE:
                    variables.append(self._variable(SavedVariable(node, node.name, False)))
                    captured.append(variables[-1]._eager_handle)
                else:
                    captured.append(self._table(node))
            specs = [TensorSpec(tensor.shape, tensor.dtype) for tensor in feeds]
            results = [TensorSpec(None, tensor.dtype) for tensor in fetches]
            traced = Traced(function, specs, captured, variables, results, [])
            trace = Trace(traced, name, PrivateContext(shares_resources=True), lambda: None)
        return functools.partial(self._call, trace, feeds)

    def _prepare(self, body: Graph) -> None:
        ops = all_operations(body)
        check_runnable(ops)
        confine(ops, self._session.context)

    def _call(self, trace: Trace, feeds: Sequence[Tensor], *values: Any) -> list[Any]:
        self._session.planning.check_open()
        tensors: list[Any] = []
        for feed, spec, value in zip(feeds, trace.specs, values, strict=True):
            if next(tensors_in(value), None) is None:
                value = convert_feed(feed.name, spec.known, value)
            elif isinstance(value, EagerTensor):
                check_fed_shape(feed.name, spec.known, value.shape.dims)  # type: ignore[arg-type]
            conform(spec, value, repr(feed.name), tensors)
        return trace.run(tensors)
