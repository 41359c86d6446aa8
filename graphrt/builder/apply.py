"""Turns `ops.X(...)` into a node: finds the graph, makes constants, infers attributes."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.builder.constants import constant_for
from graphrt.errors import Error, FailedPreconditionError, InvalidArgumentError
from graphrt.ir import dispatch, dtypes, registry
from graphrt.ir.attrs import convert_attr
from graphrt.ir.blame import name_node
from graphrt.ir.conversion import to_array
from graphrt.ir.devices import nested_device
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Function, Graph, Operation, Tensor, note_variable, scopes
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.opdef import ArgDef, OpDef
from graphrt.ir.operators import Concrete, TensorOperators
from graphrt.ir.values import LazyArray, frozen


class Readable(TensorOperators):
    """A variable: `handle` where an op takes a resource, and else its value at that point."""

    handle: Tensor

    def read_value(self) -> Tensor:
        raise NotImplementedError

    def as_fetch(self) -> Tensor:
        """A read that exists already, so that fetching the variable does not grow the graph."""
        raise NotImplementedError


def apply_op(
    op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None
) -> Any:
    graph = find_graph(inputs)
    if graph is None:
        dispatch.load_eager()
        return dispatch.target(op_type, inputs, attrs, name)
    definition = definition_in(graph, op_type)
    base = name or op_type.lstrip("_")
    try:
        with graph, graph.all_or_nothing():
            stored = convert_attrs(definition, attrs, graph.add_function)
            if op_type == "Const" and "value" in stored:
                stored["value"] = constant_for(graph, stored["value"])
            arguments = convert_inputs(
                definition, inputs, stored, lambda v, t, n: to_tensor(graph, v, t, f"{base}/{n}")
            )
            op = add_in_scope(
                graph, op_type, bind_inputs(definition, arguments, stored), stored, base
            )
    except Error as error:
        raise name_node(error, graph.unique_name(base), op_type) from None
    return group_results(definition, op.attrs, op.outputs, op)


def definition_in(graph: Graph, op_type: str) -> OpDef:
    function = graph.functions.get(op_type)
    return function.definition if function else registry.op_def(op_type)


def find_graph(inputs: Any = ()) -> Graph | None:
    """The graph of the innermost `with` block, or else the innermost one among `inputs`."""
    if scopes.graphs:
        return scopes.graphs[-1]
    symbolic = [t for t in tensors_in(inputs) if not isinstance(t, Concrete)]
    graphs = [(t.handle if isinstance(t, Readable) else t).graph for t in symbolic]
    return max(graphs, key=_nesting_depth, default=None)


def current_graph(inputs: Any = (), what: str = "this") -> Graph:
    graph = find_graph(inputs)
    if graph is None:
        raise FailedPreconditionError(
            f"there is no graph to add {what} to.", "build it inside `with graphrt.Graph() as g:`."
        )
    return graph


def scoped(graph: Graph) -> tuple[list[Operation], str]:
    """The control inputs and the device that the open `with` blocks give a node of `graph`."""
    waits_for: list[Operation] = []
    for block in scopes.control_inputs:
        if block is None:
            waits_for = []
            continue
        opened_in, ops = block
        # A block says nothing about an unrelated graph that is built inside it.
        waits_for += [op for op in ops if opened_in is graph or graph.lies_in(op.graph)]
    return waits_for, functools.reduce(nested_device, scopes.devices, "")


def add_in_scope(
    graph: Graph, op_type: str, inputs: Sequence[Tensor], attrs: Mapping[str, Any], name: str
) -> Operation:
    waits_for, device = scoped(graph)
    name = graph.unique_name(name)
    return graph.add(op_type, inputs, attrs, name=name, control_inputs=waits_for, device=device)


def bind_inputs(
    definition: OpDef, arguments: Sequence[Tensor | list[Tensor]], attrs: dict[str, Any]
) -> list[Tensor]:
    """The flat inputs. Attributes that follow from them are added to `attrs`."""
    if len(arguments) != len(definition.inputs):
        raise definition.wrong_input_count(len(definition.inputs), len(arguments))
    flat: list[Tensor] = []
    for arg, given in zip(definition.inputs, arguments, strict=True):
        if isinstance(given, list) != arg.is_list:
            kind, call = (
                ("a list of tensors", "AddInputList") if arg.is_list else ("one tensor", "AddInput")
            )
            raise InvalidArgumentError(
                f"input {arg.name!r} must be {kind}.", f"give it with {call}."
            )
        tensors = given if isinstance(given, list) else [given]
        if arg.number_attr and attrs.setdefault(arg.number_attr, len(tensors)) != len(tensors):
            raise InvalidArgumentError(
                f"input {arg.name!r} has {len(tensors)} tensors, but {arg.number_attr} is "
                f"{attrs[arg.number_attr]}.",
                "make the lists that share that attribute equally long.",
            )
        if arg.type_list_attr:
            attrs.setdefault(arg.type_list_attr, [tensor.dtype for tensor in tensors])
        elif arg.type_attr and tensors:
            attrs.setdefault(arg.type_attr, tensors[0].dtype)
        flat.extend(tensors)
    return flat


def to_tensor(graph: Graph, value: Any, dtype: DType | None = None, name: str = "Const") -> Tensor:
    """`value` as a tensor: itself, a variable's value, a stack of tensors, or a new constant."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, IndexedSlices):
        return to_tensor(graph, value.to_dense())
    if isinstance(value, Readable):
        note_variable(value)
        return to_tensor(graph, value.handle if dtype is dtypes.resource else value.read_value())
    if isinstance(value, Concrete):
        return value.as_symbolic(graph, name)
    if isinstance(value, Operation):
        raise InvalidArgumentError(
            f"{value.name!r} is a node, not a tensor.",
            "use one of its outputs, as in op.outputs[0].",
        )
    if (inner := next(tensors_in(value), None)) is not None:
        return dispatch.call("Pack", [to_tensor(graph, item, inner.dtype) for item in value])
    if isinstance(value, LazyArray) and dtype in (None, dtypes.as_dtype(value.dtype)):
        return graph.add_constant(value, name)
    return graph.add_constant(constant_for(graph, frozen(to_array(value, dtype))), name)


