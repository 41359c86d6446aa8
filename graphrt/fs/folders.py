"""Writes a folder of files that belong together, so that a reader never meets half of them.

All are first written into a draft. Where the folder cannot then be swapped for that in one step,
the file that marks it as whole goes first and comes back last, and meanwhile `PREVIOUS` holds
what was there.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from graphrt.errors import Error, FailedPreconditionError
from graphrt.fs import files
from graphrt.fs.access import find, reporting
from graphrt.fs.kinds import PREVIOUS
from graphrt.fs.operations import delete_recursively
from graphrt.fs.paths import Location

if TYPE_CHECKING:
    from graphrt.fs.kinds import FolderKind

Writer = Callable[[BinaryIO], Any]

_DRAFT = ".graphrt.next"
_AT_CWD, _RENAME_EXCHANGE = -100, 2


def replace_folder(target: Location, contents: Mapping[str, Writer], kind: FolderKind) -> None:
    """Write `contents` in order, the last of which marks the folder. Others' files in it stay."""
    target = target.resolve()
    is_local = isinstance(target, Path)
    with files.preparing(target.parent):
        is_beside = is_local and os.access(str(target.parent), os.W_OK) and target.name != ""
        with files.locking(target if is_beside else target / _DRAFT):
            names = _checked_names(target, kind)
            is_beside = is_beside and _can_move(Path(str(target)), names, kind)
            draft = target / f"{_DRAFT}.{os.urandom(6).hex()}"
            if is_beside:
                draft = target.parent / f".{target.name[:48]}{_DRAFT}"
            for dead in [draft] * is_beside + _drafts_in(target, names) * is_local:
                _discard(dead)  # first, since it may fill the disk
            with files.preparing(draft.parent):
                try:
                    for name, write in contents.items():
                        _write(draft / name, write)
                    if not (is_beside and _swap(Path(str(draft)), Path(str(target)))):
                        _copy_in(draft, list(contents), target, kind)
                finally:
                    _discard(draft)
            for name in names:
                if name.startswith(_DRAFT) or (
                    name.startswith(kind.marks) and name.endswith(".graphrt.tmp")
                ):
                    _discard(target / name)


def _checked_names(target: Location, kind: FolderKind) -> list[str]:
    if (found := find(target)) is None:
        return []
    names = files.names_in(target) if found.is_directory else []
    others = [name for name in names if not name.startswith(".graphrt.")]
    is_unfinished = PREVIOUS in names or _drafts_in(target, names)
    if found.is_directory and (not others or is_unfinished or _marks_in(target, kind)):
        return names
    what = f"holds {files.listing(others)}" if found.is_directory else "is a file"
    raise FailedPreconditionError(
        f"{str(target)!r} {what}, and is not a {kind.what} that could be replaced.",
        "name a new or an empty folder.",
    )


def _marks_in(folder: Location, kind: FolderKind) -> list[str]:
    return [name for name in kind.marks if files.is_file(folder / name)]


def _drafts_in(target: Location, names: Iterable[str]) -> list[Location]:
    return [target / name for name in names if name.startswith(_DRAFT)]


def _can_move(target: Path, names: list[str], kind: FolderKind) -> bool:
    """Whether nothing is lost if another folder takes its place."""
    is_in_use = os.path.ismount(target)
    with contextlib.suppress(OSError):
        is_in_use |= Path.cwd().is_relative_to(target)
    is_writable = os.access(target, os.W_OK) or not target.exists()
    return is_writable and not is_in_use and set(names) <= {*kind.marks, *kind.parts}


def _write(path: Location, write: Writer) -> None:
    with files.preparing(path.parent), files.creating(path) as new:
        write(new.file)
        new.seal()
        new.put_at(path)


def _swap(draft: Path, target: Path) -> bool:
    """False if the filesystem cannot."""
    with reporting("write", target):
        if not target.exists():
            os.rename(draft, target)
            return True
        shutil.copymode(target, draft)
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    old, new = os.fsencode(target), os.fsencode(draft)
    return exchange is not None and exchange(_AT_CWD, new, _AT_CWD, old, _RENAME_EXCHANGE) == 0


def _copy_in(draft: Location, names: list[str], target: Location, kind: FolderKind) -> None:
    previous, old = target / PREVIOUS, []
    try:
        if _marks_in(target, kind):
            _remove(previous, kind)
            _copy(target, _files_of(target, kind), previous)
    except BaseException:
        _discard(previous, kind)
        raise
    if _marks_in(previous, kind):  # which may be from a save that was killed
        old = _files_of(previous, kind)
    try:
        _remove(target, kind)
        _copy(draft, names, target)
    except BaseException:
        with contextlib.suppress(Error):  # in which case readers go on finding `previous`
            _remove(target, kind)
            _copy(previous, old, target)
            _discard(previous, kind)
        raise
    _discard(previous, kind)


def files_under(path: Location, name: str) -> Iterator[tuple[str, Location]]:
    """`path` itself or each file in it, with a name that begins with `name`. Links are followed."""
    if files.is_folder(path):
        for inner in files.names_in(path):
            yield from files_under(path / inner, f"{name}/{inner}")
    elif files.is_file(path):
        yield name, path


def _files_of(folder: Location, kind: FolderKind) -> list[str]:
    """The marks are last."""
    return [
        name for top in (*kind.parts, *kind.marks) for name, _ in files_under(folder / top, top)
    ]


def _copy(source: Location, names: Iterable[str], target: Location) -> None:
    for name in names:
        with files.preparing((target / name).parent):
            files.duplicate(source / name, target / name)


def _remove(folder: Location, kind: FolderKind) -> None:
    """The marks first. A link is removed, and what it leads to stays."""
    names = files.names_in(folder) if files.is_folder(folder) else []
    for name in (*kind.marks, *kind.parts):
        if name in names:
            delete_recursively(folder / name)


def _discard(folder: Location, kind: FolderKind | None = None) -> None:
    with contextlib.suppress(Error):
        if kind is not None:
            _remove(folder, kind)
        if find(folder):
            delete_recursively(folder)
