"""Finds the paths that match a pattern."""

from __future__ import annotations

import contextlib
import fnmatch
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from graphrt.errors import FailedPreconditionError, NotFoundError, PermissionDeniedError
from graphrt.fs import files
from graphrt.fs.access import find
from graphrt.fs.files import Location, PathLike


def glob(pattern: PathLike) -> list[str]:
    """The matching paths, sorted. `*`, `?` and `[a-z]` or `[^a-z]` match within one name."""
    return matching(pattern, lambda path: path)


def matching(pattern: PathLike, checked: Callable[[Location], Location]) -> list[str]:
    """`glob`, which looks only at what `checked` gives for a path.

    It may refuse one. That is an error for the part before the first wildcard, and else no match.
    """
    path = files.as_path(pattern)
    fixed = next((i for i, part in enumerate(path.parts) if _is_pattern(part)), len(path.parts))
    top = (
        Path(*path.parts[:fixed])
        if isinstance(path, Path)
        else path.root / "/".join(path.parts[:fixed])
    )
    found = [top] if find(checked(top)) else []
    for part in path.parts[fixed:]:
        found = [match for folder in found for match in _matches(folder, part, checked)]
    return sorted(map(str, found))


def _is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[\\")


def _matches(
    folder: Location, pattern: str, checked: Callable[[Location], Location]
) -> Iterator[Location]:
    skipping = contextlib.suppress(FailedPreconditionError, NotFoundError, PermissionDeniedError)
    names, is_listed = [pattern], _is_pattern(pattern)
    if is_listed:
        names, wanted = [], _as_fnmatch(pattern)
        with skipping:
            names = [n for n in files.names_in(checked(folder)) if fnmatch.fnmatchcase(n, wanted)]
    for name in names:
        with skipping:
            path = checked(folder / name)
            if is_listed or find(path):
                yield folder / name


def _as_fnmatch(pattern: str) -> str:
    """TensorFlow escapes with a backslash and negates with ^, and fnmatch does neither."""

    def respell(match: re.Match[str]) -> str:
        escaped = match[1]
        return "[!" if escaped is None else f"[{escaped}]" if escaped in "*?[" else escaped

    return re.sub(r"\\(.)|\[\^", respell, pattern)
