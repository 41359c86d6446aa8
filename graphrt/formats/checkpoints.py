"""Finds a checkpoint from any of the paths that people give for one, and reads it."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Any

from graphrt import files
from graphrt.bundles import table
from graphrt.bundles.layout import BUNDLE, index_path
from graphrt.bundles.reader import BundleReader
from graphrt.errors import DataLossError, InvalidArgumentError, NotFoundError, UnimplementedError
from graphrt.files import Location
from graphrt.ir.dtypes import DType, string
from graphrt.protos.schema import Message, corrupt, parse

_STATE_FILE = "checkpoint"  # names the latest checkpoint of its folder
_MOST_STATE_BYTES = 1 << 24
_SUFFIX = r"\.(index|meta|data-\d+-of-\d+)$"
_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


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
    return key if isinstance(key, str) else key.decode("utf-8", "surrogateescape")


def open_checkpoint(path: files.PathLike) -> BundleReader:
    return BundleReader(find_checkpoint(files.as_path(path)))


def find_checkpoint(path: Location) -> Location:
    """The prefix of the checkpoint that `path` stands for."""
    prefix = path if _is_prefix(path) else path.parent / re.sub(_SUFFIX, "", path.name)
    if _is_prefix(prefix):
        return prefix
    if files.is_folder(path):
        return _find_in_folder(path)
    if files.is_file(path) and path.name in (_STATE_FILE, "saved_model.pb"):
        return _find_in_folder(path.parent)
    _refuse_single_file_format(prefix)
    raise NotFoundError(
        f"there is no checkpoint at {str(path)!r}: {index_path(prefix).name!r} is missing.",
        files.what_is_in(path.parent),
    )


def _refuse_single_file_format(prefix: Location) -> None:
    if files.is_file(prefix) and table.is_table(files.OpenFile(prefix)):
        raise UnimplementedError(
            f"{str(prefix)!r} is a checkpoint in the single-file format of TensorFlow 0.x.",
            "restore it in TensorFlow and save it again, which writes today's format.",
        )


def _is_prefix(path: Location) -> bool:
    return files.is_file(index_path(path))


def _find_in_folder(folder: Location) -> Location:
    if state := _read_state(folder):
        named = PurePosixPath(state.model_checkpoint_path)
        # An absolute path or a URL says where the folder was when it was written.
        is_absolute = named.is_absolute() or "://" in state.model_checkpoint_path
        is_inside = not is_absolute and ".." not in named.parts
        prefix = folder / (named if is_inside else named.name)
        if not _is_prefix(prefix):
            _refuse_single_file_format(prefix)
            raise NotFoundError(
                f"{str(folder / _STATE_FILE)!r} names {str(named)!r}, which is not in its folder.",
                files.what_is_in(folder),
            )
        return prefix
    if _is_prefix(folder / "variables" / "variables"):
        return folder / "variables" / "variables"
    prefixes = [n.removesuffix(".index") for n in files.names_in(folder) if n.endswith(".index")]
    if not prefixes:
        raise NotFoundError(f"there is no checkpoint in {str(folder)!r}.", files.what_is_in(folder))
    if len(prefixes) > 1:
        raise InvalidArgumentError(
            f"{str(folder)!r} holds several checkpoints: {files.listing(prefixes)}.",
            f"name one, as in {str(folder / prefixes[-1])!r}.",
        )
    return folder / prefixes[0]


def _read_state(folder: Location) -> Message | None:
    path = folder / _STATE_FILE
    if not files.is_file(path):
        return None
    from google.protobuf import text_format

    try:
        text = files.read_bytes(path, _MOST_STATE_BYTES).decode("utf-8-sig")
        return text_format.Parse(text, BUNDLE.CheckpointState())
    except (text_format.ParseError, ValueError):
        raise corrupt(f"{str(path)!r} is not a list of checkpoints") from None


def mark_as_latest(prefix: Location) -> None:
    """If the folder has a list of its checkpoints, make that name `prefix` as the latest."""
    try:
        state = _read_state(prefix.parent)
    except DataLossError:
        return  # some other file of that name
    if state is not None:
        from google.protobuf import text_format

        state.model_checkpoint_path = prefix.name
        with files.replacing(prefix.parent / _STATE_FILE) as file:
            file.write(text_format.MessageToString(state).encode())


def keys_by_variable_name(bundle: BundleReader) -> dict[str, str]:
    """A TF2 checkpoint's keys are paths through objects. It notes the variables' names beside."""
    if _OBJECT_GRAPH_KEY not in bundle or bundle.describe(_OBJECT_GRAPH_KEY) != (string, ()):
        return {}
    keys: dict[str, list[str]] = {}
    for node in parse(BUNDLE.ObjectGraph, bundle.read(_OBJECT_GRAPH_KEY).item()).nodes:
        for attribute in node.attributes:
            keys.setdefault(attribute.full_name, []).append(attribute.checkpoint_key)
    return {name: found[0] for name, found in keys.items() if len(found) == 1}
