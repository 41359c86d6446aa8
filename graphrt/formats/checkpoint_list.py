"""The file named "checkpoint", in which TensorFlow notes a folder's latest checkpoint."""

from __future__ import annotations

from graphrt import files
from graphrt.bundles.layout import BUNDLE
from graphrt.errors import DataLossError
from graphrt.files import Location, decoding, kinds
from graphrt.protos.schema import Message, corrupt

NAME = "checkpoint"
_MOST_BYTES = 1 << 24


def latest(folder: Location) -> str:
    """The prefix as the file spells it; empty if there is no file, or it names none."""
    state = _read(folder / NAME)
    return "" if state is None else state.model_checkpoint_path


def mark_as_latest(prefix: Location) -> None:
    """If the folder has a list of its checkpoints, make that name `prefix` as the latest."""
    try:
        state = _read(prefix.parent / NAME)
    except DataLossError:
        return  # some other file of that name
    if state is not None:
        from google.protobuf import text_format

        state.model_checkpoint_path = prefix.name
        with files.replacing(prefix.parent / NAME) as file:
            file.write(text_format.MessageToString(state).encode())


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
