"""Where `ops.X(...)` and the tensor operators send their ops."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphrt.ir.graph import Graph, Operation


class _Scopes(threading.local):
    """This thread's open `with` blocks, innermost last."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.devices: list[str] = []
        self.control_inputs: list[list[Operation] | None] = []  # None hides those before it
        self.variable_lists: list[dict[int, Any]] = []  # each collects the variables used, by id


scopes = _Scopes()

# (op type, one value for each input argument, attributes, node name) -> the op's results.
Target = Callable[[str, Sequence[Any], Mapping[str, Any], str | None], Any]
_target: Target


def set_target(target: Target) -> None:
    global _target
    _target = target


def note_variable(variable: Any) -> None:
    """Say that an op is about to use `variable`."""
    for used in scopes.variable_lists:
        used[id(variable)] = variable


def call(op_type: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Apply an op: its one output, a list or tuple of them, or the node if it has none."""
    return _target(op_type, inputs, attrs, name)
