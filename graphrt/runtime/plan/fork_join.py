"""Rewrites a program's steps so that their independent branches can run side by side.

It waits until the program has run for a while, when its kernels' work is known. Steps keep their
order. A fork is marked by Stops, whose fields `_fork_join.pxi` reads:

    out=1, a=branches, b=fuel, c=first part
    a=its first part                            for each branch
    a=slot                                      for each that may hold a buffer of another arena
    a=branch, b=its next part, c=next part      before each run of one branch's steps
    all 0                                       the end

`a` of a kernel's step has a bit for each input that it may take over while in a branch, and `b`
of an action's is set if it is for the leader.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from graphrt._kernels import CODES, PARALLEL_CYCLES
from graphrt.ir.traits import TABLE, VARIABLE
from graphrt.records import NamedTuple
from graphrt.runtime.plan.branches import LEADER, Unit, find_stretches
from graphrt.runtime.plan.code import Code, Instruction, Slot

Fields = tuple[int, ...]  # of a `grt_step`: code, out, a, b, c and node
# Cycles, phases, most tasks and bytes written; () if it was never bound; None if not for a branch.
Measure = tuple[int, ...] | None

_STOP, _KERNEL, _ACTION, _REFERENCE, _MOVE, _SHARE, _RELEASE = (
    CODES[name] for name in ("Stop", "Kernel", "Action", "Reference", "Move", "Share", "Release")
)
_STEP_CYCLES = 100
_LEAST_COST = 1, 1, 0
_SHARING_CYCLES = 4000  # for each phase of a kernel that the team shares
_ITERATIONS = 32  # of a loop, as a guess


class _Step(NamedTuple):
    fields: Fields
    position: int  # in the plan. A Move is two steps here: only its Release waits for readers.
    reads: Sequence[Slot]
    writes: Sequence[Slot]
    cost: tuple[int, int, int] | None = (0, 0, 0)  # as in a Unit; None if it is not for a branch
    target: int | None = None


class _Fork(NamedTuple):
    start: int
    branches: list[int]  # of each step from there on
    cycles: int


def with_forks(
    code: Code, plain: list[Fields], nodes: list[Any], measures: list[Measure], threads: int
) -> list[Fields] | None:
    """None if no fork would gain. `measures` has an item for each of linking's `nodes`."""
    steps = list(_described(code, plain, nodes, measures, threads))
    forks = {fork.start: fork for fork in _find_forks(steps, threads)}
    return _Writer(steps, nodes, code).write(forks) if forks else None


def _described(
    code: Code, plain: list[Fields], nodes: list[Any], measures: list[Measure], threads: int
) -> Iterator[_Step]:
    for position, (instruction, fields) in enumerate(zip(code.instructions, plain, strict=True)):
        opcode, out, slot, _, _, number = fields
        if opcode == _MOVE:
            yield _Step((_SHARE, *fields[1:]), position, (slot,), (out,))
        if opcode in (_MOVE, _RELEASE):
            yield _Step((_RELEASE, 0, slot, 0, 0, 0), position, (), (slot,))
            continue
        reads, writes = instruction.inputs, instruction.outputs
        cost = None if opcode in (_STOP, _REFERENCE) else _LEAST_COST
        if opcode in (_KERNEL, _ACTION):
            reads, measure = nodes[number].inputs, measures[number]
            if measure is None or not _may_run_early(instruction):
                cost = None
            elif measure:
                cost = _cost(measure, threads)
        if opcode == _ACTION:
            writes = (*writes, *instruction.dying)
            if instruction.op and instruction.op.traits.reads == VARIABLE:
                fields = opcode, 0, 0, 1, 0, number  # the leader may hold the variable's lock
                cost = _LEAST_COST
        yield _Step(fields, position, reads, writes, cost, instruction.target)


def _may_run_early(instruction: Instruction) -> bool:
    if instruction.opcode != "Compute" or (op := instruction.op) is None:
        return instruction.opcode != "ReadRef"
    return op.is_pure or op.traits.reads == TABLE or op.traits.debugging == "check"


def _cost(measure: tuple[int, ...], threads: int) -> tuple[int, int, int]:
    work, phases, tasks, size = measure
    if work < PARALLEL_CYCLES or tasks < 2:
        return _STEP_CYCLES + work, _STEP_CYCLES + work, size
    return _STEP_CYCLES + work, work // min(tasks, threads) + phases * _SHARING_CYCLES, 0


def _suits_branch(unit: list[_Step]) -> bool:
    """A loop that reads variables does if it has not run, as behind a folded copy of itself."""
    if any(step.fields[0] == _ACTION and step.fields[3] for step in unit):
        return len(unit) > 1 and all(step.cost and step.cost <= _LEAST_COST for step in unit)
    return all(step.cost for step in unit)


def _blocks(steps: list[_Step]) -> Iterator[list[int]]:
    """Lists of places between steps, outermost first. No jump enters or leaves between two of one.

    Those are the places that the same jumps pass over, which a hash of the jumps tells.
    """
    starts = {step.position: index for index, step in reversed(list(enumerate(steps)))}
    changes = [0] * (len(steps) + 1)
    for index, step in enumerate(steps):
        if step.target is not None:
            target = starts[step.target]
            mark = hash((index, target))
            first, last = (index, target - 1) if target > index else (target, index)
            changes[first + 1] ^= mark
            changes[last + 1] ^= mark
    blocks: dict[int, list[int]] = {}
    for place, jumps in enumerate(itertools.accumulate(changes, int.__xor__)):
        blocks.setdefault(jumps, []).append(place)
    return iter(blocks.values())


