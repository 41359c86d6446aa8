"""What lets the packages below `runtime/` run a graph, or differentiate one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from graphrt.ir.graph import Graph


class Runner(Protocol):
    """Runs one graph as it stands, and keeps its state between runs."""

    def run(self, fetches: Any, feed_dict: Mapping[Any, Any], timeout: float | None) -> Any: ...


Evaluator = Callable[["Graph"], Runner]
default_evaluator: Evaluator  # set by wiring.py
gradients: Callable[..., list[Any]]  # `graphrt.gradients`; set there too
