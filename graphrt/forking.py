"""Keeps graphrt working in the child of a fork, whatever the parent's other threads were doing.

The child has only the thread that forked, so it would wait for ever for what the others held.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

# How long a fork waits for another thread's work. That may itself be waiting for the fork.
PATIENCE_SECONDS = 5.0


class Guarded(Protocol):
    """State with a native lock. Whoever takes several takes them in the order of their ids."""

    def __enter__(self) -> None: ...
    def __exit__(self, *_: object) -> None: ...
    def renew_lock(self) -> None: ...


_locks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_guarded: weakref.WeakValueDictionary[int, Guarded] = weakref.WeakValueDictionary()
_forking = threading.local()


def lock() -> threading.RLock:
    """A lock that a child finds free. What it guards must be usable between any two statements."""
    made = threading.RLock()
    _locks[id(made)] = made
    return made


def keep_whole(state: Guarded) -> None:
    """Have forks wait for the update of `state` that is under way, so that no child gets half."""
    _guarded[id(state)] = state


class cached_property(functools.cached_property[T]):
    """Before Python 3.12, the standard one holds a lock for its whole class while it computes."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self.lock = lock()


def _living(registry: weakref.WeakValueDictionary[int, T]) -> list[T]:
    return [item for reference in registry.valuerefs() if (item := reference()) is not None]


def _is_importing(frame: FrameType | None) -> bool:
    """Whether graphrt has started an import on this stack, as it does when it first needs one."""
    is_under_import = False
    while frame is not None:
        if is_under_import and str(frame.f_globals.get("__name__")).split(".")[0] == "graphrt":
            return True
        is_under_import |= frame.f_code.co_name == "_find_and_load"
        frame = frame.f_back
    return False


def _await_imports() -> None:
    """A module that is half imported at a fork stays locked in the child."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        stacks = sys._current_frames()
        del stacks[threading.get_ident()]
        if not any(map(_is_importing, stacks.values())):
            return
        time.sleep(0.002)


def _before_fork() -> None:
    _forking.held = held = []
    for state in sorted(_living(_guarded), key=id):
        state.__enter__()
        held.append(state)
    _await_imports()


def _in_parent() -> None:
    for state in vars(_forking).pop("held", ()):
        state.__exit__()


def _in_child() -> None:
    vars(_forking).clear()
    for state in _living(_guarded):
        state.renew_lock()
    for held in _living(_locks):
        if held.acquire(blocking=False):
            held.release()
        else:
            held._at_fork_reinit()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
