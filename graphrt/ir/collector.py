"""Keeps Python's garbage collector from searching a large graph again and again."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator

_NEVER = 1 << 30
_usual = gc.get_threshold()[2]


@contextlib.contextmanager
def no_full_collections() -> Iterator[None]:
    """They would take a third of the time. Young garbage, such as folded values, still goes."""
    global _usual
    *young, old = gc.get_threshold()
    if old == _NEVER:  # an outer block, or another thread, will put it back
        yield
        return
    _usual = old
    gc.set_threshold(young[0], young[1], _NEVER)
    try:
        yield
    finally:
        _resume()


def _resume() -> None:
    """Whatever the program has set in the meantime stays."""
    *young, old = gc.get_threshold()
    if old == _NEVER:
        gc.set_threshold(young[0], young[1], _usual)


os.register_at_fork(after_in_child=_resume)  # the thread that would have is not there
