"""Resolves branches whose conditions are known."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphrt.ir import deadline
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.traits import CASE, IF, MERGE, SWITCH, TRIGGER, WHILE
from graphrt.ir.values import frozen
from graphrt.ir.walk import ancestors, is_back_edge
from graphrt.ops.control.control_flow import needs_scalar
from graphrt.optimizers.anchors import is_well_formed
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.item import Item
from graphrt.optimizers.passes._bodies import counts_as_true, first_test
from graphrt.optimizers.passes.inline_functions import Inliner


class ConstantBranches(Pass):
    """Keeps only the taken side of an If, Case or Switch, and drops loops that never run."""

    name = "constant_branches"

    def run(self, item: Item) -> bool:
        changed, inliner = False, Inliner(item)
        switches: dict[Tensor, list[Operation]] = {}
        for op in deadline.checking(item.graph.operations):
            if op.traits.control_flow in (IF, CASE):
                changed |= op in item.graph and _take_branch(inliner, op)
            elif op.traits.control_flow == WHILE:
                changed |= op in item.graph and _skip_loop(item, op)
            elif op.traits.dataflow == SWITCH and _chosen_output(op) is not None:
                switches.setdefault(op.inputs[1], []).append(op)
        # Each attempt walks the graph, so all conditions are first tried at once.
        together = [op for group in switches.values() for op in group]
        for group in deadline.checking([together, *switches.values()] if switches else ()):
            changed |= _resolve_switches(item, [op for op in group if op in item.graph])
        if changed:
            item.graph.forget_shapes()
        return changed


def _take_branch(inliner: Inliner, op: Operation) -> bool:
    value = op.inputs[0].known.value if is_well_formed(op) else None
    if value is None or (
        value.ndim and (op.traits.control_flow == CASE or needs_scalar(op, op.inputs[0].dtype))
    ):
        return False
    if op.traits.control_flow == IF:
        chosen = op.attrs["then_branch" if counts_as_true(value) else "else_branch"]
    else:
        chosen = op.attrs["branches"][_clamped(int(value), len(op.attrs["branches"]))]
    function = op.graph.functions.get(chosen.name)
    return function is not None and inliner.inline(op, function, op.inputs[1:]) is not None


def _clamped(index: int, count: int) -> int:
    return index if 0 <= index < count else count - 1


def _skip_loop(item: Item, op: Operation) -> bool:
    if not op.outputs or any(tensor.is_ref for tensor in op.inputs) or first_test(op) is not False:
        return False
    if item.graph.functions[op.attrs["cond"].name].has_effects:
        return False
    item.replace(op, op.inputs)
    return True


def _chosen_output(switch: Operation) -> int | None:
    if not is_well_formed(switch) or switch.has_effects or switch.inputs[1].op.type == "LoopCond":
        return None
    value = switch.inputs[1].known.value
    return None if value is None or value.ndim else _clamped(int(value), len(switch.outputs))


def _resolve_switches(item: Item, switches: list[Operation]) -> bool:
    if not switches:
        return False
    chosen = {switch: _chosen_output(switch) for switch in switches}
    untaken = {t for switch in switches for t in switch.outputs if t.index != chosen[switch]}
    dead, survivors = _spread_deadness(untaken)

    def is_dead(tensor: Tensor) -> bool:
        return tensor in untaken or tensor.op in dead

    if any(op in item._ends for op in (*dead, *switches)):
        return False  # fetching a dead tensor must still fail
    if not all(_can_lose_inputs(item, op) for op in survivors):
        return False
    if _strands_effects(item, dead, is_dead):
        return False
    for merge in survivors:
        _keep_inputs(item, merge, [i for i, t in enumerate(merge.inputs) if not is_dead(t)])
    item.graph.remove(*(op for op in dead if op in item.graph))
    item._forget()
    for switch in switches:
        if switch in item.graph:
            data = switch.inputs[0]
            item.replace(switch, [data if t not in untaken else None for t in switch.outputs])
    return True


def _spread_deadness(untaken: set[Tensor]) -> tuple[dict[Operation, None], list[Operation]]:
    """The nodes that die with `untaken`, and those that have a dead input and live."""
    dead: dict[Operation, None] = {}
    reached: dict[Operation, None] = {}
    stack = [user for tensor in untaken for user, _ in tensor.uses]
    while stack:
        op = stack.pop()
        reached[op] = None
        if op in dead or op.traits.dataflow == TRIGGER:
            continue
        arrivals = (t for t in op.inputs if not is_back_edge(t.op, op))
        if op.traits.dataflow != MERGE or all(t in untaken or t.op in dead for t in arrivals):
            dead[op] = None
            stack.extend(user for tensor in op.outputs for user, _ in tensor.uses)
            stack.extend(op.control_outputs)
    return dead, [op for op in reached if op not in dead]


def _strands_effects(
    item: Item, dead: dict[Operation, None], is_dead: Callable[[Tensor], bool]
) -> bool:
    """Whether a node with effects runs only for the sake of the side that is not taken."""
    acting = [op for op in item.graph.operations if op not in dead and _acts(op)]
    if item.function or not acting:
        return False

    def live_sources(op: Operation) -> list[Operation]:
        return [tensor.op for tensor in op.inputs if not is_dead(tensor)] + op.control_inputs

    return not ancestors(map(item.graph.operation, item.preserved), live_sources).issuperset(acting)


def _acts(op: Operation) -> bool:
    return bool(op.inputs) and op.type not in ("Identity", "ReadVariableOp") and op.has_effects


def _can_lose_inputs(item: Item, op: Operation) -> bool:
    if op.type != "Merge" or op.control_inputs or op.has_effects:
        return False
    is_loop_head = any(is_back_edge(tensor.op, op) for tensor in op.inputs)
    return not is_loop_head and (len(op.inputs) == 2 or not item.is_used(op.outputs[1]))


def _keep_inputs(item: Item, merge: Operation, positions: list[int]) -> None:
    graph, live = item.graph, [merge.inputs[position] for position in positions]
    op_type, attrs = ("Identity", {}) if len(live) == 1 else ("Merge", {"N": len(live)})
    heir = graph.add(op_type, live, {"T": live[0].dtype, **attrs}, device=merge.device, check=False)
    outputs = {0: heir.outputs[0]}
    if item.is_used(merge.outputs[1]):
        outputs[1] = graph.add_constant(frozen(np.array(positions[0], np.int32)))
        outputs[1].op.add_control_input(heir)
    merge.disconnect()
    item.hand_over(merge, outputs, [heir])
