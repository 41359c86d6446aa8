"""Gives the effects of a traced function the order in which Python asked for them."""

from __future__ import annotations

from graphrt.ir import dtypes
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.walk import topological
from graphrt.runtime.variables import READS


def is_write(op: Operation) -> bool:
    """Whether the node itself may change a variable, a table or the like."""
    takes_resource = any(tensor.dtype is dtypes.resource for tensor in op.inputs)
    return takes_resource and op.has_effects and op.type not in READS and not op.functions


def order_effects(graph: Graph) -> None:
    """Add control edges. Only reads stay free: among themselves, and from ops on no resource."""
    last_effect: Operation | None = None
    last_write: Operation | None = None
    reads: list[Operation] = []  # since that write
    for op in topological(graph):
        if not op.has_effects:
            continue
        if op.type in READS:
            reads.append(op)
            earlier = [last_write]
        elif op.functions or is_write(op):
            earlier = [last_effect, *reads]
            last_effect, last_write, reads = op, op, []
        else:
            earlier, last_effect = [last_effect], op
        for other in filter(None, earlier):
            op.add_control_input(other)
