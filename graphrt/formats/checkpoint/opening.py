"""Reads a checkpoint's tensors, by key or by the name of a variable."""

from __future__ import annotations

from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.formats.checkpoint.layout import BUNDLE, OBJECT_GRAPH_KEY, decode_key, index_path
from graphrt.formats.checkpoint.reader import BundleReader
from graphrt.formats.checkpoint.single_file import SingleFileReader
from graphrt.formats.locating import find_checkpoint
from graphrt.formats.protobuf.schema import parse
from graphrt.fs import files
from graphrt.ir.dtypes import DType, string

Reader = BundleReader | SingleFileReader


class CheckpointReader:
    """A checkpoint, given by its prefix, its .index file, one of its shards, or its folder.

    Each tensor is read when it is asked for, and its checksum is verified.
    """

    def __init__(self, path: files.PathLike) -> None:
        self._bundle = open_checkpoint(path)

    def has_tensor(self, key: str | bytes) -> bool:
        return _as_key(key) in self._bundle

    def get_tensor(self, key: str | bytes) -> Any:
        """An array, or at rank 0 a NumPy scalar or bytes."""
        value = self._bundle.read(_as_key(key))
        return value if value.ndim else value[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {key: list(self._bundle.describe(key)[1]) for key in self._bundle}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {key: self._bundle.describe(key)[0] for key in self._bundle}

    def __repr__(self) -> str:
        return f"<CheckpointReader {str(self._bundle.prefix)!r}>"


def _as_key(key: str | bytes) -> str:
    if not isinstance(key, str | bytes):
        raise InvalidArgumentError(f"{key!r} is not a key.", "give the tensor's name as a str.")
    return key if isinstance(key, str) else decode_key(key)


def open_checkpoint(path: files.PathLike) -> Reader:
    prefix = find_checkpoint(path)
    return BundleReader(prefix) if files.is_file(index_path(prefix)) else SingleFileReader(prefix)


def keys_by_variable_name(bundle: Reader) -> dict[str, str]:
    """A TF2 checkpoint's keys are paths through objects. It notes the variables' names beside."""
    if OBJECT_GRAPH_KEY not in bundle or bundle.describe(OBJECT_GRAPH_KEY) != (string, ()):
        return {}
    keys: dict[str, list[str]] = {}
    for node in parse(BUNDLE.ObjectGraph, bundle.read(OBJECT_GRAPH_KEY).item()).nodes:
        for attribute in node.attributes:
            keys.setdefault(attribute.full_name, []).append(attribute.checkpoint_key)
    return {name: found[0] for name, found in keys.items() if len(found) == 1}
