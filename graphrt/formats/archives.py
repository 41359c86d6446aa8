"""Finds the model in a zip or tar file, as it was downloaded."""

from __future__ import annotations

from graphrt.errors import InvalidArgumentError, NotFoundError
from graphrt.formats.locating import BESIDE_SAVED_MODEL, saved_model_under
from graphrt.fs import files
from graphrt.fs.files import Location, Url

_DEEPEST = 4
_MOST_FOLDERS = 1000


def model_in(archive: Location, scheme: str) -> Location:
    """The one SavedModel that is nearest to its top; or else its one GraphDef or .meta file."""
    folders: list[Location] = [Url(f"{scheme}://", "", f"::{archive}")]
    others: list[Location] = []
    for _ in range(_DEEPEST):
        if models := list(filter(None, map(saved_model_under, folders))):
            return _only(archive, models)
        inside = [
            folder / name
            for folder in folders
            for name in files.names_in(folder)
            if not name.startswith(("._", "__MACOSX")) and name not in BESIDE_SAVED_MODEL
        ]
        others += inside
        folders = list(filter(files.is_folder, inside))[:_MOST_FOLDERS]
    for suffix in (".pb", ".meta", ".pbtxt"):
        if models := [path for path in others if path.suffix == suffix]:
            return _only(archive, models)
    raise NotFoundError(
        f"the archive {str(archive)!r} holds no SavedModel, GraphDef or .meta file; "
        f"it has {files.listing([path.name for path in others])}.",
        "give the archive of a TensorFlow model.",
    )


def _only(archive: Location, models: list[Location]) -> Location:
    if len(models) > 1:
        names = ["/".join(model.parts) for model in models]
        raise InvalidArgumentError(
            f"the archive {str(archive)!r} holds several models: {files.listing(names)}.",
            f"name one, as in {str(models[0])!r}.",
        )
    return models[0]
