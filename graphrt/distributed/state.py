"""The variables and tables of a graph: which a part uses, and nodes that read and set them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from graphrt import ops
from graphrt.builder.sources import placeholder
from graphrt.distributed.placement import is_state
from graphrt.eager.scopes import detached
from graphrt.ir.copying import copy_ops
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.subgraph import all_operations
from graphrt.ir.walk import ancestors
from graphrt.ops.variables import VARIABLE_OPS
from graphrt.runtime.state import state_of

_FILLS = ("AssignVariableOp", "Assign", "LookupTableImport", "LookupTableImportV2")


class StateNames(NamedTuple):
    used: set[str]
    filled: set[str]  # whose whole value is set
    needed: set[str]  # whose earlier value matters


def state_names(graph: Graph) -> StateNames:
    names = StateNames(set(), set(), set())
    for op in filter(is_state, all_operations(graph)):
        name = op.attrs["shared_name"] or op.name
        names.used.add(name)
        uses = list(op.outputs[0].uses)
        fills = [user for user, position in uses if position == 0 and _fills(user)]
        others = {user for user, _ in uses} - set(fills)
        if fills:
            names.filled.add(name)
        if not fills or others & ancestors(fills):
            names.needed.add(name)
    return names


def _fills(op: Operation) -> bool:
    return op.type in _FILLS or op.type.startswith("InitializeTable")


class StateGraph:
    """A graph of just the state that a checkpoint holds, under the same keys and devices.

    Run on the cluster and in a local Session, it moves that state from one to the other.
    """

    def __init__(self, source: Graph) -> None:
        self.graph = Graph()
        self.graph._folder = source._folder
        self.nodes: list[Operation] = []
        self.names: dict[str, str] = {}  # in a checkpoint, by those of the nodes
        self.has_values: dict[str, Tensor] = {}  # for the variables
        self._exports: dict[str, list[Tensor]] = {}
        self._imports: dict[str, tuple[Operation, list[Tensor]]] = {}
        # Those that are known by their nodes' names come first, and so keep them.
        pieces = sorted(state_of(source).values(), key=lambda s: bool(s.node.attrs["shared_name"]))
        for state in pieces:
            self.nodes.append(copy_ops(state.node.graph, self.graph)[state.node])
            self.names[self.nodes[-1].name] = state.name
        with detached(), self.graph:
            for node in self.nodes:
                (self._add_variable if node.type in VARIABLE_OPS else self._add_table)(node)

    def exports(self, has_values: Mapping[str, Any] | None = None) -> dict[str, list[Tensor]]:
        """The tensors that hold each node's value, without the variables known to have none."""
        known = has_values or {}
        return {name: tensors for name, tensors in self._exports.items() if known.get(name, True)}

    def load(self, run: Callable[[Any, Any], Any], values: Mapping[str, list[Any]]) -> None:
        """Set the state to the `values` of `exports`, by way of a Session's `run`."""
        feeds: dict[Tensor, Any] = {}
        for name, arrays in values.items():
            feeds.update(zip(self._imports[name][1], arrays, strict=True))
        run([self._imports[name][0] for name in values], feeds)

    def _add_variable(self, node: Operation) -> None:
        handle, dtype = node.outputs[0], node.attrs["dtype"]
        value = placeholder(dtype)
        if handle.is_ref:
            self.has_values[node.name] = ops.IsVariableInitialized(handle)
            read, write = ops.Identity(handle), ops.Assign(handle, value, validate_shape=False).op
        else:
            self.has_values[node.name] = ops.VarIsInitializedOp(handle)
            read, write = ops.ReadVariableOp(handle, dtype), ops.AssignVariableOp(handle, value)
        self._exports[node.name], self._imports[node.name] = [read], (write, [value])

    def _add_table(self, node: Operation) -> None:
        handle, types = node.outputs[0], (node.attrs["key_dtype"], node.attrs["value_dtype"])
        keys, values = map(placeholder, types)
        export, fill = ops.LookupTableExportV2, ops.LookupTableImportV2
        if handle.is_ref:
            export, fill = ops.LookupTableExport, ops.LookupTableImport
        self._exports[node.name] = list(export(handle, *types))
        self._imports[node.name] = fill(handle, keys, values), [keys, values]
