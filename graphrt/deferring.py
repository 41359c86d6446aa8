"""Imports modules when they are first needed, since each adds to the time to a first answer."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any


def load(module: str) -> Any:
    """Its package first. Python would lock the module and then the package, whose own imports lock
    them the other way round, so that two threads could each get half a module."""
    importlib.import_module(module.rpartition(".")[0])
    return importlib.import_module(module)


def call(module: str, name: str) -> Callable[..., Any]:
    """What calls the function or class `name` of `module`."""
    find = functools.cache(lambda: getattr(load(module), name))
    return lambda *arguments, **keywords: find()(*arguments, **keywords)


def attributes(
    namespace: dict[str, Any], homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a module. `homes` has the names that it takes from each.

    A module that is listed with no names is itself the attribute.
    """
    home_of = {
        name: home
        for home, names in homes.items()
        for name in names.split() or home.split(".")[-1:]
    }

    def find(name: str) -> Any:
        if (home := home_of.get(name)) is None:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        found = namespace[name] = getattr(load(home), name) if homes[home] else load(home)
        return found

    return find, lambda: sorted({*namespace, *home_of})
