"""Rebuilds TF1's control flow and TensorArrays as While, If and lists, which have gradients.

The new nodes stand beside the old. Those that gave the results, such as Exits, become Identities of
the new ones, so that the loop runs once for a value and for its gradient.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphrt.autodiff.edits import Edits
from graphrt.autodiff.regions import Region, Regions, is_closer, is_loop_switch, misfit
from graphrt.autodiff.tensor_arrays import on_lists, uses_tensor_array
from graphrt.builder.bodies import add_body, captured_by, open_body, read_written_variables
from graphrt.builder.scopes import control_dependencies
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.traits import ENTER, EXIT, LOOP_COND, MERGE, NEXT_ITERATION
from graphrt.ir.walk import ancestors, dependency_order, predecessors, topological

Unit = Operation | Region


def structure(roots: Sequence[Operation], edits: Edits) -> set[Operation]:
    """Of all that `roots` need, in one graph. Gives the nodes that they need no longer."""
    needed = ancestors(roots)
    order = topological(op for op in roots[0].graph if op in needed)
    regions = Regions(order)
    for op in roots:
        if regions.depth(op) or (op.traits.dataflow and not is_closer(op)):
            raise misfit(op, "it lies inside a loop or a branch")
    for op in order:
        is_write = uses_tensor_array(op) and op.traits.writes and "T" in op.attrs and op.outputs
        if is_write and needed.isdisjoint(op.outputs[0].consumers()):
            raise misfit(op, "nothing takes the flow of this write")
    top = _Scope(roots[0].graph, regions, edits)
    with control_dependencies(None):
        top.translate(roots)
    return top.replaced | {op for op in order if regions.depth(op)}


def structure_function(function: Function, edits: Edits) -> None:
    """Of a private copy. A call runs all of its nodes that have effects, so the old ones go."""
    graph = function.graph
    regions = Regions(topological(graph.operations))
    effects = [op for op in function.roots() if not regions.depth(op) and not op.traits.dataflow]
    roots = [*(tensor.op for tensor in function.outputs), *effects]
    if loose := set(function.roots()) - ancestors(roots):
        raise misfit(min(loose, key=lambda op: op.name), "no result of its region waits for it")
    old = structure(roots, edits)
    if lost := [tensor.op for tensor in function.outputs if tensor.op in old]:
        raise misfit(lost[0], "a TensorArray leaves the function")
    kept = [op for op in graph if op in roots and op not in old]
    live = ancestors([*kept, *(tensor.op for tensor in function.inputs)])
    function.control_outputs = [op for op in function.control_outputs if op in live]
    graph.remove(*(op for op in graph if op not in live))
    function.changed()


class _Scope:
    """The graph of one new body, or at the top the old graph, and what old nodes are there."""

    def __init__(self, graph: Graph, regions: Regions, edits: Edits) -> None:
        self.graph, self._regions, self._edits = graph, regions, edits
        self._is_top = True
        self.values: ChainMap[Tensor, Any] = ChainMap()
        self.done: ChainMap[Unit, list[Operation]] = ChainMap()  # what to wait for in its place
        self.replaced: set[Operation] = set()

    def inner(self) -> _Scope:
        scope = _Scope(open_body(self.graph), self._regions, self._edits)
        scope.values, scope.done = self.values.new_child(), self.done.new_child()
        scope._is_top = False
        return scope

    def translate(self, roots: Iterable[Operation]) -> None:
        units = self._units(roots)
        try:
            order = dependency_order(units, self._before)
        except InvalidArgumentError:  # a cycle
            first = units[0].closers[0] if isinstance(units[0], Region) else units[0]
            raise misfit(first, "a branch before it needs its own conditional's result") from None
        with self.graph:
            for unit in order:
                if isinstance(unit, Operation):
                    self._node(unit)
                elif unit.closers[0].traits.dataflow == EXIT:
                    self._loop(unit)
                else:
                    self._conditional(unit)

    def _units(self, ops: Iterable[Operation]) -> list[Unit]:
        return [self._regions.of_closer.get(op, op) for op in ops if op not in self.done]

    def _before(self, unit: Unit) -> list[Unit]:
        if isinstance(unit, Region):
            return self._units(unit.before)
        if is_loop_switch(unit):
            return self._units([unit.inputs[0].op, *unit.control_inputs])
        return self._units(predecessors(unit))

    def _waits(self, ops: Iterable[Operation]) -> list[Operation]:
        """The new nodes of this graph for these old ones. A body's holder waits for the others."""
        return self._own(new for op in ops for new in self.done[op])

    def _own(self, ops: Iterable[Operation]) -> list[Operation]:
        found = dict.fromkeys(ops)
        self.graph.awaited.update((op, None) for op in found if op.graph is not self.graph)
        return [op for op in found if op.graph is self.graph]

    def _node(self, op: Operation) -> None:
        given = op.inputs[:1] if op.traits.dataflow else op.inputs
        inputs = [self.values[tensor] for tensor in given]
        has_lists = not all(map(_is_like, inputs, given))
        is_identity = op.traits.family == "Identity" and (has_lists or not self._is_top)
        is_plain = is_identity and "_gradient_op_type" not in op.attrs and not given[0].is_ref
        if op.traits.dataflow or is_plain:
            self._pass_on(op, inputs[0])
        elif uses_tensor_array(op):
            with control_dependencies(self._waits(op.control_inputs)):
                results = on_lists(op, inputs)
            self._note(op, results, [tensor.op for tensor in results[-1:]])
        elif has_lists or not self.replaced.isdisjoint(op.control_inputs):
            raise misfit(op, "it uses a TensorArray's handle or flow")
        elif self._is_top:
            self.values.update(zip(op.outputs, op.outputs, strict=True))
            self.done[op] = [op]
        else:
            is_checked = op.definition is not None and op.definition.takes_references
            inputs = inputs if is_checked else list(map(self.graph.capture, inputs))
            new = self._add(
                op.type, inputs, op.attrs, op, self._waits(op.control_inputs), is_checked
            )
            new.device = op.device
            self._note(op, [new.output(tensor.index) for tensor in op.outputs], [new])

    def _pass_on(self, op: Operation, value: Any) -> None:
        done = [*self.done[op.inputs[0].op], *(n for e in op.control_inputs for n in self.done[e])]
        waits = self._waits(op.control_inputs)
        if waits and isinstance(value, Tensor):
            kind = "RefIdentity" if op.outputs[0].is_ref and value.is_ref else "Identity"
            done = [self._add(kind, [self.graph.capture(value)], {"T": value.dtype}, op, waits)]
            value = done[0].outputs[0]
        self.values.update(dict.fromkeys(op.outputs, value))
        self.done[op] = done
        self.replaced.update([op] * self._is_top)

    def _add(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        attrs: dict[str, Any],
        like: Unit,
        waits: Sequence[Operation],
        check: bool = False,
    ) -> Operation:
        name = self.graph.unique_name(like.name)
        return self.graph.add(op_type, inputs, attrs, name=name, control_inputs=waits, check=check)

    def _note(self, op: Operation, results: Sequence[Any], done: list[Operation]) -> None:
        if self._is_top and results and all(map(_is_like, results, op.outputs)):
            self._edits.forward(op, results)
            results, done = op.outputs, [op]
        elif self._is_top:
            self.replaced.add(op)
        self.values.update(zip(op.outputs, results, strict=True))
        self.done[op] = done

    def _results(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        self.translate(tensor.op for tensor in tensors)
        return [self.graph.capture(_checked(self.values[t], t.op)) for t in tensors]

    def _holder(
        self, kind: str, region: Region, inputs: list[Tensor], attrs: Any, bodies: list[Graph]
    ) -> Operation:
        waits = [e for closer in region.closers for e in closer.control_inputs if e in self.done]
        awaited = [*self._waits(waits), *self._own(op for body in bodies for op in body.awaited)]
        has_effects = any(op.has_effects for body in bodies for op in body)
        op_type = kind if has_effects else f"Stateless{kind}"
        return self._add(op_type, list(map(self.graph.capture, inputs)), attrs, region, awaited)

    def _conditional(self, region: Region) -> None:
        merges, nesting_of = region.closers, self._regions.nesting_of
        choice = nesting_of(merges[0].inputs[0])[-1][0]
        selector, scopes = self.values[choice.selector], [self.inner() for _ in range(choice.sides)]
        for earlier in (earlier for merge in merges for earlier in merge.control_inputs):
            if earlier not in self.done:
                scopes[self._regions.after(earlier)[-1][1]].translate([earlier])
        results = []
        for side, scope in enumerate(scopes):
            taken = [
                (t, i)
                for m in merges
                for i, t in enumerate(m.inputs)
                if nesting_of(t)[-1][1] == side
            ]
            positions = [scope.graph.add_constant(np.array(i, np.int32)) for _, i in taken]
            results.append(scope._results([tensor for tensor, _ in taken]) + positions)
        for merge, *column in zip(merges, *results, strict=False):
            _check_alike(merge, column)
        bodies = [scope.graph for scope in scopes]
        read_written_variables(bodies)
        captured = captured_by(bodies)
        branches = [
            add_body(f"{region.name}_branch", body, list(map(body.capture, captured)), outputs)
            for body, outputs in zip(bodies, results, strict=True)
        ]
        attrs: dict[str, Any] = {
            "Tin": [t.dtype for t in captured],
            "Tout": [t.dtype for t in results[0]],
        }
        if is_if := selector.dtype is dtypes.bool_:
            attrs |= {
                "Tcond": selector.dtype,
                "else_branch": branches[0],
                "then_branch": branches[1],
            }
        else:
            attrs["branches"] = branches
        node = self._holder("If" if is_if else "Case", region, [selector, *captured], attrs, bodies)
        for place, merge in enumerate(merges):
            self._note(merge, node.outputs[place :: len(merges)], [node])

    def _loop(self, region: Region) -> None:
        merges = [op for op in region.members if op.traits.dataflow == MERGE and not is_closer(op)]
        conditions = [op for op in region.members if op.traits.dataflow == LOOP_COND]
        if len(conditions) != 1:
            raise misfit(region.closers[0], "its loop has several conditions")
        starts, steps = (
            [next(t for t in merge.inputs if t.op.traits.dataflow == kind) for merge in merges]
            for kind in (ENTER, NEXT_ITERATION)
        )
        initial = [_checked(self.values[tensor], tensor.op) for tensor in starts]
        cond, body = scopes = self.inner(), self.inner()
        arguments = [scope._loop_variables(merges, initial) for scope in scopes]
        holds, results = cond._results(conditions[0].outputs), body._results(steps)
        for op in region.members:
            if op.has_effects and op in cond.done.maps[0] and op in body.done.maps[0]:
                raise misfit(op, "both a loop's condition and its body need this effect")
        for merge, *pair in zip(merges, initial, results, strict=True):
            _check_alike(merge, pair)
        bodies = [cond.graph, body.graph]
        read_written_variables(bodies)
        captured = captured_by(bodies)
        inputs = [
            [*own, *map(g.capture, captured)] for own, g in zip(arguments, bodies, strict=True)
        ]
        results += inputs[1][len(merges) :]
        attrs = {
            "T": [tensor.dtype for tensor in results],
            "cond": add_body(f"{region.name}_cond", cond.graph, inputs[0], holds),
            "body": add_body(f"{region.name}_body", body.graph, inputs[1], results),
        }
        node = self._holder("While", region, [*initial, *captured], attrs, bodies)
        for merge, result in zip(merges, node.outputs, strict=False):
            switches = filter(is_loop_switch, merge.outputs[0].consumers())
            for closer in [user for op in switches for user in op.outputs[0].consumers()]:
                # One that no root needs would else run the old loop, with other random numbers.
                if closer in region.closers or (self._is_top and not closer.control_inputs):
                    self._note(closer, [result], [node])

    def _loop_variables(self, merges: list[Operation], initial: list[Tensor]) -> list[Tensor]:
        for merge, start in zip(merges, initial, strict=True):
            self.values[merge.outputs[0]] = self.graph.add_placeholder(
                Known(start.dtype), merge.name
            )
            self.done[merge] = []
        return [self.values[merge.outputs[0]] for merge in merges]


def _is_like(new: Any, old: Tensor) -> bool:
    """False for what stands for a TensorArray's handle or flow."""
    return isinstance(new, Tensor) and new.dtype is old.dtype


def _check_alike(merge: Operation, values: Sequence[Tensor]) -> None:
    if len({value.dtype for value in values}) > 1:
        raise misfit(merge, "it joins a TensorArray's flow with a number")


def _checked(value: Any, source: Operation) -> Tensor:
    if not isinstance(value, Tensor):
        raise misfit(source, "a TensorArray's handle varies here")
    return value
