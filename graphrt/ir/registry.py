"""The op types that graphrt knows, by name."""

from __future__ import annotations

import threading
from collections.abc import Callable

from graphrt.errors import AlreadyExistsError, NotFoundError, suggest
from graphrt.ir.opdef import OpDef

_definitions: dict[str, OpDef] = {}
_pending_loaders: list[Callable[[], None]] = []
_loading = threading.RLock()
_is_loading = False


def add_loader(load: Callable[[], None]) -> None:
    """Have `load` declare its ops when one is first looked up, which keeps importing quick."""
    _pending_loaders.append(load)


def _load() -> None:
    global _is_loading
    with _loading:
        if _is_loading:
            return
        _is_loading = True
        try:
            while _pending_loaders:
                _pending_loaders[0]()
                del _pending_loaders[0]
        finally:
            _is_loading = False


def register(definition: OpDef) -> None:
    if not definition.declaration.__module__.startswith("graphrt."):
        _load()  # so that a clash with a built-in op is reported here
    if definition.name in _definitions:
        raise AlreadyExistsError(
            f"an op type {definition.name!r} is declared already.", "give yours another name."
        )
    _definitions[definition.name] = definition


def find(op_type: str) -> OpDef | None:
    if _pending_loaders:
        _load()
    return _definitions.get(op_type)


def op_types() -> list[str]:
    _load()
    return sorted(_definitions)


def op_def(op_type: str) -> OpDef:
    """The signature of `op_type`."""
    definition = find(op_type)
    if definition is None:
        raise NotFoundError(
            f"there is no op type {op_type!r}.",
            suggest(str(op_type), _definitions, "dir(graphrt.ops) lists the op types."),
        )
    return definition
