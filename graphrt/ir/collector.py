"""Keeps Python's garbage collector from searching a large graph again and again."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_NEVER = 1 << 30


@contextlib.contextmanager
def no_full_collections() -> Iterator[None]:
    """They would take a third of the time. Young garbage, such as folded values, still goes."""
    thresholds = gc.get_threshold()
    if thresholds[2] == _NEVER:  # an outer block, or another thread, will put them back
        yield
        return
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
