"""Moves out of a loop what is the same on every iteration."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from graphrt.ir import deadline
from graphrt.ir.graph import Function, Operation, Tensor, copy_ops
from graphrt.ir.traits import WHILE
from graphrt.ir.walk import ancestors, topological
from graphrt.optimizers.anchors import gather, is_movable
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.passes._bodies import first_test, is_sound, loop_functions, rebuild
from graphrt.optimizers.passes.facts import cannot_fail


class LoopInvariants(Pass):
    """Computes once, before a While, what its body or condition would compute on every iteration.

    A node that could fail stays in a body that might never run.
    """

    name = "loop_invariants"

    def run(self, item: Item) -> bool:
        changed = False
        for op in deadline.checking(item.graph.operations) if item.graph.functions else ():
            if op.traits.control_flow == WHILE and op in item.graph and op.inputs and is_sound(op):
                changed |= _hoist(item, op)
        return changed


def _hoist(item: Item, loop: Operation) -> bool:
    cond, body = loop_functions(loop)
    fixed = body.passed_through()
    moves = [
        (function, tensor, outside)
        for function, is_sure_to_run in ((cond, True), (body, bool(first_test(loop))))
        for tensor, outside in _copy_out(item, loop, function, fixed, is_sure_to_run).items()
    ]
    if not moves:
        return False
    names, stand_ins = _unused_names(body), {}
    for function, tensor, _ in deadline.checking(moves):
        parameters = {f: f.graph.add_placeholder(tensor.known, "invariant") for f in (cond, body)}
        for owner, parameter in parameters.items():
            owner.inputs.append(parameter)
        tensor.replace_uses(parameters[function])
        stand_ins[tensor] = parameters[function]
        body.outputs.append(parameters[body])
        body.output_names.append(next(names))
    for function in (cond, body):
        function.outputs = [stand_ins.get(tensor, tensor) for tensor in function.outputs]
        item.body(function).discard(*(t.op for owner, t, _ in moves if owner is function))
    inputs = [*loop.inputs, *(outside for _, _, outside in moves)]
    rebuild(item, loop, inputs, list(range(len(loop.inputs))), T=[t.dtype for t in inputs])
    return True


def _copy_out(
    item: Item, loop: Operation, function: Function, fixed: list[int], is_sure_to_run: bool
) -> dict[Tensor, Tensor]:
    """Copy invariant nodes before the loop. Gives the copy of each tensor that the rest reads."""
    arguments = {function.inputs[position]: loop.inputs[position] for position in fixed}
    invariant = _invariant_nodes(function, set(arguments), is_sure_to_run)
    returned = set(function.outputs)
    results = [
        tensor
        for op in invariant
        for tensor in op.outputs
        if tensor.known.constant is None
        and (tensor in returned or any(user not in invariant for user, _ in tensor.uses))
    ]
    needed = ancestors(tensor.op for tensor in results)
    going = [op for op in invariant if op in needed]
    copies = copy_ops(going, item.graph, arguments, prefix=f"{loop.name}/")
    for copy in copies.values():
        copy.device = copy.device or loop.device
    may_fail = [copy for op, copy in copies.items() if not cannot_fail(op)]
    waits = item.anchors.lost([loop], ()) if may_fail else []
    for earlier in gather(item.graph, waits, f"{loop.name}/start"):
        for copy in may_fail:
            copy.add_control_input(earlier)
    return {tensor: copies[tensor.op].outputs[tensor.index] for tensor in results}


def _invariant_nodes(
    function: Function, arguments: set[Tensor], is_sure_to_run: bool
) -> dict[Operation, None]:
    found: dict[Operation, None] = {}
    awaited = set(function.control_outputs)
    for op in deadline.checking(topological(function.roots())):
        if (
            all(tensor in arguments or tensor.op in found for tensor in op.inputs)
            and op.type != "Identity"  # which costs nothing, and may be how a value is passed on
            and not (op.control_inputs or op.control_outputs or op in awaited)
            and not any(tensor.dtype.is_handle for tensor in op.outputs)
            and op.is_pure
            and is_movable(op)
            and (is_sure_to_run or cannot_fail(op))
        ):
            found[op] = None
    return found


def _unused_names(function: Function) -> Iterator[str]:
    taken = set(function.output_names)
    names = (f"invariant_result_{count}" for count in itertools.count())
    return (name for name in names if name not in taken)
