"""What a stateful op may reach while it runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from graphrt import forking
from graphrt.errors import InvalidArgumentError, PermissionDeniedError
from graphrt.fs.files import Location, PathLike, as_path, expanded, is_within
from graphrt.kernels.core.epochs import Epoch

T = TypeVar("T")


class Context:
    """A Session's state: its resources by key, and the folders that its graph may touch."""

    def __init__(
        self, readable: Iterable[PathLike] = (), writable: Iterable[PathLike] = ()
    ) -> None:
        self.resources: dict[Hashable, Any] = {}
        self._writable = [expanded(path).resolve() for path in writable]
        self._readable = [as_path(path).resolve() for path in readable] + self._writable
        self._lock = forking.lock()
        self.epoch = Epoch()

    def resource(self, key: Hashable, create: Callable[[], T]) -> T:
        """The resource under `key`, made on first use."""
        with self._lock:
            if key not in self.resources:
                self.resources[key] = create()
            return self.resources[key]

    def drop(self, resource: object) -> bool:
        """Forget `resource`, so that its name is free again. False if it was gone already."""
        with self._lock:
            keys = [key for key, found in self.resources.items() if found is resource]
            for key in keys:
                del self.resources[key]
        return bool(keys)

    def for_node(self, attrs: Mapping[str, Any]) -> Context:
        """The context in which a node with these attributes runs."""
        return self

    def without_state(self) -> Context:
        """A new one that may touch the same folders."""
        return Context(self._readable, self._writable)

    def checked_path(self, name: bytes | str, *, write: bool = False) -> Location:
        """The path or URL that a graph names, with links resolved, if the graph may use it."""
        text = os.fsdecode(name)
        try:
            path = as_path(text).resolve()
        except InvalidArgumentError:
            path = None
        allowed = self._writable if write else self._readable
        if path is None or not any(is_within(path, folder) for folder in allowed):
            raise PermissionDeniedError(
                f"the graph may not {'write' if write else 'read'} {text!r}.",
                "if you trust it, name the folder in the Session's allow_paths=[...].",
            )
        return path
