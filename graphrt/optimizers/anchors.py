"""What a value carries beside its elements: earlier effects, deadness and a TF1 loop frame.

A rewrite that stops reading a tensor keeps all three by waiting for the tensor's anchors.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from graphrt.errors import Error
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.walk import (
    DATAFLOW_CONTROL,
    ENTER,
    EXIT,
    SWITCH,
    dependency_order,
    forward_predecessors,
    predecessors,
)

PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})
_MOST_ANCHORS = 4  # a node with more is its own anchor


def is_movable(op: Operation) -> bool:
    """Whether `op` is well formed and may be dropped, merged or moved without anyone noticing."""
    if op.type in PLACEHOLDERS or op.type in DATAFLOW_CONTROL or op.has_effects:
        return False
    try:
        op.check_signature()
    except Error:
        return False
    return True


def _is_anchor(op: Operation) -> bool:
    if op.type in DATAFLOW_CONTROL or reads_switch(op):
        return True
    return op.has_effects and not _only_names_state(op)


def _only_names_state(op: Operation) -> bool:
    """True of a variable or a table, as opposed to the nodes that read and write it."""
    is_source = not op.inputs and bool(op.outputs)
    return is_source and all(tensor.is_ref or tensor.dtype.is_handle for tensor in op.outputs)


def reads_switch(op: Operation) -> bool:
    return any(tensor.op.type in SWITCH for tensor in op.inputs)


class Anchors:
    """Finds anchors on demand. Rewrites that keep the answer keep what it has found true."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._found: dict[Operation, tuple[Operation, ...]] = {}
        self._loop_depths: dict[Operation, int] = {}

    def of_node(self, op: Operation) -> tuple[Operation, ...]:
        """The nodes to wait for in place of `op`; none if nothing but its value matters."""
        if op not in self._found:
            for node in dependency_order([op], self._unexplored_sources):
                self._found[node] = self._gather(node)
        found = self._found[op]
        return found if all(anchor in self._graph for anchor in found) else (op,)

    def of_tensor(self, tensor: Tensor, avoid: Collection[Operation] = ()) -> tuple[Operation, ...]:
        if tensor.op.type in SWITCH:
            return (self.stand_in(tensor, avoid),)
        return self.of_node(tensor.op)

    def stand_in(self, tensor: Tensor, avoid: Collection[Operation] = ()) -> Operation:
        """A node that runs exactly when `tensor` is live, which a Switch itself does not."""
        if tensor.op.type not in SWITCH:
            return tensor.op
        for user, _ in tensor.uses:
            if user.type == "Identity" and not user.control_inputs and user not in avoid:
                return user
        name = self._graph.unique_name(f"{tensor.op.name}/pivot")
        attrs = {"T": tensor.dtype}
        return self._graph.add(
            "Identity", [tensor], attrs, name=name, device=tensor.op.device, check=False
        )

    def lost(self, going: Collection[Operation], kept: Iterable[Tensor]) -> list[Operation]:
        """What a node that reads only `kept` must wait for, to stand for the nodes `going`."""
        kept = set(kept)
        needed: dict[Operation, None] = {}
        for op in going:
            for tensor in op.inputs:
                if tensor not in kept and tensor.op not in going:
                    needed.update(dict.fromkeys(self.of_tensor(tensor, going)))
            needed.update((earlier, None) for earlier in op.control_inputs if earlier not in going)
        for tensor in kept if needed else ():
            for anchor in (tensor.op, *self.of_node(tensor.op)):
                needed.pop(anchor, None)
        return list(needed)

    def is_in_loop(self, op: Operation) -> bool:
        """Whether `op` runs in the frame of a TF1 loop."""
        depths = self._loop_depths

        def first_source(node: Operation) -> list[Operation]:
            return [] if node in depths else forward_predecessors(node)[:1]

        for node in dependency_order([op], first_source):
            if node not in depths:
                sources = first_source(node)
                depths[node] = sum(depths[s] + _frames_entered(s) for s in sources)
        return depths[op] > 0

    def _unexplored_sources(self, op: Operation) -> list[Operation]:
        if _is_anchor(op):
            self._found[op] = (op,)
            return []
        return [source for source in predecessors(op) if source not in self._found]

    def _gather(self, op: Operation) -> tuple[Operation, ...]:
        if op in self._found:
            return self._found[op]
        sources = [source for source in predecessors(op) if self._found[source]]
        found = {anchor: None for source in sources for anchor in self.of_node(source)}
        return tuple(found) if len(found) <= _MOST_ANCHORS else (op,)


def _frames_entered(op: Operation) -> int:
    return (op.type in ENTER) - (op.type in EXIT)
