"""The time by which this thread's planning must end, for a run that has a timeout."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar

from graphrt.errors import DeadlineExceededError

_deadline = ContextVar("deadline", default=math.inf)


@contextlib.contextmanager
def after(seconds: float) -> Iterator[None]:
    """Have `check` raise in this block once `seconds` have passed. An earlier deadline stays."""
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    return _deadline.get() - time.monotonic()


def check() -> None:
    if time.monotonic() > _deadline.get():
        raise DeadlineExceededError(
            "the run did not finish within its timeout, which passed while it was being planned.",
            "allow the first run longer, or plan ahead with Session.make_callable.",
        )
