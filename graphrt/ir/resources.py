"""What a node does to the variables, tables and TensorArrays that its inputs name."""

from __future__ import annotations

from graphrt.ir import dtypes
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.traits import TABLE, VARIABLE

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # the shared name that TensorFlow gives for none


def makes_state(op: Operation) -> bool:
    return op.traits.creates in (VARIABLE, TABLE)


def names_state(tensor: Tensor) -> bool:
    """Whether it is a handle to a resource, or a reference to a TF1 variable."""
    return tensor.dtype is dtypes.resource or tensor.is_ref


def takes_ref(op: Operation, position: int) -> bool:
    if (definition := op.definition) is None:
        return True
    return definition.takes_references and definition.flat_inputs(op.attrs)[position][0].is_ref


def only_forwards(op: Operation) -> bool:
    """Whether the node hands its inputs on, to its outputs or its functions, and opens none."""
    return bool(op.traits.passes_on or op.traits.dataflow or op.functions)


def is_read(op: Operation, position: int) -> bool:
    """Whether the node only reads the state that its input at `position` names."""
    return bool(op.traits.reads) or (op.inputs[position].is_ref and not takes_ref(op, position))


def is_write(op: Operation, position: int) -> bool:
    """Whether the node itself may change that state, as one that declares nothing may."""
    return names_state(op.inputs[position]) and not (is_read(op, position) or only_forwards(op))


def may_be_of_variable(op: Operation) -> bool:
    """Whether the state that the node uses is not known to be of another kind."""
    return (op.traits.reads or op.traits.writes) in (None, VARIABLE)
