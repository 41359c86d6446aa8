"""The gradients of If, Case and calls. A call is treated as a conditional with one branch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.autodiff.bodies import Body, Recorder, gradient_known, zero_gradient
from graphrt.autodiff.edits import Edits
from graphrt.autodiff.guarded import (
    Guard,
    Guarded,
    any_of,
    by_guard,
    flag_of,
    guard_of,
    masked,
    under,
    unguarded,
)
from graphrt.builder.apply import add_in_scope, current_graph, to_tensor
from graphrt.builder.scopes import control_dependencies
from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef
from graphrt.ir.calls import Value
from graphrt.ir.dispatch import call
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Function, Operation, Tensor
from graphrt.ir.indexed_slices import IndexedSlices, dense
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.traits import CALL, CASE, IF


class Form(NamedTuple):
    """How a backward function gives the gradient of one input."""

    is_sparse: bool
    is_masked: bool
    flags: tuple[int, ...]  # it exists if any of these holds; with none, always


class Split(NamedTuple):
    """Functions of one signature, each split into a forward and a backward one in its library.

    A forward function gives the original's results, and then values of the dtypes in `added`.
    A backward one takes the seeds, their flags, then the `kept` ones of the forward inputs and
    results. It gives the gradients, and then further flags, which are numbered after those.
    """

    forward: list[FuncRef]  # empty if nothing is added, since the originals then serve
    backward: list[FuncRef]
    added: list[DType]
    kept: list[int]  # positions in [*inputs, *results]
    forms: dict[int, Form]  # for each input that gets a gradient

    def gradients(self, results: Sequence[Value], guards: Sequence[Guard]) -> dict[int, Value]:
        """By input, from the results of a backward function and the guards of its seeds."""
        rest = iter(results)
        values = [
            IndexedSlices(next(rest), next(rest), next(rest)) if form.is_sparse else next(rest)
            for form in self.forms.values()
        ]
        guards = [*guards, *map(Guard, rest)]
        unions: dict[tuple[int, ...], Guard | None] = {(): None}
        last: tuple[int, ...] = ()
        for flags in sorted({form.flags for form in self.forms.values()} - {()}, key=len):
            # In a chain of layers each set has the one before, and so takes one more node.
            start = [unions[last]] if last and set(last) <= set(flags) else []
            unions[flags], last = any_of([*start, *(guards[i] for i in flags)]), flags
        return {
            position: under(unions[form.flags], value, form.is_masked)
            for (position, form), value in zip(self.forms.items(), values, strict=True)
        }


def split_functions(
    functions: Sequence[Function],
    arguments: Sequence[Known],
    seeded: Mapping[int, Known],
    groups: Sequence[Sequence[int]],
    wanted: Sequence[int],
    recorder: Recorder,
) -> Split | None:
    """The split for gradients of the outputs in `seeded` by the inputs at `wanted`, if any.

    Each of `groups` lists outputs whose seeds share a flag.
    """
    bodies = [Body(function, arguments, recorder) for function in functions]
    with control_dependencies(None):
        found = [body.differentiate(seeded, groups, wanted) for body in bodies]
        columns = {
            position: grads
            for position, grads in zip(wanted, zip(*found, strict=True), strict=True)
            if any(grad is not None for grad in grads)
        }
        if not columns:
            return None
        forms, flags = _forms(bodies, columns)
        results = [_results(body, row, columns, forms, flags) for row, body in enumerate(bodies)]
        return _joined(bodies, results, forms)


def _forms(
    bodies: Sequence[Body], columns: Mapping[int, Sequence[Value]]
) -> tuple[dict[int, Form], list[list[Value]]]:
    """Also gives the further flags, each with an entry for each body."""
    forms = {}
    further: dict[tuple[Guard | bool, ...], list[Value]] = {}
    for position, grads in columns.items():
        answers = set(map(_seed_flags, bodies, grads))
        flags = answers.pop() if len(answers) == 1 else None
        if flags is None:
            key = tuple(guard_of(grad) or grad is not None for grad in grads)
            further.setdefault(key, list(map(flag_of, grads)))
            flags = (len(bodies[0].flags) + list(further).index(key),)
        is_sparse = len(grads) == 1 and isinstance(unguarded(grads[0]), IndexedSlices)
        is_masked = all(grad.is_masked for grad in grads if isinstance(grad, Guarded))
        forms[position] = Form(is_sparse, is_masked, flags)
    return forms, list(further.values())


def _seed_flags(body: Body, grad: Value) -> tuple[int, ...] | None:
    """Those of the body's flags that decide whether `grad` exists; None if they alone do not."""
    if not isinstance(grad, Guarded):
        return None if grad is None else ()
    found = tuple(i for i, flag in enumerate(body.flags) if flag in grad.guard.causes)
    return found if len(found) == len(grad.guard.causes) else None


def _results(
    body: Body,
    row: int,
    columns: Mapping[int, Sequence[Value]],
    forms: Mapping[int, Form],
    flags: Sequence[Sequence[Value]],
) -> list[Tensor]:
    results = []
    with body.backward as graph:
        for position, grads in columns.items():
            grad = unguarded(grads[row])
            if forms[position].is_sparse:
                results += [grad.values, grad.indices, grad.dense_shape]
            elif grad is None:
                dtype = next(unguarded(other).dtype for other in grads if other is not None)
                results.append(zero_gradient(body.forward.inputs[position], dtype))
            else:
                results.append(dense(grad))
        results += [to_tensor(graph, flag[row]) for flag in flags]
    return [graph.capture(tensor) for tensor in results]


