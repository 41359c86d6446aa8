"""Nested lists, tuples and dicts, to a flat list of leaves and back."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from graphrt.errors import InvalidArgumentError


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
        kind = OrderedDict if isinstance(structure, OrderedDict) else dict
        return kind((key, values[key]) for key in structure)
    if not isinstance(structure, list | tuple):
        return next(leaves)
    items = [_pack(item, leaves) for item in structure]
    if hasattr(structure, "_fields"):
        return type(structure)(*items)
    return items if isinstance(structure, list) else tuple(items)


def check_same_keys(first: Any, second: Any, what: str) -> None:
    """Refuse dicts whose leaves would be paired across different keys."""
    keys = [_all_keys(structure) for structure in (first, second)]
    if keys[0] != keys[1]:
        raise InvalidArgumentError(
            f"{what} have different keys: {keys[0]} and {keys[1]}.", "give both the same structure."
        )


def _all_keys(structure: Any) -> list[Any]:
    if isinstance(structure, Mapping):
        return [k for key in _sorted_keys(structure) for k in (key, *_all_keys(structure[key]))]
    items = structure if isinstance(structure, list | tuple) else ()
    return [key for item in items for key in _all_keys(item)]


def _sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    return sorted(mapping, key=repr)
