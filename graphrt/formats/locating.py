"""Finds a model or a checkpoint from any of the paths that people give for one."""

from __future__ import annotations

import os
import re
from pathlib import Path, PurePosixPath
from typing import NoReturn

from graphrt.errors import (
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
)
from graphrt.fs import files, kinds
from graphrt.fs.files import Location

_SAVED_MODEL_FILES = [f"saved_model.{end}" for end in ("pb", "pbtxt", "pb.gz", "pbtxt.gz")]
BESIDE_SAVED_MODEL = ("fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb")
SAVED_MODEL = kinds.FolderKind(
    "SavedModel",
    tuple(_SAVED_MODEL_FILES),
    ("variables", "assets", "assets.extra", "debug", *BESIDE_SAVED_MODEL),
)
_MODEL_SUFFIXES = (".pb", ".pbtxt", ".gz", ".meta")
_SHARD = r"\.data-\d+-of-\d+$"
_CHECKPOINT_SUFFIX = rf"\.(index|meta|meta\.gz)$|{_SHARD}"


def find_model(given: files.PathLike) -> Location:
    """The file that holds the graph."""
    path = files.expanded(given)
    if isinstance(path, files.Url) and path.is_web and path.suffix not in _MODEL_SUFFIXES:
        return _model_on_the_web(path)
    if files.is_folder(path):
        return saved_model_under(path) or _refuse_folder(path)
    if path.name in BESIDE_SAVED_MODEL and files.is_file(path):
        return _saved_model_in(path.parent) or path
    is_part = (".data-" in path.name and re.search(_SHARD, path.name)) or not files.is_file(path)
    if is_part and _is_prefix(_without_suffix(path)) and path.suffix not in _MODEL_SUFFIXES:
        raise _is_instead(path, kinds.CHECKPOINT, "a TensorFlow graph")
    return _behind_link(path)


def _model_on_the_web(path: Location) -> Location:
    """A server may refuse every name but that of the file, as for a signed URL."""
    inside = path / _SAVED_MODEL_FILES[0]
    try:
        return inside if files.is_file(inside) else path
    except (PermissionDeniedError, InvalidArgumentError):
        if not files.is_file(path) or kinds.of_file(_head(path)) in (kinds.PAGE, kinds.EMPTY):
            raise
        return path


def _head(path: Location) -> bytes:
    return files.read_bytes(path, kinds.HEAD_BYTES)


def weights_beside(file: Location, *, is_saved_model: bool) -> Location | None:
    """The prefix of the checkpoint that lies with a SavedModel's file or a .meta file."""
    stem = PurePosixPath(file.name.removesuffix(".gz")).stem
    prefix = file.parent / "variables" / "variables" if is_saved_model else file.parent / stem
    is_there = _is_prefix(prefix) or (not is_saved_model and _is_single_file(prefix))
    return prefix if is_there else None


def find_checkpoint(given: files.PathLike) -> Location:
    """The prefix of the checkpoint that a prefix, one of its files or its folder stands for."""
    from graphrt.formats.checkpoint import latest
    from graphrt.formats.checkpoint.layout import index_path

    path = files.expanded(given)
    prefix = _without_suffix(path)
    # A web server may refuse a name that it lacks, so the likelier one goes first.
    for choice in (prefix, path) if isinstance(path, files.Url) and path.is_web else (path, prefix):
        if _is_prefix(choice):
            return choice
    if files.is_folder(path):
        return _checkpoint_in(path)
    if files.is_file(path) and path.name in (latest.NAME, *_SAVED_MODEL_FILES):
        return _checkpoint_in(_behind_link(path).parent)
    if _is_single_file(prefix):
        return prefix
    if files.is_file(prefix) and (kind := kinds.of_file(_head(prefix))):
        raise _is_instead(prefix, kind, "a checkpoint")
    raise NotFoundError(
        f"there is no checkpoint at {str(path)!r}: {index_path(prefix).name!r} is missing.",
        files.what_is_in(path.parent),
    )


def only_checkpoint(given: files.PathLike) -> Location | None:
    """As `find_checkpoint`, but None where the path stands for a model, or for neither."""
    path = files.expanded(given)
    if files.is_folder(path):
        has_parts = any(_is_checkpoint_part(path / name) for name in files.names_in(path))
        is_checkpoint = has_parts and not saved_model_under(path)
    else:
        is_checkpoint = _is_checkpoint_part(path) if files.is_file(path) else _is_prefix(path)
    return find_checkpoint(path) if is_checkpoint else None


