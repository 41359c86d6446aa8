"""Tells from a file's content what it is, and gives a model's message in binary form."""

from __future__ import annotations

import codecs
import itertools
import re
from typing import NamedTuple

from graphrt import files
from graphrt.bundles import table
from graphrt.errors import DataLossError, InvalidArgumentError, ResourceExhaustedError, printable
from graphrt.files import Location
from graphrt.formats import large_tensors
from graphrt.formats.schema import TEXT
from graphrt.protos import wire
from graphrt.protos.schema import corrupt

_HEAD_BYTES = 4096
_MOST_FIELDS_INSPECTED = 16
_EXPORT = "load it in Keras, call model.export(folder), and open that folder."
_ORIGINAL = "open the SavedModel or GraphDef that it was converted from."
_USE_CHECKPOINT = "read it with CheckpointReader, or open its .meta file and call Session.restore."

# How other files begin, what they are, and what to do about it.
_OTHER_FILES = [
    (rb"\s*\Z", "empty", "copy, download or export it again."),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the real file with `git lfs pull`."),
    (rb"\s*<[!?a-zA-Z]", "an HTML or XML page", "download the raw file, not the page about it."),
    (rb"(?s)....TFL3", "a TensorFlow Lite model", _ORIGINAL),
    (rb"\x89HDF\r\n", "an HDF5 file, such as a Keras .h5 model", _EXPORT),
    (rb"(?s)PK\x03\x04.{26}(metadata|config)\.json", "a .keras archive", _EXPORT),
    (rb"PK\x03\x04", "a zip archive", "unpack it, and open the model inside."),
    (rb"(?s).{257}ustar", "a tar archive", "unpack it, and open the model inside."),
    (rb"\x93NUMPY", "a NumPy array", "give the model's path; arrays are feeds."),
    (rb"\x80[\x02-\x05]", "a Python pickle", "export the model as a SavedModel or a GraphDef."),
    (rb'\s*[{\[]\s*["{]', "JSON, such as a TensorFlow.js model", _ORIGINAL),
    (rb"\s*model_checkpoint_path", "a list of checkpoints", _USE_CHECKPOINT),
]
_FIRST_TEXT_FIELDS = {
    "Graph": "node library versions version debug_info",
    "MetaGraph": "meta_info_def graph_def saver_def collection_def signature_def asset_file_def",
    "SavedModel": "saved_model_schema_version meta_graphs",
}
_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]


class Content(NamedTuple):
    message_name: str  # "Graph", "MetaGraph" or "SavedModel"
    data: bytes
    is_text: bool = False
    file: files.OpenFile | None = None  # holds the large tensors, if `data` leaves them out


def read_content(path: Location) -> Content:
    # A remote file is read whole, since nothing keeps it from being replaced.
    if not isinstance(path, files.Url) and files.is_file(path):
        file = files.OpenFile(path)
        head = file.read(0, min(file.size, _HEAD_BYTES))
        if file.size > large_tensors.LARGE_FILE_BYTES and not (_is_gzip(head) or _encoding(head)):
            name = _binary_message_name(file.read, file.size)
            return Content(name, large_tensors.read_without_large_tensors(file, name), file=file)
    data = files.read_bytes(path, wire.MAX_MESSAGE_BYTES)
    if _is_gzip(data):
        data = _decompress(data)
    if encoding := _encoding(data[:_HEAD_BYTES]):
        return _parse_text(_decode(data, encoding))
    return Content(_binary_message_name(lambda start, stop: data[start:stop], len(data)), data)


def _is_gzip(head: bytes) -> bool:
    return head.startswith(b"\x1f\x8b")


def _decompress(data: bytes) -> bytes:
    import gzip
    import io
    import zlib

    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            while chunk := stream.read(1 << 20):
                unpacked.write(chunk)
                if unpacked.tell() > wire.MAX_MESSAGE_BYTES:
                    raise ResourceExhaustedError(
                        "it unpacks to over 2 GiB, more than any GraphDef.", "check what it holds."
                    )
    except (OSError, EOFError, zlib.error) as fault:
        raise corrupt(f"gzip says {str(fault)!r}") from None
    return unpacked.getvalue()


