"""The file named "checkpoint", in which TensorFlow notes a folder's latest checkpoint."""

from __future__ import annotations

import itertools
import time
from pathlib import Path

from graphrt.errors import DataLossError, InvalidArgumentError
from graphrt.formats.checkpoint.layout import BUNDLE
from graphrt.formats.protobuf.schema import Message
from graphrt.fs import decoding, files, kinds
from graphrt.fs.failures import corrupt
from graphrt.fs.files import Location

NAME = "checkpoint"
_MOST_BYTES = 1 << 24


def latest(folder: Location) -> str:
    """The prefix as the file spells it; empty if there is no file, or it names none."""
    state = _read(folder / NAME)
    return "" if state is None else state.model_checkpoint_path


def mark_as_latest(prefix: Location) -> None:
    """If the folder has a list of its checkpoints, make `prefix` the last and latest of them."""
    path = prefix.parent / NAME
    if not files.is_file(path):
        return
    from google.protobuf import text_format

    with files.locking(prefix):
        try:
            state = _read(path)
        except DataLossError:
            return  # some other file of that name
        if state is not None:
            _append(state, prefix)
            with files.replacing(path) as file:
                file.write(text_format.MessageToString(state).encode())


def _append(state: Message, prefix: Location) -> None:
    """A CheckpointManager's list has a time for each path, and a Saver's has none."""
    paths, times = state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps
    has_times = bool(times or state.last_preserved_timestamp or not paths)
    # A manager never deletes a checkpoint that is no later than the last one that it preserved.
    padded = itertools.chain(times, itertools.repeat(state.last_preserved_timestamp))
    listed = {p: t for p, t in zip(paths, padded, strict=False) if not _stands_for(p, prefix)}
    listed[prefix.name] = time.time()
    state.model_checkpoint_path = prefix.name
    paths[:] = list(listed)
    times[:] = list(listed.values()) if has_times else []


def _stands_for(listed: str, prefix: Location) -> bool:
    """A path in the list is absolute, a URL, or relative to the list's folder."""
    try:
        path = files.as_path(listed)
        if isinstance(path, Path) and not path.is_absolute():
            path = prefix.parent / listed
    except InvalidArgumentError:
        return False
    return path.name == prefix.name and path.parent.resolve() == prefix.parent.resolve()


def _read(path: Location) -> Message | None:
    if not files.is_file(path):
        return None
    from google.protobuf import text_format

    data = files.read_bytes(path, _MOST_BYTES)
    try:
        text = decoding.as_utf8(data, decoding.text_encoding(data[: kinds.HEAD_BYTES]) or "utf-8")
        return text_format.Parse(text.decode(), BUNDLE.CheckpointState())
    except (text_format.ParseError, ValueError):
        files.refuse_other_kind(path, "a list of checkpoints")
        raise corrupt(f"{str(path)!r} is not a list of checkpoints") from None
