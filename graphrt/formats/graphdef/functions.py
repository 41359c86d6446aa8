"""Function libraries to and from their messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from graphrt.errors import Error, InvalidArgumentError, UnimplementedError
from graphrt.formats.graphdef import nodes
from graphrt.formats.graphdef.attributes import AttrDecoder, encode_attrs
from graphrt.formats.graphdef.messages import BINARY
from graphrt.formats.protobuf import wire
from graphrt.formats.protobuf.schema import Message, Schema, parse, undeclared_fields
from graphrt.formats.protobuf.tensors import decode_dtype
from graphrt.ir import dtypes, registry
from graphrt.ir.attrs import FuncRef
from graphrt.ir.blame import name_node
from graphrt.ir.expansion import check_limits
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.opdef import OpDef
from graphrt.ir.walk import ancestors, dependency_order

# What a file says of an argument is kept on its Placeholder, and so follows it through edits.
_RESOURCE_ID = "_resource_arg_unique_id"
_IS_STATEFUL = wire.encode_varint(17 << 3) + b"\1"  # that field of an Op, set
_GRADIENTS = Schema("Library { 2 gradient: Pair* } Pair { 1 function: string; 2 gradient: string }")


def read_library(graph: Graph, library: Message, decoder: AttrDecoder) -> None:
    """Add the functions of `library` to `graph`, callees first."""
    messages: dict[str, Message] = {}
    generic = []
    for message in library.function:
        name = message.signature.name
        if is_generic(message.signature) or registry.find(name):
            generic.append(wire.delimited(1, _self_contained(message, decoder)))
        elif (first := messages.setdefault(name, message)) is not message and (
            _editable(first) != _editable(message)
        ):
            raise InvalidArgumentError(f"two functions are named {name!r}.", "rename one of them.")
    # Every signature comes before any body, since functions may call each other in a circle.
    stand_ins = Graph()
    for name, message in messages.items():
        graph.functions[name] = _declare(message, graph, stand_ins, decoder)
    for name, message in messages.items():
        try:
            _read_body(graph.functions[name], message, decoder)
        except Error as error:
            error.details.append(f"in function {name!r}")
            raise
    for function in _callees_first(graph.functions.values()):
        graph.functions[function.name] = graph.functions.pop(function.name)
        check_limits(function)
    graph.extra["library"] = b"".join(generic) + undeclared_fields(library)


def generic_functions(graph: Graph) -> bytes:
    """What is carried of its library, less the lists of gradients."""
    data = graph.extra.get("library", b"")
    fields = wire.fields(lambda start, stop: data[start:stop], 0, len(data))
    return b"".join(data[field.head : field.stop] for field in fields if field.number == 1)


def mark_lowered_bodies(graph: Graph) -> None:
    """Tell the functions of each loop or branch that TensorFlow turns into Switch and Merge."""
    for body in (graph, *(function.graph for function in graph.functions.values())):
        for op in body if graph.functions else ():
            if op.attr_values.get("_lower_using_switch_merge") is True:
                for function in op.functions:
                    function.drops_loose_effects = True


def call_custom_gradients(graph: Graph) -> None:
    """Where the library names a function's gradient, make its SymbolicGradient a call of that."""
    if not graph.extra["library"]:
        return
    listed = parse(_GRADIENTS.Library, graph.extra["library"]).gradient
    custom = {pair.function: FuncRef(pair.gradient) for pair in listed}
    for body in (graph, *(function.graph for function in graph.functions.values())):
        for op in body:
            if op.type == "SymbolicGradient" and op.attrs["f"].name in custom:
                call = registry.op_def("PartitionedCall")  # whose signature is the same
                op.retype(call.name, call)
                call.complete_attrs(op.attrs)
                op.set_attr("f", custom[op.attrs["f"].name])
    for function in graph.functions.values():
        function.changed()


def is_generic(signature: Message) -> bool:
    """Whether each call chooses the function's dtypes. Such a one is only carried along."""
    return not all(arg.type for arg in (*signature.input_arg, *signature.output_arg))


def _editable(function: Message) -> Message:
    return BINARY.Function.FromString(function.SerializeToString())


def _self_contained(function: Message, decoder: AttrDecoder) -> bytes:
    """`function`, with the tensors that were left in the file."""
    message = _editable(function)
    for node in message.node_def:
        node.attr[:] = map(decoder.with_contents, node.attr[:])
    return bytes(message.SerializeToString())


def _callees_first(functions: Iterable[Function]) -> list[Function]:
    entered = set()

    def unvisited_callees(function: Function) -> Iterator[Function]:
        entered.add(function)
        return (callee for callee in function.callees() if callee not in entered)

    return dependency_order(list(functions), unvisited_callees)


