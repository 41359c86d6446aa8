"""The state that a graph keeps from run to run, and that a checkpoint must therefore hold."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from graphrt.formats.checkpoint.slices import Part
from graphrt.formats.saved_model.savers import ASSET, STORED_AS, STORED_PART, Saver
from graphrt.ir.graph import Function, Graph, Operation, copy_ops
from graphrt.ir.subgraph import called_functions
from graphrt.ir.traits import TABLE, VARIABLE
from graphrt.ir.walk import ancestors, topological
from graphrt.ops.stateful.tables import InitializeTable, LookupTableImport

_ASSET_INPUT = "asset_path_initializer"  # TensorFlow's name for the placeholder of an asset's path


class State(NamedTuple):
    """A variable or a table.

    `node` makes it, in a graph of its own. `name` is its key in a checkpoint, if no saver has one.
    It `is_optional` if TensorFlow's checkpoints of this graph may be whole without it.
    """

    name: str
    node: Operation
    is_optional: bool
    part: Part | None = None  # of the tensor under that key

    @property
    def is_variable(self) -> bool:
        return self.node.traits.creates == VARIABLE


def state_of(graph: Graph, saver: Saver | None = None) -> dict[Hashable, State]:
    """Each piece, by its key in a Context; but not what is made of constants and assets alone.

    What the file of `saver` knew of is optional.
    """
    known_to_saver = saver.variables if saver else ()
    found: dict[Hashable, State] = {}
    for function in (None, *graph.functions.values()):
        for op in graph if function is None else function.graph:
            if op.traits.creates not in (VARIABLE, TABLE):
                continue
            is_fixed = op.traits.creates == TABLE and not op.traits.is_mutable
            is_state = not is_fixed or (function is None and _is_filled_with_data(op))
            if is_state and op.attrs.get(STORED_AS) != "" and not _holds_asset_path(op):
                node = _alone(op, function)
                name = op.name if function is None else node.declared.name  # type: ignore[attr-defined]
                part = Part.parse(str(op.attrs.get(STORED_PART, "")).encode())
                name = str(op.attrs.get(STORED_AS, name))
                state = State(name, node, is_fixed or op.name in known_to_saver, part)
                found.setdefault(node.declared.key, state)  # type: ignore[attr-defined]
    return found


def keys_of_state(roots: Iterable[Operation]) -> set[Hashable]:
    """Those of the variables and tables that running `roots` may touch."""
    ops = list(ancestors(roots))
    ops += [op for function in called_functions(ops) for op in function.graph]
    return {op.declared.key for op in ops if op.traits.creates in (VARIABLE, TABLE)}  # type: ignore[attr-defined]


def _alone(op: Operation, function: Function | None) -> Operation:
    """A copy that names the same state outside its function, and waits for nothing."""
    node = copy_ops([op, *topological(tensor.op for tensor in op.inputs)], Graph())[op]
    if function is not None:
        node.set_attr("shared_name", function.shared_name_of(op))
    return node


def _is_filled_with_data(table: Operation) -> bool:
    """Whether running its initializer again might give other entries."""
    sources = [
        tensor.op
        for user in table.outputs[0].consumers()
        if user.definition and isinstance(user.declared, InitializeTable | LookupTableImport)
        for tensor in user.inputs[1:]
    ]
    return any(op.traits.is_feedable or op.has_effects for op in ancestors(sources))


def _holds_asset_path(op: Operation) -> bool:
    """The path is that of the model's folder on this machine, and is set on loading."""
    return any(
        ASSET in tensor.op.attrs
        or (tensor.op.traits.is_placeholder and _ASSET_INPUT in tensor.op.name)
        for user in op.outputs[0].consumers()
        if user.type == "AssignVariableOp"
        for tensor in user.inputs
    )
