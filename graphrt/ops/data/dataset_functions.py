"""Ops that apply a function to the elements of a dataset, one after another."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef
from graphrt.ir.context import Context
from graphrt.ir.declare import at_least, named, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ops.control.nested import RunsFunctions
from graphrt.ops.data._dataset import (
    Dataset,
    Element,
    GivesElement,
    GivesScalar,
    Named,
    Typed,
    as_dataset,
    scalar,
)

_INPUTS = "input_dataset: variant, other_arguments: Targuments"
_WITH_STATE = "input_dataset: variant, initial_state: Tstate, other_arguments: Targuments"
_HANDLE = "handle: variant"


class _OfFunction(RunsFunctions):
    f: FuncRef  # in a base, so that it comes first, as in tf.raw_ops


class _Applies(Named, Typed, _OfFunction):
    Targuments: list[DType]

    def arguments(self, *inputs: Any) -> list[Known]:
        """A dataset may outlast its plan, so nothing is assumed of the variables that it reads."""
        captured = [each for each in inputs if isinstance(each, list)][-1]
        return self.ending_with([Known(k.dtype) if k.dtype.is_handle else k for k in captured])

    def ending_with(self, captured: list[Known]) -> list[Known]:
        parameters = self.function(self.f).inputs
        leading = parameters[: max(len(parameters) - len(captured), 0)]
        return [*(Known(tensor.dtype) for tensor in leading), *captured]

    def applied(
        self, takes: Sequence[DType], captured: list[Any], gives: Sequence[DType]
    ) -> Callable[[Element], list[Any]]:
        program = self.program(self.f, [*takes, *self.Targuments], gives)
        return lambda element: program((*element, *captured))


class _Maps(GivesScalar, _Applies):
    use_inter_op_parallelism: bool = True
    preserve_cardinality: bool = False

    def execute(self, context: Context, handle: Any, captured: list[Any], *_: Any) -> Dataset:
        source = as_dataset(handle)
        function = self.applied(source.types, captured, self.output_types)
        result = Dataset(self.output_types, lambda: map(function, source))
        if self.preserve_cardinality:
            result.size = source.size
        return result


@op("MapDataset", _INPUTS, _HANDLE)
class MapDataset(_Maps):
    """What `f` gives for each element."""

    force_synchronous: bool = False


@op("ParallelMapDataset", f"{_INPUTS}, num_parallel_calls: int32", _HANDLE)
class ParallelMapDataset(_Maps):
    """MapDataset."""

    sloppy: bool = False


@op("ParallelMapDatasetV2", f"{_INPUTS}, num_parallel_calls: int64", _HANDLE)
class ParallelMapDatasetV2(_Maps):
    """MapDataset."""

    deterministic: str = "default"
    use_unbounded_threadpool: bool = False


@op("FlatMapDataset", _INPUTS, _HANDLE)
class FlatMapDataset(GivesScalar, _Applies):
    """The elements of the datasets that `f` gives for each element."""

    def execute(self, context: Context, handle: Any, captured: list[Any]) -> Dataset:
        source = as_dataset(handle)
        function = self.applied(source.types, captured, [dtypes.variant])

        def start() -> Iterator[Element]:
            for element in source:
                inner = as_dataset(*function(element))
                inner.check_types(self.output_types)
                yield from inner

        return Dataset(self.output_types, start)


@op("FilterDataset", _INPUTS, _HANDLE)
class FilterDataset(GivesScalar, _Applies):
    """The elements of which `predicate` holds."""

    choose: ClassVar[Any] = filter

    f: FuncRef = named("predicate")

    def execute(self, context: Context, handle: Any, captured: list[Any]) -> Dataset:
        source = as_dataset(handle)
        function = self.applied(source.types, captured, [dtypes.bool_])

        def holds(element: Element) -> bool:
            return scalar(function(element)[0], "the predicate's result")

        return Dataset(source.types, lambda: self.choose(holds, source))


@op("TakeWhileDataset", _INPUTS, _HANDLE)
class TakeWhileDataset(FilterDataset):
    """The elements before the first of which `predicate` does not hold."""

    choose = itertools.takewhile


@op("ScanDataset", _WITH_STATE, _HANDLE)
class ScanDataset(GivesScalar, _Applies):
    """What `f` gives for each element, after the state that it hands to its next call."""

    Tstate: list[DType] = at_least(1)
    preserve_cardinality: bool = False
    use_default_device: bool = True

    def execute(
        self, context: Context, handle: Any, initial: list[Any], captured: list[Any]
    ) -> Dataset:
        source = as_dataset(handle)
        takes, gives = self.Tstate + source.types, self.Tstate + self.output_types
        function = self.applied(takes, captured, gives)

        def start() -> Iterator[Element]:
            state = initial
            for element in source:
                results = function([*state, *element])
                state = results[: len(state)]
                yield results[len(state) :]

        result = Dataset(self.output_types, start)
        if self.preserve_cardinality:
            result.size = source.size
        return result


@op("ReduceDataset", _WITH_STATE, "components: output_types", stateful=True)
class ReduceDataset(GivesElement, _Applies):
    """The state, once `f` has been applied to it and each element in turn."""

    Tstate: list[DType] = at_least(1)
    use_inter_op_parallelism: bool = True

    def arguments(self, *inputs: Any) -> list[Known]:
        return self.ending_with(inputs[-1])

    def execute(
        self, context: Context, handle: Any, state: list[Any], captured: list[Any]
    ) -> Element:
        source = as_dataset(handle)
        self.check_results(self.f, self.Tstate, self.output_types)
        function = self.applied(self.Tstate + source.types, captured, self.Tstate)
        for element in source:
            state = function([*state, *element])
        return self.checked(state)
