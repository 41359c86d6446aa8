"""Ops that are defined by other ops: their `decompose` builds the outputs from the inputs.

Planning makes such a node a call of that body, so that passes and back ends see through it. The
shape rule, reference and gradient follow from the body too.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.errors import Error, InvalidArgumentError
from graphrt.ir import nest, registry, runners
from graphrt.ir.attrs import FuncRef
from graphrt.ir.calls import Call, Value
from graphrt.ir.dispatch import call
from graphrt.ir.graph import Function, Graph, Operation, Tensor, unique_function_name
from graphrt.ir.known import Known
from graphrt.ir.opdef import Op, OpDef
from graphrt.ir.shape import UNKNOWN
from graphrt.ir.walk import dependency_order

_MOST_RUNNERS = 16


class NeedsMore(Exception):
    """From `decompose`: it needs a rank, a size or a value that only a run will tell."""


class Decomposed(Op):
    """A base for declarations. `decompose` may use the values of its `host_inputs`."""

    def shape(self, *inputs: Any) -> Any:
        try:
            body = self.body(inputs)
        except NeedsMore:
            return self._grouped(itertools.repeat(UNKNOWN))
        return self._grouped([tensor.known for tensor in body.outputs])

    def evaluate(self, xp: Any, *inputs: Any) -> Any:
        knowns = self._steering(inputs, Known.of)
        key = tuple(known.key() for known in nest.flatten(knowns))
        made: dict[Hashable, Any] = self.__dict__.setdefault("_runners", {})
        if (found := made.get(key)) is None:
            body = self._body_now(knowns, "run")
            if len(made) >= _MOST_RUNNERS:
                made.clear()
            found = made[key] = body, runners.default_evaluator(body.graph), knowns
        body, runner, _ = found
        feeds = dict(zip(body.inputs, nest.flatten(inputs), strict=True))
        try:
            return self._grouped(runner.run([body.outputs, body.roots()], feeds, None)[0])
        except Error as error:
            raise _about_the_whole(error) from None

    def gradient(self, forward: Call, *grads: Value) -> Any:
        def known_of(value: Value) -> Known:
            return Known(value.dtype, value.shape, value.static_value())

        values, seeds = nest.flatten(list(forward.inputs)), nest.flatten(grads)
        body = self._body_now(self._steering(forward.inputs, known_of), "differentiate")
        given = dict(zip(body.inputs, values, strict=True))
        pairs = [(y, seed) for y, seed in zip(body.outputs, seeds, strict=True) if seed is not None]
        weights = [body.graph.add_placeholder(y.known.without_value(), "grad") for y, _ in pairs]
        given |= zip(weights, (seed for _, seed in pairs), strict=True)
        with body.graph:
            found = runners.gradients([y for y, _ in pairs], body.inputs, weights)
            found = [g.to_dense() if hasattr(g, "to_dense") else g for g in found]
        results = iter(replay([g for g in found if g is not None], given))
        grouped = nest.pack(
            list(forward.inputs), [g if g is None else next(results) for g in found]
        )
        return grouped[0] if len(grouped) == 1 else grouped

    def body(self, inputs: Sequence[Any]) -> Function:
        """For these Knowns, one or a list for each argument. It has a library of its own."""
        graph = Graph()
        parameters = [graph.add_placeholder(known, "input") for known in nest.flatten(list(inputs))]
        try:
            with graph:
                results = self.decompose(*nest.pack(list(inputs), parameters))  # type: ignore[misc]
                outputs = [call("Identity", result) for result in nest.flatten(results)]
        except Error as error:
            raise _about_the_whole(error) from None
        except (LookupError, TypeError, ValueError, StopIteration) as fault:
            raise InvalidArgumentError(
                f"its attributes do not fit its inputs ({fault!r:.100}).",
                "check their axes and sizes.",
            ) from None
        return Function("body", graph, parameters, outputs)

    def _body_now(self, inputs: Sequence[Any], purpose: str) -> Function:
        try:
            return self.body(inputs)
        except NeedsMore:
            raise InvalidArgumentError(
                f"too little is known of its inputs to {purpose} it.", "give their shapes."
            ) from None

    @property
    def _definition(self) -> OpDef:
        return registry.op_def(type(self).__name__)

    def _steering(self, inputs: Sequence[Any], describe: Callable[[Any], Known]) -> list[Any]:
        def knowns(name: str, given: Any) -> Any:
            found = map(describe, nest.flatten(given))
            is_host = name in self.host_inputs
            return nest.pack(
                given, [known if is_host else known.without_value() for known in found]
            )

        names = (arg.name for arg in self._definition.inputs)
        return [knowns(*named) for named in zip(names, inputs, strict=True)]

    def _grouped(self, flat: Iterable[Any]) -> Any:
        rest = iter(flat)
        results = [
            [next(rest) for _ in arg.dtypes(vars(self))] if arg.is_list else next(rest)
            for arg in self._definition.outputs
        ]
        return results[0] if len(results) == 1 else tuple(results)


def _about_the_whole(error: Error) -> Error:
    """The user knows nothing of the nodes inside."""
    error.node = error.op_type = None
    return error


def make_call(op: Operation) -> None:
    """Turn a node of a private graph into a call of its body, if enough is known for that.

    What is wrong with its inputs is left for its run to raise.
    """
    declared: Any = op.declared
    assert op.definition is not None
    inputs = op.definition.group_inputs(op.attrs, [tensor.known for tensor in op.inputs])
    try:
        op.check_signature()
        body = declared.body(inputs)
    except NeedsMore:
        return
    except Error as error:
        if declared.fails_early:
            error.node, error.op_type = op.name, op.type
            raise
        return
    if [t.dtype for t in body.outputs] == [t.dtype for t in op.outputs]:
        body.name = unique_function_name(
            op.graph.functions | body.graph.functions, f"{op.type}_body"
        )
        body.copy_into(op.graph.functions)
        op.attrs.clear()
        op.call_instead(op.graph.functions[body.name])


def replay(outputs: Sequence[Tensor], given: Mapping[Tensor, Value]) -> list[Value]:
    """Apply anew the ops that lead from `given` to `outputs`: in the open graph, or eagerly."""

    def sources(op: Operation) -> list[Operation]:
        return [tensor.op for tensor in op.inputs if tensor not in given]

    values = dict(given)
    for op in dependency_order((t.op for t in outputs if t not in given), sources):
        inputs = [values[tensor] for tensor in op.inputs]
        if op.type in op.graph.functions:
            results = apply(op.graph.functions[op.type], inputs)
        else:
            op.check_signature()
            assert op.definition is not None
            attrs = {name: _resolved(op.attrs[name], op.graph) for name in op.definition.attrs}
            results = nest.flatten(
                call(op.type, *op.definition.group_inputs(op.attrs, inputs), **attrs)
            )
        values |= zip(op.outputs, results, strict=False)
    return [values[tensor] for tensor in outputs]


def apply(function: Function, arguments: Sequence[Value]) -> list[Value]:
    """The results of a pure function, from its ops applied in line."""
    function.check_arguments([Known(argument.dtype) for argument in arguments])
    return replay(function.outputs, dict(zip(function.inputs, arguments, strict=True)))


def _resolved(value: Any, graph: Graph) -> Any:
    if isinstance(value, list):
        return [_resolved(item, graph) for item in value]
    return graph.functions[value.name] if type(value) is FuncRef else value


def rank_of(tensor: Tensor) -> int:
    if tensor.shape.rank is None:
        raise NeedsMore
    return tensor.shape.rank


def value_of(tensor: Tensor) -> Any:
    """As a Python number, or nested lists of them."""
    if tensor.known.constant is None:
        raise NeedsMore
    return np.asarray(tensor.known.constant).tolist()
