"""Models in protobuf's text format, to and from binary."""

from __future__ import annotations

import re

from graphrt.errors import DataLossError, InvalidArgumentError, printable
from graphrt.formats.graphdef import size_check
from graphrt.formats.graphdef.messages import TEXT
from graphrt.formats.protobuf.schema import drop_unknown_fields, parse, unknown_field
from graphrt.fs.kinds import HEAD_BYTES

_FIRST_FIELDS = {
    "Graph": b"node library versions version debug_info",
    "MetaGraph": b"meta_info_def graph_def saver_def collection_def signature_def asset_file_def",
    "SavedModel": b"saved_model_schema_version meta_graphs",
}


def first_statements(text: bytes) -> bytes:
    """The beginning of what follows the first blanks and comments."""
    preamble = re.match(rb"(?:\s++|#.*+)*+", text)
    start = preamble.end() if preamble else 0
    return text[start : start + HEAD_BYTES]


def message_name(statements: bytes) -> str | None:
    """Which of the three messages begins so."""
    first = re.split(rb"\W", statements, maxsplit=1)[0]
    return next((name for name, fields in _FIRST_FIELDS.items() if first in fields.split()), None)


def to_binary(text: bytes, name: str) -> bytes:
    from google.protobuf import text_format

    size_check.check_text(text)
    if name != "Graph":
        # Text spells out an Any's content under its type's URL. Our Any has a field of that name.
        text = re.sub(rb"\[type\.googleapis\.com/(?:\w+\.)*(\w+)\](?=\s*:?\s*[{<])", rb"\1", text)
    message = getattr(TEXT, name)()
    try:
        # Bytes that are not UTF-8 pass in a comment, and are refused in a string. We declare
        # every field of a graph, so there an unknown one is a slip to report.
        decoded = text.decode("utf-8", "surrogateescape")
        text_format.Parse(decoded, message, allow_unknown_field=name != "Graph")
    except (text_format.ParseError, ValueError, RecursionError, SystemError) as fault:
        # A SystemError is protobuf failing to look up a name that is not UTF-8.
        cause = "a name is not UTF-8" if isinstance(fault, SystemError) else _describe(fault)
        raise DataLossError(
            f"its text is truncated or malformed: {cause}.",
            "correct that line, or export the file again.",
        ) from None
    return message.SerializeToString()


def _describe(fault: Exception) -> str:
    text = re.sub(r"^(\d+):(\d+) : ", r"line \1, column \2: ", str(fault)).rstrip(".")
    return printable(text if len(text) < 240 else f"{text[:120]} ... {text[-120:]}")


def from_binary(graph_def: bytes) -> bytes:
    from google.protobuf import text_format

    try:
        message = parse(TEXT.Graph, graph_def)
    except DataLossError:
        raise _no_spelling("a field that we only carry, and cannot decode") from None
    if drop_unknown_fields(message, graph_def):
        raise _no_spelling(f"the unknown field {unknown_field(parse(TEXT.Graph, graph_def))}")
    return text_format.MessageToString(message, as_utf8=False).encode()


def _no_spelling(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"the graph cannot be saved as text, which has no spelling for {printable(what)}.",
        "save it in binary, as a .pb file, which keeps every field.",
    )
