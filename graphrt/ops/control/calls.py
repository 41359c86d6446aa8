"""Other ways to call a function, which come down to plain calls and loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from graphrt import ops
from graphrt.builder.loops import while_loop
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dispatch, dtypes, nest, registry, runners
from graphrt.ir.attrs import FuncRef
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, at_least, named, one_of, op
from graphrt.ir.decomposing import Decomposed
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.control.control_flow import HoldsFunctions


class _Calls(HoldsFunctions, Decomposed):
    fails_early = True
    evaluate: ClassVar[Any] = None  # or inference would run its loops
    gradient: ClassVar[Any] = None

    def call(self, ref: FuncRef, arguments: Sequence[Tensor]) -> list[Tensor]:
        function = self.function(ref)
        gives = [tensor.dtype for tensor in function.outputs]
        results = ops.StatefulPartitionedCall(list(arguments), Tout=gives, f=function)
        return results if gives else []

    def checked(self, ref: FuncRef, results: list[Tensor], wanted: list[DType]) -> list[Tensor]:
        self.check_results(ref, [tensor.dtype for tensor in results], wanted)
        return results


def _check_is_batch(values: Sequence[Known]) -> int | None:
    size = None
    for known in values:
        rows = known.shape.with_rank_at_least(1, "each tensor of the batch")[0]
        size = merge_dims(size, rows, "sizes of the batch")
    return size


class _OfFunction(_Calls):
    f: FuncRef  # in a base, so that it comes first, as in tf.raw_ops


class _Batching:
    """How a server is to join the requests of many callers. Here each runs by itself, at once."""

    num_batch_threads: int
    max_batch_size: int
    batch_timeout_micros: int
    max_enqueued_batches: int = 10
    allowed_batch_sizes: list[int] = []
    container: str = ""
    shared_name: str = ""
    batching_queue: str = ""


@op("BatchFunction", "in_tensors: Tin, captured_tensors: Tcaptured", "out_tensors: Tout")
class BatchFunction(_Batching, _OfFunction):
    """Calls `f` on this caller's batch alone."""

    low_priority_max_batch_size: int = 0
    low_priority_batch_timeout_micros: int = 0
    low_priority_allowed_batch_sizes: list[int] = []
    low_priority_max_enqueued_batches: int = 0
    mixed_priority_policy: str = "low_priority_padding_with_max_batch_size"
    batch_padding_policy: str = one_of(
        "PAD_UP", "BATCH_DOWN", "MINIMIZE_TPU_COST_PER_REQUEST", default="PAD_UP"
    )
    Tin: list[DType] = at_least(1)
    Tcaptured: list[DType]
    Tout: list[DType] = at_least(1)
    enable_large_batch_splitting: bool = False
    enable_priority_aware_batch_scheduler: bool = False
    enable_priority_aware_batch_scheduler_resplit: bool = False
    per_criticality_batch_timeout_micros: list[int] = []
    enable_batching_task_lazy_cancellation: bool = False
    num_warmup_batch_threads: int = 0

    def shape(self, batch: list[Known], captured: list[Known]) -> list[Known]:
        return self.results(self.f, [*batch, *captured], self.Tout)

    def decompose(self, batch: list[Tensor], captured: list[Tensor]) -> list[Tensor]:
        return self.checked(self.f, self.call(self.f, [*batch, *captured]), self.Tout)


@op("Batch", "in_tensors: T", "batched_tensors: T, batch_index: int64, id: int64")
class Batch(_Batching):
    """This caller's tensors as a batch of their own, and where they lie in it."""

    grad_timeout_micros: int
    T: list[DType] = at_least(1)

    def shape(self, batch: list[Known]) -> tuple[list[Shape], Shape, Shape]:
        _check_is_batch(batch)
        return [known.shape for known in batch], Shape([1, 3]), SCALAR

    def execute(self, context: Context, batch: list[Array]) -> tuple[list[Array], Any, int]:
        return batch, [[0, 0, len(batch[0])]], 0


@op("Unbatch", "batched_tensor: T, batch_index: int64, id: int64", "unbatched_tensor: T")
class Unbatch:
    """The rows of a batch that `batch_index` gives to the caller `id`."""

    timeout_micros: int
    container: str = ""
    shared_name: str = ""
    T: DType

    def shape(self, batch: Known, index: Known, caller: Known) -> Shape:
        index.shape.merge(Shape([None, 3]), "shapes of batch_index and of rows of three")
        caller.shape.with_rank(0, "id")
        return (None,) + batch.shape.with_rank_at_least(1, "the batch")[1:]

    def evaluate(self, xp: ArrayModule, batch: Array, index: Array, caller: Array) -> Array:
        for _, start, stop in index[index[:, 0] == caller].tolist():
            if 0 <= start <= stop <= len(batch):
                return batch[start:stop]
        raise InvalidArgumentError(
            f"the batch has no rows for the id {caller}.", "pass the index and id that Batch gave."
        )


@op("RemoteCall", "target: string, args: Tin", "output: Tout", stateful=True)
class RemoteCall(_Calls):
    """Calls `f` where this node runs, whatever device `target` names."""

    Tin: list[DType] = at_least(1)
    Tout: list[DType] = at_least(1)
    f: FuncRef

    def shape(self, target: Known, arguments: list[Known]) -> list[Known]:
        return self.results(self.f, arguments, self.Tout)

    def decompose(self, target: Tensor, arguments: list[Tensor]) -> list[Tensor]:
        return self.checked(self.f, self.call(self.f, arguments), self.Tout)


