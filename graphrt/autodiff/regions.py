"""Finds the loops and conditionals that TF1's Switches, Merges and frames spell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from graphrt import limits
from graphrt.errors import Error, UnimplementedError
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.traits import ENTER, EXIT, LOOP_COND, MERGE, NEXT_ITERATION, SWITCH, TRIGGER
from graphrt.ir.walk import is_back_edge, predecessors

# The loops and branches around a value, outermost first: a frame's name, or a Choice and a side.
Nesting = tuple[tuple[Any, int], ...]
_IN_LOOP = -1


class Choice(NamedTuple):
    selector: Tensor
    sides: int


class Region:
    """One loop or conditional. Its `closers`, Exits or Merges, give its results."""

    def __init__(self, closer: Operation) -> None:
        self.name = closer.name
        self.closers = [closer]
        self.members: list[Operation] = []  # those directly inside, but for Identities and Consts
        self.before: dict[Operation, None] = {}  # the nodes outside that it needs


class Regions:
    """Of nodes in topological order. A Switch or an Enter that opens a region lies outside it."""

    def __init__(self, order: Sequence[Operation]) -> None:
        self._nesting: dict[Operation, Nesting] = {}
        self.of_closer: dict[Operation, Region] = {}
        self._owners: dict[tuple[int, Operation], Operation] = {}  # a closer, by depth and member
        closers = []
        for op in order:
            self._nesting[op] = self._place(op)
            closers += [op] if is_closer(op) else []
        for closer in closers:
            self._gather(closer)

    def depth(self, op: Operation) -> int:
        return len(self._nesting[op])

    def nesting_of(self, tensor: Tensor) -> Nesting:
        op = tensor.op
        if op.traits.dataflow == SWITCH and not is_loop_switch(op):
            return (
                *self._nesting[op],
                (Choice(_plain(op.inputs[1]), len(op.outputs)), tensor.index),
            )
        return self.after(op)

    def after(self, op: Operation) -> Nesting:
        """That of a control edge from the node."""
        if op.traits.dataflow == ENTER:
            return (*self._nesting[op], (op.attrs["frame_name"], _IN_LOOP))
        return self._nesting[op]

    def _place(self, op: Operation) -> Nesting:
        kind = op.traits.dataflow
        if kind:
            op.check_signature()
            _check_form(op)
        given = [self.nesting_of(t) for t in op.inputs if not is_back_edge(t.op, op)]
        waits = [self.after(earlier) for earlier in op.control_inputs]
        if kind == MERGE and is_closer(op):
            outer, (choice, _) = given[0][:-1], given[0][-1] if given[0] else ("", 0)
            sides = {(*outer, (choice, side)) for side in range(getattr(choice, "sides", 0))}
            if set(given) != sides or len(given) != len(sides):
                raise misfit(op, "it does not join the sides of one condition")
            given, waits = [outer], [nesting for nesting in waits if nesting not in sides]
        each = given + waits
        nesting = max(each, key=len, default=())
        if any(other != nesting[: len(other)] for other in each):
            raise misfit(op, "its inputs are of different loops or branches")
        if len(nesting) > limits.current().nesting:
            raise name_node(limits.exceeded("nesting", "it lies too deep"), op.name, op.type)
        if kind == MERGE and nesting != given[0]:
            raise misfit(op, "it waits for a node that may not run")
        is_of_loop = kind in (EXIT, NEXT_ITERATION, LOOP_COND) or is_loop_switch(op)
        if is_of_loop and (not nesting or nesting[-1][1] != _IN_LOOP):
            raise misfit(op, "it is not directly inside a loop")
        return nesting[:-1] if kind == EXIT else nesting

    def _gather(self, closer: Operation) -> None:
        """Closers that share a node share its region, or its effects would happen twice."""
        region = self.of_closer[closer] = Region(closer)
        depth, waiting, seen = self.depth(closer), predecessors(closer), set()
        while waiting:
            if (op := waiting.pop()) in seen:
                continue
            seen.add(op)
            if self.depth(op) <= depth:
                region.before[op] = None
            elif (owner := self._owners.get((depth, op))) is not None:
                region = self._joined(self.of_closer[owner], region)
            else:
                waiting += predecessors(op)
                if op.traits.family not in ("Identity", "Const"):
                    self._owners[depth, op] = closer
                    region.members += [op] if self.depth(op) == depth + 1 else []

    def _joined(self, kept: Region, other: Region) -> Region:
        if kept is not other:
            kept.closers += other.closers
            kept.members += other.members
            kept.before |= other.before
            self.of_closer |= dict.fromkeys(other.closers, kept)
        return kept


def is_closer(op: Operation) -> bool:
    if op.traits.dataflow == MERGE:
        return not any(is_back_edge(tensor.op, op) for tensor in op.inputs)
    return op.traits.dataflow == EXIT


def is_loop_switch(op: Operation) -> bool:
    return op.traits.dataflow == SWITCH and op.inputs[1].op.traits.dataflow == LOOP_COND


def _check_form(op: Operation) -> None:
    """That it is wired as TensorFlow's `cond` and `while_loop` do."""
    kind = op.traits.dataflow
    if kind == TRIGGER or (kind == MERGE and op.outputs[0].is_ref):
        raise misfit(op, "it has no counterpart among loops and branches")
    if kind == MERGE and not is_closer(op):
        entries = [t.op for t in op.inputs if t.op.traits.dataflow == ENTER]
        is_plain = len(op.inputs) == 2 and not op.outputs[1].uses and not op.control_inputs
        if not is_plain or not entries or entries[0].attrs["is_constant"]:
            raise misfit(op, "it is not a loop's plain variable")
    if kind == EXIT:
        switch = op.inputs[0].op
        is_plain = is_loop_switch(switch) and op.inputs[0].index == 0 and not op.control_inputs
        if not is_plain or not _is_loop_merge(switch.inputs[0].op) or switch.control_inputs:
            raise misfit(op, "it does not give a loop variable's last value")
    if is_loop_switch(op) and any(u.traits.dataflow != EXIT for u in op.outputs[0].consumers()):
        raise misfit(op, "it runs nodes after its loop's last iteration")
    is_once = kind == NEXT_ITERATION or (kind == ENTER and not op.attrs["is_constant"])
    if is_once and (op.control_outputs or not all(map(_is_loop_merge, op.outputs[0].consumers()))):
        raise misfit(op, "its value goes elsewhere than to a loop's Merge")


def _is_loop_merge(op: Operation) -> bool:
    return op.traits.dataflow == MERGE and not is_closer(op)


def _plain(predicate: Tensor) -> Tensor:
    while predicate.op.type == "Identity":
        predicate = predicate.op.inputs[0]
    return predicate


def misfit(op: Operation, cause: str) -> Error:
    error = UnimplementedError(
        f"{cause}, so no gradient can pass through this graph's TF1 control flow.",
        "build it with cond and while_loop, or put ops.StopGradient after it.",
    )
    return name_node(error, op.name, op.type)
