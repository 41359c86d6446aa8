"""Traces the steps of a profile back to the nodes of the user's graph and functions."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from graphrt.cli.plans import kind_that_ran
from graphrt.cli.snapshots import MAIN
from graphrt.cli.stretches import stretches
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.subgraph import all_operations

if TYPE_CHECKING:
    from graphrt.runtime.plan.code import Instruction
    from graphrt.runtime.plan.plans import Plan, Profile

Path = tuple[Operation, ...]  # a node, after the calls, loops and branches that lead to it

_MOST_CANDIDATES = 16
_MOST_SEARCHED = 64  # nodes, for those that were folded into one step


def timed_steps(graph: Graph, plan: Plan, profile: Profile) -> list[dict[str, Any]]:
    """Each step with the `paths` of its nodes. Its time is put down to the first."""
    origins = _Origins(graph, plan.graph)
    times = list(stretches(plan, profile))
    members = [_members([plan.code.instructions[at] for at in each.positions]) for each in times]
    pairs = [[(op, path) for op in ops if (path := origins.path(op))] for ops in members]
    timed = {op for each in pairs for _, path in each for op in path}
    found = [[p for op, path in each for p in (*_product(op, path, timed), path)] for each in pairs]
    names = {function.graph: name for name, function in graph.functions.items()} | {graph: MAIN}
    return [
        {
            "label": label,
            "kind": kind_that_ran(time),
            "seconds": time.seconds,
            "calls": time.calls,
            "paths": [
                [(names[op.graph], op.name) for op in path]
                for path in dict.fromkeys([*paths, *_between(paths, timed)])
            ],
        }
        for (time, label, _), paths in zip(times, found, strict=True)
    ]


def _members(instructions: list[Instruction]) -> list[Operation]:
    """The plan's nodes behind one time, with the one that is likely the costliest first."""
    compared = (each.tensor for each in instructions if each.target is not None)
    tests = (tensor.op for tensor in compared if tensor is not None)
    members = []
    for op in (*(each.op for each in instructions if each.op), *tests):
        inside = op.functions[0].graph if op.type == "_Fused" else ()
        members += [m for m in inside if m.type not in ("Placeholder", "Const")] or [op]
    return sorted(members, key=_cost, reverse=True)


def _cost(op: Operation) -> tuple[bool, ...]:
    traits = op.traits
    is_light = traits.elementwise or traits.moves_data or traits.view_operation or traits.passes_on
    is_heavy = traits.control_flow == "while" or _is_product(op)
    return is_heavy, not is_light, bool(traits.is_approximate), bool(traits.elementwise)


def _is_product(op: Operation) -> bool:
    return op.traits.is_contraction or op.traits.window_operation is not None


def _product(planned: Operation, path: Path, timed: Container[Operation]) -> Iterator[Path]:
    """The user's product, if `planned` is one that has the name of a node that it took in."""
    if _is_product(planned) and not _is_product(path[-1]) and not path[-1].functions:
        sources = (trail[-1] for trail in _trails(path[-1], timed) if trail[-1] not in timed)
        yield from islice(((*path[:-1], op) for op in sources if _is_product(op)), 1)


def _between(paths: list[Path], timed: Container[Operation]) -> Iterator[Path]:
    """The nodes that join those of one step and have no step, such as a scale that was folded."""
    ends = {path[-1] for path in paths}
    for path in paths if len(ends) > 1 else ():
        for *inner, source in _trails(path[-1], timed):
            if source in ends:
                yield from ((*path[:-1], op) for op in inner)


def _trails(op: Operation, timed: Container[Operation]) -> Iterator[Path]:
    """The ways up from `op` that pass no node with a step, shortest first."""
    trails: list[Path] = [(tensor.op,) for tensor in op.inputs]
    for trail in islice(trails, _MOST_SEARCHED):
        yield trail
        if trail[-1] not in timed and not trail[-1].traits.reads_only_shapes:
            trails += [(*trail, tensor.op) for tensor in trail[-1].inputs]


class _Origins:
    """Goes by names: planning keeps a node's, puts a caller's before it, or adds to its end."""

    def __init__(self, graph: Graph, planned: Graph) -> None:
        self._graph = graph
        self._callers = {f.graph: (op, f) for op in all_operations(planned) for f in op.functions}
        self._homes: dict[Graph, tuple[Path, list[Graph]]] = {}

    def path(self, op: Operation) -> Path:
        """Empty for a node that planning added by itself."""
        outer, bodies = self._home(op.graph)
        name = op.name.partition("/new_")[0]
        # A number at the end may settle a clash, which the likelier owner of the name has won.
        for spelling, order in ((op.name, 1), (name, 1), (re.sub(r"_\d+$", "", name), -1)):
            for path, is_whole in list(_candidates(bodies, spelling))[::order]:
                if is_whole and path[-1].type == op.type:
                    return outer + path
        return outer + next((path for path, _ in _candidates(bodies, op.name)), ())

    def _home(self, planned: Graph) -> tuple[Path, list[Graph]]:
        """The path to a body of the plan, and the user's bodies of which it may be a copy."""
        if planned not in self._callers:
            return (), [self._graph]
        if planned not in self._homes:
            caller, copy = self._callers[planned]
            if caller.type == "_Fused":
                return self._home(caller.graph)
            outer = self.path(caller)
            functions = outer[-1].functions if outer else ()
            # A copy's name begins with that of its original.
            ranked = sorted(functions, key=lambda f: -len(f.name) * copy.name.startswith(f.name))
            self._homes[planned] = outer, [function.graph for function in ranked]
        return self._homes[planned]


def _candidates(bodies: list[Graph], name: str) -> Iterator[tuple[Path, bool]]:
    """The nodes that `name` may come from, likeliest first, and whether each explains all of it."""

    def search(body: Graph, rest: str) -> Iterator[tuple[Path, bool]]:
        if rest in body:
            yield (body.operation(rest),), True
        cut = len(rest)
        while (cut := rest.rfind("/", 0, cut)) > 0:
            if rest[:cut] in body:
                op = body.operation(rest[:cut])
                for function in op.functions:
                    for path, is_whole in search(function.graph, rest[cut + 1 :]):
                        yield (op, *path), is_whole
                yield (op,), False

    return islice((found for body in bodies for found in search(body, name)), _MOST_CANDIDATES)
