"""Reverse mode over a list of records, whether they came from a graph or from a tape.

Tensors are told apart by identity. The gradient of a variable's handle is that of its value, and
the gradient of a TensorList is a list of the same length.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from graphrt.autodiff.guarded import Guarded, any_of, by_guard, guard_of, masked, under, unguarded
from graphrt.builder.apply import group_outputs
from graphrt.errors import Error, InvalidArgumentError, NotFoundError
from graphrt.ir import dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import instantiate
from graphrt.ir.dispatch import call
from graphrt.ir.indexed_slices import IndexedSlices, dense
from graphrt.ir.opdef import OpDef
from graphrt.ir.registry import op_def

# (each output's gradient or None, whether each input needs one) -> each input's gradient or None
Backward = Callable[[list[Value], list[bool]], Sequence[Value]]


class Record(NamedTuple):
    """One op that has run, with flat inputs and outputs and all of its attributes.

    `backward`, if given, is used in place of the declaration's rule. If it `takes_guards`, its
    gradients may be Guarded. If it `has_effects`, it may give something for nothing, as an
    all-reduce does with what the other devices have.
    """

    op_type: str
    definition: OpDef | None
    attrs: Mapping[str, Any]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    backward: Backward | None = None
    name: str = ""
    takes_guards: bool = False
    has_effects: bool = False

    @property
    def stops_gradients(self) -> bool:
        if self.backward is not None or self.definition is None:
            return False
        return not self.definition.declaration.differentiable


def identity_record(original: Value, copy: Value) -> Record:
    """The record of a copy that no op has made, such as a body's stand-in for an outer tensor."""
    return Record("Identity", op_def("Identity"), {"T": original.dtype}, [original], [copy])


def carries_gradient(value: Value) -> bool:
    return value.dtype.kind in "fcO" or value.dtype is dtypes.unknown


def influenced(
    records: Sequence[Record], sources: Iterable[Value], stops: Iterable[Value] = ()
) -> set[int]:
    """The ids of `sources` and of the tensors through which a gradient may reach them."""
    readers: dict[int, list[Record]] = {}
    for record in records:
        for value in () if record.stops_gradients else record.inputs:
            readers.setdefault(id(value), []).append(record)
    blocked = set(map(id, stops))
    waiting = [id(value) for value in sources if carries_gradient(value)]
    reached = set(waiting)
    while waiting:
        for record in readers.get(waiting.pop(), ()):
            found = {id(y) for y in record.outputs if carries_gradient(y)} - reached - blocked
            reached |= found
            waiting.extend(found)
    return reached


def backpropagate(
    records: Sequence[Record],
    seeds: Iterable[tuple[Value, Value]],
    sources: Sequence[Value],
    stops: Sequence[Value] = (),
) -> list[Value]:
    """The gradient of each source, from pairs of a target and its gradient.

    It may be None or Guarded. `records` are in the order they ran. A seed of None stands for ones.
    No gradient goes back past a tensor in `stops`.
    """
    active = influenced(records, sources, stops)
    kept, blocked = set(map(id, sources)), set(map(id, stops))
    pending: dict[int, list[Value]] = {}
    for target, seed in seeds:
        if id(target) in active:
            pending.setdefault(id(target), []).append(_ones(target) if seed is None else seed)

    def total(value: Value) -> Value:
        terms = pending.pop(id(value), None)
        summed = terms and add_gradients(terms)
        if terms and id(value) in kept:
            pending[id(value)] = [summed]
        return summed

    for record in reversed(records):
        needs = [id(value) in active for value in record.inputs]
        if record.stops_gradients or not any(needs):
            continue
        grads = [None if id(value) in blocked else total(value) for value in record.outputs]
        if all(grad is None for grad in grads):
            continue
        step = _guarded_step if Guarded in map(type, grads) else _step
        for value, needed, grad in zip(
            record.inputs, needs, step(record, grads, needs), strict=True
        ):
            if needed and grad is not None:
                pending.setdefault(id(value), []).append(grad)
    return [total(source) for source in sources]


def add_gradients(terms: Sequence[Value]) -> Value:
    """Their sum, which is sparse if they all are."""
    if len(terms) == 1:
        return terms[0]
    if Guarded in map(type, terms):
        guard = any_of(map(guard_of, terms))
        alike = [term for term in terms if guard is not None and term.guard == guard]
        values = [t.value if guard and t.guard == guard else masked(t) for t in terms]
        return under(guard, add_gradients(values), all(term.is_masked for term in alike))
    if all(isinstance(term, IndexedSlices) for term in terms):
        index_type = max((term.indices.dtype for term in terms), key=lambda d: d.itemsize)
        values = call("ConcatV2", [term.values for term in terms], 0)
        indices = call("ConcatV2", [Call.cast(term.indices, index_type) for term in terms], 0)
        return IndexedSlices(values, indices, terms[0].dense_shape)
    return call("AddN", [dense(term) for term in terms])


