"""Nested lists, tuples and dicts, to a flat list of leaves and back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any


def flatten(structure: Any) -> list[Any]:
    """The leaves in order. Dicts go by sorted key, so that their order of writing is no matter."""
    if isinstance(structure, Mapping):
        structure = [structure[key] for key in _sorted_keys(structure)]
    if not isinstance(structure, list | tuple):
        return [structure]
    return [leaf for item in structure for leaf in flatten(item)]


def pack(structure: Any, leaves: Iterable[Any]) -> Any:
    """A structure like `structure`, of the first of `leaves`."""
    return _pack(structure, iter(leaves))


def _pack(structure: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, Mapping):
        values = {key: _pack(structure[key], leaves) for key in _sorted_keys(structure)}
        return {key: values[key] for key in structure}
    if not isinstance(structure, list | tuple):
        return next(leaves)
    items = [_pack(item, leaves) for item in structure]
    if hasattr(structure, "_fields"):
        return type(structure)(*items)
    return items if isinstance(structure, list) else tuple(items)


def _sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    return sorted(mapping, key=repr)
