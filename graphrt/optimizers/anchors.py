"""What a value carries beside its elements: earlier effects, deadness and a TF1 loop frame.

A rewrite that stops reading a tensor keeps all three by waiting for the tensor's anchors.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from graphrt.errors import Error
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.traits import ENTER, EXIT, SWITCH
from graphrt.ir.walk import dependency_order, forward_predecessors

Anchor = Operation | Tensor  # a check, an effect, TF1 control flow, or one output of a Switch
_MOST_ANCHORS = 4  # a node with more is its own anchor


def is_movable(op: Operation) -> bool:
    """Whether `op` is well formed and may be dropped, merged or moved without anyone noticing."""
    if op.type == "Const" and op.is_checked:
        return True
    if op.traits.is_feedable or op.traits.dataflow or op.has_effects:
        return False
    return op.is_checked or is_well_formed(op)


def is_well_formed(op: Operation) -> bool:
    try:
        op.check_signature()
    except Error:
        return False
    return True


def _is_anchor(op: Operation) -> bool:
    if op.type == "EnsureShape" and any(t.shape != op.outputs[0].shape for t in op.inputs):
        return True  # what is folded from its shape holds only once it has passed
    return bool(op.traits.dataflow) or (op.has_effects and not _only_names_state(op))


def _only_names_state(op: Operation) -> bool:
    """True of a variable or a table, as opposed to the nodes that read and write it."""
    is_source = not op.inputs and bool(op.outputs)
    return is_source and all(tensor.is_ref or tensor.dtype.is_handle for tensor in op.outputs)


def marks_branch(op: Operation) -> bool:
    """True of an Identity on an output of a Switch: control edges into a branch start there."""
    return op.type == "Identity" and any(t.op.traits.dataflow == SWITCH for t in op.inputs)


def as_anchor(control_input: Operation) -> Anchor:
    is_bare = marks_branch(control_input) and not control_input.control_inputs
    return control_input.inputs[0] if is_bare and not control_input.has_effects else control_input


def gather(graph: Graph, waits: list[Operation], name: str) -> list[Operation]:
    """At most one node that stands for all of `waits`."""
    if len(waits) <= 1:
        return waits
    return [graph.add("NoOp", name=graph.unique_name(name), control_inputs=waits, check=False)]


class Anchors:
    """Finds anchors on demand. Rewrites that keep the answer keep what it has found true."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._found: dict[Operation, tuple[Anchor, ...]] = {}
        self._loop_depths: dict[Operation, int] = {}

    def of_node(self, op: Operation) -> tuple[Anchor, ...]:
        """What to wait for in place of `op`; nothing if only its value matters."""
        if op.type == "Const" and not (op.control_inputs or op.inputs):
            return ()
        if op not in self._found:
            for node in dependency_order([op], self._unexplored_sources):
                self._found[node] = self._gather(node)
        found = self._found[op]
        for anchor in found:
            if (anchor.op if isinstance(anchor, Tensor) else anchor) not in self._graph:
                return (op,)
        return found

    def of_tensor(self, tensor: Tensor) -> tuple[Anchor, ...]:
        return (tensor,) if tensor.op.traits.dataflow == SWITCH else self.of_node(tensor.op)

    def implied_by(self, tensors: Iterable[Tensor]) -> set[Anchor]:
        """What a node that reads `tensors` need not wait for."""
        return {anchor for tensor in tensors for anchor in (tensor.op, *self.of_tensor(tensor))}

    def as_nodes(
        self, anchors: Iterable[Anchor], avoid: Collection[Operation] = ()
    ) -> list[Operation]:
        """The sources of control edges that wait for `anchors`."""
        return [self.stand_in(a, avoid) if isinstance(a, Tensor) else a for a in anchors]

    def release(self, op: Operation) -> None:
        """Forget a node that has been rewired, or removed along with any constant it holds."""
        self._found.pop(op, None)
        self._loop_depths.pop(op, None)

    def stand_in(self, tensor: Tensor, avoid: Collection[Operation] = ()) -> Operation:
        """A node that runs exactly when `tensor` is live, which a Switch itself does not."""
        if tensor.op.traits.dataflow != SWITCH:
            return tensor.op
        for user, _ in tensor.uses:
            if user not in avoid and as_anchor(user) is tensor:
                return user
        name = self._graph.unique_name(f"{tensor.op.name}/pivot")
        attrs = {"T": tensor.dtype}
        return self._graph.add(
            "Identity", [tensor], attrs, name=name, device=tensor.op.device, check=False
        )

    def lost(self, going: Collection[Operation], kept: Iterable[Tensor]) -> list[Operation]:
        """What a node that reads only `kept` must wait for, to stand for the nodes `going`."""
        op: Operation
        kept = set(kept)
        needed: dict[Anchor, None] = {}
        for op in going:
            for tensor in op.inputs:
                if tensor not in kept and tensor.op not in going:
                    for anchor in self.of_tensor(tensor):
                        needed[anchor] = None
            for earlier in op.control_inputs:
                if earlier not in going:
                    needed[as_anchor(earlier)] = None
        if not needed:
            return []
        implied = self.implied_by(kept)
        return self.as_nodes([anchor for anchor in needed if anchor not in implied], going)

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
        sources = [p for p in op.sources() if p.type != "Const" or p.control_inputs]
        return [source for source in sources if source not in self._found]

    def _gather(self, op: Operation) -> tuple[Anchor, ...]:
        if op in self._found:
            return self._found[op]
        each = [*map(self.of_tensor, op.inputs), *map(self.of_node, op.control_inputs)]
        found = {anchor: None for anchors in each for anchor in anchors}
        return tuple(found) if len(found) <= _MOST_ANCHORS else (op,)


def _frames_entered(op: Operation) -> int:
    return (op.traits.dataflow == ENTER) - (op.traits.dataflow == EXIT)
