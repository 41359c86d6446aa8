"""The nodes that give a saved graph its state: from its checkpoint, assets or constants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from graphrt.errors import UnimplementedError
from graphrt.formats.checkpoint.layout import OBJECT_GRAPH_KEY, encode_key
from graphrt.formats.checkpoint.slices import Part
from graphrt.formats.checkpoint.writer import Item
from graphrt.formats.graphdef.saving import stored_bytes
from graphrt.formats.protobuf import wire
from graphrt.formats.saved_model.contents import Contents, Stored
from graphrt.formats.saved_model.editing import Hoister, add_node, every_node, identity
from graphrt.formats.saved_model.savers import ASSET, Saver
from graphrt.ir import dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array, LazyArray
from graphrt.ir.walk import ancestors

MOST_CONSTANT_BYTES = wire.MAX_MESSAGE_BYTES - (128 << 20)  # the rest is for the nodes
_SHARE_LEFT = 1 / 32  # of that, since TensorFlow's loaders make many copies of a graph


def strings(*texts: str) -> Array:
    return np.array([encode_key(text) for text in texts], object)


def string(text: str) -> Array:
    return strings(text).reshape(())


def held_dtypes(maker: Operation) -> list[DType]:
    return [maker.attrs[n] for n in ("dtype", "key_dtype", "value_dtype") if n in maker.attrs]


def add_write(handle: Tensor, values: Sequence[Tensor], name: str) -> Operation:
    """A node that sets a variable from one tensor, or a table from two."""
    graph, inputs, kinds = handle.graph, [handle, *values], [tensor.dtype for tensor in values]
    if len(values) == 2:
        op_type = "LookupTableImport" if handle.is_ref else "LookupTableImportV2"
        return add_node(graph, op_type, inputs, name, Tin=kinds[0], Tout=kinds[1])
    if handle.is_ref:
        return add_node(graph, "Assign", inputs, name, T=kinds[0], validate_shape=False)
    return add_node(graph, "AssignVariableOp", inputs, name, dtype=kinds[0])


def add_read(handle: Tensor, kinds: Sequence[DType], name: str) -> list[Tensor]:
    """A variable's value, or a table's keys and values."""
    graph = handle.graph
    if len(kinds) == 2:
        op_type = "LookupTableExport" if handle.is_ref else "LookupTableExportV2"
        return add_node(graph, op_type, [handle], name, Tkeys=kinds[0], Tvalues=kinds[1]).outputs
    if handle.is_ref:
        return [identity(handle, name)]
    return add_node(graph, "ReadVariableOp", [handle], name, dtype=kinds[0]).outputs


def _add_variable(
    contents: Contents, name: str, dtype: DType, shape: Shape, *values: Array | LazyArray
) -> Tensor:
    """The handle of a new one, which the model does not list."""
    graph = contents.graph
    taken = {op.attrs.get("shared_name") for op in graph}
    while (name := graph.unique_name(name)) in taken:
        name += "_"
    node = add_node(graph, "VarHandleOp", (), name, dtype=dtype, shape=shape, shared_name=name)
    contents.state.append(Stored(node, values, name))
    return node.outputs[0]


def place_assets(contents: Contents) -> None:
    """TensorFlow feeds their paths to the initializers alone, so signatures get them in variables.

    A constant is left with the file's name.
    """
    graph, hoister = contents.graph, None
    for op in every_node(graph):
        if ASSET in op.attrs and op.graph is not graph:
            if not (hoister := hoister or Hoister(graph)).reaches(op):
                error = UnimplementedError(
                    "it names an asset, but no argument can bring the file's path there.",
                    "read the file outside the function that holds this node.",
                )
                raise name_node(error, op.name, op.type)
            attrs = {ASSET: op.attrs[ASSET], "dtype": dtypes.string, "shape": SCALAR}
            hoister.replace(op, add_node(graph, "Placeholder", (), "asset", **attrs).outputs[0])
    results = (
        t.op for signature in contents.signatures.values() for t, _ in signature.outputs.values()
    )
    served = ancestors(results) - ancestors(contents.initializers)
    for op in graph:
        if ASSET not in op.attrs:
            continue
        if op.type == "Const":
            op.set_attr("value", string(op.attrs[ASSET]))
        if uses := [use for use in op.outputs[0].uses if use[0] in served]:
            handle = _add_variable(contents, f"{op.name}/path", dtypes.string, SCALAR)
            (path,) = add_read(handle, [dtypes.string], f"{handle.op.name}/Read")
            for user, position in uses:
                user.set_input(position, path)
            contents.initializers.append(add_write(handle, op.outputs, f"{handle.op.name}/Assign"))


def fill_from_constants(contents: Contents, has_saver: bool) -> None:
    """For tables that are filled once, and for all that a saver of the graph's own leaves out."""
    graph = contents.graph
    for position, stored in enumerate(contents.state):
        if stored.values and (has_saver or not stored.can_change):
            name = stored.node.name
            values = [graph.add_constant(value, f"{name}/contents") for value in stored.values]
            contents.initializers.append(add_write(stored.node.outputs[0], values, f"{name}/fill"))
            contents.state[position] = stored._replace(values=())


