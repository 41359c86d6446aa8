"""The table from primitives and op types to native kernels, which the modules in `native/` fill."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from graphrt import forking
from graphrt.backends.cpu.index import FAMILIES
from graphrt.ir import deadline
from graphrt.ir.context import Context
from graphrt.kernels.core.actions import Action
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import Chain, Contract, Primitive, Window
from graphrt.records import NamedTuple

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation, Tensor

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


Factory = Callable[["Operation"], Kernel | Action | Native | None]
StatefulFactory = Callable[["Operation", Context], Kernel | Action | Native | None]
_factories: dict[str | type, list[Callable[..., Any]]] = {}
_shared: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
_sharing = forking.lock()

_BYTES_WORTH_A_TASK = 1 << 19
_FEWEST_TASKS = 8
_MOST_PACKERS = 4  # each holds a layer's weights twice over while it works


def are_kernels_allowed() -> bool:
    return os.environ.get("GRAPHRT_REFERENCE", "0") in ("", "0")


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
        native_with_state(*op_types)(functools.wraps(factory)(lambda op, _: factory(op)))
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
    """For a node that is no primitive."""
    for factory in _factories_for(op.type):
        if (choice := factory(op, context)) is not None:
            return choice if isinstance(choice, Native) else Native(choice, op.inputs)
    return None


def _factories_for(key: str | type) -> Iterator[Callable[..., Any]]:
    """A family is imported only once those before it have nothing more to offer.

    If the index has none for `key`, all are tried, since a kernel may be newer than the index.
    """
    given = 0
    for family in _indexed(key) or _families():
        _import_family(family)
        for factory in _factories.get(key, ())[given:]:
            given += 1
            yield factory


@functools.cache
def _indexed(key: str | type) -> list[str]:
    name = key if isinstance(key, str) else key.__name__.lower()
    return [family for family, listed in FAMILIES.items() if f" {name} " in f" {listed}"]


def by_family() -> dict[str, list[str]]:
    """The op types of each family's factories, and their primitives in lower case."""
    _import_families()
    found: dict[str, set[str]] = {family: set() for family in _families()}
    for key, factories in _factories.items():
        for factory in factories:
            name = key if isinstance(key, str) else key.__name__.lower()
            found.get(factory.__module__.rpartition(".")[2], set()).add(name)
    return {family: sorted(names) for family, names in found.items() if names}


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


def primitive_kernels(primitives: Sequence[Primitive], threads: int) -> list[Kernel | None]:
    """The kernel of each. Large weights are packed on several threads."""
    heavy = {i: p for i, p in enumerate(primitives) if _weight_bytes(p) >= _BYTES_WORTH_A_TASK}
    is_worth_threads = threads > 1 and len(heavy) >= _FEWEST_TASKS
    made = _in_parallel(heavy, min(threads, _MOST_PACKERS)) if is_worth_threads else {}
    numbered = deadline.checking(enumerate(primitives))
    return [made[i] if i in made else _primitive_kernel(primitive) for i, primitive in numbered]


def _primitive_kernel(primitive: Primitive) -> Kernel | None:
    kernels = (factory(primitive) for factory in _factories_for(type(primitive)))
    return next((kernel for kernel in kernels if kernel is not None), None)


def _in_parallel(primitives: dict[int, Primitive], threads: int) -> dict[int, Kernel | None]:
    """One that fails on another thread is left out, so that this one meets its error again."""
    kinds: set[Any] = set(map(type, primitives.values()))
    for family in {family for kind in kinds for family in _indexed(kind)[:1]}:
        _import_family(family)
    waiting = deque(sorted(primitives, key=lambda i: -_weight_bytes(primitives[i])))
    made: dict[int, Kernel | None] = {}

    def pack(ends: type[Exception]) -> None:
        with contextlib.suppress(ends):
            while True:
                deadline.check()
                position = waiting.popleft()
                made[position] = _primitive_kernel(primitives[position])

    started = []
    try:
        with contextlib.suppress(RuntimeError):  # no thread can start after the main one ends
            for _ in range(threads - 1):
                (thread := threading.Thread(target=pack, args=(Exception,))).start()
                started.append(thread)
        pack(IndexError)
    finally:
        waiting.clear()
        for thread in started:
            thread.join()
    return made


def _weight_bytes(primitive: Primitive) -> int:
    if isinstance(primitive, Chain):
        return sum(map(_weight_bytes, primitive.stages))
    weights = primitive.weights if isinstance(primitive, Contract | Window) else None
    return 0 if weights is None else weights.nbytes


def _import_families() -> None:
    for family in _families():
        _import_family(family)


@functools.cache
def _families() -> list[str]:
    files = sorted(os.listdir(os.path.join(os.path.dirname(__file__), "native")))
    return [file.removesuffix(".py") for file in files if file.endswith(".py") and file[0] != "_"]


@functools.cache
def _import_family(family: str) -> None:
    importlib.import_module(f"graphrt.backends.cpu.native.{family}")
