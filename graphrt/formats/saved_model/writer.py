"""Writes a SavedModel, for TensorFlow's two loaders and for ours."""

from __future__ import annotations

import functools
import keyword
from collections.abc import Iterable, Mapping
from typing import BinaryIO

from graphrt.formats.checkpoint.layout import OBJECT_GRAPH_KEY
from graphrt.formats.checkpoint.writer import Item, write_shard
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.graphdef.saving import check_size, serialize_graph
from graphrt.formats.locating import SAVED_MODEL
from graphrt.formats.protobuf import tensors, wire
from graphrt.formats.protobuf.schema import Message
from graphrt.formats.saved_model import portability, state_nodes
from graphrt.formats.saved_model.contents import Contents
from graphrt.formats.saved_model.differentiable import count_iterations, note_argument_shapes
from graphrt.formats.saved_model.editing import add_node, every_node, identity
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.formats.saved_model.meta_graphs import (
    INIT_COLLECTIONS,
    INIT_SIGNATURE,
    SignatureDef,
    TensorInfo,
)
from graphrt.formats.saved_model.object_writer import ObjectWriter, suits_objects
from graphrt.formats.saved_model.savers import ASSET
from graphrt.fs import folders
from graphrt.fs.files import Location
from graphrt.fs.writing import copy_contents
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.traits import VARIABLE
from graphrt.ir.values import Array

_PREDICT = "tensorflow/serving/predict"
_SHARD, _INDEX = "variables/variables.data-00000-of-00001", "variables/variables.index"
_META_GRAPH_FIELD = _GRAPH_FIELD = 2
_MOST_BYTES_HELD = 64 << 20  # a larger graph is encoded twice, the first time for its size


def write_saved_model(contents: Contents, folder: Location) -> None:
    """The folder appears whole or not at all, in place of the SavedModel that it may hold."""
    graph, meta = contents.graph, _meta_graph(contents)
    has_saver = "saver" in graph.extra
    portability.give_valid_names(graph)
    state_nodes.place_assets(contents)
    state_nodes.fill_from_constants(contents, has_saver)
    if not has_saver and not meta.object_graph_def:
        state_nodes.move_constants_into_variables(contents)
    for name, signature in contents.signatures.items():
        _add_signature(name, signature, meta)
    objects = None if contents.meta else _describe_anew(contents, meta)
    items = [*contents.items, *([] if has_saver else _add_saver(contents, objects, meta))]
    _name_initializer(add_node(graph, "NoOp", (), "initializer", contents.initializers), meta)
    portability.make_portable(contents)
    portability.drop_default_attrs(graph)

    files: dict[str, folders.Writer] = {
        name: functools.partial(copy_contents, source) for name, source in contents.files.items()
    }
    index: list[bytes] = []
    if items:
        files[_SHARD] = lambda file: index.append(write_shard(file, items))
        files[_INDEX] = lambda file: file.writelines(index)
    files[SAVED_MODEL.marks[0]] = functools.partial(_write_message, meta, graph)
    folders.replace_folder(folder, files, SAVED_MODEL)


def _meta_graph(contents: Contents) -> Message:
    meta = BINARY.MetaGraph.FromString(contents.meta)
    for name in [name for name, listed in meta.collection_def.items() if not listed.ByteSize()]:
        del meta.collection_def[name]  # looking one up has made it
    meta.meta_info_def.tags[:] = contents.tags or ["serve"]
    meta.meta_info_def.stripped_default_attrs = True
    return meta


def _describe_anew(contents: Contents, meta: Message) -> Array | None:
    """Its assets, and its objects if it can have any. Gives what a checkpoint says of those."""
    graph = contents.graph
    count_iterations(graph)
    for op in (op for op in graph if ASSET in op.attrs):
        asset = meta.asset_file_def.add(filename=op.attrs[ASSET])
        _encode_tensor(TensorInfo(op.outputs[0], op.outputs[0].shape), asset.tensor_info)
    # Without objects, TF2's loader refuses an input that is named "in".
    keys = (key for signature in contents.signatures.values() for key in signature.inputs)
    wants_objects = contents.wants_objects or any(map(keyword.iskeyword, keys))
    if not (wants_objects and suits_objects(contents)):
        note_argument_shapes(graph, [])
        return None
    writer = ObjectWriter(contents, meta.signature_def)
    meta.object_graph_def = writer.message.SerializeToString()
    return writer.for_checkpoint()


