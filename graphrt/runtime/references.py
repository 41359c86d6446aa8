"""Gives the reads of TF1's ref variables the meaning that they have in TensorFlow.

There an Identity of a reference, such as "v/read", shares the variable's memory, and updates work
in place. So a node that uses it after an update sees the new value. Here values never change, so
such a node is given the reference itself, which it reads when it runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from graphrt.ir.guards import Frame, frames_of
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.subgraph import Subgraph, find
from graphrt.ir.walk import (
    ENTER,
    EXIT,
    MERGE,
    SWITCH,
    ancestors,
    forward_predecessors,
    predecessors,
    topological,
)
from graphrt.runtime.variables import is_write

_SHARE_MEMORY = frozenset({"Identity", "IdentityN", "StopGradient", "PreventGradient"})
_ALL = -1  # as a mask of variables
Key = tuple[str, ...]


def read_after_updates(part: Subgraph) -> None:
    order = topological(part.graph.operations)
    if not any(op.type in ENTER or _updated_in_place(op) for op in order):
        return
    views = _views_of_variables(order)
    bits = {key: 1 << i for i, key in enumerate(dict.fromkeys(views.values()))}
    frames = frames_of(order)
    updates = {op: sum(bits.get(key, 0) for key in _updated_in_place(op)) for op in order}
    in_loops: defaultdict[Frame, int] = defaultdict(int)
    for op in order:
        in_loops[frames[op][:1]] |= updates[op] if frames[op] else 0
    polling = _may_wait_for_others(order, frames)

    before: dict[Operation, int] = {}  # the variables that are updated before each node runs
    for op in order:
        before[op] = in_loops[frames[op][:1]]  # by the trips before this one
        for earlier in forward_predecessors(op):
            before[op] |= before[earlier] | updates[earlier]
        if op.type in ENTER or op.type in SWITCH:
            continue
        changed = _ALL if op in polling else before[op]
        for position, tensor in enumerate(op.inputs):
            if tensor in views and changed & bits[views[tensor]]:
                op.set_input(position, _reference_beside(tensor, views[tensor]))

    updated = {key for op in order for key in _updated_in_place(op)}
    for position, name in enumerate(part.fetches):
        fetch = find(part.graph, name)
        if isinstance(fetch, Tensor) and views.get(fetch) in updated:
            part.fetches[position] = _reference_beside(fetch, views[fetch]).name


def _updated_in_place(op: Operation) -> set[Key]:
    if op.type == "Assign" and not op.attrs["validate_shape"]:
        old, new = (tensor.shape for tensor in op.inputs)
        if old.size is None or old.size != new.size:
            return set()  # the variable may get new memory
    keys = {t._variable_key for i, t in enumerate(op.inputs) if t.is_ref and is_write(op, i)}
    return keys - {()}


def _views_of_variables(order: list[Operation]) -> dict[Tensor, Key]:
    """The values, as opposed to references, that share a variable's memory; and its key."""
    views: dict[Tensor, Key] = {}

    def key_of(tensor: Tensor) -> Key:
        return tensor._variable_key or views.get(tensor, ())

    for op in order:
        if op.type in _SHARE_MEMORY or op.type in ENTER:
            shared = list(zip(op.outputs, map(key_of, op.inputs), strict=False))
        elif op.type in SWITCH:
            shared = [(output, key_of(op.inputs[0])) for output in op.outputs]
        elif op.type in MERGE and len(keys := set(map(key_of, op.inputs))) == 1:
            shared = [(op.outputs[0], keys.pop())]
        else:
            continue
        views.update((tensor, key) for tensor, key in shared if key and not tensor.is_ref)
    return views


def _may_wait_for_others(
    order: list[Operation], frames: Mapping[Operation, Frame]
) -> set[Operation]:
    """The nodes of loops that can show when another thread has assigned to a variable.

    They are those that decide when their loop ends, and all those of a loop that updates one.
    """

    def in_same_loop(op: Operation) -> list[Operation]:
        return [p for p in predecessors(op) if frames[p][:1] == frames[op][:1]]

    last = [op.inputs[0].op for op in order if op.type in EXIT]
    deciding = [op.inputs[1].op for op in last if op.type in SWITCH]
    updating = {frames[op][:1] for op in order if frames[op] and _updated_in_place(op)}
    return ancestors(deciding, in_same_loop) | {op for op in order if frames[op][:1] in updating}


def _reference_beside(view: Tensor, key: Key) -> Tensor:
    """The variable, in the loop and branch of `view`."""
    graph, (_, container, name) = view.graph, key
    gate = graph.add("Identity", [view], {"T": view.dtype}, check=False)
    attrs = {"dtype": view.dtype, "shape": view.shape, "container": container, "shared_name": name}
    again = graph.unique_name(f"{view.op.name}/again")
    return graph.add("VariableV2", (), attrs, name=again, control_inputs=[gate]).outputs[0]
