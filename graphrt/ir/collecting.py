"""Spares graphs that are being built from Python's garbage collector."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_ALLOCATIONS = 50_000  # between collections, where Python's own figure is 700 or 2,000


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Nodes that will all stay would otherwise be walked again and again."""
    before = gc.get_threshold()
    raised = (_ALLOCATIONS, *before[1:])
    is_raised = 0 < before[0] < _ALLOCATIONS
    if is_raised:
        gc.set_threshold(*raised)
    try:
        yield
    finally:
        if is_raised and gc.get_threshold() == raised:
            gc.set_threshold(*before)
