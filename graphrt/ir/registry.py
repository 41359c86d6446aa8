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
_built_in: dict[str, Callable[[], OpDef]] = {}  # what makes each, since a model needs few of them
_load: Loader


def set_loader(load: Loader) -> None:
    """Built-in ops are declared when first looked up, so that a model loads only its own."""
    global _load
    _load = load


def register(op_type: str, define: Callable[[], OpDef], *, is_built_in: bool) -> None:
    definition = None if is_built_in else define()
    if op_type in _built_in or op_type in _definitions or (definition and find(op_type)):
        raise AlreadyExistsError(
            f"an op type {op_type!r} is declared already.", "give yours another name."
        )
    if definition is None:
        _built_in[op_type] = define
    else:
        _definitions[op_type] = definition


def find(op_type: str) -> OpDef | None:
    if (definition := _definitions.get(op_type)) is not None:
        return definition
    if op_type not in _built_in:
        _load(op_type)
    define = _built_in.get(op_type)
    return None if define is None else _definitions.setdefault(op_type, define())


def declared(op_type: str) -> OpDef | None:
    """`find`, without loading: the type of every node has been looked up already."""
    return _definitions.get(op_type)


def op_types() -> list[str]:
    _load(None)
    return sorted({*_built_in, *_definitions})


def op_def(op_type: str) -> OpDef:
    """The signature of `op_type`."""
    definition = find(op_type) if isinstance(op_type, str) else None
    if definition is None:
        raise NotFoundError(
            f"there is no op type {op_type!r}.",
            suggest(str(op_type), op_types(), "dir(graphrt.ops) lists the op types."),
        )
    return definition
