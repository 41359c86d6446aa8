"""Passes by name: the built-in ones, those of installed packages, and those in a file."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from graphrt.errors import InvalidArgumentError, NotFoundError
from graphrt.optimizers.pipeline import Pass, Pipeline, unknown_pass
from graphrt.optimizers.rules import Rules

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "graphrt.passes"


def default_pipeline() -> Pipeline:
    """The portable passes that keep the answer."""
    from graphrt.optimizers.passes.defaults import default_passes

    return Pipeline(default_passes())


def pass_names(extra: Iterable[Pass] = ()) -> list[str]:
    """What `find_pass` knows, less the names of single built-in rules."""
    built_in = (step.name for step in _built_in_passes())
    return list(dict.fromkeys([*(step.name for step in extra), *built_in, *_entry_points()]))


def find_pass(name: str, extra: Iterable[Pass] = ()) -> Pass:
    """The pass or rule called `name`: among `extra`, built in, or installed, in that order."""
    extra = list(extra)
    for step in (*extra, *_built_in_passes()):
        for part in (step, *(step.rules if isinstance(step, Rules) else ())):
            if part.name == name:
                return part
    if entry_point := _entry_points().get(name):
        return _load_entry_point(entry_point)
    raise unknown_pass(name, pass_names(extra))


def load_passes(path: str | os.PathLike[str]) -> list[Pass]:
    """Run a Python file, and give the rules and passes that it defines, in order."""
    from importlib.machinery import SourceFileLoader

    path = os.fspath(path)
    if not os.path.isfile(path):
        raise NotFoundError(f"there is no file {path!r}.", "give the path of a Python file.")
    name = f"_graphrt_loaded_{len(sys.modules)}"
    spec = importlib.util.spec_from_loader(name, loader := SourceFileLoader(name, path))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
        return _defined_passes(vars(module).values(), name)
    except Exception as fault:
        raise InvalidArgumentError(
            f"{path!r} failed to load: {type(fault).__name__}: {fault}",
            "run it with Python to see where.",
        ) from fault


def _defined_passes(values: Iterable[Any], module: str) -> list[Pass]:
    values = list(values)
    made = [value for value in values if isinstance(value, Pass)]
    parts = [part for step in made if isinstance(step, Pipeline) for part in step]
    taken = {base for step in (*made, *parts) for base in type(step).__mro__}
    found: list[Pass] = []
    for value in values:
        if isinstance(value, Pass):
            if isinstance(value, Pipeline) or not value._is_built_in:
                found.append(value)
        elif _is_pass_class(value) and value.__module__ == module and value not in taken:
            found.append(value())
    return list(dict.fromkeys(found))


def _is_pass_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Pass) and value.run is not Pass.run


def _built_in_passes() -> list[Pass]:
    from graphrt.optimizers.passes.defaults import default_passes, optional_passes

    return [*default_passes(), *optional_passes()]


def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _load_entry_point(entry: EntryPoint) -> Pass:
    fix = f"make {entry.value!r} a rule, a Pass, or a class or function that gives one."
    try:
        found = entry.load()
        found = found if isinstance(found, Pass) else found()
    except Exception as fault:
        cause = f"the installed pass {entry.name!r} failed to load: {type(fault).__name__}: {fault}"
        raise InvalidArgumentError(cause, fix) from fault
    if not isinstance(found, Pass):
        raise InvalidArgumentError(f"the installed pass {entry.name!r} is {found!r}.", fix)
    return found