def _add_saver(contents: Contents, objects: Array | None, meta: Message) -> list[Item]:
    """Gives what it restores."""
    items = [item for stored in contents.state for item in state_nodes.items_of(stored)]
    items += [] if objects is None else [Item(OBJECT_GRAPH_KEY, objects)]
    meta.ClearField("saver_def")
    if items:
        saver, writes = state_nodes.add_saver(contents.graph, contents.state, objects)
        meta.saver_def.filename_tensor_name = f"{saver.prefix}:0"
        meta.saver_def.save_tensor_name = f"{saver.save[0]}:0"
        meta.saver_def.restore_op_name, meta.saver_def.version = saver.restore[0], "V2"
        if not contents.meta and objects is None:
            _list_variables(contents, writes, meta)
    return items


def _add_signature(name: str, signature: SignatureDef, meta: Message) -> None:
    outputs = dict(signature.outputs)
    for key, (tensor, shape) in outputs.items():
        if tensor.is_ref:  # TF2's loader makes a function of it, which cannot give a reference
            outputs[key] = TensorInfo(identity(tensor, f"{tensor.op.name}/value"), shape)
    if name in meta.signature_def and outputs == signature.outputs:
        return
    message = meta.signature_def[name]
    message.ParseFromString(signature.message)
    message.method_name = signature.method or _PREDICT
    for ports, infos in (message.inputs, signature.inputs), (message.outputs, outputs):
        for key in list(ports if signature.message else infos):
            if not _encode_port(key, infos, ports[key]):
                del ports[key]  # it named a node, which has no value
    message.ClearField("defaults")
    for key, value in signature.defaults.items():
        tensors.encode_tensor(value, message.defaults[key])


def _encode_port(key: str, infos: Mapping[str, TensorInfo], message: Message) -> bool:
    if message.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            setattr(message.coo_sparse, f"{part}_tensor_name", infos[f"{key}/{part}"].tensor.name)
    elif message.HasField("composite_tensor"):
        for index, component in enumerate(message.composite_tensor.components):
            _encode_port(f"{key}/{index}", infos, component)
    elif key in infos:
        _encode_tensor(infos[key], message)
    else:
        return False
    return True


def _encode_tensor(info: TensorInfo, message: Message) -> None:
    message.name, message.dtype = info.tensor.name, info.tensor.dtype.number or message.dtype
    message.ClearField("tensor_shape")
    tensors.encode_shape(info.shape, message.tensor_shape)


def _list_variables(
    contents: Contents, writes: Mapping[Operation, Operation], meta: Message
) -> None:
    """TF2's loader gives each listed one a new handle, which a function naming it would miss."""
    graph = contents.graph
    inner = (op for op in every_node(graph) if op.graph is not graph)
    by_name = {op.attrs["shared_name"] for op in inner if op.traits.creates == VARIABLE}
    for stored in contents.state:
        node, handle = stored.node, stored.node.outputs[0]
        if (
            stored.name is None
            or node not in writes
            or (node.attrs["shared_name"] in by_name and not handle.is_ref)
        ):
            continue
        (read,) = state_nodes.add_read(handle, [node.attrs["dtype"]], f"{node.name}/read")
        variable = OBJECTS.VariableDef(
            variable_name=handle.name,
            initializer_name=writes[node].name,
            snapshot_name=read.name,
            is_resource=not handle.is_ref,
            trainable=stored.trainable,
        )
        for collection in ("variables", "trainable_variables")[: 1 + stored.trainable]:
            meta.collection_def[collection].bytes_list.value.append(variable.SerializeToString())


def _name_initializer(op: Operation, meta: Message) -> None:
    for key in INIT_COLLECTIONS:
        meta.collection_def.pop(key, None)
    meta.collection_def[INIT_COLLECTIONS[0]].node_list.value.append(op.name)
    meta.signature_def.pop(INIT_SIGNATURE, None)
    if meta.object_graph_def:  # without those, TF2's loader would offer it as a signature
        meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = op.name


def _write_message(meta: Message, graph: Graph, file: BinaryIO) -> None:
    held, size = [], 0
    for piece in serialize_graph(graph):
        size += len(piece)
        held += [piece] * (size <= _MOST_BYTES_HELD)
    pieces: Iterable[bytes] = held if size <= _MOST_BYTES_HELD else serialize_graph(graph)
    first = BINARY.MetaGraph(meta_info_def=meta.meta_info_def).SerializeToString()
    first += wire.head(_GRAPH_FIELD, size)
    meta.ClearField("meta_info_def")
    last = meta.SerializeToString(deterministic=True)
    size += len(first) + len(last)
    head = BINARY.SavedModel(saved_model_schema_version=1).SerializeToString()
    head += wire.head(_META_GRAPH_FIELD, size)
    check_size(len(head) + size, as_text=False)
    file.writelines([head, first])
    file.writelines(pieces)
    file.write(last)
