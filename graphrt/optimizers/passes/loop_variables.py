"""Narrows loops and branches to the values that they need."""

from __future__ import annotations

from collections.abc import Iterable

from graphrt.ir import deadline
from graphrt.ir.graph import Function, Operation
from graphrt.ir.traits import CASE, IF, WHILE
from graphrt.ir.walk import ancestors, predecessors
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item, says_more
from graphrt.optimizers.passes._bodies import is_sound, loop_functions, rebuild


class LoopVariables(Pass):
    """Drops the loop variables, branch arguments and branch results that nothing needs."""

    name = "loop_variables"

    def run(self, item: Item) -> bool:
        changed = False
        for op in deadline.checking(item.graph.operations) if item.graph.functions else ():
            is_loop = op.traits.control_flow == WHILE
            if op.traits.control_flow in (WHILE, IF, CASE) and op in item.graph and is_sound(op):
                changed |= _tell_arguments(op)
                changed |= _narrow_loop(item, op) if is_loop else _narrow_branches(item, op)
        return changed


def _tell_arguments(op: Operation) -> bool:
    """Let the bodies know what has been learnt of their arguments since they were specialized."""
    assert op.definition is not None
    inputs = op.definition.group_inputs(op.attrs, [tensor.known for tensor in op.inputs])
    arguments, changed = op.declared.arguments(*inputs), False  # type: ignore[attr-defined]
    for function in op.functions:
        pairs = zip(function.inputs, arguments, strict=True)
        if news := [(tensor, known) for tensor, known in pairs if says_more(known, tensor.known)]:
            for tensor, known in news:
                tensor.op.assumed = [known]
            function.graph.forget_shapes()
            changed = True
    return changed


def _narrow_loop(item: Item, loop: Operation) -> bool:
    cond, body = loop_functions(loop)
    changed = False
    never_stops = loop.declared.never_stops()  # type: ignore[attr-defined]
    for position in () if never_stops else body.passed_through():
        if loop.outputs[position].uses:
            item.redirect(loop.outputs[position], loop.inputs[position])
            changed = True
    live = {tensor.index for tensor in loop.outputs if item.is_used(tensor)}
    live |= _arguments_read(cond, cond.roots()) | _arguments_read(body, _actions(body))
    kept = sorted(_with_feeders(body, live or {0})) if loop.inputs else []
    if len(kept) == len(loop.inputs):
        return changed
    _narrow(cond, kept, [0])
    _narrow(body, kept, kept)
    inputs = [loop.inputs[position] for position in kept]
    rebuild(item, loop, inputs, kept, T=[tensor.dtype for tensor in inputs])
    return True


def _with_feeders(body: Function, live: set[int]) -> set[int]:
    """`live`, and the variables from which their values on later iterations are computed."""
    positions = {tensor.op: position for position, tensor in enumerate(body.inputs)}

    def sources(op: Operation) -> list[Operation]:
        return [body.outputs[positions[op]].op] if op in positions else predecessors(op)

    reached = ancestors((body.inputs[position].op for position in live), sources)
    return {position for op, position in positions.items() if op in reached}


def _narrow_branches(item: Item, op: Operation) -> bool:
    results = [tensor.index for tensor in op.outputs if item.is_used(tensor)]
    results = results or [tensor.index for tensor in op.outputs[:1]]
    read: set[int] = set()
    for branch in op.functions:
        roots = [*_actions(branch), *(branch.outputs[position].op for position in results)]
        read |= _arguments_read(branch, roots)
    selector, *arguments = op.inputs
    if (len(read), len(results)) == (len(arguments), len(op.outputs)):
        return False
    for branch in op.functions:
        _narrow(branch, sorted(read), results)
    inputs = [arguments[position] for position in sorted(read)]
    types = {"Tin": [t.dtype for t in inputs], "Tout": [op.outputs[i].dtype for i in results]}
    rebuild(item, op, [selector, *inputs], results, **types)
    return True


def _actions(function: Function) -> list[Operation]:
    """The nodes that a call runs whether or not its results are used."""
    return [*function.control_outputs, *(op for op in function.graph if op.has_effects)]


def _arguments_read(function: Function, roots: Iterable[Operation]) -> set[int]:
    needed = ancestors(roots)
    return {position for position, tensor in enumerate(function.inputs) if tensor.op in needed}


def _narrow(function: Function, arguments: list[int], results: list[int]) -> None:
    function.inputs = [function.inputs[position] for position in arguments]
    function.outputs = [function.outputs[position] for position in results]
    function.output_names = [function.output_names[position] for position in results]
    needed = ancestors([*function.roots(), *(tensor.op for tensor in function.inputs)])
    function.graph.remove(*(op for op in function.graph if op not in needed))
