"""What a MetaGraphDef says about its graph: tags, signatures, assets and initializers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from graphrt.errors import NotFoundError
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import Message, parse
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.formats.saved_model.savers import STORED_AS, STORED_PART
from graphrt.fs.failures import corrupt
from graphrt.ir import registry
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.traits import ANONYMOUS_TABLE
from graphrt.ir.values import Array, LazyArray
from graphrt.records import NamedTuple

INIT_SIGNATURE = "__saved_model_init_op"
_NOT_CALLABLE = (INIT_SIGNATURE, "__saved_model_train_op")
INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


class TensorInfo(NamedTuple):
    """An input or output of a signature. The file often states a shape that inference cannot."""

    tensor: Tensor
    shape: Shape


class SignatureDef(NamedTuple):
    """A sparse or ragged tensor has an entry for each part: "key/indices" ..., or "key/0" ..."""

    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    defaults: dict[str, Array | LazyArray]
    method: str
    message: bytes = b""  # the file's, which tells how the parts belong together


def tags_of(meta: Message) -> tuple[str, ...]:
    return tuple(meta.meta_info_def.tags)


def choose(candidates: list[Message], tags: str | Iterable[str] | None) -> Message:
    """The graph with just those `tags`.

    Without any: the only one, that for serving, or the untagged.
    """
    if not candidates:
        raise corrupt("it holds no graph")
    if tags is None and len(candidates) == 1:
        return candidates[0]
    listed = filter(None, tags.split(",")) if isinstance(tags, str) else tags
    wanted = ["serve"] if listed is None else list(listed)
    by_tags = {frozenset(tags_of(meta)): meta for meta in reversed(candidates)}
    for choice in (wanted, ()) if tags is None else (wanted,):
        if frozenset(choice) in by_tags:
            return by_tags[frozenset(choice)]
    present = " or ".join(str(list(tags_of(meta))) for meta in candidates)
    raise NotFoundError(f"the model has no graph with the tags {wanted}.", f"use {present}.")


def signatures(meta: Message, graph: Graph) -> dict[str, SignatureDef]:
    return {
        name: SignatureDef(
            _tensor_infos(message.inputs, graph),
            _tensor_infos(message.outputs, graph),
            {key: tensors.decode_tensor(value) for key, value in message.defaults.items()},
            message.method_name,
            message.SerializeToString(),
        )
        for name, message in sorted(meta.signature_def.items())
        if name not in _NOT_CALLABLE
    }


def _tensor_infos(messages: Mapping[str, Message], graph: Graph) -> dict[str, TensorInfo]:
    infos = {}
    for key, message in sorted(messages.items()):
        kind = message.WhichOneof("kind")
        if kind == "coo_sparse":
            for part in ("indices", "values", "dense_shape"):
                tensor = graph.tensor(getattr(message.coo_sparse, f"{part}_tensor_name"))
                infos[f"{key}/{part}"] = TensorInfo(tensor, UNKNOWN)
        elif kind == "composite_tensor":
            parts = enumerate(message.composite_tensor.components)
            infos |= _tensor_infos({f"{key}/{index}": part for index, part in parts}, graph)
        elif message.dtype or ":" in message.name:  # otherwise it names a node, which has no value
            is_stated = message.HasField("tensor_shape")
            shape = tensors.decode_shape(message.tensor_shape) if is_stated else UNKNOWN
            infos[key] = TensorInfo(graph.tensor(message.name), shape)
    return infos


def assets(meta: Message) -> dict[str, str]:
    listed = meta.asset_file_def or [
        parse(BINARY.Asset, packed.value) if packed.value else packed.AssetFileDef
        for packed in meta.collection_def["saved_model_assets"].any_list.value
    ]
    return {asset.tensor_info.name: asset.filename for asset in listed}


def initializers(meta: Message, graph: Graph, is_saved_model: bool) -> tuple[Operation, ...]:
    """A SavedModel that names none has its tables and local variables initialized."""
    choices = [
        [info.name for info in meta.signature_def[INIT_SIGNATURE].outputs.values()],
        *(meta.collection_def[key].node_list.value for key in INIT_COLLECTIONS),
    ]
    names = next(filter(None, choices), [])
    if is_saved_model and not names:
        local = (variable.initializer_name for variable in _variables(meta, "local_variables"))
        names = [*filter(None, local), *meta.collection_def["table_initializer"].node_list.value]
        names = [name for name in names if name.partition(":")[0] in graph]
    return tuple(graph.operation(name.partition(":")[0]) for name in names)


def note_partitions(meta: Message, graph: Graph) -> None:
    """Have each part of a partitioned variable say where it is stored, for want of a saver."""
    for variable in _variables(meta, "variables"):
        name, info = variable.variable_name.partition(":")[0], variable.save_slice_info_def
        if info.full_name and name in graph:
            extents = zip(info.var_offset, info.var_shape, strict=False)
            part = ":".join(f"{start},{size}" for start, size in extents)
            graph.operation(name).set_attr(STORED_AS, info.full_name)
            graph.operation(name).set_attr(
                STORED_PART, " ".join([*map(str, info.full_shape), part])
            )


def variable_collections(meta: Message) -> dict[str, list[bytes]]:
    names = ("variables", "local_variables", "trainable_variables")
    return {name: list(meta.collection_def[name].bytes_list.value) for name in names}


def _variables(meta: Message, collection: str) -> list[Message]:
    listed = meta.collection_def[collection].bytes_list.value
    return [parse(OBJECTS.VariableDef, variable) for variable in listed]


def name_anonymous_tables(graph: Graph) -> None:
    """TensorFlow's loader makes each once, for the initializers, signatures and saver alike."""
    for op in graph:
        if op.traits.creates == ANONYMOUS_TABLE:
            definition = registry.op_def(f"{op.type.removeprefix('Anonymous')}V2")
            op.attrs.update(container="", shared_name="", use_node_name_sharing=True)
            op.retype(definition.name, definition)
