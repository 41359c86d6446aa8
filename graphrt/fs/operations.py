"""Creates, looks at, moves and deletes files and directories."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from graphrt.errors import AlreadyExistsError, Error, FailedPreconditionError
from graphrt.fs import files
from graphrt.fs.access import find, place_of, reporting
from graphrt.fs.files import Location, PathLike, as_path
from graphrt.fs.places import Stat, failure
from graphrt.fs.writing import copy_contents


def exists(path: PathLike) -> bool:
    return find(as_path(path)) is not None


def is_directory(path: PathLike) -> bool:
    found = find(as_path(path))
    return found is not None and found.is_directory


def stat(path: PathLike) -> Stat:
    """The `length`, `mtime_nsec` and `is_directory` of a path, with links followed."""
    target = as_path(path)
    with reporting("look at", target):
        return place_of(target).stat()


def list_dir(path: PathLike) -> list[str]:
    """The names in a directory, sorted."""
    return files.names_in(as_path(path))


def create_dir(path: PathLike) -> None:
    """Create one directory. Its parent must be there, and it must not."""
    target = as_path(path)
    with reporting("create", target):
        try:
            place_of(target).make_folder()
        except FileExistsError:
            raise AlreadyExistsError(
                f"{str(target)!r} already exists.",
                "use recursively_create_dir, which accepts a directory that is there.",
            ) from None


def recursively_create_dir(path: PathLike) -> None:
    """Create a directory and its ancestors, where they are missing."""
    files.make_folder(as_path(path))


def delete_file(path: PathLike) -> None:
    target = as_path(path)
    with reporting("delete", target):
        place_of(target).remove_file()


def delete_dir(path: PathLike) -> None:
    """Delete an empty directory."""
    target = as_path(path)
    with reporting("delete", target):
        place_of(target).remove_folder()


def delete_recursively(path: PathLike) -> None:
    """Delete a tree, or a file. Links are removed, never followed.

    It deletes all that it can, and then raises the first failure, whose `undeleted_files` and
    `undeleted_dirs` list what is left.
    """
    top = as_path(path)
    failures: list[Error] = []
    left: dict[bool, list[str]] = {False: [], True: []}
    is_folder = not _is_link(top) and is_directory(top)
    for entry, is_dir in reversed(
        list(_tree(top, failures.append)) if is_folder else [(top, False)]
    ):
        try:
            _delete_entry(entry, is_dir)
        except Error as error:
            failures.append(error)
            if os.path.lexists(entry) if isinstance(entry, Path) else _may_exist(entry):
                left[is_dir].append(str(entry))
    if failures and (left[False] or left[True] or not is_folder):
        first = failures[0]
        vars(first).update(undeleted_files=sorted(left[False]), undeleted_dirs=sorted(left[True]))
        for kind, paths in (("files", left[False]), ("directories", left[True])):
            if paths:
                first.details.append(f"{kind} left ({len(paths)}): {files.listing(sorted(paths))}")
        raise first


def _delete_entry(path: Location, is_dir: bool) -> None:
    if not is_dir:
        delete_file(path)
    elif exists(path):  # in an object store, a directory goes with its last file
        delete_dir(path)


def _may_exist(url: Location) -> bool:
    try:
        return exists(url)
    except Error:
        return True


def _is_link(path: Location) -> bool:
    with reporting("look at", path):
        return place_of(path).is_link()


def _tree(top: Location, on_error: Callable[[Error], None]) -> Iterator[tuple[Location, bool]]:
    """`top` and all under it, each directory before its contents, with whether it is one."""
    pending = [(top, True)]
    while pending:
        path, is_dir = pending.pop()
        yield path, is_dir
        if is_dir:
            try:
                with reporting("list", path):
                    entries = place_of(path).entries()
                pending += [(path / name, kind) for name, kind in sorted(entries.items())]
            except Error as error:
                on_error(error)


def copy(source: PathLike, target: PathLike, overwrite: bool = False) -> None:
    """Copy a file, within a filesystem or between two. The copy appears whole or not at all."""
    old, new = as_path(source), as_path(target)
    with reporting("copy", old):
        if place_of(old).stat().is_directory:
            raise failure(errno.EISDIR)
    _check_target(new, overwrite)
    if isinstance(new, files.Url):
        files.duplicate(old, new)
    else:
        with files.replacing(new, tidy=False) as file:  # a listing for each copy is quadratic
            copy_contents(old, file)


def rename(source: PathLike, target: PathLike, overwrite: bool = False) -> None:
    """Move a file or a directory. Where that takes a copy, the source is deleted last."""
    old, new = as_path(source), as_path(target)
    is_dir = not _is_link(old) and stat(old).is_directory
    if files.is_same(old, new) and overwrite:
        return
    _check_target(new, overwrite)
    if is_dir and (exists(new) or any(files.is_same(old, above) for above in _ancestors(new))):
        raise FailedPreconditionError(
            f"cannot move the directory {str(old)!r} onto a file or into itself, {str(new)!r}.",
            "choose another target.",
        )
    with reporting(f"move {str(old)!r} to", new):
        try:
            return place_of(new).move_here(place_of(old))
        except OSError as fault:
            if fault.errno != errno.EXDEV:
                raise
    if is_dir:
        _copy_tree(old, new)
    else:
        copy(old, new, overwrite)
    delete_recursively(old)


def _check_target(target: Location, overwrite: bool) -> None:
    found = find(target)
    if found and not overwrite:
        raise AlreadyExistsError(f"{str(target)!r} already exists.", "pass overwrite=True.")
    if found and found.is_directory:
        raise FailedPreconditionError(
            f"{str(target)!r} is a directory.", "name the file to write, or delete it first."
        )


def _ancestors(path: Location) -> Iterator[Location]:
    path = path.resolve()
    while path != path.parent:
        path = path.parent
        yield path


def _copy_tree(old: Location, new: Location) -> None:
    def stop(error: Error) -> None:
        raise error

    for path, is_dir in _tree(old, stop):
        target = new / "/".join(path.parts[len(old.parts) :])
        if is_dir:
            files.make_folder(target)
        else:
            copy(path, target)
