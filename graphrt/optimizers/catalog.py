"""Passes by name: the built-in ones, and those of installed packages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from graphrt.errors import InvalidArgumentError, NotFoundError, suggest
from graphrt.optimizers.base_pass import Pass
from graphrt.optimizers.rules import Rules

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "graphrt.passes"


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


def unknown_pass(name: str, known: Iterable[str]) -> NotFoundError:
    known = sorted(known)
    fix = suggest(name, known, "use one of those.")
    return NotFoundError(f"there is no pass {name!r}.", fix, [f"known: {', '.join(known)}"])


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