def _declare(message: Message, outer: Graph, stand_ins: Graph, decoder: AttrDecoder) -> Function:
    """The function with its arguments, and stand-ins for its results."""
    signature = message.signature
    body = Graph()
    body.functions = outer.functions
    notes = {entry.key: decoder.decode(entry.value.attr) for entry in message.arg_attr}
    for entry in message.resource_arg_unique_id:
        notes.setdefault(entry.key, {})[_RESOURCE_ID] = entry.value
    for arg in signature.input_arg:
        nodes.check_name(arg.name)
    taken = {node.name for node in message.node_def}
    inputs = [
        _placeholder(body, _claim(arg.name, taken), arg, notes.get(position, {}))
        for position, arg in enumerate(signature.input_arg)
    ]
    outputs = [_stand_in(stand_ins, arg) for arg in signature.output_arg]
    names = [arg.name for arg in signature.output_arg]
    return Function(signature.name, body, inputs, outputs, output_names=names)


def _stand_in(graph: Graph, arg: Message) -> Tensor:
    name = str(arg.type)
    return graph.operation(name).outputs[0] if name in graph else _placeholder(graph, name, arg, {})


def _placeholder(graph: Graph, name: str, arg: Message, notes: dict[str, Any]) -> Tensor:
    attrs = {key if key.startswith("_") else f"_{key}": value for key, value in notes.items()}
    attrs["dtype"] = decode_dtype(arg.type)
    return graph.add("Placeholder", (), attrs, name=name, check=False).outputs[0]


def _claim(base: str, taken: set[str]) -> str:
    name, count = base, len(taken)
    while name in taken:
        name, count = f"{base}_{count}", count + 1
    taken.add(name)
    return name


def _read_body(function: Function, message: Message, decoder: AttrDecoder) -> None:
    body, signature = function.graph, message.signature
    arguments = dict(zip([arg.name for arg in signature.input_arg], function.inputs, strict=True))
    if len(arguments) < len(function.inputs):
        raise InvalidArgumentError("two of its arguments have one name.", "rename one of them.")
    numbered: dict[str, Tensor] = {}  # the outputs of unknown ops

    def resolve(text: str) -> list[Tensor]:
        name, _, output = text.partition(":")
        if name in arguments and output in ("", "0"):
            return [arguments[name]]
        op = nodes.source_node(body, name)
        if op.definition is not None:
            return _named_outputs(op, op.definition, output)
        if text not in numbered:
            numbered[text] = op.output(len(op.attrs.setdefault(nodes.OUTPUT_NAMES, [])))
            op.attrs[nodes.OUTPUT_NAMES].append(output)
        return [numbered[text]]

    nodes.add_nodes(body, message.node_def, decoder, resolve)
    returned = {pair.key: pair.value for pair in message.ret}
    for position, name in enumerate(function.output_names):
        found = resolve(returned[name]) if name in returned else []
        function.outputs[position] = _result(name, found, function.outputs[position].dtype)
    function.control_outputs = [nodes.source_node(body, pair.value) for pair in message.control_ret]
    originals: list[bytes] = []
    function.attrs = decoder.decode(message.attr, originals)
    for entry in message.arg_attr:
        decoder.decode(entry.value.attr, originals)
    function.extra = {"attrs": originals, **_carried_parts(function, message)}
    function.changed()


def _named_outputs(op: Operation, definition: OpDef, output: str) -> list[Tensor]:
    """What "argument:index" names among the outputs of `op`; without an index, the whole list."""
    argument, _, index = output.partition(":")
    start, position = 0, nodes.output_index(index)
    for arg in definition.outputs:
        stop = start + arg.length(op.attr_values)
        if arg.name == argument and not index:
            return op.outputs[start:stop]
        if arg.name == argument and position is not None and start + position < stop:
            return [op.outputs[start + position]]
        start = stop
    raise nodes.no_such_output(f"{op.name}:{output}")


def _result(name: str, found: list[Tensor], dtype: dtypes.DType) -> Tensor:
    if len(found) != 1 or found[0].dtype not in (dtype, dtypes.unknown):
        names = [tensor.name for tensor in found[:8]]
        raise InvalidArgumentError(
            f"the result {name!r} must be one {dtype} tensor, but is {names}.",
            "correct the function's `ret`, or its signature.",
        )
    found[0].dtype = dtype
    return found[0]


