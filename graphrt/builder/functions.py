"""Makes a function from part of a graph."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graphrt.builder.apply import Readable
from graphrt.errors import InvalidArgumentError
from graphrt.ir import nest
from graphrt.ir.graph import Function, Graph, Operation, Tensor, copy_ops
from graphrt.ir.known import Known
from graphrt.ir.subgraph import called_functions, find, find_tensor, needed_for


def GraphToFunction(
    graph: Graph,
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    *,
    control_outputs: Sequence[Operation] = (),
    output_names: Sequence[str] | None = None,
) -> Function:
    """The function that computes `outputs`, and runs `control_outputs`, from `inputs`.

    It is a copy, which `add_function` puts in a graph. Its arguments may have any shape.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w.>]*", name, re.ASCII):
        raise InvalidArgumentError(
            f"{name!r} is not a valid function name.", "use letters, digits and underscores."
        )
    inputs = [t.handle if isinstance(t, Readable) else t for t in nest.flatten(inputs)]
    inputs, outputs = (
        [find_tensor(graph, t) for t in ts] for ts in (inputs, nest.flatten(outputs))
    )
    targets = [
        t.op if isinstance(t, Tensor) else t for t in (find(graph, c) for c in control_outputs)
    ]
    given = set(inputs)
    if len(given) != len(inputs):
        raise InvalidArgumentError(
            f"function {name!r} has an input twice.", "list each input once."
        )
    if output_names is not None and len(set(output_names)) != len(outputs):
        raise InvalidArgumentError(
            f"function {name!r} has {len(outputs)} outputs, but the names {list(output_names)}.",
            "give each output a name of its own.",
        )
    needed = _body_nodes(name, inputs, [t.op for t in outputs if t not in given] + targets)

    body = Graph()
    for callee in called_functions(list(needed)):
        body.functions[callee.name] = callee.copy(body.functions)
    arguments = {t: body.add_placeholder(Known(t.dtype), t.op.name) for t in inputs}
    copies = copy_ops((op for op in graph if op in needed), body, arguments)
    return Function(
        name,
        body,
        list(arguments.values()),
        [arguments[t] if t in arguments else copies[t.op].outputs[t.index] for t in outputs],
        output_names=output_names,
        control_outputs=[copies[op] for op in targets],
    )


def _body_nodes(name: str, inputs: Sequence[Tensor], roots: list[Operation]) -> set[Operation]:
    needed = needed_for(roots, set(inputs), {tensor.op for tensor in inputs})
    if missing := sorted(op.name for op in needed if op.traits.is_placeholder):
        raise InvalidArgumentError(
            f"function {name!r} needs the placeholder {missing[0]!r}, which is not an input.",
            "add it to inputs.",
        )
    return needed
