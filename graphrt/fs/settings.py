"""Filesystem plugins, and the limits of the block cache."""

from __future__ import annotations

import numbers

from graphrt.errors import InvalidArgumentError


def register_filesystem(scheme: str, fsspec_class: type, *, replace: bool = False) -> None:
    """Serve the URLs that begin with `scheme://` by a subclass of `fsspec.AbstractFileSystem`."""
    from graphrt.fs import schemes

    schemes.register(scheme, fsspec_class, replace=replace)


def registered_schemes() -> list[str]:
    """Every scheme that is known, including those whose package is not installed."""
    from graphrt.fs import schemes

    return schemes.registered()


def configure_cache(
    *,
    block_size: int | None = None,
    max_bytes: int | None = None,
    max_staleness: float | None = None,
) -> None:
    """Empty the cache of remote blocks, and change the limits given. `max_bytes=0` turns it off."""
    from graphrt.fs import cache

    limits: dict[str, object] = {}
    for name, value, kind, least in (
        ("block_size", block_size, numbers.Integral, 1),
        ("max_bytes", max_bytes, numbers.Integral, 0),
        ("max_staleness", max_staleness, numbers.Real, 0),
    ):
        if value is None:
            continue
        if not (isinstance(value, kind) and value >= least):
            unit = "seconds" if kind is numbers.Real else "whole bytes"
            raise InvalidArgumentError(f"{name} is {value!r}.", f"give {least} or more {unit}.")
        limits[name] = value
    cache.start_afresh(**limits)
