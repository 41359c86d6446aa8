"""Writes a graph to a file."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from graphrt import files
from graphrt.errors import InvalidArgumentError, ResourceExhaustedError
from graphrt.formats.graph_def import encode_graph
from graphrt.formats.schema import TEXT
from graphrt.ir.graph import Graph
from graphrt.ir.values import LazyArray
from graphrt.protos import wire
from graphrt.protos.schema import parse
from graphrt.protos.tensors import is_one_value


def save_graph(graph: Graph, path: files.PathLike) -> None:
    """Write `graph` as a GraphDef: text if the name ends in .pbtxt, and otherwise binary.

    The file appears whole or not at all.
    """
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(
            f"the first argument is a {type(graph).__name__}.", "call save_graph(graph, path)."
        )
    target = files.as_path(path)
    with files.replacing(target) as file:
        file.writelines(serialize_graph(graph, text=target.suffix.lower() == ".pbtxt"))


def serialize_graph(graph: Graph, *, text: bool = False) -> Iterator[bytes]:
    """The contents of a GraphDef file, in pieces."""
    _check_size(_constant_bytes(graph))
    size = 0
    for piece in encode_graph(graph):
        size += len(piece)
        _check_size(size)
        yield _as_text(piece) if text else piece


def _as_text(piece: bytes) -> bytes:
    from google.protobuf import text_format

    return text_format.MessageToString(parse(TEXT.Graph, piece), as_utf8=False).encode()


def _constant_bytes(graph: Graph) -> int:
    graphs = [graph, *(function.graph for function in graph.functions.values())]
    values = (value for each in graphs for op in each for value in op.attrs.values())
    arrays = (value for value in values if isinstance(value, np.ndarray | LazyArray))
    return sum(a.nbytes for a in arrays if a.dtype != object and not is_one_value(a))


def _check_size(size: int) -> None:
    if size > wire.MAX_MESSAGE_BYTES:
        raise ResourceExhaustedError(
            f"the graph takes {size / 2**30:.2f} GiB or more, but a GraphDef holds under 2 GiB.",
            "keep the large weights in variables, and write those with Session.save.",
        )
