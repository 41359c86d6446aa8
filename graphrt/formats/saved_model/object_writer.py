"""Describes a graph as TF2 does: objects for its state, and a function for each signature.

`tf.saved_model.load` goes by these alone, and servers by the main graph. Large constants lie only
in that, and the functions close over them.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.formats.checkpoint.layout import BUNDLE
from graphrt.formats.graphdef.saving import stored_bytes
from graphrt.formats.protobuf import tensors, wire
from graphrt.formats.protobuf.schema import Message
from graphrt.formats.saved_model.contents import Contents, Stored
from graphrt.formats.saved_model.differentiable import note_argument_shapes
from graphrt.formats.saved_model.editing import add_node, every_node, identity, turn_into
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.formats.saved_model.savers import ASSET
from graphrt.formats.saved_model.state_nodes import add_read, add_write, held_dtypes, string
from graphrt.formats.saved_model.structures import encode
from graphrt.ir import dtypes, nest
from graphrt.ir.attrs import FuncRef
from graphrt.ir.graph import Function, Graph, Operation, Tensor, copy_ops, unique_function_name
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR
from graphrt.ir.traits import VARIABLE
from graphrt.ir.values import Array
from graphrt.ir.walk import dependency_order, predecessors, topological

_FEWEST_BYTES_CAPTURED = 1024
_HANDLE = Known(dtypes.resource, SCALAR)
_REGISTERED_GRADIENT_FIELD = 3  # of a library


def suits_objects(contents: Contents) -> bool:
    """Not with what only TF1 has: references, loop frames, and inputs in the middle of a graph."""
    graph = contents.graph
    inputs = (t for signature in contents.signatures.values() for t, _ in signature.inputs.values())
    return (
        all(tensor.op.traits.is_feedable for tensor in inputs)
        and not any(op.traits.dataflow or op.definition is None for op in graph)
        and not any(tensor.is_ref for op in graph for tensor in op.outputs)
        and not any(
            op.traits.creates == VARIABLE for op in every_node(graph) if op.graph is not graph
        )
    )


class ObjectWriter:
    """It adds functions to the graph, and gives each piece of state its object's key."""

    def __init__(self, contents: Contents, signatures: Mapping[str, Message]) -> None:
        self._graph = graph = contents.graph
        self.message = OBJECTS.ObjectGraph()
        self._numbers: dict[Operation, int] = {}  # of the object that each such node stands for
        self._attributes: dict[int, dict[str, str]] = {}
        labels = (op.attrs.get("_gradient_op_type") for op in every_node(graph))
        self._gradient_labels = list(filter(None, labels))
        self._container("_generic_user_object", {})
        for index, op in enumerate(op for op in graph if ASSET in op.attrs):
            self._numbers[op] = self._add(asset=OBJECTS.AssetObject(asset_file_def_index=index))
        unlisted = list(self._numbers.values())
        variables, trainable = list[int](), list[int]()
        for position, stored in enumerate(contents.state):
            listed, path = (unlisted, "_state") if stored.name is None else (variables, "variables")
            attribute = "VARIABLE_VALUE" if stored.is_variable else "table"
            stored = stored._replace(key=f"{path}/{len(listed)}/.ATTRIBUTES/{attribute}")
            contents.state[position] = stored
            number = self._variable(stored) if stored.is_variable else self._table(stored)
            self._numbers[stored.node] = number
            listed.append(number)
            trainable += [number] * stored.trainable
            if stored.values:
                names = {"name": attribute, "full_name": stored.name or ""}
                self._attributes[number] = {**names, "checkpoint_key": stored.key}
        if contents.initializers:
            unlisted.append(self._initializer(contents.initializers))
        served = {name: self._signature(name, message) for name, message in signatures.items()}
        members = {"variables": variables, "trainable_variables": trainable, "_state": unlisted}
        lists = {
            name: self._container("trackable_list_wrapper", dict(enumerate(numbers)))
            for name, numbers in members.items()
        }
        self._adopt(0, {**lists, "signatures": self._container("signature_map", served)})
        note_argument_shapes(
            graph, [graph.functions[n] for n in sorted(self.message.concrete_functions)]
        )
        for function in list(graph.functions.values()):
            for op in function.graph:
                if op.type == "IdentityN" and "_gradient_function" in op.attrs:
                    self._gradient(op, function)

    def for_checkpoint(self) -> Array:
        """The same objects, with the keys of their values."""
        message = BUNDLE.ObjectGraph()
        for number, node in enumerate(self.message.nodes):
            twin = message.nodes.add(children=[c.SerializeToString() for c in node.children])
            if number in self._attributes:
                twin.attributes.add(**self._attributes[number])
        return np.array(message.SerializeToString(), object)

    def _add(self, **kind: Any) -> int:
        self.message.nodes.add(**kind)
        return len(self.message.nodes) - 1

    def _adopt(self, parent: int, children: Mapping[Any, int]) -> int:
        for name, number in children.items():
            self.message.nodes[parent].children.add(node_id=number, local_name=str(name))
        return parent

    def _container(self, identifier: str, children: Mapping[Any, int]) -> int:
        version = OBJECTS.ObjectVersion(producer=1, min_consumer=1)
        kind = OBJECTS.UserObject(identifier=identifier, version=version)
        return self._adopt(self._add(user_object=kind), children)

    def _variable(self, stored: Stored) -> int:
        node, name = stored.node, stored.name or stored.node.name
        variable = OBJECTS.VariableObject(dtype=node.attrs["dtype"].number, name=name)
        variable.trainable = stored.trainable
        tensors.encode_shape(node.attrs["shape"], variable.shape)
        return self._add(variable=variable)

    def _table(self, stored: Stored) -> int:
        maker, kinds = stored.node, held_dtypes(stored.node)
        number = self._add(resource=OBJECTS.Nothing())
        handle = copy_ops(topological([maker]), self._body())[maker].outputs[0]
        create = self._trace("create_table", handle.graph, [], handle)
        self._adopt(number, {"_create_resource": create})
        if not stored.values:
            return number
        saveable = self.message.nodes[number].saveable_objects["table"]
        handle = (body := self._body()).add_placeholder(_HANDLE, "table")
        key, whole = body.add_placeholder(Known(dtypes.string, SCALAR), "key"), string("")
        results = []
        exported = add_read(handle, kinds, "export")
        for ending, tensor in zip(("-keys", "-values"), exported, strict=True):
            parts = [key, body.add_constant(string(ending))]
            name = add_node(body, "StringJoin", parts, "name", N=2).outputs[0]
            results.append({"name": name, "slice_spec": body.add_constant(whole), "tensor": tensor})
        saveable.save_function = self._trace("save_table", body, [key], results, {handle: number})
        handle = (body := self._body()).add_placeholder(_HANDLE, "table")
        values = [body.add_placeholder(Known(dtype), "restored") for dtype in kinds]
        add_write(handle, values, "import")
        bound = {handle: number}
        saveable.restore_function = self._trace("restore_table", body, values, None, bound)
        return number

    def _initializer(self, steps: Sequence[Operation]) -> int:
        """TensorFlow's loader runs that of each resource, once it has restored the checkpoint."""
        nothing = self._body().add_constant(np.array(0, np.int32))
        create = self._trace("create_nothing", nothing.graph, [], nothing)
        body, _, bound = self._copy([], steps)
        initialize = self._trace("initialize", body, [], None, bound)
        children = {"_create_resource": create, "_initialize": initialize}
        return self._adopt(self._add(resource=OBJECTS.Nothing()), children)

    def _signature(self, name: str, message: Message) -> int:
        find = self._graph.tensor
        # TensorFlow makes a Python parameter of each key.
        names = {key + "_" * keyword.iskeyword(key): i.name for key, i in message.inputs.items()}
        inputs = {key: find(names[key]) for key in sorted(names)}
        outputs = [find(n) for _, info in sorted(message.outputs.items()) for n in _parts(info)]
        body, moved, bound = self._copy(list(inputs.values()), [tensor.op for tensor in outputs])
        arguments = {key: moved[tensor] for key, tensor in inputs.items()}
        results = [moved[tensor] for tensor in outputs]
        number = self._trace(f"signature_{name}", body, arguments, results, bound)
        function = self.message.nodes[number].bare_concrete_function.concrete_function_name
        specs = {key: _structure(key, info) for key, info in message.outputs.items()}
        self.message.concrete_functions[function].output_signature.CopyFrom(encode(specs))
        return number

    def _gradient(self, op: Operation, owner: Function) -> None:
        """Put a custom gradient into TensorFlow's form, which has no handles among its sources.

        Its function takes a gradient for each output, and closes over the rest.
        """
        (gradient,), count = op.functions, op.attrs["_result_count"]
        sources_end = count + len(gradient.outputs)
        passed, kept = op.inputs[:sources_end], op.inputs[sources_end:]
        passed[count:] = [
            add_read(x, [y.dtype], f"{op.name}/read")[0] if x.dtype is dtypes.resource else x
            for x, y in zip(passed[count:], gradient.outputs, strict=True)
        ]
        if any(tensor.dtype.is_handle for tensor in passed):
            return
        body, bound = self._body(), {}
        seeds = [body.add_placeholder(tensor.known.without_value(), "grad") for tensor in passed]
        for tensor in kept:
            place = OBJECTS.CapturedTensor(concrete_function=owner.name)
            place.name = identity(tensor, f"{op.name}/kept").name
            number = self._add(captured_tensor=place)
            bound[body.add_placeholder(tensor.known.without_value(), "kept")] = number
        given = [*seeds[:count], *bound]
        kinds = {"Tin": [t.dtype for t in given], "Tout": [t.dtype for t in gradient.outputs]}
        op_type = "Stateful" * gradient.has_effects + "PartitionedCall"
        call = add_node(body, op_type, given, "gradient", f=FuncRef(gradient.name), **kinds)
        results = [*[None] * count, *call.outputs]
        label = name = self._function("custom_gradient", body, seeds, results, bound)
        while label in self._gradient_labels:  # of nodes whose gradients are lost, too
            label += "_"
        self._gradient_labels.append(label)
        added = [Tensor(op, i, tensor.dtype) for i, tensor in enumerate(passed) if i >= count]
        op.outputs = [*op.outputs[:count], *added]
        turn_into(op, op.type, passed, T=[t.dtype for t in passed], _gradient_op_type=label)
        entry = wire.delimited(1, name.encode()) + wire.delimited(2, label.encode())
        self._graph.extra["library"] += wire.delimited(_REGISTERED_GRADIENT_FIELD, entry)

    def _body(self) -> Graph:
        body = Graph()
        body.functions = self._graph.functions
        return body

    def _copy(
        self, inputs: Sequence[Tensor], roots: Iterable[Operation]
    ) -> tuple[Graph, dict[Tensor, Tensor], dict[Tensor, int]]:
        """A body for `roots`, each tensor's copy, and the object for each further argument."""
        given = {tensor.op for tensor in inputs}

        def is_argument(op: Operation) -> bool:
            return op in given or op in self._numbers or _is_large(op)

        needed = dependency_order(
            [*(tensor.op for tensor in inputs), *roots],
            lambda op: op.control_inputs if is_argument(op) else predecessors(op),
        )
        body, bound = self._body(), {}
        moved = {
            op.outputs[0]: body.add_placeholder(op.outputs[0].known.without_value(), op.name)
            for op in filter(is_argument, needed)
        }
        for op in filter(is_argument, needed):
            if op not in given and op not in self._numbers:
                self._numbers[op] = self._add(constant=OBJECTS.ConstantObject(operation=op.name))
            if op not in given:
                bound[moved[op.outputs[0]]] = self._numbers[op]
        # A constant may wait for effects, which its users then wait for too.
        waiting = [op for op in needed if op.control_inputs and _is_large(op)]
        arguments = [moved.pop(op.outputs[0]) for op in waiting]
        copies = copy_ops([op for op in needed if moved.keys().isdisjoint(op.outputs)], body, moved)
        for op, argument in zip(waiting, arguments, strict=True):
            turn_into(copies[op], "Identity", [argument], T=argument.dtype)
        for op, copy in copies.items():
            copy.attrs.pop("_class", None)
            moved |= zip(op.outputs, copy.outputs, strict=True)
        return body, moved, bound

    def _trace(
        self,
        name: str,
        body: Graph,
        arguments: list[Tensor] | dict[str, Tensor],
        results: Any,
        bound: Mapping[Tensor, int] = {},
    ) -> int:
        """Add a function and its object."""
        name = self._function(name, body, arguments, results, bound)
        bare = OBJECTS.BareTrace(concrete_function_name=name)
        bare.argument_keywords.extend(_by_name(arguments))
        is_named = isinstance(arguments, dict) and len(arguments) > 1
        bare.allowed_positional_arguments = 0 if is_named else len(arguments)
        # As its children, they live as long as the function does.
        children = {f"capture_{index}": number for index, number in enumerate(bound.values())}
        return self._adopt(self._add(bare_concrete_function=bare), children)

    def _function(
        self,
        name: str,
        body: Graph,
        arguments: list[Tensor] | dict[str, Tensor],
        results: Any,
        bound: Mapping[Tensor, int],
    ) -> str:
        """Gives the name that it gets. `results` is a structure of tensors, or None."""
        library, inputs = self._graph.functions, _by_name(arguments)
        name = unique_function_name(library, re.sub(r"\W", "_", name, flags=re.ASCII))
        if results is None:  # in a graph, TensorFlow runs only what gives something
            results = body.add_constant(np.array(0, np.int32))
        leaves = nest.flatten(results)
        outputs = [identity(tensor, "result") for tensor in leaves if tensor is not None]
        library[name] = Function(name, body, [*inputs.values(), *bound], outputs)
        specs = {key: _spec(key, tensor.known) for key, tensor in inputs.items()}
        taken = ((), specs) if isinstance(arguments, dict) else (tuple(specs.values()), {})
        given = [None if tensor is None else _spec("", tensor.known) for tensor in leaves]
        trace = self.message.concrete_functions[name]
        trace.bound_inputs.extend(bound.values())
        trace.canonicalized_input_signature.CopyFrom(encode(taken))
        trace.output_signature.CopyFrom(encode(nest.pack(results, given)))
        return name