def move_constants_into_variables(contents: Contents) -> None:
    """If they do not fit into one message: the largest, until few are left."""
    alike: dict[int, list[Operation]] = defaultdict(list)
    for op in every_node(contents.graph):
        if op.type == "Const" and isinstance(op.attrs["value"], np.ndarray | LazyArray):
            alike[id(op.attrs["value"])].append(op)
    sizes = {key: stored_bytes(ops[0].attrs["value"]) for key, ops in alike.items()}
    if (total := sum(sizes[key] * len(ops) for key, ops in alike.items())) <= MOST_CONSTANT_BYTES:
        return
    hoister, excess = Hoister(contents.graph), total - MOST_CONSTANT_BYTES * _SHARE_LEFT
    # A table's creator has no variables to read its settings from.
    settings = ancestors(stored.node for stored in contents.state)
    for key in sorted(alike, key=lambda key: -sizes[key] * len(alike[key])):
        if excess <= 0:
            return
        ops = [op for op in alike[key] if op not in settings and ASSET not in op.attrs]
        if ops := list(filter(hoister.reaches, ops)):
            value, dtype, name = ops[0].attrs["value"], ops[0].outputs[0].dtype, ops[0].name
            handle = _add_variable(contents, f"{name}/weights", dtype, Shape(value.shape), value)
            (read,) = add_read(handle, [dtype], f"{handle.op.name}/Read")
            for op in ops:
                hoister.replace(op, read)
            excess -= sizes[key] * len(ops)


def items_of(stored: Stored) -> list[Item]:
    keys = [stored.key] if stored.is_variable else [f"{stored.key}-keys", f"{stored.key}-values"]
    part = Part.parse(stored.part.encode())
    return [Item(key, value, part) for key, value in zip(keys, stored.values, strict=False)]


def add_saver(
    graph: Graph, state: Sequence[Stored], objects: Array | None
) -> tuple[Saver, dict[Operation, Operation]]:
    """Gives too the node that restores each piece. `objects` is what a checkpoint says of them."""
    prefix = add_node(graph, "Placeholder", (), "save/filename", dtype=dtypes.string, shape=SCALAR)
    state = [stored for stored in state if stored.values]

    def listing(name: str, keys: list[str], parts: list[str]) -> list[Tensor]:
        arrays = {"tensor_names": strings(*keys), "shape_and_slices": strings(*parts)}
        return [*prefix.outputs, *(graph.add_constant(a, f"{name}/{n}") for n, a in arrays.items())]

    keys = [item.key for stored in state for item in items_of(stored)]
    parts = [stored.part for stored in state for _ in stored.values]
    kinds = [dtype for stored in state for dtype in held_dtypes(stored.node)]
    writes = {}
    if state:
        inputs = listing("save/RestoreV2", keys, parts)
        read = iter(add_node(graph, "RestoreV2", inputs, "save/RestoreV2", dtypes=kinds).outputs)
        for node, values, *_ in state:
            writes[node] = add_write(node.outputs[0], [next(read) for _ in values], "save/Assign")
    restore = add_node(graph, "NoOp", (), "save/restore_all", writes.values())
    saved = [
        tensor
        for node, *_ in state
        for tensor in add_read(
            node.outputs[0], held_dtypes(node), f"{node.name}/Read/ReadVariableOp"
        )
    ]
    if objects is not None:
        keys, parts, kinds = [*keys, OBJECT_GRAPH_KEY], [*parts, ""], [*kinds, dtypes.string]
        saved.append(graph.add_constant(objects, "save/objects"))
    inputs = [*listing("save/SaveV2", keys, parts), *saved]
    save = add_node(graph, "SaveV2", inputs, "save/SaveV2", dtypes=kinds)
    done = identity(prefix.outputs[0], "save/control_dependency", [save])
    return Saver(prefix.name, (done.op.name,), (restore.name,)), writes
