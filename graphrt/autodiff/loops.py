"""The gradient of While.

The forward loop counts its iterations, and pushes what the backward pass needs onto lists. The
backward loop runs as many and pops them. Both are ordinary loops, and can be differentiated again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphrt.autodiff.bodies import Body, Recorder, gradient_known, zero_gradient
from graphrt.autodiff.branches import empty_list
from graphrt.autodiff.edits import Edits
from graphrt.autodiff.engine import Record, influenced
from graphrt.autodiff.guarded import FLAG, Guard, flag_of, guard_of, masked, under, unguarded
from graphrt.builder.apply import add_in_scope, current_graph, to_tensor
from graphrt.builder.bodies import add_body, open_body
from graphrt.builder.scopes import control_dependencies
from graphrt.ir import dtypes
from graphrt.ir.calls import Call, Value
from graphrt.ir.dispatch import call
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.indexed_slices import IndexedSlices, dense
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR

_COUNT = Known(dtypes.int32, SCALAR)


class _State:
    """The values of the backward loop: how each starts, and its input and output in the body."""

    def __init__(self) -> None:
        self._outer = current_graph()
        self.initial: list[Tensor] = []
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []

    def add(self, initial: Tensor | bool, before: Tensor, after: Tensor | bool) -> int:
        self.initial.append(to_tensor(self._outer, initial))
        self.inputs.append(before)
        self.outputs.append(before.graph.capture(to_tensor(before.graph, after)))
        return len(self.initial) - 1


def loop_gradients(
    op: Operation, edits: Edits, recorder: Recorder, grads: list[Value], needs: list[bool]
) -> list[Value]:
    """The gradients of the values that a loop starts with."""
    declared: Any = op.declared
    arguments = declared.arguments([t.known for t in op.inputs])
    body = Body(declared.function(declared.body), arguments, recorder)
    invariant = set(body.forward.passed_through())
    live = _live_positions(body, grads, needs)
    carried = [position for position in live if position not in invariant]
    results = [grad if needed else None for grad, needed in zip(grads, needs, strict=True)]
    if not carried:
        return results

    state, doubtful = _State(), _doubtful_positions(body, carried, grads)
    with control_dependencies(None):
        seeded = {i: gradient_known(body.forward.outputs[i]) for i in carried}
        found = body.differentiate(seeded, [[i] for i in doubtful], live)
        steps = {i: step for i, step in zip(live, found, strict=True) if step is not None}
        places = _carry(op, body, state, carried, grads, steps)
        flag_places = {
            i: state.add(flag_of(grads[i]), flag, flag_of(steps.get(i)))
            for i, flag in zip(doubtful, body.flags, strict=True)
        }
        summed = {i: step for i, step in steps.items() if i in invariant}
        places |= _sum_up(op, body, state, grads, summed)
        flag_places |= _note_any_iteration(body, state, grads, summed)
        _supply_forward_values(op, edits, body, invariant, state)
    outputs = _add_backward_loop(op, body, state)
    for i, place in places.items():
        guard = Guard(outputs[flag_places[i]]) if i in flag_places else None
        results[i] = under(guard, outputs[place], is_masked=True)
    return results


def _carry(
    op: Operation,
    body: Body,
    state: _State,
    carried: list[int],
    grads: list[Value],
    steps: dict[int, Value],
) -> dict[int, int]:
    """Add the gradients that each iteration replaces. Gives their places."""
    places = {}
    for i, seed in zip(carried, body.seeds, strict=True):
        start = zero_gradient(op.outputs[i]) if grads[i] is None else dense(masked(grads[i]))
        with body.backward:
            step = dense(masked(steps[i])) if i in steps else zero_gradient(body.forward.inputs[i])
        places[i] = state.add(start, seed, step)
    return places


def _sum_up(
    op: Operation, body: Body, state: _State, grads: list[Value], steps: dict[int, Value]
) -> dict[int, int]:
    """Add the gradients of the invariants, to which each iteration adds. Gives their places."""
    places = {}
    for i, step in steps.items():
        dtype = unguarded(step).dtype
        start = zero_gradient(op.inputs[i], dtype) if grads[i] is None else dense(masked(grads[i]))
        with body.backward as graph:
            total = graph.add_placeholder(gradient_known(start), "total")
            places[i] = state.add(start, total, _accumulated(total, step))
    return places


def _note_any_iteration(
    body: Body, state: _State, grads: list[Value], steps: dict[int, Value]
) -> dict[int, int]:
    """Add flags for whether those sums have a term at all. Gives their places."""
    places: dict[int, int] = {}
    shared: dict[tuple[Guard | None, Guard | None], int] = {}
    for i, step in steps.items():
        if flag_of(grads[i]) is True:
            continue
        key = guard_of(grads[i]), guard_of(step)
        if key not in shared:
            with body.backward as graph:
                before = graph.add_placeholder(FLAG, "has_total")
                after = call("LogicalOr", before, step.guard.flag) if key[1] else True
            shared[key] = state.add(flag_of(grads[i]), before, after)
        places[i] = shared[key]
    return places


def _live_positions(body: Body, grads: list[Value], needs: list[bool]) -> list[int]:
    """The loop values that lie, over any number of iterations, between a source and a target."""
    inputs, outputs = body.forward.inputs, body.forward.outputs
    from_sources = _spread(body.records, inputs, outputs, needs)
    has_grad = [grad is not None for grad in grads]
    return sorted(from_sources & _spread(_reversed(body.records), outputs, inputs, has_grad))


def _doubtful_positions(body: Body, carried: list[int], grads: list[Value]) -> list[int]:
    """The loop values that may have no gradient on some iteration, as an unused one on the last."""
    certain = {i for i in carried if flag_of(grads[i]) is True}
    reverse = _reversed([record for record in body.records if not record.takes_guards])
    while True:
        reached = influenced(reverse, [body.forward.outputs[i] for i in certain])
        kept = {i for i in certain if id(body.forward.inputs[i]) in reached}
        if kept == certain:
            return [i for i in carried if i not in certain]
        certain = kept


def _reversed(records: list[Record]) -> list[Record]:
    return [record._replace(inputs=record.outputs, outputs=record.inputs) for record in records]


def _spread(
    records: list[Record], starts: Sequence[Tensor], ends: Sequence[Tensor], marks: list[bool]
) -> set[int]:
    marked = {position for position, mark in enumerate(marks) if mark}
    while True:
        reached = influenced(records, [starts[position] for position in marked])
        grown = marked | {position for position, end in enumerate(ends) if id(end) in reached}
        if grown == marked:
            return marked
        marked = grown


def _accumulated(total: Tensor, grad: Value) -> Tensor:
    if total.dtype is not dtypes.variant:
        step = masked(grad)
        if isinstance(step, IndexedSlices):  # in place, where a dense sum would pass over all rows
            return call(
                "TensorScatterAdd", total, call("ExpandDims", step.indices, -1), step.values
            )
        return total + step
    step = unguarded(grad)
    if step.op.type == "TensorListSetItem" and step.op.inputs[0].op.type == "TensorListReserve":
        # The gradient of reading one element. Adding whole lists would make the loop quadratic.
        _, index, item = step.op.inputs
        if item.dtype is not dtypes.variant:
            sizes = Call.shape_of(item)
            so_far = call("TensorListGetItem", total, index, sizes, element_dtype=item.dtype)
            return call(
                "TensorListSetItem", total, index, so_far + masked(under(guard_of(grad), item))
            )
    return call("AddN", [total, masked(grad)])


def _supply_forward_values(
    op: Operation, edits: Edits, body: Body, invariant: set[int], state: _State
) -> None:
    """Add to `state` the forward values that it needs, and last the number of iterations left."""
    fixed = {body.forward.inputs[position]: op.inputs[position] for position in invariant}
    needed = body.needed(state.outputs, list(fixed))
    count, stacks = _record_iterations(op, edits, body, [t for t in needed if t not in fixed])
    with body.backward as graph:
        for tensor in needed:
            inner = graph.captures[tensor]
            if tensor in fixed:
                state.add(fixed[tensor], inner, inner)
                continue
            stack = graph.add_placeholder(stacks[tensor].known, "stack")
            rest, top = call("TensorListPopBack", stack, -1, element_dtype=tensor.dtype)
            inner.replace_uses(top)
            state.outputs = [top if output is inner else output for output in state.outputs]
            graph.remove(inner.op)
            state.add(stacks[tensor], stack, rest)
        left = graph.add_placeholder(_COUNT, "iterations_left")
        state.add(count, left, left - 1)


def _record_iterations(
    op: Operation, edits: Edits, body: Body, tensors: list[Tensor]
) -> tuple[Tensor, dict[Tensor, Tensor]]:
    """Have the forward loop give its number of iterations, and for each of `tensors` its values."""
    places, first = _existing_stacks(op, body), len(op.outputs)
    new = [tensor for tensor in tensors if tensor not in places]
    places.update({tensor: position for position, tensor in enumerate(new, first + 1)})
    with op.graph:
        initial = [to_tensor(op.graph, 0), *(empty_list(t.dtype, t.shape) for t in new)]
    with body.forward.graph as graph:
        inputs = [graph.add_placeholder(t.known.without_value(), "recorded") for t in initial]
        pushes = zip(inputs[1:], new, strict=True)
        outputs = [inputs[0] + 1, *(call("TensorListPushBack", *pair) for pair in pushes)]
    cond = op.graph.functions[op.attrs["cond"].name].copy(op.graph.functions)
    unused = [cond.graph.add_placeholder(Known(t.dtype), "recorded") for t in initial]
    added = [tensor.dtype for tensor in initial]
    attrs = {
        "T": [*op.attrs["T"], *added],
        "body": body.add_forward(inputs, outputs),
        "cond": add_body(f"{cond.name}_forward", cond.graph, cond.inputs + unused, cond.outputs),
    }
    edits.widen(op, attrs, added, initial)
    return op.outputs[first], {tensor: op.outputs[places[tensor]] for tensor in tensors}


def _existing_stacks(op: Operation, body: Body) -> dict[Tensor, int]:
    """The tensors that the loop pushes on each iteration already, as after an earlier gradient."""
    places = {}
    for position, result in enumerate(body.forward.outputs):
        pushes = result.op.type == "TensorListPushBack"
        if pushes and result.op.inputs[0] is body.forward.inputs[position]:
            places[result.op.inputs[1]] = position
    return {t: i for t, i in places.items() if op.inputs[i].op.type == "EmptyTensorList"}


def _add_backward_loop(op: Operation, body: Body, state: _State) -> list[Tensor]:
    graph = current_graph()
    with open_body(graph) as cond, control_dependencies(None):
        inputs = [cond.add_placeholder(Known(tensor.dtype), "value") for tensor in state.inputs]
        holds = inputs[-1] > 0
    step = body.add_backward(state.inputs, state.outputs)
    attrs = {
        "T": [tensor.dtype for tensor in state.inputs],
        "cond": add_body(f"{step.name}_cond", cond, inputs, [holds]),
        "body": step,
    }
    op_type = "While" if graph.functions[step.name].has_effects else "StatelessWhile"
    loop = add_in_scope(graph, op_type, state.initial, attrs, f"{op.name}_grad")
    loop.set_attr("output_shapes", [tensor.shape for tensor in loop.outputs])
    return loop.outputs[:]
