"""Records an op that holds functions on tapes: its forward half runs in its place."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from graphrt import forking
from graphrt.autodiff.engine import Record, carries_gradient, zeros_for
from graphrt.eager.fastpath import thread_state
from graphrt.eager.placement import launch
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.recording import Recording
from graphrt.eager.scopes import detached
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import Error, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.function import Function
from graphrt.ir.indexed_slices import dense
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape

if TYPE_CHECKING:
    from graphrt.autodiff.branches import Split

_splitting = forking.lock()


class _Halves(NamedTuple):
    """`forward` gives the op's results, and then the values from inside that `backward` needs."""

    forward: PreparedOp
    backward: PreparedOp | None
    split: Split | None
    seeded: list[int]  # the results whose gradients `backward` takes
    faults: dict[int, Error]  # why a result cannot be differentiated


def record_call(
    op: PreparedOp, inputs: list[EagerTensor], tapes: Sequence[Recording]
) -> list[EagerTensor]:
    """Run `op`. To each outer tape, the forward half of the next inner one is the op."""
    if not tapes:
        return launch(op, inputs)
    *outer, tape = tapes
    wanted = tuple(i for i, x in enumerate(inputs) if tape.tracks(x) and carries_gradient(x))
    if not wanted:
        return record_call(op, inputs, outer)
    halves = _halves(op, inputs, wanted)
    results = record_call(halves.forward, inputs, outer)
    count = len(op.output_dtypes)
    backward = functools.partial(_backward, halves, inputs, results, count)
    tape.add(Record(op.type, None, op.attrs, inputs, results, backward, op.name))
    return results[:count]


def _backward(
    halves: _Halves,
    inputs: list[EagerTensor],
    results: list[EagerTensor],
    count: int,
    grads: list[Any],
    _: list[bool],
) -> list[Any]:
    if any(grad is not None for grad in grads[count:]):
        raise UnimplementedError(
            "this tape recorded the call for first derivatives only.",
            "make the call inside two tapes, and differentiate the inner's gradient by the outer.",
        )
    for position, fault in halves.faults.items():
        if grads[position] is not None:
            raise fault.with_traceback(None)
    if halves.backward is None or halves.split is None:
        return [None] * len(inputs)
    seeds = [zeros_for(results[i]) if grads[i] is None else dense(grads[i]) for i in halves.seeded]
    given = [*inputs, *results]
    arguments = [*seeds, *(given[position] for position in halves.split.kept)]
    found = record_call(halves.backward, arguments, thread_state().tapes[:])
    return halves.split.gradients(found, len(inputs))


def _halves(op: PreparedOp, inputs: list[EagerTensor], wanted: tuple[int, ...]) -> _Halves:
    arguments = op.arguments or [
        Known(x.dtype, Shape.of_rank(x.ndim), item=x._item) for x in inputs
    ]
    key = wanted, op.arguments is None and tuple(known._key() for known in arguments)
    if key not in op.splits:
        with _splitting, detached():
            op.splits[key] = _split(op, arguments, wanted)
    return op.splits[key]


def _split(op: PreparedOp, arguments: Sequence[Known], wanted: Sequence[int]) -> _Halves:
    from graphrt.autodiff.branches import split_functions

    node = op.as_node(arguments)
    function = Function(op.name, node.graph, node.inputs, node.outputs)
    if op.type.endswith("PartitionedCall"):
        (function,) = node.functions
    results = [tensor.known.without_value() for tensor in node.outputs]
    seeded = {
        position: known
        for position, known in enumerate(results)
        if carries_gradient(known) and known.dtype is not dtypes.resource
    }
    faults: dict[int, Error] = {}
    try:
        split = split_functions([function], arguments, seeded, wanted)
    except Error:  # it is an error only to ask for the gradient of a result that has none
        for position, known in list(seeded.items()):
            try:
                split_functions([function], arguments, {position: known}, wanted)
            except Error as error:
                faults[position] = error
                del seeded[position]
        split = split_functions([function], arguments, seeded, wanted)
    if split is None:
        return _Halves(op, None, None, [], faults)

    library, forward = node.graph.functions, op
    if split.forward:
        forward = PreparedOp.call_of(library[split.forward[0].name], arguments, op.name, op.state)
        results = [tensor.known.without_value() for tensor in forward.as_node(arguments).outputs]
    given = [*arguments, *results]
    taken = [*seeded.values(), *(given[position] for position in split.kept)]
    name = f"{op.name}_grad"
    backward = PreparedOp.call_of(library[split.backward[0].name], taken, name, op.state)
    return _Halves(forward, backward, split, list(seeded), faults)
