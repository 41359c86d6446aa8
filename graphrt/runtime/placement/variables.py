"""Chooses the variables that stay on a device from run to run."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from graphrt.backends.interface import DeviceKernel
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.resources import may_be_of_variable, names_state, only_forwards
from graphrt.runtime.placement.constraints import DeviceConstraints


def variable_kernels(
    ops: Iterable[Operation], constraints: DeviceConstraints
) -> dict[Operation, DeviceKernel]:
    """For the nodes that use only such variables.

    One that the host must open, as for a sparse update, would go to and fro in each run.
    """
    found: dict[Operation, DeviceKernel] = {}
    on_host: set[Hashable] = set()
    for op in ops:
        variables = list(filter(names_state, op.inputs))
        if not variables or not may_be_of_variable(op):
            continue
        device, (dtype, is_data) = constraints.device(op), _contents(variables[0])
        if device and is_data and device.holds(dtype) and (kernel := device.variable_kernel(op)):
            found[op] = kernel
            variables = [
                t for i, t in enumerate(op.inputs) if t.is_ref and i not in kernel.host_inputs
            ]
        elif _leaves_value_alone(op):
            continue
        on_host.update(tensor.known.resource for tensor in variables)
    return {
        op: kernel for op, kernel in found.items() if op.inputs[0].known.resource not in on_host
    }


def _contents(variable: Tensor) -> tuple[dtypes.DType, bool]:
    """Its dtype, and whether it is more than the host's counters and sizes."""
    known = variable.known if variable.is_ref else variable.known.item
    if known is None:
        return dtypes.unknown, False
    return known.dtype, known.shape.rank != 0 and known.dtype is not dtypes.int32


def _leaves_value_alone(op: Operation) -> bool:
    is_query = op.traits.family in ("IsVariableInitialized", "VariableShape", "DisableCopyOnRead")
    return is_query or op.traits.overwrites or only_forwards(op)