def _carried_parts(function: Function, message: Message) -> dict[str, Any]:
    """What we do not interpret."""
    signature = message.signature
    inputs = zip(function.inputs, signature.input_arg, strict=True)
    outputs = zip(function.output_names, signature.output_arg, strict=True)
    flags = b"".join(wire.delimited(4, attr) for attr in signature.attr)
    flags += _IS_STATEFUL if signature.is_stateful else b""
    notes = {entry.key: undeclared_fields(entry.value) for entry in message.arg_attr}
    return {
        "notes": {
            t.op.name: notes.get(position, b"") for position, t in enumerate(function.inputs)
        },
        "inputs": {tensor.op.name: undeclared_fields(arg) for tensor, arg in inputs},
        "outputs": {name: undeclared_fields(arg) for name, arg in outputs},
        "signature": flags + undeclared_fields(signature),
        "function": undeclared_fields(message),
    }


def encode_function(function: Function) -> Message:
    message = BINARY.Function.FromString(function.extra.get("function", b""))
    signature = message.signature
    signature.MergeFromString(function.extra.get("signature", b""))
    signature.name = function.name
    signature.is_stateful |= function.has_effects
    message.attr.extend(encode_attrs(_current_attrs(function), function.extra.get("attrs", ())))

    argument_ops = {tensor.op for tensor in function.inputs}
    body = [op for op in function.graph if op not in argument_ops]
    arguments = _encode_arguments(function, message, taken={op.name for op in body})

    def reference(tensor: Tensor) -> str:
        return arguments.get(tensor.op) or f"{tensor.op.name}:{_output_name(tensor)}"

    for op in body:
        waits = [f"^{arguments.get(earlier, earlier.name)}" for earlier in op.control_inputs]
        inputs = [*map(reference, op.inputs), *waits]
        message.node_def.append(nodes.encode_node(op, inputs, op.attrs))
    taken = set(arguments.values())
    for name, tensor in zip(function.output_names, function.outputs, strict=True):
        carried = function.extra.get("outputs", {}).get(name, b"")
        saved_name = _add_argument(signature.output_arg, name, tensor, carried, taken)
        message.ret.add(key=saved_name, value=reference(tensor))
    for op in _must_run(function):
        if op not in argument_ops:
            signature.control_output.append(op.name)
            message.control_ret.add(key=op.name, value=op.name)
    return message


def _current_attrs(function: Function) -> dict[str, Any]:
    """The function's attributes, less a list of shapes for arguments that have since changed."""
    attrs = dict(function.attrs)
    if list(function.extra.get("inputs", ())) != [tensor.op.name for tensor in function.inputs]:
        attrs.pop("_input_shapes", None)
    return attrs


def _encode_arguments(
    function: Function, message: Message, taken: set[str]
) -> dict[Operation, str]:
    """Add the arguments to `message`, and return the name under which each was saved."""
    names = {}
    for position, tensor in enumerate(function.inputs):
        op = tensor.op
        carried = function.extra.get("inputs", {}).get(op.name, b"")
        names[op] = _add_argument(message.signature.input_arg, op.name, tensor, carried, taken)
        notes = {key: value for key, value in op.attrs.items() if key.startswith("_")}
        if _RESOURCE_ID in notes:
            message.resource_arg_unique_id.add(key=position, value=notes.pop(_RESOURCE_ID))
        if (unknown := function.extra.get("notes", {}).get(op.name, b"")) or notes:
            saved = message.arg_attr.add(key=position).value
            saved.attr.extend(encode_attrs(notes, function.extra.get("attrs", ())))
            saved.MergeFromString(unknown)
    return names


def _add_argument(args: Message, name: str, tensor: Tensor, carried: bytes, taken: set[str]) -> str:
    if tensor.dtype is dtypes.unknown:
        raise _needs_signature(tensor.op)
    name = re.sub(r"[^a-z0-9_]", "_", name.lower())
    name = _claim(name if name[:1].isalpha() else f"arg_{name}", taken)
    args.add(name=name, type=tensor.dtype.number).MergeFromString(carried)
    return name


def _output_name(tensor: Tensor) -> str:
    op, index = tensor.op, tensor.index
    if op.definition is None:
        if index >= len(op.attrs.get(nodes.OUTPUT_NAMES, ())):
            raise _needs_signature(op)
        return op.attrs[nodes.OUTPUT_NAMES][index]
    for arg in op.definition.outputs:
        count = arg.length(op.attr_values)
        if index < count:
            break
        index -= count
    return f"{arg.name}:{index}"


def _needs_signature(op: Operation) -> Error:
    error = UnimplementedError(
        "it cannot be saved inside a function, since the outputs of its op are not known.",
        "keep the node outside functions, or declare the op.",
    )
    return name_node(error, op.name, op.type)


def _must_run(function: Function) -> list[Operation]:
    """The control outputs, and the other nodes with effects, which TensorFlow would prune."""
    if function.drops_loose_effects:
        return function.control_outputs
    covered = ancestors(function.control_outputs)
    others = [op for op in function.graph if op not in covered and op.definition and op.has_effects]
    return list(dict.fromkeys(function.control_outputs + others))
