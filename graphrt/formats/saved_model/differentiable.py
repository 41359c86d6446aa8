"""What TensorFlow counts on when it differentiates a loaded function, and ours need not have."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphrt.formats.protobuf import tensors, wire
from graphrt.formats.saved_model.editing import LOOP_SIZE, add_node, turn_into
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef
from graphrt.ir.graph import Function, Graph, Operation, unique_function_name
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR
from graphrt.ir.specialize import call_arguments
from graphrt.ir.subgraph import called_functions
from graphrt.ir.traits import WHILE

_HANDLE_DATA_FIELD = 7  # of a function's argument
_COUNT = Known(dtypes.int32, SCALAR)


def count_iterations(graph: Graph) -> None:
    """It takes a loop's first value for the count of iterations, and the second for a limit."""
    library = graph.functions
    for body in (*(function.graph for function in called_functions(graph.operations)), graph):
        for op in body:
            if op.traits.control_flow == WHILE and op.outputs and not _is_counted(op):
                _add_counter(op)
    for name in library.keys() - {f.name for f in called_functions(graph.operations)}:
        del library[name]


def _is_counted(loop: Operation) -> bool:
    """Whether TensorFlow built it, and no pass has changed its values since."""
    is_whole = loop.attrs.get(LOOP_SIZE) == len(loop.outputs)
    return is_whole and [tensor.dtype for tensor in loop.inputs[:2]] == [dtypes.int32] * 2


def _add_counter(loop: Operation) -> None:
    graph, library = loop.graph, loop.graph.functions
    attrs = {name: value for name, value in loop.attrs.items() if not _is_by_position(name)}
    for role in ("cond", "body"):
        old = library[attrs[role].name]
        new = old.copy(library, unique_function_name(library, old.name))
        count, limit = (new.graph.add_placeholder(_COUNT, name) for name in ("count", "limit"))
        new.inputs[:0] = count, limit
        if role == "body":
            terms = [count, new.graph.add_constant(np.array(1, np.int32))]
            new.outputs[:0] = (
                add_node(new.graph, "AddV2", terms, "count", T=count.dtype).outputs[0],
                limit,
            )
            new.output_names[:0] = "next_count", "same_limit"
        new.changed()
        library[new.name], attrs[role] = new, FuncRef(new.name)
    shapes = [SCALAR if tensor.dtype.is_handle else tensor.shape for tensor in loop.outputs]
    inputs = [graph.add_constant(np.array(n, np.int32), f"{loop.name}/count") for n in (0, -1)]
    inputs += loop.inputs
    attrs |= {"T": [t.dtype for t in inputs], "output_shapes": [SCALAR, SCALAR, *shapes]}
    attrs[LOOP_SIZE] = len(inputs)
    counted = add_node(graph, loop.type, inputs, loop.name, loop.control_inputs, **attrs)
    counted.device, results = loop.device, counted.outputs[2:]
    for old_result, result in zip(loop.outputs, results, strict=True):
        old_result.replace_uses(result)
    turn_into(loop, "IdentityN", results, T=attrs["T"][2:])  # for those who go by its name


def _is_by_position(name: str) -> bool:
    return name in (LOOP_SIZE, "_output_shapes", "_read_only_resource_inputs")


def note_argument_shapes(graph: Graph, roots: Sequence[Function]) -> None:
    """It goes by what a function says of its arguments, and of the variables behind handles."""
    passed: dict[Function, Sequence[Known]] = {f: [t.known for t in f.inputs] for f in roots}

    def visit(body: Graph) -> None:
        for op in body:
            arguments = call_arguments(op) if op.functions and op.traits.control_flow else None
            for function in op.functions:
                knowns = arguments or ()
                if len(knowns) != len(function.inputs):
                    knowns = [Known(tensor.dtype) for tensor in function.inputs]
                earlier = passed.get(function, knowns)
                passed[function] = list(map(Known.relax, earlier, knowns))

    visit(graph)
    callers = [op for body in (graph, *(f.graph for f in roots)) for op in body]
    for function in (*roots, *reversed(called_functions(callers))):
        notes = function.extra["inputs"] = dict(function.extra.get("inputs", {}))
        function.attrs.pop("_input_shapes", None)
        for tensor, known in zip(function.inputs, passed[function], strict=True):
            tensor.op.assumed = [known.without_value()]
            if known.shape.rank is not None:
                tensor.op.attrs.setdefault("_output_shapes", [known.shape])
            if known.item and known.dtype is dtypes.resource and not notes.get(tensor.op.name):
                held = OBJECTS.VariableObject(dtype=known.item.dtype.number)  # whose fields agree
                tensors.encode_shape(known.item.shape, held.shape)
                notes[tensor.op.name] = wire.delimited(_HANDLE_DATA_FIELD, held.SerializeToString())
        function.graph.forget_shapes()
        visit(function.graph)
