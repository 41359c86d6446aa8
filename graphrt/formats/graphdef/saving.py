"""Writes a graph to a file."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError, ResourceExhaustedError
from graphrt.formats.graphdef.graphs import encode_graph
from graphrt.formats.graphdef.text import from_binary
from graphrt.formats.protobuf import wire
from graphrt.formats.protobuf.tensors import is_one_value
from graphrt.fs import files
from graphrt.ir.graph import Graph
from graphrt.ir.values import Array, LazyArray

_NODE_MARGIN_BYTES = 1 << 16  # so that protobuf is never handed a node that it cannot encode
_MOST_CHARACTERS_A_BYTE = 4  # as in "\377"
_SAMPLE_SIZE = 1 << 20


@limits.reporting_exhaustion()
def save_graph(graph: Graph, path: files.PathLike) -> None:
    """Write `graph` as a GraphDef: text if the name ends in .pbtxt, and otherwise binary.

    The file appears whole or not at all.
    """
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(
            f"the first argument is a {type(graph).__name__}.", "call save_graph(graph, path)."
        )
    target = files.expanded(path)
    with files.replacing(target) as file:
        file.writelines(serialize_graph(graph, text=target.suffix.lower() == ".pbtxt"))


def serialize_graph(graph: Graph, *, text: bool = False) -> Iterator[bytes]:
    """The contents of a GraphDef file, in pieces. One too large is refused before the first."""
    constants = list(_constants(graph))
    stored = sum(map(stored_bytes, constants))
    check_size(stored + _NODE_MARGIN_BYTES, as_text=False)
    if text and stored * _MOST_CHARACTERS_A_BYTE > wire.MAX_MESSAGE_BYTES:
        check_size(sum(map(_likely_characters, constants)), as_text=True)
    size = 0
    for piece in map(from_binary, encode_graph(graph)) if text else encode_graph(graph):
        size += len(piece)
        check_size(size, as_text=text)
        yield piece


def _constants(graph: Graph) -> Iterator[Array | LazyArray]:
    for body in (graph, *(function.graph for function in graph.functions.values())):
        for op in body:
            for value in op.attrs.values():
                for item in value if isinstance(value, list) else (value,):
                    if isinstance(item, np.ndarray | LazyArray) and _is_spelt_out(item):
                        yield item


def _is_spelt_out(value: Array | LazyArray) -> bool:
    return not is_one_value(value) or (value.dtype == object and value.size == 1)


def stored_bytes(value: Array | LazyArray) -> int:
    if not _is_spelt_out(value):
        return 0
    if value.dtype != object:
        return value.nbytes
    framing = 2 * value.size  # a tag and a length for each string
    if isinstance(value, LazyArray) or framing > wire.MAX_MESSAGE_BYTES:
        return framing
    return framing + sum(map(len, value.ravel()))


def _likely_characters(value: Array | LazyArray) -> int:
    """From a sample, since spelling out 2 GiB to find that it is too much takes minutes."""
    if value.dtype == object or value.size == 0:
        return stored_bytes(value)
    step = value.size // _SAMPLE_SIZE | 1
    sample = np.asarray(value).flat[::step].view(np.uint8)
    escaped = np.count_nonzero((sample > ord("~")) | (sample < ord(" "))) / sample.size
    return int(value.nbytes * (1 + (_MOST_CHARACTERS_A_BYTE - 1) * escaped))


def check_size(size: int, *, as_text: bool) -> None:
    if size > wire.MAX_MESSAGE_BYTES:
        form, first = (" as text", "save it in binary, as a .pb file; or ") if as_text else ("", "")
        raise ResourceExhaustedError(
            f"the graph takes {size / 2**30:.2f} GiB{form}, but a GraphDef holds under 2 GiB.",
            f"{first}keep the large weights in variables, and write those to a checkpoint with "
            "Session.save. Assign them from a feed, since an initial value is a constant too.",
        )
