"""Opens any model: a GraphDef, a .meta file, a SavedModel or a compiled one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from graphrt import limits
from graphrt.errors import InvalidArgumentError, PermissionDeniedError
from graphrt.formats.graphdef.graphs import decode_graph
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.graphdef.versions import later_version
from graphrt.formats.locating import find_model, weights_beside
from graphrt.formats.protobuf.schema import parse
from graphrt.formats.sniffing import Content, OtherKindError, reading
from graphrt.fs import files, kinds
from graphrt.fs.failures import naming
from graphrt.fs.files import Location
from graphrt.ir.graph import Graph, Operation
from graphrt.records import NamedTuple

if TYPE_CHECKING:
    from graphrt.formats.compiled.container import CompiledFile
    from graphrt.formats.saved_model.meta_graphs import SignatureDef
    from graphrt.formats.saved_model.objects import Objects

_ARCHIVES = {kinds.ZIP: "zip", kinds.TAR: "tar"}
_SAVED_MODEL_VERSION = 1
_BUNDLE_SAVER = 2  # earlier savers write single files
_FORMAT_NAMES = {"Graph": "GraphDef", "MetaGraph": "MetaGraphDef", "SavedModel": "SavedModel"}


class Carried(NamedTuple):
    """What saving a model again needs of its file, since the graph may grow."""

    meta: bytes  # the MetaGraphDef, without its graph
    nodes: tuple[Operation, ...]
    op_types: frozenset[str]  # in functions too


class Model(NamedTuple):
    """What a model's file holds. A GraphDef has only the first four."""

    format: str  # "GraphDef", "MetaGraphDef", "SavedModel" or "compiled model"
    is_text: bool
    path: Location  # of the file that was read
    graph: Graph
    tags: tuple[str, ...] = ()
    tag_sets: tuple[tuple[str, ...], ...] = ()  # of every graph in the file
    tensorflow_version: str = ""
    signatures: dict[str, SignatureDef] = {}
    assets: dict[str, str] = {}  # a file in assets/, by the name of the tensor that takes its path
    initializers: tuple[Operation, ...] = ()  # to run once the variables are restored
    checkpoint: Location | None = None  # the prefix of the one that lies with the model
    objects: Objects | None = None  # of a TF2 SavedModel
    collections: dict[str, list[bytes]] = {}  # TF1's lists of variables, as VariableDefs
    carried: Carried | None = None

    @property
    def lacks_weights(self) -> bool:
        """Whether it is a SavedModel that has been parted from its checkpoint."""
        is_bare = self.format == "SavedModel" and not self.checkpoint
        return is_bare and bool(self.variables) and self.has_stored_weights

    @property
    def has_stored_weights(self) -> bool:
        """Whether its variables are meant to be restored, rather than initialized."""
        return "saver" in self.graph.extra or self.objects is not None

    @property
    def variables(self) -> list[Operation]:
        """A node for each variable, with the attributes "dtype" and "shape"."""
        from graphrt.formats.saved_model import savers

        return savers.variable_nodes(self.graph)


def load_graph(path: files.PathLike) -> Graph:
    """The graph of a binary or text GraphDef, a .meta file or a SavedModel, told by content."""
    return _without_weights(path, None).graph


def read_model(path: files.PathLike, tags: str | Iterable[str] | None = None) -> Model:
    """Read the model at `path`. `tags` chooses among the graphs of a SavedModel."""
    model = _without_weights(path, tags)
    if model.format in ("GraphDef", "compiled model"):
        return model
    try:
        prefix = weights_beside(model.path, is_saved_model=model.format == "SavedModel")
    except PermissionDeniedError:  # which some servers say of a file that they lack
        if model.variables:
            raise
        prefix = None
    return model._replace(checkpoint=prefix)


def _without_weights(path: files.PathLike, tags: str | Iterable[str] | None) -> Model:
    file = find_model(path)
    try:
        return _read(file, tags)
    except OtherKindError as error:
        if error.kind not in _ARCHIVES:
            raise
        scheme = _ARCHIVES[error.kind]
    from graphrt.formats.archives import model_in

    return _read(model_in(file, scheme), tags)


def _read(file: Location, tags: str | Iterable[str] | None) -> Model:
    with limits.reporting_exhaustion(), naming(file):
        try:
            with reading(file) as content:
                return _decode(file, content, tags)
        except OtherKindError as error:
            if error.kind is not kinds.COMPILED:
                raise
        if tags is not None:
            raise InvalidArgumentError("a compiled model has no tags.", "leave them out.")
        from graphrt.formats.compiled.container import CompiledFile

        return compiled_model(CompiledFile(file))


def compiled_model(file: CompiledFile) -> Model:
    from graphrt.formats.compiled.portable import read_portable

    graph, signatures, first = read_portable(file)
    return Model(
        "compiled model", False, file.path, graph, signatures=signatures, initializers=first
    )


def _decode(path: Location, content: Content, tags: str | Iterable[str] | None) -> Model:
    kind = _FORMAT_NAMES[content.message_name]
    if kind == "GraphDef":
        if tags is not None:
            raise InvalidArgumentError("a GraphDef has no tags.", "leave them out.")
        return Model(kind, content.is_text, path, decode_graph(content.data, content.large))
    from graphrt.formats.saved_model import meta_graphs, savers

    if kind == "SavedModel":
        saved = parse(BINARY.SavedModel, content.data)
        candidates = list(saved.meta_graphs)
        if candidates and saved.saved_model_schema_version > _SAVED_MODEL_VERSION:
            raise later_version(kind, saved.saved_model_schema_version, _SAVED_MODEL_VERSION)
    else:
        candidates = [parse(BINARY.MetaGraph, content.data)]
    meta = meta_graphs.choose(candidates, tags)
    graph = decode_graph(meta.graph_def, content.large)
    graph.folder = path.parent.absolute()
    meta_graphs.name_anonymous_tables(graph)
    if meta.HasField("saver_def"):
        savers.record_saver(graph, meta.saver_def)
    if meta.saver_def.version != _BUNDLE_SAVER:
        meta_graphs.note_partitions(meta, graph)
    assets, signatures = meta_graphs.assets(meta), meta_graphs.signatures(meta, graph)
    objects = None
    if meta.object_graph_def:
        from graphrt.formats.saved_model.objects import Objects

        objects = graph.extra["objects"] = Objects(meta.object_graph_def, graph, list(assets))
        objects.agree_with_checkpoint()
        if not signatures:
            from graphrt.formats.saved_model.traces import as_signatures

            signatures = as_signatures(objects)
    meta.ClearField("graph_def")
    bodies = graph, *(function.graph for function in graph.functions.values())
    op_types = frozenset([op.type for body in bodies for op in body.operations])
    return Model(
        kind,
        content.is_text,
        path,
        graph,
        tags=meta_graphs.tags_of(meta),
        tag_sets=tuple(map(meta_graphs.tags_of, candidates)),
        tensorflow_version=meta.meta_info_def.tensorflow_version,
        signatures=signatures,
        assets=assets,
        initializers=meta_graphs.initializers(meta, graph, kind == "SavedModel"),
        objects=objects,
        collections=meta_graphs.variable_collections(meta),
        carried=Carried(meta.SerializeToString(), tuple(graph.operations), op_types),
    )
