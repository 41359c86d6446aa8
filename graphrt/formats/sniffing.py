"""Tells from a file's content what it is, and gives a model's message in binary form."""

from __future__ import annotations

import contextlib
import io
import itertools
import re
from collections.abc import Iterator

from graphrt.errors import DataLossError, InvalidArgumentError, ResourceExhaustedError
from graphrt.formats.graphdef import large_tensors
from graphrt.formats.protobuf import wire
from graphrt.fs import decoding, files, kinds
from graphrt.fs.failures import corrupt
from graphrt.fs.files import Location
from graphrt.fs.kinds import HEAD_BYTES, Kind
from graphrt.records import NamedTuple

_MOST_FIELDS_INSPECTED = 16
_FIRST_TAGS = b"\x08\x0a\x12\x18\x22\x2a"  # what the three messages can begin with


class OtherKindError(InvalidArgumentError):
    kind: Kind


class Content(NamedTuple):
    message_name: str  # "Graph", "MetaGraph" or "SavedModel"
    data: bytes
    is_text: bool = False
    large: large_tensors.LeftOut | None = None  # if `data` leaves them out


@contextlib.contextmanager
def reading(path: Location) -> Iterator[Content]:
    """The content of a model's file, to be decoded within the block."""
    # A remote file is read whole, since nothing keeps it from being replaced.
    if isinstance(path, files.Url) or not files.is_file(path):
        data = files.read_bytes(path, wire.MAX_MESSAGE_BYTES + 1)
    else:
        file = files.OpenFile(path)
        head = file.read(0, min(file.size, HEAD_BYTES))
        least = min(large_tensors.MIDDLING_FILE_BYTES, large_tensors.LARGE_FILE_BYTES)
        if file.size > least and not decoding.is_gzip(head):
            if not decoding.text_encoding(head):
                name = _binary_message_name(file.read, file.size)
                with large_tensors.leaving_out(file, name) as (data, large):
                    yield Content(name, data, large=large)
                return
            if file.size > large_tensors.LARGE_FILE_BYTES:
                _refuse_other_kinds(head)
        _check_size(file.size)
        file.confirm(data := file.read(0, file.size), lambda: file.read(0, file.size))
    yield _whole_content(data)


def _whole_content(data: bytes) -> Content:
    _check_size(len(data))
    for _ in range(2):  # a web server may compress a .gz file again
        if decoding.is_gzip(data):
            data = _unpack(data)
    if encoding := decoding.text_encoding(data[:HEAD_BYTES]):
        return _text_content(decoding.as_utf8(data, encoding))
    return Content(_binary_message_name(lambda start, stop: data[start:stop], len(data)), data)


def _not_a_model(kind: Kind) -> InvalidArgumentError:
    error = OtherKindError(f"it is {kind.what}, not a TensorFlow graph.", kind.fix)
    error.kind = kind
    return error


def _unpack(data: bytes) -> bytes:
    unpacked = io.BytesIO()
    for chunk in decoding.gunzip(data):
        if not unpacked.tell() and not decoding.is_gzip(chunk):
            _refuse_other_kinds(chunk[:HEAD_BYTES])  # before a whole archive is unpacked
        unpacked.write(chunk)
        _check_size(unpacked.tell())
    return unpacked.getvalue()


def _check_size(size: int) -> None:
    if size > wire.MAX_MESSAGE_BYTES:
        raise ResourceExhaustedError(
            "it holds 2 GiB or more, which is more than a GraphDef can.",
            "export the model as a SavedModel, which keeps the weights apart.",
        )


def _refuse_other_kinds(head: bytes) -> None:
    if kind := kinds.of_file(head):
        raise _not_a_model(kind)


def _text_content(data: bytes) -> Content:
    from graphrt.formats.graphdef import text

    beginning = text.first_statements(data)
    if kind := kinds.of_file(beginning):
        raise _not_a_model(kind)
    if name := text.message_name(beginning):
        return Content(name, text.to_binary(data, name), is_text=True)
    if re.match(rb"(?s)\n.{1,3}(\n|\Z)", data):  # how a binary node begins
        raise corrupt("it ends inside its first node")
    what = f"text that begins {beginning.decode(errors='replace')[:40]!r}"
    raise _not_a_model(Kind(what, "give a model's file; a text GraphDef begins with `node {`."))


def _binary_message_name(read: wire.Read, size: int) -> str:
    head = read(0, min(size, HEAD_BYTES))
    if read(max(size - len(kinds.TABLE_END), 0), size) == kinds.TABLE_END:
        raise _not_a_model(kinds.CHECKPOINT)
    if head[0] not in _FIRST_TAGS or b"\0" in head[:8]:  # otherwise it is no other kind
        _refuse_other_kinds(head)
    if head[0] not in _FIRST_TAGS:
        raise DataLossError(
            f"it is corrupt, or not a TensorFlow graph: it begins {head[:8]!r}.",
            "give a GraphDef, a .meta file or a SavedModel's folder.",
        )
    top = _first_fields(read, 0, size)
    if 1 in top and top[1].wire_type == wire.VARINT:
        if 7 in top:  # both begin with a version number, but only ONNX has a graph here
            raise _not_a_model(kinds.ONNX)
        return "SavedModel"
    # Field 2 is a GraphDef's functions, a MetaGraphDef's graph, or that of a SavedModel without
    # a version. Only in a graph does field 1 hold a node.
    with contextlib.suppress(DataLossError):
        if set(top) == {2} and _leads_to_node(read, top, (2, 2, 1)):
            return "SavedModel"
    return "MetaGraph" if _leads_to_node(read, top, (2, 1)) else "Graph"


def _leads_to_node(read: wire.Read, found: dict[int, wire.Field], path: tuple[int, ...]) -> bool:
    """A node has a field 2, its op, where a function has none."""
    for number in path:
        if number not in found or found[number].wire_type != wire.DELIMITED:
            return False
        found = _first_fields(read, found[number].start, found[number].stop)
    return 2 in found


def _first_fields(read: wire.Read, start: int, stop: int) -> dict[int, wire.Field]:
    found = itertools.islice(wire.fields(read, start, stop), _MOST_FIELDS_INSPECTED)
    return {field.number: field for field in found}
