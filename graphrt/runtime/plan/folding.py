"""Makes constants of the variables that a graph only reads, and tells when that goes stale."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.graph import Function, Graph, Operation, Tensor
from graphrt.ir.resources import is_read, is_write, may_be_of_variable, names_state
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.subgraph import all_operations
from graphrt.ir.traits import TENSOR_ARRAY, VARIABLE

if TYPE_CHECKING:
    from graphrt.ops.stateful.variables import Variable


class Assumptions:
    """What a plan takes for granted about a Session's variables."""

    def __init__(self) -> None:
        self.versions: dict[Variable, int] = {}
        self.shapes: list[tuple[Variable, Shape]] = []

    def changed_values(self) -> list[Variable]:
        return [v for v, version in self.versions.items() if v.version != version]

    def hold(self) -> bool:
        return not self.changed_values() and all(_fits(v, shape) for v, shape in self.shapes)


def assume_shapes(graph: Graph, context: Context, assumptions: Assumptions) -> bool:
    """Loosen each declared shape that the value, or an assignment in `graph`, may contradict.

    TensorFlow lets an assignment change a variable's shape whatever was declared. Returns whether
    any was loosened.
    """
    from graphrt.ops.stateful.variables import variable_of

    ops = all_operations(graph)
    assigned: dict[Hashable, list[Shape]] = {}
    for op in ops:
        if op.traits.family == "Assign":
            target, value = op.inputs
            is_kept = op.attrs["validate_shape"] and _has_value(context, target.known.resource)
            if not is_kept:
                assigned.setdefault(target.known.resource, []).append(value.shape)
    is_loosened = False
    for op in ops:
        if op.traits.creates == VARIABLE:
            variable, shape = variable_of(context, op), op.attrs["shape"]
            for other in (
                *assigned.get(op.outputs[0].known.resource, ()),
                *assigned.get(None, ()),
            ):
                shape = shape.relax(other)
            if not _fits(variable, shape):
                shape = UNKNOWN
            if shape != op.attrs["shape"]:
                op.set_attr("shape", shape)
                is_loosened = True
            assumptions.shapes.append((variable, shape))
    return is_loosened


def unwritten_variables(graph: Graph) -> list[Operation]:
    """The nodes, in functions too, that name a variable which `graph` never writes."""
    ops = all_operations(graph)
    written = {
        tensor.known.resource
        for op in ops
        for position, tensor in enumerate(op.inputs)
        if is_write(op, position) and may_be_of_variable(op)
    }
    if None in written:  # a write to some variable that cannot be told
        return []
    makers = (op for op in ops if op.traits.creates == VARIABLE)
    return [op for op in makers if op.outputs[0].known.resource not in written]


def values_to_fold(
    graph: Graph, context: Context, may_fold: Callable[[Variable], bool], assumptions: Assumptions
) -> dict[Hashable, Any]:
    """The value of each variable that `graph` never writes, by its key."""
    from graphrt.ops.stateful.variables import variable_of

    values: dict[Hashable, Any] = {}
    for op in unwritten_variables(graph):
        variable = variable_of(context, op)
        with variable.lock:
            if (
                may_fold(variable)
                and variable.dtype is op.attrs["dtype"]
                and not variable.dtype.is_handle
                and variable not in assumptions.versions
            ):
                variable.is_folded = True  # without a value too, to notice its getting one
                assumptions.versions[variable] = variable.version
                if (value := variable.value) is not None:
                    values[op.outputs[0].known.resource] = value
    return values


def reads_of(op: Operation, values: Mapping[Hashable, Any]) -> list[int]:
    """The positions at which `op` reads one of the variables in `values`."""
    return [
        position
        for position, tensor in enumerate(op.inputs)
        if names_state(tensor)
        and is_read(op, position)
        and (position or may_be_of_variable(op))
        and tensor.known.resource in values
    ]


