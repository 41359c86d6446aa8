"""The time by which this thread's planning must end, for a run that has a timeout."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from graphrt.errors import DeadlineExceededError

T = TypeVar("T")

_deadline = ContextVar("deadline", default=math.inf)


class _Expired(BaseException):
    """No `Exception`, so that nothing on its way out takes it for the fault of a node or a pass."""


@contextlib.contextmanager
def after(seconds: float) -> Iterator[None]:
    """End the block with a DeadlineExceededError at its first `check` after `seconds`.

    An earlier deadline stays, and ends the block that set it.
    """
    outer = _deadline.get()
    token = _deadline.set(min(outer, time.monotonic() + seconds))
    try:
        yield
    except _Expired:
        if time.monotonic() > outer:
            raise
        raise DeadlineExceededError(
            "the run did not finish within its timeout, which passed while it was being planned.",
            "allow the first run longer, or plan ahead with Session.make_callable.",
        ) from None
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    return _deadline.get() - time.monotonic()


def check() -> None:
    if time.monotonic() > _deadline.get():
        raise _Expired


def checking(items: Iterable[T]) -> Iterable[T]:
    """`items`, with a check before each. Without a deadline it costs nothing."""
    return items if _deadline.get() == math.inf else _each_checked(items)


def _each_checked(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        check()
        yield item
