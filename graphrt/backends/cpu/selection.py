"""The table from primitives and op types to native kernels, which the modules in `native/` fill."""

from __future__ import annotations

import functools
import importlib
import os
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from graphrt import forking
from graphrt.backends.cpu.target import CPU
from graphrt.ir import deadline
from graphrt.ir.context import Context
from graphrt.ir.nodes import Operation, Tensor
from graphrt.kernels.core.actions import Action
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.lower import lower
from graphrt.lowering.primitives import Primitive

T = TypeVar("T")
P = TypeVar("P", bound=Primitive)
Reference = Callable[[list[Any]], list[Any]]  # what runs where there is no kernel, or it declines


class Native(NamedTuple):
    """A kernel for one node, whose outputs are the node's.

    `inputs` are those of the node's inputs that the kernel reads as it runs, in its own order.
    Any other must have a `known.constant`, which the kernel has taken in already.
    """

    kernel: Kernel | Action
    inputs: Sequence[Tensor]


Factory = Callable[[Operation], Kernel | Action | Native | None]
StatefulFactory = Callable[[Operation, Context], Kernel | Action | Native | None]
_factories: dict[str | type, list[Callable[..., Any]]] = {}
_shared: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
_sharing = forking.lock()

_COMMON_FAMILIES = ("elementwise", "products", "reductions", "movement", "convolutions", "images")
_BYTES_WORTH_A_TASK = 1 << 19
_FEWEST_TASKS = 8
_MOST_PACKERS = 4  # each holds a layer's weights twice over while it works


def native_primitive(kind: type[P]) -> Callable[[Callable[[P], T]], Callable[[P], T]]:
    """Register a factory that gives a primitive's Kernel, or None to leave it to the next."""

    def register(factory: Callable[[P], T]) -> Callable[[P], T]:
        _factories.setdefault(kind, []).append(factory)
        return factory

    return register


def native(*op_types: str) -> Callable[[Factory], Factory]:
    """Register a factory for op types that are no primitive.

    It gives a Kernel that reads all inputs in order, a Native, or None for a dtype or attribute
    that it does not serve. The node's signature is checked; its shapes may be unknown or wrong.
    """

    def register(factory: Factory) -> Factory:
        native_with_state(*op_types)(lambda op, _: factory(op))
        return factory

    return register


def native_with_state(*op_types: str) -> Callable[[StatefulFactory], StatefulFactory]:
    """`native`, for a factory that also takes the Session's state."""

    def register(factory: StatefulFactory) -> StatefulFactory:
        for op_type in op_types:
            _factories.setdefault(op_type, []).append(factory)
        return factory

    return register


def select_kernel(op: Operation, context: Context) -> Native | None:
    if lowered := lower(op, CPU):
        for factory in _factories_for(type(lowered.primitive)):
            if (kernel := factory(lowered.primitive)) is not None:
                return Native(kernel, lowered.inputs)
        return None
    for factory in _factories_for(op.type):
        if (choice := factory(op, context)) is not None:
            return choice if isinstance(choice, Native) else Native(choice, op.inputs)
    return None


def _factories_for(key: str | type) -> Iterator[Callable[..., Any]]:
    """A family is imported only once those before it have nothing more to offer."""
    given = 0
    for family in _families():
        _import_family(family)
        for factory in _factories.get(key, ())[given:]:
            given += 1
            yield factory


def native_op_types() -> set[str]:
    _import_families()
    return {key for key in _factories if isinstance(key, str)}


def shared(key: Hashable, make: Callable[[], T]) -> T:
    """The object that another live plan made under `key`, such as packed weights, or a new one."""
    found = _shared.get(key)
    if found is not None:
        return found
    made = make()  # outside the lock, so that threads can pack different weights at once
    with _sharing:
        return _shared.setdefault(key, made)


def select_in_parallel(ops: Sequence[Operation], context: Context, threads: int) -> object:
    """Pack the large weights of `ops` on several threads, and hold them for `shared`."""
    heavy = [op for op in deadline.checking(ops) if _constant_bytes(op) >= _BYTES_WORTH_A_TASK]
    if threads == 1 or len(heavy) < _FEWEST_TASKS:
        return None
    _import_family("products")
    try:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(min(threads, _MOST_PACKERS)) as pool:
            packed = pool.map(lambda op: select_kernel(op, context), heavy)
            try:
                return list(deadline.checking(packed))
            finally:
                pool.shutdown(cancel_futures=True)
    except RuntimeError:  # no thread can start, as after the main one ends; the writer packs them
        return None


def _constant_bytes(op: Operation) -> int:
    """Of a fused node, whose kernel needs nothing of the graph, which threads must not infer."""
    if op.type != "_Fused":
        return 0
    constants = (t.known.constant for node in op.functions[0].graph for t in node.outputs)
    return sum(constant.nbytes for constant in constants if constant is not None)


def _import_families() -> None:
    for family in _families():
        _import_family(family)


@functools.cache
def _families() -> list[str]:
    files = sorted(os.listdir(os.path.join(os.path.dirname(__file__), "native")))
    found = [file.removesuffix(".py") for file in files if file.endswith(".py") and file[0] != "_"]
    return list(dict.fromkeys([*_COMMON_FAMILIES, *found]))


@functools.cache
def _import_family(family: str) -> None:
    importlib.import_module(f"graphrt.backends.cpu.native.{family}")