def _is_checkpoint_part(path: Location) -> bool:
    from graphrt.formats.checkpoint import latest, table

    if path.suffix in (".index", ".ckpt") and files.is_file(path):
        return table.is_table(files.OpenFile(path))
    return path.name == latest.NAME or bool(re.search(_SHARD, path.name))


def _saved_model_in(folder: Location) -> Location | None:
    return next(filter(files.is_file, (folder / name for name in _SAVED_MODEL_FILES)), None)


def saved_model_under(folder: Location) -> Location | None:
    """The folder's own, or its highest version's. An export writes its saved_model.pb last."""
    if own := _saved_model_in(folder):
        return own
    names = files.names_in(folder)
    inner = [kinds.PREVIOUS] * (kinds.PREVIOUS in names)
    inner += sorted(filter(str.isdecimal, names), key=int, reverse=True)
    return next(filter(None, (_saved_model_in(folder / name) for name in inner)), None)


def _refuse_folder(folder: Location) -> NoReturn:
    names = files.names_in(folder)
    if {"config.json", "model.weights.h5"} <= set(names):
        raise _is_instead(folder, kinds.KERAS, "a TensorFlow graph")
    inner = next((name for name in names[:100] if _saved_model_in(folder / name)), None)
    raise NotFoundError(
        f"the folder {str(folder)!r} has no saved_model.pb; it holds {files.listing(names)}.",
        f"did you mean {str(folder / inner)!r}?"
        if inner
        else "give a SavedModel's folder, or the path of a GraphDef or a .meta file.",
    )


def _behind_link(file: Location) -> Location:
    """A link to a saved_model.pb stands for that model, unless it has variables beside it."""
    if isinstance(file, Path) and os.path.islink(file):
        target = Path(os.path.realpath(file))
        if target.name in _SAVED_MODEL_FILES and not files.is_folder(file.parent / "variables"):
            return target
    return file


def _is_prefix(path: Location) -> bool:
    from graphrt.formats.checkpoint.layout import index_path

    return files.is_file(index_path(path))


def _without_suffix(path: Location) -> Location:
    return path.parent / re.sub(_CHECKPOINT_SUFFIX, "", path.name)


def _checkpoint_in(folder: Location) -> Location:
    from graphrt.formats.checkpoint import latest

    if named := latest.latest(folder):
        return _listed_checkpoint(folder, named)
    if _is_prefix(folder / "variables" / "variables"):
        return folder / "variables" / "variables"
    prefixes = [
        name.removesuffix(".index")
        for name in files.names_in(folder)
        if name.endswith((".index", ".ckpt"))
        and not name.startswith("._")  # macOS's notes on a file
    ]
    prefixes = [
        n for n in dict.fromkeys(prefixes) if _is_prefix(folder / n) or _is_single_file(folder / n)
    ]
    if len(prefixes) == 1:
        return folder / prefixes[0]
    if prefixes:
        raise InvalidArgumentError(
            f"{str(folder)!r} holds several checkpoints: {files.listing(prefixes)}.",
            f"name one, as in {str(folder / prefixes[-1])!r}.",
        )
    if (model := saved_model_under(folder)) and model.parent != folder:
        return _checkpoint_in(model.parent)
    raise NotFoundError(f"there is no checkpoint in {str(folder)!r}.", files.what_is_in(folder))


def _listed_checkpoint(folder: Location, named: str) -> Location:
    """An absolute path or a URL says where the folder once was, perhaps on Windows."""
    from graphrt.formats.checkpoint import latest

    parts = re.split(r"[/\\]", named)
    is_inside = parts[0] and ":" not in parts[0] and ".." not in parts
    for relative in ("/".join(parts), parts[-1]) if is_inside else parts[-1:]:
        is_name = relative not in ("", "..") and "\0" not in relative
        if is_name and (_is_prefix(folder / relative) or _is_single_file(folder / relative)):
            return folder / relative
    raise NotFoundError(
        f"{str(folder / latest.NAME)!r} names {named!r}, which is not in its folder.",
        files.what_is_in(folder),
    )


def _is_single_file(prefix: Location) -> bool:
    """Whether it is a checkpoint of TensorFlow 0.x."""
    from graphrt.formats.checkpoint.single_file import files_of

    return bool(files_of(prefix))


def _is_instead(path: Location, kind: kinds.Kind, wanted: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{str(path)!r} is {kind.what}, not {wanted}.", kind.fix)