def _check(condition: Tensor, message: str, value: Tensor) -> Tensor:
    """`value`, once the condition has been seen to hold."""
    waits = [ops.Assert(condition, [message])]
    return value.graph.add("Identity", [value], {"T": value.dtype}, control_inputs=waits).outputs[0]


@op("For", "start: int32, limit: int32, delta: int32, input: T", "output: T")
class For(_Calls):
    """Applies `body` to a counter and the values, for each number of a range."""

    T: list[DType]
    body_function: FuncRef = named("body")

    def decompose(self, start: Tensor, limit: Tensor, delta: Tensor, values: list[Tensor]) -> Any:
        for tensor in start, limit, delta:
            tensor.shape.with_rank(0, "each of start, limit and delta")
        # In 64 bits, the counter cannot wrap around.
        start, limit, delta = (ops.Cast(x, DstT=dtypes.int64) for x in (start, limit, delta))
        direction = ops.Sign(delta)
        leads_there = ops.Equal(start, limit) | ops.Equal(ops.Sign(limit - start), direction)
        start = _check(leads_there, "delta must lead from start towards limit", start)

        def step(at: Tensor, *rest: Tensor) -> list[Tensor]:
            results = self.call(self.body_function, [ops.Cast(at, DstT=dtypes.int32), *rest])
            return [at + delta, *self.checked(self.body_function, results, self.T)]

        return while_loop(lambda at, *_: (limit - at) * direction > 0, step, [start, *values])[1:]


@op("MapDefun", "arguments: Targuments, captured_inputs: Tcaptured", "output: output_types")
class MapDefun(_Calls):
    """Applies `f` to each row of the arguments, and stacks the results."""

    Targuments: list[DType] = at_least(1)
    Tcaptured: list[DType] = []
    output_types: list[DType] = at_least(1)
    output_shapes: list[Shape] = at_least(1)
    f: FuncRef
    max_intra_op_parallelism: int = 1

    def decompose(self, batch: list[Tensor], captured: list[Tensor]) -> list[Tensor]:
        _check_is_batch([tensor.known for tensor in batch])
        merge_dims(len(self.output_types), len(self.output_shapes), "numbers of types and shapes")
        count = ops.Shape(batch[0])[0]
        for other in batch[1:]:
            count = _check(ops.Equal(count, ops.Shape(other)[0]), "the batch sizes differ", count)
        spellings = [
            np.array(-1 if s.dims is None else [-1 if n is None else n for n in s], np.int32)
            for s in self.output_shapes
        ]
        kinds = list(zip(spellings, self.output_types, strict=True))

        def step(row: Tensor, *lists: Tensor) -> list[Tensor]:
            results = self.call(self.f, [*(tensor[row] for tensor in batch), *captured])
            pairs = zip(lists, self.checked(self.f, results, self.output_types), strict=True)
            return [row + 1, *(ops.TensorListPushBack(into, item) for into, item in pairs)]

        empty = [ops.EmptyTensorList(spelling, -1, dtype) for spelling, dtype in kinds]
        _, *lists = while_loop(lambda row, *_: row < count, step, [0, *empty])
        return [ops.TensorListStack(rows, *kind) for rows, kind in zip(lists, kinds, strict=True)]


@op("SymbolicGradient", "input: Tin", "output: Tout")
class SymbolicGradient(_Calls):
    """The gradients of the arguments of `f`, a function or an op, from them and its results'."""

    Tin: list[DType] = at_least(1)
    Tout: list[DType] = at_least(1)
    f: FuncRef

    def decompose(self, given: list[Tensor]) -> list[Tensor]:
        xs, seeds = given[: len(self.Tout)], given[len(self.Tout) :]
        ys = self._forward(xs)
        merge_dims(len(ys), len(seeds), "numbers of results and of their gradients")
        pairs = [(y, seed) for y, seed in zip(ys, seeds, strict=True) if y.dtype in dtypes.INEXACT]
        found = runners.gradients([y for y, _ in pairs], xs, [seed for _, seed in pairs])
        results = [
            _zeros_for(x, dtype) if grad is None else ops.Identity(grad)
            for x, grad, dtype in zip(xs, found, self.Tout, strict=True)
        ]
        return self.checked(self.f, results, self.Tout)

    def _forward(self, xs: list[Tensor]) -> list[Tensor]:
        if (definition := registry.find(self.f.name)) is None:
            return self.call(self.f, xs)
        attrs = {name: value for name, value in self.f.attrs.items() if name in definition.attrs}
        return nest.flatten(
            dispatch.call(self.f.name, *definition.group_inputs(attrs, xs), **attrs)
        )


def _zeros_for(x: Tensor, dtype: DType) -> Tensor:
    return ops.ZerosLike(ops.ReadVariableOp(x, dtype) if x.dtype is dtypes.resource else x)


@op("DeviceIndex", outputs="index: int32", stateful=True)
class DeviceIndex:
    """The position of "CPU" among `device_names`, or else their number."""

    device_names: list[str]

    def shape(self) -> Known:
        return Known.of_ints(dtypes.int32, [self.execute(None)], scalar=True)

    def execute(self, context: object) -> int:
        return [*self.device_names, "CPU"].index("CPU")