def _find_forks(steps: list[_Step], threads: int) -> Iterator[_Fork]:
    is_taken = bytearray(len(steps) + 1)
    for places in _blocks(steps):
        if is_taken[places[0]]:
            continue
        spans = ((start, steps[start:stop]) for start, stop in itertools.pairwise(places))
        for suits, found in itertools.groupby(spans, lambda span: _suits_branch(span[1])):
            row = list(found) if suits else []
            for stretch in find_stretches(_units([unit for _, unit in row]), threads):
                pairs = enumerate(stretch.branches, stretch.start)
                branches = [branch for unit, branch in pairs for _ in row[unit][1]]
                start = row[stretch.start][0]
                is_taken[start : start + len(branches)] = [True] * len(branches)
                yield _Fork(start, branches, stretch.cycles)


def _units(row: list[list[_Step]]) -> list[Unit]:
    writer: dict[Slot, int] = {}
    readers: dict[Slot, list[int]] = {}
    units = []
    for number, steps in enumerate(row):
        needs: set[int | None] = set()
        alone = shared = size = 0
        iterations = 1
        for _, position, reads, writes, cost, target in steps:
            for slot in reads:
                needs.add(writer.get(slot))
                readers.setdefault(slot, []).append(number)
            for slot in writes:
                needs.update(readers.pop(slot, ()) or [writer.get(slot)])
                writer[slot] = number
            assert cost is not None
            alone, shared, size = alone + cost[0], shared + cost[1], cost[2]
            if target is not None and target <= position:
                iterations = _ITERATIONS
        earlier = [need for need in needs if need is not None and need != number]
        units.append(Unit(alone * iterations, shared * iterations, size, earlier))
    return units


class _Writer:
    def __init__(self, steps: list[_Step], nodes: list[Any], code: Code) -> None:
        self.steps, self.nodes, self.scalars = steps, nodes, code.scalars
        self.rows: list[list[int]] = []
        # By position in the plan: the row of the step, and the one that follows it.
        self.starts: dict[int, int] = {}
        self.ends: dict[int, int] = {}
        self.writers: dict[Slot, int] = {}  # how many steps fill each slot
        for step in steps:
            for slot in () if step.fields[0] == _RELEASE else step.writes:
                self.writers[slot] = self.writers.get(slot, 0) + 1

    def write(self, forks: dict[int, _Fork]) -> list[Fields]:
        index = 0
        while index < len(self.steps):
            if fork := forks.get(index):
                self._add_fork(fork)
            else:
                self._add(self.steps[index])
            index += len(fork.branches) if fork else 1
        for step in self.steps:
            if (target := step.target) is not None:
                row = self.ends[target - 1] if target > step.position else self.starts[target]
                self.rows[self.starts[step.position]][4] = row
        return list(map(tuple, self.rows))

    def _add(self, step: _Step) -> None:
        if self.ends.get(step.position) == len(self.rows):
            self.rows[-1][0] = _MOVE
            return
        self.starts.setdefault(step.position, len(self.rows))
        self.rows.append(list(step.fields))
        self.ends[step.position] = len(self.rows)

    def _mark(self, a: int = 0) -> list[int]:
        self.rows.append([_STOP, 0, a, 0, 0, 0])
        return self.rows[-1]

    def _add_fork(self, fork: _Fork) -> None:
        stop = fork.start + len(fork.branches)
        pairs = list(zip(self.steps[fork.start : stop], fork.branches, strict=True))
        readers: dict[Slot, set[int]] = {}
        for step, branch in pairs:
            for slot in step.reads:
                readers.setdefault(slot, set()).add(branch)
        previous = self._mark(max(fork.branches) + 1)
        previous[1], previous[3] = 1, min(fork.cycles >> 8, 1 << 30)
        links = [(self._mark(), 2) for _ in range(previous[2])]
        for slot in self._loans([step for step, branch in pairs if branch != LEADER]):
            self._mark(slot)
        for branch, part in itertools.groupby(pairs, lambda pair: pair[1]):
            place = previous[4] = len(self.rows)
            previous = self._mark(branch)
            if branch != LEADER:
                row, field = links[branch]
                row[field], links[branch] = place, (previous, 3)
            for step, _ in part:
                self._add(step)
                if step.fields[0] == _KERNEL:
                    own = (1 << i for i, s in enumerate(step.reads[:31]) if len(readers[s]) == 1)
                    self.rows[-1][2] = self.nodes[step.fields[5]].dying & sum(own)
        previous[4] = len(self.rows)
        self._mark()

    def _loans(self, steps: list[_Step]) -> list[Slot]:
        """All the slots that they use, but those which one of them fills and another empties."""
        is_filled: dict[Slot, bool] = {}  # before it is read
        emptied = set[Slot]()
        for step in steps:
            for slot in step.reads:
                is_filled.setdefault(slot, False)
            for slot in step.writes:
                is_filled.setdefault(slot, step.fields[0] != _RELEASE)
                if step.fields[0] == _RELEASE:
                    emptied.add(slot)
        return [
            slot
            for slot, filled in is_filled.items()
            if slot not in self.scalars and self.writers.get(slot, 0) > (filled and slot in emptied)
        ]
