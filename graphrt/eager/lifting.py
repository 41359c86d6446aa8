"""Makes a function of part of a loaded graph, which takes its variables and tables as handles."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from graphrt.autodiff.edits import Edits
from graphrt.autodiff.saved import attach_saved_gradients
from graphrt.builder.bodies import add_body
from graphrt.errors import Error, UnimplementedError
from graphrt.formats.saved_model.editing import Hoister, add_node
from graphrt.ir import dtypes, registry
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.resources import ANONYMOUS, makes_state, takes_ref
from graphrt.ir.shape import SCALAR
from graphrt.ir.subgraph import called_functions, extract
from graphrt.ir.traits import TABLE, VARIABLE
from graphrt.ir.walk import ancestors, topological

_numbers = itertools.count()  # so that no two have one name


def lift(
    graph: Graph,
    name: str,
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    prepare: Callable[[Graph], None],
) -> tuple[Function, list[Operation]]:
    """The function takes `feeds`, and then a handle for each of the nodes of `graph` given with it.

    `prepare` may edit the body, once that has no references.
    """
    body, fetch_names, feed_names = extract(graph, fetches, feeds)
    inputs = [body.tensor(feed) for feed in feed_names]
    results = [
        body.add("Identity", [y], {"T": y.dtype}, name=body.unique_name("result"), check=False)
        for y in map(body.tensor, fetch_names)
    ]
    attach_saved_gradients(body.operations, graph, Edits())
    hoisted = _hoist_state(body)
    makers: dict[Hashable, Operation] = {}
    arguments: dict[Hashable, Tensor] = {}
    handles: dict[Tensor, Tensor] = {}
    for op in filter(makes_state, body):
        if (key := op.declared.key) not in makers:  # type: ignore[attr-defined]
            makers[key] = hoisted.get(op) or graph.operation(op.name)
            arguments[key] = body.add_placeholder(Known(dtypes.resource, SCALAR), f"{op.name}/in")
        handles[op.outputs[0]] = _after(arguments[key], op.control_inputs)
        for later in list(op.control_outputs):
            _wait_instead(later, op, handles[op.outputs[0]].op)
    _use_handles(body, handles)
    prepare(body)
    inputs += arguments.values()
    live = ancestors([*results, *(tensor.op for tensor in inputs)])
    body.remove(*(op for op in body if op not in live))
    ref = add_body(f"{name}_loaded{next(_numbers)}", body, inputs, [y.outputs[0] for y in results])
    return body.functions[ref.name], list(makers.values())


def _hoist_state(body: Graph) -> dict[Operation, Operation]:
    """Have functions take the state that they name. Gives a lasting twin of each new node."""
    twins, hoister = {}, None
    for function in called_functions(body.operations):
        for op in filter(makes_state, function.graph.operations):
            hoister = hoister or Hoister(body)
            is_named = op.attrs["shared_name"] not in ("", ANONYMOUS)
            if op.inputs or op.outputs[0].is_ref or not (is_named and hoister.reaches(op)):
                raise _refusal(op, f"function {function.name!r} names the model's state by itself")
            node, twin = (add_node(g, op.type, (), op.name, **op.attrs) for g in (body, Graph()))
            hoister.replace(op, node.outputs[0])
            twins[node] = twin
    return twins


def _after(handle: Tensor, earlier: Sequence[Operation]) -> Tensor:
    if not earlier:
        return handle
    attrs = {"T": dtypes.resource}
    node = handle.graph.add("Identity", [handle], attrs, control_inputs=earlier, check=False)
    return node.outputs[0]


def _wait_instead(later: Operation, old: Operation, new: Operation) -> None:
    later.remove_control_input(old)
    later.add_control_input(new)


def _use_handles(body: Graph, handles: dict[Tensor, Tensor]) -> None:
    """Have the users of each tensor take its handle. TF1's references become resources."""
    for op in topological(body.operations):
        needs_other_form = False
        for position, tensor in enumerate(op.inputs):
            if tensor not in handles:
                continue
            if not tensor.is_ref:
                op.set_input(position, handles[tensor])
            elif takes_ref(op, position):
                needs_other_form = True
            else:
                op.set_input(position, _read(handles[tensor], tensor, op))
        if needs_other_form:
            handles |= _on_resources(op, [handles.get(tensor, tensor) for tensor in op.inputs])


def _read(handle: Tensor, reference: Tensor, user: Operation) -> Tensor:
    graph, attrs = handle.graph, {"dtype": reference.dtype}
    name, waits = graph.unique_name(f"{reference.op.name}/Read"), user.control_inputs
    read = graph.add(
        "ReadVariableOp", [handle], attrs, name=name, control_inputs=waits, check=False
    )
    return read.outputs[0]


def _on_resources(op: Operation, inputs: list[Tensor]) -> dict[Tensor, Tensor]:
    """Add the node's form for resources. Gives the handle for each reference among its outputs."""
    attrs: dict[str, Any]
    if op.traits.passes_on or op.traits.dataflow:
        op_type, attrs = op.type.removeprefix("Ref"), {**op.attrs, "T": dtypes.resource}
    elif TABLE in (op.traits.reads, op.traits.writes):
        op_type, attrs = f"{op.type}V2", op.attrs
    elif op.traits.writes == VARIABLE and registry.find(f"{op.type}VariableOp"):
        op_type, attrs = f"{op.type}VariableOp", {"dtype": op.attrs["T"]}
    else:
        raise _refusal(op, "it needs a reference to a TF1 variable")
    graph, waits = op.graph, op.control_inputs
    name = graph.unique_name(op.name)
    new = graph.add(op_type, inputs, attrs, name=name, control_inputs=waits, check=False)
    for later in list(op.control_outputs):
        _wait_instead(later, op, new)
    outputs = new.outputs or [_after(inputs[0], [new]) for _ in op.outputs]
    return dict(zip(op.outputs, outputs, strict=True))


def _refusal(op: Operation, cause: str) -> Error:
    error = UnimplementedError(
        f"{cause}, which cannot be done under a tape or in a graphrt.function.",
        "call the signature outside those, or under tape.stop_recording().",
    )
    return name_node(error, op.name, op.type)
