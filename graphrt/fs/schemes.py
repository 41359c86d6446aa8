"""Finds the fsspec filesystem of a URL's scheme."""

from __future__ import annotations

import functools
import re
from importlib import metadata
from typing import Any

import fsspec

from graphrt import errors
from graphrt.fs.paths import SCHEME, Url

_ENTRY_POINT_GROUP = "graphrt.filesystems"
_plugins: set[str] = set()


def register(scheme: str, filesystem: type, *, replace: bool = False) -> None:
    if not isinstance(scheme, str) or not re.fullmatch(SCHEME, scheme):
        raise errors.InvalidArgumentError(
            f"{scheme!r} is not a URL scheme.", 'give two or more letters or digits, as in "s3".'
        )
    if not (isinstance(filesystem, type) and issubclass(filesystem, fsspec.AbstractFileSystem)):
        raise errors.InvalidArgumentError(
            f"{filesystem!r} is not a filesystem class.",
            "give a subclass of fsspec.AbstractFileSystem, not an instance.",
        )
    if scheme in ("file", "local"):
        raise errors.AlreadyExistsError(f"{scheme!r} means the local disk.", "use another scheme.")
    if scheme in _known() and fsspec.registry.get(scheme) is not filesystem and not replace:
        raise errors.AlreadyExistsError(
            f"the scheme {scheme!r} already has a filesystem.", "use another, or pass replace=True."
        )
    fsspec.register_implementation(scheme, filesystem, clobber=True)
    _plugins.add(scheme)


def registered() -> list[str]:
    return sorted(_known() | set(_entry_points()))


def connect(url: Url) -> tuple[Any, str]:
    """The filesystem of `url`, and its own name for the path."""
    layers = re.findall(rf"({SCHEME})(?:::|://)", url.head)
    for scheme in layers:
        _require(scheme)
    filesystem, name = fsspec.core.url_to_fs(str(url))
    prefix = f"{layers[-1]}://"
    if layers[-1] in _plugins and name.startswith(prefix[:-2]):
        # The class knows itself by another scheme, such as that of its base class.
        name = filesystem._strip_protocol("/".join(url.parts))
    return filesystem, name


def _known() -> set[str]:
    return {*fsspec.available_protocols(), *fsspec.registry}


@functools.cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=_ENTRY_POINT_GROUP)}


def _require(scheme: str) -> None:
    if scheme not in _plugins and scheme in _entry_points():
        _load_plugin(_entry_points()[scheme])
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as fault:
        raise _no_filesystem(scheme, f"{str(fault).rstrip('.')} ({fault.__cause__}).") from None
    except ValueError:
        fix = "install the package that provides it (such as s3fs, gcsfs or adlfs), or call "
        fix += "graphrt.fs.register_filesystem."
        raise _no_filesystem(scheme, errors.suggest(scheme, registered(), fix)) from None


def _load_plugin(entry: metadata.EntryPoint) -> None:
    try:
        register(entry.name, entry.load(), replace=True)
    except Exception as fault:
        raise errors.FailedPreconditionError(
            f"the plugin {entry.value!r} for {entry.name}:// failed to load: {fault}",
            "repair or uninstall its package.",
        ) from fault


def _no_filesystem(scheme: str, fix: str) -> errors.Error:
    return errors.UnimplementedError(
        f"no filesystem is installed for the scheme {scheme!r}.",
        fix,
        [f"known schemes: {', '.join(registered())}"],
    )
