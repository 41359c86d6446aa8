"""A device that runs each op on several others at once."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from graphrt.autodiff.custom import custom_gradient
from graphrt.builder.scopes import device as device_scope
from graphrt.eager.custom import as_device
from graphrt.eager.device_table import device_table
from graphrt.eager.devices import Device
from graphrt.eager.effects import may_write
from graphrt.eager.execution import prepare, to_eager
from graphrt.eager.executors import Executor
from graphrt.eager.fastpath import thread_state
from graphrt.eager.lockstep import Lockstep
from graphrt.eager.placement import run_on
from graphrt.eager.prepared import PreparedOp
from graphrt.eager.scopes import detached
from graphrt.eager.tensors import EagerTensor
from graphrt.errors import FailedPreconditionError, InvalidArgumentError
from graphrt.ir import dtypes, nest
from graphrt.ir.dispatch import call
from graphrt.ir.graph import scopes
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.operators import TensorOperators
from graphrt.ir.resources import ANONYMOUS
from graphrt.ir.shape import Shape

_REDUCTIONS = {"sum": "Add", "mean": "Add", "prod": "Mul", "min": "Min", "max": "Max"}
_indexes = itertools.count()
_instance_keys = itertools.count()


class ParallelDevice(Device):
    """Each of its tensors is one tensor on each of `components`. Others are given to all alike.

    Ops in its `with` block run on it, and so do ops on its tensors. If `asynchronous`, those in the
    block go through `executor`, and return at once unless `in_flight_limit` are unfinished.
    """

    def __init__(
        self,
        components: Sequence[str | Device],
        *,
        asynchronous: bool = False,
        in_flight_limit: int | None = None,
    ) -> None:
        self._devices = _distinct_devices(components)
        self.components = tuple(device.name for device in self._devices)
        self.executor = Executor(asynchronous, in_flight_limit=in_flight_limit)
        self._lockstep = Lockstep(self.components)
        super().__init__(f"/device:PARALLEL:{next(_indexes)}")
        device_table.add_device(self)

    def __enter__(self) -> Self:
        _check_is_eager("enter a ParallelDevice")
        scopes.devices.append(self.name)
        if self.executor.is_asynchronous:
            self.executor.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        scopes.devices.pop()
        if self.executor.is_asynchronous:
            self.executor.__exit__(*exception)

    @property
    def device_ids(self) -> EagerTensor:
        """An int32 scalar that is 0 on the first component, 1 on the second ..."""
        with detached():
            return self._pack_one(range(len(self._devices)))

    def pack(self, tensors: Sequence[Any]) -> Any:
        """A parallel tensor from one value for each component; or a nest of them, from nests."""
        _check_is_eager("pack")
        is_listed = isinstance(tensors, list | tuple) or getattr(tensors, "ndim", 0) > 0
        if not is_listed or len(tensors) != len(self._devices):
            raise InvalidArgumentError(
                f"pack needs one value for each of {len(self._devices)} components.",
                "give a list of that length.",
            )
        first = tensors[0]
        if not _is_nest_of_tensors(first):
            return self._pack_one(tensors)
        outlines = [nest.pack(item, itertools.repeat(None)) for item in tensors]
        if any(outline != outlines[0] for outline in outlines):
            raise InvalidArgumentError(f"the components' nests are {outlines}.", "make them alike.")
        return nest.pack(first, map(self._pack_one, zip(*map(nest.flatten, tensors), strict=True)))

    def unpack(self, value: Any) -> list[Any]:
        """For each component, its part of a tensor, of a variable's value, or of a nest of them."""
        _check_is_eager("unpack")
        columns = [self._unpack_one(leaf) for leaf in nest.flatten(value)]
        ranks = range(len(self._devices))
        return [nest.pack(value, [column[rank] for column in columns]) for rank in ranks]

    def all_reduce(self, value: Any, reduction: str = "sum") -> Any:
        """Give every component the "sum", "mean", "prod", "min" or "max" of all their values.

        `value` may be a nest, in which None stays None. It works in a `graphrt.function` too.
        """
        if not isinstance(reduction, str) or reduction not in _REDUCTIONS:
            raise InvalidArgumentError(
                f"reduction is {reduction!r}.", f"use one of {[*_REDUCTIONS]}."
            )

        def reduce(tensor: Any) -> Any:
            keys = len(self._devices), self.device_spec.device_index, next(_instance_keys) % 2**31
            attrs = {"merge_op": _REDUCTIONS[reduction]}
            attrs["final_op"] = "Div" if reduction == "mean" else "Id"
            with contextlib.nullcontext() if scopes.graphs else device_scope(self.name):
                return call("CollectiveReduceV2", tensor, *keys, [], **attrs)

        apply = reduce
        # Attaching a gradient waits for the result, so do it only if one may be asked for.
        if reduction in ("sum", "mean") and (scopes.graphs or thread_state().tapes):
            apply = custom_gradient(lambda x: (reduce(x), reduce))
        leaves = nest.flatten(value)
        return nest.pack(value, [None if leaf is None else apply(leaf) for leaf in leaves])

    def copy_to(self, tensor: EagerTensor) -> EagerTensor:
        return self._joined([device.localize(tensor) for device in self._devices])

    def copy_from(self, tensor: EagerTensor) -> EagerTensor:
        raise InvalidArgumentError(
            f"a tensor on {self.name} has a value for each component, so it cannot be copied off.",
            "unpack it first. A variable that takes it must be made in the device's `with` block.",
        )

    def execute(self, op: PreparedOp, inputs: list[EagerTensor]) -> list[EagerTensor]:
        self._check_shared_resources(op, inputs)
        ops = list(self._ops_for_components(op))

        def run(rank: int) -> list[EagerTensor]:
            own = [tensor.payload[rank] if tensor._placed is self else tensor for tensor in inputs]
            return run_on(self._devices[rank], ops[rank], own)

        return [self._joined(parts) for parts in zip(*self._lockstep.run(run), strict=True)]

    def _ops_for_components(self, op: PreparedOp) -> Iterator[PreparedOp]:
        """Logical CPUs would find one and the same resource under a shared name."""
        shared_name = op.attrs.get("shared_name", "")
        for rank in range(len(self._devices)):
            if op.input_dtypes or shared_name in ("", ANONYMOUS):
                yield op
            else:
                own_name = f"{shared_name}{self.name}/{rank}"
                yield prepare(op.type, [], op.attrs | {"shared_name": own_name})[0]

    def _check_shared_resources(self, op: PreparedOp, inputs: list[EagerTensor]) -> None:
        shared = [
            position
            for position, tensor in enumerate(inputs)
            if tensor.dtype is dtypes.resource and tensor._placed is not self
        ]
        if shared and may_write(op, shared):
            raise FailedPreconditionError(
                f"it writes a variable or table that is not on {self.name}, "
                "so every component would write the same one.",
                "make that inside the device's `with` block.",
            )

    def _joined(self, parts: Sequence[EagerTensor]) -> EagerTensor:
        shape = functools.reduce(Shape.relax, (part.shape for part in parts))
        return self.new_tensor(tuple(parts), parts[0].dtype, shape)

    def _pack_one(self, values: Sequence[Any]) -> EagerTensor:
        with device_scope(None):
            parts = [to_eager(value) for value in values]
        if len({part.dtype for part in parts}) > 1:
            raise InvalidArgumentError(
                f"the components are of {[part.dtype for part in parts]}.", "cast them to one type."
            )

        def join(*tensors: EagerTensor) -> Any:
            with detached():
                own = [d.localize(t) for d, t in zip(self._devices, tensors, strict=True)]
            return self._joined(own), self._unpack_one

        return custom_gradient(join)(*parts)

    def _unpack_one(self, value: Any) -> list[Any]:
        if value is None:
            return [None] * len(self._devices)

        def split(tensor: EagerTensor) -> Any:
            tensor.wait()
            with detached():
                parts = list(self.localize(tensor).payload)
            return parts, lambda *grads: self._pack_one(grads)

        return custom_gradient(split)(to_eager(value))


def _distinct_devices(components: Sequence[str | Device]) -> list[Device]:
    devices = [*map(as_device, components)] if isinstance(components, list | tuple) else []
    if not devices or len(set(devices)) != len(devices):
        raise InvalidArgumentError(
            f"the components are {components!r}.",
            'give a list of distinct devices, such as ["/device:CPU:0", "/device:CPU:1"].',
        )
    return devices


def _check_is_eager(action: str) -> None:
    if scopes.graphs:
        raise FailedPreconditionError(
            f"a graph or a graphrt.function cannot {action}.",
            "do that outside, and call the function on the parallel tensors.",
        )


def _is_nest_of_tensors(value: Any) -> bool:
    """Lists of mere numbers or strings are one tensor's data."""
    kinds = TensorOperators | IndexedSlices | np.ndarray
    return isinstance(value, Mapping) or (
        isinstance(value, list | tuple) and any(isinstance(x, kinds) for x in nest.flatten(value))
    )
