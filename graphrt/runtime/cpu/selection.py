"""The table from op types to native kernels, which the modules in `native/` fill."""

from __future__ import annotations

import functools
import importlib
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from graphrt.ir.context import Context
from graphrt.ir.graph import Operation, Tensor
from graphrt.kernels.actions import Action
from graphrt.kernels.base import Kernel

T = TypeVar("T")


class Native(NamedTuple):
    """A kernel for one node, whose outputs are the node's.

    `inputs` are those of the node's inputs that the kernel reads as it runs, in its own order.
    Any other must have a `known.constant`, which the kernel has taken in already.
    """

    kernel: Kernel | Action
    inputs: Sequence[Tensor]


Factory = Callable[[Operation], Kernel | Action | Native | None]
StatefulFactory = Callable[[Operation, Context], Kernel | Action | Native | None]
_factories: dict[str, list[StatefulFactory]] = {}
_shared: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
_sharing = threading.RLock()


def native(*op_types: str) -> Callable[[Factory], Factory]:
    """Register a factory for op types, or for "_Fused:<kind>".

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
    _import_families()
    key = f"_Fused:{op.attrs['kind']}" if op.type == "_Fused" else op.type
    for factory in _factories.get(key, ()):
        if (choice := factory(op, context)) is not None:
            return choice if isinstance(choice, Native) else Native(choice, op.inputs)
    return None


def native_op_types() -> set[str]:
    _import_families()
    return set(_factories)


def shared(key: Hashable, make: Callable[[], T]) -> T:
    """The object that another live plan made under `key`, such as packed weights, or a new one."""
    with _sharing:
        found = _shared.get(key)
        if found is None:
            found = _shared[key] = make()
        return found


@functools.cache
def _import_families() -> None:
    for file in sorted(os.listdir(os.path.join(os.path.dirname(__file__), "native"))):
        if file.endswith(".py") and not file.startswith("_"):
            importlib.import_module(f"graphrt.runtime.cpu.native.{file.removesuffix('.py')}")
