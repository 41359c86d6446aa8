"""Loops, branches and calls, which hold functions. The planner runs them, so none is evaluated.

`arguments` gives what is known of the arguments that the node passes to its functions.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from graphrt.errors import InvalidArgumentError, NotFoundError, suggest
from graphrt.ir import dtypes, traits
from graphrt.ir.attrs import FuncRef
from graphrt.ir.declare import Op, at_least, named, op
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Function, Operation
from graphrt.ir.known import Known
from graphrt.ir.loop_shapes import MOST_SETTLING_ROUNDS
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.ir.walk import ancestors
from graphrt.ops.common import blank


class HoldsFunctions(Op):
    def function(self, ref: FuncRef) -> Function:
        if ref.name not in self.library:
            fix = suggest(ref.name, self.library, "add it with graph.add_function.")
            raise NotFoundError(f"the graph has no function {ref.name!r}.", fix)
        return cast(Function, self.library[ref.name])

    def results(self, ref: FuncRef, arguments: Sequence[Known], wanted: list[DType]) -> list[Known]:
        results = self.function(ref).infer(arguments)
        self.check_results(ref, [known.dtype for known in results], wanted)
        return results

    def check_results(self, ref: FuncRef, given: list[DType], wanted: list[DType]) -> None:
        if given != wanted:
            raise InvalidArgumentError(
                f"function {ref.name!r} returns {given}, but must return {wanted}.",
                "return one value of the right dtype for each of the node's outputs.",
            )


@op("While", inputs="input: T", outputs="output: T", stateful=True)
@op("StatelessWhile", inputs="input: T", outputs="output: T")
class While(HoldsFunctions):
    """Applies `body` to the values for as long as `cond` holds of them."""

    family = "While"
    control_flow = traits.WHILE

    T: list[DType]
    cond: FuncRef
    body: FuncRef
    output_shapes: list[Shape] = []
    parallel_iterations: int = 10

    def shape(self, values: list[Known]) -> list[Known]:
        results = self.arguments(values)
        return [known.without_value() for known in results] if self.never_stops() else results

    def never_stops(self) -> bool:
        """Whether no iteration can change the condition. Such a loop must be seen to hang."""
        cond, invariant = self.function(self.cond), set(self.function(self.body).passed_through())
        read = ancestors(tensor.op for tensor in cond.outputs)
        changing = (t.op for i, t in enumerate(cond.inputs) if i not in invariant)
        return not cond.has_effects and read.isdisjoint(changing)

    def arguments(self, values: list[Known]) -> list[Known]:
        """What holds of each value on every iteration: loosened until one no longer changes it."""
        cond, body = self.function(self.cond), self.function(self.body)
        cond.check_arguments(values)
        body.check_arguments(values)
        if len(cond.outputs) != 1:
            raise InvalidArgumentError(
                f"the condition {cond.name!r} returns {len(cond.outputs)} values.", "return one."
            )
        invariant = set(body.passed_through())
        current = [k if i in invariant else k.without_value() for i, k in enumerate(values)]
        rounds = 0
        while True:
            results = self.results(self.body, current, self.T)
            if (rounds := rounds + 1) == MOST_SETTLING_ROUNDS:
                results = [Known(known.dtype) for known in results]
            loosened = [
                known if i in invariant else known.relax(results[i])
                for i, known in enumerate(current)
            ]
            if [known.key() for known in loosened] == [known.key() for known in current]:
                return current
            current = loosened


class _Branches(HoldsFunctions):
    Tin: list[DType]
    Tout: list[DType]

    def either(self, branches: Sequence[FuncRef], values: list[Known]) -> list[Known]:
        merged = self.results(branches[0], values, self.Tout)
        for branch in branches[1:]:
            results = self.results(branch, values, self.Tout)
            merged = [a.relax(b) for a, b in zip(merged, results, strict=True)]
        return merged

    def arguments(self, selector: Known, values: list[Known]) -> list[Known]:
        return values


@op("If", inputs="cond: Tcond, input: Tin", outputs="output: Tout", stateful=True)
@op("StatelessIf", inputs="cond: Tcond, input: Tin", outputs="output: Tout")
class If(_Branches):
    """Calls `then_branch` if `cond` is a nonzero scalar or any other non-empty tensor."""

    family = "If"
    control_flow = traits.IF

    Tcond: DType
    then_branch: FuncRef
    else_branch: FuncRef
    output_shapes: list[Shape] = []

    def shape(self, cond: Known, values: list[Known]) -> list[Known]:
        if cond.dtype.is_handle:
            raise _handle_as_condition()
        return self.either([self.then_branch, self.else_branch], values)


@op("Case", inputs="branch_index: int32, input: Tin", outputs="output: Tout", stateful=True)
@op("StatelessCase", inputs="branch_index: int32, input: Tin", outputs="output: Tout")
class Case(_Branches):
    """Calls the branch at `branch_index`, or the last if that is out of range."""

    family = "Case"
    control_flow = traits.CASE

    branches: list[FuncRef] = at_least(1)
    output_shapes: list[Shape] = []

    def shape(self, index: Known, values: list[Known]) -> list[Known]:
        index.shape.with_rank(0, "the branch index")
        return self.either(self.branches, values)


@op("StatefulPartitionedCall", inputs="args: Tin", outputs="output: Tout", stateful=True)
@op("PartitionedCall", inputs="args: Tin", outputs="output: Tout")
class PartitionedCall(HoldsFunctions):
    """Calls the function `f`."""

    family = "PartitionedCall"
    control_flow = traits.CALL

    Tin: list[DType]
    Tout: list[DType]
    f: FuncRef
    config: str = ""
    config_proto: str = ""
    executor_type: str = ""

    def shape(self, values: list[Known]) -> list[Known]:
        return self.results(self.f, values, self.Tout)

    def arguments(self, values: list[Known]) -> list[Known]:
        return values


def _handle_as_condition() -> InvalidArgumentError:
    return InvalidArgumentError("the condition is a handle.", "read a tensor out of it first.")


def needs_scalar(node: Operation, condition: DType) -> bool:
    """Whether TensorFlow turns this If or While into Switches, which take only a scalar."""
    return condition is dtypes.bool_ and node.attrs.get("_lower_using_switch_merge") is True


def is_true(value: Array) -> bool:
    """How If and While read a condition."""
    if not isinstance(value, np.ndarray):
        raise _handle_as_condition()
    return bool(value[()]) if value.ndim == 0 else value.size > 0


@op("ToBool", inputs="input: T", outputs="output: bool")
class ToBool:
    """Whether a scalar is nonzero, or any other tensor is non-empty."""

    T: DType

    def shape(self, value: Known) -> Shape:
        return Shape(())

    def evaluate(self, xp: object, value: Array) -> bool:
        return is_true(value)


@op("FakeParam", outputs="output: dtype")
class FakeParam:
    """Stands for a result that one branch does not compute and nothing may read."""

    dtype: DType
    declared_shape: Shape = named("shape")

    def execute(self, context: object) -> Array | None:
        if self.dtype.is_handle:
            return None
        dims = [dim or 0 for dim in self.declared_shape.dims or ()]
        return blank(np, dims, self.dtype.numpy)


@op("Assert", inputs="condition: bool, data: T", stateful=True)
class Assert:
    """Fails, showing `data`, unless `condition` is true."""

    debugging = "check"
    takes_handles = True
    T: list[DType] = at_least(1)
    summarize: int = 3

    def execute(self, context: object, condition: Array, data: list[Array]) -> None:
        if condition.size != 1 or condition.ndim > 1:
            raise InvalidArgumentError("the condition must be a scalar.", "reduce it with ops.All.")
        if not condition:
            from graphrt.ops.stateful.printing import summarize

            shown = summarize(data, self.summarize)
            raise InvalidArgumentError(
                f"assertion failed: {shown}", "give the graph inputs for which it holds."
            )
