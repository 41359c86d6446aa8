"""Finds the paths that match a pattern."""

from __future__ import annotations

import contextlib
import fnmatch
import re
from pathlib import Path

from graphrt.errors import FailedPreconditionError, NotFoundError, PermissionDeniedError
from graphrt.fs import files
from graphrt.fs.access import find
from graphrt.fs.files import Location, PathLike


def glob(pattern: PathLike) -> list[str]:
    """The matching paths, sorted. `*`, `?` and `[a-z]` or `[^a-z]` match within one name."""
    path = files.as_path(pattern)
    fixed = next((i for i, part in enumerate(path.parts) if _is_pattern(part)), len(path.parts))
    top = (
        Path(*path.parts[:fixed])
        if isinstance(path, Path)
        else path.root / "/".join(path.parts[:fixed])
    )
    found = [top] if find(top) else []
    for part in path.parts[fixed:]:
        found = [match for folder in found for match in _matches(folder, part)]
    return sorted(map(str, found))


def _is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[\\")


def _matches(folder: Location, pattern: str) -> list[Location]:
    with contextlib.suppress(FailedPreconditionError, NotFoundError, PermissionDeniedError):
        if not _is_pattern(pattern):
            return [folder / pattern] if find(folder / pattern) else []
        wanted = _as_fnmatch(pattern)
        return [folder / n for n in files.names_in(folder) if fnmatch.fnmatchcase(n, wanted)]
    return []


def _as_fnmatch(pattern: str) -> str:
    """TensorFlow escapes with a backslash and negates with ^, and fnmatch does neither."""

    def respell(match: re.Match[str]) -> str:
        escaped = match[1]
        return "[!" if escaped is None else f"[{escaped}]" if escaped in "*?[" else escaped

    return re.sub(r"\\(.)|\[\^", respell, pattern)
