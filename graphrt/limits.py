"""How large a tensor or graph may be, so that a small file cannot ask for a whole machine."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from graphrt.errors import InvalidArgumentError, ResourceExhaustedError

__all__ = ["Limits", "configure", "current"]


class Limits(NamedTuple):
    """The bytes in one tensor, the nodes in one graph, and the depth of anything that nests."""

    tensor_bytes: int = 16 << 30
    nodes: int = 5_000_000
    nesting: int = 100


# Sizes must leave room to add in an int64, and protobuf's parser recurses on the C stack.
_CEILINGS = Limits(tensor_bytes=1 << 60, nodes=(1 << 31) - 1, nesting=1000)
_followers: list[Callable[[Limits], None]] = []


def current() -> Limits:
    """The limits in force."""
    return _current


def configure(
    *, tensor_bytes: int | None = None, nodes: int | None = None, nesting: int | None = None
) -> Limits:
    """Change the limits that are given, for the whole process, and return the earlier ones."""
    global _current
    given = {"tensor_bytes": tensor_bytes, "nodes": nodes, "nesting": nesting}
    changes = {name: _checked(name, v, name) for name, v in given.items() if v is not None}
    earlier, _current = _current, _current._replace(**changes)
    for follower in _followers:
        follower(_current)
    return earlier


def follow(follower: Callable[[Limits], None]) -> None:
    """Call `follower` now and at each change, for native code that keeps its own copy."""
    _followers.append(follower)
    follower(_current)


def exceeded(name: str, what: str) -> ResourceExhaustedError:
    """The error for a limit that was passed. `what` says by what, as a clause."""
    return ResourceExhaustedError(
        f"{what}, which is past the {name} limit of {getattr(_current, name):,}.",
        f"if that is meant, raise the limit with graphrt.limits.configure({name}=...) "
        f"or {_variable(name)}.",
    )


def check_tensor(shape: Sequence[int], itemsize: int) -> None:
    """Refuse a tensor that is about to be made, if it is too large. An object takes 8 bytes."""
    size = math.prod(map(int, shape)) * (itemsize or 8)
    if size > _current.tensor_bytes:
        sizes = ",".join(map(str, shape))
        raise exceeded("tensor_bytes", f"a tensor of shape [{sizes}] would take {size:,} bytes")


def _variable(name: str) -> str:
    return f"GRAPHRT_MAX_{name.upper()}"


def _checked(name: str, value: object, source: str) -> int:
    ceiling = getattr(_CEILINGS, name)
    try:
        number = 0 if isinstance(value, bool) else operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = 0
    if not 1 <= number <= ceiling:
        raise InvalidArgumentError(
            f"{source} is {value!r}.", f"use a whole number from 1 to {ceiling:,}."
        )
    return number


def _from_environment() -> Limits:
    found = {}
    for name in Limits._fields:
        if text := os.environ.get(_variable(name), "").strip():
            is_number = text.isdecimal() and len(text) < 30
            found[name] = _checked(name, int(text) if is_number else text, _variable(name))
    return Limits(**found)


_current = _from_environment()
