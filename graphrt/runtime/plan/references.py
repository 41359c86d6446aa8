"""Gives the reads of TF1's ref variables the meaning that they have in TensorFlow.

There an Identity of a reference, such as "v/read", shares the variable's memory, and updates work
in place. So a node that uses it after an update sees the new value. Here values never change, so
such a node is given the reference itself, which it reads when it runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping

from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.guards import Frame, frames_of
from graphrt.ir.resources import is_write
from graphrt.ir.subgraph import Subgraph, called_functions, find
from graphrt.ir.traits import ENTER, EXIT, MERGE, SWITCH, WHILE
from graphrt.ir.walk import ancestors, forward_predecessors, predecessors, topological

_ALL = -1  # as a mask of variables
Key = tuple[str, ...]


def read_after_updates(part: Subgraph) -> None:
    """Edit a specialized graph, its functions, and the names of its fetches."""
    views, updated = _edit(part.graph)
    for position, name in enumerate(part.fetches):
        fetch = find(part.graph, name)
        if isinstance(fetch, Tensor) and views.get(fetch) in updated:
            part.fetches[position] = _reference_beside(fetch, views[fetch]).name
    waiting = part.graph.operations
    while waiting:
        for function in waiting.pop().functions:
            _edit(function.graph)
            function.changed()
            waiting += function.graph.operations


def _edit(body: Graph) -> tuple[dict[Tensor, Key], set[Key]]:
    """Gives the body's views, and the variables that it updates."""
    order = topological(body.operations)
    views = _views_of_variables(order)
    bits = {key: 1 << i for i, key in enumerate(dict.fromkeys(views.values()))}
    frames = frames_of(order)
    keys = {op: _updated_in_place(op) for op in order}
    updates = {op: sum(bits.get(key, 0) for key in keys[op]) for op in order}
    in_loops: defaultdict[Frame, int] = defaultdict(int)
    for op in order:
        in_loops[frames[op][:1]] |= updates[op] if frames[op] else 0
    polling = _may_wait_for_others(order, frames, {frames[op][:1] for op in order if keys[op]})

    before: dict[Operation, int] = {}  # the variables that are updated before each node runs
    for op in order:
        before[op] = in_loops[frames[op][:1]]  # by the iterations before this one
        for earlier in forward_predecessors(op):
            before[op] |= before[earlier] | updates[earlier]
        if op.traits.dataflow in (ENTER, SWITCH):
            continue
        if op.functions:
            _pass_references(op, views, keys[op])
        changed = _ALL if op in polling else before[op]
        for position, tensor in enumerate(op.inputs):
            if tensor in views and changed & bits[views[tensor]]:
                op.set_input(position, _reference_beside(tensor, views[tensor]))
    return views, set().union(*keys.values())


def _pass_references(op: Operation, views: Mapping[Tensor, Key], updated: set[Key]) -> None:
    """Have a loop, or a function that updates a variable, use it in place of the value passed."""
    fixed: Container[int] = range(len(op.inputs))
    if op.traits.control_flow == WHILE:
        fixed = set(op.graph.functions[op.attrs["body"].name].passed_through())
    for function in op.functions:
        first = len(op.inputs) - len(function.inputs)
        for position, parameter in enumerate(function.inputs, first) if first >= 0 else ():
            key = op.inputs[position].variable_key or views.get(op.inputs[position])
            if key and position in fixed and (op.traits.control_flow == WHILE or key in updated):
                users = [use for use in parameter.uses if not _only_passes_on(use[0], function)]
                reference = _reference_beside(parameter, key)
                for user, index in users:
                    user.set_input(index, reference)


def _only_passes_on(op: Operation, function: Function) -> bool:
    return op.type == "Identity" and op.outputs[0] in function.outputs and not op.control_inputs


def _updated_in_place(op: Operation) -> set[Key]:
    """By the node, or by those of its functions."""
    keys: set[Key] = set()
    for node in (op, *(node for function in called_functions([op]) for node in function.graph)):
        if node.type == "Assign" and not node.attrs["validate_shape"]:
            old, new = (tensor.shape for tensor in node.inputs)
            if old.size is None or old.size != new.size:
                continue  # the variable may get new memory
        refs = (t for i, t in enumerate(node.inputs) if t.is_ref and is_write(node, i))
        keys.update(tensor.variable_key for tensor in refs)
    return keys - {()}


def _views_of_variables(order: list[Operation]) -> dict[Tensor, Key]:
    """The values, as opposed to references, that share a variable's memory; and its key."""
    views: dict[Tensor, Key] = {}

    def key_of(tensor: Tensor) -> Key:
        return tensor.variable_key or views.get(tensor, ())

    for op in order:
        shares_memory = op.traits.passes_on and op.traits.family != "Snapshot"
        if shares_memory or op.traits.dataflow == ENTER:
            shared = list(zip(op.outputs, map(key_of, op.inputs), strict=False))
        elif op.traits.dataflow == SWITCH:
            shared = [(output, key_of(op.inputs[0])) for output in op.outputs]
        elif op.traits.dataflow == MERGE and len(keys := set(map(key_of, op.inputs))) == 1:
            shared = [(op.outputs[0], keys.pop())]
        else:
            continue
        views.update((tensor, key) for tensor, key in shared if key and not tensor.is_ref)
    return views


def _may_wait_for_others(
    order: list[Operation], frames: Mapping[Operation, Frame], updating: set[Frame]
) -> set[Operation]:
    """The nodes of loops that can show when another thread has assigned to a variable.

    They are those that decide when their loop ends, and all those of a loop that updates one.
    """

    def in_same_loop(op: Operation) -> list[Operation]:
        return [p for p in predecessors(op) if frames[p][:1] == frames[op][:1]]

    last = [op.inputs[0].op for op in order if op.traits.dataflow == EXIT]
    deciding = [op.inputs[1].op for op in last if op.traits.dataflow == SWITCH]
    in_updating = {op for op in order if frames[op] and frames[op][:1] in updating}
    return ancestors(deciding, in_same_loop) | in_updating


def _reference_beside(view: Tensor, key: Key) -> Tensor:
    """The variable, in the loop and branch of `view`."""
    graph, (_, container, name) = view.graph, key
    gate = graph.add("Identity", [view], {"T": view.dtype}, check=False)
    attrs = {"dtype": view.dtype, "shape": view.shape, "container": container, "shared_name": name}
    again = graph.unique_name(f"{view.op.name}/again")
    return graph.add("VariableV2", (), attrs, name=again, control_inputs=[gate]).outputs[0]
