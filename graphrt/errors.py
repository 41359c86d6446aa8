"""One exception class for each of TensorFlow's status codes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
]

# difflib is slow, and a damaged file may have a million names, or one of a million letters.
_LONGEST_SUGGESTED = 300
_MOST_LETTERS_COMPARED = 20_000


class Error(Exception):
    """A failure with a cause, lines of detail, a way to fix it, and the node at fault if any."""

    error_code: ClassVar[int] = 2

    def __init__(self, cause: str, fix: str | None = None, details: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.details = list(details)
        self.node: str | None = None
        self.op_type: str | None = None

    @property
    def message(self) -> str:
        where = f"node {self.node!r} ({printable(self.op_type or '')}): " if self.node else ""
        lines = [where + self.cause, *(f"  {line}" for line in self.details)]
        if self.fix:
            lines.append(f"To fix: {self.fix}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.message


class CancelledError(Error):
    """The work was cancelled."""

    error_code = 1


class UnknownError(Error):
    """A failure that no other code describes."""

    error_code = 2


class InvalidArgumentError(Error):
    """An input, attribute, feed or file has a wrong type, shape or value."""

    error_code = 3


class DeadlineExceededError(Error):
    """A run took longer than its timeout."""

    error_code = 4


class NotFoundError(Error):
    """A node, op type, file, tag or signature does not exist."""

    error_code = 5


class AlreadyExistsError(Error):
    """Something of that name exists already."""

    error_code = 6


class PermissionDeniedError(Error):
    """A file may not be read or written."""

    error_code = 7


class ResourceExhaustedError(Error):
    """Memory or disk ran out, or a limit was passed."""

    error_code = 8


class FailedPreconditionError(Error):
    """The state is wrong for the call, as with a variable that has no value yet."""

    error_code = 9


class AbortedError(Error):
    """The work was abandoned because of something concurrent."""

    error_code = 10


class OutOfRangeError(Error):
    """A read went past the end."""

    error_code = 11


class UnimplementedError(Error):
    """The graph needs an op, attribute or dtype that graphrt lacks."""

    error_code = 12


class InternalError(Error):
    """A fault in graphrt itself, or in an optimizer pass."""

    error_code = 13


class UnavailableError(Error):
    """A device or service cannot be reached."""

    error_code = 14


class DataLossError(Error):
    """A file is truncated or corrupt."""

    error_code = 15


class UnauthenticatedError(Error):
    """Credentials are missing or wrong."""

    error_code = 16


def printable(text: str) -> str:
    """`text` with control characters escaped, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _neighbours(name: str, names: list[str], count: int) -> list[str]:
    names = sorted([*names, name])
    at = names.index(name)
    return names[max(at - count // 2, 0) : at] + names[at + 1 : at + 1 + count // 2]


def suggest(name: str, known: Iterable[str], otherwise: str) -> str:
    """A fix that offers the known name nearest to a misspelt one."""
    import difflib

    name = name.lower()
    if len(name) > _LONGEST_SUGGESTED:
        return otherwise
    by_folded_case = {candidate.lower(): candidate for candidate in known}
    candidates = [text for text in by_folded_case if len(text) <= _LONGEST_SUGGESTED]
    most = _MOST_LETTERS_COMPARED // (len(name) + 1)
    if len(candidates) > most:  # keep those that begin, or end, most like the name
        candidates = _neighbours(name, candidates, most // 2) + [
            text[::-1] for text in _neighbours(name[::-1], [c[::-1] for c in candidates], most // 2)
        ]
    nearest = difflib.get_close_matches(name, candidates, n=1, cutoff=0.5)
    return f"did you mean {by_folded_case[nearest[0]]!r}?" if nearest else otherwise
