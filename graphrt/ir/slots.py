"""Reads the pickles of classes with slots."""

from __future__ import annotations

from typing import Any


def set_slots(instance: object, state: tuple[None, dict[str, Any]]) -> None:
    """A `__setstate__`. In pickles of format 1, some of the names have a leading underscore."""
    for name, value in state[1].items():
        setattr(instance, name.removeprefix("_"), value)
