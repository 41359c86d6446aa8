"""Where `ops.X(...)` and the tensor operators send their ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from graphrt.ir.dtypes import DType

# (op type, one value for each input argument, attributes, node name) -> the op's results.
Target = Callable[[str, Sequence[Any], Mapping[str, Any], str | None], Any]
target: Target  # the builder's, until eager execution is loaded and stands in front of it


class Eager(Protocol):
    """What takes over where there is no graph. It is the `target` from when it is loaded."""

    def variable_type(self) -> type: ...
    def model_type(self) -> type:
        """What a loaded model and its Session are to eager code."""

    def saving(self) -> Any:
        """A block that comes after this thread's eager ops, and is refused in a trace."""

    def to_eager(self, value: Any, dtype: DType | None = None) -> Any: ...
    def attach_gradient(self, results: list[Any], sources: list[Any], gradient: Any) -> list[Any]:
        """Tensors equal to `results`, whose gradient for `sources` is `gradient`."""


load_eager: Callable[[], Eager]  # set by wiring.py; a call, so that only its users pay for it


def set_target(new: Target) -> None:
    global target
    target = new


def call(op_type: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Apply an op: its one output, a list or tuple of them, or the node if it has none."""
    return target(op_type, inputs, attrs, name)