def convert_attrs(
    definition: OpDef, attrs: Mapping[str, Any], add_function: Callable[[Function], None]
) -> dict[str, Any]:
    """The attributes in their stored form, which holds only the name of a function."""
    stored = {}
    for name, value in attrs.items():
        if name not in definition.attrs:
            raise definition.no_such_attr(name)
        if value is not None:
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, Function):
                    add_function(item)
            stored[name] = convert_attr(name, definition.attrs[name].type, value)
    return stored


def convert_inputs(
    definition: OpDef,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any],
    convert: Callable[[Any, DType | None, str], Any],
) -> list[Any]:
    """A tensor or a list for each argument. `convert` gets a value, its dtype and its argument."""
    if len(inputs) != len(definition.inputs):
        raise definition.wrong_input_count(len(definition.inputs), len(inputs))
    items = [_items_of(arg, given) for arg, given in zip(definition.inputs, inputs, strict=True)]
    types = dict(attrs)
    for arg, values in zip(definition.inputs, items, strict=True):
        if arg.type_attr and (tensor := next(tensors_in(values), None)) is not None:
            types.setdefault(arg.type_attr, tensor.dtype)
    converted = []
    for arg, values in zip(definition.inputs, items, strict=True):
        if arg.type_attr and arg.type_attr not in types and values:
            sharing = zip(definition.inputs, items, strict=True)
            data = [v for other, vs in sharing if other.type_attr == arg.type_attr for v in vs]
            types[arg.type_attr] = _dtype_of_data(definition, arg.type_attr, data)
        listed = types.get(arg.type_list_attr, ())
        wanted = arg.type or types.get(arg.type_attr)
        tensors = [
            convert(value, listed[i] if i < len(listed) else wanted, arg.name)
            for i, value in enumerate(values)
        ]
        converted.append(tensors if arg.is_list else tensors[0])
    return converted


def _items_of(arg: ArgDef, given: Any) -> list[Any]:
    if not arg.is_list:
        return [given]
    if not isinstance(given, list | tuple):
        raise InvalidArgumentError(f"input {arg.name!r} must be a list.", "put it in [brackets].")
    return list(given)


def _dtype_of_data(definition: OpDef, type_attr: str, data: list[Any]) -> DType:
    """The dtype for inputs that are all plain data: NumPy's if any has one, else one that fits."""
    for value in data:
        if isinstance(value, np.ndarray | np.generic | LazyArray):
            return dtypes.as_dtype(value.dtype)
    attr = definition.attrs[type_attr]
    found = [dtypes.as_dtype(array.dtype) for array in map(to_array, data) if array.size]
    natural = max(found, key=lambda d: (d.is_complex, d.is_floating, d.itemsize), default=None)
    if natural is not None and (not attr.allowed_values or natural in attr.allowed_values):
        return natural
    preferred = [attr.default, dtypes.float32, dtypes.int32, *attr.allowed_values]
    return next(d for d in preferred if d and (not attr.allowed_values or d in attr.allowed_values))


def tensors_in(value: Any) -> Iterator[Tensor | Readable | Concrete]:
    if isinstance(value, Tensor | Readable | Concrete):
        yield value
    elif isinstance(value, IndexedSlices):
        yield from tensors_in(value.values)
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):
                yield from tensors_in(item)


def _nesting_depth(graph: Graph) -> int:
    return 0 if graph.outer is None else 1 + _nesting_depth(graph.outer)


def group_outputs(definition: OpDef, attrs: Mapping[str, Any], flat: Sequence[Any]) -> list[Any]:
    """One entry for each output argument: an item of `flat`, or a list of them."""
    rest = iter(flat)
    return [
        [next(rest) for _ in arg.dtypes(attrs)] if arg.is_list else next(rest)
        for arg in definition.outputs
    ]


def group_results(
    definition: OpDef, attrs: Mapping[str, Any], outputs: Sequence[Any], otherwise: Any
) -> Any:
    """An op's flat `outputs` as its function returns them, or `otherwise` if there are none."""
    if not definition.outputs:
        return otherwise
    results = group_outputs(definition, attrs, outputs)
    if len(results) == 1:
        return results[0] if outputs else otherwise
    return _result_type(tuple(arg.name for arg in definition.outputs))(*results)


@functools.cache
def _result_type(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("Outputs", fields, rename=True)