def fold_reads(graph: Graph, ops: Sequence[Operation], values: Mapping[Hashable, Any]) -> None:
    """Have `ops`, of `graph` or of its functions, take `values` in place of the variables."""
    owners = {function.graph: function for function in graph.functions.values()}
    reads = [(op, i, op.inputs[i].known.resource) for op in ops for i in reads_of(op, values)]
    for op, position, key in reads:
        _fold_read(op, position, values[key], owners.get(op.graph))
    for function in owners.values():
        function.changed()


def changes_lasting_state(op: Operation, position: int) -> bool:
    """`is_write`, of a variable or a table. TensorArrays and stacks end with their run."""
    return is_write(op, position) and op.traits.writes != TENSOR_ARRAY


def only_reads_variables(op: Operation) -> bool:
    """Whether naming or reading variables is the node's only effect."""
    if VARIABLE in (op.traits.reads, op.traits.creates):
        return True
    is_plain = op.definition is not None and not op.definition.is_stateful
    writes = (is_write(op, i) for i, t in enumerate(op.inputs) if t.is_ref)
    return is_plain and may_be_of_variable(op) and not any(writes)


def _fold_read(op: Operation, position: int, value: Any, owner: Function | None) -> None:
    graph, handle = op.graph, op.inputs[position]
    is_opened = op.traits.reads == VARIABLE and position == 0  # else a reference stands for a value
    held = dtypes.as_dtype(value.dtype)
    if op.attrs.get("dtype", held) is not held:
        return  # it fails when it runs
    if op.traits.family == "IsVariableInitialized":
        value = np.array(True)
    constant = graph.add_constant(value, f"{op.name}/value")
    for earlier in _waits_for(handle):
        constant.op.add_control_input(earlier)
    if not is_opened:
        op.set_input(position, constant)
        return
    op_type, inputs, attrs = _pure_form(op, constant)
    pure = graph.add(
        op_type, inputs, attrs, control_inputs=op.control_inputs, device=op.device, check=False
    )
    _take_over(op, pure, owner)


def _waits_for(handle: Tensor) -> list[Operation]:
    """What keeps a constant in the handle's loop frame and branch, and after the same effects."""
    op = handle.op
    if op.traits.creates == VARIABLE or op.traits.is_placeholder:
        return op.control_inputs
    return [
        op.graph.add("RefIdentity" if handle.is_ref else "Identity", [handle], {"T": handle.dtype})
    ]


def _pure_form(op: Operation, value: Tensor) -> tuple[str, list[Tensor], dict[str, Any]]:
    if op.type == "DisableCopyOnRead":
        return "NoOp", [], {}
    if op.type == "VariableShape":
        return "Shape", [value], {"T": value.dtype, "out_type": op.attrs["out_type"]}
    if op.type not in ("ResourceGather", "ResourceGatherNd"):
        return "Identity", [value], {"T": value.dtype}
    attrs = {"Tparams": value.dtype, "Tindices": op.inputs[1].dtype}
    if op.type == "ResourceGatherNd":
        return "GatherNd", [value, op.inputs[1]], attrs
    batch_dims = op.attrs["batch_dims"]
    axis = op.graph.add_constant(np.array(batch_dims, np.int32), f"{op.name}/axis")
    for earlier in value.op.control_inputs:
        axis.op.add_control_input(earlier)
    return (
        "GatherV2",
        [value, op.inputs[1], axis],
        {**attrs, "Taxis": axis.dtype, "batch_dims": batch_dims},
    )


def _take_over(old: Operation, new: Operation, owner: Function | None) -> None:
    swap = dict(zip(old.outputs, new.outputs, strict=True))
    for before, after in swap.items():
        before.replace_uses(after)
    for later in list(old.control_outputs):
        later.remove_control_input(old)
        later.add_control_input(new)
    if owner is not None:
        owner.outputs = [swap.get(tensor, tensor) for tensor in owner.outputs]
        owner.control_outputs = [op for op in owner.control_outputs if op is not old]
    old.graph.remove(old)
    old.graph.rename(new, old.name)


def _has_value(context: Context, key: Hashable) -> bool:
    return getattr(context.resources.get(key), "has_value", False)


def _fits(variable: Variable, shape: Shape) -> bool:
    return shape.is_compatible_with(variable.shape)
