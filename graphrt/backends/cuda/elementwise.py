"""Runs a group of elementwise nodes, or a single one, as one generated kernel.

Operands are read through their strides, so broadcasts, slices and transposes cost no copy. Sizes,
strides and scalars are arguments: a new shape needs a new kernel only if other axes merge.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda import references
from graphrt.backends.cuda.device import CupyDevice, Launch
from graphrt.backends.cuda.formulas import ATTRIBUTES, formula_of, input_name
from graphrt.backends.cuda.source import computed_type, stored_type, wrapping_type
from graphrt.backends.interface import Buffer, DeviceKernel, Shapes
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.op_types import BATCH_NORM
from graphrt.ir.walk import topological

Dims = tuple[int, ...]
_BY_CHANNEL = ("BiasAdd", *BATCH_NORM)
_MOST_ARGUMENTS = 480  # of 8 bytes, in the 4 KB that a launch may pass
_MOST_LAYOUTS_KEPT = 64


def kernel_for(gpu: CupyDevice, op: Operation) -> DeviceKernel | None:
    if op.type in BATCH_NORM or not formula_of(op):  # alone, a batch norm has more outputs
        return None
    group = _Group(gpu, [op], op.inputs, op.outputs)
    return DeviceKernel(group.run, any_inputs=_scalar_positions(op.inputs, [op]))


def fused_kernel(gpu: CupyDevice, op: Operation) -> DeviceKernel:
    body, members = op.functions[0], members_of(op)
    group = _Group(gpu, members, body.inputs, body.outputs)
    return DeviceKernel(group.run, any_inputs=_scalar_positions(body.inputs, members))


def members_of(fused: Operation) -> list[Operation]:
    order = topological(tensor.op for tensor in fused.functions[0].outputs)
    return [op for op in order if op.type not in ("Placeholder", "Const")]


def _scalar_positions(inputs: Sequence[Tensor], ops: list[Operation]) -> set[int]:
    """Those of the inputs that can be passed by value."""
    viewed = {tensor for op in ops if not formula_of(op) for tensor in op.inputs}
    return {i for i, t in enumerate(inputs) if t.shape.rank == 0 and t not in viewed}


class _Operand(NamedTuple):
    """A tensor that is read from memory, with `turns` axes of size 1 after its own."""

    tensor: Tensor
    turns: int


class _Program(NamedTuple):
    """`statements` go from x0, x1 ... (the operands' elements) and p0, p1 ... to out0, out1 ..."""

    operands: list[_Operand]
    attributes: dict[str, np.generic]
    statements: str
    can_fail: bool


class _Pass(NamedTuple):
    """One kernel of a group, prepared for one layout of the inputs. No elements need no launch."""

    shape: Dims
    outputs: list[Tensor]
    program: _Program
    launch: Launch | None


class _Group:
    def __init__(
        self,
        gpu: CupyDevice,
        ops: list[Operation],
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
    ) -> None:
        self._gpu, self._inputs, self._outputs = gpu, list(inputs), list(outputs)
        self._ops = [op for op in ops if formula_of(op)]
        self._views = [(op, references.evaluation(gpu, op)) for op in ops if not formula_of(op)]
        self._turning = [op for op in self._ops if op.type in (*_BY_CHANNEL, "Select")]
        self._programs: dict[Any, _Program | None] = {}
        self._passes: dict[Any, list[_Pass] | None] = {}
        read = {tensor for op in self._ops for tensor in op.inputs if tensor.shape.rank != 0}
        read.update(op.inputs[i] for op, view in self._views for i in view.device_inputs)
        constants = {t for op in ops for t in op.inputs if t.op.type == "Const"} - set(inputs)
        self._on_host = {tensor: tensor.known.value for tensor in constants - read}
        self._constants = {t: gpu.device_constant(t.known.constant) for t in constants & read}  # type: ignore[arg-type]

    def run(self, inputs: list[Any], shapes: Shapes) -> list[Buffer] | None:
        values: dict[Tensor, Any] = {
            t: constant.buffer() for t, constant in self._constants.items()
        }
        values |= self._on_host
        values.update(zip(self._inputs, inputs, strict=True))
        for op, view in self._views:
            given = [
                values[tensor] if i in view.device_inputs else tensor.known.value
                for i, tensor in enumerate(op.inputs)
            ]
            values.update(zip(op.outputs, view(given, shapes), strict=True))
        layout = tuple([(type(value), value.shape, value.strides) for value in inputs])
        passes = self._passes.get(layout)
        if passes is None:
            if len(self._passes) >= _MOST_LAYOUTS_KEPT:
                self._passes.clear()
            passes = self._passes[layout] = self._prepare(values, shapes)
            if passes is None:
                return None
        for shape, outputs, program, launch in passes:
            arguments = _arguments(self._gpu, program, shape, outputs, values)
            if launch is not None:
                launch(*arguments)
                if program.can_fail and self._gpu.to_host(arguments[-1]):
                    return None
            values.update(zip(outputs, arguments, strict=False))
        return [values[tensor] for tensor in self._outputs]

    def _prepare(self, values: dict[Tensor, Any], shapes: Shapes) -> list[_Pass] | None:
        """None if the host must run the nodes instead."""
        by_shape: dict[Dims, list[Tensor]] = {}  # one, unless the plan could not know the shapes
        for tensor in dict.fromkeys(self._outputs):
            by_shape.setdefault(shapes[tensor], []).append(tensor)
        turns = tuple(_turns(op, shapes) for op in self._turning)
        passes = []
        for shape, outputs in by_shape.items():
            key = (turns, *outputs)
            if key not in self._programs:
                turned = dict(zip(self._turning, turns, strict=True))
                self._programs[key] = _write_program(self._ops, outputs, turned)
            program = self._programs[key]
            prepared = program and _prepare_pass(self._gpu, program, shape, outputs, values)
            if prepared is None:
                return None
            passes.append(prepared)
        return passes


def _turns(op: Operation, shapes: Shapes) -> Dims:
    """For each input, the axes to add so that a vector lies along the axis that the op means."""
    ranks = [len(shapes[tensor]) for tensor in op.inputs]
    if op.type == "Select":
        return (ranks[1] - 1 if ranks[0] == 1 else 0, 0, 0)
    after_channels = ranks[0] - 1 - op.declared.axis % ranks[0]  # type: ignore[attr-defined]
    return (0, *[after_channels] * (len(ranks) - 1))


def _write_program(
    ops: list[Operation], outputs: list[Tensor], turned: dict[Operation, Dims]
) -> _Program | None:
    needed = set(outputs)
    for op in reversed(ops):
        if op.outputs[0] in needed:
            needed.update(op.inputs)
    names: dict[Tensor, str] = {}
    operands: dict[_Operand, str] = {}
    attributes: dict[str, np.generic] = {}
    lines = []
    for op in (op for op in ops if op.outputs[0] in needed):
        dtype, result = op.inputs[-1].dtype.numpy, op.outputs[0].dtype.numpy
        locals_ = [f"typedef {computed_type(dtype)} T; typedef {wrapping_type(dtype)} U;"]
        for position, tensor in enumerate(op.inputs):
            turns = turned[op][position] if op in turned else 0
            if tensor in names and turns:
                return None
            value = names.get(tensor) or operands.setdefault(
                _Operand(tensor, turns), f"x{len(operands)}"
            )
            locals_.append(
                f"const {computed_type(tensor.dtype.numpy)} {input_name(position)} = {value};"
            )
        if op.type in ATTRIBUTES:
            locals_.append(f"const T p = p{len(attributes)};")
            attributes[f"p{len(attributes)}"] = np.float32(op.attrs[ATTRIBUTES[op.type]])
        names[op.outputs[0]] = name = f"v{len(names)}"
        value = f"{computed_type(result)}({formula_of(op)})"
        lines.append(f"{stored_type(result)} {name}; {{ {' '.join(locals_)} {name} = {value}; }}")
    lines += [f"out{number}[i] = {names[tensor]};" for number, tensor in enumerate(outputs)]
    can_fail = any("failed" in line for line in lines)
    if can_fail:
        lines = ["bool failed = false;", *lines, "if (failed) *failure = true;"]
    return _Program(list(operands), attributes, "\n".join(lines), can_fail)


def _arguments(
    gpu: CupyDevice,
    program: _Program,
    shape: Dims,
    outputs: list[Tensor],
    values: dict[Tensor, Any],
) -> list[Any]:
    """New results, the operands, the attributes, and a flag for failure if one is needed."""
    arguments = [gpu.xp.empty(shape, tensor.dtype.numpy) for tensor in outputs]
    for tensor, _ in program.operands:
        value = values[tensor]
        arguments.append(value[()] if isinstance(value, np.ndarray) else value)
    arguments += program.attributes.values()
    return [*arguments, gpu.xp.zeros((), np.bool_)] if program.can_fail else arguments


def _prepare_pass(
    gpu: CupyDevice,
    program: _Program,
    shape: Dims,
    outputs: list[Tensor],
    values: dict[Tensor, Any],
) -> _Pass | None:
    if 0 in shape:
        return _Pass(shape, outputs, program, None)
    names = [f"out{number}" for number in range(len(outputs))]
    names += [f"in{number}" for number in range(len(program.operands))]
    names += [*program.attributes, *["failure"] * program.can_fail]
    views = [_view(values[tensor], turns) for tensor, turns in program.operands]
    loads, sizes, reach = _addressing(shape, views)
    if len(names) + len(sizes) > _MOST_ARGUMENTS:
        return None
    arguments = dict(zip(names, _arguments(gpu, program, shape, outputs, values), strict=True))
    launch = gpu.prepare(loads + program.statements, math.prod(shape), reach, arguments | sizes)
    return _Pass(shape, outputs, program, launch)


def _view(value: Any, turns: int) -> tuple[Dims, Dims] | None:
    """A buffer's sizes and its strides in elements; None for a scalar that is passed by value."""
    if isinstance(value, np.ndarray):
        return None
    strides = tuple(stride // value.itemsize for stride in value.strides)
    return value.shape + (1,) * turns, strides + (0,) * turns


def _addressing(
    shape: Dims, views: list[tuple[Dims, Dims] | None]
) -> tuple[str, dict[str, int], int]:
    """The statements that load element `i` of each operand, their arguments, and the top offset."""
    sizes, strides = _merged_axes(shape, [_broadcast_strides(shape, view) for view in views])
    dense = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    arguments: dict[str, int] = {}
    lines = []
    for number, (view, steps) in enumerate(zip(views, strides, strict=True)):
        if view is None:
            lines.append(f"const auto x{number} = in{number};")
        elif steps == dense:
            lines.append(f"const auto x{number} = in{number}[i];")
        else:
            used = {axis: step for axis, step in enumerate(steps) if step}
            arguments |= {f"s{number}_{axis}": step for axis, step in used.items()}
            offset = " + ".join(f"at{axis} * s{number}_{axis}" for axis in used) or "0"
            lines.append(f"const auto x{number} = in{number}[{offset}];")
    if arguments:
        inner = range(len(sizes) - 1, 0, -1)
        arguments |= {f"n{axis}": sizes[axis] for axis in inner}
        splits = [f"const index at{axis} = at0 % n{axis}; at0 /= n{axis};" for axis in inner]
        lines = ["index at0 = i;", *splits, *lines]
    spans = (sum(abs(step) * n for step, n in zip(s, sizes, strict=True)) for s in strides)
    return "\n".join(lines) + "\n", arguments, max(spans, default=0)


def _broadcast_strides(shape: Dims, view: tuple[Dims, Dims] | None) -> list[int]:
    steps = [0 if size == 1 else step for size, step in zip(*view, strict=True)] if view else []
    return [0] * (len(shape) - len(steps)) + steps


def _merged_axes(shape: Dims, strides: list[list[int]]) -> tuple[list[int], list[list[int]]]:
    """Drops axes of size 1, and joins neighbours that every operand walks as one."""
    sizes: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    pairs = list(zip(merged, strides, strict=True))
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if sizes and all(kept[-1] == steps[axis] * size for kept, steps in pairs):
            size *= sizes.pop()
            for kept in merged:
                kept.pop()
        sizes.append(size)
        for kept, steps in pairs:
            kept.append(steps[axis])
    return sizes, merged