def _joined(
    bodies: Sequence[Body], results: Sequence[list[Tensor]], forms: dict[int, Form]
) -> Split:
    """Gives the forward functions one signature, and the backward ones another."""
    added: list[Tensor] = []
    readers: list[dict[int, Tensor]] = []  # for each body, the stand-in at each kept position
    dtype_at: dict[int, DType] = {}
    for body, outputs in zip(bodies, results, strict=True):
        given = [*body.forward.inputs, *body.forward.outputs]
        places = {tensor: position for position, tensor in reversed(list(enumerate(given)))}
        readers.append({})
        for tensor in body.needed(outputs, given):
            if tensor not in places:
                places[tensor] = len(given) + len(added)
                added.append(tensor)
            readers[-1][places[tensor]] = body.backward.captures[tensor]
            dtype_at[places[tensor]] = tensor.dtype
    kept = sorted(dtype_at)
    forward, backward = [], []
    for body, outputs, reader in zip(bodies, results, readers, strict=True):
        if added:
            with body.forward.graph as graph:
                extra = [t if t.graph is graph else _stand_in(t.known) for t in added]
            forward.append(body.add_forward([], extra))
        for position in reader.keys() ^ kept:
            reader[position] = body.backward.add_placeholder(Known(dtype_at[position]), "unused")
        inputs = [*body.seeds, *body.flags, *map(reader.__getitem__, kept)]
        backward.append(body.add_backward(inputs, outputs))
    return Split(forward, backward, [tensor.dtype for tensor in added], kept, forms)


def _stand_in(known: Known) -> Tensor:
    """A result for the branches that lack one. It contradicts nothing known of the real one."""
    if known.dtype is dtypes.resource:
        return call("FakeParam", dtype=known.dtype, shape=Shape(()))
    if known.dtype is dtypes.variant:
        item = known.item or Known(dtypes.float32)
        return empty_list(item.dtype, item.shape)
    sizes = np.array([size or 0 for size in known.shape.dims or ()], np.int32)
    blank = np.array(b"" if known.dtype is dtypes.string else 0, known.dtype.numpy)
    return call("Fill", sizes, blank)


def empty_list(dtype: DType, shape: Shape) -> Tensor:
    spelling = -1 if shape.dims is None else [-1 if size is None else size for size in shape]
    return call("EmptyTensorList", np.array(spelling, np.int32), -1, element_dtype=dtype)


def call_gradients(
    op: Operation, edits: Edits, recorder: Recorder, grads: list[Value], needs: list[bool]
) -> list[Value]:
    """The gradients of the inputs of an If, a Case or a call."""
    skipped = int(op.traits.control_flow != CALL)
    selector, arguments = op.inputs[:skipped], op.inputs[skipped:]
    seeds = {i: dense(masked(grad)) for i, grad in enumerate(grads) if grad is not None}
    groups = {guard: group for guard, group in by_guard(grads).items() if guard is not None}
    split = split_functions(
        _callees(op),
        [tensor.known for tensor in arguments],
        {position: gradient_known(seed) for position, seed in seeds.items()},
        list(groups.values()),
        [position for position in range(len(arguments)) if needs[skipped + position]],
        recorder,
    )
    if split is None:
        return [None] * len(needs)
    if split.added and op.type in op.graph.functions:
        edits.widen(op, {}, split.added, callee=split.forward[0].name)
    elif split.added:
        types = [*op.attrs["Tout"], *split.added]
        edits.widen(op, {**_function_attrs(op, split.forward), "Tout": types}, split.added)
    given = [*arguments, *op.outputs]
    inputs = [*seeds.values(), *(guard.flag for guard in groups), *(given[i] for i in split.kept)]
    found = split.gradients(_add_backward(op, split.backward, selector, inputs), list(groups))
    return [found.get(position - skipped) for position in range(len(needs))]


def _callees(op: Operation) -> list[Function]:
    if op.type in op.graph.functions:
        return [op.graph.functions[op.type]]
    declared: Any = op.declared
    if op.traits.control_flow == IF:
        return [declared.function(ref) for ref in (declared.then_branch, declared.else_branch)]
    refs = declared.branches if op.traits.control_flow == CASE else [declared.f]
    return [declared.function(ref) for ref in refs]


def _function_attrs(op: Operation, refs: list[FuncRef]) -> dict[str, Any]:
    if op.traits.control_flow == IF:
        return {"then_branch": refs[0], "else_branch": refs[1]}
    return {"branches": refs} if op.traits.control_flow == CASE else {"f": refs[0]}


def _add_backward(
    op: Operation, refs: list[FuncRef], selector: list[Tensor], inputs: list[Tensor]
) -> list[Tensor]:
    graph, kind = current_graph(), op.traits.family if selector else "PartitionedCall"
    functions = [graph.functions[ref.name] for ref in refs]
    attrs = _function_attrs(op, refs)
    attrs["Tin"] = [tensor.dtype for tensor in inputs]
    attrs["Tout"] = [tensor.dtype for tensor in functions[0].outputs]
    if op.traits.control_flow == IF:
        attrs["Tcond"] = selector[0].dtype
    pure, stateful = (f"Stateless{kind}", kind) if selector else (kind, f"Stateful{kind}")
    op_type = stateful if any(function.has_effects for function in functions) else pure
    return add_in_scope(graph, op_type, [*selector, *inputs], attrs, f"{op.name}_grad").outputs[:]