def _encoding(head: bytes) -> str | None:
    """None for a binary file. Every binary graph has control characters in its first node."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    if re.match(rb"([\t-~]\x00){8}", head):
        return "utf-16-le"
    if re.match(rb"(\x00[\t-~]){8}", head):
        return "utf-16-be"
    return None if re.search(rb"[\x00-\x08\x0e-\x19]", head) else "utf-8"


def _decode(data: bytes, encoding: str) -> str:
    """Bytes that are not UTF-8 pass in a comment, and are refused in a string when it is parsed."""
    try:
        return data.decode(encoding, "surrogateescape")
    except UnicodeError:
        raise corrupt(f"it is not whole {encoding} text") from None


def _not_a_model(what: str, fix: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"it is {what}, not a TensorFlow graph.", fix)


def _refuse_other_files(head: bytes) -> None:
    for pattern, what, fix in _OTHER_FILES:
        if re.match(pattern, head):
            raise _not_a_model(what, fix)


def _parse_text(text: str) -> Content:
    from google.protobuf import text_format

    _refuse_other_files(text.lstrip()[:_HEAD_BYTES].encode("utf-8", "surrogateescape"))
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    first = re.match(r"(?:\s|#.*)*+(\w*)", text)
    names = [n for n, fields in _FIRST_TEXT_FIELDS.items() if first and first[1] in fields.split()]
    if not names:
        if re.match(r"(?s)\n.{1,3}(\n|\Z)", text):  # how a binary node begins
            raise corrupt("it ends inside its first node")
        raise _not_a_model(
            f"text that begins {text[:40]!r}", "a text GraphDef begins with `node {`."
        )
    if names[0] != "Graph":
        # Text spells out an Any's content under its type's URL. Our Any has a field of that name.
        text = re.sub(r"(?m)^([ \t]*)\[type\.googleapis\.com/(?:\w+\.)*(\w+)\]", r"\1\2", text)
    message = getattr(TEXT, names[0])()
    try:
        # We declare every field of a graph, so there an unknown one is a slip to report.
        text_format.Parse(text, message, allow_unknown_field=names[0] != "Graph")
    except (text_format.ParseError, ValueError, RecursionError) as fault:
        raise DataLossError(
            f"its text is truncated or malformed: {_describe_text_fault(fault)}.",
            "correct that line, or export the file again.",
        ) from None
    return Content(names[0], message.SerializeToString(), is_text=True)


def _describe_text_fault(fault: Exception) -> str:
    text = re.sub(r"^(\d+):(\d+) : ", r"line \1, column \2: ", str(fault)).rstrip(".")
    return printable(text if len(text) < 240 else f"{text[:120]} ... {text[-120:]}")


def _binary_message_name(read: wire.Read, size: int) -> str:
    head = read(0, min(size, _HEAD_BYTES))
    if read(max(size - len(table.MAGIC), 0), size) == table.MAGIC:
        raise _not_a_model("a checkpoint, which holds only weights", _USE_CHECKPOINT)
    if not head.startswith(b"\n") or head[4:8] == b"TFL3":
        _refuse_other_files(head)
    if head[0] not in b"\x08\x0a\x12\x18\x22\x2a":  # the tags that those messages can begin with
        raise DataLossError(
            f"it is corrupt, or not a TensorFlow graph: it begins {head[:8]!r}.",
            "give a GraphDef, a .meta file or a SavedModel's folder.",
        )
    top = _first_fields(read, 0, size)
    if 1 in top and top[1].wire_type == wire.VARINT:
        if 7 in top:  # both begin with a version number, but only ONNX has a graph here
            raise _not_a_model("an ONNX model", _ORIGINAL)
        return "SavedModel"
    # Field 2 is a GraphDef's functions or a MetaGraphDef's graph. A node has a field 2, its op,
    # where a function has none.
    found = top
    for number in (2, 1):
        if number not in found or found[number].wire_type != wire.DELIMITED:
            return "Graph"
        found = _first_fields(read, found[number].start, found[number].stop)
    return "MetaGraph" if 2 in found else "Graph"


def _first_fields(read: wire.Read, start: int, stop: int) -> dict[int, wire.Field]:
    found = itertools.islice(wire.fields(read, start, stop), _MOST_FIELDS_INSPECTED)
    return {field.number: field for field in found}
