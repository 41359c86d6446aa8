"""Makes constants of the variables that a graph only reads, and tells when that goes stale."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.function import Function
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.op_types import VARIABLE_OPS
from graphrt.ir.shape import UNKNOWN, Shape
from graphrt.ir.subgraph import all_operations
from graphrt.ir.walk import DATAFLOW_CONTROL
from graphrt.ops.stateful.variables import Variable, variable_of

READS = frozenset({
    "ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "VarIsInitializedOp",
    "IsVariableInitialized", "DisableCopyOnRead",
})  # fmt: skip
TABLE_READS = ("LookupTableFind", "LookupTableSize", "LookupTableExport")
FORWARDS = DATAFLOW_CONTROL | {"Identity", "IdentityN", "RefIdentity"}


class Assumptions:
    """What a plan takes for granted about a Session's variables."""

    def __init__(self) -> None:
        self.versions: dict[Variable, int] = {}
        self.shapes: list[tuple[Variable, Shape]] = []

    def changed_values(self) -> list[Variable]:
        return [v for v, version in self.versions.items() if v.version != version]

    def hold(self) -> bool:
        return not self.changed_values() and all(_fits(v.value, shape) for v, shape in self.shapes)


def assume_shapes(graph: Graph, context: Context, assumptions: Assumptions) -> bool:
    """Loosen each declared shape that the value, or an assignment in `graph`, may contradict.

    TensorFlow lets an assignment change a variable's shape whatever was declared. Returns whether
    any was loosened.
    """
    ops = all_operations(graph)
    assigned: dict[Hashable, list[Shape]] = {}
    for op in ops:
        if op.type in ("Assign", "AssignVariableOp"):
            target, value = op.inputs
            is_kept = op.attrs["validate_shape"] and _has_value(context, target.known.resource)
            if not is_kept:
                assigned.setdefault(target.known.resource, []).append(value.shape)
    is_loosened = False
    for op in ops:
        if op.type in VARIABLE_OPS:
            variable, shape = variable_of(context, op), op.attrs["shape"]
            for other in (
                *assigned.get(op.outputs[0].known.resource, ()),
                *assigned.get(None, ()),
            ):
                shape = shape.relax(other)
            if not _fits(variable.value, shape):
                shape = UNKNOWN
            if shape != op.attrs["shape"]:
                op.set_attr("shape", shape)
                is_loosened = True
            assumptions.shapes.append((variable, shape))
    return is_loosened


def values_to_fold(
    graph: Graph, context: Context, may_fold: Callable[[Variable], bool], assumptions: Assumptions
) -> dict[Hashable, Any]:
    """The value of each variable that `graph` never writes, by its key."""
    ops = all_operations(graph)
    written = {
        tensor.known.resource
        for op in ops
        for position, tensor in enumerate(op.inputs)
        if names_state(tensor) and is_write(op, position) and not _is_other_resource(op)
    }
    if None in written:  # a write to some variable that cannot be told
        return {}
    values: dict[Hashable, Any] = {}
    for op in ops:
        if op.type in VARIABLE_OPS and (key := op.outputs[0].known.resource) not in written:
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
                        values[key] = value
    return values


def reads_of(op: Operation, values: Mapping[Hashable, Any]) -> list[int]:
    """The positions at which `op` reads one of the variables in `values`."""
    return [
        position
        for position, tensor in enumerate(op.inputs)
        if names_state(tensor) and _reads(op, position) and tensor.known.resource in values
    ]


def fold_reads(graph: Graph, ops: Sequence[Operation], values: Mapping[Hashable, Any]) -> None:
    """Have `ops`, of `graph` or of its functions, take `values` in place of the variables."""
    owners = {function.graph: function for function in graph.functions.values()}
    reads = [(op, i, op.inputs[i].known.resource) for op in ops for i in reads_of(op, values)]
    for op, position, key in reads:
        _fold_read(op, position, values[key], owners.get(op.graph))
    for function in owners.values():
        function.changed()


def _reads(op: Operation, position: int) -> bool:
    return op.type in READS or (op.inputs[position].is_ref and not takes_ref(op, position))


def is_write(op: Operation, position: int) -> bool:
    """Whether the node itself may change the state that its input at `position` names."""
    return not (_reads(op, position) or op.type in FORWARDS or op.functions)


def changes_lasting_state(op: Operation, position: int) -> bool:
    """`is_write`, of a variable or a table. TensorArrays and stacks end with their run."""
    return is_write(op, position) and not op.type.startswith((*TABLE_READS, "TensorArray", "Stack"))


def is_read(op: Operation) -> bool:
    """Whether naming or reading variables is the node's only effect."""
    if op.type in READS or op.type in VARIABLE_OPS:
        return True
    is_plain = op.definition is not None and not op.definition.is_stateful
    return is_plain and not any(is_write(op, i) for i, t in enumerate(op.inputs) if t.is_ref)


def names_state(tensor: Tensor) -> bool:
    """Whether it is a handle to a resource, or a reference to a TF1 variable."""
    return tensor.dtype is dtypes.resource or tensor.is_ref


def _fold_read(op: Operation, position: int, value: Any, owner: Function | None) -> None:
    graph, handle = op.graph, op.inputs[position]
    if op.attrs.get("dtype", dtypes.as_dtype(value.dtype)) is not dtypes.as_dtype(value.dtype):
        return  # it fails when it runs
    if op.type in ("VarIsInitializedOp", "IsVariableInitialized"):
        value = np.array(True)
    constant = graph.add_constant(value, f"{op.name}/value")
    for earlier in _waits_for(handle):
        constant.op.add_control_input(earlier)
    if op.type not in READS:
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
    if op.type in VARIABLE_OPS or op.type == "Placeholder":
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


def takes_ref(op: Operation, position: int) -> bool:
    if (definition := op.definition) is None:
        return True
    return definition.takes_references and definition.flat_inputs(op.attrs)[position][0].is_ref


def _is_other_resource(op: Operation) -> bool:
    """Whether the node works on a table, a TensorArray or a stack."""
    return op.type.startswith(("LookupTable", "InitializeTable", "TensorArray", "Stack"))


def _has_value(context: Context, key: Hashable) -> bool:
    return getattr(context.resources.get(key), "value", None) is not None


def _fits(value: Any, shape: Shape) -> bool:
    return not hasattr(value, "shape") or shape.is_compatible_with(value.shape)
