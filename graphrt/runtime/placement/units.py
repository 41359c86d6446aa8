"""A graph and its functions as units that make and read tensors, each to be given one place.

A unit is a node, or one value's way through a node that only passes it on: an Identity, a loop
variable with its argument, parameters and result, or a branch's argument or result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from graphrt.backends.interface import Accelerator, DeviceKernel
from graphrt.ir import deadline, dtypes
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.guards import Frame, frame_after, frames_of
from graphrt.ir.traits import CALL, ENTER, EXIT, MERGE, NEXT_ITERATION, SWITCH, WHILE
from graphrt.ir.walk import ancestors, topological
from graphrt.runtime.placement.constraints import DeviceConstraints, kernel_for
from graphrt.runtime.plan.assembler import is_scalar
from graphrt.runtime.plan.writer import is_alias, is_worked_out

_MOST_ELEMENTS_OF_A_SHAPE = 64


class Unit:
    """`device` is None for the host. One that `is_free` may still go to where it saves copies."""

    def __init__(self, device: Accelerator | None = None, *, is_free: bool = False) -> None:
        self.device, self.is_free = device, is_free
        self.accepts: Callable[[Accelerator], bool] = lambda _: True

    def keep_on_host(self) -> None:
        self.device, self.is_free = None, False


class Read(NamedTuple):
    unit: Unit
    redirect: Callable[[Tensor], None]  # makes the reader take another tensor
    takes_host: bool = False  # whether a reader on a device is as content with a host value


class PlacementUnits:
    def __init__(
        self, constraints: DeviceConstraints, of_variables: Mapping[Operation, DeviceKernel]
    ) -> None:
        self.constraints, self._of_variables = constraints, of_variables
        self._updated = {op.inputs[0].known.resource for op in of_variables if op.traits.writes}
        self.host = Unit()
        self.makers: dict[Tensor, Unit] = {}
        self.reads: dict[Tensor, list[Read]] = {}
        self.depths: dict[Tensor, int] = {}  # the number of loops around a tensor
        self.kernels: dict[Operation, tuple[Unit, DeviceKernel]] = {}
        self.measures: list[Operation] = []
        self.fallbacks: list[Operation] = []
        self._computed: set[Tensor] = set()  # by a node that may be on a device
        self._shape_values: set[Tensor] = set()

    def add_graph(self, roots: Sequence[Operation], depth: int = 0) -> None:
        """Add `roots` and all that they need. Placeholders without a maker are the host's."""
        needed = ancestors(roots)
        order = topological(op for op in (roots[0].graph if roots else ()) if op in needed)
        frames = frames_of(order) if any(op.traits.dataflow == ENTER for op in order) else None
        variables = _dataflow_loop_variables(order)
        for op in deadline.checking(order):
            here = depth + (len(frame_after(op, frames)) if frames else 0)
            self._add(op, here, variables)
            for tensor in op.outputs:
                self.makers.setdefault(tensor, self.host)
                self.depths[tensor] = here
        for tensor in _stray_constants(frames) if frames else ():
            for read in self.reads.get(tensor, ()):
                read.unit.keep_on_host()

    def add_read(self, tensor: Tensor, read: Read) -> None:
        self.reads.setdefault(tensor, []).append(read)

    def read_item(self, tensors: list[Tensor], position: int, unit: Unit) -> None:
        redirect = functools.partial(tensors.__setitem__, position)
        self.add_read(tensors[position], Read(unit, redirect))

    def _add(self, op: Operation, depth: int, variables: dict[Operation, Unit]) -> None:
        traits = op.traits
        if traits.is_placeholder or is_worked_out(op):
            return
        if traits.control_flow == WHILE:
            self._add_loop(op, depth)
        elif traits.control_flow:
            self._add_branches(op, depth, first=0 if traits.control_flow == CALL else 1)
        elif traits.dataflow in (ENTER, EXIT, NEXT_ITERATION, MERGE, SWITCH):
            self._add_dataflow(op, variables.get(op) or Unit(is_free=True))
        elif is_alias(op) and op not in self._of_variables:
            for position, output in enumerate(op.outputs):
                self._add_alias(op, position, output)
        elif traits.reads_only_shapes and not op.inputs[0].dtype.is_handle:
            self.measures.append(op)
            self._shape_values.update(op.outputs)
        else:
            self._add_computation(op)

    def _add_computation(self, op: Operation) -> None:
        device, kernel, unit = self.constraints.device(op), None, self.host
        if op not in self._of_variables and self._is_shape_arithmetic(op):
            self._shape_values.update(op.outputs)
        elif device and (kernel := self._of_variables.get(op) or kernel_for(device, op)):
            unit = self._unit_for(op, device, kernel)
            self.kernels[op] = unit, kernel
            self._computed.update(op.outputs)
        elif device is not None and any(map(_is_data, (*op.inputs, *op.outputs))):
            self.fallbacks.append(op)
        self.makers.update((t, self.host if t.is_ref else unit) for t in op.outputs)
        for position, tensor in enumerate(op.inputs):
            if tensor.known.constant is None:
                is_for_host = kernel is None or position in kernel.host_inputs
                takes_host = kernel is not None and position in kernel.any_inputs
                self._read_input(op, position, self.host if is_for_host else unit, takes_host)

    def _unit_for(self, op: Operation, device: Accelerator, kernel: DeviceKernel) -> Unit:
        tensors = [t for t in (*op.inputs, *op.outputs) if t.known.constant is None]
        is_slight = kernel.only_moves or all(
            t.dtype is dtypes.int32 and _is_small(t) for t in tensors
        )
        is_pinned = self.constraints.is_explicit(op) or not is_slight
        is_pinned |= op in self._of_variables and op.inputs[0].known.resource in self._updated
        if is_pinned and any(tensor.shape.rank != 0 for tensor in tensors):
            return Unit(device)
        unit = Unit(is_free=True)
        unit.accepts = lambda other: other is device
        return unit

    def _is_shape_arithmetic(self, op: Operation) -> bool:
        """Whether the node makes small tensors from sizes and from the host's scalars."""
        inputs = [t for t in op.inputs if t.known.constant is None and t not in self._shape_values]
        if any(t.shape.rank != 0 or t in self._computed for t in inputs):
            return False
        if all(tensor.shape.rank == 0 for tensor in op.outputs):
            return True
        repeats = op.traits.sized_by and op.traits.moves_data and not op.traits.view_operation
        return not repeats and all(
            (tensor.dtype in dtypes.INDEX or tensor.dtype is dtypes.bool_)
            and (_is_small(tensor) or (tensor.shape.size is None and (tensor.shape.rank or 1) == 1))
            for tensor in op.outputs
        )

    def _add_alias(self, op: Operation, position: int, output: Tensor) -> None:
        source, unit = op.inputs[position], Unit(is_free=True)
        self._pass_through(unit, [source, output], scalars_too=True)
        device = self.constraints.device(op)
        is_data = output.shape.rank != 0 and source not in self._shape_values
        if unit.is_free and is_data and self.constraints.is_explicit(op):
            unit = Unit(device if device and unit.accepts(device) else None)
        self.makers[output] = unit
        self._read_input(op, position, unit)
        for members in (self._computed, self._shape_values):
            if source in members:
                members.add(output)

    def _add_dataflow(self, op: Operation, unit: Unit) -> None:
        data = op.inputs[:1] if op.traits.dataflow == SWITCH else op.inputs
        outputs = op.outputs[:1] if op.traits.dataflow == MERGE else op.outputs
        self._pass_through(unit, [*data, *outputs])
        self.makers.update(dict.fromkeys(outputs, unit))
        is_constant = all(tensor.known.constant is not None for tensor in outputs)
        if is_constant and op.traits.dataflow == NEXT_ITERATION:
            unit.keep_on_host()  # its upload would lie on the back edge
        for position in range(len(data) if is_constant else 0, len(op.inputs)):
            self._read_input(op, position, unit if position < len(data) else self.host)

    def _add_loop(self, op: Operation, depth: int) -> None:
        cond, body = (op.graph.functions[op.attrs[name].name] for name in ("cond", "body"))
        invariant = set(body.passed_through())
        rows = zip(op.outputs, cond.inputs, body.inputs, body.outputs, strict=False)
        for position, (*made, result) in enumerate(rows):
            unit = self._add_parameter(op, position, made, [result])
            if position not in invariant:
                self.read_item(body.outputs, position, unit)
        for position in range(len(cond.outputs)):
            self.read_item(cond.outputs, position, self.host)
        for function in (cond, body):
            self.add_graph(function.roots(), depth + 1)

    def _add_branches(self, op: Operation, depth: int, first: int) -> None:
        """For a call too. The inputs before `first` choose the branch."""
        functions = op.functions
        for position in range(first):
            self._read_input(op, position, self.host)
        rows = zip(op.inputs[first:], *(function.inputs for function in functions), strict=False)
        for position, (_, *parameters) in enumerate(rows, first):
            self._add_parameter(op, position, parameters, [])
        rows = zip(op.outputs, *(function.outputs for function in functions), strict=False)
        for position, row in enumerate(rows):
            self.makers[row[0]] = unit = Unit(is_free=True)
            self._pass_through(unit, row)
            for function in functions:
                self.read_item(function.outputs, position, unit)
        for function in functions:
            self.add_graph(function.roots(), depth)

    def _add_parameter(
        self, op: Operation, position: int, made: list[Tensor], others: list[Tensor]
    ) -> Unit:
        unit = Unit(is_free=True)
        self._pass_through(unit, [op.inputs[position], *made, *others])
        self.makers.update(dict.fromkeys(made, unit))
        if any(tensor.known.constant is None for tensor in made):
            self._read_input(op, position, unit)
        return unit

    def _pass_through(
        self, unit: Unit, tensors: Sequence[Tensor], scalars_too: bool = False
    ) -> None:
        """Loops and branches keep their scalars in the plan's slots."""
        dtype = tensors[-1].dtype
        unit.accepts = lambda device: device.holds(dtype)
        is_in_slot = not scalars_too and any(is_scalar(tensor.known) for tensor in tensors)
        if is_in_slot or not dtype.itemsize or any(tensor.is_ref for tensor in tensors):
            unit.keep_on_host()

    def _read_input(
        self, op: Operation, position: int, unit: Unit, takes_host: bool = False
    ) -> None:
        def redirect(tensor: Tensor) -> None:
            inferred = op.inferred
            op.set_input(position, tensor)
            op.inferred = inferred

        self.add_read(op.inputs[position], Read(unit, redirect, takes_host))


