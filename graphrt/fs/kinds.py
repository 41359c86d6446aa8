"""Recognizes the files that are given in place of a model or a checkpoint, by their first bytes."""

from __future__ import annotations

import codecs
import re

from graphrt.fs.decoding import text_encoding
from graphrt.records import NamedTuple

HEAD_BYTES = 4096
COMPILED_MAGIC = b"\x89GRT\0\r\n\x1a"
TABLE_END = (0xDB4775248B80FB57).to_bytes(8, "little")  # a checkpoint's index is told by its last


PREVIOUS = ".graphrt.previous"  # in a folder that is being replaced file by file: what was there


class FolderKind(NamedTuple):
    """A folder is one if it holds any of `marks`. Those and `parts` are replaced with it."""

    what: str
    marks: tuple[str, ...]
    parts: tuple[str, ...]


class Kind(NamedTuple):
    what: str  # as in "it is ..."
    fix: str


_EXPORT = "load it in Keras, call model.export(folder), and open that folder."
_ORIGINAL = "open the SavedModel or GraphDef that it was converted from."
_CONVERT = "convert the model to a SavedModel or a GraphDef, or run it in its own framework."
_UNPACK = "unpack it, and open the model inside."
_USE_CHECKPOINT = "read it with CheckpointReader, or open its .meta file and call Session.restore."
_FEED = "give the model's path; arrays and images are feeds."

EMPTY = Kind("empty", "copy, download or export it again.")
LFS_POINTER = Kind("a Git LFS pointer", "fetch the real file with `git lfs pull`.")
PAGE = Kind("an HTML or XML page", "download the raw file, not a page about it.")
CHECKPOINT = Kind("a checkpoint, which holds only weights", _USE_CHECKPOINT)
COMPILED = Kind("a compiled model", "open it, as it was written, with load_compiled.")
KERAS = Kind("a Keras model in the .keras format", _EXPORT)
ONNX = Kind("an ONNX model", f"{_ORIGINAL[:-1]}, or run it with ONNX Runtime.")
ZIP = Kind("a zip archive", _UNPACK)
TAR = Kind("a tar archive", _UNPACK)

_ZIP_MEMBER = rb"PK\x03\x04.{26}"  # the first one's name follows
_BINARY_KINDS = [
    (COMPILED_MAGIC, COMPILED),
    (rb"...\0TFL3", Kind("a TensorFlow Lite (TFLite) model", _ORIGINAL)),
    (rb"...\0ORTM", ONNX),
    (rb"\x89HDF\r\n", Kind("an HDF5 file, such as a Keras .h5 model", _EXPORT)),
    (_ZIP_MEMBER + rb"(metadata\.json|config\.json|model\.weights\.)", KERAS),
    (_ZIP_MEMBER + rb"[^/\0]*/data\.pkl|\x80\x02\x8a\nl\xfc", Kind("a PyTorch file", _CONVERT)),
    (rb"\x93NUMPY|" + _ZIP_MEMBER + rb"\w+\.npy", Kind("a file of NumPy arrays", _FEED)),
    (rb"PK(\x03\x04|\x05\x06)", ZIP),
    (rb".{257}ustar(\x0000|  \0)", TAR),
    (rb"\x1f\x8b\x08", Kind("compressed with gzip", "unpack it with gunzip.")),
    (
        rb"BZh\d1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a",
        Kind("compressed with bzip2, xz, zstd, 7-Zip or RAR", _UNPACK),
    ),
    (rb"\x80([\x02\x03][c}\](]|[\x04\x05]\x95)", Kind("a Python pickle", _CONVERT)),
    (rb'....\0\0\0\0\{"', Kind("a safetensors file, which holds only weights", _CONVERT)),
    (rb"GGUF.\0\0\0", Kind("a GGUF model", _CONVERT)),
    (rb"\x89PNG\r\n|\xff\xd8\xff", Kind("an image", _FEED)),
    (rb".{23}brain\.Event", Kind("a TensorBoard log", "open the exported model instead.")),
]
_TEXT_KINDS = [
    (rb"version https://(git-lfs|hawser)\.", LFS_POINTER),
    (rb"(\.\./)*(\.git)?/annex/objects/", Kind("a git-annex pointer", "run `git annex get`.")),
    (rb"<[!?a-zA-Z]", PAGE),
    (rb'[<{]?\s*"?ir_version\b', ONNX),
    (
        rb'[{\[]\s*["{]',
        Kind("JSON, such as a TensorFlow.js model or a server's error", _ORIGINAL),
    ),
    (rb"model_checkpoint_path", Kind("a list of checkpoints", _USE_CHECKPOINT)),
]


def of_file(head: bytes) -> Kind | None:
    """What a file that begins so is, unless it may be one of ours."""
    if not head:
        return EMPTY
    kind = _first_match(_BINARY_KINDS, head)
    # A binary graph begins with a newline and any byte, and so can begin as these do.
    if kind is None and text_encoding(head) == "utf-8":
        return _first_match(_TEXT_KINDS, head.removeprefix(codecs.BOM_UTF8).lstrip())
    return kind


def _first_match(table: list[tuple[bytes, Kind]], head: bytes) -> Kind | None:
    return next((kind for pattern, kind in table if re.match(pattern, head, re.DOTALL)), None)
