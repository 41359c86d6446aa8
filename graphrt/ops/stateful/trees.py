"""The predictions of boosted trees, as an Estimator exports them.

An ensemble, or a set of bucket boundaries, is kept as a table of strings, so that it is saved,
restored and copied as any table is.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from graphrt.formats.protobuf.schema import Message, Schema, parse
from graphrt.ir import dtypes, traits
from graphrt.ir.context import Context
from graphrt.ir.declare import ArrayModule, Op, at_least, op
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape, merge_dims
from graphrt.ir.values import Array
from graphrt.ops.common import count_of
from graphrt.ops.linalg.pieces import check_interruptions
from graphrt.ops.stateful.table_storage import Table, as_table
from graphrt.ops.text.string_arrays import vector

_MESSAGES = Schema("""
Ensemble { 1 trees: Tree*; 2 weights: float*; 3 notes: Notes*; 4 growth: Growth }
Tree { 1 nodes: Node* }
Node { 1 leaf: Leaf?; 2 at_most: Split?; 3 equal: Split? }
Leaf { 1 vector: Vector; 3 scalar: float }
Vector { 1 values: float* }
Split { 1 feature: int32; 2 value: int32; 3 left: int32; 4 right: int32; 5 column: int32 }
Notes { 3 is_finalized: bool }
Growth { 2 layers_attempted: int64; 3 layer_start: int32; 4 layer_end: int32 }
""")
_DIGEST, _STAMP, _SERIALIZED = range(3)  # the keys of an ensemble's table
_PATHS_AT_ONCE = 1 << 15
_ENSEMBLE, _QUANTILES = (
    "tree_ensemble_handle: resource",
    "quantile_stream_resource_handle: resource",
)
_CONTENTS = "stamp_token: int64, tree_ensemble_serialized: string"


@op("BoostedTreesEnsembleResourceHandleOp", outputs="resource: resource", stateful=True)
@op("BoostedTreesQuantileStreamResourceHandleOp", outputs="resource: resource", stateful=True)
class Handle(Op):
    """A handle to the state of this container and shared name."""

    creates = traits.TABLE
    is_mutable = True

    container: str = ""
    shared_name: str = ""

    @property
    def name(self) -> str:
        return self.shared_name or self.node_name

    @property
    def key(self) -> Hashable:
        return "table", self.container, self.name, type(self).__name__

    def shape(self) -> Shape:
        return SCALAR

    def execute(self, context: Context) -> Table:
        kind = dtypes.int64, dtypes.string, (), True
        return context.resource(self.key, lambda: Table(self.name, *kind))


def _table(handle: Any) -> Table:
    as_table(handle).check_dtypes(dtypes.int64, dtypes.string)
    return handle


def _store(handle: Any, entries: Sequence[bytes]) -> None:
    _table(handle).fill(np.arange(len(entries), dtype=np.int64), vector(list(entries)))


def _read(handle: Any, *keys: int) -> list[bytes]:
    if not len(table := _table(handle)):
        raise FailedPreconditionError(
            f"{table.name!r} has no value.", "run its initializer, or restore a checkpoint, first."
        )
    return table.find(np.array(keys, np.int64), np.array(b"", object)).tolist()


def _parsed(serialized: bytes) -> Message:
    try:
        return parse(_MESSAGES.Ensemble, serialized)
    except DataLossError:
        raise InvalidArgumentError(
            "the string is not a tree ensemble.", "pass what BoostedTreesSerializeEnsemble gave."
        ) from None


@op("BoostedTreesDeserializeEnsemble", f"{_ENSEMBLE}, {_CONTENTS}", stateful=True)
class DeserializeEnsemble:
    """Replaces the trees of an ensemble."""

    writes = traits.TABLE
    overwrites = True

    def shape(self, handle: Known, stamp: Known, serialized: Known) -> None:
        stamp.shape.with_rank(0, "the stamp")
        serialized.shape.with_rank(0, "the serialized ensemble")

    def execute(self, context: Context, handle: Any, stamp: Array, serialized: Array) -> None:
        _parsed(data := serialized.item())
        _store(handle, [hashlib.sha256(data).digest(), stamp.astype("<i8").tobytes(), data])


@op("BoostedTreesCreateEnsemble", f"{_ENSEMBLE}, {_CONTENTS}", stateful=True)
class CreateEnsemble(DeserializeEnsemble):
    """Gives an ensemble its trees, unless it has been given some."""

    def execute(self, context: Context, handle: Any, stamp: Array, serialized: Array) -> None:
        if not len(_table(handle)):
            super().execute(context, handle, stamp, serialized)


@op("BoostedTreesSerializeEnsemble", _ENSEMBLE, _CONTENTS, stateful=True)
class SerializeEnsemble:
    """The stamp and the trees of an ensemble."""

    reads = traits.TABLE

    def shape(self, handle: Known) -> tuple[Shape, ...]:
        return SCALAR, SCALAR

    def execute(self, context: Context, handle: Any) -> tuple[Any, ...]:
        stamp, serialized = _read(handle, _STAMP, _SERIALIZED)
        return int.from_bytes(stamp[:8], "little", signed=True), serialized


@op(
    "BoostedTreesGetEnsembleStates",
    _ENSEMBLE,
    "stamp_token: int64, num_trees: int32, num_finalized_trees: int32, "
    "num_attempted_layers: int32, last_layer_nodes_range: int32",
    stateful=True,
)
class GetEnsembleStates(SerializeEnsemble):
    """How far an ensemble has been grown."""

    def shape(self, handle: Known) -> tuple[Shape, ...]:
        return *[SCALAR] * 4, Shape([2])

    def execute(self, context: Context, handle: Any) -> tuple[Any, ...]:
        stamp, serialized = super().execute(context, handle)
        ensemble = _parsed(serialized)
        count, growth = len(ensemble.trees), ensemble.growth
        is_growing = count > 0 and not any(
            n.is_finalized for n in ensemble.notes[count - 1 : count]
        )
        layer = [growth.layer_start, max(growth.layer_end, 1)]
        return stamp, count, count - is_growing, growth.layers_attempted, layer


@op("IsBoostedTreesEnsembleInitialized", _ENSEMBLE, "is_initialized: bool", stateful=True)
@op(
    "IsBoostedTreesQuantileStreamResourceInitialized",
    _QUANTILES,
    "is_initialized: bool",
    stateful=True,
)
class IsInitialized:
    """Whether the state has been created."""

    reads = traits.TABLE

    def shape(self, handle: Known) -> Shape:
        return SCALAR

    def execute(self, context: Context, handle: Any) -> bool:
        return len(_table(handle)) > 0


class _Forest:
    """The nodes of all trees in flat arrays.

    A node leads to its first child if its input lies in [low, low + span], and a leaf to itself.
    """

    def __init__(self, ensemble: Message, width: int) -> None:
        merge_dims(len(ensemble.trees), len(ensemble.weights), "numbers of trees and of weights")
        limits.check_tensor([sum(len(tree.nodes) for tree in ensemble.trees), width], 4)
        self.inputs: dict[tuple[int, int], int] = {}  # each feature and column that is tested
        rows: list[tuple[int, int, int, int]] = []  # column, low, span and first child
        self.depth, roots, values = 0, [], []
        for tree, weight in zip(ensemble.trees, ensemble.weights, strict=True):
            check_interruptions()
            roots.append(len(rows))
            reached, seen = [(0, 0)], {0}  # in breadth, so that two children are neighbours
            for index, depth in reached:
                node = tree.nodes[index] if 0 <= index < len(tree.nodes) else _MESSAGES.Node()
                self.depth, logits = max(self.depth, depth), [0.0] * width
                if node.HasField("leaf"):
                    logits = node.leaf.vector.values or [node.leaf.scalar]
                    merge_dims(len(logits), width, "length of a leaf and logits_dimension")
                    rows.append((0, 0, 2**32 - 1, len(rows)))
                else:
                    split = node.equal if node.HasField("equal") else node.at_most
                    if len(children := {split.left, split.right} - seen) < 2:
                        raise InvalidArgumentError(
                            f"node {index} of tree {len(roots) - 1} is no leaf, and no split into "
                            "two nodes of its own.",
                            "export the model again.",
                        )
                    seen |= children
                    column = self.inputs.setdefault((split.feature, split.column), len(self.inputs))
                    low = split.value if node.HasField("equal") else -(2**31)
                    rows.append((column, low, split.value - low, roots[-1] + len(reached)))
                    reached += [(split.left, depth + 1), (split.right, depth + 1)]
                values.append(np.float32(weight) * np.array(logits, np.float32))
        self.roots, self.values = np.array(roots, np.intp), np.reshape(values, (len(rows), width))
        self.columns, lows, spans, self.firsts = np.array(rows, np.intp).reshape(-1, 4).T.copy()
        self.lows, self.spans = lows.astype(np.uint32), spans.astype(np.uint32)

    def predict(self, features: list[Array]) -> Array:
        count = len(features[0])
        limits.check_tensor([count, len(self.inputs)], 4)
        inputs = np.empty((count, len(self.inputs)), np.uint32)  # so that differences wrap around
        for position, (feature, column) in enumerate(self.inputs):
            given = features[feature] if 0 <= feature < len(features) else np.empty((count, 0))
            if not 0 <= column < (given := given if given.ndim == 2 else given[:, None]).shape[1]:
                raise InvalidArgumentError(
                    f"a tree tests column {column} of feature {feature}, which is not given.",
                    "pass the features on which the ensemble was trained.",
                )
            inputs[:, position] = given[:, column]
        result = np.zeros((count, self.values.shape[1]), np.float32)
        step = max(_PATHS_AT_ONCE // max(len(self.roots) * result.shape[1], 1), 1)
        for start in range(0, count if len(self.roots) else 0, step):
            part = inputs[start : start + step]
            rows = np.arange(len(part)) * len(self.inputs)
            at = np.broadcast_to(self.roots[:, None], (len(self.roots), len(part)))
            for _ in range(self.depth):
                check_interruptions()
                tested = part.take(self.columns.take(at) + rows)
                at = self.firsts.take(at) + (tested - self.lows.take(at) > self.spans.take(at))
            result[start : start + step] = self.values.take(at, 0).cumsum(0)[-1]  # tree by tree
        return result


@op(
    "BoostedTreesPredict",
    f"{_ENSEMBLE}, bucketized_features: num_bucketized_features * int32",
    "logits: float32",
    stateful=True,
)
class Predict:
    """For each row of the features, the weighted sum of the leaves that it reaches."""

    reads = traits.TABLE

    num_bucketized_features: int = at_least(1)
    logits_dimension: int = at_least(1)

    def shape(self, handle: Known, features: list[Known]) -> Shape:
        count = None
        for known in features:
            shape = known.shape.with_rank_at_least(1, "each feature")
            if (shape.rank or 0) > 1:
                shape.with_rank(2, "a feature of several columns")
            count = merge_dims(count, shape[0], "numbers of rows of the features")
        return Shape([count, self.logits_dimension])

    def execute(self, context: Context, handle: Any, features: list[Array]) -> Array:
        digest, forest = vars(self).get("latest", (None, None))
        if _read(handle, _DIGEST) != [digest]:
            digest, serialized = _read(handle, _DIGEST, _SERIALIZED)
            forest = _Forest(_parsed(serialized), self.logits_dimension)
            vars(self)["latest"] = digest, forest
        return forest.predict(features)


@op(
    "BoostedTreesCreateQuantileStreamResource",
    f"{_QUANTILES}, epsilon: float32, num_streams: int64",
    stateful=True,
)
class CreateQuantileStreams:
    """Gives each of `num_streams` features no bucket boundaries, unless they have some."""

    writes = traits.TABLE
    overwrites = True

    max_elements: int = 2**40

    def shape(self, handle: Known, epsilon: Known, count: Known) -> None:
        limits.check_list(count_of(count, "num_streams") or 0)

    def execute(self, context: Context, handle: Any, epsilon: Array, count: Array) -> None:
        if not len(_table(handle)):
            _store(handle, [b""] * max(int(count), 1))


@op(
    "BoostedTreesQuantileStreamResourceDeserialize",
    f"{_QUANTILES}, bucket_boundaries: num_streams * float32",
    stateful=True,
)
class DeserializeQuantileStreams:
    """Replaces the bucket boundaries of each feature."""

    writes = traits.TABLE
    overwrites = True

    num_streams: int = at_least(1)

    def execute(self, context: Context, handle: Any, boundaries: list[Array]) -> None:
        _store(handle, [each.astype("<f4").tobytes() for each in boundaries])


@op(
    "BoostedTreesQuantileStreamResourceGetBucketBoundaries",
    _QUANTILES,
    "bucket_boundaries: num_features * float32",
    stateful=True,
)
class GetBucketBoundaries:
    """The bucket boundaries of each feature."""

    reads = traits.TABLE

    num_features: int = at_least(0)

    def shape(self, handle: Known) -> list[Shape]:
        return [Shape([None])] * self.num_features

    def execute(self, context: Context, handle: Any) -> list[Array]:
        stored = _read(handle, *range(self.num_features))
        merge_dims(len(handle), max(self.num_features, 1), "numbers of streams and of features")
        return [np.frombuffer(data, "<f4", len(data) // 4) for data in stored]


@op(
    "BoostedTreesBucketize",
    "float_values: num_features * float32, bucket_boundaries: num_features * float32",
    "buckets: num_features * int32",
)
class Bucketize:
    """For each value of each feature, the first boundary that is not below it, or else the last."""

    num_features: int = at_least(0)

    def shape(self, features: list[Known], boundaries: list[Known]) -> list[Shape]:
        for known in boundaries:
            known.shape.with_rank(1, "the boundaries of a feature")
        for known in features:
            if known.shape.rank != 2 or known.shape[1] not in (1, None):  # old exports give columns
                known.shape.with_rank(1, "the values of a feature")
        return [Shape([known.shape[0]]) for known in features]

    def evaluate(self, xp: ArrayModule, features: list[Array], boundaries: list[Array]) -> Any:
        return [
            xp.where(values == values, bounds[:-1].searchsorted(values), 0).reshape(-1)
            for values, bounds in zip(features, boundaries, strict=True)
        ]
