"""The op types that graphrt knows, by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from graphrt.errors import AlreadyExistsError, NotFoundError, suggest

if TYPE_CHECKING:
    from graphrt.ir.opdef import OpDef

# Declares a built-in op type, if there is one of that name; or given None, all of them.
Loader = Callable[[str | None], None]

_definitions: dict[str, OpDef] = {}
_load: Loader


def set_loader(load: Loader) -> None:
    """Built-in ops are declared when first looked up, so that a model loads only its own."""
    global _load
    _load = load


def register(definition: OpDef) -> None:
    if definition.name in _definitions or (not definition.is_built_in and find(definition.name)):
        raise AlreadyExistsError(
            f"an op type {definition.name!r} is declared already.", "give yours another name."
        )
    _definitions[definition.name] = definition


def find(op_type: str) -> OpDef | None:
    if op_type not in _definitions:
        _load(op_type)
    return _definitions.get(op_type)


def declared(op_type: str) -> OpDef | None:
    """`find`, without loading: the type of every node has been looked up already."""
    return _definitions.get(op_type)


def op_types() -> list[str]:
    _load(None)
    return sorted(_definitions)


def op_def(op_type: str) -> OpDef:
    """The signature of `op_type`."""
    definition = find(op_type) if isinstance(op_type, str) else None
    if definition is None:
        raise NotFoundError(
            f"there is no op type {op_type!r}.",
            suggest(str(op_type), op_types(), "dir(graphrt.ops) lists the op types."),
        )
    return definition
