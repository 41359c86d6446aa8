"""Undoes what compressors and editors do to a file's bytes."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator

from graphrt import limits
from graphrt.errors import ResourceExhaustedError
from graphrt.fs.failures import corrupt

_CHUNK_BYTES = 1 << 20
# A gzip file can unpack to 1000 times its size. Weights give under 2, and text about 20.
_MOST_GROWTH = 100
_FREE_SHARE_OF_LIMIT = 128  # of tensor_bytes, for small files that are mostly zeros
_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # the encodings that begin with a byte order mark
_CONTROLS = frozenset([*range(0x09), *range(0x0E, 0x1A)])


def is_gzip(head: bytes) -> bool:
    return head.startswith(b"\x1f\x8b")


def gunzip(data: bytes) -> Iterator[bytes]:
    """What `data` unpacks to, in chunks."""
    import gzip
    import zlib

    packed, free = io.BytesIO(data), limits.current().tensor_bytes // _FREE_SHARE_OF_LIMIT
    try:
        with gzip.open(packed) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
                if stream.tell() > max(free, _MOST_GROWTH * packed.tell()):
                    raise ResourceExhaustedError(
                        f"it unpacks to over {_MOST_GROWTH} times its size, and to over {free:,} "
                        f"bytes, which is 1/{_FREE_SHARE_OF_LIMIT} of the tensor_bytes limit.",
                        "if that is meant, unpack it with gunzip, or raise the limit with "
                        "graphrt.limits.configure(tensor_bytes=...) or GRAPHRT_MAX_TENSOR_BYTES.",
                    )
    except (OSError, EOFError, zlib.error) as fault:
        raise corrupt(f"gzip says {str(fault)!r}") from None


def text_encoding(head: bytes) -> str | None:
    """None for a binary file. Every binary graph has control characters in its first node."""
    if head[:1].isascii() and b"\0" not in head[:2]:  # most files, which need not wait for json
        return "utf-8" if _CONTROLS.isdisjoint(head) else None
    import json

    encoding = json.detect_encoding(head)
    if encoding in _MARKED:
        return encoding.removesuffix("-sig")
    text = head.decode(encoding, "replace")
    # Any bytes pass for UTF-16, so without a mark it must begin as a text graph does.
    begins_well = encoding == "utf-8" or re.match(r"\s*(#|[\s!-~]{4})", text, re.ASCII)
    return encoding if begins_well and _CONTROLS.isdisjoint(map(ord, text)) else None


def as_utf8(data: bytes, encoding: str) -> bytes:
    """The text without its mark, and with plain line ends. Bytes that are not UTF-8 stay."""
    if encoding != "utf-8":
        try:
            data = data.decode(encoding).encode()
        except UnicodeError:
            raise corrupt(f"it is not whole {encoding} text") from None
    for _ in range(2):  # converting a marked file often adds a second
        data = data.removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
