"""Records an op that holds functions on tapes: its forward half runs in its place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from graphrt import forking
from graphrt.autodiff.engine import Record, carries_gradient, zeros_for
from graphrt.autodiff.guarded import FLAG, Guard, Guarded, flag_of, guard_of, masked, unguarded
from graphrt.builder.apply import to_tensor
from graphrt.builder.bodies import add_body
from graphrt.eager.fastpath import thread_state
from graphrt.eager.handles import from_array
from graphrt.eager.placement import launch
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.recording import Recording
from graphrt.eager.scopes import detached
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import Error, UnimplementedError
from graphrt.ir import dtypes
from graphrt.ir.expansion import check_growth
from graphrt.ir.graph import Function, Graph
from graphrt.ir.indexed_slices import IndexedSlices, dense
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape

if TYPE_CHECKING:
    from graphrt.autodiff.branches import Form, Split

T = TypeVar("T")
_MOST_KEPT = 32  # splits of an op
_MOST_CHOICES = 3  # with a plan of their own; a Jacobian makes one choice for each result
_splitting = forking.lock()


class _Backward(NamedTuple):
    """The backward half for one choice of the results that have a gradient, or for any."""

    op: PreparedOp  # it gives masked gradients, and a flag after each whose form has some
    forms: dict[int, Form]


class _Halves(NamedTuple):
    """`forward` gives the op's results, and then the values from inside that `backward` needs."""

    forward: PreparedOp
    backward: Function | None
    arguments: list[Known]  # of `backward`, less the flag that each seed has if there are several
    split: Split | None
    seeded: list[int]  # the results whose gradients `backward` takes
    faults: dict[int, Error]  # why a result cannot be differentiated
    choices: dict[tuple[bool, ...] | None, _Backward]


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
    tape.add(Record(op.type, None, op.attrs, inputs, results, backward, op.name, True))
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
    seeds = [grads[position] for position in halves.seeded]
    if halves.split is None or all(seed is None for seed in seeds):
        return [None] * len(inputs)
    # An eager gradient is Guarded only if it is known not to exist.
    is_given = tuple(flag_of(seed) is True for seed in seeds)
    choice = is_given if is_given in halves.choices or len(halves.choices) < _MOST_CHOICES else None
    op, forms = _kept(halves.choices, choice, functools.partial(_choose, halves, choice))
    found = {}
    if forms:
        pairs = zip(halves.seeded, is_given, strict=True)
        arguments = [
            dense(grads[i]) if is_there else zeros_for(results[i]) for i, is_there in pairs
        ]
        arguments += map(_flag, is_given) if choice is None else ()
        given = [*inputs, *results]
        arguments += [given[position] for position in halves.split.kept]
        rest = iter(record_call(op, arguments, thread_state().tapes[:]))
        for position, (is_sparse, _masked, flags) in forms.items():
            grad = IndexedSlices(next(rest), next(rest), next(rest)) if is_sparse else next(rest)
            found[position] = _unless_missing(grad, next(rest)) if flags else grad
    for position, form in halves.split.forms.items() if not all(is_given) else ():
        if _is_ruled_out(form, is_given):
            found[position] = _skipped(inputs[position], [seeds[i] for i in form.flags])
    return [found.get(position) for position in range(len(inputs))]


def _flag(value: bool) -> EagerTensor:
    return from_array(np.array(value), dtypes.bool_)


def _is_ruled_out(form: Form, flags: Sequence[bool]) -> bool:
    """Whether the flags of the seeds alone tell that the gradient does not exist."""
    return bool(form.flags) and all(i < len(flags) and not flags[i] for i in form.flags)


def _skipped(value: Any, seeds: list[Any]) -> Any:
    """Zeros for an input that only Guarded seeds reach, since data must not decide on None."""
    from graphrt.autodiff.bodies import zero_gradient

    guard = next(filter(None, map(guard_of, seeds)), None)
    return guard and Guarded(zero_gradient(value), guard, is_masked=True)


def _unless_missing(grad: Any, flag: EagerTensor) -> Any:
    """Off the host the flag is not at hand, or is one for each component. Zeros serve there."""
    exists = flag.static_value()
    return grad if exists is None or exists else Guarded(grad, Guard(flag), is_masked=True)


