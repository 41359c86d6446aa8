"""Temporary variables, mutexes and the clock."""

from __future__ import annotations

import contextlib
import functools
import time
from typing import Any

import numpy as np

from graphrt import forking
from graphrt.errors import InvalidArgumentError
from graphrt.ir import traits
from graphrt.ir.context import Context
from graphrt.ir.declare import Op, at_least, named, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import blank, check_indices
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.stateful.variables import Variable, as_variable

_SECONDS_BETWEEN_CHECKS = 0.02


@op("TemporaryVariable", outputs="ref: Ref(dtype)", stateful=True)
class TemporaryVariable:
    """A new variable of zeros, which ends with its run."""

    declared_shape: Shape = named("shape")
    dtype: DType
    var_name: str = ""

    def shape(self) -> Shape:
        if self.declared_shape.concrete is None or self.dtype.is_handle:
            raise InvalidArgumentError(
                f"it cannot hold a {self.dtype}{self.declared_shape}.",
                "give every size, and a dtype of numbers or strings.",
            )
        return Shape(None)  # an Assign may change it

    def execute(self, context: Context) -> Variable:
        variable = Variable(self.var_name, self.dtype, context)
        variable.assign(blank(np, self.declared_shape.concrete or (), self.dtype.numpy))
        return variable


@op("DestroyTemporaryVariable", "ref: Ref(T)", "value: T")
class DestroyTemporaryVariable:
    """The last value of a temporary variable."""

    writes = traits.VARIABLE

    T: DType
    var_name: str

    def execute(self, context: Context, handle: Any) -> Array:
        return as_variable(handle).read(self.T)


@op("RefSelect", "index: int32, inputs: Ref(N * T)", "output: Ref(T)")
class RefSelect:
    """The reference at `index`."""

    T: DType
    N: int = at_least(1)

    def shape(self, index: Known, choices: list[Known]) -> Known:
        index.shape.with_rank(0, "the index")
        return functools.reduce(Known.relax, choices)

    def execute(self, context: Context, index: Array, choices: list[Any]) -> Any:
        check_indices(np, index, len(choices), "the index")
        return choices[int(index)]


class Mutex:
    def __init__(self) -> None:
        self.lock = forking.lock()


class Held:
    """A hold on a mutex, which a run that fails lets go of with its other values."""

    def __init__(self, mutex: Mutex) -> None:
        self._locks = [mutex.lock]

    def release(self) -> None:
        with contextlib.suppress(IndexError, RuntimeError):  # already, or by a fork
            self._locks.pop().release()

    __del__ = release


@op("MutexV2", outputs="resource: resource", stateful=True)
class MutexV2(Op):
    """The mutex of this container and shared name."""

    container: str = ""
    shared_name: str = ""

    def shape(self) -> Shape:
        return SCALAR

    def execute(self, context: Context) -> Mutex:
        return context.resource(
            ("mutex", self.container, self.shared_name or self.node_name), Mutex
        )


@op("MutexLock", "mutex: resource", "mutex_lock: variant", stateful=True)
class MutexLock:
    """Waits until no other thread holds the mutex, and takes it."""

    def shape(self, mutex: Known) -> Shape:
        return SCALAR

    def execute(self, context: Context, mutex: Any) -> Held:
        if not isinstance(mutex, Mutex):
            raise InvalidArgumentError("its input is not a mutex.", "pass the output of a MutexV2.")
        while not mutex.lock.acquire(timeout=_SECONDS_BETWEEN_CHECKS):
            check_interruptions()
        return Held(mutex)


@op("ConsumeMutexLock", "mutex_lock: variant", stateful=True)
class ConsumeMutexLock:
    """Lets go of a mutex."""

    def execute(self, context: Context, held: Any) -> None:
        if not isinstance(held, Held):
            raise InvalidArgumentError("its input is no lock.", "pass the output of a MutexLock.")
        held.release()


@op("Timestamp", outputs="ts: float64", stateful=True)
class Timestamp:
    """The seconds since 1970."""

    def shape(self) -> Shape:
        return SCALAR

    def execute(self, context: Context) -> float:
        return time.time()
