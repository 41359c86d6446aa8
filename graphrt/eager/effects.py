"""Gives the effects of a traced function the order in which Python asked for them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from graphrt.ir import dtypes
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.resources import is_write
from graphrt.ir.traits import VARIABLE, WHILE
from graphrt.ir.walk import topological

if TYPE_CHECKING:
    from graphrt.eager.prepared import PreparedOp


def changes_state(op: Operation) -> bool:
    """Whether the node itself may change a variable, a table or the like."""
    return op.has_effects and any(is_write(op, position) for position in range(len(op.inputs)))


def may_write(op: PreparedOp, positions: Iterable[int]) -> bool:
    """Whether `op`, or a function of it, may change the resources at these of its inputs."""
    waiting = [op.node.inputs[position] for position in positions]
    seen = set()
    while waiting:
        tensor = waiting.pop()
        if tensor in seen:
            continue
        seen.add(tensor)
        for node, position in tensor.uses:
            if node.has_effects and is_write(node, position):
                return True
            for function in node.functions:  # which take the last of the node's inputs
                if len(node.inputs) - position <= len(function.inputs):
                    waiting.append(function.inputs[position - len(node.inputs)])
            in_step = node.traits.control_flow == WHILE or node.traits.passes_on
            passed_on = node.outputs[position : position + 1] if in_step else node.outputs
            waiting += [output for output in passed_on if output.dtype is dtypes.resource]
    return False


def order_effects(graph: Graph) -> None:
    """Add control edges. Only reads stay free: among themselves, and from ops on no resource."""
    if any(op.traits.dataflow for op in graph):  # it is a file's, whose edges tell the order
        return
    last_effect: Operation | None = None
    last_write: Operation | None = None
    reads: list[Operation] = []  # since that write
    for op in topological(graph):
        if not op.has_effects:
            continue
        if op.traits.reads == VARIABLE:
            reads.append(op)
            earlier = [last_write]
        elif op.functions or changes_state(op):
            earlier = [last_effect, *reads]
            last_effect, last_write, reads = op, op, []
        else:
            earlier, last_effect = [last_effect], op
        for other in filter(None, earlier):
            op.add_control_input(other)