def _choose(halves: _Halves, is_given: tuple[bool, ...] | None) -> _Backward:
    """With constants for the flags, the plan drops all that only the other results need.

    Without `is_given` the flags are inputs, after the seeds.
    """
    backward, split, count = halves.backward, halves.split, len(halves.seeded)
    assert backward is not None and split is not None
    flags = is_given if is_given and count > 1 else ()
    fed = [] if is_given else [FLAG] * count
    arguments = [*halves.arguments[:count], *fed, *halves.arguments[count:]]
    outputs, forms = [], {}
    with Graph() as graph:
        inputs = [graph.add_placeholder(known, "value") for known in arguments]
        inner = [*inputs[:count], *(to_tensor(graph, flag) for flag in flags), *inputs[count:]]
        graph.functions = dict(backward.graph.functions)
        node = graph.add(backward.name, inner)
        guards = [*map(Guard, inner[count : count + len(fed or flags)])]
        for position, grad in split.gradients(node.outputs, guards).items():
            form = split.forms[position]
            if any(i < len(flags) and flags[i] for i in form.flags):
                grad, form = unguarded(grad), form._replace(flags=())
            elif _is_ruled_out(form, flags):
                continue
            value, forms[position] = masked(grad), form
            outputs += (
                [value.values, value.indices, value.dense_shape] if form.is_sparse else [value]
            )
            outputs += [flag_of(grad)] if form.flags else []
    name = f"{halves.forward.name}_grad"
    function = graph.functions[add_body(name, graph, inputs, outputs).name]
    op = PreparedOp.call_of(function, arguments, name, halves.forward.state)
    return _Backward(op, forms)


def _kept(cache: dict[Any, T], key: Hashable, make: Callable[[], T]) -> T:
    found = cache.get(key)
    if found is None:
        with _splitting, detached():
            found = cache[key] = make()
            if len(cache) > _MOST_KEPT:
                del cache[next(iter(cache))]
    return found


def _halves(op: PreparedOp, inputs: list[EagerTensor], wanted: tuple[int, ...]) -> _Halves:
    arguments = op.arguments or [
        Known(x.dtype, Shape.of_rank(x.ndim), item=x.known_item) for x in inputs
    ]
    key = wanted, op.arguments is None and tuple(known.key() for known in arguments)
    return _kept(op.splits, key, functools.partial(_split, op, arguments, wanted))


def _split(op: PreparedOp, arguments: Sequence[Known], wanted: Sequence[int]) -> _Halves:
    from graphrt.autodiff.branches import split_functions
    from graphrt.autodiff.records import records_in

    node = op.as_node(arguments)
    check_growth([node])
    function = Function(op.name, node.graph, node.inputs, node.outputs)
    if op.definition.traits.family == "PartitionedCall":
        (function,) = node.functions
    results = [tensor.known.without_value() for tensor in node.outputs]
    seeded = {
        position: known
        for position, known in enumerate(results)
        if carries_gradient(known) and known.dtype is not dtypes.resource
    }
    faults: dict[int, Error] = {}

    def split_for(seeds: dict[int, Known]) -> Split | None:
        groups = [[position] for position in seeds] if len(seeds) > 1 else []
        return split_functions([function], arguments, seeds, groups, wanted, records_in)

    try:
        split = split_for(seeded)
    except Error:  # it is an error only to ask for the gradient of a result that has none
        for position, known in list(seeded.items()):
            try:
                split_for({position: known})
            except Error as error:
                faults[position] = error
                del seeded[position]
        split = split_for(seeded)
    if split is None:
        return _Halves(op, None, [], None, [], faults, {})

    library, forward = node.graph.functions, op
    if split.forward:
        forward = PreparedOp.call_of(library[split.forward[0].name], arguments, op.name, op.state)
        results = [tensor.known.without_value() for tensor in forward.as_node(arguments).outputs]
    given = [*arguments, *results]
    taken = [*seeded.values(), *(given[position] for position in split.kept)]
    return _Halves(forward, library[split.backward[0].name], taken, split, [*seeded], faults, {})
