"""Turns the nodes of a graph into the engine's records."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Sequence
from typing import NoReturn

from graphrt.autodiff.edits import Edits
from graphrt.autodiff.engine import Backward, Record, identity_record
from graphrt.errors import UnimplementedError
from graphrt.ir import registry
from graphrt.ir.evaluate import apply_shape_rule
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.opdef import OpDef
from graphrt.ir.subgraph import called_functions
from graphrt.ir.traits import TENSOR_ARRAY, WHILE
from graphrt.ir.walk import ancestors, dependency_order, is_back_edge

# A tape cannot leave out a node of a body as it does its own, so such a node names the tapes.
UNRECORDED_BY = "_unrecorded_by"
current_tape: contextvars.ContextVar[int] = contextvars.ContextVar("current_tape", default=0)


def enclosing(graph: Graph) -> list[Graph]:
    """`graph` and those around it, from the inside out."""
    graphs = [graph]
    while (outer := graphs[-1].outer) is not None:
        graphs.append(outer)
    return graphs


def record_of(op: Operation, edits: Edits) -> Record:
    """The record of a node. Differentiating a loop, branch or call changes it through `edits`."""
    if op.inputs:
        op.check_signature()  # a file's nodes have not been, and the rules count on it
    if op.traits.control_flow:
        apply_shape_rule(op, [tensor.known for tensor in op.inputs])  # its functions must fit it
    if (other := _overriding(op)) is not None:
        attrs = {name: op.attrs[name] for name in other.attrs if name in op.attrs}
        other.complete_attrs(attrs)
        return Record(other.name, other, attrs, op.inputs[:], op.outputs[:], None, op.name)
    backward = _special_backward(op, edits)
    record = Record(
        op.type, op.definition, op.attrs, op.inputs[:], op.outputs[:], backward, op.name
    )
    if backward is None:
        return record
    has_bodies = op.traits.control_flow is not None
    return record._replace(takes_guards=has_bodies, has_effects=_gradient_has_effects(op))


def records_before(targets: Sequence[Tensor], edits: Edits) -> list[Record]:
    """Those of the nodes that `targets` are computed from, here and in enclosing graphs."""
    graphs = {graph for tensor in targets for graph in enclosing(tensor.graph)}
    captured = {inner.op: outer for graph in graphs for outer, inner in graph.captures.items()}

    def sources(op: Operation) -> list[Operation]:
        return [captured[op].op] if op in captured else [tensor.op for tensor in op.inputs]

    def earlier(op: Operation) -> list[Operation]:
        return [source for source in sources(op) if not is_back_edge(source, op)]

    roots = [tensor.op for tensor in targets]
    order = dependency_order(roots, earlier)
    if behind_back_edges := ancestors(roots, sources).difference(order):
        order = dependency_order([*order, *behind_back_edges], earlier)
    return [
        identity_record(captured[op], op.outputs[0]) if op in captured else record_of(op, edits)
        for op in order
    ]


def records_in(function: Function) -> list[Record]:
    """Those of a private copy of a function, whose edits need not be undone if all goes well."""
    if any(map(is_tf1_flow, function.graph)):
        from graphrt.autodiff.structuring import structure_function

        edits = Edits()
        try:
            with function.graph.all_or_nothing(), edits.or_undone():
                structure_function(function, edits)
        except UnimplementedError as error:  # which matters only to a gradient that comes there
            refuse = functools.partial(_refuse, error)
            return [
                record._replace(backward=refuse) if is_tf1_flow(record.definition) else record
                for record in records_before(function.outputs, edits)
            ]
    return records_before(function.outputs, Edits())


def is_tf1_flow(op: Operation | OpDef | None) -> bool:
    """Whether it is of TF1's control flow, or on its TensorArrays."""
    kinds = () if op is None else (op.traits.creates, op.traits.reads, op.traits.writes)
    return op is not None and (bool(op.traits.dataflow) or TENSOR_ARRAY in kinds)


def _refuse(error: Exception, *_: object) -> NoReturn:
    raise error


def _overriding(op: Operation) -> OpDef | None:
    """The op whose gradient TensorFlow's `gradient_override_map` has given the node."""
    name = op.attrs.get("_gradient_op_type")
    other = registry.find(name) if isinstance(name, str) and not op.functions else None
    if other is None or any(arg.is_list for arg in (*other.inputs, *other.outputs)):
        return None
    fits = (len(other.inputs), len(other.outputs)) == (len(op.inputs), len(op.outputs))
    return other if fits else None


def _special_backward(op: Operation, edits: Edits) -> Backward | None:
    if (tape := current_tape.get()) and tape in op.attrs.get(UNRECORDED_BY, ()):
        return lambda _, needs: [None] * len(needs)
    # Imported here to keep the first gradient of a plain graph quick.
    if op.traits.control_flow == WHILE:
        from graphrt.autodiff.loops import loop_gradients

        return functools.partial(loop_gradients, op, edits, records_in)
    if op.traits.control_flow:
        from graphrt.autodiff.branches import call_gradients

        return functools.partial(call_gradients, op, edits, records_in)
    if "_gradient_function" in op.attrs or "_gradient_op_type" in op.attrs:
        from graphrt.autodiff.custom import stored_gradients

        return functools.partial(stored_gradients, op)
    return None


def _gradient_has_effects(op: Operation) -> bool:
    """Whether a custom gradient of the node, or of one inside it, does more than read."""
    nodes = [op, *(node for function in called_functions([op]) for node in function.graph)]
    customs = called_functions([node for node in nodes if "_gradient_function" in node.attrs])
    steps = (node for function in customs for node in function.graph)
    return any(
        node.has_effects and not node.functions and node.type != "ReadVariableOp" for node in steps
    )
