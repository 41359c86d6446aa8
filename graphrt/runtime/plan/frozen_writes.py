"""Lets a frozen graph run although its training branch assigns to what is now a constant."""

from __future__ import annotations

from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.resources import names_state
from graphrt.ir.subgraph import all_operations
from graphrt.ir.traits import SWITCH, VARIABLE


def defer_frozen_writes(graph: Graph) -> bool:
    """Make each such node in a branch fail only when it runs. Tells whether there were any."""
    ops = all_operations(graph)
    forwarding = [op for op in ops if op.traits.dataflow and op.type.startswith("Ref")]
    readers = [op for op in ops if op.traits.reads == VARIABLE and op.type == "ReadVariableOp"]
    writers = [op for op in ops if op.traits.writes == VARIABLE]
    frozen = [op for op in (*forwarding, *readers, *writers) if _is_frozen(op, op.graph is graph)]
    for op in frozen:
        op_type, attrs = op.type.removeprefix("Ref"), op.attrs
        if op in readers:
            op_type, attrs = "Identity", {"T": op.inputs[0].dtype}
        elif op in writers:
            op_type = "_WriteToConstant"
            attrs = {"Tin": [t.dtype for t in op.inputs], "Tout": [t.dtype for t in op.outputs]}
        _replace(op, op_type, attrs)
    return bool(frozen)


def _is_frozen(op: Operation, needs_switch: bool) -> bool:
    """Whether its first input comes from a value: in the main graph, by way of a Switch."""
    seen, is_in_branch = set[Operation](), op.traits.dataflow == SWITCH or not needs_switch
    source: Tensor | None = next(iter(op.inputs), None)
    while source is not None and source.op not in seen:
        op = source.op
        if not (op.traits.dataflow or op.traits.passes_on) or not op.inputs:
            return is_in_branch and not names_state(source)
        seen.add(op)
        is_in_branch |= op.traits.dataflow == SWITCH
        source = op.inputs[0]
    return False


def _replace(op: Operation, op_type: str, attrs: dict[str, object]) -> None:
    graph, name = op.graph, op.name
    graph.rename(op, graph.unique_name(name))
    waits = op.control_inputs
    new = graph.add(op_type, op.inputs, attrs, name=name, control_inputs=waits, check=False)
    for old, output in zip(op.outputs, new.outputs, strict=True):
        old.replace_uses(output)
    for waiter in list(op.control_outputs):
        waiter.remove_control_input(op)
        waiter.add_control_input(new)
    for function in graph.functions.values():
        if function.graph is graph:
            function.outputs = [new.outputs[t.index] if t.op is op else t for t in function.outputs]
            function.control_outputs = [new if c is op else c for c in function.control_outputs]
    graph.remove(op)
