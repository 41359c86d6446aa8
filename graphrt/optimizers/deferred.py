"""Built-in passes that are imported, and run, only for a graph with an op that they start from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from graphrt import deferring
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.subgraph import all_operations
from graphrt.ir.traits import Traits
from graphrt.optimizers.base_pass import Pass

Need = Callable[[type[Traits]], Any]


def always(_: type[Traits]) -> bool:
    return True


def of_type(*names: str) -> Need:
    return lambda traits: traits.__name__ in names


def _alone(part: Any) -> Any:
    return part() if isinstance(part, type) else part


class Deferred(Pass):
    """`parts` are paths below graphrt. Each does nothing unless some node's traits meet its need.

    `make` gives the pass, from those that are needed. Some parts also need a node that passes
    their test in `closer`.
    """

    def __init__(
        self,
        parts: Mapping[str, Need],
        make: Callable[..., Pass] = _alone,
        closer: Mapping[str, Callable[[Operation], Any]] = {},
    ) -> None:
        self.parts, self._make, self._closer = parts, make, closer
        self.name = next(iter(parts))
        self._made: dict[tuple[str, ...], Pass] = {}

    def whole(self) -> Pass:
        return self._of_parts(tuple(self.parts))

    def needed_by(self, present: Collection[type[Traits]], graph: Graph) -> Pass | None:
        paths = [path for path, need in self.parts.items() if any(map(need, present))]
        tests = {path: self._closer[path] for path in paths if path in self._closer}
        for path, test in tests.items():
            if not any(map(test, all_operations(graph))):
                paths.remove(path)
        return self._of_parts(tuple(paths)) if paths else None

    def close(self) -> None:
        for step in self._made.values():
            step.close()

    def _of_parts(self, paths: tuple[str, ...]) -> Pass:
        if paths not in self._made:
            split = (f"graphrt.{path}".rsplit(".", 1) for path in paths)
            parts = [getattr(deferring.load(module), name) for module, name in split]
            self._made[paths] = self._make(*parts)
        return self._made[paths]
