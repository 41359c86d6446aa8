"""Knows on which task each of a Session's variables and tables lies, and which have been lost."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Set

from graphrt.distributed.membership import Membership
from graphrt.distributed.peers import Deadline, Held, results_of
from graphrt.distributed.state import Key, Packed, StateKeys, names_of
from graphrt.distributed.worker import Folders
from graphrt.errors import Error, FailedPreconditionError
from graphrt.fs.files import listing
from graphrt.runtime.refusals import closed_session


class TaskState:
    """The Session's variables and tables on one task."""

    def __init__(self, held: Held) -> None:
        self.held = held
        self.used: set[Key] = set()
        self.lost: set[Key] = set()


class Ledger:
    def __init__(self, cluster: Membership, folders: Folders) -> None:
        self._cluster, self._folders = cluster, folders
        self._states: dict[str, TaskState] = {}
        # Restored state that only functions name. It goes to the task of the first run to use it.
        self._unplaced: dict[Key, Packed] = {}
        self._lock, self._placing = threading.Lock(), threading.Lock()
        self._is_closed = False

    def on(self, task: str) -> TaskState:
        peer = self._cluster._peer(task)
        with self._lock:
            if self._is_closed:
                raise closed_session()
            old = self._states.get(task)
            if old is None or old.held.peer is not peer:
                self._states[task] = TaskState(Held(peer))
                self._states[task].lost = old.used | old.lost if old else set()
            return self._states[task]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._states.clear()
            self._unplaced.clear()

    def check(self, task: str, state: TaskState, keys: StateKeys) -> None:
        """Refuse a part that needs what is lost, or would start afresh what another task has."""
        if state.lost & keys.needed:
            raise _lost(task, state.lost)
        if new := keys.needed - state.used:
            for other, theirs in self._states.copy().items():
                if elsewhere := new & (theirs.used | theirs.lost):
                    raise FailedPreconditionError(
                        f"this run uses {listing(names_of(elsewhere))} on {task}, "
                        f"but earlier ones did so on {other}.",
                        "place each variable and table, and the functions that make them, on one "
                        "task. To move them, save and restore the Session.",
                    )

    def place(self, state: TaskState, keys: StateKeys) -> None:
        """Before a part runs."""
        if self._unplaced:
            with self._placing:
                if due := {key: self._unplaced[key] for key in keys.used & self._unplaced.keys()}:
                    staged = Held(peer := state.held.peer)
                    peer.call("stage", staged.key, state.held.key, self._folders, due)
                    peer.call("commit", staged.key)
                    state.used |= due.keys()
                    for key in due:
                        self._unplaced.pop(key, None)
        state.used |= keys.used

    def gather(self, whole: Set[Key], needs_all: bool) -> dict[Key, Packed]:
        """The state of all tasks. Each piece in `whole` must be unharmed, and have one value."""
        with self._placing:
            found, states, futures = dict(self._unplaced), self._states.copy(), {}
        for task, state in states.items():
            is_gone = state.held.peer.is_lost
            if lost := (state.lost | state.used if is_gone else state.lost) & whole:
                raise _lost(task, lost)
            if not is_gone:
                left_out = set() if needs_all else state.used - whole
                futures[task] = state.held.peer.start("pack", state.held.key, left_out)
        sources: dict[Key, str] = {}
        for task, packed in results_of(futures, Deadline()).items():
            for key, each in packed.items():
                if key in whole and key not in states[task].used:
                    continue  # a restore has moved it
                if key in whole and sources.setdefault(key, task) != task:
                    raise FailedPreconditionError(
                        f"{sources[key]} and {task} each have their own {names_of([key])[0]!r}, "
                        "but a checkpoint or a frozen graph can hold only one.",
                        "give them different shared names, or place them on one task.",
                    )
                found[key] = each
        return found

    def stage(
        self, packed: Mapping[Key, Packed], homes: Mapping[Key, Collection[str]]
    ) -> dict[str, Held]:
        """Send new values to their tasks, which check them and keep them aside."""
        deadline, staged, futures = Deadline(self._cluster.timeout), {}, {}
        for task in {task for key in packed for task in homes.get(key, ())}:
            self._cluster._peer(task, deadline)
            held = self.on(task).held
            share = {key: each for key, each in packed.items() if task in homes.get(key, ())}
            staged[task] = Held(held.peer)
            futures[task] = held.peer.start(
                "stage", staged[task].key, held.key, self._folders, share
            )
        results_of(futures, Deadline())
        return staged

    def commit(
        self,
        packed: Mapping[Key, Packed],
        homes: Mapping[Key, Collection[str]],
        staged: Mapping[str, Held],
    ) -> None:
        """Between runs. If it is cut short, all of the values count as lost, so none is mixed."""
        shares = {task: {key for key in packed if task in homes.get(key, ())} for task in staged}
        states = {task: self.on(task) for task in staged}
        for task, state in states.items():
            state.lost |= shares[task]
        futures = {task: held.peer.start("commit", held.key) for task, held in staged.items()}
        results_of(futures, Deadline())
        for key, each in packed.items():
            if homes.get(key):
                self._unplaced.pop(key, None)
            else:
                self._unplaced[key] = each
        for task, state in self._states.copy().items():
            state.used = state.used - packed.keys() | shares.get(task, set())
            state.lost = state.lost - packed.keys()


def _lost(task: str, keys: Collection[Key]) -> Error:
    return FailedPreconditionError(
        f"{task} has been restarted or replaced, or a restore was cut short, so it has lost the "
        f"values of {listing(names_of(keys))}.",
        "restore a checkpoint, or run their initializers to start afresh.",
    )
