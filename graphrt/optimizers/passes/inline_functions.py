"""Replaces calls by the bodies of their functions."""

from __future__ import annotations

from collections.abc import Sequence

from graphrt.ir import deadline
from graphrt.ir.graph import Function, Operation, Tensor
from graphrt.ir.traits import CALL
from graphrt.ir.walk import ancestors, predecessors
from graphrt.optimizers.anchors import gather
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item


class InlineFunctions(Pass):
    """Replaces each call by its function's body, so that other passes see across it."""

    name = "inline_functions"

    def run(self, item: Item) -> bool:
        library, changed = item.graph.functions, False
        waiting = item.graph.operations[::-1] if library else []
        inliner = Inliner(item)
        while waiting:
            deadline.check()
            op = waiting.pop()
            if op.traits.control_flow == CALL and op in item.graph and op.functions:
                moved = inliner.inline(op, op.functions[0], op.inputs)
                waiting.extend(reversed(moved or ()))
                changed |= moved is not None
        return changed


class Inliner:
    """Moves bodies into one graph, in the place and the order of effects of the calling node."""

    def __init__(self, item: Item) -> None:
        self._item = item
        self._graph = item.graph
        self._has_dataflow: bool | None = None

    def inline(
        self, op: Operation, function: Function, arguments: Sequence[Tensor]
    ) -> list[Operation] | None:
        """Replace `op` by a call's worth of nodes and return them, or None if it cannot be."""
        if not _can_inline(op, function, arguments):
            return None
        gate = gather(self._graph, self._item.anchors.lost([op], ()), f"{op.name}/start")
        returned = set(function.outputs)
        given = {
            parameter: self._after(argument, gate if self._must_wait(argument) else [], op)
            for parameter, argument in zip(function.inputs, arguments, strict=True)
            if parameter.uses or parameter in returned
        }
        needed = ancestors(function.roots()) - {parameter.op for parameter in function.inputs}
        body = [node for node in function.graph.operations if node in needed]
        effects = [node for node in _loose_effects(function) if node in needed]
        self._graph.take(body, given, f"{op.name}/")
        for node in body:
            node.device = node.device or op.device
            if gate and (node.has_effects or (not node.sources() and self._may_be_dead())):
                node.add_control_input(gate[0])
        done = gather(self._graph, effects or gate, f"{op.name}/done")
        self._take_over(op, [given.get(tensor, tensor) for tensor in function.outputs], done + gate)
        del self._graph.functions[function.name]
        return body

    def _take_over(self, op: Operation, results: list[Tensor], waits: list[Operation]) -> None:
        if not results:
            self._item.replace(op, self._graph.add("NoOp", control_inputs=waits))
            return
        outputs = [self._after(result, waits, op) for result in results]
        new = {tensor.op for tensor in outputs if waits}
        self._item.hand_over(op, dict(enumerate(outputs)), new)

    def _may_be_dead(self) -> bool:
        if self._has_dataflow is None:
            self._has_dataflow = any(op.traits.dataflow for op in self._graph.operations)
        return self._has_dataflow

    def _must_wait(self, argument: Tensor) -> bool:
        is_fixed = argument.op.type == "Const" or argument.dtype.is_handle
        return not is_fixed or self._may_be_dead()

    def _after(self, tensor: Tensor, waits: list[Operation], op: Operation) -> Tensor:
        if not waits:
            return tensor
        name, attrs = self._graph.unique_name(f"{op.name}/Identity"), {"T": tensor.dtype}
        return self._graph.add(
            "Identity", [tensor], attrs, name=name, control_inputs=waits, check=False
        ).outputs[0]


def _can_inline(op: Operation, function: Function, arguments: Sequence[Tensor]) -> bool:
    for inner, outer in ((function.inputs, arguments), (function.outputs, op.outputs)):
        if [tensor.dtype for tensor in inner] != [tensor.dtype for tensor in outer]:
            return False
    # A reference is read once, when the call starts; dead values must not leak from a body.
    return not any(tensor.is_ref for tensor in (*op.inputs, *function.outputs)) and not any(
        node.traits.dataflow for node in function.graph.operations
    )


def _loose_effects(function: Function) -> list[Operation]:
    """The nodes that a call must run, less those that are sure to run before others."""
    awaited = set(function.control_outputs)
    effects = [op for op in function.graph if op.has_effects or op in awaited]
    earlier = ancestors(source for op in effects for source in predecessors(op))
    if len(function.outputs) == 1:
        earlier |= ancestors([function.outputs[0].op])
    return [op for op in effects if op not in earlier]
