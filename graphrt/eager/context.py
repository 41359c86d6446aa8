"""The process's eager state: its registered functions and its shared resources."""

from __future__ import annotations

import copy
import itertools
import os
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from graphrt.eager import fastpath
from graphrt.errors import InvalidArgumentError, NotFoundError, suggest
from graphrt.fs.files import Location
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.graph import Function, Operation
from graphrt.runtime.threads import start_eager_threads

T = TypeVar("T")

_EVERYWHERE = [Path(os.sep)]  # eager ops are the program's own, so they may use any local file
_CONFINED = "_confined_to"  # an attribute, with a key of `_confinements`
_confinements: dict[str, Context] = {}


class EagerContext(Context):
    """There is one. Its `resources` are those that ops have made under a shared name."""

    def __init__(self) -> None:
        super().__init__(writable=_EVERYWHERE)
        self.threads = start_eager_threads()
        self.has_default_threads = True
        self.functions: dict[str, Function] = {}

    def drop(self, resource: object) -> bool:
        super().drop(resource)
        return True  # one without a shared name is not listed, and lasts as long as its handle


class OwnTables(Context):
    """The tables without a shared name that one traced function makes, in several traces."""

    def __init__(self) -> None:
        super().__init__()
        self._scope = f"function_{next(_numbers)}"
        _owners[self._scope] = self

    def adopt(self, tables: Iterable[Operation]) -> None:
        """Name those of a trace, so that they are found from whatever calls it."""
        seen: Counter[str] = Counter()
        for op in tables:
            name = f"{self._scope}/{op.name}/{op.attrs['key_dtype']}_{op.attrs['value_dtype']}"
            op.set_attr("shared_name", f"{name}_{seen[name]}")
            seen[name] += 1


_numbers = itertools.count()
_owners: weakref.WeakValueDictionary[str, OwnTables] = weakref.WeakValueDictionary()


def unnamed_tables(functions: Iterable[Function]) -> list[Operation]:
    return [
        op
        for function in functions
        for op in function.graph
        if op.attrs.get("shared_name") == "" and op.attrs.get("use_node_name_sharing") is False
    ]


class PrivateContext(Context):
    """For one function or op: its own random streams, and `resources` that no other sees."""

    def __init__(self, *, shares_resources: bool, tables: Sequence[OwnTables] = ()) -> None:
        super().__init__()
        self.epoch = context.epoch
        self._shares_resources = shares_resources
        self.tables = tables  # which last as long as any trace does
        self._folders: Context = context

    def resource(self, key: Hashable, create: Callable[[], T]) -> T:
        if key in self.resources or _is_stream(key) or not self._shares_resources:
            return super().resource(key, create)
        is_table = isinstance(key, tuple) and key[0] == "table"
        owner = _owners.get(key[2].partition("/")[0]) if is_table else None  # type: ignore[index]
        return (owner or context).resource(key, create)

    def random_streams(self) -> dict[Hashable, Any]:
        return {key: found for key, found in self.resources.copy().items() if _is_stream(key)}

    def drop(self, resource: object) -> bool:
        return super().drop(resource) or any(c.drop(resource) for c in (*_owners.values(), context))

    def checked_path(self, name: bytes | str, *, write: bool = False) -> Location:
        return self._folders.checked_path(name, write=write)

    def for_node(self, attrs: Mapping[str, Any]) -> Context:
        if _CONFINED not in attrs:
            return self
        narrower = copy.copy(self)
        narrower._folders = _confinements.get(str(attrs[_CONFINED])) or Context()
        return narrower


def confine(ops: Iterable[Operation], model: Context) -> None:
    """Keep the nodes of a loaded model to its Session's folders, when eager code runs them."""
    token = os.urandom(8).hex()
    for op in ops:
        may_take_path = any(tensor.dtype in (dtypes.string, dtypes.variant) for tensor in op.inputs)
        has_context = op.definition is not None and op.definition.declaration.execute is not None
        if may_take_path and has_context and not op.traits.reads:
            op.set_attr(_CONFINED, token)
            if token not in _confinements:
                _confinements[token] = model.without_state()


def _is_stream(key: Hashable) -> bool:
    return isinstance(key, tuple) and key[0] == "random"


context = EagerContext()


def add_function(function: Function) -> None:
    """Register a function, so that an eager op can have its name as type or in an attribute."""
    if not isinstance(function, Function):
        raise InvalidArgumentError(
            f"{function!r} is not a Function.", "make one with graphrt.GraphToFunction."
        )
    function.copy_into(context.functions)


def has_function(name: str) -> bool:
    return name in context.functions


def remove_function(name: str) -> None:
    function = registered_function(name)
    for other in context.functions.values():
        if other is not function and function in other.callees():
            raise InvalidArgumentError(f"{other.name!r} calls {name!r}.", "remove that one first.")
    del context.functions[name]
    fastpath.forget_calls()


def registered_function(name: str) -> Function:
    if name not in context.functions:
        fix = suggest(str(name), context.functions, "register it with graphrt.eager.add_function.")
        raise NotFoundError(f"there is no function {name!r}.", fix)
    return context.functions[name]
