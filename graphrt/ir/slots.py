"""How the classes of the IR are pickled, and how the pickles of those with slots are read."""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from typing import Any

reducer: Callable[[Any], tuple[Any, ...]]  # set by wiring.py


def pickled(*classes: type) -> None:
    """Have formats/pickling.py store the instances of `classes`, but not of their subclasses."""
    for cls in classes:
        copyreg.pickle(cls, lambda value: reducer(value))  # noqa: F821


def set_slots(instance: object, state: tuple[None, dict[str, Any]]) -> None:
    """A `__setstate__`. In pickles of format 1, some of the names have a leading underscore."""
    for name, value in state[1].items():
        setattr(instance, name.removeprefix("_"), value)