def _dataflow_loop_variables(ops: Iterable[Operation]) -> dict[Operation, Unit]:
    """One unit for each Merge with its Enter and NextIteration, which no copy may come between."""
    units: dict[Operation, Unit] = {}
    for merge in (op for op in ops if op.traits.dataflow == MERGE):
        members = [
            merge,
            *(t.op for t in merge.inputs if t.op.traits.dataflow in (ENTER, NEXT_ITERATION)),
        ]
        joined = {units[op] for op in members if op in units}
        members += [op for op, unit in units.items() if unit in joined] if joined else []
        units.update(dict.fromkeys(members, Unit(is_free=True)))
    return units


def _stray_constants(frames: dict[Operation, Frame]) -> set[Tensor]:
    """Those read from another loop frame, which a Const may be but its upload may not."""
    return {
        tensor
        for op, frame in frames.items()
        for tensor in op.inputs
        if tensor.op.type == "Const" and op.traits.dataflow != ENTER and frames[tensor.op] != frame
    }


def _is_small(tensor: Tensor) -> bool:
    return tensor.shape.size is not None and tensor.shape.size <= _MOST_ELEMENTS_OF_A_SHAPE


def _is_data(tensor: Tensor) -> bool:
    return tensor.shape.rank != 0 and not tensor.dtype.is_handle
