"""Saves eager variables as a checkpoint in TensorFlow's format, and restores them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt.builder.apply import Readable
from graphrt.errors import InvalidArgumentError
from graphrt.ir.operators import Concrete
from graphrt.ir.shape import Shape

if TYPE_CHECKING:
    from graphrt.files import PathLike


def save_variables(prefix: PathLike, variables: Any) -> str:
    """Write `variables`, nested in dicts and lists, and return the checkpoint's prefix.

    A variable's key is its path, as in "dense/0"; in a flat list of distinct names, its name.
    """
    from graphrt.bundles.writer import Item
    from graphrt.runtime.checkpoints import write_checkpoint

    items = [Item(key, np.asarray(variable)) for key, variable in _by_key(variables).items()]
    return write_checkpoint(prefix, items)


def restore_variables(prefix: PathLike, variables: Any) -> None:
    """Give `variables` their values from a checkpoint: all of them or, on error, none."""
    from graphrt.formats.checkpoints import keys_by_variable_name, open_checkpoint

    bundle = open_checkpoint(prefix)
    aliases = keys_by_variable_name(bundle)
    restored = []
    for key, variable in _by_key(variables).items():
        value = bundle.read(key if key in bundle else aliases.get(key, key), dtype=variable.dtype)
        if not variable.shape.is_compatible_with(value.shape):
            raise InvalidArgumentError(
                f"variable {key!r} has the shape {variable.shape}, "
                f"but the checkpoint's is {Shape(value.shape)}.",
                "use a checkpoint that was saved from this model.",
            )
        restored.append((variable, value))
    for variable, value in restored:
        variable.assign(value, read_value=False)


def _by_key(variables: Any) -> dict[str, Any]:
    structure = variables if isinstance(variables, Mapping | list | tuple) else [variables]
    found = list(_paths(structure, ()))
    is_flat_list = not isinstance(structure, Mapping) and all(len(p) == 1 for p, _ in found)
    by_name = {variable.name: variable for _, variable in found}
    if is_flat_list and len(by_name) == len(found) > 0:
        return by_name
    by_path = {"/".join(path): variable for path, variable in found}
    if not found or len(by_path) != len(found):
        raise InvalidArgumentError(
            "two variables have the same key." if found else "there are no variables.",
            "give a dict with a key of its own for each variable.",
        )
    return by_path


def _paths(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _paths(item, (*path, str(key)))
    elif isinstance(value, Readable) and isinstance(value, Concrete):
        yield path, value
    else:
        raise InvalidArgumentError(
            f"{value!r} is not an eager variable.", "for a graph's variables, use Session.save."
        )
