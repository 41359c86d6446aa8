"""Finds the stretches of a plan that fall into independent branches, and would gain from it."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence

from graphrt.records import NamedTuple

LEADER = -1  # as a branch: for what the leader runs alone, such as the sum of the branches' results

_FORK_CYCLES = 8000  # to hand out branches, and fetch their results from other cores
_CYCLES_A_BYTE = 0.5  # that enters or leaves a branch
_LEAST_GAIN = 0.15  # of a stretch's time, since the cycles are estimates
_HEAVY_CYCLES, _LIGHT_CYCLES = 1000, 200
_MOST_GROUPS = 256  # whose results are held at once
_SCANS = 8  # of each unit, on average, after which the search gives up


class Unit(NamedTuple):
    """A step, or a whole loop or conditional."""

    alone: int  # its cycles on one thread
    shared: int  # and with the team
    size: int  # in bytes, of results that lie in one core's cache
    needs: Sequence[int]  # the earlier units that it must follow


class Stretch(NamedTuple):
    start: int
    branches: list[int]  # of each unit from there on. None of them needs a unit of another.
    cycles: int


def find_stretches(units: Sequence[Unit], threads: int) -> Iterator[Stretch]:
    """From the last to the first, so that one which holds others is preferred."""
    users: list[list[int]] = [[] for _ in units]
    for position, unit in enumerate(units):
        for needed in unit.needs:
            users[needed].append(position)
    # Each unit's cycles count towards its first reader. One with two heavy sources may be a join.
    weights = [unit.alone for unit in units]
    sources: dict[int, list[int]] = {}
    for position in range(len(units)):
        readers = (user for user in users[position] if users[user] or units[user].alone)
        user = next(readers, len(units))
        if weights[position] >= _HEAVY_CYCLES:
            sources.setdefault(user, []).append(position)
        if user < len(units):
            weights[user] += weights[position]
    if sources:
        sources[len(units)] = [0, 0]
    budget, limit = _SCANS * len(units) + 1000, len(units)
    for join in sorted(sources, reverse=True):
        first_source = sources[join][0]
        stop = join if len(sources[join]) > 1 else 0
        while first_source < stop <= limit and budget > 0:  # a wide join takes several stretches
            scan = _Scan(units, users, stop, threads)
            start = scan.best_start(weights, first_source)
            budget -= len(scan.group_of)
            if start == stop or not (stretch := scan.divide(start)):
                break
            yield stretch
            limit = stop = start


class _Groups:
    """Disjoint sets of units, with the cycles of each."""

    def __init__(self) -> None:
        self.group_of: dict[int, int] = {}
        self.cycles: dict[int, int] = {}

    def find(self, unit: int) -> int:
        group_of = self.group_of
        while (parent := group_of[unit]) != unit:
            group_of[unit], unit = group_of[parent], parent
        return unit

    def add(self, unit: int, cycles: int, groups: set[int]) -> int:
        """Make one group of `unit` and `groups`. Gives its cycles."""
        root = max(groups, key=self.cycles.__getitem__, default=unit)
        self.group_of[unit] = root
        for group in groups:
            cycles += self.cycles.pop(group)
            self.group_of[group] = root
        self.cycles[root] = cycles
        return cycles


class _Scan(_Groups):
    """Goes back from a join, until the branches turn out to have a common source."""

    def __init__(
        self, units: Sequence[Unit], users: list[list[int]], stop: int, threads: int
    ) -> None:
        super().__init__()
        self.units, self.users, self.stop, self.threads = units, users, stop, threads
        self.left_over: set[int] = set()  # light units and joins, which no branch needs

    def best_start(self, weights: list[int], first_source: int) -> int:
        start, best, total, shared, largest = self.stop, 0, 0, 0, 0
        for position in reversed(range(self.stop)):
            unit = self.units[position]
            users = (u for u in self.users[position] if u < self.stop and u not in self.left_over)
            groups = set(map(self.find, users))
            is_join = len(unit.needs) > 1 and 8 * unit.alone < weights[position]
            if not groups and (is_join or unit.alone < _LIGHT_CYCLES):
                self.left_over.add(position)
                self.group_of[position] = position
                continue
            aside = total - largest
            largest = max(largest, self.add(position, unit.alone, groups))
            total, shared = total + unit.alone, shared + unit.shared
            if (gain := shared - max(largest, total // self.threads)) > best:
                start, best = position, gain
            has_met = total - largest < min(aside, _HEAVY_CYCLES) and position <= first_source
            if has_met or len(self.cycles) > _MOST_GROUPS:
                break
        return start if best > _FORK_CYCLES else self.stop

    def divide(self, start: int) -> Stretch | None:
        """None if it would not gain. What is left over goes to the one group that it needs."""
        units, stretch = self.units, range(start, self.stop)
        groups, leaders, crossing = _Groups(), set[int](), set[int]()
        for position in stretch:
            needs = [needed for needed in units[position].needs if needed >= start]
            found = {groups.find(needed) for needed in needs if needed not in leaders}
            if position in self.left_over and (len(found) != 1 or not leaders.isdisjoint(needs)):
                leaders.add(position)
            else:
                groups.add(position, units[position].alone, found)
        members = groups.group_of
        for position in members:
            crossing.update(needed for needed in units[position].needs if needed < start)
            readers = {user for user in self.users[position] if units[user].alone}
            if not readers or not readers <= members.keys():
                crossing.add(position)
        shared, total = sum(units[p].shared for p in members), sum(groups.cycles.values())
        cost = _FORK_CYCLES + _CYCLES_A_BYTE * sum(units[p].size for p in crossing)
        longest = max(_deal(groups.cycles, self.threads)[1])
        if len(groups.cycles) < 2 or shared - longest - cost <= _LEAST_GAIN * shared:
            return None
        # More branches than threads make up for wrong estimates.
        heavy = sum(cycles >= _HEAVY_CYCLES for cycles in groups.cycles.values())
        count = min(heavy, total // _FORK_CYCLES, 2 * self.threads)
        branch_of, _ = _deal(groups.cycles, max(count, 2))
        branches = [LEADER if p in leaders else branch_of[groups.find(p)] for p in stretch]
        return Stretch(start, branches, total)


def _deal(cycles: dict[int, int], count: int) -> tuple[dict[int, int], list[int]]:
    """The heaviest group goes to the least loaded of `count`. Gives each one's place, and loads."""
    loads = [(0, place) for place in range(min(count, len(cycles)))]
    places = {}
    for group in sorted(cycles, key=cycles.__getitem__, reverse=True):
        load, places[group] = loads[0]
        heapq.heapreplace(loads, (load + cycles[group] + 1, places[group]))
    return places, [load for load, _ in loads]