def _by_name(arguments: list[Tensor] | dict[str, Tensor]) -> dict[str, Tensor]:
    return arguments if isinstance(arguments, dict) else {t.op.name: t for t in arguments}


def _is_large(op: Operation) -> bool:
    is_plain = op.type == "Const" and op.outputs[0].dtype.kind in "fiucbS"
    return is_plain and stored_bytes(op.attrs["value"]) >= _FEWEST_BYTES_CAPTURED


def _spec(name: str, known: Known) -> Message:
    spec = OBJECTS.TensorSpec(name=name, dtype=known.dtype.number)
    tensors.encode_shape(known.shape, spec.shape)
    return OBJECTS.Structure(tensor_spec_value=spec)


def _parts(info: Message) -> list[str]:
    """The names of an output's tensors, in the order in which a function gives them."""
    if info.HasField("coo_sparse"):
        parts = "indices", "values", "dense_shape"
        return [getattr(info.coo_sparse, f"{part}_tensor_name") for part in parts]
    inner = info.composite_tensor.components
    return [name for part in inner for name in _parts(part)] if inner else [info.name]


def _structure(key: str, info: Message) -> Message:
    if info.HasField("composite_tensor"):
        spec = OBJECTS.TypeSpec.FromString(info.composite_tensor.type_spec)
        return OBJECTS.Structure(type_spec_value=spec)
    dtype, shape = tensors.decode_dtype(info.dtype), tensors.decode_shape(info.tensor_shape)
    if not info.HasField("coo_sparse"):
        return _spec(key, Known(dtype, shape))
    spec = OBJECTS.TypeSpec(type_spec_class="SPARSE_TENSOR_SPEC", type_state=encode((shape, dtype)))
    spec.type_spec_class_name, spec.num_flat_components = "SparseTensorSpec", 3
    return OBJECTS.Structure(type_spec_value=spec)
