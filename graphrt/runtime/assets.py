"""Which files go into a SavedModel's folder beside its graph, and under which names."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from graphrt.errors import NotFoundError, PermissionDeniedError, UnimplementedError
from graphrt.formats.models import Model
from graphrt.formats.saved_model.savers import ASSET
from graphrt.formats.saved_model.state_nodes import string
from graphrt.fs.files import Location, as_path
from graphrt.fs.folders import files_under
from graphrt.ir.context import Context
from graphrt.ir.graph import Operation
from graphrt.ir.traits import TABLE


class Home(NamedTuple):
    """A loaded model, and a context that may read what it may."""

    model: Model
    folders: Context

    @property
    def assets(self) -> Location:
        return self.model.path.parent.absolute() / "assets"


class Assets:
    """Those of several models. `files` go by their paths in the new folder."""

    def __init__(self) -> None:
        self.files: dict[str, Location] = {}
        self._names: dict[Location, str] = {}  # in assets/, by the paths that they come from

    def add(self, op: Operation, home: Home | None, homes: Iterable[Home]) -> None:
        """Note the node's files, under a name that no other model's have."""
        name = PurePosixPath(op.attrs[ASSET])
        is_bound = home is None or op.type == "Const"
        path = as_path(op.attrs["value"].item()) if is_bound else home.assets / name  # type: ignore[union-attr]
        if path not in self._names:
            names = (name.with_stem(f"{name.stem}_{n}") if n else name for n in itertools.count())
            self._names[path] = next(n for n in map(str, names) if n not in self._names.values())
            known = (each.folders for each in homes if each.assets / name == path)
            folders = next(known, None) or Context([path.parent])
            self.files |= _files_of(path, self._names[path], folders)
        op.set_attr(ASSET, self._names[path])


def mark_vocabulary(op: Operation, context: Context) -> None:
    """A file from which the graph fills a table becomes an asset."""
    for tensor in op.inputs_named(["filename"]) if op.traits.writes == TABLE else ():
        while tensor.op.traits.passes_on:
            tensor = tensor.op.inputs[tensor.index]
        if tensor.op.type == "Const" and ASSET not in tensor.op.attrs and tensor.shape.rank == 0:
            path = context.for_node(op.attrs).checked_path(tensor.op.attrs["value"].item())
            tensor.op.set_attr("value", string(str(path)))
            tensor.op.set_attr(ASSET, path.name)


def other_files(home: Home, *names: str) -> dict[str, Location]:
    """The model's assets, what its folder has for servers, and the files of those `names`."""
    found, folder = dict[str, Location](), home.model.path.parent.absolute()
    for name in home.model.assets.values():
        found |= _files_of(home.assets / name, name, home.folders)
    for name in ("assets.extra", *names):
        listed = []
        with contextlib.suppress(PermissionDeniedError, UnimplementedError):  # as on a web server
            listed = list(files_under(folder / name, name))
        for inner, file in listed:
            try:
                found[inner] = home.folders.checked_path(str(file))
            except PermissionDeniedError:
                message = (
                    f"{inner!r} is left out, since it is a link to outside the model's folder."
                )
                warnings.warn(message, RuntimeWarning, stacklevel=2)
    return found


def _files_of(path: Location, name: str, folders: Context) -> dict[str, Location]:
    """By their paths in a model's folder. Links are followed only as far as `folders` allows."""
    if not (listed := dict(files_under(path, f"assets/{name}"))):
        raise NotFoundError(
            f"the asset {str(path)!r} is gone, or is an empty folder.",
            "keep a model's folder until the model has been saved.",
        )
    return {inner: folders.checked_path(str(file)) for inner, file in listed.items()}
