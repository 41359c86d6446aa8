"""Where `ops.X(...)` and the tensor operators send their ops."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from graphrt.ir.dtypes import DType
    from graphrt.ir.graph import Graph
    from graphrt.ir.nodes import Operation


class Tape(Protocol):
    def record_exit(self, value: Any, where: str) -> None:
        """Note that the eager tensors in `value` go where no gradient comes back from."""

    def ignoring_exits(self) -> AbstractContextManager[None]:
        """A block that brings a gradient of its own."""


class _Scopes(threading.local):
    """This thread's open `with` blocks, innermost last."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.devices: list[str] = []
        # Each with the graph that was open at its start. None hides those before it.
        self.control_inputs: list[tuple[Graph | None, list[Operation]] | None] = []
        self.variable_lists: list[dict[int, Any]] = []  # each collects the variables used, by id
        self.tapes: list[Tape] = []  # those that record eager ops


scopes = _Scopes()

# (op type, one value for each input argument, attributes, node name) -> the op's results.
Target = Callable[[str, Sequence[Any], Mapping[str, Any], str | None], Any]
target: Target  # the builder's, until eager execution is loaded and stands in front of it


class Eager(Protocol):
    """What takes over where there is no graph. It is the `target` from when it is loaded."""

    def variable_type(self) -> type: ...
    def to_eager(self, value: Any, dtype: DType | None = None) -> Any: ...
    def attach_gradient(self, results: list[Any], sources: list[Any], gradient: Any) -> list[Any]:
        """Tensors equal to `results`, whose gradient for `sources` is `gradient`."""


load_eager: Callable[[], Eager]  # set by wiring.py; a call, so that only its users pay for it


def set_target(new: Target) -> None:
    global target
    target = new


def note_variable(variable: Any) -> None:
    """Say that an op is about to use `variable`."""
    for used in scopes.variable_lists:
        used[id(variable)] = variable


def call(op_type: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Apply an op: its one output, a list or tuple of them, or the node if it has none."""
    return target(op_type, inputs, attrs, name)
