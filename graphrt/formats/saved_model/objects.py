"""The objects of a TF2 SavedModel: which tensor each one is, and under which key it is stored.

TensorFlow's own loader goes by these alone. The main graph and its saver are written for servers,
and may be at odds with them: Keras 3 has the saver restore a second handle for each variable.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from graphrt.errors import UnimplementedError
from graphrt.formats.checkpoint.layout import decode_key
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import Message, parse
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.formats.saved_model.savers import STORED_AS, find_saver
from graphrt.fs.failures import corrupt
from graphrt.ir.attrs import FuncRef
from graphrt.ir.dtypes import resource
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.traits import CALL, VARIABLE


class SavedFunction(NamedTuple):
    """`traces` has a message for each of its concrete functions, by name."""

    spec: Message
    traces: dict[str, Message]


class Capture(NamedTuple):
    """A tensor that a function closes over: of a function's body, or with none of the graph."""

    function: str
    tensor: str


class Objects:
    """`assets` are the names of the tensors that take the assets' paths, in the file's order."""

    def __init__(self, data: bytes, graph: Graph, assets: list[str]) -> None:
        self.graph, self._assets = graph, assets
        self._message = message = parse(OBJECTS.ObjectGraph, data)
        self._nodes, self._traces = message.nodes, message.concrete_functions
        self._tensors: dict[int, Tensor] = {}
        for op in graph:
            if op.traits.control_flow == CALL and (name := op.attrs["f"].name) in self._traces:
                bound = self._traces[name].bound_inputs
                self._tensors |= zip(bound[::-1], op.inputs[::-1], strict=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Objects, (self._message.SerializeToString(), self.graph, self._assets)

    def _node(self, number: int) -> Message:
        if not 0 <= number < len(self._nodes):
            raise corrupt(f"it names object {number} of {len(self._nodes)}")
        return self._nodes[number]

    @functools.cached_property
    def _parents(self) -> dict[int, tuple[int, str]]:
        """The last step of each object's shortest path, in the order that gives keys."""
        parents, order = {0: (0, "")}, [0] if self._nodes else []
        for number in order:
            for child in self._node(number).children:
                if child.node_id not in parents:
                    parents[child.node_id] = number, child.local_name
                    order.append(child.node_id)
        return parents

    def _path(self, number: int) -> list[str]:
        names = []
        while number and number in self._parents:
            number, name = self._parents[number]
            names.append(name)
        return names[::-1]

    def _key(self, number: int) -> str:
        path = "/".join(name.replace(".", "..").replace("/", ".S") for name in self._path(number))
        attribute = next(iter(self._node(number).saveable_objects), "VARIABLE_VALUE")
        return f"{path}/.ATTRIBUTES/{attribute}"

    def agree_with_checkpoint(self) -> None:
        """Have a restore reach the variables and tables that the functions read."""
        if self._restore_call is None:
            self._note_keys()
            return
        restored = set(self._restore_call.inputs)
        for number, tensor in self._tensors.items():
            is_missed = tensor.op.traits.creates == VARIABLE and tensor not in restored
            if is_missed and (twin := self._restored.get(self._key(number))) is not None:
                twin.op.set_attr("shared_name", tensor.op.declared.name)  # type: ignore[attr-defined]

    def _note_keys(self) -> None:
        """For want of a saver, each node says where it is stored."""
        if find_saver(self.graph):
            return
        for op in self.graph:
            if op.traits.creates == VARIABLE:
                op.set_attr(STORED_AS, "")
        for number in self._parents:
            node = self._node(number)
            if node.HasField("variable") or (node.HasField("resource") and node.saveable_objects):
                self.tensor(number).op.set_attr(STORED_AS, self._key(number))

    @functools.cached_property
    def _restore_call(self) -> Operation | None:
        saver = find_saver(self.graph)
        op = self.graph.operation(saver.restore[0]) if saver else None
        return op if op and op.traits.control_flow == CALL and op.functions else None

    @functools.cached_property
    def _restored(self) -> dict[str, Tensor]:
        """The handle into which each key is restored."""
        found = {op.attrs[STORED_AS]: op.outputs[0] for op in self.graph if STORED_AS in op.attrs}
        body, outer = (
            self.graph,
            {op.outputs[0]: op.outputs[0] for op in self.graph if op.traits.creates},
        )
        if (call := self._restore_call) is not None:  # ours restores in the main graph
            body = call.functions[0].graph
            outer = dict(zip(call.functions[0].inputs, call.inputs, strict=False))
        for op in body:
            is_restore = op.traits.overwrites and len(op.inputs) > 1 and op.inputs[0] in outer
            if is_restore and (key := _key_behind(op.inputs[1])):
                found[key.removesuffix("-keys")] = outer[op.inputs[0]]
        return found

    def tensor(self, number: int) -> Tensor:
        """What a function is given for an object that it closes over. It may add nodes."""
        if number not in self._tensors:
            self._tensors[number] = self._find(number)
        return self._tensors[number]

    def _find(self, number: int) -> Tensor:
        node, graph = self._node(number), self.graph
        kind = node.WhichOneof("kind")
        if kind in ("variable", "resource") and self._key(number) in self._restored:
            return self._restored[self._key(number)]
        if kind == "constant":
            return graph.tensor(node.constant.operation)
        if kind == "asset" and 0 <= node.asset.asset_file_def_index < len(self._assets):
            return _asset_path(graph.tensor(self._assets[node.asset.asset_file_def_index]))
        if kind == "variable":
            name = graph.unique_name("saved_variable")
            dtype, shape = node.variable.dtype, tensors.decode_shape(node.variable.shape)
            attrs = {"dtype": tensors.decode_dtype(dtype), "shape": shape, "shared_name": name}
            return graph.add("VarHandleOp", (), attrs, name=name).outputs[0]
        for name in self._creators(node):
            names = {op.attrs.get("shared_name") for op in self._function(name).graph} - {None, ""}
            same = (op for op in graph if op.attrs.get("shared_name") in names and op.outputs)
            return (next(same, None) or self._call(name, [], "saved_resource")).outputs[0]
        raise UnimplementedError(
            f"a function reads {'.'.join(self._path(number))!r}, which is no variable, table, "
            "constant or asset.",
            "export the function as a signature.",
        )

    def _creators(self, node: Message) -> Iterator[str]:
        for child in node.children:
            if child.local_name == "_create_resource":
                yield from self._node(child.node_id).function.concrete_functions

    def _function(self, name: str) -> Function:
        if name not in self.graph.functions or name not in self._traces:
            raise corrupt(f"it lacks the function {name!r}")
        return self.graph.functions[name]

    def add_call(self, trace: str, arguments: list[Tensor], name: str) -> Operation:
        self._function(trace)
        bound = map(self.tensor, self._traces[trace].bound_inputs)
        return self._call(trace, [*arguments, *bound], name)

    def _call(self, trace: str, inputs: list[Tensor], name: str) -> Operation:
        attrs: dict[str, Any] = {"Tin": [tensor.dtype for tensor in inputs], "f": FuncRef(trace)}
        attrs["Tout"] = [tensor.dtype for tensor in self._function(trace).outputs]
        name = self.graph.unique_name(name)
        return self.graph.add("StatefulPartitionedCall", inputs, attrs, name=name, check=False)

    def gradient_call(self, name: str) -> tuple[list[int], list[Capture]]:
        """The inputs of its node to which a gradient function gives something, and its captures."""
        self._function(name)
        trace, captures = self._traces[name], []
        for number in trace.bound_inputs:
            if (node := self._node(number)).HasField("captured_tensor"):
                place = node.captured_tensor.concrete_function, node.captured_tensor.name
                captures.append(Capture(*place))
            else:
                captures.append(Capture("", self.tensor(number).name))
        kinds = [result.WhichOneof("kind") for result in trace.output_signature.list_value.values]
        return [position for position, kind in enumerate(kinds) if kind != "none_value"], captures

    def variables(self) -> dict[int, Message]:
        """By their numbers, nearest to the root first."""
        nodes = {number: self._node(number) for number in self._parents if self._nodes}
        return {
            number: node.variable for number, node in nodes.items() if node.HasField("variable")
        }

    def items_of(self, attribute: str) -> list[int] | None:
        """The objects in the root's list of this name, if it has one."""
        for child in self._nodes[0].children if self._nodes else ():
            if child.local_name == attribute and self._node(child.node_id).HasField("user_object"):
                return [item.node_id for item in self._node(child.node_id).children]
        return None

    def functions(self) -> dict[str, SavedFunction]:
        """By their paths, such as "encoder.embed". Private ones and signatures are left out."""
        found, names = {}, {0: ""}
        for number, (parent, name) in self._parents.items():
            is_public = name == "__call__" or not (name.startswith("_") or name == "signatures")
            if number == 0 or parent not in names or not is_public:
                continue
            node, path = self._node(number), names[parent] + name
            if node.HasField("user_object"):
                names[number] = f"{path}."
            bare = node.bare_concrete_function
            traces = [*node.function.concrete_functions, bare.concrete_function_name]
            if listed := {trace: self._traces[trace] for trace in traces if trace in self._traces}:
                holder = node.function if node.HasField("function") else bare
                found[path] = SavedFunction(holder.function_spec, listed)
        return found


def _key_behind(value: Tensor) -> str | None:
    while value.op.traits.passes_on and value.index < len(value.op.inputs):
        value = value.op.inputs[value.index]
    if value.op.type != "RestoreV2" or len(value.op.inputs) < 2:
        return None
    names = value.op.inputs[1].known.value
    is_listed = names is not None and names.dtype == object and value.index < names.size
    return decode_key(names.flat[value.index]) if is_listed else None  # type: ignore[union-attr]


def _asset_path(given: Tensor) -> Tensor:
    """The initializers keep a fed path in a variable."""
    for user in given.consumers():
        if user.traits.overwrites and user.inputs[0].dtype is resource:
            read = given.graph.add("ReadVariableOp", user.inputs[:1], {"dtype": given.dtype})
            return read.outputs[0]
    return given
