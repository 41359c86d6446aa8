"""Lets planning assume what is dear to check now but free later, and start again if it is false."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec

from graphrt.ir import deadline

P = ParamSpec("P")
Check = Callable[[], bool]

_postponed: ContextVar[list[Check] | None] = ContextVar("postponed", default=None)


def assume(check: Check) -> bool:
    """`check()`; but in the first attempt of a `speculating` function, True until that ends."""
    postponed = _postponed.get()
    if postponed is None:
        return check()
    postponed.append(check)
    return True


def speculating(attempt: Callable[P, None]) -> Callable[P, None]:
    """`attempt`, which runs once more, assuming nothing, if what it assumed does not hold."""

    @functools.wraps(attempt)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        checks: list[Check] = []
        token = _postponed.set(checks)
        try:
            attempt(*args, **kwargs)
            _postponed.set(None)
            if not all(check() for check in deadline.checking(checks)):
                attempt(*args, **kwargs)
        finally:
            _postponed.reset(token)

    return run
