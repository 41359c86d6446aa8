"""A GraphDef's versions, and what their numbers change in the meaning of its nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from graphrt.errors import UnimplementedError
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.protobuf.schema import Message
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.shape import SCALAR, UNKNOWN

_PRODUCER = 2474  # the GraphDef version whose op signatures ours follow
_FIRST_WITH_FUNCTIONS = 12
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22  # before it, an empty shape meant any shape
# The ops that can be built here, but that TensorFlow runs only in graphs from before a version.
_RETIRED = {
    op_type: version
    for version, listed in {
        7: "TopK",
        9: "BatchNormWithGlobalNormalization",
        11: "SelfAdjointEig BatchSelfAdjointEig",
        13: "BatchCholesky BatchCholeskyGrad BatchMatrixDeterminant BatchMatrixInverse BatchSvd "
        "BatchMatrixSolve BatchMatrixSolveLs BatchMatrixTriangularSolve BatchSelfAdjointEigV2",
        14: "BatchMatrixBandPart BatchMatrixDiag BatchMatrixDiagPart BatchMatrixSetDiag",
        16: "TensorArray",
        23: "PlaceholderV2",
        25: "RandomPoisson",
        26: "TensorArrayV2",
        27: "MatrixExponential",
    }.items()
    for op_type in listed.split()
}
_STATED_SHAPES = "_output_shapes"  # which TensorFlow's importer applies in graphs of any age


def later_version(format_name: str, needed: int, known: int) -> UnimplementedError:
    return UnimplementedError(
        f"it needs version {needed} of the {format_name} format, and graphrt reads up to {known}.",
        "upgrade graphrt, or export the model with an earlier TensorFlow.",
    )


def check_readable(versions: Message) -> None:
    if versions.min_consumer > _PRODUCER or _PRODUCER in versions.bad_consumers:
        raise later_version("GraphDef", max(versions.min_consumer, _PRODUCER + 1), _PRODUCER)


def record(graph: Graph, versions: Message) -> None:
    """Give a graph that was just read today's meanings, and keep its `versions` for saving."""
    graph.extra["versions"] = serialized = versions.SerializeToString()
    for function in graph.functions.values():  # which may be added to other graphs
        function.extra["versions"] = serialized
    if versions.producer < _FIRST_WITH_SCALAR_PLACEHOLDERS:
        for op in filter(_is_scalar_placeholder, graph.operations):
            if op.attrs.get(_STATED_SHAPES) == [SCALAR]:
                del op.attrs[_STATED_SHAPES]
            else:
                op.set_attr("shape", UNKNOWN)


def take_over(graph: Graph, source: Graph) -> None:
    """Note that `graph` has gained the nodes of `source`."""
    graph.extra["versions"] = _joined(graph, [source.extra["versions"]]).SerializeToString()


def to_save(graph: Graph) -> Message:
    """The versions under which TensorFlow accepts all of the nodes."""
    functions = graph.functions.values()
    versions = _joined(graph, (f.extra["versions"] for f in functions if "versions" in f.extra))
    types = {op.type for body in (graph, *(f.graph for f in functions)) for op in body}
    for op_type in types & _RETIRED.keys():
        versions.producer = min(versions.producer, _RETIRED[op_type] - 1)
    return versions


def attrs_to_add(op: Operation, versions: Message) -> dict[str, Any]:
    """What the node needs to keep its meaning in a file of those `versions`."""
    is_old = versions.producer < _FIRST_WITH_SCALAR_PLACEHOLDERS
    return {_STATED_SHAPES: [SCALAR]} if is_old and _is_scalar_placeholder(op) else {}


def _is_scalar_placeholder(op: Operation) -> bool:
    return op.type == "Placeholder" and op.attrs["shape"] == SCALAR


def _joined(graph: Graph, others: Iterable[bytes]) -> Message:
    """As in TensorFlow: the oldest producer, and only the consumers that every part allows."""
    if "versions" in graph.extra:
        joined = BINARY.Versions.FromString(graph.extra["versions"])
    else:
        oldest = _FIRST_WITH_FUNCTIONS if graph.functions else 0
        joined = BINARY.Versions(producer=_PRODUCER, min_consumer=oldest)
    for other in map(BINARY.Versions.FromString, dict.fromkeys(others)):
        joined.producer = min(joined.producer, other.producer)
        joined.min_consumer = max(joined.min_consumer, other.min_consumer)
        joined.bad_consumers.extend(sorted({*other.bad_consumers} - {*joined.bad_consumers}))
    return joined