def zeros_for(value: Value) -> Value:
    """The gradient of an output that nothing used; None where zeros cannot be made."""
    is_data = carries_gradient(value) and value.dtype is not dtypes.resource
    return Call.filled_like(value, 0) if is_data else None


def _ones(target: Value) -> Value:
    if not target.dtype.is_floating:
        raise InvalidArgumentError(
            f"{target!r} is not real, so its gradient cannot default to ones.",
            "give the gradient of that target, or differentiate a real function of it.",
        )
    return Call.filled_like(target, 1)


def _guarded_step(record: Record, grads: list[Value], needs: list[bool]) -> Sequence[Value]:
    groups = by_guard(grads)
    if record.takes_guards and (len(groups) > 1 or record.has_effects):
        return _step(record, grads, needs)
    if record.has_effects:
        return _step(record, list(map(masked, grads)), needs)
    if len(groups) > 1 and _takes_none(record):  # its rule may need to know which are missing
        rows = [
            _guarded_step(record, [g if i in group else None for i, g in enumerate(grads)], needs)
            for group in map(set, groups.values())
        ]
        columns = ([g for g in column if g is not None] for column in zip(*rows, strict=True))
        return [add_gradients(terms) if terms else None for terms in columns]
    values = list(map(masked if len(groups) > 1 or _may_object(record) else unguarded, grads))
    zeros = {id(grad.value) for grad in grads if isinstance(grad, Guarded) and grad.is_masked}
    guard = any_of(groups)
    return [under(guard, grad, id(grad) in zeros) for grad in _step(record, values, needs)]


def _may_object(record: Record) -> bool:
    """Whether its gradient may look at values that mean nothing, as that of CheckNumerics does."""
    if record.backward is not None or record.definition is None:
        return not record.takes_guards
    return record.definition.is_stateful and not _takes_none(record)


def _takes_none(record: Record) -> bool:
    if record.backward is not None or record.definition is None:
        return False
    declaration = record.definition.declaration
    return declaration.passes_gradients or declaration.optional_gradients


def _step(record: Record, grads: list[Value], needs: list[bool]) -> Sequence[Value]:
    try:
        found = record.backward(grads, needs) if record.backward else _rule(record, grads, needs)
        _check(record, found, needs)
    except Error as error:
        if error.node is not None and record.name:
            error.details.append(f"This arose in the gradient of {record.name!r}.")
        raise name_node(error, record.name or record.op_type, record.op_type) from None
    return found


def _rule(record: Record, grads: list[Value], needs: list[bool]) -> list[Value]:
    definition, attrs = record.definition, record.attrs
    if definition is None or definition.declaration.gradient is None:
        raise NotFoundError(
            f"the op type {record.op_type!r} has no gradient.",
            "put ops.StopGradient after it, or give it one with graphrt.custom_gradient.",
        )
    declared: Any = instantiate(definition, attrs, record.name, {})
    if not declared.passes_gradients:
        grads = [dense(grad) for grad in grads]
    if not _takes_none(record):
        pairs = zip(record.outputs, grads, strict=True)
        grads = [zeros_for(output) if grad is None else grad for output, grad in pairs]
    forward = Call(
        definition.group_inputs(attrs, record.inputs),
        group_outputs(definition, attrs, record.outputs),
        definition.group_inputs(attrs, needs),
    )
    returned = declared.gradient(forward, *group_outputs(definition, attrs, grads))
    results = [returned] if len(definition.inputs) == 1 else returned
    if not isinstance(results, list | tuple) or len(results) != len(definition.inputs):
        raise _wrong_count(len(definition.inputs))
    flat: list[Value] = []
    for arg, result in zip(definition.inputs, results, strict=True):
        is_spelt_out = arg.is_list and result is not None
        flat.extend(result if is_spelt_out else [result] * len(arg.dtypes(attrs)))
    return flat


def _check(record: Record, grads: Sequence[Value], needs: list[bool]) -> None:
    if len(grads) != len(record.inputs):
        raise _wrong_count(len(record.inputs))
    for position, (value, grad) in enumerate(
        zip(record.inputs, map(unguarded, grads), strict=True)
    ):
        if grad is None or not needs[position] or value.dtype.is_handle:
            continue
        if grad.dtype is not value.dtype or not grad.shape.is_compatible_with(value.shape):
            raise InvalidArgumentError(
                f"input {position} is {value.dtype}{value.shape}, "
                f"but its gradient is {grad.dtype}{grad.shape}.",
                "return gradients of the inputs' dtypes and shapes.",
            )


def _wrong_count(count: int) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"its gradient function does not return one result for each of its {count} inputs.",
        "return None for an input that has no gradient.",
    )
